"""How every benchmark is timed and reported."""

import os
import platform
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import psutil

REPEATS = 3
RELEASED = "1c189d8"


@dataclass(frozen=True)
class Row:
    """Seconds for the same work on both sides. `target` is the least ratio wanted, if any."""

    work: str
    peer: str
    target: float | None
    seconds: float
    peer_seconds: float
    note: str = ""

    @property
    def ratio(self) -> float:
        """How many times as fast as the peer crdask is."""
        return self.peer_seconds / self.seconds

    @property
    def met(self) -> bool:
        return self.target is None or self.ratio >= self.target


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def alternate(*sides: Callable[[], object], repeats: int = REPEATS) -> list[float]:
    """Each side's median seconds. The sides take turns, so that a drifting machine favours none.

    Warm them up first: nothing here discards a first run.
    """
    rounds = [[timed(side) for side in sides] for _ in range(repeats)]
    return [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]


@contextmanager
def released() -> Iterator[dict[str, str]]:
    """The environment in which a process that starts outside this clone imports release 0.1.0."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["git", "archive", RELEASED, "crdask"]
        packed = subprocess.run(
            command, cwd=Path(__file__).parents[1], capture_output=True, check=True
        )
        subprocess.run(["tar", "-x", "-C", folder], input=packed.stdout, check=True)
        yield os.environ | {"PYTHONPATH": folder}


def table(rows: Iterable[Row]) -> str:
    """The rows in Markdown."""
    lines = [
        "| Work | Beside | crdask | Peer | Ratio | Target | Notes |",
        "|---|---|--:|--:|--:|--:|---|",
    ]
    for row in rows:
        target = "" if row.target is None else f"{row.target:.3g}x{'' if row.met else ', missed'}"
        times = (duration(row.seconds), duration(row.peer_seconds))
        cells = (row.work, row.peer, *times, f"{_rounded(row.ratio)}x", target, row.note)
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def duration(seconds: float) -> str:
    return f"{_rounded(seconds)} s" if seconds >= 1 else f"{_rounded(1000 * seconds)} ms"


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cpu_field(name: str) -> str:
    """A field of Linux's description of the processor; empty on other systems."""
    path = Path("/proc/cpuinfo")
    for line in path.read_text().splitlines() if path.exists() else []:
        key, _, value = line.partition(":")
        if key.strip() == name:
            return value.strip()
    return ""


def hardware() -> str:
    """The machine and the libraries that decide the figures, in one sentence."""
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
