"""One answer for a group: crdask's rule beside the mean, the product and the vote."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import click
import numpy as np
import pandas as pd
import scipy
from PIL import Image
from sklearn.model_selection import StratifiedGroupKFold

import crdask
from benchmarks import datasets
from benchmarks.datasets import Labelled
from benchmarks.harness import calibration_error, print_table
from crdask.arrays import Array, Floats, Ints

RULES = ("crdask", "Mean", "Product", "Vote")
N_FOLDS = 5
LEAST_PROBABILITY = 1e-4  # in the log-loss, so that a unanimous wrong vote has a finite cost


class Trial(NamedTuple):
    """Training samples with their groups, if they have any, and test samples with theirs."""

    train: Labelled
    train_groups: Array | None
    test: Labelled
    test_groups: Array


def folds_by_group(data: Labelled, groups: Array, seed: int) -> Iterator[Trial]:
    """Yield folds that test each group of several samples once.

    Parameters
    ----------
    data, groups
        The samples, and the group of each.
    seed
        It decides the folds.
    """
    sizes = pd.Series(groups).map(pd.Series(groups).value_counts()).to_numpy()
    folds = StratifiedGroupKFold(N_FOLDS, shuffle=True, random_state=seed)
    for train, test in folds.split(data.samples, data.labels, groups):
        test = test[sizes[test] > 1]
        yield Trial(data.take(train), groups[train], data.take(test), groups[test])


def mice() -> Iterator[Trial]:
    """Yield two rounds of folds of the 72 mice, each of which has 15 rows."""
    table = pd.read_csv(datasets.data_folder() / "tables/Data_Cortex_Nuclear.csv")
    data = Labelled.from_names(table.select_dtypes("number").to_numpy(), table["class"])
    for seed in range(2):
        yield from folds_by_group(data, table["MouseID"].str.split("_").str[0].to_numpy(), seed)


def sign_tracks() -> Iterator[Trial]:
    """Yield folds of GTSRB's training images, whose names begin with their track."""
    paths = sorted((datasets.data_folder() / "gtsrb/train").glob("*/*.ppm"))
    images = np.array([Image.open(path) for path in paths])
    tracks = np.array([f"{path.parent.name}/{path.name.partition('_')[0]}" for path in paths])
    yield from folds_by_group(
        Labelled.from_names(images, [p.parent.name for p in paths]), tracks, 0
    )


def face_sets(size: int, is_alike: bool) -> Iterator[Trial]:
    """Yield Yale B with three training faces a person and no groups, and the rest in sets.

    A set has `size` faces under random lights or, if `is_alike`, a face and those most like it.
    """
    faces = datasets.small_yale_b()
    for seed in range(2):
        train, test = datasets.draw_training(faces, None, 3, seed)
        random = np.random.RandomState(seed)
        sets = []
        for label in np.unique(test.labels):
            left = random.permutation(np.flatnonzero(test.labels == label))
            while len(left) >= size:
                if is_alike:
                    left = left[np.argsort(-np.corrcoef(test.samples[left])[0])]
                sets.append(left[:size])
                left = random.permutation(left[size:])
        groups = np.repeat(np.arange(len(sets)), size)
        yield Trial(train, None, test.take(np.concatenate(sets)), groups)


def made_subjects(
    correlation: float, shares: tuple[float, ...] = (1 / 3,) * 3, has_groups: bool = True
) -> Iterator[Trial]:
    """Yield 100 training and 1,000 test subjects, of 2 to 16 rows with 10 Gaussian features.

    Parameters
    ----------
    correlation
        The share of the variance within a class that lies between its subjects.
    shares
        Each class's share of the subjects.
    has_groups
        If not, the training set is one row from each of 900 subjects.
    """

    def draw(sizes: Ints, random: np.random.RandomState) -> tuple[Labelled, Ints]:
        labels = random.choice(len(shares), len(sizes), p=shares)
        offsets = correlation**0.5 * random.standard_normal((len(sizes), 10))
        groups = np.repeat(np.arange(len(sizes)), sizes)
        noise = (1 - correlation) ** 0.5 * random.standard_normal((len(groups), 10))
        return Labelled(
            (1.2 * np.eye(10)[labels] + offsets)[groups] + noise, labels[groups]
        ), groups

    for seed in range(3):
        random = np.random.RandomState(seed)
        sizes = random.randint(2, 17, 100) if has_groups else np.ones(900, int)
        train, groups = draw(sizes, random)
        yield Trial(
            train, groups if has_groups else None, *draw(random.randint(2, 17, 1000), random)
        )


