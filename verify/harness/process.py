"""Runs a command and measures it."""

import math
import os
import subprocess
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Clock = Literal["wall", "cpu"]
Command = Sequence[str | int | float | Path]


@dataclass(frozen=True)
class Limit:
    seconds: float
    clock: Clock


@dataclass(frozen=True)
class Usage:
    wall: float
    cpu: float
    megabytes: float
    stopped: bool  # by its limit, so the times are lower bounds

    def seconds(self, clock: Clock) -> float:
        return self.wall if clock == "wall" else self.cpu


def median_run(usages: Iterable[Usage], clock: Clock) -> Usage:
    ranked = sorted(usages, key=lambda usage: usage.seconds(clock))
    return ranked[len(ranked) // 2]


def measure(command: Command, log: Path, threads: int, limit: Limit | None = None) -> Usage:
    """Run `command` with its output in `log`. Raises if it fails before its limit."""
    memory = log.with_suffix(".memory")
    # A child's own peak starts at its parent's, so a small parent, GNU time, has to read it.
    wrapped: list[object] = ["time", "--quiet", "--format=%M", f"--output={memory}"]
    if limit and limit.clock == "cpu":
        wrapped += ["prlimit", f"--cpu={math.ceil(limit.seconds) + 1}"]
    elif limit:
        wrapped += ["timeout", "--foreground", "--signal=KILL", limit.seconds]
    environment = os.environ | {
        "OMP_NUM_THREADS": str(threads),
        "OPENBLAS_NUM_THREADS": str(threads),
        "MKL_NUM_THREADS": str(threads),
        "JAVA_TOOL_OPTIONS": f"-XX:ActiveProcessorCount={threads}",
    }
    with log.open("wb") as output:
        start = time.perf_counter()
        child = subprocess.Popen(
            [str(word) for word in (*wrapped, *command)], stdout=output, stderr=output, env=environment
        )
        _, status, resources = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
    cpu = resources.ru_utime + resources.ru_stime
    failed = child.returncode != 0
    usage = Usage(wall, cpu, int(memory.read_text()) * 1024 / 1e6, stopped=failed)
    if failed and not (limit and usage.seconds(limit.clock) >= limit.seconds):
        raise RuntimeError(f"{command[0]} exited with {child.returncode}:\n{log.read_text()[-2000:]}")
    return usage
