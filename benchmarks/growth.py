"""How a sweep's time grows when one size of the job grows tenfold. The data is made.

`python -m benchmarks.growth reducer` times only the reducer, beside that of release 0.1.0.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

import crdask
from benchmarks.measure import REPEATS, Row, alternate, duration, released, table

POOL = ["nsc:rank=2,5", "ridge:eps=0.01", "lasso:eps=0.2"]
BASE = {"samples": 2000, "realizations": 2, "atoms": 5000, "classes": 100}


def made(n_samples: int, n_classes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Classes near five-dimensional subspaces of 128 features."""
    bases = np.random.RandomState(0).standard_normal((n_classes, 5, 128))
    random, labels = np.random.RandomState(seed), np.arange(n_samples) % n_classes
    samples = np.einsum("nr,nrd->nd", random.standard_normal((n_samples, 5)), bases[labels])
    return samples + 1.5 * random.standard_normal(samples.shape), labels


def sweep(sizes: dict[str, int], reducing: list[float]):
    train, validation, test = (
        made(count, sizes["classes"], seed)
        for seed, count in enumerate((sizes["atoms"], 1000, sizes["samples"]), 1)
    )
    data = {"train": train, "validation": validation, "test": test}
    flags = {"dim": 40, "scale": "unit", "candidate": POOL, "report": False, "quiet": True}
    run = partial(crdask.sweep, realizations=sizes["realizations"], **data, **flags)

    def once() -> None:
        with tempfile.TemporaryDirectory() as out:
            reducing.append(run(out=out).summary["timings"]["reduce"])

    return once


def reducing_seconds() -> float:
    """With 1,000 classes, after a smaller job has loaded the kernels."""
    seconds: list[float] = []
    for classes in (10, 1000):
        sweep(BASE | {"classes": classes}, seconds)()
    return seconds[-1]


def reducer() -> Row:
    clone = str(Path(__file__).parents[1])
    program = "from benchmarks.growth import reducing_seconds; print(reducing_seconds())"

    def seconds(package: str) -> float:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([package, clone])}
        return float(subprocess.check_output([sys.executable, "-Pc", program], env=environment))

    with released() as old:
        rounds = [[seconds(clone), seconds(old["PYTHONPATH"])] for _ in range(REPEATS)]
    return Row("The reducer at 1,000 classes", "release 0.1.0", 4, *np.median(rounds, axis=0))


def report() -> str:
    jobs = {"nothing": BASE} | {name: BASE | {name: 10 * size} for name, size in BASE.items()}
    reducing = {name: [] for name in jobs}
    sweep(BASE, [])()
    seconds = alternate(*(sweep(sizes, reducing[name]) for name, sizes in jobs.items()))
    lines = ["| Grown tenfold | Time | Growth | Reducer's share |", "|---|--:|--:|--:|"]
    for (name, sizes), spent in zip(jobs.items(), seconds, strict=True):
        label = f"{name}, to {sizes[name]:,}" if name in sizes else name
        share = median(reducing[name]) / spent
        lines.append(f"| {label} | {duration(spent)} | {spent / seconds[0]:.1f}x | {share:.0%} |")
    return "\n".join([*lines, "", table([reducer()])])


if __name__ == "__main__":
    print(table([reducer()]) if sys.argv[1:] == ["reducer"] else report())