TASKS: dict[str, Callable[[], Iterator[Trial]]] = {
    "Mice": mice,
    "GTSRB tracks": sign_tracks,
    "Yale B, 4 random lights, no groups in training": partial(face_sets, 4, is_alike=False),
    "Yale B, 4 like lights, no groups in training": partial(face_sets, 4, is_alike=True),
    "Made, ρ = 0": partial(made_subjects, 0),
    "Made, ρ = 0.3": partial(made_subjects, 0.3),
    "Made, ρ = 0.9": partial(made_subjects, 0.9),
    "Made, ρ = 0.3, one class in five": partial(made_subjects, 0.3, (0.8, 0.2)),
    "Made, ρ = 0.3, no groups in training": partial(made_subjects, 0.3, has_groups=False),
    "Made, ρ = 0.9, no groups in training": partial(made_subjects, 0.9, has_groups=False),
}


def answers(trial: Trial) -> tuple[dict[str, Floats], Ints, float]:
    """Return a `trial`'s probabilities by rule, its groups' labels, and its accuracy by sample."""
    model = crdask.CRBoostClassifier(impute=bool(np.isnan(trial.train.samples).any()))
    model.fit(*trial.train, groups=trial.train_groups)
    samples, labels = trial.test
    by_sample = model.predict_proba(samples)
    predicted = by_sample.argmax(axis=1)

    def by_group(values: Array) -> "pd.api.typing.DataFrameGroupBy":
        return pd.DataFrame(values).groupby(trial.test_groups)

    mean = by_group(by_sample).mean().to_numpy()
    votes = by_group(np.eye(by_sample.shape[1])[predicted]).mean().to_numpy()
    probabilities = {
        "crdask": model.predict_proba(samples, groups=trial.test_groups).to_numpy(),
        "Mean": mean,
        "Product": scipy.special.softmax(by_group(np.log(by_sample)).sum().to_numpy(), axis=1),
        "Vote": votes + 1e-9 * mean,  # the mean breaks ties
    }
    return probabilities, by_group(labels).first()[0].to_numpy(), np.mean(predicted == labels)


def row(name: str) -> list[str]:
    """Return the row of the task with this `name`."""
    by_rule, labels, sample_accuracies = zip(*map(answers, TASKS[name]()), strict=True)
    labels = np.concatenate(labels)
    cells = [name, f"{len(labels):,}", f"{100 * np.mean(sample_accuracies):.1f}"]
    for rule in RULES:
        probabilities = np.concatenate([each[rule] for each in by_rule])
        accuracy = np.mean(probabilities.argmax(axis=1) == labels)
        error = calibration_error(probabilities, labels, n_bins=10)
        of_true_class = probabilities[np.arange(len(labels)), labels]
        loss = -np.log(np.maximum(of_true_class, LEAST_PROBABILITY)).mean()
        cells.append(f"{100 * accuracy:.1f}, {100 * error:.1f}, {loss:.2f}")
    return cells


@click.command(help=__doc__)
@click.argument("prefixes", nargs=-1)
def main(prefixes: tuple[str, ...]) -> None:
    click.echo("Each rule has its accuracy and calibration error in percent, and its log-loss.\n")
    names = [name for name in TASKS if name.startswith(prefixes or "")]
    print_table(["Groups", "Answers", "One sample", *RULES], map(row, names))
