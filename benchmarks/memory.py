"""Peak memory of whole processes, on two threads. It reads Linux's /proc."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr

from benchmarks.shifted import linear_sweep, write_shifted

IMPORTS = """
import crdask.pipeline.predict.job, crdask.pipeline.sweep.job, crdask.report, crdask.solvers.blends
import dask.array, scipy.optimize, zarr
"""
N_PREDICTED = 10_000_000


def peak_megabytes(code: str = "") -> float:
    """The most that a new process held, having imported crdask's libraries and run `code`."""
    script = f"{IMPORTS}\n{code}\nprint(open('/proc/self/status').read())"
    said = subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.PIPE).stdout
    return int(re.findall(rb"VmHWM:\s+(\d+)", said)[0]) * 1024 / 1e6


def sweeps(folder: Path) -> list[str]:
    imports, lines, peaks = peak_megabytes(), [], []
    for n_samples, n_realizations in ((50_000, 10), (500_000, 10), (50_000, 100)):
        if not (test := folder / f"{n_samples}.zarr").exists():
            write_shifted(test, n_samples)
        place = {"test": str(test), "out": str(folder / f"run-{len(peaks)}"), "workers": 2}
        flags = linear_sweep(realizations=n_realizations, **place)
        peaks.append(peak_megabytes(f"crdask.sweep(**{flags!r})") - imports)
        growth = f"{peaks[-1] / peaks[0] - 1:+.0%}" if len(peaks) > 1 else ""
        lines.append(f"| {n_samples:,} | {n_realizations} | {peaks[-1]:.0f} MB | {growth} |")
    heading = f"| Test samples | Φ | Peak above {imports:.0f} MB of imports | Growth |"
    return [heading, "|--:|--:|--:|--:|", *lines]


def prediction(folder: Path) -> str:
    run, data, out = (str(folder / name) for name in ("run-0", "many.zarr", "labels.zarr"))
    labels, start = write_shifted(Path(data), N_PREDICTED), time.perf_counter()
    call = f"crdask.predict({run!r}, {data!r}, out={out!r}, method='stack', workers=2, quiet=True)"
    peak, seconds = peak_megabytes(call), time.perf_counter() - start
    right = np.mean(zarr.open_array(f"{out}/label")[:] == labels)
    return (
        f"`predict` labelled {N_PREDICTED:,} samples of 784 pixels in {seconds:.0f} s, "
        f"{right:.1%} rightly, with a peak of {peak:.0f} MB."
    )


def report() -> str:
    with tempfile.TemporaryDirectory() as folder:
        return "\n".join([*sweeps(Path(folder)), "", prediction(Path(folder))])


if __name__ == "__main__":
    print(report())
