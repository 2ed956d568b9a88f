"""Small inputs of the kinds that users report, each with its right result.

Each check bears the name of a folder of `$SHARED/cases`, and runs in a copy of it: the folder's own `cmd`,
or the same commands one by one. Checks of Tractor's scripts need a checkout of it in `$TRACTOR`.
"""

import gzip
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from verify.harness.driftmix import BINARY, Results
from verify.harness.paths import ROOT, SHARED
from verify.harness.tracts import AdmixedCase

LOCAL = "local query.vcf --reference ref.vcf --labels labels.tsv --cm-per-mb 1 -o out"
# The cases name fixed ports, and start processes in the background.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]


class Case:
    def __init__(self, folder):
        self.folder = folder
        self.out = Results(folder / "out")

    def execute(self, *command):
        """The exit status, and all that was printed."""
        search = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        given = {"DRIFTMIX": str(BINARY), "PROJECT": str(ROOT), "SHARED": str(SHARED), "PATH": search}
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(
            command, cwd=self.folder, env=os.environ | given, text=True, timeout=300, **streams
        )
        print(done.stdout)
        return done.returncode, done.stdout

    def cmd(self, is_isolated=False):
        """What the folder's script prints. It must succeed."""
        wrapper = [*ISOLATED, "sh", "-c", 'ip link set lo up && exec "$@"', "-"] if is_isolated else []
        status, said = self.execute(*wrapper, "bash", "cmd")
        assert status == 0
        return said

    def run(self, line):
        status, said = self.execute(BINARY, *shlex.split(line))
        assert status == 0
        return said

    def refusal(self, line):
        status, said = self.execute(BINARY, *shlex.split(line))
        assert status == 1
        return said

    def results(self, name):
        return Results(self.folder / name)

    def rows(self, name):
        """The cells of a compressed table, without its heading."""
        with gzip.open(self.folder / name, "rt") as lines:
            return [line.split() for line in lines if not line.startswith(("#", "CHROM"))]


@pytest.fixture
def case(request, shared, tmp_path):
    name = request.node.originalname.removeprefix("test_").replace("_", "-")
    shutil.copytree(shared / "cases" / name, tmp_path / name, copy_function=shutil.copyfile)
    for path in [tmp_path / name, *(tmp_path / name).rglob("*")]:
        path.chmod(0o755)
    return Case(tmp_path / name)


def column(results, name):
    return [row[name] for row in results.table("K2.ancestry.tsv")]


def test_every_case_has_a_check(shared):
    names = {f"test_{folder.parent.name.replace('-', '_')}" for folder in shared.glob("cases/*/cmd")}
    assert names and names - set(globals()) == set()


# Dates and groups


def test_janno_dates_silently_ignored(case):
    case.run("global . -k 2 -o out")
    years = dict(zip(column(case.out, "sample"), map(float, column(case.out, "years_bp"))))
    assert max(years, key=years.get) == "s7" and years["s7"] == 6150


def test_janno_median_outside_range(case):
    assert "s0" in case.refusal("global data.bed --dates data.janno -k 2 -o out")


def test_poseidon_vcf_groups(case):
    case.run("global . --no-dates -k 2 -o all")
    assert set(column(case.results("all"), "group")) == {"North", "South"}
    case.cmd()
    assert column(case.out, "group") == ["North"] * 4


def test_popmap_extra_samples(case):
    case.cmd()
    assert case.out.q(2).shape[1] == 2
    assert any(re.search(r"\b2\b", warning) and "s20" in warning for warning in case.out.record()["warnings"])


# Formats


def test_bim_negative_position(case):
    assert "1 negative position" in case.cmd()
    assert sum(row["cause"] != "fixed" for row in case.out.table("dropped.tsv")) == 1


def test_pvar_chrset(case):
    case.cmd()
    assert "24" not in {row["chrom"] for row in case.out.table("dropped.tsv") if row["cause"] != "fixed"}


def test_ped_compound(case):
    case.cmd()
    assert case.execute("plink1.9", "--file", "p", "--make-bed", "--memory", "200", "--out", "theirs")[0] == 0
    case.run("global theirs.bed -k 2 -o theirs")
    assert case.out.q(2) == pytest.approx(case.results("theirs").q(2), abs=1e-3)


