"""How often the 95% interval covers the truth, in every design.

A study makes a data set, draws crdask's own splits of it, classifies, and takes crdask's interval.
The truth is the mean accuracy over all the studies of a design, and the needed width is 3.92 times
the standard deviation. Three small classifiers, from stable to unstable, stand in for the pool, so
that a design can have many studies.
"""

from collections.abc import Callable
from dataclasses import dataclass

import click
import numpy as np
import scipy

from benchmarks.harness import print_table
from crdask.combine.blend import balanced_over_splits, sample_weights
from crdask.combine.design import Design, Outcomes, WeightedSamples, strata_of
from crdask.splitting.recipe import SplitRecipe
from crdask.splitting.sample_index import SampleIndex
from crdask.splitting.splits import draw_split
from crdask.splitting.squares import square_units

N_STUDIES = 500
COVERAGE = (0.92, 0.99)
WIDEST = 1.4
WIDTH = 12
WINDOW = 5
GAP = WINDOW - 1


@dataclass(frozen=True)
class SimulatedData:
    """One study's samples, their labels and groups, and for a scene the pixels' positions."""

    samples: np.ndarray
    labels: np.ndarray
    units: np.ndarray
    positions: np.ndarray | None = None


def gaussians(sizes, distance=2.2, rows=1, row_share=0.0):
    """Return a maker of Gaussian classes with these numbers of subjects, each of `rows` rows.

    `row_share` is the share of the noise that differs between a subject's rows: 0 for repeats.
    """

    def make(random):
        labels = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
        units = np.repeat(np.arange(len(labels)), rows)
        shared = random.standard_normal((len(labels), WIDTH))[units]
        individual = random.standard_normal((len(units), WIDTH))
        noise = (1 - row_share) ** 0.5 * shared + row_share**0.5 * individual
        return SimulatedData(noise + distance * np.eye(WIDTH)[labels[units]], labels[units], units)

    return make


