"""Local ancestry against so many populations that people get shortlists of them."""

import numpy as np
import pytest

from verify.harness import driftmix, many
from verify.harness.bounds import Measured, assert_hold
from verify.harness.many import Many

# The least percent of exact pairs is what weighing everyone against all forty populations gets. The
# least share found of short tracts is about a point below the result.
CASES = {
    "distinct": (Many(are_close=False, reference=50), 90.9, 0.90),
    "close": (Many(are_close=True, reference=35), 83.8, 0.74),
}


@pytest.mark.full
@pytest.mark.parametrize("name", CASES)
def test_shortlists_lose_neither_accuracy_nor_short_tracts(name, tmp_path):
    design, floor, least_found = CASES[name]
    case = many.simulate(design, tmp_path / "case", seed=7)
    results = driftmix.run(driftmix.local_command(case, case.unphased, tmp_path / "out"))
    calls, positions = results.calls(), case.positions()
    truth = case.true_ancestry(calls).reshape(len(positions), -1, 2)
    called = calls.ancestry[np.searchsorted(calls.starts, positions, "right") - 1].reshape(truth.shape)

    found = []
    for person, population in np.ndindex(len(calls.samples), len(calls.populations)):
        has = (truth[:, person] == population).any(axis=1)
        if 1.5 <= has.mean() * many.CENTIMORGANS < 5:
            found.append((called[has, person] == population).any(axis=1).mean())

    excess = 0.0
    for tract in results.table("tracts.tsv"):
        span = slice(*np.searchsorted(positions, [int(tract["start"]), int(tract["end"]) + 1]))
        person, population = (
            calls.samples.index(tract["sample"]),
            calls.populations.index(tract["population"]),
        )
        right, claimed = ((both[span, person] == population).sum(axis=1) for both in (truth, called))
        excess += (float(tract["posterior"]) - np.minimum(right / claimed, 1)).sum() / truth.size
    assert_hold(
        Measured("exact pairs", case.percent_exact(calls), floor),
        Measured("found of a population's only 1.5 to 5 cM", np.mean(found), least_found),
        Measured("tracts' posteriors less the share right", excess, -0.03, 0.03),
    )
