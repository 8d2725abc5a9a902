"""Reading a 60,000 x 785 CSV, beside pandas."""

from pathlib import Path

import click
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import Comparison, print_comparisons, scratch_folder, time_in_turns
from crdask.arrays import Array
from crdask.readers import read_dataset
from crdask.readers.options import ReadOptions

N_ROWS = 60_000
N_FEATURES = 784


def write(path: Path, features: Array, labels: Array) -> None:
    columns = {f"pixel{index}": column for index, column in enumerate(features.T)}
    pyarrow.csv.write_csv(pa.table({"label": labels} | columns), path)


def compare(kind: str, features: Array, labels: Array) -> Comparison:
    with scratch_folder() as folder:
        path = folder / "table.csv"
        write(path, features, labels)
        # Also the warm-up: both sides' libraries are loaded and the file is in the page cache.
        train = read_dataset(path, None, None, ReadOptions()).train
        np.testing.assert_array_equal(train.values[:], features)
        pd.read_csv(path, nrows=10)
        ours, theirs = time_in_turns(
            lambda: read_dataset(path, None, None, ReadOptions()), lambda: pd.read_csv(path)
        )
        size = f"{path.stat().st_size / 10**6:.0f} MB"
    return Comparison(f"Read a 60,000 x 785 CSV of {kind}", "pandas.read_csv", ours, theirs, size)


@click.command(help=__doc__)
def main() -> None:
    random = np.random.RandomState(0)
    labels = random.randint(0, 10, N_ROWS)
    # As in MNIST, a fifth of the pixels are ink.
    ink = random.randint(0, 5, (N_FEATURES, N_ROWS), dtype=np.uint8) == 0
    pixels = (random.randint(1, 256, ink.shape, dtype=np.uint8) * ink).T
    decimals = (pixels / 255).round(6)
    print_comparisons([compare("bytes", pixels, labels), compare("decimals", decimals, labels)])
