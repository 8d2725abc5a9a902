"""The page in real headless Chromium, at the extremes of what a run may hold."""

import html
import json
import os
import re
import shutil

import numpy as np
import pytest
from synthetic import subspace_data

import crdask

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH"),
]

AWKWARD = ["<script>alert(1)</script>", "<img src=x> & co", "$x^2$ {{ 7 }}", "猫", "long" * 40]
FIVE = "1,2,3,4,5"
CASES = {
    "2 classes, 1 Φ": (["no", "yes"], {"realizations": 1}),
    "200 classes": ([f"person {number}" for number in range(200)], {"realizations": 1}),
    "1,000 Φ": (["a", "b", "c"], {"realizations": 1000, "combiner": ["croc", "crboost"]}),
    "30 candidates": (
        ["a", "b", "c"],
        {"candidate": [f"nsc:rank={FIVE},eps=0.1,1,3", f"ridge:eps={FIVE},adaptive=1,2,3"]},
    ),
    "awkward names": (AWKWARD, {}),
}
# The report forbids scripts, so a page beside it holds it in a frame and measures it.
PROBE = """<!DOCTYPE html><iframe src="ADDRESS" width="WIDTH" height="800"></iframe><pre></pre>
<script>onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  document.querySelector("pre").textContent = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    height: page.documentElement.scrollHeight,
    answerEnds: page.querySelector(".card").getBoundingClientRect().bottom,
    images: all("img").map(image => [image.naturalWidth, image.height]),
    firstFigureStarts: page.querySelector("figure")?.getBoundingClientRect().top,
    openFolds: all("details[open] > section").map(section => section.id),
    scripts: all("script").length,
    classes: all("#classes-table tbody td:first-child").map(cell => cell.textContent),
  });
}</script>"""


def chromium(processes, *arguments):
    return processes.program(
        *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        *["--no-sandbox"] * (os.geteuid() == 0),
        *(f"--user-data-dir={processes.folder}/profile", "--allow-file-access-from-files"),
        *arguments,
    ).ends()


def measured(processes, folder, address="report.html", width=1000):
    (folder / "probe.html").write_text(
        PROBE.replace("ADDRESS", address).replace("WIDTH", str(width))
    )
    dom = chromium(processes, "--dump-dom", (folder / "probe.html").as_uri())
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom)[1]))


@pytest.mark.parametrize("case", CASES)
def test_the_page_opens_offline_and_stays_readable(processes, tmp_path, case):
    names, flags = CASES[case]
    train, test = (subspace_data([8] * len(names), seed=seed) for seed in (0, 1))
    data = {part: (X, np.array(names)[y]) for part, (X, y) in (("train", train), ("test", test))}
    usual = {"dim": 12, "realizations": 2, "scale": "unit", "candidate": ["nsc:rank=3", "ridge"]}
    crdask.sweep(**data, **usual | flags, validation_per_class=3, out=tmp_path / "run")
    page = measured(processes, tmp_path / "run")
    assert page["overflow"] == 0
    assert page["answerEnds"] < 400
    assert page["height"] < 10_000
    assert len(page["images"]) >= 4
    assert all(width > 1000 and height < 1200 for width, height in page["images"])
    assert page["scripts"] == 0
    assert sorted(page["classes"]) == sorted(names)
    assert page["openFolds"] == []


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept")
    flags = {"dim": [6, 12], "realizations": 1, "resamples": 1, "combiner": "croc"}
    crdask.sweep(
        train=subspace_data([30] * 3), candidate=["nsc:rank=3", "ridge"], **flags, out=folder
    )
    return folder


def test_the_curves_that_were_swept_start_on_the_first_screen(processes, swept):
    assert measured(processes, swept)["firstFigureStarts"] < 800


def test_a_link_opens_a_folded_section_which_fits_a_phone(processes, swept):
    page = measured(processes, swept, "report.html#paths", width=340)
    assert (page["openFolds"], page["overflow"]) == (["paths"], 0)


def test_folded_sections_are_printed(processes, swept, tmp_path):
    chromium(processes, f"--print-to-pdf={tmp_path}/page.pdf", (swept / "report.html").as_uri())
    widths = re.findall(
        rb"/Subtype /Image\s*/Width (\d+)\s*/Height \d+\s*/ColorSpace (?!/DeviceGray)",
        (tmp_path / "page.pdf").read_bytes(),
    )
    shown, _, folded = (swept / "report.html").read_text("utf-8").partition("<details")
    assert folded.count("<img") >= 3
    assert widths.count(b"1260") == shown.count("<img") + folded.count("<img")
