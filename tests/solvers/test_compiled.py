import os
import subprocess
import sys

MODULE = """
from crdask.solvers.compiled import kernel

@kernel
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""


def run_module(folder, **environment):
    """The kernel's result, and how many times it was loaded from the cache."""
    inherited = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    command = [sys.executable, str(folder / "doubling.py")]
    return subprocess.check_output(command, env=inherited | environment, text=True).split()


def test_a_kernel_compiles_once(tmp_path):
    (tmp_path / "doubling.py").write_text(MODULE)
    assert [run_module(tmp_path), run_module(tmp_path)] == [["42", "0"], ["42", "1"]]


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "doubling.py").write_text(MODULE)
    # A file where each folder should be stops even root, whom permissions do not.
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    assert run_module(tmp_path, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == ["42", "0"]
