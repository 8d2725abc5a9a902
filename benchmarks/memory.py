"""Peak memory of whole processes, on two threads, as the test set and the number of Φ grow."""

from pathlib import Path

import click
import numpy as np
import zarr

from benchmarks.datasets import shifted_digits_sweep, write_shifted_digits
from benchmarks.harness import print_table, run_after_imports, scratch_folder

# The numbers of test samples and of Φ.
SIZES = ((50_000, 10), (500_000, 10), (50_000, 100))
N_PREDICTED = 10_000_000


def sweeps(folder: Path) -> None:
    """Print each sweep's peak, and its growth over the first's."""
    imports = run_after_imports().peak_megabytes
    peaks = []
    rows = []
    for number, (n_samples, n_realizations) in enumerate(SIZES):
        test = folder / f"{n_samples}.zarr"
        if not test.exists():
            write_shifted_digits(test, n_samples)
        flags = shifted_digits_sweep(
            realizations=n_realizations,
            test=str(test),
            out=str(folder / f"run-{number}"),
            workers=2,
        )
        peak = run_after_imports(f"crdask.sweep(**{flags!r})").peak_megabytes - imports
        growth = f"{peak / peaks[0] - 1:+.0%}" if peaks else ""
        peaks.append(peak)
        rows.append([f"{n_samples:,}", f"{n_realizations}", f"{peak:.0f} MB", growth])
    columns = ["Test samples", "Φ", f"Peak above {imports:.0f} MB of imports", "Growth"]
    print_table(columns, rows, left=())


def prediction(folder: Path) -> None:
    """Print the time and the peak of labelling many samples with the first sweep's model."""
    run, data, out = (str(folder / name) for name in ("run-0", "many.zarr", "labels.zarr"))
    labels = write_shifted_digits(Path(data), N_PREDICTED)
    process = run_after_imports(
        f"crdask.predict({run!r}, {data!r}, out={out!r}, method='stack', workers=2, quiet=True)"
    )
    accuracy = np.mean(zarr.open_array(f"{out}/label")[:] == labels)
    click.echo(
        f"`predict` labelled {N_PREDICTED:,} samples of 784 pixels in {process.seconds:.0f} s, "
        f"{accuracy:.1%} rightly, with a peak of {process.peak_megabytes:.0f} MB.\n"
    )


@click.command(help=__doc__)
def main() -> None:
    with scratch_folder() as folder:
        sweeps(folder)
        prediction(folder)
