"""A training set of 200 bytes a sample, fitted from class moments and held in memory.

Only the first size is also held in memory, and only the last is exported.
"""

from pathlib import Path

import click

from benchmarks.datasets import write_noisy_bytes
from benchmarks.harness import print_table, read_summary, run_after_imports, scratch_folder

SIZES = (1_000_000, 8_000_000)
# No flag chooses the path, so this moves the size at which moments take over.
HOLD_IN_MEMORY = "from crdask import thresholds; thresholds.MOMENT_CELLS = 2**62"


def sweep(data: Path, out: Path, prelude: str = "") -> list[str]:
    """Return the peak, the time and the accuracy of a sweep that runs after the code `prelude`."""
    flags = {"train": str(data), "out": str(out), "dim": 40, "realizations": 1, "workers": 2}
    flags |= {"candidate": ["nsc:rank=8", "ridge"], "quiet": True}
    process = run_after_imports(f"{prelude}\ncrdask.sweep(**{flags!r})")
    accuracy = read_summary(out)["chosen"]["accuracy"]
    return [f"{process.peak_megabytes:,.0f} MB", f"{process.seconds:.0f} s", f"{accuracy:.4%}"]


@click.command(help=__doc__)
@click.argument("sizes", nargs=-1, type=int)
def main(sizes: tuple[int, ...]) -> None:
    sizes = sizes or SIZES
    rows = []
    for size in sizes:
        with scratch_folder() as folder:
            data = folder / "samples.zarr"
            run = folder / "run"
            write_noisy_bytes(data, size)
            if size == sizes[0]:
                rows.append([f"{size:,}", "held", *sweep(data, folder / "held", HOLD_IN_MEMORY)])
            rows.append([f"{size:,}", "moments", *sweep(data, run)])
            if size == sizes[-1]:
                model = folder / "model"
                export = run_after_imports(f"crdask.export({str(run)!r}, out={str(model)!r})")
    print_table(["Samples", "Training set", "Peak", "Time", "Accuracy"], rows, left=(1,))
    click.echo(
        f"`export` refitted the last on every row in {export.seconds:.0f} s, "
        f"with a peak of {export.peak_megabytes:,.0f} MB.\n"
    )
