"""The default views on few labelled images and on a scene, beside peers.

The encoder's rows need crdask[encoder], and take about ten minutes on two cores, once.
"""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click
import numpy as np

import crdask
from benchmarks import peers
from benchmarks.datasets import MNIST_FLAGS, PINES_FLAGS, Labelled, TrainAndTest, data_folder
from benchmarks.harness import duration, print_table, read_summary, run_job, scratch_folder
from crdask.outputs.run_folder import Run
from crdask.store.run.features import StoredFeatures, training_of
from crdask.views.registry import parse_views

TASKS = {
    "flowers": "--train flowers",
    "cifar": "--train cifar",
    "gtsrb": "--train gtsrb",
    "mnist": f"{MNIST_FLAGS} --order first --train-per-class 40 --test-per-class 60",
    "yale": "--train CroppedYale --exclude *Ambient* --resize 48x42 --train-per-class 5 "
    "--resamples 1",
}
PINES = f"{PINES_FLAGS} --train-per-class 0.1 --resamples 3 --no-report"


def sweep(flags: str, out: Path) -> float:
    """Run a sweep in the data folder, and return the whole command's seconds."""
    return run_job("sweep", *flags.split(), "--quiet", f"--out={out}", cwd=data_folder()).seconds


def features(run: Run, view: str, resample: int = 0, **setting: str) -> TrainAndTest:
    """Return the training and test samples of one of the run's splits, in one view."""
    store = run.store
    setting_plan = run.setting_plans(**setting)[0]
    split = store.split(setting_plan.split.key, resample)
    train, test = (training_of(store, split.rows(role)) for role in ("train", "test"))
    fitted = StoredFeatures.fitted(
        store, setting_plan, parse_views(view)[0], run.plan.sample_schema, train.values
    )
    viewed = (fitted.viewed(part).training for part in (train, test))
    return tuple(Labelled(part.values, part.labels) for part in viewed)


def image_accuracies(out: Path, encoder: Path | None) -> Iterator[tuple[str, float]]:
    """Yield the name and the test accuracy of each side, for the task whose run is in `out`."""
    summary = read_summary(out)
    yield "Default", summary["chosen"]["test"]
    best = max(summary["views"], key=lambda view: view["validation"])["view"]
    svm = peers.wide_svm_accuracy(*features(crdask.open_run(out), best))
    yield "The view that validates best, with a tuned SVM", svm
    if encoder:
        out = encoder.resolve() / out.name
        sweep(f"{TASKS[out.name]} --view auto --view encoder --no-report", out)
        yield "`--view auto --view encoder`", read_summary(out)["chosen"]["test"]
        train, test = features(crdask.open_run(out), "encoder")
        logistic = peers.logistic_regression().fit(*train)
        yield "The encoder with logistic regression", logistic.score(*test)


def speed(folder: Path) -> None:
    """Run the five image tasks into `folder`, and print their total time."""
    sweep(TASKS["cifar"], folder / "warm")  # compiles the kernels
    seconds = sum(sweep(flags, folder / name) for name, flags in TASKS.items())
    print_table(["Work", "Time"], [["The five image tasks", duration(seconds)]])


def images(folder: Path, encoder: Path | None) -> None:
    """Print the time of the image tasks, and each side's accuracy on them."""
    speed(folder)
    by_side = {}
    for name in TASKS:
        for side, accuracy in image_accuracies(folder / name, encoder):
            by_side.setdefault(side, []).append(accuracy)
    rows = []
    for side, accuracies in by_side.items():
        cells = [f"{100 * accuracy:.1f}" for accuracy in [*accuracies, np.mean(accuracies)]]
        rows.append([side, *cells])
    print_table(["Test accuracy", *TASKS, "Mean"], rows)


def scene(folder: Path) -> None:
    """Print the accuracies on Indian Pines for each way of holding pixels out."""
    sweep(PINES, folder / "pines")
    run = crdask.open_run(folder / "pines")
    rows = []
    for headline in read_summary(folder / "pines")["headlines"]:
        holdout = headline["setting"]["holdout"]
        svm_accuracies = [
            peers.wide_svm_accuracy(*features(run, "raw", resample, holdout=holdout))
            for resample in range(run.plan.setting_plans[0].n_resamples)
        ]
        rows.append(
            [
                f"`{holdout}`",
                f"{100 * headline['accuracy']:.2f}",
                f"{100 * headline['balanced_accuracy']:.2f}",
                f"{headline['kappa']:.3f}",
                f"{100 * np.mean(svm_accuracies):.2f}",
            ]
        )
    print_table(["Holdout", "Overall", "Average", "Kappa", "Tuned SVM on the pixels"], rows)


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["images", "speed", "scene"]))
@click.option("--encoder", type=Path, help="Add the encoder's rows, and keep its runs here.")
def main(parts: tuple[str, ...], encoder: Path | None) -> None:
    reports = {"images": partial(images, encoder=encoder), "speed": speed, "scene": scene}
    warnings.simplefilter("ignore")  # the peers' searches complain of small classes
    for part in parts or ("images", "scene"):
        with scratch_folder() as folder:
            reports[part](folder)
