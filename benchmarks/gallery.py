"""People added to a gallery of Extended Yale B: beside a fresh fit, and beside a sweep's time."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy

import crdask
from benchmarks.datasets import Labelled, data_folder, yale_b
from benchmarks.measure import Row, alternate, table, timed
from crdask.arrays import Bools

N_PEOPLE, N_BINS = 38, 10
# How many people a model starts with, and how many each update adds. The fresh fit comes first.
HISTORIES = {
    "a fresh fit on all 38": (38, 1),
    "30, and 8 added at once": (30, 8),
    "30, and 8 added one by one": (30, 1),
    "35, and 3 added: the most without learning again": (35, 3),
}


def small_faces() -> Labelled:
    """At 32x32, as rows that do not say that they are images."""
    content = scipy.io.loadmat(data_folder() / "matlab/yaleb_rows.mat")
    return Labelled(content["fea"], np.unique(content["gnd"].ravel(), return_inverse=True)[1])


def grown(faces: Labelled, training: Bools, first: int, step: int, folder: Path) -> Path:
    """The exported model of the first people, after the updates that bring in the others."""

    def people(start: int, stop: int) -> Labelled:
        rows = training & (faces.labels >= start) & (faces.labels < stop)
        return Labelled(faces.samples[rows], faces.labels[rows])

    model = folder / f"{first}"
    if not model.exists():
        run = folder / f"run-{first}"
        crdask.sweep(train=people(0, first), resamples=1, report=False, quiet=True, out=run)
        crdask.export(run, model)
    for start in range(first, N_PEOPLE, step):
        before, model = model, folder / f"{first}-{step}-{start}"
        crdask.update(before, add=people(start, start + step), out=model)
    return model


def figures(model: Path, test: Labelled, first: int) -> list[float]:
    """Accuracy, mean confidence and calibration error; then the first two for the added people."""
    chances = crdask.load_model(model).predict_proba(test.samples)
    confidence, right = chances.max(axis=1), chances.argmax(axis=1) == test.labels
    bins = np.minimum(confidence * N_BINS, N_BINS - 1).astype(int)
    error = np.abs(np.bincount(bins, confidence - right)).sum() / len(right)
    added = test.labels >= min(first, N_PEOPLE - 3)
    return [right.mean(), confidence.mean(), error, right[added].mean(), confidence[added].mean()]


def accuracy(name: str, faces: Labelled, per_person: int, n_draws: int) -> Iterator[str]:
    """Each draw orders the people and picks their training images. All other images are tested."""
    found = np.zeros((len(HISTORIES), 5))
    for draw in range(n_draws):
        random = np.random.RandomState(draw)
        drawn = Labelled(faces.samples, random.permutation(N_PEOPLE)[faces.labels])
        training = np.zeros(len(faces.labels), dtype=bool)
        for person in range(N_PEOPLE):
            training[random.permutation(np.flatnonzero(drawn.labels == person))[:per_person]] = True
        test = Labelled(drawn.samples[~training], drawn.labels[~training])
        with tempfile.TemporaryDirectory() as folder:
            for at, (first, step) in enumerate(HISTORIES.values()):
                found[at] += figures(grown(drawn, training, first, step, Path(folder)), test, first)
    for history, own in zip(HISTORIES, 100 * found / n_draws, strict=True):
        missed = ", missed" * bool(own[0] < 100 * found[0, 0] / n_draws - 1)
        cells = [name, history, f"{own[0]:.2f}{missed}", *(f"{each:.2f}" for each in own[1:])]
        yield f"| {' | '.join(cells)} |"


def command(job: str, *arguments: object) -> None:
    line = [sys.executable, "-m", f"crdask.jobs.{job}", *map(str, arguments)]
    subprocess.run(line, check=True, capture_output=True)


def times(name: str, old: Path, new: Path, flags: list[str], folder: Path) -> Iterator[Row]:
    """Whole commands on 37 people. Each sweep has a new folder, so that it reuses nothing."""
    runs = (folder / f"run-{number}" for number in range(99))

    def sweep() -> None:
        command("sweep", "--train", old, *flags, "--resamples=1", "--out", next(runs))

    def update(*change: object) -> None:
        command("update", folder / "model", *change, "--out", folder / "updated", "--overwrite")

    sweep()
    crdask.export(folder / "run-0", folder / "model")
    adding, sweeping = alternate(lambda: update("--add", new), sweep)
    peer = "a sweep with `--resamples 1`"
    yield Row(f"`update --add`, one person, {name}", peer, 4, adding, sweeping)
    model = crdask.load_model(folder / "model").set_params(n_jobs=-1)
    seconds = timed(lambda: model.add(new))
    yield Row(f"`model.add`, {name}", peer, None, seconds, sweeping, "once; ready to predict")
    seconds = timed(lambda: update("--remove", model.classes_[0]))
    yield Row(f"`update --remove`, {name}", peer, None, seconds, sweeping, "once")


def timings(folder: Path) -> Iterator[Row]:
    samples, labels = small_faces()
    for number, person in enumerate(sorted(data_folder().glob("CroppedYale/yaleB*"))):
        (own := folder / ("old" if number < N_PEOPLE - 1 else "new")).mkdir(exist_ok=True)
        (own / person.name).symlink_to(person)
    for name, rows in {"old": labels < N_PEOPLE - 1, "new": labels == N_PEOPLE - 1}.items():
        np.savez(folder / f"{name}.npz", X=samples[rows], y=labels[rows])
    flags = ["--exclude=*Ambient*"]
    yield from times("whole images", folder / "old", folder / "new", flags, folder / "whole")
    yield from times("32x32 rows", folder / "old.npz", folder / "new.npz", [], folder / "small")


def report() -> str:
    whole = Labelled(yale_b().samples.reshape(-1, 192, 168), yale_b().labels)
    lines = [
        "| Training | Model | Accuracy | Confidence | Calibration error | "
        "Added people's accuracy | Their confidence |",
        "|---|---|--:|--:|--:|--:|--:|",
        *accuracy("15 whole images each", whole, 15, 1),
        *accuracy("8 rows of 32x32 each, 3 draws", small_faces(), 8, 3),
    ]
    with tempfile.TemporaryDirectory() as folder:
        return "\n".join([*lines, "", table(timings(Path(folder)))])
