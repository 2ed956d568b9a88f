"""A quick local case of any size, whose names would break a page or a figure that did not escape them."""

import subprocess
from pathlib import Path

import numpy as np

from verify.harness import plink
from verify.harness.tracts import AdmixedCase

MARKUP = "<script>"
MORE_MARKUP = "</script><img/src=x/onerror=alert(1)>"
ACCENTED = "Dolní_Věstonice"


def admixed_case(folder: Path, n_queries: int = 2, n_sites: int = 1500) -> tuple[AdmixedCase, Path]:
    """Two sources, and queries that are of each in turn."""
    rng = np.random.default_rng(2)
    frequencies = rng.uniform(0.05, 0.95, (n_sites, 2))
    positions = 50_000 * np.arange(1, len(frequencies) + 1)

    def write(path: Path, names: list[str], sources: list[int], separator: str) -> None:
        columns = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"] + names
        lines = ["##fileformat=VCFv4.2", "\t".join(columns)]
        for position, locus in zip(positions, frequencies):
            alleles = (rng.random((2, len(names))) < locus[sources]).astype(int)
            calls = "\t".join(f"{first}{separator}{second}" for first, second in alleles.T)
            lines.append(f"1\t{position}\t.\tA\tG\t.\t.\t.\tGT\t{calls}")
        plink.write_lines(path, lines)

    folder.mkdir()
    case, query = AdmixedCase(folder), folder / "query.vcf"
    names, sources = [f"R{i}" for i in range(60)], [i % 2 for i in range(60)]
    write(folder / "ref.vcf", names, sources, "|")
    subprocess.run(["bgzip", folder / "ref.vcf"], check=True)
    queries = [MARKUP, MORE_MARKUP, *(f"Q{i}" for i in range(2, n_queries))]
    write(query, queries, [i % 2 for i in range(n_queries)], "/")
    plink.write_lines(case.labels, (f"{n}\t{[ACCENTED, '<b>'][s]}" for n, s in zip(names, sources)))
    plink.write_lines(case.map, (f"1\t.\t{position / 1e6}\t{position}" for position in positions))
    return case, query
