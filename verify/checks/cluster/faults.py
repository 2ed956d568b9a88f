"""Seeded schedules of faults, against real processes in network namespaces."""

import argparse
import random
import shutil
import signal
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from verify.checks.cluster.cases import Analysis, analyses
from verify.harness import network
from verify.harness.cluster import Job, Process, wait_for
from verify.harness.driftmix import Results
from verify.harness.network import Host
from verify.harness.process import Command

Hosts = tuple[Host, ...]

N_WORKERS = 3
FAULTS = ["kill", "freeze", "cut", "crash", "terminate", "join", "pause"]
FLAGS: Command = ["--threads", 1, "--heartbeat-timeout", 1, "--wait", 60]
# Faults fall within this share of a clean run's requests.
LAST_FAULT = 0.85


@dataclass(frozen=True)
class Fault:
    kind: str
    after: float  # a share of the requests
    victim: int
    recovers: bool


class EndedEarly(Exception):
    """The job outran its schedule."""


class Run:
    """One job, and the ways to harm it."""

    def __init__(self, job: Job, hosts: Hosts, command: Command) -> None:
        self.job, self.hosts, self.command = job, hosts, command
        self.workers = [self.start_worker(host) for host in hosts]
        self.coordinator = self.start_coordinator()
        self.earlier_requests = 0.0
        self.repairs: dict[int, Callable[[], object]] = {}

    def start_worker(self, host: Host) -> Process:
        # At low priority, workers cannot starve the process that times the faults.
        return self.job.worker(FLAGS, ["nice", *host.wrapper])

    def start_coordinator(self, n_workers: int = N_WORKERS) -> Process:
        return self.job.coordinator([*self.command, "--resume"], n_workers, network.BRIDGE_ADDRESS)

    def count(self, metric: str) -> float:
        if self.coordinator.poll() == 0:
            raise EndedEarly
        if self.coordinator.returncode:
            raise RuntimeError(f"the coordinator failed:\n{self.job.log()}")
        return self.job.metrics().get(metric, 0)

    def reach(self, requests: float) -> None:
        wanted = max(1, requests - self.earlier_requests)
        wait_for("the job to go on", lambda: self.count("requests_total") >= wanted)

    def inject(self, fault: Fault) -> None:
        if fault.kind == "join":
            n_workers = self.count("workers")
            self.start_worker(self.hosts[self.healthy()[0]])
            wait_for("a worker to join", lambda: self.count("workers") != n_workers)
        elif fault.kind == "pause":
            self.pause_coordinator()
        elif fault.kind in ("crash", "terminate"):
            self.replace_coordinator(signal.SIGKILL if fault.kind == "crash" else signal.SIGTERM)
        else:
            self.lose_worker(fault)

    def healthy(self) -> list[int]:
        return [index for index in range(N_WORKERS) if index not in self.repairs]

    def lose_worker(self, fault: Fault) -> None:
        victim = self.healthy()[fault.victim % len(self.healthy())]
        worker, host, n_lost = self.workers[victim], self.hosts[victim], self.count("workers_lost_total")
        if fault.kind == "kill":
            worker.kill()
            self.repairs[victim] = lambda: self.workers.__setitem__(victim, self.start_worker(host))
        elif fault.kind == "freeze":
            worker.send_signal(signal.SIGSTOP)
            self.repairs[victim] = lambda: worker.send_signal(signal.SIGCONT)
        else:
            host.cut_off()
            self.repairs[victim] = host.connect
        wait_for("the loss to be seen", lambda: self.count("workers_lost_total") > n_lost)
        if fault.recovers or not self.healthy():
            self.repairs.pop(victim)()
            self.await_healthy()

    def await_healthy(self) -> None:
        wait_for("workers to come back", lambda: self.count("workers") >= len(self.healthy()))

    def pause_coordinator(self) -> None:
        """Freezes it until the workers have given it up."""
        log = self.job.folder / "workers.log"
        n_losses = log.read_text().count("no heartbeat")
        self.coordinator.send_signal(signal.SIGSTOP)
        wait_for(
            "the silence to be heard",
            lambda: (
                log.read_text().count("no heartbeat") > n_losses
                or self.workers[self.healthy()[0]].poll() == 0
            ),
        )
        self.coordinator.send_signal(signal.SIGCONT)
        self.await_healthy()

    def replace_coordinator(self, ending: signal.Signals) -> None:
        self.earlier_requests += self.count("requests_total")
        self.coordinator.send_signal(ending)
        self.coordinator.wait()
        if (self.job.folder / "out/run.json").exists():
            raise EndedEarly
        self.coordinator = self.start_coordinator(len(self.healthy()))


def draw_schedule(seed: int) -> list[Fault]:
    """Consecutive seeds begin with each kind of fault in turn."""
    rng = random.Random(seed)
    kinds = [FAULTS[seed % len(FAULTS)], *rng.choices(FAULTS, k=rng.randrange(3))]
    moments = sorted(rng.uniform(0, LAST_FAULT) for _ in kinds)
    return [
        Fault(kind, after, rng.randrange(N_WORKERS), rng.random() < 0.5)
        for kind, after in zip(kinds, moments)
    ]


def run_job(folder: Path, hosts: Hosts, command: Command, faults: list[Fault], n_requests: int) -> Results:
    shutil.rmtree(folder, ignore_errors=True)
    for host in hosts:
        host.connect()
    with Job(folder) as job:
        run = Run(job, hosts, [*command, *FLAGS])
        for fault in faults:
            run.reach(fault.after * n_requests)
            run.inject(fault)
        if run.coordinator.wait(timeout=120):
            raise RuntimeError(f"the coordinator failed:\n{job.log()}")
    return Results(folder / "out")


@cache
def count_requests(folder: Path, hosts: Hosts, command: Command) -> int:
    return int(run_job(folder, hosts, command, [], 0).record()["cluster"]["requests"])


def check_seed(folder: Path, hosts: Hosts, analysis: Analysis, seed: int) -> None:
    faults, relays = draw_schedule(seed), seed % 2 == 1
    # With checkpoints far apart, a loss is mended from the fit's first round.
    interval = 60 if seed % 5 == 0 else 0.02
    command = (*analysis.command(folder / "out"), "--checkpoint-every", interval)
    n_requests = count_requests(folder, hosts, command)
    command += ("--fan-out", 1) if relays else ()
    label = f"seed {seed}, {analysis.name}{', relayed' * relays}: {', '.join(fault.kind for fault in faults)}"
    # A schedule counts only if all its faults struck, so one that is outrun is moved earlier. At last
    # a global job is lengthened by folds, which change none of the files that are compared.
    longer = (*command, "--cv=100") if analysis.arguments[0] == "global" else command
    for share, line in (
        (1, command),
        (0.7, command),
        (0.4, command),
        (0.1, longer),
        (0, longer),
        (0, longer),
    ):
        try:
            results = run_job(folder, hosts, line, faults, int(share * n_requests))
        except EndedEarly:
            continue
        return analysis.assert_same(label, results.folder)
    raise AssertionError(f"{label}: the job ended before the faults struck")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schedules", type=int, default=len(FAULTS))
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    hosts = tuple(network.build(N_WORKERS))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name) / "job"
        cases = list(analyses(Path(name)).values())
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.schedules):
            check_seed(folder, hosts, cases[seed % len(cases)], seed)


if __name__ == "__main__":
    main()
