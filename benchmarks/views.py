"""The default views on few labelled images and on a scene, beside peers and release 0.1.0.

The encoder's rows need crdask[encoder], and take about ten minutes on two cores, once.
"""

import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import click
import numpy as np
from sklearn.linear_model import LogisticRegressionCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

import crdask
from benchmarks.accuracy import tuned_svm
from benchmarks.datasets import data_folder
from benchmarks.measure import Row, released, table, timed
from crdask.arrays import Array
from crdask.outputs.run_folder import Run
from crdask.store.run.features import StoredFeatures, training_of
from crdask.views.registry import parse_views

TASKS = {
    "flowers": "--train flowers",
    "cifar": "--train cifar",
    "gtsrb": "--train gtsrb",
    "mnist": "--train mnist/train-images-idx3-ubyte.gz --test mnist/t10k-images-idx3-ubyte.gz "
    "--order first --train-per-class 40 --test-per-class 60",
    "yale": "--train CroppedYale --exclude *Ambient* --resize 48x42 --train-per-class 5 "
    "--resamples 1",
}
RELEASED_FLAGS = {"flowers": " --resize 64x64"}  # it refused photographs of mixed sizes
PINES = (
    "--train pines/Indian_pines_corrected.npy --label-file pines/Indian_pines_gt.npy "
    "--train-per-class 0.1 --resamples 3 --no-report"
)


def sweep(flags: str, out: Path, environment: Mapping[str, str] | None = None) -> float:
    """The whole command's seconds."""
    command = [sys.executable, "-m", "crdask.jobs.sweep", *flags.split(), "--quiet", f"--out={out}"]
    return timed(
        lambda: subprocess.run(
            command, cwd=data_folder(), env=environment, check=True, stdout=subprocess.DEVNULL
        )
    )


def accuracy(out: Path) -> float:
    return float(json.loads((out / "summary.json").read_text())["chosen"]["test"])


def features(run: Run, view: str, resample: int = 0, **setting: str) -> list[Array]:
    """A split's training features and labels, and then its test features and labels."""
    cell, store = run.setting_plans(**setting)[0], run.store
    split = store.split(cell.split.key, resample)
    train, test = (training_of(store, split.rows(role)) for role in ("train", "test"))
    fitted = StoredFeatures.fitted(
        store, cell, parse_views(view)[0], run.plan.sample_schema, train.samples
    )
    return [each for part in map(fitted.of, (train, test)) for each in (part.samples, part.labels)]


def svm_accuracy(train: Array, labels: Array, test: Array, truth: Array) -> float:
    """Cross-validation picks between unit length and standardised columns too."""
    searches = []
    for scale in (normalize, StandardScaler().fit(train).transform):
        gram = scale(train) @ scale(train).T
        # Coordinates in the training samples' span keep the search quick on wide features.
        values, vectors = np.linalg.eigh(gram)
        keep = values > 1e-9 * values[-1]
        basis = scale(train).T @ (vectors[:, keep] / np.sqrt(values[keep]))
        inside = scale(test) @ basis
        outside = np.sqrt(np.maximum((scale(test) ** 2).sum(1) - (inside**2).sum(1), 0))
        known = np.column_stack([scale(train) @ basis, np.zeros(len(train))])
        search = tuned_svm(known, n_jobs=2).fit(known, labels)
        searches.append(
            (search.best_score_, search.score(np.column_stack([inside, outside]), truth))
        )
    return float(max(searches, key=lambda search: search[0])[1])


def image_figures(out: Path, encoder: Path | None) -> Iterator[tuple[str, float]]:
    run = crdask.open_run(out)
    yield "Default", accuracy(out)
    best = max(run.summary["views"], key=lambda view: view["validation"])["view"]
    yield "The view that validates best, with a tuned SVM", svm_accuracy(*features(run, best))
    if encoder:
        out = encoder.resolve() / out.name
        sweep(f"{TASKS[out.name]} --view auto --view encoder --no-report", out)
        train, labels, test, truth = features(crdask.open_run(out), "encoder")
        logistic = make_pipeline(StandardScaler(), LogisticRegressionCV(max_iter=2000))
        yield "`--view auto --view encoder`", accuracy(out)
        yield "The encoder with logistic regression", logistic.fit(train, labels).score(test, truth)


def speed(folder: Path) -> Iterator[str]:
    ours = theirs = 0.0
    with released() as old:
        for environment in (None, old):  # compiles each side's kernels
            sweep(TASKS["cifar"], folder / f"warm-{bool(environment)}", environment)
        for name, flags in TASKS.items():
            ours += sweep(flags, folder / name)
            theirs += sweep(flags + RELEASED_FLAGS.get(name, ""), folder / f"old-{name}", old)
    yield table([Row("The five image tasks", "release 0.1.0", 1 / 7, ours, theirs)]) + "\n"


def images(folder: Path, encoder: Path | None) -> Iterator[str]:
    yield from speed(folder)
    figures = {"Release 0.1.0": [accuracy(folder / f"old-{name}") for name in TASKS]}
    for name in TASKS:
        for row, figure in image_figures(folder / name, encoder):
            figures.setdefault(row, []).append(figure)
    yield f"| Test accuracy | {' | '.join(TASKS)} | Mean |\n|---|{'--:|' * (len(TASKS) + 1)}"
    for row, found in figures.items():
        yield f"| {row} | {' | '.join(f'{100 * each:.1f}' for each in [*found, np.mean(found)])} |"


def scene(folder: Path) -> Iterator[str]:
    sweep(PINES, folder / "pines")
    run = crdask.open_run(folder / "pines")
    yield "| Holdout | Overall | Average | Kappa | Tuned SVM on the pixels |\n|---|--:|--:|--:|--:|"
    for each in run.summary["headlines"]:
        holdout, resamples = (
            each["setting"]["holdout"],
            range(run.plan.setting_plans[0].n_resamples),
        )
        svm = np.mean([svm_accuracy(*features(run, "raw", n, holdout=holdout)) for n in resamples])
        ours = f"{100 * each['accuracy']:.2f} | {100 * each['balanced_accuracy']:.2f}"
        yield f"| `{holdout}` | {ours} | {each['kappa']:.3f} | {100 * svm:.2f} |"


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(["images", "speed", "scene"]))
@click.option("--encoder", type=Path, help="Add the encoder's rows, and keep its runs here.")
def main(parts: tuple[str, ...], encoder: Path | None) -> None:
    reports = {"images": partial(images, encoder=encoder), "speed": speed, "scene": scene}
    warnings.simplefilter("ignore")  # the peers' searches complain of small classes
    with tempfile.TemporaryDirectory() as name:
        for part in parts or ("images", "scene"):
            for line in reports[part](Path(name)):
                click.echo(line)
            click.echo()


if __name__ == "__main__":
    main()
