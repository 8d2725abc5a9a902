"""People added to a gallery of Extended Yale B: beside a fresh fit, and beside a sweep's time."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

import click
import numpy as np

import crdask
from benchmarks.datasets import Labelled, data_folder, small_yale_b, yale_b
from benchmarks.harness import (
    Comparison,
    calibration_error,
    medians_in_turns,
    print_comparisons,
    print_table,
    run_job,
    scratch_folder,
    timed,
)

N_PEOPLE = 38
N_BINS = 10
# How many people a model starts with, and how many each update adds. The fresh fit comes first.
HISTORIES = {
    "a fresh fit on all 38": (38, 1),
    "30, and 8 added at once": (30, 8),
    "30, and 8 added one by one": (30, 1),
    "35, and 3 added: the most without learning again": (35, 3),
}


def grow_model(train: Labelled, n_first: int, step: int, folder: Path) -> Path:
    """Export a model of the first people, add the others by updates, and return the last model."""

    def people(start: int, stop: int) -> Labelled:
        return train.take((train.labels >= start) & (train.labels < stop))

    model = folder / f"{n_first}"
    if not model.exists():
        run = folder / f"run-{n_first}"
        crdask.sweep(train=people(0, n_first), resamples=1, report=False, quiet=True, out=run)
        crdask.export(run, model)
    for start in range(n_first, N_PEOPLE, step):
        updated = folder / f"{n_first}-{step}-{start}"
        crdask.update(model, add=people(start, start + step), out=updated)
        model = updated
    return model


def figures(model: Path, test: Labelled, n_first: int) -> list[float]:
    """Return accuracy, mean confidence and calibration error; then two of them for added people."""
    probabilities = crdask.load_model(model).predict_proba(test.samples)
    confidence = probabilities.max(axis=1)
    is_right = probabilities.argmax(axis=1) == test.labels
    is_added = test.labels >= min(n_first, N_PEOPLE - 3)
    return [
        is_right.mean(),
        confidence.mean(),
        calibration_error(probabilities, test.labels, N_BINS),
        is_right[is_added].mean(),
        confidence[is_added].mean(),
    ]


def accuracy_rows(name: str, faces: Labelled, per_person: int, n_draws: int) -> Iterator[list[str]]:
    """Yield a row for each history.

    Each draw orders the people and picks their training images. All other images are tested.
    """
    totals = np.zeros((len(HISTORIES), 5))
    for seed in range(n_draws):
        random = np.random.RandomState(seed)
        shuffled = Labelled(faces.samples, random.permutation(N_PEOPLE)[faces.labels])
        is_training = np.zeros(len(faces.labels), dtype=bool)
        for person in range(N_PEOPLE):
            rows = random.permutation(np.flatnonzero(shuffled.labels == person))
            is_training[rows[:per_person]] = True
        train = shuffled.take(is_training)
        test = shuffled.take(~is_training)
        with scratch_folder() as folder:
            for index, (n_first, step) in enumerate(HISTORIES.values()):
                totals[index] += figures(grow_model(train, n_first, step, folder), test, n_first)
    means = 100 * totals / n_draws
    for history, percentages in zip(HISTORIES, means, strict=True):
        cells = [f"{figure:.2f}" for figure in percentages]
        yield [name, history, *cells]


def time_updates(
    name: str, old: Path, new: Path, flags: list[str], folder: Path
) -> Iterator[Comparison]:
    """Time whole commands on 37 people. Each sweep has a new folder, so that it reuses nothing."""
    runs = (folder / f"run-{number}" for number in count())

    def sweep() -> float:
        return run_job(
            "sweep", "--train", old, *flags, "--resamples=1", "--out", next(runs)
        ).seconds

    def update(*change: object) -> float:
        out = ["--out", folder / "updated", "--overwrite"]
        return run_job("update", folder / "model", *change, *out).seconds

    sweep()
    crdask.export(folder / "run-0", folder / "model")
    adding, sweeping = medians_in_turns(lambda: update("--add", new), sweep)
    peer = "a sweep with `--resamples 1`"
    yield Comparison(f"`update --add`, one person, {name}", peer, adding, sweeping)
    model = crdask.load_model(folder / "model").set_params(n_jobs=-1)
    seconds = timed(lambda: model.add(new))
    yield Comparison(f"`model.add`, {name}", peer, seconds, sweeping, "once; ready to predict")
    seconds = update("--remove", model.classes_[0])
    yield Comparison(f"`update --remove`, {name}", peer, seconds, sweeping, "once")


def timings(folder: Path) -> Iterator[Comparison]:
    """Time the addition of the last person, as whole images and as small rows."""
    old = folder / "old"
    new = folder / "new"
    for number, person in enumerate(sorted(data_folder().glob("CroppedYale/yaleB*"))):
        gallery = old if number < N_PEOPLE - 1 else new
        gallery.mkdir(exist_ok=True)
        (gallery / person.name).symlink_to(person)
    yield from time_updates("whole images", old, new, ["--exclude=*Ambient*"], folder / "whole")

    old = folder / "old.npz"
    new = folder / "new.npz"
    samples, labels = small_yale_b()
    is_new = labels == N_PEOPLE - 1
    np.savez(old, X=samples[~is_new], y=labels[~is_new])
    np.savez(new, X=samples[is_new], y=labels[is_new])
    yield from time_updates("32x32 rows", old, new, [], folder / "small")


@click.command(help=__doc__)
def main() -> None:
    columns = [
        "Training",
        "Model",
        "Accuracy",
        "Confidence",
        "Calibration error",
        "Added people's accuracy",
        "Their confidence",
    ]
    rows = [
        *accuracy_rows("15 whole images each", yale_b().as_images(192, 168), 15, 1),
        *accuracy_rows("8 rows of 32x32 each, 3 draws", small_yale_b(), 8, 3),
    ]
    print_table(columns, rows, left=(0, 1))
    with scratch_folder() as folder:
        print_comparisons(timings(folder))
