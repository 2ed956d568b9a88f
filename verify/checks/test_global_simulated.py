"""Global ancestry on simulations with known truth. The choice of K is checked by the experiments."""

from dataclasses import replace

import numpy as np
import pytest

from verify.harness import drift, driftmix
from verify.harness.bounds import Measured, assert_hold, within
from verify.harness.drift import DESIGNS, matching

# The largest mean RMSE of ancient and of modern samples. Each is within 0.01 of the result in
# docs/validation/global.md.
CEILINGS = {
    "mixture": (0.018, 0.018),
    "merger": (0.008, 0.015),
    "sparse-mixture": (0.047, 0.014),
    "sparse-merger": (0.032, 0.014),
    "haak-size": (0.009, 0.010),
}
TRUE_NE_CEILINGS = {"sparse-mixture": 0.047, "sparse-merger": 0.032}


@pytest.fixture
def fit(tmp_path):
    return lambda case, k, *flags: driftmix.run_global(case.bed, tmp_path, k, "--dates", case.dates, *flags)


@pytest.fixture
def mean_rmse(fit, simulations, is_full):
    def of(name, *flags):
        k = DESIGNS[name].populations
        cases = [drift.cached(DESIGNS[name], simulations, seed) for seed in range(1, 6 if is_full else 2)]
        return np.mean([case.rmse(fit(case, k, *flags).q(k)) for case in cases], axis=0)

    return of


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.full] * (name == "haak-size")) for name in CEILINGS]
)
def test_accuracy(mean_rmse, name):
    errors = zip(("ancient", "modern"), mean_rmse(name), CEILINGS[name])
    assert_hold(*(Measured(f"RMSE, {who}", error, high=ceiling) for who, error, ceiling in errors))


@pytest.mark.parametrize("name", TRUE_NE_CEILINGS)
def test_accuracy_with_the_true_effective_size(mean_rmse, name):
    within("RMSE, ancient", mean_rmse(name, "--ne", DESIGNS[name].ne)[0], high=TRUE_NE_CEILINGS[name])


def test_a_long_gap_does_not_draw_the_older_samples_towards_equal_shares(fit, simulations):
    case = drift.cached(replace(DESIGNS["merger"], time_points=2), simulations, seed=1)
    within("RMSE, ancient", case.rmse(fit(case, 2).q(2))[0], high=0.01)


def test_a_span_of_45_000_years_loses_no_source_and_does_not_draw_the_oldest_in(fit, simulations):
    design = drift.Design(10, 40_000, 30, 1_800, 30, 400, False, True, 0.6, 0.08, 10_000)
    case = drift.cached(design, simulations, seed=11)
    results, truth = fit(case, 10, "--no-diagnostics"), case.true_ancestry()
    q, table = results.q(10), np.genfromtxt(results.folder / "K10.ancestry.tsv", names=True, delimiter="\t")
    errors = np.column_stack([table[f"se{j + 1}"] for j in range(10)])
    order, oldest = matching(truth, q), slice(4 * design.ancient)
    is_covered = abs(q[:, order] - truth) < 1.96 * errors[:, order]
    is_large, centred = truth[oldest] > 0.2, truth[oldest] - 0.1
    slope = (centred * q[oldest][:, order]).sum() / (centred**2).sum()
    assert_hold(
        Measured("RMSE, modern", case.rmse(q)[1], high=0.02),
        Measured("large shares of the oldest, covered", is_covered[oldest][is_large].mean(), low=0.9),
        Measured("share of a true difference among them", slope, 0.93, 1.07),
    )


def test_components_keep_their_numbers_as_k_grows(fit, simulations, is_full):
    name, max_k = ("haak-size", 10) if is_full else ("mixture-k4", 4)
    results = fit(drift.cached(DESIGNS[name], simulations, seed=1), f"2-{max_k}")
    for k in range(2, max_k):
        assert matching(results.q(k), results.q(k + 1)).tolist() == list(range(k))
