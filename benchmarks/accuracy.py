"""The default model beside a tuned SVM. Nothing is timed, so the cases share the cores."""

import sys
import tempfile
from collections.abc import Callable, Iterator

import numpy as np
from joblib import Parallel, delayed
from scipy.spatial.distance import pdist
from sklearn.datasets import load_breast_cancer, load_digits, load_wine, make_classification
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import SVC

import crdask
from benchmarks.datasets import Labelled, data_folder, first_per_class, mnist, yale_b
from crdask.arrays import Floats, Ints
from crdask.readers import read_dataset
from crdask.readers.options import ReadOptions

SEEDS = range(5)
Pair = tuple[Labelled, Labelled]


def tuned_svm(features: Floats, balanced: bool = False, n_jobs: int | None = None) -> GridSearchCV:
    median = np.median(pdist(features, "sqeuclidean"))
    grid = {"C": [1, 10, 100, 1000], "gamma": np.array([0.03, 0.1, 0.3, 1, 3]) / median}
    svm = SVC(class_weight="balanced" if balanced else None)
    scoring = "balanced_accuracy" if balanced else None
    return GridSearchCV(svm, grid, cv=5, scoring=scoring, n_jobs=n_jobs)


def from_files(train: str, test: str | None = None) -> Pair:
    folder = data_folder()
    dataset = read_dataset(str(folder / train), None, test and str(folder / test), ReadOptions())
    names = np.unique(dataset.train.labels)
    first, second = (
        Labelled(part.values[:], np.searchsorted(names, part.labels))
        for part in (dataset.train, dataset.test)
    )
    return first, second


def take(data: Labelled, rows: Ints) -> Labelled:
    return Labelled(data.samples[rows], data.labels[rows])


def drawn(train: Labelled, test: Labelled | None, per_class: int, seed: int) -> Pair:
    """A random training set, and the test set or else the samples that are left."""
    order = np.random.RandomState(seed).permutation(len(train.labels))
    rows = order[first_per_class(train.labels[order], per_class)]
    return take(train, rows), test or take(train, np.setdiff1d(order, rows))


def unit_features(pair: Pair, projection: str | None, dim: int | None, seed: int) -> Pair:
    samples = pair[0].samples
    if projection == "PCA":
        phi = np.linalg.svd(samples.astype(float), full_matrices=False)[2][:dim].T
    elif projection == "Gaussian":
        phi = np.random.RandomState(1000 + seed).standard_normal((samples.shape[1], dim))
    else:
        phi = np.eye(samples.shape[1])
    first, second = (Labelled(normalize(part.samples @ phi), part.labels) for part in pair)
    return first, second


CASES: list[
    tuple[str, Callable[[], tuple[Labelled, Labelled | None]], int, str | None, int | None]
] = [
    ("MNIST", mnist, 100, "Gaussian", 80),
    ("MNIST", mnist, 100, "PCA", 80),
    ("Yale B", lambda: (yale_b(), None), 30, "Gaussian", 100),
    ("USPS", lambda: from_files("usps.h5"), 100, "Gaussian", 80),
    (
        "pendigits",
        lambda: from_files("libsvm/pendigits.scale", "libsvm/pendigits.scale.t"),
        100,
        None,
        None,
    ),
    ("DNA", lambda: from_files("libsvm/dna.scale", "libsvm/dna.scale.t"), 300, "PCA", 80),
    ("digits", lambda: (Labelled(*load_digits(return_X_y=True)), None), 50, "Gaussian", 32),
]


