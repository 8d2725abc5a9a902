"""The default job on large training sets, beside scikit-learn's classifiers. It needs Linux.

crdask's time is the whole command's, from Python's start to the report. A peer's is only its fit
and its prediction, on samples that are already in memory.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.svm import SVC

from benchmarks.datasets import Labelled, mnist
from benchmarks.measure import Row

WARMING_ROWS = 4100  # past the exact limit, so that the same kernels are compiled


class Outcome(NamedTuple):
    seconds: float
    accuracy: float
    gigabytes: float = 0.0


def peer(classifier: Any, train: Labelled, test: Labelled) -> Outcome:
    start = time.perf_counter()
    accuracy = classifier.fit(*train).score(*test)
    return Outcome(time.perf_counter() - start, accuracy)


def job(train: Labelled, test: Labelled, *flags: str) -> Outcome:
    files = ["--train", "train.npz", "--test", "test.npz", "--out", "run", "--quiet"]
    command = [sys.executable, "-m", "crdask.jobs.sweep", *files, *flags]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    with tempfile.TemporaryDirectory() as folder:
        for name, part in (("train", train), ("test", test)):
            np.savez(Path(folder, name), X=part.samples, y=part.labels)
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        if status:
            raise subprocess.CalledProcessError(status, command)
        summary = json.loads(Path(folder, "run/summary.json").read_text())
    return Outcome(seconds, summary["chosen"]["test"], usage.ru_maxrss * 1024 / 1e9)


def warmed_job(train: Labelled, test: Labelled, *flags: str) -> Outcome:
    job(_first(train, WARMING_ROWS), _first(test, 100), *flags)
    return job(train, test, *flags)


def _first(part: Labelled, count: int) -> Labelled:
    return Labelled(part.samples[:count], part.labels[:count])


def note(ours: Outcome, theirs: Outcome, accuracy: float, gigabytes: float = np.inf) -> str:
    """`accuracy` is the least wanted, and `gigabytes` the most."""
    missed = {"accuracy": ours.accuracy < accuracy, "memory": ours.gigabytes > gigabytes}
    figures = f"accuracy {ours.accuracy:.2%} against {theirs.accuracy:.2%}; {ours.gigabytes:.1f} GB"
    return figures + "".join(f"; {what} missed" for what, was in missed.items() if was)


def digits(n_training: int = 60_000) -> Iterator[Row]:
    train, test = _first(mnist()[0], n_training), mnist()[1]
    scaled = (Labelled(part.samples / 255, part.labels) for part in (train, test))
    svc = peer(SVC(C=10), *scaled)
    for view, target, least, most in (("raw", 4, 0.986, np.inf), ("auto", 1 / 2, 0.993, 4)):
        ours = warmed_job(train, test, "--image-shape", "28x28", "--view", view)
        work, said = f"{n_training:,} MNIST images, `--view {view}`", note(ours, svc, least, most)
        yield Row(work, "`SVC(C=10)`", target, ours.seconds, svc.seconds, said)


def clusters(n_training: int = 400_000) -> Row:
    """Four classes of four overlapping clusters, with two columns of noise; a quarter more test."""
    samples, labels = make_classification(
        n_training * 5 // 4,
        n_features=10,
        n_informative=8,
        n_redundant=0,
        n_classes=4,
        n_clusters_per_class=4,
        random_state=0,
    )
    parts = slice(n_training), slice(n_training, None)
    train, test = (Labelled(samples[part], labels[part]) for part in parts)
    trees = peer(HistGradientBoostingClassifier(random_state=0), train, test)
    ours = warmed_job(train, test)
    work, said = f"A table of {n_training:,} x 10", note(ours, trees, trees.accuracy)
    return Row(work, "gradient boosting", 1 / 25, ours.seconds, trees.seconds, said)


def run() -> Iterator[Row]:
    yield from digits()
    yield clusters()
