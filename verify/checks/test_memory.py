"""The memory that a run says it needs is at least its peak, and not much more, whatever its shape."""

import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from verify.benches.cluster import Bench
from verify.harness import admixed, drift, driftmix, plink
from verify.harness.admixed import Admixture, equal_shares
from verify.harness.awkward import admixed_case
from verify.harness.bounds import assert_hold
from verify.harness.panel import cached_panel
from verify.harness.reads import Reads

SMALL = drift.Design(3, 5_000, 4, 300, 15, 55, True, True, 0.3)
SHAPES = {
    "small": SMALL,
    "many-loci": replace(SMALL, loci=200_000),
    "many-samples": replace(SMALL, loci=2_000, modern=10_000),
    "many-times": replace(SMALL, loci=20_000, time_points=23, span=1_400, ancient=8),
    "large": replace(SMALL, loci=200_000, time_points=23, span=1_400, ancient=50, modern=600),
}
# Momentum, and with it the peak, has begun by the third pass.
BRIEF = ["--max-passes", 3, "--restarts", 2]


def long(*case):
    return pytest.param(*case, marks=pytest.mark.full)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path, "cpu", repeats=1)


@pytest.mark.parametrize(
    ("shape", "is_dated", "flags", "n_workers"),
    [
        ("small", False, "-k 2 --no-diagnostics", 0),
        ("small", True, "-k 2-5", 0),
        ("many-loci", False, "-k 4 --cv=2", 0),
        ("many-samples", True, "-k 6", 0),
        ("many-samples", False, "-k 6", 2),
        ("many-times", True, "-k 12", 0),
        ("many-times", True, "-k 7-8", 2),
        long("many-samples", False, "-k 15-16", 0),
        long("many-times", True, "-k 12 --method dystruct-2019 --trajectories", 0),
        long("large", True, "-k 12", 0),
        long("large", True, "-k 12", 2),
    ],
)
def test_global_and_project(bench, simulations, shape, is_dated, flags, n_workers):
    case = drift.cached(SHAPES[shape], simulations, seed=1)
    data = [case.bed, *(["--dates", case.dates] if is_dated else [])]
    runs = [bench.run("fit", ["global", *data, *flags.split(), *BRIEF], n_workers)]
    if not n_workers:
        runs.append(bench.run("placed", ["project", max(runs[0].results.folder.glob("*.model")), *data], 0))
    assert_hold(*(figure for run in runs for figure in run.stated_memory()))


def test_likelihoods(bench, simulations, tmp_path):
    genotypes = plink.read(drift.cached(SHAPES["many-samples"], simulations, seed=1).prefix)
    names = [f"S{i}" for i in range(genotypes.shape[1])]
    reads = Reads.draw(genotypes, np.ones(len(names)), np.random.default_rng(1))
    data = reads.write_vcf(tmp_path / "reads.vcf", names, "AD")
    fitted = bench.run("fit", ["global", data, "-k", 3, *BRIEF], 0)
    placed = bench.run("placed", ["project", fitted.results.folder / "K3.model", data], 0)
    assert_hold(*fitted.stated_memory(), *placed.stated_memory())


@pytest.mark.parametrize(
    ("populations", "n_people", "n_workers"),
    [("YRI CEU", 16, 0), ("YRI CEU", 200, 1), long("YRI CEU CHB", 1_000, 0)],
)
def test_local(bench, simulations, populations, n_people, n_workers):
    panel = cached_panel(simulations, populations.split(), 40, 10)
    design = Admixture(equal_shares(populations.split()), 7, reference=30, queries=n_people, markers=4_000)
    case = admixed.cached(panel, design, simulations, seed=1)
    run = bench.run("local", driftmix.local_command(case, case.unphased, Path())[1:-2], n_workers)
    assert_hold(*run.stated_memory())


def test_local_with_many_people(bench, tmp_path):
    case, query = admixed_case(tmp_path / "admixed", n_queries=50_000, n_sites=100)
    assert_hold(*bench.run("local", driftmix.local_command(case, query, Path())[1:-2], 0).stated_memory())


def test_a_job_that_does_not_fit_is_refused_before_its_work_and_fits_what_it_asked_for(bench, simulations):
    case = drift.cached(SHAPES["many-times"], simulations, seed=1)
    line = ["global", case.bed, "--dates", case.dates, "-k", 12, *BRIEF]
    words = [
        driftmix.BINARY,
        *line,
        "-o",
        bench.work / "out",
        "--threads",
        2,
        "--verbose",
        "--memory",
        "50MB",
    ]
    log = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False).stderr
    assert "panel" not in log and " pass " not in log
    # A process's own size varies by a few pages from run to run.
    limit = int(re.search(r"this run needs (\d+) MB", log)[1]) + 2
    assert bench.run("fit", [*line, "--memory", f"{limit}MB"], 0).coordinator.megabytes <= limit