def calibration_error(probabilities: Floats, labels: Ints, n_bins: int = 15) -> float:
    """The expected calibration error of the most likely class, over bins of equal width."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    bins = np.minimum((confidence * n_bins).astype(int), n_bins - 1)
    return float(np.abs(np.bincount(bins, right - confidence)).sum() / len(labels))


def contest(train: Labelled, test: Labelled) -> list[float]:
    """The default, the SVM, the candidate that validation picks, and the calibration error."""
    model = crdask.CRBoostClassifier().fit(*train)
    probabilities = model.predict_proba(test.samples)
    best = model.candidates_[model.validation_accuracy_.argmax()]
    single = crdask.residuals(*train, test.samples, best)[:, 0].argmin(axis=1)
    assert model.scale_ == "unit"  # so the features are the same for all three
    return [
        np.mean(probabilities.argmax(axis=1) == test.labels),
        tuned_svm(train.samples).fit(*train).score(*test),
        np.mean(single == test.labels),
        calibration_error(probabilities, test.labels),
    ]


def over_seeds(work: Callable[..., list[float]], pairs: Iterator[Pair]) -> Floats:
    """The mean of each figure, in percent."""
    return 100 * np.mean(Parallel(-1)(delayed(work)(*pair) for pair in pairs), axis=0)


def line(name: str, *figures: float | str) -> None:
    cells = (cell if isinstance(cell, str) else f"{cell:.2f}" for cell in figures)
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def heading(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}")


def features() -> None:
    heading("Data", "Default", "Tuned SVM", "Lead", "Best candidate", "Calibration error")
    found = []
    for name, load, per_class, projection, dim in CASES:
        data = load()
        pairs = (unit_features(drawn(*data, per_class, s), projection, dim, s) for s in SEEDS)
        ours, svm, single, error = over_seeds(contest, pairs)
        found.append([ours, svm, ours - svm, single, error])
        line(
            f"{name}, {per_class} per class" + (f", {projection} {dim}" if dim else ""), *found[-1]
        )
    line("Mean", *np.mean(found, axis=0))


def wide_table() -> tuple[Floats, Ints]:
    """Made data: 400 rows of 3,000 columns, whose scales span four powers of ten."""
    samples, labels = make_classification(
        400, 3000, n_informative=20, n_redundant=100, random_state=1
    )
    return samples * np.logspace(-2, 2, 3000), labels


def table_contest(train: Labelled, test: Labelled) -> list[float]:
    scaler = StandardScaler().fit(train.samples)
    standard = scaler.transform(train.samples)
    svm = tuned_svm(standard).fit(standard, train.labels)
    with tempfile.TemporaryDirectory() as out:
        run = crdask.sweep(
            train=tuple(train), test=tuple(test), out=out, report=False, quiet=True, workers=1
        )
    return [
        crdask.CRBoostClassifier().fit(*train).score(*test),
        run.summary["chosen"]["test"],
        svm.score(scaler.transform(test.samples), test.labels),
    ]


def tables() -> None:
    heading("Raw table", "Estimator", "Sweep's choice", "Standardised, tuned SVM")
    loaded = {
        "wine": (load_wine(return_X_y=True), 0.7),
        "breast cancer": (load_breast_cancer(return_X_y=True), 0.7),
        "made, 120 training rows of 3,000 columns": (wide_table(), 0.3),
    }
    for name, ((samples, labels), share) in loaded.items():
        data, rows = Labelled(samples, labels), np.arange(len(labels))
        splits = (
            train_test_split(rows, train_size=share, stratify=labels, random_state=s)
            for s in range(10)
        )
        line(name, *over_seeds(table_contest, ((take(data, a), take(data, b)) for a, b in splits)))


def rare_contest(train: Labelled, test: Labelled) -> list[float]:
    models = [crdask.CRBoostClassifier(metric=metric) for metric in ("accuracy", "balanced")]
    predictions = [model.fit(*train).predict(test.samples) for model in models]
    for prepare in (normalize, StandardScaler().fit(train.samples).transform):
        svm = tuned_svm(prepare(train.samples), balanced=True).fit(
            prepare(train.samples), train.labels
        )
        predictions.append(svm.predict(prepare(test.samples)))
    return [balanced_accuracy_score(test.labels, each) for each in predictions]


def rare() -> None:
    """BreastMNIST with its smaller class cut to a tenth of the larger, for training."""
    heading(
        "Balanced accuracy",
        "Default",
        "`metric=balanced`",
        "Weighted SVM, unit length",
        "Weighted SVM, standardised",
    )
    train, test = from_files("breastmnist.npz")
    few, many = sorted((np.flatnonzero(train.labels == label) for label in (0, 1)), key=len)
    cuts = (
        np.random.RandomState(s).choice(few, round(len(many) / 10), replace=False)
        for s in range(10)
    )
    line(
        "BreastMNIST, 10:1",
        *over_seeds(rare_contest, ((take(train, np.union1d(many, c)), test) for c in cuts)),
    )


def occlusion_contest(train: Labelled, test: Labelled) -> list[float]:
    scores = crdask.residuals(*train, test.samples, ["lasso", "robust-src"])
    return list(np.mean(test.labels == scores.argmin(axis=2).T, axis=1))


def corruption() -> None:
    """Yale B at 24x21; 30% of each test image's pixels are replaced by uniform noise."""
    heading("Yale B, 24x21", "`lasso`", "`robust-src`")
    images, labels = yale_b()
    faces = Labelled(
        images.reshape(-1, 24, 8, 21, 8).mean(axis=(2, 4)).reshape(len(labels), -1), labels
    )

    def corrupted(seed: int, share: float) -> Pair:
        random, (train, test) = np.random.RandomState(seed), drawn(faces, None, 30, seed)
        test = take(test, random.permutation(len(test.labels))[:250])
        hit = random.uniform(size=test.samples.shape).argsort(axis=1) < share * 504
        noisy = np.where(hit, random.uniform(0, 255, hit.shape), test.samples)
        return unit_features((train, Labelled(noisy, test.labels)), None, None, seed)

    for share in (0, 0.3):
        line(
            f"{share:.0%} of pixels corrupted",
            *over_seeds(occlusion_contest, (corrupted(s, share) for s in range(2))),
        )


PARTS = {part.__name__: part for part in (features, tables, rare, corruption)}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or PARTS:
        PARTS[chosen]()
