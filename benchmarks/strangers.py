"""Turning strangers away with `predict --false-accept`, beside an SVM under the same rule."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import click
import numpy as np
import pandas as pd

import crdask
from benchmarks import datasets, peers
from benchmarks.datasets import Labelled, first_per_class
from benchmarks.harness import print_table, scratch_folder
from crdask.arrays import Array, Bools, Ints
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.model.view_fitting import fit_view
from crdask.views.registry import auto_views

RATE = 0.01


@cache
def faces() -> Labelled:
    return datasets.yale_b().as_images(192, 168)


@cache
def digits() -> Labelled:
    test = datasets.mnist()[1]
    return test.take(first_per_class(test.labels, 140)).as_images(28, 28)


@cache
def strokes() -> Labelled:
    train = datasets.pendigits()[0]
    return train.take(first_per_class(train.labels, 140))


class OpenSetSplit(NamedTuple):
    """Rows to train and test on, and every sample's known class, or −1 for a stranger."""

    train: Ints
    test: Ints
    labels: Ints


@dataclass(frozen=True)
class OpenSetTask:
    """A data set, the number of its classes that are known, and the training samples of each."""

    name: str
    data: Callable[[], Labelled]
    n_known: int
    per_class: int

    def draw(self, seed: int) -> OpenSetSplit:
        """Pick the known classes and their training samples at random."""
        random = np.random.RandomState(seed)
        classes = self.data().labels
        labels = random.permutation(classes.max() + 1)[classes]
        known = [np.flatnonzero(labels == label) for label in range(self.n_known)]
        train = np.concatenate([random.permutation(rows)[: self.per_class] for rows in known])
        test = np.setdiff1d(np.arange(len(labels)), train)
        return OpenSetSplit(train, test, np.where(labels < self.n_known, labels, -1))


TASKS = [
    OpenSetTask("Extended Yale B: 30 known, 8 not, 15 images each", faces, 30, 15),
    OpenSetTask("MNIST: 7 digits known, 3 not, 40 images each", digits, 7, 40),
    OpenSetTask("MNIST: 3 digits known, 7 not, 40 images each", digits, 3, 40),
    OpenSetTask("Pendigits, a table: 7 known, 3 not, 40 rows each", strokes, 7, 40),
    OpenSetTask("Pendigits, a table: 3 known, 7 not, 40 rows each", strokes, 3, 40),
]


def by_crdask(task: OpenSetTask, split: OpenSetSplit) -> tuple[Ints, Bools]:
    """Return the test samples' labels, and which are rejected, from the default sweep's model."""
    samples = task.data().samples
    with scratch_folder() as folder:
        run = folder / "run"
        out = folder / "labels.csv"
        train = samples[split.train], split.labels[split.train]
        crdask.sweep(train=train, resamples=1, report=False, quiet=True, out=run)
        crdask.predict(run, samples[split.test], false_accept=RATE, quiet=True, out=out)
        predictions = pd.read_csv(out)
    return predictions["label"].to_numpy(), predictions["rejected"].to_numpy(bool)


@cache
def view_features(data: Callable[[], Labelled]) -> list[tuple[Array, bool]]:
    """Return the features in each default view, and whether to standardise their columns."""
    samples = data().samples
    rows = samples.reshape(len(samples), -1)
    is_table = samples.ndim == 2
    schema = Schema(rows.shape[1], image_shape=None if is_table else samples.shape[1:])
    views = []
    for named in auto_views(schema):
        features = fit_view(named.view, rows, schema, 0)(SampleSet.bare(rows))
        views.append((features, is_table or named.view.scale == "standard"))
    return views


def by_svm(task: OpenSetTask, split: OpenSetSplit) -> tuple[Ints, Bools]:
    """Return the same as `by_crdask`, from an SVM on crdask's default views."""
    views = view_features(task.data)
    return peers.open_set_svm(views, split.train, split.labels[split.train], split.test, RATE)


def shares(
    task: OpenSetTask, split: OpenSetSplit, predicted: Ints, rejected: Bools
) -> tuple[float, float, float]:
    """Return the shares accepted of all strangers and of their worst class, then that identified.

    A known sample is identified if it is both accepted and labelled rightly.
    """
    truth = split.labels[split.test]
    classes = task.data().labels[split.test]
    accepted = ~rejected
    is_stranger = truth < 0
    worst = max(accepted[classes == label].mean() for label in np.unique(classes[is_stranger]))
    identified = accepted & (predicted == truth)
    return accepted[is_stranger].mean(), worst, identified[~is_stranger].mean()


def rows(tasks: list[OpenSetTask], n_draws: int) -> Iterator[list[str]]:
    for task in tasks:
        splits = [task.draw(seed) for seed in range(n_draws)]
        for name, method in {"crdask": by_crdask, "SVM": by_svm}.items():
            results = [shares(task, split, *method(task, split)) for split in splits]
            accepted, worst_class, identified = np.transpose(results)
            figures = (identified.mean(), accepted.mean(), accepted.max(), worst_class.max())
            yield [task.name, name, *(f"{figure:.1%}" for figure in figures)]


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["faces", "digits", "strokes"]))
@click.option("--draws", default=5, show_default=True, help="Of the classes and the samples.")
def main(parts: tuple[str, ...], draws: int) -> None:
    tasks = [task for task in TASKS if not parts or task.data.__name__ in parts]
    columns = [
        "Data",
        "Method",
        "Known identified",
        "Strangers accepted",
        "Worst draw",
        "Worst class",
    ]
    print_table(columns, rows(tasks, draws), left=(0, 1))
