"""Time driftmix beside the peers that are installed, or against itself, and print the ratios.

Peers: fastmixture2, adamixture and beagle on PATH, FLARE by --flare-jar and Recomb-Mix by --recomb-mix.
"""

import argparse
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from verify.benches import cases, programs, timings
from verify.benches.contrasts import CONTRASTS, Contrast, Run
from verify.benches.programs import PEERS, Program
from verify.benches.timings import Timing
from verify.harness.process import Clock, Limit, Usage, measure, median_run
from verify.harness.tables import markdown

DEFAULT_CASES = ["haak-size", "lazaridis-size", "local-small", "local-large"]


@dataclass(frozen=True)
class Bench:
    work: Path
    threads: int
    repeats: int
    clock: Clock

    def empty_folder(self, case: str) -> Path:
        folder = self.work / "runs" / f"{Path(case).name}-{self.threads}"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        return folder

    def once(self, program: Program, out: Path, limit: Limit | None = None) -> Usage:
        print(f"{out.name}: {program.name}", file=sys.stderr)
        return measure(program.command, out / f"{program.name}.log", self.threads, limit)

    def median(self, program: Program, out: Path) -> Usage:
        return median_run((self.once(program, out) for _ in range(self.repeats)), self.clock)

    def beside_peers(self, name: str, arguments: argparse.Namespace) -> Iterator[Timing]:
        case, out, label = cases.load(name, self.work), self.empty_folder(name), Path(name).name
        ours = programs.driftmix(case, self.threads, out, is_saved=arguments.saved_model)
        usage = self.median(ours, out)
        yield Timing(label, ours.name, self.threads, usage, ours.accuracy())

        earlier = timings.read(arguments.peer_timings) if arguments.peer_timings else []
        known = {t.program: t for t in earlier if (t.case, t.threads) == (label, self.threads)}
        yield from (known[peer] for peer in arguments.peers if peer in known)
        limit = Limit(arguments.stop_at * usage.seconds(self.clock), self.clock)
        for peer in programs.peers(case, self.threads, out, arguments.flare_jar, arguments.recomb_mix):
            if peer.name in arguments.peers and peer.name not in known:
                usage = self.once(peer, out, limit)
                yield Timing(label, peer.name, self.threads, usage, "" if usage.stopped else peer.accuracy())

    def against_itself(self, contrast: Contrast) -> list[object]:
        def seconds(run: Run) -> float:
            case, out = cases.load(run.case, self.work), self.empty_folder(run.case)
            program = programs.driftmix(case, self.threads, out, run.k, run.flags, run.is_saved)
            return self.median(program, out).seconds(self.clock)

        measured, baseline = seconds(contrast.measured), sum(map(seconds, contrast.baseline))
        figures = f"{measured:.2f}", f"{baseline:.2f}", f"{measured / baseline:.2f}×"
        return [contrast.description, self.threads, *figures]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m verify.benches", description=__doc__)
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        default=DEFAULT_CASES,
        help=f"cases to time beside the peers, by name or path (default: {' '.join(DEFAULT_CASES)}), "
        f"or contrasts: {' '.join(CONTRASTS)}",
    )
    add("--threads", type=int, nargs="+", default=[1], help="with 1 and more, the gain is printed too")
    add("--repeats", type=int, default=3, help="runs of driftmix, of which the median counts; peers run once")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="the peers to run; name none to run none")
    add("--flare-jar", type=Path)
    add("--recomb-mix", type=Path, help="its program, built with -O3 -march=native")
    add("--saved-model", action="store_true", help="time local ancestry with a model that was saved before")
    add("--stop-at", type=float, default=100, help="stop a peer at this many times our time (default: 100)")
    add("--clock", choices=["wall", "cpu"], default="wall", help="for ratios; cpu suits a busy machine")
    add("--peer-timings", type=Path, help="an earlier timings.jsonl, whose peers need not run again")
    add("--work", type=Path, default=Path("target/benches"), help="folder for data, logs and timings.jsonl")
    arguments = parser.parse_args()
    for path in (arguments.flare_jar, arguments.recomb_mix):
        if path and not path.is_file():
            parser.error(f"{path} does not exist")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    arguments.work.mkdir(parents=True, exist_ok=True)
    results, contrasts = [], []
    for name in arguments.names:
        for threads in arguments.threads:
            bench = Bench(arguments.work, threads, arguments.repeats, arguments.clock)
            if name in CONTRASTS:
                contrasts.append(bench.against_itself(CONTRASTS[name]))
                continue
            for timing in bench.beside_peers(name, arguments):
                timings.append(arguments.work / "timings.jsonl", timing)
                results.append(timing)
    if results:
        print(timings.comparison(results, arguments.clock), *timings.thread_gains(results), sep="\n")
    if contrasts:
        header = ["Contrast", "Threads", f"Seconds ({arguments.clock})", "Baseline", "Ratio"]
        print(markdown(header, contrasts))


main()
