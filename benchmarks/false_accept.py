"""The mean rate of strangers accepted, by the number of known classes, over many draws."""

from collections.abc import Iterator

import click
import numpy as np

import crdask
from benchmarks import datasets
from benchmarks.datasets import Labelled, uci_table
from benchmarks.harness import print_table
from crdask.arrays import Floats

RATES = (0.01, 0.05)
KNOWN = (2, 3, 5, 10, 30)
# The threshold depends on a model's views and not on its candidates, so a quick one serves.
CANDIDATE = "ridge:kernel=rbf,rule=sum,eps=0.01"
TRAINING_SAMPLES = 120  # in all, but no fewer than the next number in a class
MIN_PER_CLASS = 10
TESTED_PER_CLASS = 20
DRAWN_CLASSES = 150  # known classes over all draws, so that fewer classes get more draws
DATA = {
    "Pendigits": lambda: datasets.pendigits()[0],
    "Letter": lambda: uci_table("letter"),
    "Vowel": lambda: uci_table("vowel"),
    "Satimage": lambda: uci_table("satimage"),
    "Vehicle": lambda: uci_table("vehicle"),
    "CricketX": lambda: datasets.signals("CricketX"),
    "MNIST": lambda: datasets.mnist()[1].as_images(28, 28),
    "Yale B": lambda: datasets.small_yale_b().as_images(32, 32),
}


def one_draw(data: Labelled, n_known: int, seed: int) -> Floats:
    """Return, for each rate, the share of strangers accepted and of known samples identified."""
    random = np.random.RandomState(seed)
    per_class = max(TRAINING_SAMPLES // n_known, MIN_PER_CLASS)
    per_class = min(per_class, np.bincount(data.labels).min() - 5)
    labels = random.permutation(data.labels.max() + 1)[data.labels]
    by_class = [random.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    train = np.concatenate([rows[:per_class] for rows in by_class[:n_known]])
    test = np.concatenate(
        [rows[per_class:][:TESTED_PER_CLASS] for rows in by_class[: n_known + 10]]
    )
    views = ["raw", "ranks" if data.samples.ndim == 2 else "hog"]
    model = crdask.CRBoostClassifier(CANDIDATE, views=views).fit(data.samples[train], labels[train])
    is_right = model.predict(data.samples[test]) == labels[test]
    is_stranger = labels[test] >= n_known
    shares = []
    for rate in RATES:
        accepted = ~model.rejected(data.samples[test], false_accept=rate)
        shares.append([accepted[is_stranger].mean(), (accepted & is_right)[~is_stranger].mean()])
    return np.array(shares)


def mean_shares(data: Labelled) -> dict[int, Floats]:
    """Return the mean of `one_draw` for each number of known classes that leaves a stranger."""
    means = {}
    for n_known in KNOWN:
        if n_known <= data.labels.max():
            draws = [one_draw(data, n_known, seed) for seed in range(DRAWN_CLASSES // n_known)]
            means[n_known] = np.mean(draws, axis=0)
    return means


def rows(results: dict[str, dict[int, Floats]], rate_index: int) -> Iterator[list[str]]:
    """Yield a row for each data set, and one of means, for the rate with this index in RATES."""
    means = {}
    for n_known in KNOWN:
        available = [shares[n_known] for shares in results.values() if n_known in shares]
        means[n_known] = np.mean(available, axis=0)
    for name, shares in (results | {"**Mean**": means}).items():
        cells = dict.fromkeys(KNOWN, "")
        for n_known, by_rate in shares.items():
            accepted, identified = by_rate[rate_index]
            cells[n_known] = f"{accepted:.1%}, {identified:.0%}"
        yield [name, *cells.values()]


@click.command(help=__doc__)
def main() -> None:
    results = {name: mean_shares(load()) for name, load in DATA.items()}
    for index, rate in enumerate(RATES):
        columns = [f"Asked for {rate:.0%}", *(f"{n_known} known" for n_known in KNOWN)]
        print_table(columns, rows(results, index))
