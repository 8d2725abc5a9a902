"""The default job on large training sets, beside scikit-learn's classifiers.

crdask's time is the whole command's, from Python's start to the report. A peer's is only its fit
and its prediction, on samples that are already in memory.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

import click
import numpy as np

from benchmarks import peers
from benchmarks.datasets import Labelled, mnist, overlapping_clusters
from benchmarks.harness import Comparison, print_comparisons, read_summary, run_job, scratch_folder

WARMING_ROWS = 4100  # past the exact limit, so that the same kernels are compiled


class Performance(NamedTuple):
    """One side's time, test accuracy and, for crdask, peak memory."""

    seconds: float
    accuracy: float
    gigabytes: float = 0.0


def run_peer(classifier, train: Labelled, test: Labelled) -> Performance:
    start = time.perf_counter()
    accuracy = classifier.fit(*train).score(*test)
    return Performance(time.perf_counter() - start, accuracy)


def run_sweep(train: Labelled, test: Labelled, *flags: str) -> Performance:
    files = ["--train", "train.npz", "--test", "test.npz", "--out", "run", "--quiet"]
    with scratch_folder() as folder:
        np.savez(folder / "train", X=train.samples, y=train.labels)
        np.savez(folder / "test", X=test.samples, y=test.labels)
        job = run_job("sweep", *files, *flags, cwd=folder)
        accuracy = read_summary(folder / "run")["chosen"]["test"]
    return Performance(job.seconds, accuracy, job.peak_bytes / 1e9)


def run_warmed_sweep(train: Labelled, test: Labelled, *flags: str) -> Performance:
    """Run the sweep after a small one, which compiles the kernels."""
    run_sweep(train.take(slice(WARMING_ROWS)), test.take(slice(100)), *flags)
    return run_sweep(train, test, *flags)


def describe(ours: Performance, theirs: Performance) -> str:
    """Return the accuracies and crdask's memory."""
    return f"accuracy {ours.accuracy:.2%} against {theirs.accuracy:.2%}; {ours.gigabytes:.1f} GB"


def digits(n_training: int = 60_000) -> Iterator[Comparison]:
    """Compare with an SVM on MNIST, for the raw pixels and for the default views."""
    train, test = mnist()
    train = train.take(slice(n_training))
    scaled = (Labelled(part.samples / 255, part.labels) for part in (train, test))
    svm = run_peer(peers.untuned_svm(), *scaled)
    for view in ("raw", "auto"):
        ours = run_warmed_sweep(train, test, "--image-shape", "28x28", "--view", view)
        work = f"{n_training:,} MNIST images, `--view {view}`"
        note = describe(ours, svm)
        yield Comparison(work, "`SVC(C=10)`", ours.seconds, svm.seconds, note)


def clusters(n_training: int = 400_000) -> Comparison:
    """Compare with gradient boosting on a made table, with a quarter as many test samples."""
    table = overlapping_clusters(n_training * 5 // 4)
    train = table.take(slice(n_training))
    test = table.take(slice(n_training, None))
    trees = run_peer(peers.gradient_boosting(), train, test)
    ours = run_warmed_sweep(train, test)
    work = f"A table of {n_training:,} x 10"
    note = describe(ours, trees)
    return Comparison(work, "gradient boosting", ours.seconds, trees.seconds, note)


@click.command(help=__doc__)
def main() -> None:
    print_comparisons([*digits(), clusters()])
