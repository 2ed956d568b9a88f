"""Global ancestry and qpAdm at their hardest: without dates, on weak structure, from reads, at large K.

Peers: fastmixture2 on PATH, and a Python with admixpy by --admixpy. The real data are in $SHARED.
"""

import argparse
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, islice
from pathlib import Path

import numpy as np

from verify.harness import drift, driftmix, plink
from verify.harness.drift import Design, Floats, matched
from verify.harness.paths import SHARED
from verify.harness.process import Clock, Command, Usage, measure, median_run
from verify.harness.reads import Reads, log_uniform
from verify.harness.tables import markdown

HEADER = ["Case", "Seconds", "Peak MB", "Beside", "Seconds", "Ratio", "Answers"]
MANY_COMPONENTS = Design(64, 20_000, 1, 0, 0, 2_000, fst=0.1)
# Three quarters are pseudo-haploid and lack 70% of their calls, back to 45,000 BP.
AADR = Design(12, 120_000, 38, 1_800, 345, 4_235, False, True, 0.7, 0.08, 10_000)
QPADM = Design(10, 600_000, 1, 0, 0, 2_000, fst=0.05)
QPADM_GROUP = 40  # samples
ADMIXPY = """
import itertools, sys, admixpy
targets, models, right = (words.split(",") for words in sys.argv[2:])
rows = [dict(target=t, left=m.split("+"), right=right) for t, m in itertools.product(targets, models)]
admixpy.qpadm_multi(sys.argv[1], rows, verbose=False, full_results=False, blgsize=5_000_000)
"""

Row = list[object]


@dataclass(frozen=True)
class Bench:
    work: Path
    threads: int
    clock: Clock
    admixpy: Path | None
    earlier: Path | None

    def ours(
        self, *words: driftmix.Flag, repeats: int = 3, binary: Path = driftmix.BINARY
    ) -> tuple[Usage, driftmix.Results]:
        out = self.work / "driftmix"

        def once() -> Usage:
            shutil.rmtree(out, ignore_errors=True)
            command: Command = [binary, *words, "--threads", self.threads, "-o", out]
            return measure(command, self.work / "driftmix.log", self.threads)

        return median_run((once() for _ in range(repeats)), self.clock), driftmix.Results(out)

    def fastmixture(self, k: int, *data: driftmix.Flag) -> tuple[Usage, float, Floats]:
        log, out = self.work / "peer.log", self.work / "peer"
        usage = measure(["fastmixture2", *data, "-k", k, "-t", self.threads, "-o", out], log, self.threads)
        log_likelihood = float(re.findall(r"Final log-likelihood: (\S+)", log.read_text())[0])
        return usage, log_likelihood, np.loadtxt(f"{out}.K{k}.s42.Q")

    def row(self, case: str, ours: Usage, beside: str, other: Usage, answers: str = "") -> Row:
        own, theirs = ours.seconds(self.clock), other.seconds(self.clock)
        ratio = f"{theirs / own:.1f}× faster" if theirs > own else f"{own / theirs:.1f}× the time"
        return [case, f"{own:.2f}", f"{ours.megabytes:.0f}", beside, f"{theirs:.2f}", ratio, answers]

    def undated(self, case: str, prefix: Path, k: int) -> Row:
        usage, results = self.ours("global", f"{prefix}.bed", "-k", k, "--ploidy", "diploid")
        peer, log_likelihood, _ = self.fastmixture(k, "-b", prefix)
        lead = results.record()["fits"][0]["log_likelihood"] - log_likelihood
        return self.row(f"{case}, K = {k}", usage, "fastmixture2", peer, f"log-likelihood {lead:+.1f}")

    def real(self, name: str) -> Path:
        """A copy on one chromosome and without the fixed sites, which the peer refuses."""
        genotypes, prefix = plink.read(SHARED / "data/global" / name), self.work / name
        names = [f"S{i}" for i in range(genotypes.shape[1])]
        plink.write(prefix, [genotypes[(genotypes == 1).any(axis=1)]], names, names)
        return prefix


def admixed(bench: Bench) -> Iterator[Row]:
    prefix = drift.cached(drift.DESIGNS["admixed"], bench.work, seed=1).prefix
    yield bench.undated("admixed", prefix, 5)
    true, _ = bench.ours("global", f"{prefix}.bed", "-k", 5)
    spare, results = bench.ours("global", f"{prefix}.bed", "-k", 7, repeats=1)
    ending = "converged" if results.record()["fits"][0]["converged"] else "not converged"
    yield bench.row("admixed, K = 7", spare, "K = 5", true, ending)