def test_structure_format(case):
    assert "289 of 300 variants" in case.cmd()
    case.run("global same.vcf.gz -k 2 -o same")
    assert case.out.q(2) == pytest.approx(case.results("same").q(2), abs=1e-3)
    assert case.out.record()["fits"][0]["log_likelihood"] == pytest.approx(-5088.63, abs=0.01)
    assert column(case.out, "group") == ["1"] * 10 + ["2"] * 10


def test_consumer_raw_text(case):
    case.cmd()
    case.run("project fit/K2.model person.vcf.gz -o same")
    assert case.out.q(2) == pytest.approx(case.results("same").q(2), abs=1e-5)
    assert case.out.q(2).max() == pytest.approx(0.766, abs=0.001)

    # With C for G every site is a transversion, also where the person shows one allele.
    panel = gzip.decompress((case.folder / "ref.vcf.gz").read_bytes()).decode()
    (case.folder / "ac.vcf").write_text(panel.replace("\tA\tG\t", "\tA\tC\t"))
    (case.folder / "ac.txt").write_text((case.folder / "person.txt").read_text().replace("G", "C"))
    case.run("global ac.vcf -k 2 -o ac-fit")
    case.run("project ac-fit/K2.model ac.txt --transversions -o ac")
    assert case.results("ac").q(2) == pytest.approx(case.out.q(2), abs=1e-5)


def test_pileupcaller_txt_names(case):
    case.cmd()
    assert column(case.out, "sample") == [f"anc{i}" for i in range(10)]
    assert float(column(case.out, "years_bp")[9]) == 4500
    assert sum("autosom" in row["cause"] for row in case.out.table("dropped.tsv")) == 100


def test_eagle_map_no_header(case):
    assert "45.0 cM" in case.cmd()


def test_zstd_checksum(case):
    assert re.search("damaged|checksum", case.refusal("global p.bed.zst -k 2 -o out"))


def test_many_files_nofile(case):
    assert "\n300 variants\n" in case.cmd()


def test_vcf_record_without_gt(case):
    case.run("global p.vcf --exclude x.txt -k 2 -o out")
    case.run("global mt.vcf -k 2 -o out")


def test_tetraploid(case):
    assert "'s1'" in case.refusal("global mixed.vcf.gz -k 2 -o out")
    case.run("global mixed.vcf.gz --keep diploids.txt -k 2 -o out")
    assert case.out.record()["samples"] == 10


# Calls that are not calls


def test_zero_depth_calls(case):
    case.cmd()
    case.run("global missing.vcf.gz -k 2 -o missing")
    q = case.out.q(2)
    assert np.array_equal(q, case.results("missing").q(2))
    assert abs(q[:20, 0].mean() - q[20:, 0].mean()) > 0.9


def test_gvcf(case):
    case.cmd()
    for name in ("gatk.g", "mpileup", "illumina.genome"):
        assert case.results(f"out_{name}").q(2) == pytest.approx(case.results("out_allsites").q(2), abs=0.001)


# Matching


def test_single_sample_homozygotes_dropped(case):
    case.cmd()
    clean, flips = (case.results(f"out_{name}").q(2)[0] for name in ("clean", "flips"))
    assert clean.max() > 0.95 and flips == pytest.approx(clean, abs=0.01)


def test_unmapped_tags(case):
    for name in ("unique", "tagpos", "zero"):
        case.run(f"global {name}.fit.vcf.gz -k 2 -o fit-{name}")
        case.run(f"project fit-{name}/K2.model {name}.new.vcf.gz -o {name}")
        assert case.results(name).record()["variants"] == 807
        assert np.array_equal(case.results(name).q(2), case.results("unique").q(2))
    # The case's figures are those of the first release's projection. Wrong pairs give 0.724 and 0.212.
    # A model's pools are rounded at random, which moves a share on so few sites by about 0.015.
    assert case.results("unique").q(2)[:, 0] == pytest.approx([0.818, 0.073], abs=0.05)


def test_other_alt_taken_for_strand_flip(case):
    case.run(LOCAL)
    assert [row["cause"] for row in case.out.table("dropped.tsv")] == ["other_alleles"] * 2


