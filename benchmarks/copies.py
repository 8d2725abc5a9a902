"""The share of a job's processor time that finding its groups takes, near copies included."""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import crdask
from benchmarks.datasets import data_folder, first_per_class, mnist
from benchmarks.measure import duration
from crdask.data.codes import encode_labels, sorted_names
from crdask.data.hashing import row_hashes
from crdask.data.row_source import SlicedRows
from crdask.readers import read_dataset
from crdask.readers.options import ReadOptions
from crdask.splitting.groups import SampleFile, find_groups


def processor_time(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def search(train: Any, test: Any) -> tuple[float, int]:
    """Return the seconds that finding the groups takes, and how many samples have near copies."""
    dataset = read_dataset(train, None, test, ReadOptions())
    parts = [part for part in (dataset.train, dataset.validation, dataset.test) if part]
    files = [
        SampleFile(SlicedRows(p.values[:]), row_hashes(p.values[:]), p.subjects) for p in parts
    ]
    assert dataset.train.labels is not None
    labels = encode_labels(dataset.train.labels, sorted_names(dataset.train.labels))
    find = partial(find_groups, files, labels, dataset.train.schema)
    count = find().n_near_samples
    return float(np.median([processor_time(find) for _ in range(3)])), count


def sweep(train: Any, test: Any, **flags: Any) -> None:
    with tempfile.TemporaryDirectory() as out:
        crdask.sweep(train=train, test=test, out=out, workers=1, quiet=True, **flags)


def fit(train: Any, test: None) -> None:
    crdask.CRBoostClassifier().fit(*train)


def jobs() -> Iterator[tuple[str, Any, Any, Callable[[Any, Any], None]]]:
    """Yield each job's name, its training and test data, and the function that does it."""
    folder, (digits, _) = data_folder(), mnist()
    pendigits = (str(folder / f"libsvm/pendigits.scale{end}") for end in ("", ".t"))
    yield "Pen digits", next(pendigits), next(pendigits), sweep
    yield "BreastMNIST", str(folder / "breastmnist.npz"), None, sweep
    train, test = (str(folder / f"mnist/{part}-images-idx3-ubyte.gz") for part in ("train", "t10k"))
    yield "MNIST, 50 per class", train, test, partial(sweep, train_per_class=50, resamples=1)
    random = np.random.RandomState(0)
    origins = np.arange(30_000) % 10_000
    rows = random.standard_normal((10_000, 20))[origins] + random.normal(0, 0.05, (30_000, 20))
    yield "10,000 made rows in triplicate", (rows, origins % 2), None, sweep
    some = first_per_class(digits.labels, 100)
    yield "`fit`, 1,000 flat MNIST rows", (digits.samples[some], digits.labels[some]), None, fit


def report() -> str:
    lines = ["| Job | Samples with near copies | Search | Job | Share |", "|---|--:|--:|--:|--:|"]
    for name, train, test, job in jobs():
        seconds, count = search(train, test)
        whole = processor_time(partial(job, train, test))
        cells = name, f"{count:,}", duration(seconds), duration(whole), f"{seconds / whole:.1%}"
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(report())
