"""What a job says and does when it has kernels to compile, through real processes."""

import subprocess
import sys

import numpy as np
import psutil
import pytest
from processes import wait_until

from crdask.combine.rehearsal import rehearsing
from crdask.compiling import report_compiling, when_compiling

NOTICE = "Compiling the solvers"


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernels"))
    return tmp_path / "kernels"


def sweep(folder, out, *flags):
    labels = np.arange(45) % 3
    samples = np.random.RandomState(0).standard_normal((45, 6)) + np.eye(6)[labels]
    np.savez(folder / "data.npz", X=samples, y=labels)
    command = [sys.executable, "-m", "crdask", "sweep", "--train=data.npz", f"--out={out}"]
    command += ["--candidate=nsc:rank=2", "--candidate=ridge", "--resamples=1", "--no-report"]
    return subprocess.run(
        [*command, *flags], cwd=folder, check=True, capture_output=True, text=True
    )


def rehearsals():
    return [
        child
        for child in psutil.Process().children()
        if "crdask.combine.rehearsal" in child.cmdline()
    ]


def test_an_action_is_called_once_and_only_within_its_block():
    calls = []
    with when_compiling(lambda: calls.append("outer")):
        with when_compiling(lambda: calls.append("inner")):
            assert not calls
        report_compiling()
        report_compiling()
    assert calls == ["outer"]


def test_a_rehearsal_starts_with_the_first_compiling_and_ends_with_its_block(empty_cache):
    with rehearsing(["stack"]):
        assert not rehearsals()
        report_compiling()
        (process,) = wait_until(rehearsals, "the rehearsal")
    assert not process.is_running()


@pytest.mark.slow
@pytest.mark.parametrize("scheduler", ["threads", "processes"])
def test_a_job_says_once_that_it_compiles_and_the_next_says_nothing(
    tmp_path, empty_cache, scheduler
):
    flags = "--combiner=tuned", "--workers=2", f"--scheduler={scheduler}"
    first = sweep(tmp_path, "first", *flags)
    assert first.stderr.count(NOTICE) == 1
    assert NOTICE not in first.stdout
    assert NOTICE not in sweep(tmp_path, "second", *flags).stderr


@pytest.mark.slow
def test_a_quiet_job_compiles_in_silence(tmp_path, empty_cache):
    assert not sweep(tmp_path, "run", "--combiner=tuned", "--quiet").stderr
    assert list(empty_cache.rglob("*.nbc"))


@pytest.mark.slow
def test_a_rehearsal_compiles_the_very_kernels_that_a_sweeps_combiners_use(tmp_path, empty_cache):
    def blend_kernels():
        return {path: path.stat().st_mtime_ns for path in empty_cache.rglob("blends.*.nbc")}

    subprocess.run([sys.executable, "-m", "crdask.combine.rehearsal"], check=True)
    rehearsed = blend_kernels()
    sweep(tmp_path, "run", "--workers=1")
    assert rehearsed
    assert blend_kernels() == rehearsed
