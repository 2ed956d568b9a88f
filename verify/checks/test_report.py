"""Opens reports in headless Chromium, and reads their figures with other programs."""

import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import Browser, Page, sync_playwright

from verify.harness import plink
from verify.harness.awkward import ACCENTED, MARKUP, MORE_MARKUP, admixed_case
from verify.harness.bounds import within
from verify.harness.driftmix import BINARY, local_command, run, run_global


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def dated_case(prefix: Path, n_samples: int, n_loci: int) -> list[str | Path]:
    """Three groups, whose oldest sample is the first. Returns the flags that give their dates."""
    rng = np.random.default_rng(1)
    group = np.arange(n_samples) % 3
    frequencies = rng.uniform(0.1, 0.9, (n_loci, 3))
    rows = (rng.binomial(2, locus[group]).astype(np.uint8)[None] for locus in frequencies)
    names = [MARKUP, MORE_MARKUP, *(f"S{i}" for i in range(2, n_samples))]
    plink.write(prefix, rows, names, [[ACCENTED, MORE_MARKUP, "A&B"][g] for g in group])
    years = np.array([6000, 3000, 0])[group]
    years[0] += 100
    dates = prefix.with_suffix(".tsv")
    plink.write_lines(dates, ["sample\tyears_bp", *(f"{name}\t{bp}" for name, bp in zip(names, years))])
    return ["--dates", dates]


@contextmanager
def opened(browser: Browser, folder: Path) -> Iterator[Page]:
    """The page, watched for errors, dialogs and requests until the block ends."""
    report = folder / "report.html"
    errors: list[str] = []
    requests: list[str] = []
    page = browser.new_page(viewport={"width": 1200, "height": 900})
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("dialog", lambda dialog: errors.append(f"dialog: {dialog.message}"))
    page.on("request", lambda request: requests.append(request.url))
    start = time.monotonic()
    page.goto(report.as_uri())
    print(f"     {folder.name}: opened in {time.monotonic() - start:.1f} s")
    yield page
    others = [url for url in requests if url != report.as_uri() and not url.startswith("data:")]
    injected = page.locator("img, b").count() + page.locator("script:not([type])").count() - 1
    links = [link.get_attribute("href") or "" for link in page.locator("figcaption a").all()]
    assert not errors, f"{folder.name}: a quiet console {errors}"
    assert not others, f"{folder.name}: no request {others}"
    assert injected == 0, f"{folder.name}: no name became an element"
    assert all((folder / x).is_file() for x in links), f"{folder.name}: its {len(links)} links lead to files"
    within(f"{folder.name}: megabytes", report.stat().st_size / 1e6, high=5)
    page.close()


def hover(page: Page, selector: str, across: float, down: float = 0.5) -> str:
    """What the page says at a place in the first match."""
    element = page.locator(selector).first
    element.evaluate("element => element.scrollIntoView({block: 'center'})")
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    box = element.bounding_box()
    assert box
    page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"])
    tip = page.locator("#tip")
    return tip.inner_text() if tip.is_visible() else ""


def read_figures(folder: Path, name: str) -> None:
    """Every SVG is XML, Poppler has no complaint about any PDF, and both hold the accented name as text."""
    figures = folder / "figures"
    svg = {path.stem: "".join(ElementTree.parse(path).getroot().itertext()) for path in figures.glob("*.svg")}
    pdf = {
        path.stem: subprocess.run(["pdftotext", path, "-"], capture_output=True, text=True, check=True)
        for path in figures.glob("*.pdf")
    }
    assert not any(read.stderr for read in pdf.values()), f"{folder.name}: {len(pdf)} sound PDFs"
    assert ACCENTED in svg[name] and ACCENTED in pdf[name].stdout, f"{folder.name}: names are text"


@pytest.mark.browser
def test_a_global_report(browser, tmp_path):
    dates = dated_case(tmp_path / "small", 90, 2000)
    results = run_global(tmp_path / "small.bed", tmp_path / "global", "2-4", *dates)
    with opened(browser, results.folder) as page:
        # The first group of paths is the track of dates, and the second is the panel of K = 2.
        said = hover(page, "#ancestry g >> nth=1", 0.004)
        share = f"{results.q(2)[0].max():.3f}"
        assert said.startswith(MARKUP) and share in said, f"the first bar is the oldest sample: {said!r}"
        said = hover(page, "figure:visible image", 0.5, 0.002)
        assert MARKUP in said and "Correlation" in said, f"the heat map names samples: {said!r}"
        page.get_by_role("button", name="K = 4").first.click()
        shown = [figure.get_attribute("id") or "" for figure in page.locator(".by-k figure:visible").all()]
        assert shown == ["K4.groups", "K4.time", "K4.residuals"], f"a button switches every figure: {shown}"
    read_figures(results.folder, "ancestry")


@pytest.mark.browser
def test_a_report_of_100000_samples(browser, tmp_path):
    dates = dated_case(tmp_path / "large", 100_000, 200)
    results = run_global(tmp_path / "large.bed", tmp_path / "100000", 3, "--restarts", 1, *dates)
    with opened(browser, results.folder) as page:
        said = hover(page, "figure g >> nth=1", 0.5)
        assert "others" in said and "mean of" in said, f"a bar names those that it averages: {said!r}"


@pytest.mark.browser
def test_a_local_report(browser, tmp_path):
    case, query = admixed_case(tmp_path / "admixed")
    results = run(local_command(case, query, tmp_path / "local"))
    with opened(browser, results.folder) as page:
        said = hover(page, "#karyogram g rect", 0.5)
        assert said.startswith(MARKUP) and ACCENTED in said, f"the first karyogram: {said!r}"
        page.locator("#person").fill(MORE_MARKUP)
        said = hover(page, "#karyogram g rect", 0.4)
        assert said.startswith(MORE_MARKUP) and "<b>" in said, f"a karyogram found by name: {said!r}"
        with page.expect_download() as download:
            page.locator("#save").click()
        saved = "".join(ElementTree.parse(download.value.path()).getroot().itertext())
        assert MORE_MARKUP in saved, "it saves as SVG"
    read_figures(results.folder, "karyogram")


@pytest.mark.full
@pytest.mark.browser
def test_a_local_report_of_100000_people(browser, tmp_path):
    case, query = admixed_case(tmp_path / "admixed", n_queries=100_000, n_sites=300)
    results = run(local_command(case, query, tmp_path / "100000", "--skip", "msp"))
    with opened(browser, results.folder) as page:
        assert page.locator("figure#scan").is_visible() and page.locator("figure#people").is_visible()
        page.screenshot(path=tmp_path / "page.png", full_page=True)


def test_man_shows_the_page():
    roff = subprocess.run([BINARY, "man"], capture_output=True, check=True).stdout
    shown = subprocess.run(["man", "--warnings", "-l", "-"], input=roff, capture_output=True, check=True)
    assert b"--dates" in shown.stdout and not shown.stderr, f"man shows the page {shown.stderr!r}"
