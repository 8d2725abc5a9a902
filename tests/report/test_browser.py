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
PROBE = """<!DOCTYPE html><iframe src="report.html" width="1000" height="800"></iframe><pre></pre>
<script>onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  document.querySelector("pre").textContent = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    height: page.documentElement.scrollHeight,
    answerEnds: page.querySelector(".card").getBoundingClientRect().bottom,
    images: all("img").map(image => [image.naturalWidth, image.height]),
    scripts: all("script").length,
    classes: all("#classes-table tbody td:first-child").map(cell => cell.textContent),
  });
}</script>"""


def measured(processes, folder):
    (folder / "probe.html").write_text(PROBE)
    browser = processes.program(
        *("chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        *["--no-sandbox"] * (os.geteuid() == 0),
        *(f"--user-data-dir={processes.folder}/profile", "--allow-file-access-from-files"),
        *("--dump-dom", (folder / "probe.html").as_uri()),
    )
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", browser.ends())[1]))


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
