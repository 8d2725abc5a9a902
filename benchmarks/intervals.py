"""How often the 95% interval covers the truth, in every design: python -m benchmarks.intervals

A study makes a data set, draws crdask's own splits of it, classifies, and takes crdask's interval.
The truth is the mean accuracy over all the studies of a design, and the needed width is 3.92 times
the standard deviation. Three small classifiers, from stable to unstable, stand in for the pool, so
that a design can have many studies.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import click
import numpy as np
import scipy

from crdask.combine.blend import balanced_over_splits, sample_weights
from crdask.combine.design import Design, Outcomes, WeightedSamples, strata_of
from crdask.splitting.sample_index import SampleIndex
from crdask.splitting.splits import SplitRecipe, draw_split
from crdask.splitting.squares import square_units

N_STUDIES = 500
COVERAGE = (0.92, 0.99)
WIDEST = 1.4
WIDTH = 12
WINDOW = 5
GAP = WINDOW - 1


@dataclass(frozen=True)
class Data:
    samples: np.ndarray
    labels: np.ndarray
    units: np.ndarray
    positions: np.ndarray | None = None


def gaussians(sizes, distance=2.2, rows=1, own_share=0.0):
    """Classes of these numbers of subjects, each with `rows` rows.

    `own_share` is the share of the noise that differs between a subject's rows: 0 for repeats.
    """

    def make(random):
        labels = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
        units = np.repeat(np.arange(len(labels)), rows)
        shared = random.standard_normal((len(labels), WIDTH))[units]
        own = random.standard_normal((len(units), WIDTH))
        noise = (1 - own_share) ** 0.5 * shared + own_share**0.5 * own
        return Data(noise + distance * np.eye(WIDTH)[labels[units]], labels[units], units)

    return make


def scene(side=48, field=8, n_classes=3):
    """Square fields of random classes, in smooth noise, seen through a window."""

    def make(random):
        fields = random.permutation((side // field) ** 2).reshape(side // field, -1) % n_classes
        labels = np.kron(fields, np.ones((field, field), int))
        noise = scipy.ndimage.gaussian_filter(
            random.standard_normal((side, side, WIDTH)), (1, 1, 0), mode="wrap"
        )
        cube = 3 * noise + 2.2 * np.eye(WIDTH)[labels]
        windows = scipy.ndimage.uniform_filter(cube, (WINDOW, WINDOW, 1))
        places = np.indices((side, side)).reshape(2, -1).T
        return Data(windows.reshape(-1, WIDTH), labels.ravel(), np.arange(side**2), places)

    return make


@dataclass(frozen=True)
class Study:
    """`n_given` samples at the end of the data are a test file."""

    make: Callable
    recipe: SplitRecipe
    n_splits: int
    n_realizations: int = 1
    metric: str = "accuracy"
    n_given: int = 0


HOLDOUT, FOLDS = SplitRecipe(), SplitRecipe(folds=5)
SMALL, RARE = gaussians([32] * 3), gaussians([93, 7])
SUBJECTS = gaussians([15] * 2, rows=8, own_share=0.4)
DESIGNS = {
    "1 split of 96": Study(SMALL, HOLDOUT, 1),
    "1 split of 900": Study(gaussians([300] * 3), HOLDOUT, 1),
    "2 splits of 96": Study(SMALL, HOLDOUT, 2),
    "5 splits of 96": Study(SMALL, HOLDOUT, 5),
    "5 splits of 96, no signal": Study(gaussians([48] * 2, 0), HOLDOUT, 5),
    "5 splits of 120, 12 classes": Study(gaussians([10] * 12, 3.5), HOLDOUT, 5),
    "20 splits of 96": Study(SMALL, HOLDOUT, 20),
    "5 folds of 96": Study(SMALL, FOLDS, 5),
    "5 folds of 96, easy": Study(gaussians([32] * 3, 3.2), FOLDS, 5),
    "5 folds of 96, no signal": Study(gaussians([48] * 2, 0), FOLDS, 5),
    "10 folds of 300": Study(gaussians([100] * 3), SplitRecipe(folds=10), 10),
    "5 folds of 96, 4 times": Study(SMALL, FOLDS, 20),
    "leave one out of 30": Study(gaussians([15] * 2, 1.8), SplitRecipe(folds=30), 30),
    "5 a class of 1,500, 10 splits": Study(gaussians([500] * 3), SplitRecipe(5), 10),
    "5 a class of 1,500, 5 splits": Study(gaussians([500] * 3), SplitRecipe(5), 5),
    "5 a class of 1,500, 3 splits": Study(gaussians([500] * 3), SplitRecipe(5), 3),
    "40 a class of 1,500, 5 splits": Study(gaussians([500] * 3), SplitRecipe(40), 5),
    "10 a class, a test file, 10 splits": Study(
        gaussians([300] * 3), SplitRecipe(10), 10, n_given=600
    ),
    "a test file of 150, 1 split": Study(gaussians([200] * 3), HOLDOUT, 1, n_given=150),
    "1 split, 10 Φ": Study(SMALL, HOLDOUT, 1, 10),
    "5 splits, 3 Φ": Study(SMALL, HOLDOUT, 5, 3),
    "5 splits, 10 Φ": Study(SMALL, HOLDOUT, 5, 10),
    "balanced, 7 rare in 100, 1 split": Study(RARE, HOLDOUT, 1, metric="balanced"),
    "balanced, 7 rare in 100, 5 splits": Study(RARE, HOLDOUT, 5, metric="balanced"),
    "balanced, 7 rare in 100, 5 folds": Study(RARE, FOLDS, 5, metric="balanced"),
    "balanced, classes of 6 to 100": Study(
        gaussians([100, 50, 25, 12, 6]), HOLDOUT, 5, metric="balanced"
    ),
    "every row 4 times, 1 split": Study(gaussians([32] * 3, rows=4), HOLDOUT, 1),
    "every row 4 times, 5 splits": Study(gaussians([32] * 3, rows=4), HOLDOUT, 5),
    "30 subjects, 5 splits": Study(SUBJECTS, HOLDOUT, 5),
    "30 subjects, 5 folds": Study(SUBJECTS, FOLDS, 5),
    "scene, 5 pixels a class, 10 splits": Study(scene(), SplitRecipe(5), 10),
    "scene, a tenth, 5 splits": Study(scene(), SplitRecipe(0.1), 5),
    "scene, regions apart, 5 splits": Study(scene(), SplitRecipe(30, gap=GAP), 5),
}


def predictions(train, labels, test):
    """(3, n_test): by nearest class mean, by kernel ridge regression and by nearest neighbour."""
    distance = scipy.spatial.distance.cdist
    members = np.eye(labels.max() + 1)[labels]
    members /= members.sum(axis=0)
    within, across = distance(train, train, "sqeuclidean"), distance(test, train, "sqeuclidean")
    kernel = np.exp(-within / within.mean()) + np.eye(len(train))
    ridge = np.exp(-across / within.mean()) @ np.linalg.solve(kernel, members)
    return np.array(
        [
            distance(test, members.T @ train).argmin(axis=1),
            ridge.argmax(axis=1),
            labels[across.argmin(axis=1)],
        ]
    )


CLASSIFIERS = ("nearest mean", "kernel ridge", "nearest neighbour")


@dataclass(frozen=True)
class Result:
    """`table` is (n_classifiers, n_splits, n_realizations)."""

    design: Design
    table: np.ndarray
    outcomes: list[Outcomes]

    def accuracy(self, method):
        own = [each.of_method(method) for each in self.outcomes]
        return self.design.accuracy(self.table[method], own)

    def difference(self, method, rival):
        own = [each.of_method(method, rival) for each in self.outcomes]
        return self.design.difference(self.table[method] - self.table[rival], own)


def run_study(study: Study, seed: int) -> Result:
    random = np.random.RandomState(seed)
    data = study.make(random)
    labels, n_classes = data.labels, data.labels.max() + 1
    counts = {"train": len(labels) - study.n_given, "validation": 0, "test": study.n_given}
    names = tuple(map(str, range(n_classes)))
    sample_index = SampleIndex(
        labels, data.units, names, n_classes, counts, positions=data.positions
    )
    splits = [draw_split(sample_index, study.recipe, seed, each) for each in range(study.n_splits)]
    rows = [(split.rows("train"), split.rows("test")) for split in splits]
    features = [data.samples]
    if study.n_realizations > 1:
        features = data.samples @ random.standard_normal((study.n_realizations, WIDTH, WIDTH - 3))

    units = data.units if data.positions is None else square_units(data.positions, labels, GAP)
    sizes = np.array([np.bincount(labels[test], minlength=n_classes) for _, test in rows])
    weights = np.ones(sizes.shape) / sizes.sum(axis=1, keepdims=True)
    strata = np.zeros(n_classes, int)
    if study.metric == "balanced":
        weights, strata = balanced_over_splits(sizes), strata_of(np.bincount(labels))

    tested, trained, table, outcomes = [], [], [], []
    for (train, test), by_label in zip(rows, weights, strict=True):
        tested.append(WeightedSamples(units[test], by_label[labels[test]], strata[labels[test]]))
        trained.append(WeightedSamples(units[train], sample_weights(labels[train], study.metric)))
        right = [predictions(x[train], labels[train], x[test]) == labels[test] for x in features]
        table.append(np.array(right) @ tested[-1].weights)
        outcomes.append(Outcomes.of(np.mean(right, axis=0), tested[-1], strata.max() + 1))
    design = Design.of(lambda: tested, trained, strata.max() + 1)
    return Result(design, np.transpose(table, (2, 0, 1)), outcomes)


def coverage_and_width(estimates) -> tuple[float, float]:
    """The share of intervals that hold the truth, and their mean width over the needed one."""
    means = np.array([each.mean for each in estimates])
    low, high = np.array([each.interval() for each in estimates]).T
    covered = (low <= means.mean()) & (means.mean() <= high)
    return covered.mean(), np.mean(high - low) / (3.92 * means.std(ddof=1))


def row(name: str, results: list[Result]) -> str:
    cells = [name]
    for method in range(len(CLASSIFIERS)):
        coverage, width = coverage_and_width([each.accuracy(method) for each in results])
        missed = width > WIDEST or not COVERAGE[0] <= round(coverage, 2) <= COVERAGE[1]
        cells.append(f"{coverage:.0%}, {width:.2f}x{' *' if missed else ''}")
    coverage, width = coverage_and_width([each.difference(1, 2) for each in results])
    return f"| {' | '.join(cells)} | {coverage:.0%}, {width:.2f}x |"


def lines(n_studies: int) -> Iterator[str]:
    yield f"| Design | {' | '.join(map(str.capitalize, CLASSIFIERS))} | Ridge less neighbour |"
    yield "|---|--:|--:|--:|--:|"
    for name, study in DESIGNS.items():
        yield row(name, [run_study(study, seed) for seed in range(n_studies)])
    yield (
        f"\nCoverage, and width over the needed width, in {n_studies} studies. A star marks "
        f"coverage outside {COVERAGE[0]:.0%} to {COVERAGE[1]:.0%}, or a width over {WIDEST}x."
    )


def report() -> str:
    return "\n".join(lines(N_STUDIES))


@click.command(help=__doc__)
@click.option("--studies", default=N_STUDIES, show_default=True)
def main(studies: int) -> None:
    for line in lines(studies):
        click.echo(line)


if __name__ == "__main__":
    main()
