"""What `suggest` gains over random picks, beside margin sampling, and what it costs.

The default model starts with 3 labels a class. Of the other samples, 60% are the pool and the rest
are the test set. Each of four rounds labels as many samples as there are classes.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import click
import numpy as np
from PIL import Image

import crdask
from benchmarks import datasets
from benchmarks.datasets import Labelled
from benchmarks.harness import duration, print_table, run_job, scratch_folder
from crdask.arrays import Array, Ints

FIRST_PER_CLASS = 3
POOL_SHARE = 0.6
N_ROUNDS = 4
RANDOM_DRAWS = 2  # for each seed, since one draw of random picks is noisy
MAX_SAMPLES = 3000

# A rule takes a fitted model, the pool and a count, and returns indices in the pool.
Rule = Callable[[crdask.CRBoostClassifier, Array, int], Ints]


def least_margin(model: crdask.CRBoostClassifier, pool: Array, count: int) -> Ints:
    """Pick the samples whose two highest probabilities are closest."""
    second, best = np.sort(model.predict_proba(pool), axis=1)[:, -2:].T
    return np.argsort(best - second, kind="stable")[:count]


RULES: tuple[Rule, ...] = (least_margin, crdask.CRBoostClassifier.suggest)


def some_rows(data: Labelled) -> Labelled:
    """Return MAX_SAMPLES of the samples, drawn at random."""
    return data.take(np.random.RandomState(0).permutation(len(data.labels))[:MAX_SAMPLES])


def image_files(name: str) -> Labelled:
    """Return the paths of the images in a folder's training and test parts."""
    paths = sorted((datasets.data_folder() / name).glob("*/*/*"))
    return Labelled.from_names(np.array(paths), [path.parent.name for path in paths])


def traffic_signs() -> Labelled:
    """Return the images of GTSRB."""
    paths, labels = image_files("gtsrb")
    return Labelled(np.array([Image.open(path).convert("RGB") for path in paths]), labels)


def encoded_flowers() -> Labelled:
    """Return the default encoder's features of the flowers, so that they are computed once."""
    paths, labels = image_files("flowers")
    few = datasets.first_per_class(labels, 2)
    model = crdask.CollaborativeClassifier(views="encoder").fit(list(paths[few]), labels[few])
    (view,) = model._classifier.model.views
    return Labelled(view.transform(model._read(list(paths))), labels)


@dataclass(frozen=True)
class Task:
    """A data set, how many seeds it gets by default, and the parameters of its model."""

    read: Callable[[], Labelled]
    n_seeds: int
    parameters: dict[str, str] = field(default_factory=dict)


TASKS = {
    "MNIST": Task(lambda: some_rows(datasets.mnist()[1]).as_images(28, 28), 6),
    "GTSRB": Task(traffic_signs, 4),
    "Pendigits": Task(lambda: some_rows(datasets.pendigits()[0]), 20),
    "Satimage": Task(lambda: some_rows(datasets.uci_table("satimage")), 20),
    "Flowers": Task(encoded_flowers, 30, {"views": "raw", "scale": "centre"}),
}


def accuracies(data: Labelled, parameters: dict[str, str], seed: int) -> list[float]:
    """Return one seed's final accuracy with random picks, and then with each of the RULES."""
    random = np.random.RandomState(seed)
    order = random.permutation(len(data.labels))
    first = order[datasets.first_per_class(data.labels[order], FIRST_PER_CLASS)]
    others = order[~np.isin(order, first)]
    pool, test = np.split(others, [round(POOL_SHARE * len(others))])
    n_classes = int(data.labels.max()) + 1

    def fitted(rows: Ints) -> crdask.CRBoostClassifier:
        return crdask.CRBoostClassifier(**parameters).fit(*data.take(rows))

    def after_rounds(rule: Rule, model: crdask.CRBoostClassifier) -> float:
        labelled, left = first, pool
        for _ in range(N_ROUNDS):
            picks = rule(model, data.samples[left], n_classes)
            labelled, left = np.append(labelled, left[picks]), np.delete(left, picks)
            model = fitted(labelled)
        return 100 * model.score(*data.take(test))

    draws = [random.permutation(pool)[: N_ROUNDS * n_classes] for _ in range(RANDOM_DRAWS)]
    at_random = [100 * fitted(np.append(first, picks)).score(*data.take(test)) for picks in draws]
    start = fitted(first)
    return [float(np.mean(at_random)), *(after_rounds(rule, start) for rule in RULES)]


def gain_row(name: str, n_seeds: int | None) -> list[str]:
    """Return a task's row: the accuracy of random picks, and each rule's lead over them."""
    task = TASKS[name]
    data, seeds = task.read(), range(n_seeds or task.n_seeds)
    results = np.array([accuracies(data, task.parameters, seed) for seed in seeds])
    leads = results[:, 1:] - results[:, :1]
    errors = leads.std(axis=0, ddof=1) / np.sqrt(len(seeds))
    cells = [f"{lead:.1f} ± {error:.1f}" for lead, error in zip(leads.mean(0), errors, strict=True)]
    return [name, str(len(seeds)), f"{results[:, 0].mean():.1f}", *cells]


def cost_row(folder: Path, n_samples: int) -> list[str]:
    """Return both commands' processor time and memory, on a pool of noisy pen strokes."""
    train, test = datasets.pendigits()
    model, pool = folder / "model", folder / "pool.npy"
    crdask.CRBoostClassifier().fit(*datasets.draw_training(train, test, 7, 0)[0]).save(model)
    random = np.random.RandomState(0)
    rows = test.samples[random.randint(len(test.labels), size=n_samples)]
    np.save(pool, (rows + 0.05 * random.normal(size=rows.shape)).astype(np.float32))
    times, cells = [], []
    for job in ("predict", "suggest"):
        start = children_seconds()
        process = run_job(job, model, pool, "--out", folder / f"{job}.csv", "--quiet")
        times.append(children_seconds() - start)
        cells.append(f"{duration(times[-1])}, {process.peak_megabytes:,.0f} MB")
    return [f"{n_samples:,}", *cells, f"{times[1] / times[0]:.2f}"]


def children_seconds() -> float:
    """Return the processor time of all the commands that have finished."""
    times = os.times()
    return times.children_user + times.children_system


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice([*TASKS, "cost"]))
@click.option("--seeds", type=click.IntRange(2), help="The number of seeds for every data set.")
def main(parts: tuple[str, ...], seeds: int | None) -> None:
    parts = parts or (*TASKS, "cost")
    if names := [name for name in parts if name in TASKS]:
        columns = ["Data", "Seeds", "Random picks", "Lead of least margin", "Lead of `suggest`"]
        print_table(columns, (gain_row(name, seeds) for name in names))
    if "cost" in parts:
        with scratch_folder() as folder:
            rows = (cost_row(folder, n_samples) for n_samples in (3000, 100_000, 1_000_000))
            print_table(["Pool", "`predict`", "`suggest`", "Ratio of times"], rows)
