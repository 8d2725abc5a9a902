"""The default model beside the best of three peers, on tables.

The best peer is picked for each table by its mean test accuracy, which favours the peers.
"""

import time
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
from joblib import Parallel, delayed
from sklearn.model_selection import train_test_split

import crdask
from benchmarks import peers
from benchmarks.datasets import Labelled, TrainAndTest, data_folder, read_table
from benchmarks.harness import duration, print_table
from crdask.arrays import Array

N_SPLITS = 3
# A table with fewer rows than this leaves few to test on, so it is split more often.
FEW_ROWS = 300
N_SPLITS_OF_FEW_ROWS = 10
TRAIN_SHARE = 0.7
MAX_TRAIN = 1000
MAX_TEST = 2000

SIDES: dict[str, Callable[[Labelled, Array], Array]] = {
    "crdask": lambda train, queries: crdask.CRBoostClassifier().fit(*train).predict(queries),
    "SVM": peers.table_svm_labels,
    "Forest": lambda train, queries: peers.random_forest().fit(*train).predict(queries),
    "Boosting": lambda train, queries: peers.gradient_boosting().fit(*train).predict(queries),
}


def split(table: Labelled, seed: int) -> TrainAndTest:
    n_train = min(int(TRAIN_SHARE * len(table.labels)), MAX_TRAIN)
    n_test = min(len(table.labels) - n_train, MAX_TEST)
    parts = train_test_split(
        *table, train_size=n_train, test_size=n_test, stratify=table.labels, random_state=seed
    )
    return Labelled(*parts[::2]), Labelled(*parts[1::2])


def run_side(side: str, train: Labelled, test: Labelled) -> tuple[float, float]:
    """Return the test accuracy in points, and the processor seconds of fitting and predicting."""
    start = time.process_time()
    predicted = SIDES[side](train, test.samples)
    return 100 * float(np.mean(predicted == test.labels)), time.process_time() - start


def compare(path: Path) -> list[tuple[float, float]]:
    """Return each side's mean accuracy, and its median time, which leaves out any compiling."""
    table = read_table(path)
    n_splits = N_SPLITS_OF_FEW_ROWS if len(table.labels) < FEW_ROWS else N_SPLITS
    results = []
    for side in SIDES:
        trials = [run_side(side, *split(table, seed)) for seed in range(n_splits)]
        points, seconds = np.transpose(trials)
        results.append((points.mean(), np.median(seconds)))
    return results


@click.command(help=__doc__)
def main() -> None:
    paths = sorted((data_folder() / "uci").iterdir())
    leads = []
    rows = []
    for path, results in zip(paths, Parallel(-1)(map(delayed(compare), paths)), strict=True):
        ours, *theirs = (accuracy for accuracy, _ in results)
        leads.append(ours - max(theirs))
        cells = [f"{accuracy:.1f} ({duration(seconds)})" for accuracy, seconds in results]
        rows.append([path.name.partition(".")[0], *cells, f"{leads[-1]:+.1f}"])
    print_table(["Table", *SIDES, "Lead"], rows)
    click.echo(f"Mean lead {np.mean(leads):+.2f}; worst {min(leads):+.1f}.\n")
