"""Global ancestry on real genotypes, against known history and ADMIXTURE's own results."""

from pathlib import Path

import numpy as np
import pytest

from verify.harness import driftmix, plink
from verify.harness.bounds import within
from verify.harness.drift import Floats, matching

ADMIXTURE_HAPMAP3 = -3_799_887
ADMIXTURE_HGDP_EUROPE = -7_109_289


def group_means(data: Path, q: Floats) -> dict[str, Floats]:
    groups = np.array([row[0] for row in plink.read_table(data, ".fam")])
    return {str(group): q[groups == group].mean(axis=0) for group in np.unique(groups)}


def fit_dated(data: Path, out: Path, *flags: driftmix.Flag) -> driftmix.Results:
    return driftmix.run_global(Path(f"{data}.bed"), out, 3, "--dates", f"{data}.dates.tsv", *flags)


@pytest.fixture(scope="module")
def real(shared):
    return shared / "data/global"


def test_steppe_ancestry_reaches_england_with_the_beakers(real, tmp_path):
    data = real / "england_ba"
    means = group_means(data, fit_dated(data, tmp_path).q(3))
    steppe, foragers = means["Russia_Yamnaya"].argmax(), means["Serbia_HG"].argmax()
    assert len({steppe, foragers, means["Anatolia_N"].argmax()}) == 3, "england_ba: three sources"
    within("england_ba: steppe in Yamnaya", means["Russia_Yamnaya"][steppe], low=0.9)
    for group in ("England_N", "Scotland_N"):
        within(f"england_ba: steppe in {group}", means[group][steppe], high=0.05)
        within(f"england_ba: hunter-gatherer in {group}", means[group][foragers], 0.10, 0.30)
    for group in ("England_Bell_Beaker", "England_BA"):
        within(f"england_ba: steppe in {group}", means[group][steppe], 0.40, 0.65)


def test_sparse_ancients_among_moderns(real, tmp_path):
    data = real / "celts_1kg"
    results = fit_dated(data, tmp_path)
    q = results.q(3)
    means = group_means(data, q)
    group_of = {name: group for group, name, *_ in plink.read_table(data, ".fam")}
    is_celt = np.array(["Celts" in group for group in group_of.values()])
    within("celts_1kg: CEU in the Celts", q[is_celt, means["CEU"].argmax()].mean(), low=0.85)
    africans = means["Mexico_Colonial_African"][means["YRI"].argmax()]
    within("celts_1kg: YRI in the colonial Africans", africans, low=0.85)

    pairs = results.table("relatives.tsv")
    duplicates = [{row["sample1"], row["sample2"]} for row in pairs if row["relation"] == "duplicate"]
    assert {"MBG009", "MBG009_ss"} in duplicates, "celts_1kg: MBG009 and MBG009_ss are duplicates"
    moderns = {name for name, group in group_of.items() if group in ("CEU", "CHB", "YRI")}
    assert not any(pair & moderns for pair in duplicates), "celts_1kg: no modern is a duplicate"


def log_likelihood(data: Path, results: driftmix.Results, k: int) -> float:
    """Recomputed from the .Q and .P files, which count A2 as ADMIXTURE's do."""
    genotypes = plink.read(data)
    p = np.clip(np.loadtxt(results.folder / f"K{k}.P") @ results.q(k).T, 1e-10, 1 - 1e-10)
    terms = (2.0 - genotypes) * np.log(p) + genotypes * np.log1p(-p)
    return float(terms[genotypes != plink.MISSING].sum())


def fit_undated(data: Path, k: int, out: Path) -> driftmix.Results:
    return driftmix.run_global(Path(f"{data}.bed"), out, k, "--all-chromosomes")


@pytest.mark.parametrize(
    ("name", "k", "floor"),
    [("hapmap3", 3, ADMIXTURE_HAPMAP3 - 200), ("hgdp_europe", 6, ADMIXTURE_HGDP_EUROPE - 200)],
)
def test_the_likelihood_is_as_high_as_admixtures(real, tmp_path, name, k, floor):
    data = real / name
    results = fit_undated(data, k, tmp_path)
    recomputed = log_likelihood(data, results, k)
    within(f"{data.name}: log-likelihood", recomputed, low=floor)
    reported = results.record()["fits"][0]["log_likelihood"]
    within(f"{data.name}: reported minus recomputed", reported - recomputed, -5, 5)


