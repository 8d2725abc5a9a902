"""What the commands write, and how, would also work on Windows and on a Mac."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path, PureWindowsPath

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
RESERVED = r'[<>:"|?*\\\x00-\x1f]|[. ]$|(?i:^(con|prn|aux|nul|com\d|lpt\d)(\.|$))'

# Modules and functions that Windows lacks are taken away, and a default encoding is an error.
AS_ON_WINDOWS = """
import os, sys, warnings
import numpy as np, psutil
import crdask, crdask.report, crdask.pipeline.sweep.job, sklearn.naive_bayes

sys.modules["fcntl"] = sys.modules["resource"] = None
del os.fork, os.getuid, os.pread
warnings.filterwarnings("error", category=EncodingWarning, module="crdask")
replace = os.replace

def replace_unless_open(source, target):
    in_use = {each.path for each in psutil.Process().open_files()}
    assert not in_use & {str(source), str(target)}, f"{target} is open"
    replace(source, target)

os.replace = replace_unless_open
samples, labels = np.random.RandomState(0).randn(45, 4), np.array(["a:b?", "NUL", "c/d."] * 15)
own = "sklearn.naive_bayes:GaussianNB"
job = dict(candidate=["ridge:eps=0.1", own], resamples=1, scheduler="sync", out="run")
for _ in range(2):
    crdask.sweep(train=(samples, labels), **job)
    crdask.predict("run", samples, out="labels.csv", trust=own, scheduler="sync")
    crdask.predict("run", samples, out="labels.zarr", trust=own, scheduler="sync")
    crdask.export("run", "model", trust=own)
"""


@pytest.mark.slow
def test_jobs_run_under_the_rules_of_windows_and_write_only_names_that_it_allows(tmp_path):
    command = [sys.executable, "-X", "warn_default_encoding", "-c", AS_ON_WINDOWS]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    paths = [path.relative_to(tmp_path) for path in tmp_path.rglob("*")]
    assert Path("run/report.html") in paths
    assert [path for path in paths if re.search(RESERVED, path.name)] == []
    assert len(set(map(PureWindowsPath, paths))) == len(paths)  # which ignores case
    assert max(len(str(path)) for path in paths) < 120  # of the 260 that a whole path may have


@pytest.mark.parametrize(
    ("system", "machine", "allows_new"),
    [("darwin", "x86_64", False), ("darwin", "arm64", True), ("linux", "x86_64", True)],
)
def test_only_an_intel_mac_keeps_to_the_last_numba_with_wheels_for_it(system, machine, allows_new):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    place = {"sys_platform": system, "platform_machine": machine}
    ranges = [
        each.specifier
        for each in map(Requirement, project["dependencies"])
        if each.name == "numba" and (each.marker is None or each.marker.evaluate(place))
    ]
    assert all("0.62.1" in each for each in ranges)
    assert all("0.63.0" in each for each in ranges) == allows_new
