"""Phased haplotypes, simulated with msprime.

Five populations follow the HapMap ones of Rodriguez et al. (2013): Fst is about 0.007 between CHB
and JPT, 0.03 between YRI and MKK, 0.11 between CEU and CHB, and 0.16 otherwise. Ten more, the
isolates, are equally far from each other, at 0.05.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msprime
import numpy as np
from numpy.typing import NDArray

Alleles = NDArray[np.uint8]  # markers x haplotypes, 0 or 1

HAPMAP = ["YRI", "MKK", "CEU", "CHB", "JPT"]
ISOLATES = [f"Isolate{letter}" for letter in "ABCDEFGHIJ"]
# More of them, which enter the demography only if they are asked for.
MORE_ISOLATES = [f"I{number}" for number in range(11, 41)]
SPLITS = [
    (140, ["CHB", "JPT"], "Asia"),
    (550, ["YRI", "MKK"], "Africa"),
    (1_000, ISOLATES, "Islands"),
    (2_300, ["CEU", "Asia"], "Eurasia"),
    (3_400, ["Africa", "Eurasia", "Islands"], "root"),
]
POPULATION_SIZE = 10_000
BASES_PER_CM = 1_000_000
# The coalescent's cost grows with the square of the length, and little linkage reaches this far.
CM_PER_CHUNK = 2.5


@dataclass(frozen=True)
class Panel:
    positions: NDArray[np.int64]
    haplotypes: dict[str, Alleles]


def demography(more_isolates: Sequence[str] = ()) -> msprime.Demography:
    model = msprime.Demography()
    for name in [*HAPMAP, *ISOLATES, *more_isolates, *(ancestor for _, _, ancestor in SPLITS)]:
        model.add_population(name=name, initial_size=POPULATION_SIZE)
    for time, derived, ancestor in SPLITS:
        more = more_isolates if derived is ISOLATES else ()
        model.add_population_split(time=time, derived=[*derived, *more], ancestral=ancestor)
    return model


def simulate_panel(
    populations: list[str],
    people: int,
    centimorgans: float,
    seed: int,
    model: msprime.Demography | None = None,
) -> Panel:
    """`people` of each population, at the markers whose minor allele has a frequency of 1% or more."""
    length = round(CM_PER_CHUNK * BASES_PER_CM)
    chunks = msprime.sim_ancestry(
        dict.fromkeys(populations, people),
        demography=model or demography([name for name in populations if name in MORE_ISOLATES]),
        sequence_length=length,
        recombination_rate=0.01 / BASES_PER_CM,
        num_replicates=round(centimorgans / CM_PER_CHUNK),
        random_seed=seed,
    )
    positions, rows = [], []
    for index, trees in enumerate(chunks):
        mutated = msprime.sim_mutations(trees, rate=4e-9, model="binary", random_seed=1_000 * seed + index)
        alleles = mutated.genotype_matrix().astype(np.uint8)
        common = np.abs(alleles.mean(axis=1) - 0.5) <= 0.49
        positions.append(mutated.sites_position[common].astype(np.int64) + index * length + 1)
        rows.append(alleles[common])
    by_population = np.split(np.concatenate(rows), len(populations), axis=1)
    return Panel(np.concatenate(positions), dict(zip(populations, by_population)))


def cached_panel(folder: Path, populations: list[str], people: int, centimorgans: float) -> Panel:
    path = folder / f"panel-{'-'.join(populations)}-{people}-{centimorgans}.npz"
    if not path.exists():
        panel = simulate_panel(populations, people, centimorgans, seed=1)
        np.savez(path, panel.positions, *panel.haplotypes.values())
    with np.load(path) as arrays:
        positions, *haplotypes = arrays.values()
    return Panel(positions, dict(zip(populations, haplotypes)))