def test_eigenstrat_ref_alt(case):
    case.cmd()
    for name in ("ancestry.anc.vcf.gz", "tractor.anc0.dosage.txt.gz"):
        assert case.rows(f"out/{name}")[0][3:5] == ["A", "G"]


# Phase


def test_few_unphased_hets(case):
    case.cmd()
    (row,) = (row for row in case.rows("out/tractor.anc0.dosage.txt.gz") if row[:2] == ["1", "15520000"])
    assert row[5:] == ["1"] * 20


def test_inbred_reference(case):
    assert re.search(r"\b160\b", case.cmd())
    assert np.mean([float(row["A"]) for row in case.out.table("global.tsv")]) == pytest.approx(0.62, abs=0.02)


def test_phase_sets_in_reference(case, shared):
    real = AdmixedCase(shared / "data/local/real2_g7")
    assert case.execute("python3", "ps.py", real.reference, "ref.vcf", "20")[0] == 0
    line = f"local {real.unphased} --reference ref.vcf --labels {real.labels} --map {real.map} -o out"
    assert re.search("phase set|no phase|unphased", case.run(line))
    # Taken at its word, this reference would cost a point.
    assert real.percent_exact(case.out.calls()) > 98.5


def test_old_small_pulse(case):
    def share_of_b():
        return np.mean([float(row["B"]) for row in case.out.table("global.tsv")])

    case.cmd()
    assert 0.012 <= share_of_b() <= 0.028 and case.out.record()["generations"] > 200
    case.run("local g1700.vcf.gz --reference ref.vcf.gz --labels labels.tsv --cm-per-mb 1 -o out")
    assert share_of_b() > 0.005 or any("collapse" in warning for warning in case.out.record()["warnings"])


# What other programs read


def test_population_numbering(case):
    assert "codes: AFR=0\tEUR=1" in case.cmd()


def test_msp_many_chromosomes_tractor(case):
    if "TRACTOR" not in os.environ:
        pytest.skip("no checkout of Tractor in $TRACTOR")
    said = case.cmd()
    assert "extract_tracts.py exit 0" in said
    assert len(re.findall(r"chr\d: 0 of [1-9]\d* variants lost; 0 of", said)) >= 2
    assert not re.search(r"(: |; )[1-9]", said)


def test_tractor_na_dosage(case):
    """Tractor's allele frequency is the sum of a row of dosages over the sum of its hapcounts."""
    case.run(f"{LOCAL} --write tractor")
    dosages, hapcounts = (
        np.array([row[5:] for row in case.rows(f"out/tractor.anc0.{kind}.txt.gz")], float).sum(axis=1)
        for kind in ("dosage", "hapcount")
    )
    assert ((dosages / hapcounts >= 0) & (dosages / hapcounts <= 1)).all()


# File systems and deployment


def test_fsync_unsupported(case):
    assert "exit 0" in case.cmd()
    assert case.out.q(2).size


def test_shared_folder_no_lock(case):
    _, said = case.execute(*ISOLATED, "sh", "-c", "ip link set lo up && bash cmd")
    assert "A exit 0" in said
    assert case.out.q(2).size and case.out.q(3).size and case.out.record()["fits"]


def test_access_file_estale(case):
    assert "worker exit 0" in case.cmd(is_isolated=True)


def test_helm_certificate_skew(case):
    assert re.findall(r"worker exit (\d+)", case.cmd(is_isolated=True)) == ["0", "0"]


def test_slurm_oom_not_restarted(case):
    _, said = case.execute(*ISOLATED, "sh", "-c", "ip link set lo up && bash cmd")
    assert said.count("Out Of Memory") == 5


def test_helm_names_and_commas(case):
    if not shutil.which("helm"):
        pytest.skip("needs helm")

    def template(release, name, *flags):
        line = ["--set-literal", "args=global data.bed -k 2-8 -o out --prune 200,25,0.4", *flags]
        chart = [ROOT / "deploy/helm", "--kube-version=1.34.0", f"--show-only=templates/{name}.yaml"]
        status, said = case.execute("helm", "template", release, *chart, *line)
        assert status == 0
        return said

    assert "200,25,0.4" in template("run1", "coordinator")
    assert re.search(r" name: (\S+)", template("driftmix-2", "service"))[1][0].isalpha()
    assert template("run1", "coordinator") == template("run1", "coordinator", "--set", "workers.count=8")
