"""The default model beside the best of three peers, on tables: python -m benchmarks.tables

The best peer is picked for each table by its mean test accuracy, which favours the peers.
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import scipy
from joblib import Parallel, delayed
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import crdask
from benchmarks.datasets import Labelled, data_folder
from benchmarks.measure import duration
from crdask.arrays import Array, Floats, Ints

SPLITS = (3, 10)  # the more for a table that leaves few rows to test on
FEW_ROWS = 300
TRAIN_SHARE = 0.7
MAX_TRAIN = 1000
MAX_TEST = 2000
MEAN_TARGET, WORST_TARGET = 0.3, -3.0


def read_table(path: Path) -> Labelled:
    """Text columns are one-hot encoded, for every side alike."""
    if path.suffix == ".mat":
        arrays = scipy.io.loadmat(path)
        samples, labels = arrays["X"], arrays["Y"].ravel()
    else:
        frame = pd.read_csv(path)
        labels = frame.pop("label").to_numpy()
        samples = pd.get_dummies(frame).to_numpy()
    return Labelled(samples.astype(float), np.unique(labels, return_inverse=True)[1])


def split(table: Labelled, seed: int) -> tuple[Labelled, Labelled]:
    n_train = min(int(TRAIN_SHARE * len(table.labels)), MAX_TRAIN)
    n_test = min(len(table.labels) - n_train, MAX_TEST)
    parts = train_test_split(
        *table, train_size=n_train, test_size=n_test, stratify=table.labels, random_state=seed
    )
    return Labelled(*parts[::2]), Labelled(*parts[1::2])


def rbf_kernels(samples: Array, queries: Array) -> Iterator[tuple[Floats, Floats]]:
    """Among the samples, and from the queries; at several widths, standardised and not."""
    for scaler in (StandardScaler().fit(samples), StandardScaler(with_std=False).fit(samples)):
        atoms = scaler.transform(samples)
        among = euclidean_distances(atoms, squared=True)
        across = euclidean_distances(scaler.transform(queries), atoms, squared=True)
        for gamma in np.array([0.03, 0.1, 0.3, 1, 3, 10]) / np.median(among):
            yield np.exp(-gamma * among), np.exp(-gamma * across)


def tuned_svm(train: Labelled, queries: Array) -> Ints:
    searches = (
        (GridSearchCV(SVC(kernel="precomputed"), {"C": [1, 10, 100]}).fit(gram, train.labels), new)
        for gram, new in rbf_kernels(train.samples, queries)
    )
    search, new = max(searches, key=lambda pair: pair[0].best_score_)
    return np.asarray(search.predict(new))


SIDES: dict[str, Callable[[Labelled, Array], Array]] = {
    "crdask": lambda train, queries: crdask.CRBoostClassifier().fit(*train).predict(queries),
    "SVM": tuned_svm,
    "Forest": lambda train, queries: (
        RandomForestClassifier(300, random_state=0).fit(*train).predict(queries)
    ),
    "Boosting": lambda train, queries: (
        HistGradientBoostingClassifier(random_state=0).fit(*train).predict(queries)
    ),
}


def measured(path: Path, side: str, seed: int) -> tuple[float, float]:
    """The test accuracy in points, and the processor seconds of fitting and predicting."""
    train, test = split(read_table(path), seed)
    start = time.process_time()
    predicted = SIDES[side](train, test.samples)
    return 100 * float(np.mean(predicted == test.labels)), time.process_time() - start


def compared(path: Path) -> list[tuple[float, float]]:
    """Each side's mean accuracy, and its median time, which leaves out any compiling."""
    seeds = range(SPLITS[len(read_table(path).labels) < FEW_ROWS])
    sides = (np.array([measured(path, side, seed) for seed in seeds]).T for side in SIDES)
    return [(points.mean(), np.median(seconds)) for points, seconds in sides]


def report(paths: list[Path], results: Floats) -> str:
    """results : (n_tables, n_sides, 2)"""
    accuracy, seconds = results[..., 0], results[..., 1]
    leads = accuracy[:, 0] - accuracy[:, 1:].max(axis=1)
    lines = [f"| Table | {' | '.join(SIDES)} | Lead |", "|---|" + "--:|" * (len(SIDES) + 1)]
    for path, points, times, lead in zip(paths, accuracy, seconds, leads, strict=True):
        cells = [f"{each:.1f} ({duration(took)})" for each, took in zip(points, times, strict=True)]
        lines.append(f"| {path.name.partition('.')[0]} | {' | '.join(cells)} | {lead:+.1f} |")
    return "\n".join(lines) + (
        f"\n\nMean lead {leads.mean():+.2f} (target {MEAN_TARGET:+.1f}); "
        f"worst {leads.min():+.1f} (target {WORST_TARGET:+.1f})."
    )


def main() -> None:
    paths = sorted((data_folder() / "uci").iterdir())
    print(report(paths, np.array(Parallel(-1)(map(delayed(compared), paths)))))


if __name__ == "__main__":
    main()