def test_projection_lands_on_the_fit(real, tmp_path):
    data = real / "hapmap3"
    fit = fit_undated(data, 3, tmp_path / "fit")
    rng = np.random.default_rng(1)
    n_loci, q = len(plink.read_table(data, ".bim")), fit.q(3)
    loci = np.sort(rng.permutation(n_loci)[: n_loci // 2])
    plink.rewrite(data, tmp_path / "half", loci, np.arange(len(q)), rng.random(len(loci)) < 0.5)
    inputs = [fit.folder / "K3.model", tmp_path / "half.bed"]
    projected = driftmix.run([driftmix.BINARY, "project", *inputs, "-o", tmp_path / "projected"]).q(3)
    error = float(np.sqrt(((projected - q) ** 2).mean()))
    within("hapmap3: RMSE of projection on half the sites, alleles swapped", error, high=0.02)


def shares_and_errors(results: driftmix.Results, k: int) -> tuple[Floats, ...]:
    rows = results.table(f"K{k}.ancestry.tsv")
    return tuple(
        np.array([[row[f"{x}{j + 1}"] for j in range(k)] for row in rows], float) for x in ("q", "se")
    )


def test_england_agrees_with_published_qpadm_estimates(real, tmp_path):
    data = real / "england_ba"
    q, names = fit_dated(data, tmp_path).q(3), [row[1] for row in plink.read_table(data, ".fam")]
    order = [group_means(data, q)[group].argmax() for group in ("Serbia_HG", "Anatolia_N", "Russia_Yamnaya")]
    published = driftmix.Results(real).table("england_ba.qpadm.tsv")
    ours = q[[names.index(row["sample"]) for row in published]][:, order]
    theirs = np.array([[row[source] for source in ("WHG", "EEF", "Steppe")] for row in published], float)
    within("england_ba: RMSE against qpAdm", float(np.sqrt(((ours - theirs) ** 2).mean())), high=0.047)


def test_odd_and_even_sites_agree_within_their_errors(real, tmp_path):
    data, halves = real / "england_ba", []
    for first in (0, 1):
        sites = tmp_path / f"{first}.txt"
        plink.write_lines(sites, [row[1] for row in plink.read_table(data, ".bim")][first::2])
        halves.append(shares_and_errors(fit_dated(data, tmp_path / str(first), "--extract", sites), 3))
    (odd, odd_errors), (even, even_errors) = halves
    order = matching(odd, even)
    agree = np.abs(odd - even[:, order]) <= 1.96 * np.hypot(odd_errors, even_errors[:, order])
    within("england_ba: shares that agree", agree.mean(), low=0.92)


def test_a_sample_with_a_few_dozen_calls_is_not_fitted(real, tmp_path):
    statuses = {
        row["sample"]: row["status"]
        for row in fit_dated(real / "celts_1kg", tmp_path).table("K3.ancestry.tsv")
    }
    assert (statuses["HOC001"], statuses["MBG009"]) == ("few_calls", "fitted")


def test_two_years_in_one_date_move_no_share(real, tmp_path):
    data, fits = real / "hgdp_europe", []
    names = [row[1] for row in plink.read_table(data, ".fam")]
    for years in (1249, 1251):
        dates = tmp_path / f"{years}.tsv"
        plink.write_lines(
            dates, ["sample\tyears_bp", f"{names[0]}\t{years}", *(f"{name}\t0" for name in names[1:])]
        )
        fits.append(driftmix.run_global(Path(f"{data}.bed"), tmp_path / str(years), 4, "--dates", dates).q(4))
    within("hgdp_europe: largest change", np.abs(fits[0] - fits[1]).max(), high=0.005)


def test_relatives_do_not_raise_the_best_k(real, tmp_path):
    results = driftmix.run_global(real / "hapmap3.bed", tmp_path, "2-5", "--restarts", 1, "--no-diagnostics")
    assert results.record()["best_k"] == 3
