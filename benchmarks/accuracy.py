"""The default model beside a tuned SVM. Nothing is timed, so the cases share the cores."""

from collections.abc import Callable, Iterable, Iterator

import click
import numpy as np
from joblib import Parallel, delayed
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler, normalize

import crdask
from benchmarks import datasets
from benchmarks.datasets import Labelled, TrainAndTest, draw_training, read_files, unit_features
from benchmarks.harness import calibration_error, print_table, scratch_folder
from benchmarks.peers import tuned_svm
from crdask.arrays import Floats

SEEDS = range(5)
# The name, the loader, the training samples of each class, the projection and its dimension.
CASES = [
    ("MNIST", datasets.mnist, 100, "Gaussian", 80),
    ("MNIST", datasets.mnist, 100, "PCA", 80),
    ("Yale B", lambda: (datasets.yale_b(), None), 30, "Gaussian", 100),
    ("USPS", lambda: read_files("usps.h5"), 100, "Gaussian", 80),
    ("pendigits", datasets.pendigits, 100, None, None),
    ("DNA", lambda: read_files("libsvm/dna.scale", "libsvm/dna.scale.t"), 300, "PCA", 80),
    ("digits", lambda: (datasets.small_digits(), None), 50, "Gaussian", 32),
]


def mean_percentages(contest: Callable[..., list[float]], pairs: Iterable[TrainAndTest]) -> Floats:
    """Run a contest on each pair of sets, and return the mean of each figure, in percent."""
    return 100 * np.mean(Parallel(-1)(delayed(contest)(*pair) for pair in pairs), axis=0)


def row(name: str, figures: Iterable[float]) -> list[str]:
    return [name, *(f"{figure:.2f}" for figure in figures)]


def feature_contest(train: Labelled, test: Labelled) -> list[float]:
    """Return three accuracies, and the default's calibration error.

    They are those of the default, of the SVM, and of the candidate that validation picks.
    """
    model = crdask.CRBoostClassifier().fit(*train)
    probabilities = model.predict_proba(test.samples)
    best = model.candidates_[model.validation_accuracy_.argmax()]
    by_best = crdask.residuals(*train, test.samples, best)[:, 0].argmin(axis=1)
    assert model.scale_ == "unit"  # so the features are the same for all three
    return [
        np.mean(probabilities.argmax(axis=1) == test.labels),
        tuned_svm(train.samples).fit(*train).score(*test),
        np.mean(by_best == test.labels),
        calibration_error(probabilities, test.labels),
    ]


def feature_rows() -> Iterator[list[str]]:
    all_figures = []
    for name, load, per_class, projection, dim in CASES:
        data = load()
        pairs = (
            unit_features(draw_training(*data, per_class, seed), projection, dim, seed)
            for seed in SEEDS
        )
        ours, svm, best_candidate, error = mean_percentages(feature_contest, pairs)
        all_figures.append([ours, svm, ours - svm, best_candidate, error])
        title = f"{name}, {per_class} per class"
        if dim:
            title += f", {projection} {dim}"
        yield row(title, all_figures[-1])
    yield row("Mean", np.mean(all_figures, axis=0))


def features() -> None:
    """Compare on unit-length features, which are the same for both sides."""
    columns = ["Data", "Default", "Tuned SVM", "Lead", "Best candidate", "Calibration error"]
    print_table(columns, feature_rows())


def table_contest(train: Labelled, test: Labelled) -> list[float]:
    """Return the accuracies of the estimator, of a sweep's choice and of a standardised SVM."""
    scaler = StandardScaler().fit(train.samples)
    standard = scaler.transform(train.samples)
    svm = tuned_svm(standard).fit(standard, train.labels)
    with scratch_folder() as out:
        run = crdask.sweep(
            train=tuple(train), test=tuple(test), out=out, report=False, quiet=True, workers=1
        )
    return [
        crdask.CRBoostClassifier().fit(*train).score(*test),
        run.summary["chosen"]["test"],
        svm.score(scaler.transform(test.samples), test.labels),
    ]


def table_row(name: str, table: Labelled, train_share: float) -> list[str]:
    rows = np.arange(len(table.labels))
    splits = (
        train_test_split(rows, train_size=train_share, stratify=table.labels, random_state=seed)
        for seed in range(10)
    )
    pairs = ((table.take(train), table.take(test)) for train, test in splits)
    return row(name, mean_percentages(table_contest, pairs))


def tables() -> None:
    """Compare on raw tables, whose columns have very different scales."""
    cases = [
        ("wine", Labelled(*load_wine(return_X_y=True)), 0.7),
        ("breast cancer", Labelled(*load_breast_cancer(return_X_y=True)), 0.7),
        ("made, 120 training rows of 3,000 columns", datasets.wide_table(), 0.3),
    ]
    columns = ["Raw table", "Estimator", "Sweep's choice", "Standardised, tuned SVM"]
    print_table(columns, (table_row(*case) for case in cases))


def rare_contest(train: Labelled, test: Labelled) -> list[float]:
    """Return the balanced accuracies of the default under each metric, and of two weighted SVMs."""
    models = [crdask.CRBoostClassifier(metric=metric) for metric in ("accuracy", "balanced")]
    predictions = [model.fit(*train).predict(test.samples) for model in models]
    for scale in (normalize, StandardScaler().fit(train.samples).transform):
        scaled = scale(train.samples)
        svm = tuned_svm(scaled, balanced=True).fit(scaled, train.labels)
        predictions.append(svm.predict(scale(test.samples)))
    return [balanced_accuracy_score(test.labels, predicted) for predicted in predictions]


def rare() -> None:
    """Compare on BreastMNIST, with its smaller class cut to a tenth of the larger for training."""
    train, test = read_files("breastmnist.npz")
    few, many = sorted((np.flatnonzero(train.labels == label) for label in (0, 1)), key=len)
    pairs = []
    for seed in range(10):
        kept = np.random.RandomState(seed).choice(few, round(len(many) / 10), replace=False)
        pairs.append((train.take(np.union1d(many, kept)), test))
    columns = [
        "Balanced accuracy",
        "Default",
        "`metric=balanced`",
        "Weighted SVM, unit length",
        "Weighted SVM, standardised",
    ]
    print_table(columns, [row("BreastMNIST, 10:1", mean_percentages(rare_contest, pairs))])


PARTS = {part.__name__: part for part in (features, tables, rare)}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts: tuple[str, ...]) -> None:
    for name in parts or PARTS:
        PARTS[name]()
