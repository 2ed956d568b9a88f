"""Forty reference populations. Each person is of three of them, and has one short tract of a fourth."""

from dataclasses import dataclass
from pathlib import Path

import msprime
import numpy as np
from numpy.typing import NDArray

from verify.harness import admixed
from verify.harness.admixed import Admixture, Segment, draw_cuts, equal_shares
from verify.harness.panel import ISOLATES, MORE_ISOLATES, POPULATION_SIZE, simulate_panel
from verify.harness.tracts import AdmixedCase

CENTIMORGANS = 30
FOUNDERS = 15
# In Morgans. People take them in turn.
SHORT_TRACTS = [0.01, 0.02, 0.04]
CLOSE = [f"P{number:02}" for number in range(40)]


@dataclass(frozen=True)
class Many:
    are_close: bool  # ten groups of four, with an Fst of 0.01 to 0.02 within each; otherwise all are at 0.05
    reference: int
    generations: int = 7
    queries: int = 48
    markers: int = 5_000


def close_demography() -> msprime.Demography:
    model, groups = msprime.Demography(), [f"G{number}" for number in range(10)]
    for name in [*CLOSE, *groups, "A", "B", "root"]:
        model.add_population(name=name, initial_size=POPULATION_SIZE)
    for nth, group in enumerate(groups):
        model.add_population_split(time=200 + 20 * nth, derived=CLOSE[4 * nth : 4 * nth + 4], ancestral=group)
    model.add_population_split(time=1_200, derived=groups[:5], ancestral="A")
    model.add_population_split(time=1_500, derived=groups[5:], ancestral="B")
    model.add_population_split(time=3_000, derived=["A", "B"], ancestral="root")
    return model


def draw_segments(design: Admixture, morgans: NDArray[np.float64], rng: np.random.Generator) -> list[Segment]:
    segments = []
    for person in range(design.queries):
        own = rng.choice(list(design.proportions), 4, replace=False)
        for side in range(2):
            cuts = np.sort(np.searchsorted(morgans, draw_cuts(morgans[-1], design.generations, 0, rng)))
            piece = np.searchsorted(cuts, np.arange(len(morgans)), side="right")
            source = rng.integers(3, size=len(cuts) + 1)[piece]
            if side:
                start = rng.uniform(0.01, morgans[-1] - 0.05)
                short = (morgans > start) & (morgans < start + SHORT_TRACTS[person % 3])
                source[short], piece[short] = 3, -1
            edges = np.unique([0, *(np.flatnonzero(np.diff(piece)) + 1), len(morgans)])
            for first, end in zip(edges, edges[1:]):
                segments.append(Segment(2 * person + side, slice(first, end), str(own[source[first]])))
    return segments


def simulate(many: Many, folder: Path, seed: int) -> AdmixedCase:
    names, model = (CLOSE, close_demography()) if many.are_close else (ISOLATES + MORE_ISOLATES, None)
    panel = simulate_panel(names, many.reference + FOUNDERS, CENTIMORGANS, seed, model)
    design = Admixture(equal_shares(names), many.generations, many.reference, many.queries, many.markers)
    return admixed.simulate(panel, design, folder, seed, draw_segments)
