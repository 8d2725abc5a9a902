"""Whole commands and the estimator: beside plain NumPy, the hardware's limit and a tuned SVM.

python -m benchmarks.sweeps [PART]...
"""

import gzip
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
from threadpoolctl import threadpool_limits

import crdask
from benchmarks.accuracy import drawn, tuned_svm, unit_features
from benchmarks.datasets import data_folder, first_per_class, mnist
from benchmarks.measure import REPEATS, Row, alternate, table, timed

RANKS, EPS, N_PHI, TERAFLOPS = (10, 20, 30, 40), (0.001, 0.03, 1), 100, 1.45
MANY_PHI = f"--realizations={N_PHI}"
LINEAR = [
    *("--validation-per-class", "100", "--workers", "2"),
    *("--candidate", f"nsc:rank={','.join(map(str, RANKS))}"),
    *("--candidate", f"ridge:eps={','.join(map(str, EPS))}"),
]


def command(*flags: str, out: str | None = None, folder: Path | None = None) -> dict[str, float]:
    """Run a sweep on MNIST in a new process, report and all, and return its stages' seconds."""
    folder = folder or data_folder() / "mnist"
    train, test = (folder / f"{part}-images-idx3-ubyte.gz" for part in ("train", "t10k"))
    with tempfile.TemporaryDirectory() as scratch:
        place = ["--train", str(train), "--test", str(test), "--out", out or scratch]
        sweep = [sys.executable, "-m", "crdask.jobs.sweep", *place, "--dim", "80", *flags]
        subprocess.run(sweep, check=True, capture_output=True)
        return json.loads(Path(out or scratch, "summary.json").read_text())["timings"]


def plain_realization() -> None:
    """One Φ by the papers' formulas: an SVD for each class, and a code for each eps."""
    (images, labels), test = mnist()
    held = first_per_class(labels, 100)
    kept = np.setdiff1d(np.argsort(labels, kind="stable"), held)
    kept = kept[np.argsort(labels[kept], kind="stable")]
    phi = np.random.standard_normal((784, 80))
    atoms, queries = (x @ phi for x in (images[kept], np.vstack([images[held], test.samples])))
    atoms, queries = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (atoms, queries))
    classes = np.split(atoms, np.cumsum(np.bincount(labels[kept]))[:-1])
    for own in classes:
        basis = np.linalg.svd(own, full_matrices=False)[2]
        for rank in RANKS:
            np.sum((queries - queries @ basis[:rank].T @ basis[:rank]) ** 2, axis=1)
    for eps in EPS:
        solved = queries @ np.linalg.inv(atoms.T @ atoms + eps * np.eye(80))
        for batch, part in zip(
            np.array_split(queries, 22), np.array_split(solved, 22), strict=True
        ):
            for own in classes:
                np.sum((batch - (part @ own.T) @ own) ** 2, axis=1)


def write_dense_digits(folder: Path) -> None:
    """MNIST's files, with a faint noise that leaves no pixel at zero."""
    random = np.random.RandomState(0)
    for path in (data_folder() / "mnist").glob("*-ubyte.gz"):
        content = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8).copy()
        if "images" in path.name:
            pixels = content[16:]
            np.maximum(pixels, random.randint(1, 9, len(pixels), np.uint8), out=pixels)
        (folder / path.name).write_bytes(gzip.compress(content.tobytes(), 1))


def whole_command() -> Iterator[Row]:
    mnist()
    with threadpool_limits(2):
        ours, plain = alternate(lambda: command(*LINEAR, MANY_PHI), plain_realization)
    work = f"The whole command: 59,000 atoms, {N_PHI} Φ, seven linear candidates"
    yield Row(work, "plain NumPy", 30, ours, N_PHI * plain, "the peer timed on one Φ, times 100")


def limit() -> Iterator[Row]:
    """Beside the time that its matrix products would take at the rate of a large one."""
    square, sparse, dense = np.random.standard_normal((3000, 3000)), [], []
    command(*LINEAR, "--realizations", "2", "--test-per-class", "100")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(2):
        write_dense_digits(Path(folder))
        *seconds, product = alternate(
            lambda: sparse.append(command(*LINEAR, MANY_PHI)),
            lambda: dense.append(command(*LINEAR, MANY_PHI, folder=Path(folder))),
            lambda: square @ square,
        )
    rate = 2 * 3000**3 / product
    peer, least = f"{TERAFLOPS} TFLOP at {rate / 1e9:.0f} GFLOP/s", TERAFLOPS * 1e12 / rate
    cases = (("MNIST", 1.5, sparse), ("MNIST with no zero pixel", 1.8, dense))
    for (data, most, runs), ours in zip(cases, seconds, strict=True):
        stages = ", ".join(f"{name} {median(run[name] for run in runs):.1f} s" for name in runs[0])
        note = f"{ours / least:.2f} times the limit; {stages}"
        yield Row(f"The whole command on {data}", peer, 1 / most, ours, least, note)


def estimator() -> Iterator[Row]:
    train, test = unit_features(drawn(*mnist(), 100, 0), "Gaussian", 80, 0)
    crdask.CRBoostClassifier().fit(train.samples[::10], train.labels[::10])
    with threadpool_limits(1):
        ours, svm = alternate(
            lambda: crdask.CRBoostClassifier().fit(*train).predict(test.samples),
            lambda: tuned_svm(train.samples).fit(*train).predict(test.samples),
        )
    yield Row(
        "`CRBoostClassifier()`, 1,000 + 10,000 samples, one core", "the tuned SVM", 0.5, ours, svm
    )


def workers() -> Iterator[Row]:
    flags = ["--train-per-class", "100", "--validation-per-class", "100", "--resamples", "1"]
    flags += ["--candidate", "lasso:eps=0.002,0.02"]
    command(*flags, "--realizations", "1", "--test-per-class", "10", "--no-report")

    def seconds(count: int, scheduler: str, out: str | None = None) -> float:
        running = ["--realizations=16", f"--workers={count}", f"--scheduler={scheduler}"]
        return timed(lambda: command(*flags, *running, out=out))

    def one_round() -> list[float]:
        with tempfile.TemporaryDirectory() as out:
            twice = [seconds(2, "threads", out) for _ in range(2)]
        return [*twice, seconds(1, "threads"), seconds(2, "processes")]

    threads, again, one, processes = np.median([one_round() for _ in range(REPEATS)], axis=0)
    work = "A lasso sweep of 16 Φ, whole command"
    yield Row(f"{work}, two threads", "one worker", 1.8, threads, one)
    yield Row(f"{work}, two processes", "one worker", 1.8, processes, one)
    yield Row("Rerunning that sweep", "its first run", 10, again, threads)


def start_up() -> Iterator[Row]:
    def run(*arguments: str) -> None:
        subprocess.run(
            [sys.executable, "-m", "crdask.jobs.sweep", *arguments], check=True, capture_output=True
        )

    def demo() -> None:
        with tempfile.TemporaryDirectory() as out:
            run("--out", out)

    demo()
    helping, demonstrating = alternate(lambda: run("--help"), demo)
    yield Row("`--help`", "one second", 1, helping, 1.0)
    yield Row("The demo, with its report", "15 seconds", 1, demonstrating, 15.0)


PARTS = {part.__name__: part for part in (whole_command, limit, estimator, workers, start_up)}


def run(names: list[str] | None = None) -> list[Row]:
    return [row for name in names or PARTS for row in PARTS[name]()]


if __name__ == "__main__":
    print(table(run(sys.argv[1:])))