def scene(side=48, field=8, n_classes=3):
    """Return a maker of square fields of random classes, in smooth noise, seen through a window."""

    def make(random):
        fields = random.permutation((side // field) ** 2).reshape(side // field, -1) % n_classes
        labels = np.kron(fields, np.ones((field, field), int))
        noise = scipy.ndimage.gaussian_filter(
            random.standard_normal((side, side, WIDTH)), (1, 1, 0), mode="wrap"
        )
        cube = 3 * noise + 2.2 * np.eye(WIDTH)[labels]
        windows = scipy.ndimage.uniform_filter(cube, (WINDOW, WINDOW, 1))
        positions = np.indices((side, side)).reshape(2, -1).T
        return SimulatedData(
            windows.reshape(-1, WIDTH), labels.ravel(), np.arange(side**2), positions
        )

    return make


@dataclass(frozen=True)
class StudyDesign:
    """How a study makes and splits its data. The last `n_given` samples are a test file."""

    make: Callable
    recipe: SplitRecipe
    n_splits: int
    n_realizations: int = 1
    metric: str = "accuracy"
    n_given: int = 0


HOLDOUT = SplitRecipe()
FOLDS = SplitRecipe(folds=5)
SMALL = gaussians([32] * 3)
RARE = gaussians([93, 7])
SUBJECTS = gaussians([15] * 2, rows=8, row_share=0.4)
DESIGNS = {
    "1 split of 96": StudyDesign(SMALL, HOLDOUT, 1),
    "1 split of 900": StudyDesign(gaussians([300] * 3), HOLDOUT, 1),
    "2 splits of 96": StudyDesign(SMALL, HOLDOUT, 2),
    "5 splits of 96": StudyDesign(SMALL, HOLDOUT, 5),
    "5 splits of 96, no signal": StudyDesign(gaussians([48] * 2, 0), HOLDOUT, 5),
    "5 splits of 120, 12 classes": StudyDesign(gaussians([10] * 12, 3.5), HOLDOUT, 5),
    "20 splits of 96": StudyDesign(SMALL, HOLDOUT, 20),
    "5 folds of 96": StudyDesign(SMALL, FOLDS, 5),
    "5 folds of 96, easy": StudyDesign(gaussians([32] * 3, 3.2), FOLDS, 5),
    "5 folds of 96, no signal": StudyDesign(gaussians([48] * 2, 0), FOLDS, 5),
    "10 folds of 300": StudyDesign(gaussians([100] * 3), SplitRecipe(folds=10), 10),
    "5 folds of 96, 4 times": StudyDesign(SMALL, FOLDS, 20),
    "leave one out of 30": StudyDesign(gaussians([15] * 2, 1.8), SplitRecipe(folds=30), 30),
    "5 a class of 1,500, 10 splits": StudyDesign(gaussians([500] * 3), SplitRecipe(5), 10),
    "5 a class of 1,500, 5 splits": StudyDesign(gaussians([500] * 3), SplitRecipe(5), 5),
    "5 a class of 1,500, 3 splits": StudyDesign(gaussians([500] * 3), SplitRecipe(5), 3),
    "40 a class of 1,500, 5 splits": StudyDesign(gaussians([500] * 3), SplitRecipe(40), 5),
    "10 a class, a test file, 10 splits": StudyDesign(
        gaussians([300] * 3), SplitRecipe(10), 10, n_given=600
    ),
    "a test file of 150, 1 split": StudyDesign(gaussians([200] * 3), HOLDOUT, 1, n_given=150),
    "1 split, 10 Φ": StudyDesign(SMALL, HOLDOUT, 1, 10),
    "5 splits, 3 Φ": StudyDesign(SMALL, HOLDOUT, 5, 3),
    "5 splits, 10 Φ": StudyDesign(SMALL, HOLDOUT, 5, 10),
    "balanced, 7 rare in 100, 1 split": StudyDesign(RARE, HOLDOUT, 1, metric="balanced"),
    "balanced, 7 rare in 100, 5 splits": StudyDesign(RARE, HOLDOUT, 5, metric="balanced"),
    "balanced, 7 rare in 100, 5 folds": StudyDesign(RARE, FOLDS, 5, metric="balanced"),
    "balanced, classes of 6 to 100": StudyDesign(
        gaussians([100, 50, 25, 12, 6]), HOLDOUT, 5, metric="balanced"
    ),
    "every row 4 times, 1 split": StudyDesign(gaussians([32] * 3, rows=4), HOLDOUT, 1),
    "every row 4 times, 5 splits": StudyDesign(gaussians([32] * 3, rows=4), HOLDOUT, 5),
    "30 subjects, 5 splits": StudyDesign(SUBJECTS, HOLDOUT, 5),
    "30 subjects, 5 folds": StudyDesign(SUBJECTS, FOLDS, 5),
    "scene, 5 pixels a class, 10 splits": StudyDesign(scene(), SplitRecipe(5), 10),
    "scene, a tenth, 5 splits": StudyDesign(scene(), SplitRecipe(0.1), 5),
    "scene, regions apart, 5 splits": StudyDesign(scene(), SplitRecipe(30, gap=GAP), 5),
}


def predictions(train, labels, test):
    """Return labels (3, n_test), by nearest class mean, kernel ridge and nearest neighbour."""
    distance = scipy.spatial.distance.cdist
    members = np.eye(labels.max() + 1)[labels]
    members /= members.sum(axis=0)
    within = distance(train, train, "sqeuclidean")
    across = distance(test, train, "sqeuclidean")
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
class StudyResult:
    """A study's outcomes, with its accuracies in `table`: (n_classifiers, n_splits, n_Φ)."""

    design: Design
    table: np.ndarray
    outcomes: list[Outcomes]

    def accuracy(self, method):
        outcomes = [split.of_method(method) for split in self.outcomes]
        return self.design.accuracy(self.table[method], outcomes)

    def difference(self, method, rival):
        outcomes = [split.of_method(method, rival) for split in self.outcomes]
        return self.design.difference(self.table[method] - self.table[rival], outcomes)


def run_study(study: StudyDesign, seed: int) -> StudyResult:
    """Make one data set, classify each of its splits, and return what the intervals need."""
    random = np.random.RandomState(seed)
    data = study.make(random)
    labels = data.labels
    n_classes = labels.max() + 1
    counts = {"train": len(labels) - study.n_given, "validation": 0, "test": study.n_given}
    names = tuple(map(str, range(n_classes)))
    sample_index = SampleIndex(
        labels, data.units, names, n_classes, counts, positions=data.positions
    )
    splits = [
        draw_split(sample_index, study.recipe, seed, index) for index in range(study.n_splits)
    ]
    rows = [(split.rows("train"), split.rows("test")) for split in splits]
    features = [data.samples]
    if study.n_realizations > 1:
        features = data.samples @ random.standard_normal((study.n_realizations, WIDTH, WIDTH - 3))

    units = data.units if data.positions is None else square_units(data.positions, labels, GAP)
    sizes = np.array([np.bincount(labels[test], minlength=n_classes) for _, test in rows])
    weights = np.ones(sizes.shape) / sizes.sum(axis=1, keepdims=True)
    strata = np.zeros(n_classes, int)
    if study.metric == "balanced":
        weights = balanced_over_splits(sizes)
        strata = strata_of(np.bincount(labels))

    tested, trained, table, outcomes = [], [], [], []
    for (train, test), by_label in zip(rows, weights, strict=True):
        tested.append(WeightedSamples(units[test], by_label[labels[test]], strata[labels[test]]))
        trained.append(WeightedSamples(units[train], sample_weights(labels[train], study.metric)))
        right = [predictions(x[train], labels[train], x[test]) == labels[test] for x in features]
        table.append(np.array(right) @ tested[-1].weights)
        outcomes.append(Outcomes.of(np.mean(right, axis=0), tested[-1], strata.max() + 1))
    design = Design.of(lambda: tested, trained, strata.max() + 1)
    return StudyResult(design, np.transpose(table, (2, 0, 1)), outcomes)


def coverage_and_width(estimates) -> tuple[float, float]:
    """Return the share of intervals that hold the truth, and their mean width over that needed."""
    means = np.array([estimate.mean for estimate in estimates])
    low, high = np.array([estimate.interval() for estimate in estimates]).T
    covered = (low <= means.mean()) & (means.mean() <= high)
    return covered.mean(), np.mean(high - low) / (3.92 * means.std(ddof=1))


def row(name: str, n_studies: int) -> list[str]:
    results = [run_study(DESIGNS[name], seed) for seed in range(n_studies)]
    cells = [name]
    for method in range(len(CLASSIFIERS)):
        coverage, width = coverage_and_width([result.accuracy(method) for result in results])
        is_off = width > WIDEST or not COVERAGE[0] <= round(coverage, 2) <= COVERAGE[1]
        cells.append(f"{coverage:.0%}, {width:.2f}x{' *' if is_off else ''}")
    coverage, width = coverage_and_width([result.difference(1, 2) for result in results])
    return [*cells, f"{coverage:.0%}, {width:.2f}x"]


@click.command(help=__doc__)
@click.option("--studies", default=N_STUDIES, show_default=True)
def main(studies: int) -> None:
    columns = ["Design", *map(str.capitalize, CLASSIFIERS), "Ridge less neighbour"]
    print_table(columns, (row(name, studies) for name in DESIGNS))
    click.echo(
        f"Coverage, and width over the needed width, in {studies} studies. A star marks "
        f"coverage outside {COVERAGE[0]:.0%} to {COVERAGE[1]:.0%}, or a width over {WIDEST}x.\n"
    )
