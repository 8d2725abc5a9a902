"""The time and accuracy of the default estimator and of the default job."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click
import numpy as np

from benchmarks.datasets import PENDIGITS_FLAGS, data_folder, mnist
from benchmarks.harness import (
    REPEATS,
    duration,
    print_table,
    read_summary,
    run_job,
    run_python,
    scratch_folder,
)

# The first, small fit loads the compiled kernels.
FIT = """
import time, numpy as np, crdask
data = dict(np.load("mnist.npz"))
crdask.CRBoostClassifier().fit(data["X"][:600], data["y"][:600])
start = time.perf_counter()
model = crdask.CRBoostClassifier().fit(data["X"], data["y"])
print(time.perf_counter() - start, model.score(data["X_test"], data["y_test"]))
"""


def fit(folder: Path) -> tuple[float, float]:
    """Return the seconds and the test accuracy of a fit to the folder's mnist.npz."""
    seconds, accuracy = run_python("-c", FIT, cwd=folder).output.split()
    return float(seconds), float(accuracy)


def pendigits_job() -> tuple[float, float]:
    """Return the whole command's seconds, from Python's start to the report, and its accuracy."""
    with scratch_folder() as out:
        job = run_job("sweep", *PENDIGITS_FLAGS.split(), "--out", out, cwd=data_folder())
        return job.seconds, read_summary(out)["chosen"]["test"]


def row(work: str, trial: Callable[[], tuple[float, float]], repeats: int) -> list[str]:
    seconds, accuracy = np.median([trial() for _ in range(repeats)], axis=0)
    return [work, duration(seconds), f"{accuracy:.2%}"]


def rows(repeats: int) -> Iterator[list[str]]:
    train, test = mnist()
    with scratch_folder() as folder:
        for size in (1000, 4000):
            X, y = train.take(slice(size))
            np.savez(folder / "mnist.npz", X=X, y=y, X_test=test.samples, y_test=test.labels)
            work = f"`CRBoostClassifier().fit`, {size:,} flat MNIST rows"
            yield row(work, partial(fit, folder), repeats)
    yield row("The default job on pendigits", pendigits_job, repeats)


@click.command(help=__doc__)
@click.option("--repeats", default=REPEATS, show_default=True)
def main(repeats: int) -> None:
    print_table(["Work", "Time", "Accuracy"], rows(repeats))
