"""What crdask is compared with: other libraries' classifiers and solvers, and plain NumPy.

Every SVM here has an RBF kernel whose width is searched relative to the median squared distance.
They differ in what else they search, to suit their data.

A solver comes in every mode that might be its fastest. A mode takes atoms (n, d) and queries
(q, d), and returns codes (q, n).
"""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.decomposition import sparse_encode
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import SVC

from benchmarks.datasets import Labelled, first_per_class
from benchmarks.harness import cpu_field
from crdask.arrays import Array, Bools, Floats, Ints
from crdask.inspection.open_set_threshold import threshold

Coder = Callable[[Floats, Floats], Any]
Modes = dict[str, Coder]


# Classifiers


def random_forest() -> RandomForestClassifier:
    return RandomForestClassifier(300, random_state=0)


def gradient_boosting() -> HistGradientBoostingClassifier:
    return HistGradientBoostingClassifier(random_state=0)


def logistic_regression() -> Pipeline:
    return make_pipeline(StandardScaler(), LogisticRegressionCV(max_iter=2000))


def multirocket_hydra():
    """Return aeon's MultiRocket with Hydra, a classifier of signals, on one core."""
    classifiers = import_module("aeon.classification.convolution_based")
    return classifiers.MultiRocketHydraClassifier(n_jobs=1, random_state=0)


def untuned_svm() -> SVC:
    """Return an SVM for training sets that are too large for a search."""
    return SVC(C=10)


def tuned_svm(features: Floats, balanced: bool = False, n_jobs: int | None = None) -> GridSearchCV:
    """Return an unfitted five-fold search over an SVM's cost and width, for these features."""
    median = np.median(pdist(features, "sqeuclidean"))
    grid = {"C": [1, 10, 100, 1000], "gamma": np.array([0.03, 0.1, 0.3, 1, 3]) / median}
    svm = SVC(class_weight="balanced" if balanced else None)
    scoring = "balanced_accuracy" if balanced else None
    return GridSearchCV(svm, grid, cv=5, scoring=scoring, n_jobs=n_jobs)


def wide_svm_accuracy(train: Labelled, test: Labelled) -> float:
    """Return the test accuracy of `tuned_svm`, with the scaling chosen by cross-validation too."""
    searches = []
    for scale in (normalize, StandardScaler().fit(train.samples).transform):
        atoms, queries = _span_coordinates(scale(train.samples), scale(test.samples))
        searches.append((tuned_svm(atoms, n_jobs=2).fit(atoms, train.labels), queries))
    search, queries = max(searches, key=lambda pair: pair[0].best_score_)
    return float(search.score(queries, test.labels))


def _span_coordinates(atoms: Floats, queries: Floats) -> tuple[Floats, Floats]:
    """Return coordinates in the atoms' span, with the distance from it as a last column.

    They keep every distance to an atom, and make a search quick on wide features.
    """
    values, vectors = np.linalg.eigh(atoms @ atoms.T)
    keep = values > 1e-9 * values[-1]
    basis = atoms.T @ (vectors[:, keep] / np.sqrt(values[keep]))
    inside = queries @ basis
    outside = np.sqrt(np.maximum((queries**2).sum(1) - (inside**2).sum(1), 0))
    return np.column_stack([atoms @ basis, np.zeros(len(atoms))]), np.column_stack(
        [inside, outside]
    )


def table_svm_labels(train: Labelled, queries: Array) -> Ints:
    """Return the queries' labels from an SVM whose cost, width and scaling are searched."""
    searches = (
        (GridSearchCV(SVC(kernel="precomputed"), {"C": [1, 10, 100]}).fit(gram, train.labels), new)
        for gram, new in _table_kernels(train.samples, queries)
    )
    search, query_kernel = max(searches, key=lambda pair: pair[0].best_score_)
    return search.predict(query_kernel)