def real(bench: Bench) -> Iterator[Row]:
    for name, k in (("hgdp_europe", 6), ("hgdp_europe", 3), ("hapmap3", 3), ("hapmap3", 5)):
        yield bench.undated(name, bench.real(name), k)


def reads(bench: Bench) -> Iterator[Row]:
    prefix, rng = bench.real("hapmap3"), np.random.default_rng(1)
    of_calls, results = bench.ours("global", f"{prefix}.bed", "-k", 3)
    full, genotypes = results.q(3), plink.read(prefix)
    names = [f"S{i}" for i in range(len(full))]
    drawn = Reads.draw(genotypes, log_uniform(0.2, 4, len(full), rng), rng)
    beagle = drawn.write_beagle(bench.work / "reads.beagle.gz", names)
    usage, results = bench.ours("global", beagle, "-k", 3)
    peer, _, theirs = bench.fastmixture(3, "--beagle", beagle)
    errors = (np.sqrt(np.mean((full - matched(full, q)) ** 2)) for q in (results.q(3), theirs))
    answers = "RMSE from the full genotypes {:.4f} against {:.4f}".format(*errors)
    yield bench.row("hapmap3 at 0.2–4×, K = 3", usage, "fastmixture2", peer, answers)
    yield bench.row("the same, with reading", usage, "its calls", of_calls)


def components(bench: Bench) -> Iterator[Row]:
    data = drift.cached(MANY_COMPONENTS, bench.work, seed=1).bed
    many, few = (bench.ours("global", data, "-k", k, repeats=1)[0] for k in (64, 16))
    yield bench.row("2,000 × 20,000 of 64 sources, K = 64", many, "K = 16", few)


def aadr(bench: Bench) -> Iterator[Row]:
    case = drift.cached(AADR, bench.work, seed=1)
    words: list[driftmix.Flag] = ["global", case.bed, "--dates", case.dates, "-k", 12]
    usage, results = bench.ours(*words, repeats=1)
    name, answers = "17,000 × 120,000, K = 12", "RMSE {:.4f} / {:.4f}".format(*case.rmse(results.q(12)))
    if not bench.earlier:
        yield [name, f"{usage.seconds(bench.clock):.1f}", f"{usage.megabytes:.0f}", "", "", "", answers]
        return
    before, results = bench.ours(*words, repeats=1, binary=bench.earlier)
    answers += " against {:.4f} / {:.4f}".format(*case.rmse(results.q(12)))
    yield bench.row(name, usage, f"the earlier release, {before.megabytes:.0f} MB", before, answers)


def qpadm(bench: Bench) -> Iterator[Row]:
    """Twenty targets with five pairs of sources, against ten outgroups."""
    if not bench.admixpy:
        return
    case = drift.cached(QPADM, bench.work, seed=1)
    ranks = np.argsort(np.argsort(case.true_ancestry().argmax(axis=1), kind="stable"))
    plink.write_lines(
        Path(f"{case.prefix}.fam"), (f"G{rank // QPADM_GROUP} S{i} 0 0 0 -9" for i, rank in enumerate(ranks))
    )
    groups = [f"G{group}" for group in range(QPADM.modern // QPADM_GROUP)]
    targets, outgroups = ",".join(groups[1::5] + groups[3::5]), ",".join(groups[::5])
    models = list(islice(combinations(groups[2::5], 2), 5))
    sources = (word for model in models for word in ("--sources", ",".join(model)))
    usage, _ = bench.ours("qpadm", case.bed, "--target", targets, *sources, "--outgroups", outgroups)
    peer: Command = [
        bench.admixpy,
        "-c",
        ADMIXPY,
        case.prefix,
        targets,
        ",".join(map("+".join, models)),
        outgroups,
    ]
    yield bench.row(
        "100 qpAdm models, 2,000 × 600,000",
        usage,
        "admixpy",
        measure(peer, bench.work / "peer.log", bench.threads),
    )


CASES: dict[str, Callable[[Bench], Iterator[Row]]] = {
    case.__name__: case for case in (admixed, real, reads, components, aadr, qpadm)
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m verify.benches.hard", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), help=f"any of: {' '.join(CASES)}")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall", help="cpu suits a busy machine")
    parser.add_argument("--admixpy", type=Path, metavar="PYTHON")
    parser.add_argument("--earlier", type=Path, metavar="BINARY", help="a release to time `aadr` beside")
    parser.add_argument("--work", type=Path, default=Path("target/benches"), help="folder for data and logs")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(arguments.work, arguments.threads, arguments.clock, arguments.admixpy, arguments.earlier)
    print(markdown(HEADER, [row for name in arguments.names for row in CASES[name](bench)]))


main()
