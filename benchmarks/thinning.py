"""The default pool on a checkerboard, with few rows and with more rows than it can hold."""

import click

from benchmarks.datasets import write_checkerboard
from benchmarks.harness import print_table, read_summary, run_after_imports, scratch_folder

TEST_ROWS = 5000
SIZES = (6000, 4_000_000)


def row(n_samples: int) -> list[str]:
    with scratch_folder() as folder:
        train, test, run = (folder / name for name in ("train.zarr", "test.zarr", "run"))
        write_checkerboard(train, n_samples, seed=0)
        write_checkerboard(test, TEST_ROWS, seed=1)
        flags = {"train": str(train), "test": str(test), "out": str(run), "quiet": True}
        peak = run_after_imports(f"crdask.sweep(workers=1, **{flags!r})").peak_megabytes
        accuracy = read_summary(run)["chosen"]["accuracy"]
    return [f"{n_samples:,}", f"{accuracy:.2%}", f"{peak:,.0f} MB"]


@click.command(help=__doc__)
@click.argument("sizes", nargs=-1, type=int)
def main(sizes: tuple[int, ...]) -> None:
    print_table(["Training rows", "Accuracy", "Peak"], map(row, sizes or SIZES), left=())