def _table_kernels(samples: Array, queries: Array) -> Iterator[tuple[Floats, Floats]]:
    """Yield the samples' and the queries' kernels at several widths, standardised and not."""
    for scaler in (StandardScaler().fit(samples), StandardScaler(with_std=False).fit(samples)):
        atoms = scaler.transform(samples)
        among = euclidean_distances(atoms, squared=True)
        across = euclidean_distances(scaler.transform(queries), atoms, squared=True)
        for gamma in np.array([0.03, 0.1, 0.3, 1, 3, 10]) / np.median(among):
            yield np.exp(-gamma * among), np.exp(-gamma * across)


def open_set_svm(
    views: list[tuple[Array, bool]], train: Ints, labels: Ints, test: Ints, false_accept: float
) -> tuple[Ints, Bools]:
    """Return the test rows' labels, and which are rejected, under crdask's rule for a threshold.

    `views` holds all the samples' features in each view, and whether to standardise them. `labels`
    are those of the rows `train`. The SVM sets one class against the rest, under the mean of the
    views' RBF kernels. Its width and its score are those that identify most in five folds, each at
    its own threshold.
    """
    distances = np.array([_relative_distances(*view, train) for view in views])
    choices = []
    for gamma in (0.1, 0.3, 1, 3):
        kernel = np.exp(-gamma * distances).mean(axis=0)
        gram = kernel[train]
        predicted, known_scores = _held_out_scores(gram, labels, np.arange(len(labels)) % 5)
        _, stranger_scores = _held_out_scores(gram, labels, folds=labels)
        for column, strangers in enumerate(stranger_scores.T):
            known = known_scores[:, column]
            least = threshold(strangers, labels, known, false_accept)
            identified = np.mean((predicted == labels) & (known > least))
            choices.append((identified, kernel, column, least))
    _, kernel, column, least = max(choices, key=lambda choice: choice[0])
    predicted, scores = _one_against_rest(kernel[train], labels, kernel[test])
    return predicted, scores[:, column] <= least


def _relative_distances(features: Array, standardise: bool, train: Ints) -> Floats:
    """Return the squared distances to the training rows, over their median among those rows."""
    scale = StandardScaler().fit(features[train]).transform if standardise else normalize
    scaled = scale(features)
    distances = euclidean_distances(scaled, scaled[train], squared=True)
    return distances / np.median(distances[train])


def _one_against_rest(gram: Floats, labels: Ints, query_kernel: Floats) -> tuple[Ints, Floats]:
    """Return the labels, and (n_queries, 2): the winning value and its lead over the next."""
    svm = OneVsRestClassifier(SVC(kernel="precomputed", C=100)).fit(gram, labels)
    values = svm.decision_function(query_kernel)
    if values.ndim == 1:
        values = np.column_stack([-values, values])
    second, best = np.sort(values, axis=1)[:, -2:].T
    return svm.classes_[values.argmax(axis=1)], np.column_stack([best, best - second])


def _held_out_scores(gram: Floats, labels: Ints, folds: Ints) -> tuple[Ints, Floats]:
    """Return `_one_against_rest` for each training sample, from an SVM without its fold."""
    predicted = np.empty_like(labels)
    scores = np.empty((len(labels), 2))
    for fold in np.unique(folds):
        in_fold = folds == fold
        to_rest = gram[:, ~in_fold]
        predicted[in_fold], scores[in_fold] = _one_against_rest(
            to_rest[~in_fold], labels[~in_fold], to_rest[in_fold]
        )
    return predicted, scores


