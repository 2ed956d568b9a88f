"""A large local job from copies of a small one's people and chromosome, which cost what new ones would."""

import gzip
from pathlib import Path

import numpy as np

from verify.harness import plink
from verify.harness.process import Command
from verify.harness.tracts import AdmixedCase


def records(vcf: Path) -> tuple[list[str], list[str]]:
    """The header, and each record without its chromosome."""
    with gzip.open(vcf, "rt") as text:
        lines = text.read().splitlines()
    header = [line for line in lines if line.startswith("#")]
    return header, [line.split("\t", 1)[1] for line in lines[len(header) :]]


def local_arguments(case: AdmixedCase, n_copies: int, n_chromosomes: int) -> Command:
    """The unphased people as a .bed. They must have no missing call."""
    folder = case.folder / f"copies-{n_copies}-{n_chromosomes}"
    reference, genetic_map = folder / "ref.vcf", folder / "genetic.map"
    chromosomes = range(1, n_chromosomes + 1)
    # The map is written last.
    if not genetic_map.exists():
        folder.mkdir(exist_ok=True)
        rows = [record.split("\t", 8) for record in records(case.unphased)[1]]
        text = np.stack([np.frombuffer(row[8].encode(), np.uint8) for row in rows])
        counts = np.tile(text[:, ::4] + text[:, 2::4] - 2 * ord("0"), n_copies)
        names = [f"Q{number}" for number in range(counts.shape[1])]
        plink.write(folder / "query", [counts] * n_chromosomes, names, ["0"] * len(names))
        variants = (f"{c}\t.\t0\t{pos}\t{alt}\t{ref}" for c in chromosomes for pos, _, ref, alt, *_ in rows)
        plink.write_lines(folder / "query.bim", variants)
        header, panel = records(case.reference)
        plink.write_lines(reference, [*header, *(f"{c}\t{record}" for c in chromosomes for record in panel)])
        places = [line.split("\t", 1)[1] for line in case.map.read_text().splitlines()]
        plink.write_lines(genetic_map, (f"{c}\t{place}" for c in chromosomes for place in places))
    inputs: Command = ["--reference", reference, "--labels", case.labels, "--map", genetic_map]
    return ["local", folder / "query.bed", *inputs]
