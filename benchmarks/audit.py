"""How well `audit` finds wrong labels, and how often it doubts right ones, beside cleanlab.

Each draw has 20 samples a class. A tenth of the labels are then replaced by another class at
random or, to count false alarms, none is. cleanlab gets the cross-validated probabilities of a
logistic regression, on whichever of the default model's views, and with whichever C, gives it the
best average precision.
"""

import time
import warnings
from dataclasses import dataclass

import click
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale

import crdask
from benchmarks import datasets
from benchmarks.datasets import Labelled
from benchmarks.harness import duration, print_table
from benchmarks.labelling import TASKS
from crdask.arrays import Bools, Floats, Ints

PER_CLASS = 20
WRONG_SHARE = 0.1
# The numbers of draws with wrong labels, and without.
N_DRAWS = {"MNIST": (6, 2), "GTSRB": (2, 1), "Pendigits": (16, 4), "Satimage": (16, 4)}
PEER_C = (0.03, 3.0)
PROBABILITY_EDGES = (0, 0.01, 0.1, 0.5, 0.9, 0.99, 1)


@dataclass(frozen=True)
class Verdicts:
    """One side's suspicion of each label in a draw, the labels that it flags, and the truth."""

    suspicion: Floats
    is_flagged: Bools
    is_wrong: Bools


@dataclass(frozen=True)
class Draw:
    """The verdicts of crdask and of cleanlab in each view and C, and crdask's processor seconds."""

    own: Verdicts
    peers: dict[str, Verdicts]
    fit_seconds: float
    audit_seconds: float


def cleanlab_verdicts(features: Floats, labels: Ints, is_wrong: Bools) -> dict[float, Verdicts]:
    """Return cleanlab's verdicts for each of PEER_C."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    features = scale(np.asarray(features, float))
    if features.shape[1] > len(features):  # a rotation into the span changes only the cost
        values, vectors = np.linalg.eigh(features @ features.T)
        features = vectors * np.sqrt(values.clip(0))
    verdicts = {}
    for c in PEER_C:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            probabilities = cross_val_predict(
                LogisticRegression(C=c), features, labels, method="predict_proba"
            )
        suspicion = 1 - get_label_quality_scores(labels, probabilities)
        is_flagged = find_label_issues(labels, probabilities, n_jobs=1)
        verdicts[c] = Verdicts(suspicion, is_flagged, is_wrong)
    return verdicts


def run_draw(data: Labelled, wrong_share: float, seed: int) -> Draw:
    """Draw a training set, spoil some of its labels, and let both sides judge them."""
    random = np.random.RandomState(seed)
    samples, truth = datasets.draw_training(data, None, PER_CLASS, seed)[0]
    n_classes = truth.max() + 1
    is_wrong = random.permutation(len(truth)) < round(wrong_share * len(truth))
    labels = (truth + is_wrong * random.randint(1, n_classes, len(truth))) % n_classes

    start = time.process_time()
    model = crdask.CRBoostClassifier().fit(samples, labels)
    fitted = time.process_time()
    probabilities = model.audit()["error_probability"].to_numpy()
    audited = time.process_time()
    peers = {
        f"{view.view.spelling}, C = {c:g}": verdicts
        for view in model._classifier.model.views
        for c, verdicts in cleanlab_verdicts(view.training.values, labels, is_wrong).items()
    }
    own = Verdicts(probabilities, probabilities >= 0.5, is_wrong)
    return Draw(own, peers, fitted - start, audited - fitted)


def mean_average_precision(draws: list[Verdicts]) -> float:
    return np.mean([average_precision_score(each.is_wrong, each.suspicion) for each in draws])


def figures(spoilt: list[Verdicts], clean: list[Verdicts]) -> list[float]:
    """Return the average precision, the flags' precision and recall, and the false alarms."""
    is_flagged = np.concatenate([each.is_flagged for each in spoilt])
    is_wrong = np.concatenate([each.is_wrong for each in spoilt])
    alarms = np.mean([each.is_flagged for each in clean])
    precision, recall = is_wrong[is_flagged].mean(), is_flagged[is_wrong].mean()
    return [mean_average_precision(spoilt), precision, recall, alarms]


def cells(values: list[float]) -> list[str]:
    average_precision, precision, recall, alarms = values
    return [f"{average_precision:.3f}", f"{precision:.0%}", f"{recall:.0%}", f"{alarms:.1%}"]


def calibration_rows(draws: list[Verdicts]) -> list[list[str]]:
    """Return, by range of the stated probability, its mean and the share that was wrong."""
    stated = np.concatenate([each.suspicion for each in draws])
    is_wrong = np.concatenate([each.is_wrong for each in draws])
    bins = np.digitize(stated, PROBABILITY_EDGES[1:-1])
    rows = []
    for index in np.unique(bins):
        span = " to ".join(f"{edge:.0%}" for edge in PROBABILITY_EDGES[index : index + 2])
        shares = stated[bins == index].mean(), is_wrong[bins == index].mean()
        rows.append([span, f"{(bins == index).sum():,}", *(f"{share:.1%}" for share in shares)])
    return rows


@click.command(help=__doc__)
@click.option("--task", "names", type=click.Choice(list(N_DRAWS)), multiple=True)
def main(names: tuple[str, ...]) -> None:
    all_spoilt, by_side = [], {"crdask": [], "cleanlab": []}

    def rows():
        for name in names or N_DRAWS:
            data, (n_spoilt, n_clean) = TASKS[name].read(), N_DRAWS[name]
            spoilt = [run_draw(data, WRONG_SHARE, seed) for seed in range(n_spoilt)]
            clean = [run_draw(data, 0, n_spoilt + seed) for seed in range(n_clean)]
            all_spoilt.extend(draw.own for draw in spoilt)
            best = max(
                spoilt[0].peers,
                key=lambda peer: mean_average_precision([draw.peers[peer] for draw in spoilt]),
            )
            own = figures(*([draw.own for draw in draws] for draws in (spoilt, clean)))
            peer = figures(*([draw.peers[best] for draw in draws] for draws in (spoilt, clean)))
            by_side["crdask"].append(own)
            by_side["cleanlab"].append(peer)
            fit, audit = np.median([(draw.fit_seconds, draw.audit_seconds) for draw in clean], 0)
            yield [
                name,
                "crdask",
                *cells(own),
                f"{duration(audit)}, after a fit of {duration(fit)}",
            ]
            yield [name, "cleanlab", *cells(peer), best]
        for side, values in by_side.items():
            yield ["Mean", side, *cells(np.mean(values, axis=0)), ""]

    columns = ["Average precision", "Flags that are right", "Errors flagged", "Flags on clean data"]
    print_table(["Data", "By", *columns, "Notes"], rows(), left=(0, 1, 6))
    print_table(["Stated", "Labels", "Mean stated", "Wrong"], calibration_rows(all_spoilt))
