"""Turning strangers away with `predict --false-accept`, beside an SVM under the same rule."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import SVC

import crdask
from benchmarks.accuracy import from_files
from benchmarks.datasets import Labelled, first_per_class, mnist, yale_b
from crdask.arrays import Array, Bools, Floats, Ints
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.inspection.open_set_threshold import threshold
from crdask.model.view_fitting import fit_view
from crdask.views.registry import auto_views

RATE = 0.01
SVM_GAMMAS = (0.1, 0.3, 1, 3)
SVM_COST = 100


@cache
def faces() -> Labelled:
    samples, labels = yale_b()
    return Labelled(samples.reshape(-1, 192, 168), labels)


@cache
def digits() -> Labelled:
    samples, labels = mnist()[1]
    rows = first_per_class(labels, 140)
    return Labelled(samples[rows].reshape(-1, 28, 28), labels[rows])


@cache
def strokes() -> Labelled:
    samples, labels = from_files("libsvm/pendigits.scale", "libsvm/pendigits.scale.t")[0]
    rows = first_per_class(labels, 140)
    return Labelled(samples[rows], labels[rows])


class Draw(NamedTuple):
    """Rows to train on, and every sample's class among the known ones, or −1 for a stranger."""

    train: Ints
    test: Ints
    labels: Ints


@dataclass(frozen=True)
class Task:
    name: str
    data: Callable[[], Labelled]
    n_known: int
    per_class: int

    def draw(self, seed: int) -> Draw:
        labels, random = self.data().labels, np.random.RandomState(seed)
        places = random.permutation(labels.max() + 1)[labels]
        known = [np.flatnonzero(places == place) for place in range(self.n_known)]
        train = np.concatenate([random.permutation(rows)[: self.per_class] for rows in known])
        test = np.setdiff1d(np.arange(len(labels)), train)
        return Draw(train, test, np.where(places < self.n_known, places, -1))


TASKS = [
    Task("Extended Yale B: 30 known, 8 not, 15 images each", faces, 30, 15),
    Task("MNIST: 7 digits known, 3 not, 40 images each", digits, 7, 40),
    Task("MNIST: 3 digits known, 7 not, 40 images each", digits, 3, 40),
    Task("Pendigits, a table: 7 known, 3 not, 40 rows each", strokes, 7, 40),
    Task("Pendigits, a table: 3 known, 7 not, 40 rows each", strokes, 3, 40),
]


def by_crdask(samples: Array, draw: Draw) -> tuple[Ints, Bools]:
    """The test samples' labels, and which are rejected, from the default sweep's model."""
    with tempfile.TemporaryDirectory() as folder:
        run, out = Path(folder, "run"), Path(folder, "labels.csv")
        train = samples[draw.train], draw.labels[draw.train]
        crdask.sweep(train=train, resamples=1, report=False, quiet=True, out=str(run))
        crdask.predict(run, samples[draw.test], false_accept=RATE, quiet=True, out=str(out))
        found = pd.read_csv(out)
    return found["label"].to_numpy(), found["rejected"].to_numpy(bool)


@cache
def viewed(data: Callable[[], Labelled]) -> list[tuple[Array, bool]]:
    """The features in each default view, and whether their columns are to be standardised."""
    samples = data().samples
    rows, shape = samples.reshape(len(samples), -1), samples.shape[1:]
    schema = Schema(rows.shape[1], image_shape=shape if len(shape) > 1 else None)
    return [
        (
            fit_view(named.view, rows, schema, 0)(SampleSet.bare(rows)),
            len(shape) == 1 or named.view.scale == "standard",
        )
        for named in auto_views(schema)
    ]


def distances_to(train: Ints, features: Array, standard: bool) -> Floats:
    """Squared, and over their median among the training samples."""
    scale = StandardScaler().fit(features[train]).transform if standard else normalize
    scaled = scale(features)
    distances = euclidean_distances(scaled, scaled[train], squared=True)
    return np.asarray(distances / np.median(distances[train]))


def svm_scores(kernel: Floats, labels: Ints, queries: Floats) -> tuple[Ints, Floats]:
    """The labels, and (n_queries, 2): the winner's value, and its lead over the runner-up."""
    svm = OneVsRestClassifier(SVC(kernel="precomputed", C=SVM_COST)).fit(kernel, labels)
    values = svm.decision_function(queries)
    values = np.column_stack([-values, values]) if values.ndim == 1 else values
    second, best = np.sort(values, axis=1)[:, -2:].T
    return svm.classes_[values.argmax(axis=1)], np.column_stack([best, best - second])


def held_out(kernel: Floats, labels: Ints, folds: Ints) -> tuple[Ints, Floats]:
    named, scores = np.empty_like(labels), np.empty((len(labels), 2))
    for held in (folds == fold for fold in np.unique(folds)):
        rest = kernel[:, ~held]
        named[held], scores[held] = svm_scores(rest[~held], labels[~held], rest[held])
    return named, scores


def by_svm(data: Callable[[], Labelled], draw: Draw) -> tuple[Ints, Bools]:
    """One class against the rest, under the mean of the views' RBF kernels.

    The width and the score are those that identify most in five folds, at their own thresholds.
    """
    labels, choices = draw.labels[draw.train], []
    distances = np.array([distances_to(draw.train, *each) for each in viewed(data)])
    for kernel in (np.exp(-gamma * distances).mean(axis=0) for gamma in SVM_GAMMAS):
        named, known = held_out(kernel[draw.train], labels, np.arange(len(labels)) % 5)
        for place, strangers in enumerate(held_out(kernel[draw.train], labels, labels)[1].T):
            least = threshold(strangers, labels, known[:, place], RATE)
            identified = np.mean((named == labels) & (known[:, place] > least))
            choices.append((identified, kernel, place, least))
    _, kernel, place, least = max(choices, key=lambda choice: choice[0])
    named, scores = svm_scores(kernel[draw.train], labels, kernel[draw.test])
    return named, scores[:, place] <= least


def safe_divide(task: Task, draw: Draw, named: Ints, rejected: Bools) -> tuple[float, float, float]:
    """Accepted of all strangers and of their most accepted class; identified of the known."""
    truth, classes = draw.labels[draw.test], task.data().labels[draw.test]
    accepted, strangers = ~rejected, truth < 0
    worst = max(accepted[classes == each].mean() for each in np.unique(classes[strangers]))
    return accepted[strangers].mean(), worst, (accepted & (named == truth))[~strangers].mean()


def lines(tasks: Sequence[Task], n_draws: int) -> Iterator[str]:
    yield "| Data | Method | Known identified | Strangers accepted | Worst draw | Worst class |"
    yield "|---|---|--:|--:|--:|--:|"
    for task in tasks:
        draws = [task.draw(seed) for seed in range(n_draws)]
        methods = {
            "crdask": [safe_divide(task, d, *by_crdask(task.data().samples, d)) for d in draws],
            "SVM": [safe_divide(task, d, *by_svm(task.data, d)) for d in draws],
        }
        for method, found in methods.items():
            accepted, of_class, identified = np.transpose(found)
            figures = (identified.mean(), accepted.mean(), accepted.max(), of_class.max())
            yield f"| {task.name} | {method} | {' | '.join(f'{each:.1%}' for each in figures)} |"


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["faces", "digits", "strokes"]))
@click.option("--draws", default=5, show_default=True, help="Of the classes and the samples.")
def main(parts: tuple[str, ...], draws: int) -> None:
    for line in lines([task for task in TASKS if not parts or task.data.__name__ in parts], draws):
        click.echo(line)


if __name__ == "__main__":
    main()
