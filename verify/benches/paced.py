"""Wall times of jobs: how long workers idle, and what one costs that is slow or keeps dying.

Every process is held to a share of a core, as by a CPU quota. So each is like a slow machine of its own,
although they share two cores, and may share them with other work.
"""

import filecmp
import shutil
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from verify.benches.stages import cpu_seconds
from verify.harness.bounds import Measured
from verify.harness.cluster import Job, Process
from verify.harness.driftmix import BINARY, Results
from verify.harness.process import Command

FLAGS: Command = ["--threads", 1]
CORE_SHARE = 0.25
SLOW_SPEED = 0.25
LIFE_SECONDS = 1
TICK_SECONDS = 0.004
# A process that waits saves up its share for this long, which makes up for a late tick.
SAVED_SECONDS = 0.02


@dataclass
class Paced:
    process: Process
    share: float
    # The CPU seconds that it may have used so far.
    allowed: float = 0
    age: float = 0

    def pace(self, elapsed: float) -> None:
        if self.process.poll() is None:
            used = cpu_seconds(self.process.pid)
            self.allowed = min(self.allowed + self.share * elapsed, used + self.share * SAVED_SECONDS)
            self.process.send_signal(signal.SIGCONT if used < self.allowed else signal.SIGSTOP)
        self.age += elapsed


def seconds(arguments: Command, folder: Path, speeds: list[float], last_dies: bool = False) -> float:
    shutil.rmtree(folder, ignore_errors=True)
    with Job(folder) as job:
        start = now = time.monotonic()
        coordinator = job.coordinator([BINARY, *arguments, "-o", folder / "out", *FLAGS], len(speeds))
        paced = [Paced(coordinator, CORE_SHARE), *(Paced(job.worker(FLAGS), CORE_SHARE * x) for x in speeds)]
        while coordinator.poll() is None:
            time.sleep(TICK_SECONDS)
            before, now = now, time.monotonic()
            for process in paced:
                process.pace(now - before)
            if last_dies and paced[-1].age > LIFE_SECONDS:
                paced[-1].process.kill()
                paced[-1] = Paced(job.worker(FLAGS), paced[-1].share)
        if coordinator.returncode:
            raise RuntimeError(f"the coordinator failed:\n{job.log()}")
        return now - start


def idle_share(arguments: Command, folder: Path) -> float:
    seconds(arguments, folder, [1, 1])
    totals = Results(folder / "out").record()["cluster"]
    return float(1 - totals["worker_busy_seconds"] / totals["worker_available_seconds"])


def uneven(arguments: Command, work: Path) -> Iterator[Measured]:
    runs: dict[str, list[float]] = {"one": [1], "two": [1, 1], "slow": [1, SLOW_SPEED], "dying": [1, 1]}
    times = {name: seconds(arguments, work / name, speeds, name == "dying") for name, speeds in runs.items()}
    print("    ", "; ".join(f"{name}: {time:.1f} s" for name, time in times.items()))
    one, two, slow, dying = times.values()
    # time = serial + work / speed, through the first two runs.
    shared = 2 * (one - two)
    allowed = one - shared + shared / (1 + SLOW_SPEED)
    yield Measured(
        f"with a slow worker, over the {allowed:.1f} s that their speed allows", slow / allowed, high=1.25
    )
    yield Measured("with a dying worker, over the steady one alone", dying / one, high=1.3)
    files = [
        (file, work / name / "out" / file.name) for name in runs for file in (work / "one/out").glob("K*")
    ]
    yield Measured("files that differ", sum(not filecmp.cmp(*pair, shallow=False) for pair in files), high=0)
