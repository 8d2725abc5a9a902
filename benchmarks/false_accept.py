"""The mean rate of strangers accepted, by the number of known classes, over many draws."""

from collections.abc import Callable, Iterator

import click
import numpy as np
from scipy.io import loadmat

import crdask
from benchmarks.accuracy import from_files
from benchmarks.datasets import Labelled, data_folder, mnist
from benchmarks.tables import read_table
from crdask.arrays import Array, Floats

RATES = (0.01, 0.05)
KNOWN = (2, 3, 5, 10, 30)
# The threshold depends on a model's views and not on its candidates, so a quick one serves.
CANDIDATE = "ridge:kernel=rbf,rule=sum,eps=0.01"
TRAINING_SAMPLES = 120  # in all, but no fewer than the next number in a class
MIN_PER_CLASS = 10
TESTED_PER_CLASS = 20
DRAWN_CLASSES = 150  # known classes over all draws, so that fewer classes get more draws


def labelled(samples: Array, names: Array) -> Labelled:
    return Labelled(samples, np.unique(names, return_inverse=True)[1])


def table(name: str) -> Labelled:
    return read_table(data_folder() / f"uci/{name}.csv.gz")


def signals(name: str) -> Labelled:
    with np.load(data_folder() / f"signals/{name}.npz") as file:
        samples = np.vstack([file["X_train"], file["X_test"]])
        return labelled(samples, np.append(file["y_train"], file["y_test"]))


def faces() -> Labelled:
    file = loadmat(data_folder() / "matlab/yaleb_rows.mat")
    return labelled(file["fea"].reshape(-1, 32, 32), file["gnd"].ravel())


def digits() -> Labelled:
    samples, labels = mnist()[1]
    return Labelled(samples.reshape(-1, 28, 28), labels)


DATA: dict[str, Callable[[], Labelled]] = {
    "Pendigits": lambda: from_files("libsvm/pendigits.scale", "libsvm/pendigits.scale.t")[0],
    "Letter": lambda: table("letter"),
    "Vowel": lambda: table("vowel"),
    "Satimage": lambda: table("satimage"),
    "Vehicle": lambda: table("vehicle"),
    "CricketX": lambda: signals("CricketX"),
    "MNIST": digits,
    "Yale B": faces,
}


def one_draw(data: Labelled, n_known: int, seed: int) -> Floats:
    """Return, for each rate, the share of strangers accepted and of known samples identified."""
    random, per_class = np.random.RandomState(seed), max(TRAINING_SAMPLES // n_known, MIN_PER_CLASS)
    per_class = min(per_class, np.bincount(data.labels).min() - 5)
    labels = random.permutation(data.labels.max() + 1)[data.labels]
    by_class = [random.permutation(np.flatnonzero(labels == each)) for each in np.unique(labels)]
    train = np.concatenate([rows[:per_class] for rows in by_class[:n_known]])
    test = np.concatenate(
        [rows[per_class:][:TESTED_PER_CLASS] for rows in by_class[: n_known + 10]]
    )
    views = ["raw", "ranks" if data.samples.ndim == 2 else "hog"]
    model = crdask.CRBoostClassifier(CANDIDATE, views=views).fit(data.samples[train], labels[train])
    right, strangers = model.predict(data.samples[test]) == labels[test], labels[test] >= n_known
    accepted = [~model.rejected(data.samples[test], false_accept=rate) for rate in RATES]
    return np.array([(own[strangers].mean(), (own & right)[~strangers].mean()) for own in accepted])


def mean_shares(data: Labelled) -> dict[int, Floats]:
    """Return the mean of `one_draw` for each number of known classes that leaves a stranger."""
    return {
        n_known: np.mean([one_draw(data, n_known, n) for n in range(DRAWN_CLASSES // n_known)], 0)
        for n_known in KNOWN
        if n_known <= data.labels.max()
    }


def lines(found: dict[str, dict[int, Floats]], place: int) -> Iterator[str]:
    """Yield the table for the rate at this place in RATES."""
    yield f"| Asked for {RATES[place]:.0%} | {' | '.join(f'{n} known' for n in KNOWN)} |"
    yield "|---|" + "--:|" * len(KNOWN)
    means = {n: np.mean([own[n] for own in found.values() if n in own], axis=0) for n in KNOWN}
    for name, own in (found | {"**Mean**": means}).items():
        cells = ["{:.1%}, {:.0%}".format(*own[n][place]) if n in own else "" for n in KNOWN]
        yield f"| {name} | {' | '.join(cells)} |"


@click.command(help=__doc__)
def main() -> None:
    found = {name: mean_shares(read()) for name, read in DATA.items()}
    click.echo("\n\n".join("\n".join(lines(found, place)) for place in range(len(RATES))))


if __name__ == "__main__":
    main()
