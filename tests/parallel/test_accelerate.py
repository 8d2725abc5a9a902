"""Accelerate exists only on a Mac, so a small library with its two functions stands in for it."""

import ctypes
import shutil
import subprocess

import pytest

from crdask.parallel import accelerate
from crdask.parallel.local import LocalEngine

SWITCH = """
static __thread int threading = 0;
int BLASGetThreading(void) { return threading; }
int BLASSetThreading(int wanted) { threading = wanted; return 0; }
"""


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """The function compiles C source, and puts the library in Accelerate's place."""
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")

    def install(source):
        path = str(tmp_path / "accelerate.so")
        command = ["cc", "-shared", "-fPIC", "-o", path, "-x", "c", "-"]
        subprocess.run(command, input=source.encode(), check=True)
        monkeypatch.setattr(accelerate, "LIBRARY", path)
        accelerate._switchable_accelerate.cache_clear()
        return ctypes.CDLL(path)

    yield install
    accelerate._switchable_accelerate.cache_clear()


def test_tasks_have_one_thread_and_the_caller_gets_its_setting_back(installed):
    library = installed(SWITCH)
    assert LocalEngine(2).map(lambda _: library.BLASGetThreading(), range(4)) == [1] * 4
    assert library.BLASGetThreading() == 0


def test_tasks_run_where_accelerate_is_too_old_to_have_the_switch(installed):
    installed("int cblas_dgemm(void) { return 0; }")
    assert LocalEngine(2).map(abs, [-1, -2]) == [1, 2]
