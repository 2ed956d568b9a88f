"""Measure driftmix on workers, all on this machine, and hold the figures to their bars.

overhead     two one-thread workers against one process with two threads
idle         the share of the time that workers have nothing to do, with restarts and with several K
uneven       one of two workers at a quarter speed, and one that dies every second
biobank      100,000 samples on four workers against a tenth of them, and the cost model
tree         64 workers that pass rounds on to each other, against 64 that do not
samples      10,000 samples with few loci on two workers: a small run that CI can afford
local        local ancestry for 10,000 people against 1,000
chromosomes  local ancestry at two numbers of people and of chromosomes, and its cost model
"""

import argparse
import filecmp
import re
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np

from verify.benches import cases, copies, paced, stages
from verify.benches.stages import Stages, Watch
from verify.harness import admixed, drift, driftmix
from verify.harness.bounds import Measured, assert_hold
from verify.harness.drift import DatedCase
from verify.harness.driftmix import BINARY, Results
from verify.harness.panel import cached_panel
from verify.harness.process import Clock, Command, Usage, measure
from verify.harness.tracts import AdmixedCase

BIOBANK = drift.DESIGNS["biobank"]
TENTH = replace(BIOBANK, ancient=BIOBANK.ancient // 10, modern=BIOBANK.modern // 10)
LONGER = replace(TENTH, loci=3 * TENTH.loci)
MAX_STATED_OVER_PEAK = 1.3
# A peak varies by this much with which figures happen to be drawn at once, and a run states the most.
FIGURES_MB = 20
# What runs side by side on a large coordinator: its links to a tree of workers, or its network's threads.
TREE_LINKS, NETWORK_THREADS = 4, 16


@dataclass(frozen=True)
class Run:
    coordinator: Usage
    workers: list[Usage]
    results: Results
    log: str
    stages: Stages
    coordinator_bytes_read: float

    def seconds(self, clock: Clock) -> float:
        """CPU time is that of all the processes."""
        return self.coordinator.seconds(clock) + sum(worker.cpu for worker in self.workers if clock == "cpu")

    def megabytes(self) -> float:
        return max(process.megabytes for process in (self.coordinator, *self.workers))

    def passes(self) -> list[int]:
        """The loci in each pass of each fit, from a verbose log."""
        return [int(loci) for loci in re.findall(r" pass k=.* loci=(\d+)", self.log)]

    def stated_memory(self) -> Iterator[Measured]:
        (line,) = re.findall("memory needed: (.*)", self.log)
        stated = [
            float(size) * (1_000 if unit == "G" else 1)
            for size, unit in re.findall(r"([\d.]+) ([MG])B", line)
        ]
        used = [self.coordinator.megabytes, max((worker.megabytes for worker in self.workers), default=0)]
        for role, need, peak in zip(("coordinator" if self.workers else "process", "worker"), stated, used):
            most = MAX_STATED_OVER_PEAK + FIGURES_MB / peak
            yield Measured(f"{role}: the {need:.0f} MB stated, over the peak", need / peak, 1, most)

    def total(self, name: str) -> float:
        return float(self.results.record()["cluster"][name])


@dataclass(frozen=True)
class Bench:
    work: Path
    clock: Clock
    repeats: int

    def run(self, name: str, arguments: Command, n_workers: int) -> Run:
        """Workers have one thread each, and the coordinator or the one process has two."""
        folder = self.work / "runs" / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        access: Command = ["--access-file", folder / "access.json"]
        flags: Command = ["--workers", n_workers, "--listen", "127.0.0.1:0", *access] if n_workers else []
        commands: list[Command] = [[BINARY, *arguments, "-o", folder / "out", "--threads", 2, *flags]]
        commands += [[BINARY, "worker", "--threads", 1, *access]] * n_workers
        watch = Watch(folder, len(commands))
        with watch, ThreadPoolExecutor(len(commands)) as pool:
            first, *rest = pool.map(
                lambda n: measure(watch.wrap(n, commands[n]), folder / f"{n}.log", 1), range(len(commands))
            )
        shown = "; ".join(f"{usage.cpu:.2f} s CPU, {usage.megabytes:.0f} MB" for usage in (first, *rest[:4]))
        print(f"     {name}: {first.wall:.2f} s; {shown}", flush=True)
        spent = watch.stages(first.cpu, sum(worker.cpu for worker in rest))
        return Run(first, rest, Results(folder / "out"), watch.log.read_text(), spent, watch.bytes_read)

    def dated(self, design: drift.Design) -> DatedCase:
        return drift.cached(design, self.work, seed=1)

    def overhead(self) -> Iterator[Measured]:
        arguments = fit(self.dated(drift.DESIGNS["lazaridis-size"]), 10)
        pairs = [
            (self.run("alone", arguments, 0), self.run("two", arguments, 2)) for _ in range(self.repeats)
        ]
        ratio = median(two.seconds(self.clock) / alone.seconds(self.clock) for alone, two in pairs)
        yield Measured(f"two workers against two threads, {self.clock} time", ratio, high=1.15)

    def idle(self) -> Iterator[Measured]:
        case = self.dated(drift.DESIGNS["lazaridis-size"])
        lines: dict[str, Command] = {
            "five starts of the likelihood": ["global", case.bed, "-k", 10],
            "dated, one K": fit(case, 10),
            "dated, four K": fit(case, "7-10"),
        }
        for name, arguments in lines.items():
            yield Measured(
                f"{name}: idle share", paced.idle_share(arguments, self.work / "runs" / name), high=0.1
            )

    def uneven(self) -> Iterator[Measured]:
        case = self.dated(replace(drift.DESIGNS["lazaridis-size"], loci=100_000))
        return paced.uneven(fit(case, 10), self.work / "runs")

    def biobank(self) -> Iterator[Measured]:
        small, large = ([*fit(self.dated(design), 8), "--verbose"] for design in (TENTH, BIOBANK))
        tenth, whole = self.run("tenth", small, 4), self.run("biobank", large, 4)
        yield Measured("converged", whole.results.record()["fits"][0]["converged"], low=1)
        yield Measured("RMSE", max(self.dated(BIOBANK).rmse(whole.results.q(8))), high=0.02)
        yield Measured("largest worker, MB", max(worker.megabytes for worker in whole.workers), high=600)
        yield Measured("coordinator, MB", whole.coordinator.megabytes, high=500)
        yield from whole.stated_memory()
        yield Measured("report.html, MB", (whole.results.folder / "report.html").stat().st_size / 1e6, high=5)
        ratio = whole.seconds(self.clock) / tenth.seconds(self.clock) / 10
        yield Measured(f"{self.clock} time per genotype, against a tenth", ratio, high=1.3)
        read = whole.coordinator_bytes_read / self.dated(BIOBANK).bed.stat().st_size
        yield Measured("all the input that the coordinator reads, over the .bed", read, high=0.05)
        yield Measured("blocks that it sends", whole.total("blocks_sent"), high=0)
        yield Measured("its share of the CPU time", whole.coordinator.cpu / whole.seconds("cpu"), high=0.15)

        longer = self.run("longer", [*fit(self.dated(LONGER), 8), "--verbose"], 4)
        by_samples = (stages.SAMPLES - n_samples(TENTH)) / (n_samples(BIOBANK) - n_samples(TENTH))
        by_loci = (stages.LOCI - TENTH.loci) / (LONGER.loci - TENTH.loci)
        weights = [
            (1 - by_samples - by_loci, tenth.stages),
            (by_samples, whole.stages),
            (by_loci, longer.stages),
        ]
        larger = stages.SAMPLES * stages.LOCI / (n_samples(BIOBANK) * BIOBANK.loci)
        estimate = stages.fitted(weights)
        for stage, seconds in estimate.items():
            seconds[2] = larger * whole.stages[stage][2]
        yield from stages.on_paper(whole.stages, estimate, TREE_LINKS, overlap=False)

    def tree(self) -> Iterator[Measured]:
        arguments = [*fit(self.dated(TENTH), 8), "--restarts", 1]
        tree, flat = self.run("tree", arguments, 64), self.run("flat", [*arguments, "--fan-out", 64], 64)
        yield Measured("shares that differ", (tree.results.q(8) != flat.results.q(8)).sum(), high=0)
        received = [run.total("bytes_received") / 1e6 for run in (tree, flat)]
        yield Measured(f"MB to the coordinator, against {received[1]:.0f}", received[0], high=received[1] / 2)

    def samples(self) -> Iterator[Measured]:
        """Rare alleles weigh most where samples outnumber loci, and could keep a fit from settling."""
        case = self.dated(replace(TENTH, loci=4_000))
        arguments = [*fit(case, 8), "--restarts", 2, "--max-passes", 100, "--verbose"]
        run, alone = self.run("samples", arguments, 2), self.run("samples-alone", arguments, 0)
        # The file is large enough for the workers to count it, and to pick out the diagnostics' samples.
        names = ["K8.Q", "K8.P", "K8.model", "pca.tsv", "K8.residuals.samples.tsv"]
        same, _, _ = filecmp.cmpfiles(run.results.folder, alone.results.folder, names, shallow=False)
        yield Measured("files with the bytes of one process", len(same), low=len(names))
        yield Measured("MB that the coordinator reads of 10", run.coordinator_bytes_read / 1e6, high=3)
        yield Measured("passes of two starts and the fit", len(run.passes()), low=3, high=80)
        yield Measured("RMSE", max(case.rmse(run.results.q(8))), high=0.03)
        yield from run.stated_memory()

    def cohort(self, n_people: int) -> AdmixedCase:
        design, centimorgans = cases.LOCAL["local-small"]
        panel = cached_panel(
            self.work, list(design.proportions), design.reference + cases.FOUNDERS, centimorgans
        )
        return admixed.cached(panel, replace(design, queries=n_people), self.work, seed=1)

    def local(self) -> Iterator[Measured]:
        cohorts = {n: self.cohort(n) for n in (1_000, 10_000)}
        lines = {n: driftmix.local_command(case, case.unphased, Path())[1:-2] for n, case in cohorts.items()}
        for n_workers in (0, 2):
            few, many = (self.run(f"local-{n}", [*lines[n], "--verbose"], n_workers) for n in lines)
            label = f"ten times the people on {n_workers} workers"
            yield Measured(
                f"{label}: {self.clock} time", many.seconds(self.clock) / few.seconds(self.clock), high=11
            )
            yield Measured(f"{label}: memory", many.megabytes() / few.megabytes(), high=1.5)
            yield from many.stated_memory()
        yield Measured("pieces of the query that workers read", many.total("pieces_read_by_workers"), low=2)
        yield Measured("its share of the CPU time", many.coordinator.cpu / many.seconds("cpu"), high=0.15)

    def chromosomes(self) -> Iterator[Measured]:
        """Each time is a + bn + cL + dnL for n people and L markers, through four runs.

        The model has no b or d. Nor have the figures a d: they show the tracts of at most 3,000 people.
        """
        case, markers = self.cohort(1_000), cases.LOCAL["local-small"][0].markers
        people = line_through(3, 9, stages.SAMPLES / 1_000)
        genomes = line_through(1, 4, stages.LOCI / markers)
        runs = {}
        for size in product(people, genomes):
            arguments = [*copies.local_arguments(case, *size), "--verbose"]
            runs[size] = self.run(f"copies-{size[0]}-{size[1]}", arguments, 2).stages
        (few, many), (short, long) = people, genomes
        crossed = stages.fitted([(people[n] * genomes[length], run) for (n, length), run in runs.items()])
        by_markers = stages.fitted([(genomes[length] / 2, run) for (_, length), run in runs.items()])
        added = stages.fitted(
            [
                (people[few], runs[few, long]),
                (genomes[short], runs[many, short]),
                (1 - people[few] - genomes[short], runs[many, long]),
            ]
        )
        # Only noise can make d negative.
        estimate = {stage: np.maximum(crossed[stage], added[stage]) for stage in crossed}
        estimate |= {stages.MODEL: by_markers[stages.MODEL], stages.LAST: added[stages.LAST]}
        yield from stages.on_paper(runs[many, long], estimate, NETWORK_THREADS, overlap=True)


def line_through(low: int, high: int, wanted: float) -> dict[int, float]:
    """The two sizes, each with its weight in the value at the `wanted` one."""
    far = (wanted - low) / (high - low)
    return {low: 1 - far, high: far}


def n_samples(design: drift.Design) -> int:
    return design.ancient * (design.time_points - 1) + design.modern


def fit(case: DatedCase, k: int | str) -> Command:
    return ["global", case.bed, "--dates", case.dates, "-k", k]


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m verify.benches.cluster",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    rows = ["overhead", "idle", "uneven", "biobank", "tree", "samples", "local", "chromosomes"]
    parser.add_argument("rows", nargs="+", choices=rows)
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall", help="cpu suits a busy machine")
    parser.add_argument("--repeats", type=int, default=3, help="pairs of runs for the overhead")
    parser.add_argument("--work", type=Path, default=Path("target/benches"), help="folder for data and logs")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(arguments.work, arguments.clock, arguments.repeats)
    assert_hold(*(figure for row in arguments.rows for figure in getattr(bench, row)()))


if __name__ == "__main__":
    main()
