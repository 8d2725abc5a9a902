"""The default estimator and the default job, beside those of the released commit."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.datasets import data_folder, mnist
from benchmarks.measure import RELEASED, REPEATS, Row, released, table

Environment = dict[str, str]
Trial = Callable[[Environment], tuple[float, float]]  # seconds, and test accuracy

FIT = """
import time, numpy as np, crdask
data = dict(np.load("mnist.npz"))
crdask.CRBoostClassifier().fit(data["X"][:600], data["y"][:600])
start = time.perf_counter()
model = crdask.CRBoostClassifier().fit(data["X"], data["y"])
print(time.perf_counter() - start, model.score(data["X_test"], data["y_test"]))
"""


def fit(folder: Path, environment: Environment) -> tuple[float, float]:
    """After a small fit, which loads the compiled kernels."""
    seconds, accuracy = _python(["-c", FIT], folder, environment).split()
    return float(seconds), float(accuracy)


def job(train: Path, environment: Environment) -> tuple[float, float]:
    """The whole command, from Python's start to the report."""
    flags = ["--train", str(train), "--test", f"{train}.t", "--out", "run"]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        _python(["-m", "crdask.jobs.sweep", *flags], Path(folder), environment)
        seconds = time.perf_counter() - start
        summary = json.loads(Path(folder, "run/summary.json").read_text())
    return seconds, summary["chosen"]["test"]


def _python(arguments: list[str], folder: Path, environment: Environment) -> str:
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, check=True
    ).stdout


def compared(work: str, target: float, trial: Trial, old: Environment, repeats: int) -> Row:
    """The sides take turns."""
    new = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    rounds = [(trial(new), trial(old)) for _ in range(repeats)]
    (ours, accuracy), (theirs, theirs_accuracy) = (
        map(statistics.median, zip(*side, strict=True)) for side in zip(*rounds, strict=True)
    )
    note = f"accuracy {accuracy:.2%} against {theirs_accuracy:.2%}"
    return Row(
        work, RELEASED, target, ours, theirs, note + ", missed" * (accuracy < theirs_accuracy)
    )


def run(repeats: int = REPEATS) -> Iterator[Row]:
    train, test = mnist()
    with released() as old, tempfile.TemporaryDirectory() as name:
        for size in (1000, 4000):
            arrays = {"X": train.samples[:size], "y": train.labels[:size]}
            np.savez(Path(name, "mnist.npz"), **arrays, X_test=test.samples, y_test=test.labels)
            work = f"`CRBoostClassifier().fit`, {size:,} flat MNIST rows"
            yield compared(work, 4, partial(fit, Path(name)), old, repeats)
        pendigits = partial(job, data_folder() / "libsvm/pendigits.scale")
        yield compared("The default job on pendigits", 5, pendigits, old, repeats)


if __name__ == "__main__":
    print(table(run(*map(int, sys.argv[1:]))))
