"""Admixed people with known tracts, copied from founders that are held out of the reference panel."""

import gzip
import hashlib
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from verify.harness.panel import BASES_PER_CM, Alleles, Panel
from verify.harness.plink import write_lines
from verify.harness.tracts import AdmixedCase

CHROMOSOME = "1"


@dataclass(frozen=True)
class Admixture:
    proportions: dict[str, float]
    generations: int
    reference: int  # people of each population; the panel's others are founders
    queries: int
    markers: int
    migration: float = 0.0  # share of the population replaced by unadmixed people in each later generation


def equal_shares(populations: list[str]) -> dict[str, float]:
    return dict.fromkeys(populations, 1 / len(populations))


@dataclass(frozen=True)
class Segment:
    haplotype: int
    markers: slice
    population: str


def draw_cuts(morgans: float, generations: int, migration: float, rng: np.random.Generator) -> list[float]:
    """Where one haplotype changes founder. Going back a generation, each piece may be a migrant's."""
    if not migration:
        return list(rng.uniform(0, morgans, rng.poisson(generations * morgans)))
    cuts: list[float] = []
    pieces = [(0.0, morgans)]
    for _ in range(generations):
        earlier = []
        for start, end in pieces:
            crossovers = sorted(rng.uniform(start, end, rng.poisson(end - start)))
            cuts += crossovers
            edges = [start, *crossovers, end]
            earlier += [piece for piece in zip(edges, edges[1:]) if rng.random() >= migration]
        pieces = earlier
    return cuts


def draw_segments(design: Admixture, morgans: NDArray[np.float64], rng: np.random.Generator) -> list[Segment]:
    names, shares = zip(*design.proportions.items())
    segments = []
    for haplotype in range(2 * design.queries):
        cuts = draw_cuts(morgans[-1], design.generations, design.migration, rng)
        edges = np.unique([0, *np.searchsorted(morgans, cuts), len(morgans)])
        for start, end in zip(edges, edges[1:]):
            segments.append(Segment(haplotype, slice(start, end), str(rng.choice(names, p=shares))))
    return segments


def write_vcf(
    path: Path, positions: NDArray[np.int64], names: list[str], alleles: Alleles, phased: bool
) -> None:
    pairs = alleles.reshape(len(positions), -1, 2)
    cells = np.full((len(names), 4), ord("\t"), np.uint8)
    cells[:, 1], cells[-1, 3] = ord("|" if phased else "/"), ord("\n")
    header = [
        "##fileformat=VCFv4.2",
        f"##contig=<ID={CHROMOSOME}>",
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">',
        "\t".join(["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT", *names]),
    ]
    text = bytearray("".join(f"{line}\n" for line in header).encode())
    for position, row in zip(positions, pairs if phased else np.sort(pairs, axis=2)):
        cells[:, ::2] = row + ord("0")
        text += f"{CHROMOSOME}\t{position}\t.\tA\tG\t.\tPASS\t.\tGT\t".encode() + cells.tobytes()
    with path.open("wb") as out:
        subprocess.run(["bgzip", "-l3"], input=text, stdout=out, check=True)


Draw = Callable[[Admixture, NDArray[np.float64], np.random.Generator], list[Segment]]


def simulate(
    panel: Panel, design: Admixture, folder: Path, seed: int, draw: Draw = draw_segments
) -> AdmixedCase:
    """Designs that differ only in their reference size get the same tracts."""
    marker_rng, tract_rng, donor_rng = np.random.default_rng(seed).spawn(3)
    frequency = np.mean([panel.haplotypes[name].mean(axis=1) for name in design.proportions], axis=0)
    kept = np.sort(marker_rng.permutation(np.flatnonzero(np.abs(frequency - 0.5) <= 0.49))[: design.markers])
    positions = panel.positions[kept]
    haplotypes = {name: panel.haplotypes[name][kept] for name in design.proportions}

    segments = draw(design, positions / BASES_PER_CM / 100, tract_rng)
    query = np.empty((len(kept), 2 * design.queries), np.uint8)
    for segment in segments:
        source = haplotypes[segment.population]
        founder = donor_rng.integers(2 * design.reference, source.shape[1])
        query[segment.markers, segment.haplotype] = source[segment.markers, founder]

    folder.mkdir(parents=True, exist_ok=True)
    case = AdmixedCase(folder)
    labels = {f"{name}{i}": name for name in haplotypes for i in range(design.reference)}
    reference = np.hstack([alleles[:, : 2 * design.reference] for alleles in haplotypes.values()])
    names = [f"Q{i}" for i in range(design.queries)]
    write_vcf(case.reference, positions, list(labels), reference, phased=True)
    write_vcf(case.phased, positions, names, query, phased=True)
    write_vcf(case.unphased, positions, names, query, phased=False)
    write_lines(case.labels, map("\t".join, labels.items()))
    write_lines(case.map, (f"{CHROMOSOME}\t.\t{p / BASES_PER_CM:.6f}\t{p}" for p in positions))
    with gzip.open(case.truth, "wt") as truth:
        print("sample", "haplotype", "chrom", "start", "end", "population", sep="\t", file=truth)
        for segment in segments:
            sample, haplotype = divmod(segment.haplotype, 2)
            start, end = positions[segment.markers][[0, -1]]
            print(names[sample], haplotype, CHROMOSOME, start, end, segment.population, sep="\t", file=truth)
    return case


def cached(panel: Panel, design: Admixture, folder: Path, seed: int) -> AdmixedCase:
    """Simulate a case, unless `folder` holds it already."""
    key = hashlib.sha256(repr((design, seed)).encode() + panel.positions.tobytes()).hexdigest()
    case = AdmixedCase(folder / f"admixed-{key[:12]}")
    # The truth is written last.
    return case if case.truth.exists() else simulate(panel, design, case.folder, seed)