def plain_realization(
    train: Labelled, test: Labelled, ranks: Sequence[int], eps_values: Sequence[float]
) -> None:
    """Score MNIST under one Φ as the papers do: an SVD for each class, a code for each eps."""
    images, labels = train
    validation = first_per_class(labels, 100)
    kept = np.setdiff1d(np.argsort(labels, kind="stable"), validation)
    kept = kept[np.argsort(labels[kept], kind="stable")]
    phi = np.random.standard_normal((784, 80))
    atoms = images[kept] @ phi
    queries = np.vstack([images[validation], test.samples]) @ phi
    atoms, queries = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (atoms, queries))
    classes = np.split(atoms, np.cumsum(np.bincount(labels[kept]))[:-1])
    for members in classes:
        basis = np.linalg.svd(members, full_matrices=False)[2]
        for rank in ranks:
            np.sum((queries - queries @ basis[:rank].T @ basis[:rank]) ** 2, axis=1)
    for eps in eps_values:
        solved = queries @ np.linalg.inv(atoms.T @ atoms + eps * np.eye(80))
        batches = zip(np.array_split(queries, 22), np.array_split(solved, 22), strict=True)
        for batch, solved_batch in batches:
            for members in classes:
                np.sum((batch - (solved_batch @ members.T) @ members) ** 2, axis=1)


# Solvers


@cache
def load_spams() -> Any:
    """Import SPAMS, whose own OpenBLAS must be told its kernel on unfamiliar processors."""
    flags = cpu_field("flags").split()
    if "OPENBLAS_CORETYPE" in os.environ or "avx2" not in flags:
        return import_module("spams")
    family = "Zen" if cpu_field("vendor_id") == "AuthenticAMD" else "Haswell"
    os.environ["OPENBLAS_CORETYPE"] = "SkylakeX" if "avx512vl" in flags else family
    try:
        return import_module("spams")
    finally:
        del os.environ["OPENBLAS_CORETYPE"]


def spams_lasso(eps: float, l2: float = 0.0, *, gram: bool = True) -> Modes:
    """Return the modes of SPAMS's lasso or elastic net; with `gram`, also from the Gram matrix."""

    def solve(atoms: Floats, queries: Floats, *, given_gram: bool, cholesky: bool) -> Any:
        dictionary = (
            {"Q": (atoms @ atoms.T).T, "q": (queries @ atoms.T).T} if given_gram else {"D": atoms.T}
        )
        codes = load_spams().lasso(
            queries.T, **dictionary, lambda1=eps / 2, lambda2=l2, cholesky=cholesky, numThreads=1
        )
        return codes.T

    modes: Modes = {
        "default mode": partial(solve, given_gram=False, cholesky=False),
        "Cholesky mode": partial(solve, given_gram=False, cholesky=True),
    }
    if gram:
        modes["given the Gram matrix"] = partial(solve, given_gram=True, cholesky=False)
        modes["Cholesky, given the Gram matrix"] = partial(solve, given_gram=True, cholesky=True)
    return modes


def spams_omp(n_atoms: int) -> Modes:
    """Return the one mode of SPAMS's orthogonal matching pursuit."""

    def solve(atoms: Floats, queries: Floats) -> Any:
        return load_spams().omp(queries.T, atoms.T, L=n_atoms, numThreads=1).T

    return {"default mode": solve}


def sklearn_lasso(eps: float) -> Modes:
    """Return scikit-learn's lasso, by LARS and by coordinate descent."""

    def solve(atoms: Floats, queries: Floats, *, algorithm: str) -> Any:
        return sparse_encode(queries, atoms, algorithm=algorithm, alpha=eps / 2, max_iter=5000)

    return {name: partial(solve, algorithm=name) for name in ("lasso_lars", "lasso_cd")}


def group_lassos(eps: float, sizes: list[int]) -> Modes:
    """Return the group lassos of skglm and celer, each at two tolerances."""

    def solve(atoms: Floats, queries: Floats, *, library: str, tol: float) -> Any:
        model = import_module(library).GroupLasso(
            groups=sizes, alpha=eps / (2 * atoms.shape[1]), tol=tol, fit_intercept=False
        )
        return np.array([model.fit(atoms.T, query).coef_.copy() for query in queries])

    return {
        f"{library}, tol {tol:g}": partial(solve, library=library, tol=tol)
        for library in ("skglm", "celer")
        for tol in (1e-6, 1e-7)
    }
