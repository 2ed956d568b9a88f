"""The analyses that the cluster checks disturb, and what counts as the same result."""

import filecmp
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from verify.harness import admixed, drift, driftmix
from verify.harness.admixed import Admixture
from verify.harness.cluster import wait_for
from verify.harness.driftmix import BINARY, Results
from verify.harness.panel import simulate_panel
from verify.harness.process import Command

# Checkpoints come at once, and workers that a check has frozen are not given up.
PATIENT_FLAGS = ["--checkpoint-every", "0.02", "--heartbeat-timeout", "100"]


@dataclass(frozen=True)
class Analysis:
    """A command line without its output folder, and its results in one process."""

    name: str
    arguments: list[str]
    clean: Results

    def is_midway(self, out: Path) -> bool:
        """Whether the checkpoint holds a fit over all loci, or a batch of local calls."""
        if self.arguments[0] == "global":
            return any((out / "global.checkpoint" / name).exists() for name in ("K2", "K3"))
        progress = out / "local.checkpoint/progress"
        return progress.exists() and b"offset" in progress.read_bytes()

    def command(self, out: Path) -> Command:
        return [BINARY, *self.arguments, "-o", out]

    def assert_same(self, label: str, out: Path) -> None:
        patterns = ("K*.Q", "K*.P", "K*.ancestry.tsv", "ancestry.msp.tsv", "tracts.tsv")
        names = [file.name for pattern in patterns for file in self.clean.folder.glob(pattern)]
        same, _, _ = filecmp.cmpfiles(self.clean.folder, out, names, shallow=False)
        assert len(same) == len(names) > 0, f"{label}: the same bytes in only {same} of {names}"
        print(f"{label}: the same bytes in {len(same)} files", flush=True)


def analyses(folder: Path) -> dict[str, Analysis]:
    """Simulates the inputs in `folder`, and runs each analysis undisturbed."""
    dated = drift.simulate(drift.Design(3, 5_000, 4, 300, 15, 75, True, True, 0.3), folder / "dated", seed=1)
    design = Admixture({"YRI": 0.8, "CEU": 0.2}, generations=7, reference=30, queries=2_400, markers=4_000)
    mixed = admixed.simulate(simulate_panel(["YRI", "CEU"], 40, 10, seed=1), design, folder / "mixed", seed=1)
    fit: Command = ["global", dated.bed, "-k", "2-3", "--restarts", 3]
    panel: Command = ["--reference", mixed.reference, "--labels", mixed.labels, "--map", mixed.map]
    lines: dict[str, Command] = {
        "dated": [*fit, "--dates", dated.dates],
        "undated": fit,
        "local": ["local", mixed.unphased, *panel],
    }
    return {
        name: Analysis(
            name, list(map(str, line)), driftmix.run([BINARY, *line, "-o", folder / f"clean-{name}"])
        )
        for name, line in lines.items()
    }


def check_both(disturb: Callable[[Analysis, Path], None], folder: Path) -> None:
    """Disturbs a global and a local analysis at once, since most of the time goes in waiting."""
    cases = analyses(folder)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: disturb(cases[name], folder), ["dated", "local"]))


def freeze_midway(analysis: Analysis, out: Path, find_workers: Callable[[], Iterable[int]]) -> None:
    """Lets the workers run in short spurts, so that the job cannot end unseen, and leaves them frozen.

    They hold the job in mid-run while the engine takes its time.
    """

    def spurt() -> bool:
        workers = list(find_workers())
        for action, seconds in ((signal.SIGCONT, 0.005), (signal.SIGSTOP, 0.005)):
            for worker in workers:
                os.kill(worker, action)
            time.sleep(seconds)
        return analysis.is_midway(out) and set(find_workers()) == set(workers)

    wait_for("a checkpoint", spurt)


def output_of(*command: str | Path, stdin: str | None = None) -> str:
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout
