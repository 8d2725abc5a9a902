"""How every benchmark runs commands, times work and prints results."""

import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import click
import numpy as np
import psutil

REPEATS = 3
CLONE = Path(__file__).resolve().parents[1]
LAUNCHER = CLONE / "benchmarks/launcher.py"

# A process whose memory is measured starts with these, so that their share can be subtracted.
IMPORTS = """
import crdask.pipeline.predict.job, crdask.pipeline.sweep.job, crdask.report, crdask.solvers.blends
import dask.array, scipy.optimize, zarr
"""


@dataclass(frozen=True)
class FinishedProcess:
    """What a process printed, how long it ran from Python's start, and its peak resident memory."""

    output: str
    seconds: float
    peak_bytes: int

    @property
    def peak_megabytes(self) -> float:
        return self.peak_bytes / 1e6


def run_python(*arguments: object, cwd: Path | None = None) -> FinishedProcess:
    """Run Python to its end in a new process that imports this clone. It needs Linux or macOS."""
    command = [sys.executable, *map(str, arguments)]
    with scratch_folder() as folder:
        record = folder / "record"
        process = subprocess.run(
            [sys.executable, "-I", "-S", LAUNCHER, record, *command],
            cwd=cwd,
            env=_environment(),
            capture_output=True,
            text=True,
        )
        if process.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{process.stderr}")
        seconds, peak_bytes = record.read_text().split()
    return FinishedProcess(process.stdout, float(seconds), int(peak_bytes))


def run_job(name: str, *arguments: object, cwd: Path | None = None) -> FinishedProcess:
    """Run one of crdask's commands, such as "sweep", in a new process."""
    return run_python("-m", f"crdask.jobs.{name}", *arguments, cwd=cwd)


def run_after_imports(code: str = "") -> FinishedProcess:
    """Run `code` in a new process that has first imported crdask and its libraries."""
    return run_python("-c", f"{IMPORTS}\n{code}")


@contextmanager
def python_server(*arguments: object, log: Path) -> Iterator[psutil.Process]:
    """Keep a Python process running during the `with` block, with its output in the file `log`."""
    command = [sys.executable, *map(str, arguments)]
    with (
        log.open("wb") as file,
        subprocess.Popen(command, env=_environment(), stdout=file, stderr=file) as process,
    ):
        try:
            yield psutil.Process(process.pid)
        finally:
            process.kill()


def _environment() -> dict[str, str]:
    return os.environ | {"PYTHONPATH": str(CLONE)}


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield an empty folder, which is deleted afterwards."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def read_summary(run: Path) -> dict:
    """Return the content of a run's summary.json."""
    return json.loads((run / "summary.json").read_text("utf-8"))


def timed(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    """Return the seconds that `work()` takes, by default on the wall clock."""
    start = clock()
    work()
    return clock() - start


def medians_in_turns(*trials: Callable[[], float], repeats: int = REPEATS) -> list[float]:
    """Return the median of the seconds that each trial returns.

    The trials take turns, so that a drifting machine favours none. Warm them up first: nothing
    here discards a first run.
    """
    rounds = [[trial() for trial in trials] for _ in range(repeats)]
    return [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]


def time_in_turns(*sides: Callable[[], object]) -> list[float]:
    """Return the median seconds that each side takes in this process; see `medians_in_turns`."""
    return medians_in_turns(*(partial(timed, side) for side in sides))


def calibration_error(probabilities: np.ndarray, labels: np.ndarray, n_bins: int = 15) -> float:
    """Return the most likely class's expected calibration error, over bins of equal width."""
    confidence = probabilities.max(axis=1)
    is_right = probabilities.argmax(axis=1) == labels
    bins = np.minimum((confidence * n_bins).astype(int), n_bins - 1)
    return float(np.abs(np.bincount(bins, is_right - confidence)).sum() / len(labels))


@dataclass(frozen=True)
class Comparison:
    """The seconds that crdask and a peer take for the same work."""

    work: str
    peer: str
    seconds: float
    peer_seconds: float
    note: str = ""

    @property
    def ratio(self) -> float:
        """How many times as fast as the peer crdask is."""
        return self.peer_seconds / self.seconds

    def cells(self) -> list[str]:
        """Return this comparison's row of the table."""
        times = duration(self.seconds), duration(self.peer_seconds)
        return [self.work, self.peer, *times, f"{_rounded(self.ratio)}x", self.note]


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]], left=(0,)) -> None:
    """Print a Markdown table, each row as soon as it is ready.

    The columns whose indices are in `left` are aligned left, and the others right.
    """
    click.echo(f"| {' | '.join(columns)} |")
    rules = ["---" if index in left else "--:" for index in range(len(columns))]
    click.echo(f"|{'|'.join(rules)}|")
    for cells in rows:
        click.echo(f"| {' | '.join(cells)} |")
    click.echo()


def print_comparisons(comparisons: Iterable[Comparison]) -> None:
    """Print a Markdown table of crdask's times beside its peers'."""
    columns = ["Work", "Beside", "crdask", "Peer", "Ratio", "Notes"]
    print_table(columns, map(Comparison.cells, comparisons), left=(0, 1, 5))


def duration(seconds: float) -> str:
    """Return a time to about three figures, in seconds or milliseconds."""
    return f"{_rounded(seconds)} s" if seconds >= 1 else f"{_rounded(1000 * seconds)} ms"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cpu_field(name: str) -> str:
    """Return a field of Linux's description of the processor, or "" on other systems."""
    path = Path("/proc/cpuinfo")
    if not path.exists():
        return ""
    for line in path.read_text().splitlines():
        key, _, value = line.partition(":")
        if key.strip() == name:
            return value.strip()
    return ""


def hardware() -> str:
    """Return one sentence on the machine and the libraries that decide the figures."""
    processor = cpu_field("model name") or platform.processor() or platform.machine()
    vectors = [name for name in ("avx2", "avx512f") if name in cpu_field("flags").split()]
    if vectors:
        processor += f" ({vectors[-1].upper()})"
    memory = psutil.virtual_memory().total / 2**30
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "numba"))
    return (
        f"{processor}, {os.cpu_count()} cores, {memory:.0f} GiB, {platform.system()}; "
        f"Python {platform.python_version()}, {libraries}."
    )
