"""The default pool on a checkerboard, with few rows and with more rows than it can hold."""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import zarr

from benchmarks.memory import peak_megabytes

N_FEATURES = 100
CHUNK_ROWS = 40_000
TEST_ROWS = 5000
SIZES = (6000, 4_000_000)


def write_board(path: Path, n_samples: int, seed: int) -> None:
    """Write random bytes whose class is their square on a 3 x 3 board in the first two columns."""
    samples = np.random.default_rng(seed).integers(255, size=(n_samples, N_FEATURES), dtype="uint8")
    group = zarr.open_group(path, mode="w-")
    group.create_array("X", data=samples, chunks=(CHUNK_ROWS, N_FEATURES))
    group.create_array("y", data=(samples[:, 0] // 85 + samples[:, 1] // 85) % 2)


def row(n_samples: int) -> str:
    with tempfile.TemporaryDirectory() as name:
        train, test, run = (Path(name, each) for each in ("train.zarr", "test.zarr", "run"))
        write_board(train, n_samples, seed=0)
        write_board(test, TEST_ROWS, seed=1)
        flags = {"train": str(train), "test": str(test), "out": str(run), "quiet": True}
        peak = peak_megabytes(f"crdask.sweep(workers=1, **{flags!r})")
        summary = json.loads((run / "summary.json").read_text())
    return f"| {n_samples:,} | {summary['chosen']['accuracy']:.2%} | {peak:,.0f} MB |"


def report(sizes: tuple[int, ...] = SIZES) -> str:
    return "\n".join(["| Training rows | Accuracy | Peak |", "|--:|--:|--:|", *map(row, sizes)])


if __name__ == "__main__":
    print(report(tuple(map(int, sys.argv[1:])) or SIZES))
