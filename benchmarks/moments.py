"""A training set that no process holds: 8,000,000 x 200 bytes, beside the path that holds it."""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr

from benchmarks.memory import peak_megabytes

N_FEATURES, N_CLASSES, RANK = 200, 10, 8
CHUNK_ROWS = 40_000
SIZES = (1_000_000, 8_000_000)
# No flag chooses the path, so the other side moves the size at which moments take over.
HOLDING = "import crdask.model.training_mode; crdask.model.thresholds.MOMENT_CELLS = 2**62\n"


def write_samples(path: Path, n_samples: int) -> None:
    """Noisy classes near subspaces, as bytes that hardly compress."""
    random, group = np.random.default_rng(0), zarr.open_group(path, mode="w-")
    bases = 3 * random.standard_normal((N_CLASSES, RANK + 1, N_FEATURES), np.float32)
    labels = random.integers(N_CLASSES, size=n_samples, dtype=np.uint8)
    group.create_array("y", data=labels)
    shape = n_samples, N_FEATURES
    samples = group.create_array("X", shape=shape, chunks=(CHUNK_ROWS, N_FEATURES), dtype="uint8")
    for start in range(0, n_samples, CHUNK_ROWS):
        own = labels[start : start + CHUNK_ROWS]
        rows = random.integers(96, 160, (len(own), N_FEATURES), np.uint8).astype(np.float32)
        for label, (mean, *basis) in enumerate(bases):
            codes = random.standard_normal((np.sum(own == label), RANK), np.float32)
            rows[own == label] += mean + codes @ basis
        samples[start : start + len(own)] = rows.clip(0, 255).astype(np.uint8)


def sweep(data: Path, out: Path, first: str = "") -> str:
    flags = {"train": str(data), "out": str(out), "dim": 40, "realizations": 1, "workers": 2}
    flags |= {"candidate": ["nsc:rank=8", "ridge"], "quiet": True}
    start = time.perf_counter()
    peak = peak_megabytes(f"{first}crdask.sweep(**{flags!r})")
    seconds = time.perf_counter() - start
    accuracy = json.loads((out / "summary.json").read_text())["chosen"]["accuracy"]
    return f"{peak:,.0f} MB | {seconds:.0f} s | {accuracy:.4%}"


def report(sizes: tuple[int, ...] = SIZES) -> str:
    lines = ["| Samples | Training set | Peak | Time | Accuracy |", "|--:|---|--:|--:|--:|"]
    for size in sizes:
        with tempfile.TemporaryDirectory() as name:
            data, folder = Path(name, "samples.zarr"), Path(name)
            write_samples(data, size)
            if size == sizes[0]:
                lines.append(f"| {size:,} | held | {sweep(data, folder / 'held', HOLDING)} |")
            lines.append(f"| {size:,} | moments | {sweep(data, folder / 'run')} |")
            if size == sizes[-1]:
                start, places = time.perf_counter(), (str(folder / "run"), str(folder / "model"))
                peak = peak_megabytes(f"crdask.export({places[0]!r}, out={places[1]!r})")
                exporting = f"{time.perf_counter() - start:.0f} s, with a peak of {peak:,.0f} MB"
    return "\n".join([*lines, "", f"`export` refitted the last on every row in {exporting}."])


if __name__ == "__main__":
    print(report(tuple(map(int, sys.argv[1:])) or SIZES))
