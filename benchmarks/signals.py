"""The default model on signals: its accuracy, its speed beside aeon, and its growth.

The race needs aeon and torch. aeon asks for an older Numba but runs without it, so install it with
`pip install --no-deps aeon deprecated wrapt`.
"""

import time
import warnings
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import click
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import crdask
from benchmarks import peers
from benchmarks.datasets import data_folder, shifted_patterns, signal_set
from benchmarks.harness import (
    Comparison,
    duration,
    print_comparisons,
    print_table,
    read_summary,
    run_job,
    scratch_folder,
    timed,
)

# The published accuracy of HIVE-COTE 2, where there is one.
MULTICHANNEL = {"RacketSports": 90.8, "Libras": 93.3, "BasicMotions": 100, "JapaneseVowels": None}
SIZES = (2_000, 20_000)
LENGTH = 1000


def published() -> pd.DataFrame:
    """Return the published accuracies in percent, with a row for each set of one channel."""
    return pd.read_csv(data_folder() / "signals/published.csv", index_col="data")


def default_accuracy(name: str, seed: int = 0) -> float:
    """Return the test accuracy of the default model, fitted on one core."""
    train, test = signal_set(name)
    model = crdask.CRBoostClassifier(kind="signal", random_state=seed, n_jobs=1)
    return model.fit(*train).score(*test)


def peer_accuracy(name: str) -> float:
    """Return the test accuracy of MultiRocket with Hydra, fitted on one core."""
    train, test = signal_set(name)
    return peers.multirocket_hydra().fit(*train).score(*test)


def accuracy(n_seeds: int) -> None:
    """Print each set's mean accuracy over some seeds, beside the published figures."""

    def by_seed(name: str) -> list[float]:
        return [100 * default_accuracy(name, seed) for seed in range(n_seeds)]

    table = published()
    ours = np.array([by_seed(name) for name in table.index])
    table.insert(0, "crdask", ours.mean(axis=1))
    table.loc["Mean"] = table.mean()
    rows = [[name, *(f"{figure:.1f}" for figure in row)] for name, row in table.iterrows()]
    print_table(["Set", *table.columns], rows)
    click.echo(f"The mean under each seed: {', '.join(f'{x:.2f}' for x in ours.mean(axis=0))}.\n")

    rows = [
        [name, f"{np.mean(by_seed(f'multichannel/{name}')):.1f}", f"{best:.1f}" if best else ""]
        for name, best in MULTICHANNEL.items()
    ]
    print_table(["Set", "crdask", "HC2"], rows)


def race() -> Iterator[Comparison]:
    """Yield the processor time of fitting and predicting on each set, and then on all of them."""
    peer = "`MultiRocketHydraClassifier`"
    sides = default_accuracy, peer_accuracy
    for side in sides:
        side("Wine")  # compiles the kernels
    totals = np.zeros(len(sides))
    for name in published().index:
        with threadpool_limits(1):
            seconds = [timed(partial(side, name), time.process_time) for side in sides]
        totals += seconds
        yield Comparison(name, peer, *seconds)
    yield Comparison("All the sets", peer, *totals)


def growth() -> None:
    """Print the time and the peak memory of the default job, for two sizes of made data."""

    def sweep(n_signals: int):
        with scratch_folder() as folder:
            train, test = shifted_patterns(n_signals, LENGTH), shifted_patterns(500, LENGTH, seed=1)
            np.savez(folder / "train", X=train.samples, y=train.labels)
            np.savez(folder / "test", X=test.samples, y=test.labels)
            flags = "--train train.npz --test test.npz --kind signal --out run --quiet"
            job = run_job("sweep", *flags.split(), cwd=folder)
            return job, read_summary(folder / "run")["chosen"]["test"]

    sweep(50)  # compiles most of the kernels
    results = [sweep(size) for size in SIZES]
    rows = [
        [
            f"{size:,}",
            duration(job.seconds),
            f"{job.seconds / results[0][0].seconds:.1f}x",
            f"{job.peak_megabytes:,.0f} MB",
            f"{test_accuracy:.1%}",
        ]
        for size, (job, test_accuracy) in zip(SIZES, results, strict=True)
    ]
    print_table(["Training signals", "Time", "Growth", "Peak", "Accuracy"], rows, left=())


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["accuracy", "race", "growth"]))
@click.option("--seeds", default=5, show_default=True, help="The seeds that accuracy averages.")
def main(parts: tuple[str, ...], seeds: int) -> None:
    warnings.filterwarnings("ignore", "X: averaged")  # a test vowel is the longest of all
    for part in parts or ("accuracy", "race", "growth"):
        if part == "accuracy":
            accuracy(seeds)
        elif part == "growth":
            growth()
        elif find_spec("aeon"):
            print_comparisons(race())
        else:
            click.echo("The race needs aeon; --help says how to install it.\n")
