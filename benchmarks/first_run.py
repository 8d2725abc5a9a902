"""How long a first job takes, with no compiled kernel in the cache, beside the same job later.

Each job runs in a new process, from Python's start to its end, and writes its report.
"""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

import click
import sklearn.datasets

from benchmarks.datasets import data_folder
from benchmarks.harness import duration, print_table, run_job, run_python, scratch_folder

N_KINDS_OF_FLOWER = 3
N_PHOTOGRAPHS = 20  # of each kind
FIT = """
import crdask, sklearn.datasets
samples, labels = sklearn.datasets.load_wine(return_X_y=True)
crdask.CRBoostClassifier().fit(samples, labels).predict(samples)
"""


def write_wine(path: Path) -> Path:
    """Write scikit-learn's wine table to `path`, and return that."""
    table = sklearn.datasets.load_wine(as_frame=True).frame
    table.rename(columns={"target": "label"}).to_csv(path, index=False)
    return path


def copy_flowers(folder: Path) -> Path:
    """Copy the first few photographs of the first few kinds of flower to `folder`; return that."""
    for kind in sorted((data_folder() / "flowers/train").iterdir())[:N_KINDS_OF_FLOWER]:
        (folder / kind.name).mkdir(parents=True)
        for path in sorted(kind.iterdir())[:N_PHOTOGRAPHS]:
            shutil.copy(path, folder / kind.name)
    return folder


def sweep_seconds(train: Path, workers: int) -> float:
    """Return the seconds that a default sweep of `train` takes with that many `workers`."""
    with scratch_folder() as out:
        return run_job("sweep", "--train", train, "--out", out, "--workers", workers).seconds


def first_and_later(job: Callable[[], float]) -> list[str]:
    """Return the table's cells for a `job` that runs twice, on a cache that starts empty."""
    earlier = os.environ.copy()
    with scratch_folder() as cache:
        os.environ["NUMBA_CACHE_DIR"] = str(cache)
        try:
            first, later = job(), job()
        finally:
            os.environ.clear()
            os.environ.update(earlier)
        n_kernels = len(list(cache.rglob("*.nbc")))
    return [duration(first), duration(later), f"{first / later:.1f}x", str(n_kernels)]


@click.command(help=__doc__)
def main() -> None:
    with scratch_folder() as folder:
        wine = write_wine(folder / "wine.csv")
        flowers = copy_flowers(folder / "flowers")
        gun_point = data_folder() / "signals/GunPoint.npz"
        jobs = {
            "`sweep` on wine, 1 worker": lambda: sweep_seconds(wine, 1),
            "`sweep` on wine, 2 workers": lambda: sweep_seconds(wine, 2),
            "`sweep` on 60 photographs, 1 worker": lambda: sweep_seconds(flowers, 1),
            "`sweep` on GunPoint's signals, 1 worker": lambda: sweep_seconds(gun_point, 1),
            "`CRBoostClassifier.fit` on wine": lambda: run_python("-c", FIT).seconds,
        }
        rows = ([name, *first_and_later(job)] for name, job in jobs.items())
        print_table(["Job", "First", "Later", "Ratio", "Kernels compiled"], rows)
