"""Whole commands and the estimator: beside plain NumPy, the hardware's limit and a tuned SVM."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click
import numpy as np
from threadpoolctl import threadpool_limits

import crdask
from benchmarks import datasets, peers
from benchmarks.datasets import MNIST_FLAGS, data_folder, mnist
from benchmarks.harness import (
    REPEATS,
    Comparison,
    medians_in_turns,
    print_comparisons,
    read_summary,
    run_job,
    run_python,
    scratch_folder,
    time_in_turns,
    timed,
)

RANKS = (10, 20, 30, 40)
EPS = (0.001, 0.03, 1)
N_PHI = 100
TERAFLOPS = 1.45
MANY_PHI = f"--realizations={N_PHI}"
LINEAR = [
    *("--validation-per-class", "100", "--workers", "2"),
    *("--candidate", f"nsc:rank={','.join(map(str, RANKS))}"),
    *("--candidate", f"ridge:eps={','.join(map(str, EPS))}"),
]


class SweepTimes(NamedTuple):
    """The seconds of a whole command, and of each of its stages."""

    seconds: float
    stages: dict[str, float]


def sweep(*flags: str, out: Path | None = None, data: Path | None = None) -> SweepTimes:
    """Run a sweep on MNIST in a new process, report and all. `data` is another data folder."""
    with scratch_folder() as scratch:
        out = out or scratch
        arguments = [*MNIST_FLAGS.split(), "--out", out, "--dim", "80", *flags]
        job = run_job("sweep", *arguments, cwd=data or data_folder())
        return SweepTimes(job.seconds, read_summary(out)["timings"])


def whole_command() -> Iterator[Comparison]:
    """Compare a linear sweep with the papers' formulas in plain NumPy."""
    train, test = mnist()
    with threadpool_limits(2):
        ours, plain = medians_in_turns(
            lambda: sweep(*LINEAR, MANY_PHI).seconds,
            lambda: timed(lambda: peers.plain_realization(train, test, RANKS, EPS)),
        )
    work = f"The whole command: 59,000 atoms, {N_PHI} Φ, seven linear candidates"
    note = "the peer timed on one Φ, times 100"
    yield Comparison(work, "plain NumPy", ours, N_PHI * plain, note)


def limit() -> Iterator[Comparison]:
    """Compare that sweep with the time of its matrix products at the rate of a large one."""
    square = np.random.standard_normal((3000, 3000))
    sparse_runs = []
    dense_runs = []
    products = []
    sweep(*LINEAR, "--realizations", "2", "--test-per-class", "100")
    with scratch_folder() as folder, threadpool_limits(2):
        datasets.write_dense_digits(folder)
        for _ in range(REPEATS):
            sparse_runs.append(sweep(*LINEAR, MANY_PHI))
            dense_runs.append(sweep(*LINEAR, MANY_PHI, data=folder))
            products.append(timed(lambda: square @ square))
    rate = 2 * 3000**3 / median(products)
    peer = f"{TERAFLOPS} TFLOP at {rate / 1e9:.0f} GFLOP/s"
    least = TERAFLOPS * 1e12 / rate
    cases = (("MNIST", sparse_runs), ("MNIST with no zero pixel", dense_runs))
    for data, runs in cases:
        ours = median(run.seconds for run in runs)
        stages = []
        for name in runs[0].stages:
            stages.append(f"{name} {median(run.stages[name] for run in runs):.1f} s")
        note = f"{ours / least:.2f} times the limit; {', '.join(stages)}"
        yield Comparison(f"The whole command on {data}", peer, ours, least, note)


def estimator() -> Iterator[Comparison]:
    """Compare the default estimator's fit and prediction with those of the tuned SVM."""
    pair = datasets.draw_training(*mnist(), 100, 0)
    train, test = datasets.unit_features(pair, "Gaussian", 80, 0)
    crdask.CRBoostClassifier().fit(train.samples[::10], train.labels[::10])
    with threadpool_limits(1):
        ours, svm = time_in_turns(
            lambda: crdask.CRBoostClassifier().fit(*train).predict(test.samples),
            lambda: peers.tuned_svm(train.samples).fit(*train).predict(test.samples),
        )
    work = "`CRBoostClassifier()`, 1,000 + 10,000 samples, one core"
    yield Comparison(work, "the tuned SVM", ours, svm)


def workers() -> Iterator[Comparison]:
    """Compare two workers with one, and a repeated command with its first run."""
    flags = ["--train-per-class", "100", "--validation-per-class", "100", "--resamples", "1"]
    flags += ["--candidate", "lasso:eps=0.002,0.02"]
    sweep(*flags, "--realizations", "1", "--test-per-class", "10", "--no-report")

    def seconds(n_workers: int, scheduler: str, out: Path | None = None) -> float:
        running = ["--realizations=16", f"--workers={n_workers}", f"--scheduler={scheduler}"]
        return sweep(*flags, *running, out=out).seconds

    def one_round() -> list[float]:
        with scratch_folder() as out:
            twice = [seconds(2, "threads", out) for _ in range(2)]
        return [*twice, seconds(1, "threads"), seconds(2, "processes")]

    threads, again, one, processes = np.median([one_round() for _ in range(REPEATS)], axis=0)
    work = "A lasso sweep of 16 Φ, whole command"
    yield Comparison(f"{work}, two threads", "one worker", threads, one)
    yield Comparison(f"{work}, two processes", "one worker", processes, one)
    yield Comparison("Rerunning that sweep", "its first run", again, threads)


def start_up() -> Iterator[Comparison]:
    """Time `--help` and the demo, beside the time that importing scikit-learn takes."""

    def demo() -> float:
        with scratch_folder() as out:
            return run_job("sweep", "--out", out).seconds

    demo()
    help_seconds, demo_seconds, import_seconds = medians_in_turns(
        lambda: run_job("sweep", "--help").seconds,
        demo,
        lambda: run_python("-c", "import sklearn.svm").seconds,
    )
    yield Comparison("`--help`", "importing scikit-learn", help_seconds, import_seconds)
    yield Comparison(
        "The demo, with its report", "importing scikit-learn", demo_seconds, import_seconds
    )


PARTS = {part.__name__: part for part in (whole_command, limit, estimator, workers, start_up)}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts: tuple[str, ...]) -> None:
    print_comparisons(chain.from_iterable(PARTS[name]() for name in parts or PARTS))
