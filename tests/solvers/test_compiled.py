"""Compiling, and its cache, through real processes."""

import ast
import importlib
import inspect
import os
import pkgutil
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numba.extending import is_jitted

import crdask
import crdask.solvers
from crdask.solvers.cache import SHARED_SOURCES
from crdask.solvers.compiled import inner, kernel

KERNEL = """
@kernel
def times_{number}(x):
    return {factor} * x
"""
PROGRAM = """
import os, sys
from crdask.solvers.compiled import kernel
{kernels}
exec(os.environ.get("BEFORE", ""))
for function in [found for name, found in list(globals().items()) if name.startswith("times_")]:
    print(function(eval(sys.argv[1])), "loaded" if function.stats.cache_hits else "compiled")
"""
CALLEE = """
from crdask.solvers.compiled import inner
@inner
def scaled(x):
    return {factor} * x
"""
CALLER = """
from callee import scaled
@kernel
def times_0(x):
    return scaled(x)
"""
COMPILED, LOADED = ["42 compiled"], ["42 loaded"]
FULL = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
DAMAGES = {
    "empty": lambda content: b"",
    "cut short": lambda content: content[: len(content) // 2],
    "garbage": lambda content: content[::-1],
    "zeros": lambda content: bytes(len(content)),
    "one bit": lambda content: content[:999] + bytes([content[999] ^ 1]) + content[1000:],
}


class Program:
    """Kernels that multiply their argument, and say whether they came from the cache."""

    def __init__(self, folder):
        self.path, self.cache = folder / "kernels.py", folder / "__pycache__"
        self.write()

    def write(self, n_kernels=1, factor=2):
        kernels = "".join(KERNEL.format(number=n, factor=factor) for n in range(n_kernels))
        self.path.write_text(PROGRAM.format(kernels=kernels))

    def start(self, argument=21, prefix=(), **environment):
        inherited = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
        command = [*prefix, sys.executable, self.path, str(argument)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen(command, env=inherited | environment, text=True, **pipes)

    def run(self, *arguments, **options):
        return lines_of(self.start(*arguments, **options))

    def files(self):
        return sorted(self.cache.iterdir())


def lines_of(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return output.splitlines()


@pytest.fixture
def program(tmp_path):
    return Program(tmp_path)


def test_a_damaged_cache_is_compiled_again_and_repaired(program):
    n_kernels = len(DAMAGES) + 2
    program.write(n_kernels)
    assert program.run() == COMPILED * n_kernels
    *damaged, misplaced, intact = program.files()
    for path, damage in zip(damaged, DAMAGES.values(), strict=True):
        path.write_bytes(damage(path.read_bytes()))
    shutil.copy(intact, misplaced)
    assert program.run() == COMPILED * (n_kernels - 1) + LOADED
    assert program.run() == LOADED * n_kernels


def test_an_edit_to_a_callee_in_another_file_compiles_the_caller_again(program, tmp_path):
    program.path.write_text(PROGRAM.format(kernels=CALLER))
    callee = tmp_path / "callee.py"
    callee.write_text(CALLEE.format(factor=2))
    assert [program.run(), program.run()] == [COMPILED, LOADED]
    callee.write_text(CALLEE.format(factor=10))
    assert program.run() == ["210 compiled"]


def uncached(decorator, source, **callees):
    # A function with no file gets no cache.
    namespace = {"__name__": __name__} | callees
    exec(source, namespace)
    return decorator(namespace["function"])


def test_a_callee_is_compiled_once_for_all_constants_and_python_can_still_call_it():
    entry = uncached(inner, "def function(row, index): return row[index]")
    ends = uncached(kernel, "def function(row): return entry(row, 0), entry(row, 2)", entry=entry)
    row = np.array([3.0, 5.0, 7.0])
    assert ends(row) == (3, 7)
    assert len(entry._part.signatures) == 1
    assert not entry.signatures
    assert entry(row, 1) == 5


def test_an_error_in_a_callee_reaches_python():
    checked = uncached(inner, "def function(x):\n if x < 0: raise ValueError('below')\n return x")
    twice = uncached(kernel, "def function(x): return 2 * checked(x)", checked=checked)
    assert twice(4) == 8
    with pytest.raises(ValueError, match="below"):
        twice(-4)


def all_kernels():
    modules = pkgutil.walk_packages(crdask.solvers.__path__, "crdask.solvers.")
    members = [inspect.getmembers(importlib.import_module(m.name), is_jitted) for m in modules]
    return {function.py_func for named in members for _, function in named}


def test_no_kernel_takes_a_power_whose_rounding_depends_on_the_order_of_compiling():
    for function in all_kernels():
        nodes = ast.walk(ast.parse(inspect.getsource(function)))
        assert not any(isinstance(node, ast.Pow) for node in nodes), function.__name__


def test_kernels_call_only_kernels_whose_files_the_cache_watches():
    shared = [Path(crdask.solvers.__file__).with_name(name) for name in SHARED_SOURCES]
    calls = []
    for caller in all_kernels():
        used = [caller.__globals__.get(name) for name in caller.__code__.co_names]
        calls += [(caller, callee) for callee in used if is_jitted(callee)]
    assert calls
    for caller, callee in calls:
        source = Path(callee.__code__.co_filename)
        assert source in shared or source.parent == Path(caller.__code__.co_filename).parent


def test_a_kernel_runs_where_no_cache_can_be_written(program):
    # A file where each folder should be stops even root, whom permissions do not.
    program.cache.touch()
    assert program.run(HOME=str(program.cache), XDG_CACHE_HOME=str(program.cache)) == COMPILED


@pytest.mark.slow
def test_a_save_that_fails_stops_nothing_and_revives_no_older_code(program):
    program.write(factor=3)
    assert program.run() == ["63 compiled"]
    before = program.files()
    program.write(factor=2)
    assert program.run(BEFORE=FULL) == COMPILED
    assert program.files() == before
    assert [program.run(), program.run()] == [COMPILED, LOADED]


@pytest.mark.slow
@pytest.mark.usefixtures("namespaces")
@pytest.mark.parametrize("fault", ["head -c 1M /dev/zero >{0}/filler", "mount -o remount,ro {0}"])
def test_a_kernel_runs_when_the_disk_fills_or_turns_read_only(program, fault):
    program.cache.mkdir()
    commands = f"mount -t tmpfs -o size=1M tmpfs {{0}} && {fault}".format(program.cache)
    before = f"assert os.system({commands!r}) == 0"
    assert program.run(prefix=["unshare", "--mount"], BEFORE=before) == COMPILED


@pytest.mark.slow
def test_unlike_processors_and_types_that_compile_at_once_each_keep_their_own_code(program):
    n_kernels, other = 12, {"NUMBA_CPU_NAME": "generic"}
    program.write(n_kernels)
    nodes = [(21, {}), (21, other), (0.25, {}), (0.25, other)]
    together = "print(flush=True); sys.stdin.readline()"
    racing = [program.start(x, BEFORE=together, **processor) for x, processor in nodes * 2]
    for process in racing:
        process.stdout.readline()
    for process in racing:
        print(file=process.stdin, flush=True)
    for process, (x, _) in zip(racing, nodes * 2, strict=True):
        assert [line.split()[0] for line in lines_of(process)] == [str(2 * x)] * n_kernels
    assert len(program.files()) == n_kernels * len(nodes)
    for x, processor in nodes:
        assert program.run(x, **processor) == [f"{2 * x} loaded"] * n_kernels


@pytest.mark.slow
def test_a_change_in_the_vector_operations_is_noticed(program, tmp_path):
    unwanted = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(crdask.__file__).parent, tmp_path / "crdask", ignore=unwanted)
    assert [program.run(), program.run()] == [COMPILED, LOADED]
    with (package / "solvers/lanes.py").open("a") as source:
        source.write("\n")
    assert program.run() == COMPILED
    assert len(program.files()) == 1


@pytest.mark.slow
def test_a_kernel_runs_when_crdask_was_sent_as_a_zip_file(program, tmp_path):
    with zipfile.ZipFile(tmp_path / "sent.zip", "w") as archive:
        root = Path(crdask.__file__).parents[1]
        for path in root.glob("crdask/**/*.py"):
            archive.write(path, path.relative_to(root))
    check = "assert 'sent.zip' in kernel.__code__.co_filename"
    assert program.run(PYTHONPATH=archive.filename, BEFORE=check) == COMPILED
