"""The CPU time of each stage of a job, and from that a job that is too large to run here."""

import math
import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from verify.harness.bounds import Measured
from verify.harness.process import Command
from verify.harness.tables import markdown

# By stage, CPU seconds: of the coordinator's serial part, of all of the coordinator, and of all workers.
Stages = dict[str, NDArray[np.float64]]

SAMPLES, LOCI, WORKER_CORES = 500_000, 600_000, 64 * 32
MODEL = "Build the model"
# Each stage ends with the last line of the log that has these words.
ENDS = {
    "] samples:": "Read the lists, count the genotypes",
    "] principal components": "Load the blocks, principal components",
    "] panel ": "Covariances of the panel",
    "] sources ": "Sources, shares and errors",
    "] pass ": "Passes for the frequencies",
    " is fitted": "Last pass, files of frequencies",
    "] people:": "Read and pack the genotypes",
    "] the model is built": MODEL,
    "] ancestry is called": "Call the batches",
    "] the rows along": "Write ancestry.msp.tsv",
    "] the tables are": "Tables of people and tracts",
}
LAST = "Figures and the rest"
# The threads that share one list of jobs, and those of the network.
PARALLEL_THREADS = ("lane", "tokio")
# The log is read this often. Clocks are read at each line and after so many polls, before threads end.
POLL_SECONDS, POLLS_PER_READING = 0.001, 10


class Watch:
    """Reads the clocks of a job's processes as its coordinator, number 0, writes a verbose log.

    A stage's serial part is the time of its busiest thread, other than those that run side by side.
    """

    def __init__(self, folder: Path, n_processes: int) -> None:
        self.folder, self.log = folder, folder / "0.log"
        self.seconds = [0.0] * n_processes
        self.processes: dict[int, int] = {}
        self.threads: dict[str, float] = {}
        # By stage, the seconds of the coordinator, of its workers, and of each of its other threads.
        self.ends: dict[str, tuple[float, float, dict[str, float]]] = {}
        # By the coordinator, from any file, until it has the shares. Later it reads back its own results.
        self.bytes_read = math.nan
        self.is_over = threading.Event()
        self.thread = threading.Thread(target=self.follow)

    def wrap(self, number: int, command: Command) -> Command:
        """The shell notes the process's ID."""
        script = 'echo $$ > "$0.pid"; exec "$@"'
        return ["sh", "-c", script, self.folder / str(number), *command]

    def __enter__(self) -> Self:
        self.log.touch()
        self.thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.is_over.set()
        self.thread.join()

    def follow(self) -> None:
        # A millisecond that is put down to the wrong stage is most of a second on paper.
        with suppress(PermissionError):
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        with self.log.open() as log:
            for poll in takewhile(lambda _: not self.is_over.wait(POLL_SECONDS), count()):
                if (text := log.read()) or poll % POLLS_PER_READING == 0:
                    self.note(text)

    def note(self, text: str) -> None:
        self.read_clocks()
        for stage in (stage for words, stage in ENDS.items() if words in text):
            self.ends[stage] = self.seconds[0], sum(self.seconds[1:]), dict(self.threads)
        if "] sources " in text:
            with suppress(OSError):
                self.bytes_read = float(Path(f"/proc/{self.process(0)}/io").read_text().split()[1])

    def process(self, number: int) -> int:
        if number not in self.processes:
            self.processes[number] = int((self.folder / f"{number}.pid").read_text())
        return self.processes[number]

    def read_clocks(self) -> None:
        for number in range(len(self.seconds)):
            with suppress(OSError, ValueError):
                self.seconds[number] = cpu_seconds(self.process(number))
        with suppress(OSError, ValueError):
            for thread in Path(f"/proc/{self.process(0)}/task").iterdir():
                with suppress(OSError):
                    if not (thread / "comm").read_text().startswith(PARALLEL_THREADS):
                        self.threads[thread.name] = int((thread / "schedstat").read_text().split()[0]) / 1e9

    def stages(self, coordinator: float, workers: float) -> Stages:
        """Takes the times at the end."""
        ends = [(stage, self.ends[stage]) for stage in ENDS.values() if stage in self.ends]
        ends.append((LAST, (coordinator, workers, self.threads)))
        spent, before = {}, (0.0, 0.0, dict[str, float]())
        for stage, end in ends:
            serial = max((now - before[2].get(thread, 0) for thread, now in end[2].items()), default=0)
            spent[stage], before = np.array([serial, end[0] - before[0], end[1] - before[1]]), end
        return spent


def cpu_seconds(process: int) -> float:
    """Linux's clock of a process's CPU time, as from clock_getcpuclockid."""
    return time.clock_gettime(~process << 3 | 2)


def fitted(weights: list[tuple[float, Stages]]) -> Stages:
    """A weighted sum of runs. No part takes less than in any of them."""
    runs = [run for _, run in weights]
    return {
        stage: np.maximum(
            np.sum([weight * run[stage] for weight, run in weights], 0),
            np.max([run[stage] for run in runs], 0),
        )
        for stage in runs[0]
    }


def on_paper(measured: Stages, large: Stages, width: int, overlap: bool) -> Iterator[Measured]:
    """Prints the stages of the large job, in which the coordinator's parallel part has `width` threads.

    Workers either `overlap` with the coordinator, or take turns with it.
    """
    own = {stage: serial + max(0, whole - serial) / width for stage, (serial, whole, _) in large.items()}
    others = {stage: workers / WORKER_CORES for stage, (*_, workers) in large.items()}
    headings = ["Stage", "Coordinator, CPU s", "Serial", "Workers", "On paper: coordinator's CPU s"]
    rows = [
        [
            stage,
            *(f"{seconds:.3f}" for seconds in measured[stage][[1, 0, 2]]),
            *(f"{seconds:.1f}" for seconds in (large[stage][1], own[stage], others[stage])),
        ]
        for stage in measured
    ]
    print(markdown([*headings, "Its time", "Workers' time"], rows))
    total = sum(max(own[stage], others[stage]) if overlap else own[stage] + others[stage] for stage in large)
    yield Measured(
        f"the coordinator's longest stage, of {total:.0f} s on paper", max(own.values()) / total, high=0.25
    )
