"""The share of a job's processor time that finding its groups takes, near copies included."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import click
import numpy as np

import crdask
from benchmarks import datasets
from benchmarks.datasets import MNIST_FILES, PENDIGITS_FILES, data_folder, data_paths
from benchmarks.harness import REPEATS, duration, print_table, scratch_folder, timed
from crdask.data.codes import encode_labels, sorted_names
from crdask.data.hashing import row_hashes
from crdask.data.row_source import SlicedRows
from crdask.readers import read_dataset
from crdask.readers.options import ReadOptions
from crdask.splitting.groups import SampleFile, find_groups


def search(train, test) -> tuple[float, int]:
    """Return the seconds that finding the groups takes, and how many samples have near copies."""
    dataset = read_dataset(train, None, test, ReadOptions())
    parts = [part for part in (dataset.train, dataset.validation, dataset.test) if part]
    files = [
        SampleFile(SlicedRows(p.values[:]), row_hashes(p.values[:]), p.subjects) for p in parts
    ]
    labels = encode_labels(dataset.train.labels, sorted_names(dataset.train.labels))
    find = partial(find_groups, files, labels, dataset.train.schema)
    count = find().n_near_samples
    return float(np.median([timed(find, time.process_time) for _ in range(REPEATS)])), count


def sweep(train, test, **flags) -> None:
    with scratch_folder() as out:
        crdask.sweep(train=train, test=test, out=out, workers=1, quiet=True, **flags)


def fit(train, test: None) -> None:
    crdask.CRBoostClassifier().fit(*train)


def jobs() -> Iterator[tuple[str, object, object, Callable]]:
    """Yield each job's name, its training and test data, and the function that does it."""
    yield "Pen digits", *data_paths(PENDIGITS_FILES), sweep
    yield "BreastMNIST", str(data_folder() / "breastmnist.npz"), None, sweep
    small_sweep = partial(sweep, train_per_class=50, resamples=1)
    yield "MNIST, 50 per class", *data_paths(MNIST_FILES), small_sweep
    yield "10,000 made rows in triplicate", tuple(datasets.triplicates()), None, sweep
    digits = datasets.mnist()[0]
    thousand = digits.take(datasets.first_per_class(digits.labels, 100))
    yield "`fit`, 1,000 flat MNIST rows", tuple(thousand), None, fit


def row(name: str, train, test, job: Callable) -> list[str]:
    seconds, count = search(train, test)
    whole = timed(partial(job, train, test), time.process_time)
    return [name, f"{count:,}", duration(seconds), duration(whole), f"{seconds / whole:.1%}"]


@click.command(help=__doc__)
def main() -> None:
    columns = ["Job", "Samples with near copies", "Search", "Job", "Share"]
    print_table(columns, (row(*job) for job in jobs()))
