"""Accuracy on partly covered or corrupted images, and the time that robust methods take."""

import time
from collections.abc import Callable, Sequence
from functools import partial

import click
import numpy as np
from PIL import Image
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

import crdask
from benchmarks import datasets
from benchmarks.datasets import Labelled
from benchmarks.harness import Comparison, medians_in_turns, print_comparisons, print_table, timed
from crdask.arrays import Array, Floats, Ints
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.methods.dictionary import Dictionary, Queries
from crdask.methods.registry import parse_candidates
from crdask.solvers.lasso import Lasso
from crdask.views.registry import parse_views

N_OTHER_TEST = 300
N_TIMED = 2  # queries of each kind of damage
ROBUST_SRC_EPS = 0.005

# From a stack of images to their classes.
Classifier = Callable[[Array], Ints]
# From a stack of images to damaged copies.
Damage = Callable[[Array], Array]


def single_candidate(candidate: str, view: str, train: Labelled) -> Classifier:
    """Fit one candidate on one view, with features of unit length."""
    schema = Schema(train.samples[0].size, image_shape=train.samples.shape[1:])
    transform = parse_views(view)[0].view.fit(train.samples[:0], schema, np.random.RandomState(0))

    def features(images: Array) -> Floats:
        return normalize(transform(SampleSet.bare(images.reshape(len(images), -1))).astype(float))

    dictionary = Dictionary.of(features(train.samples), train.labels, train.labels.max() + 1)
    scorer = parse_candidates(candidate)[0].method.fit(dictionary)
    return lambda images: scorer(Queries.of(features(images))).argmin(axis=1)


CONTESTANTS: dict[str, Callable[[Labelled], Classifier]] = {
    "Default": lambda train: crdask.CRBoostClassifier().fit(*train).predict,
    "`ridge:eps=0.03`": partial(single_candidate, "ridge:eps=0.03", "raw"),
    "`robust-src`": partial(single_candidate, "robust-src", "raw"),
    "`rrc`": partial(single_candidate, "rrc", "raw"),
    "`ridge:eps=1@orientations`": partial(single_candidate, "ridge:eps=1", "orientations"),
}


def covered(share: float, occluders: Sequence[Image.Image], images: Array) -> Array:
    """Cover this share of each image with a square at a random place; the occluders take turns."""
    random = np.random.RandomState(0)
    height, width = images.shape[1:3]
    side = round(np.sqrt(share * height * width))
    mode = "L" if images.ndim == 3 else "RGB"
    squares = [np.asarray(each.convert(mode).resize((side, side))) for each in occluders]
    damaged = images.copy()
    for index, image in enumerate(damaged):
        top = random.randint(height - side + 1)
        left = random.randint(width - side + 1)
        image[top : top + side, left : left + side] = squares[index % len(squares)]
    return damaged


def corrupted(share: float, images: Array) -> Array:
    """Replace this share of each image's values by uniform noise."""
    random = np.random.RandomState(0)
    damaged = images.reshape(len(images), -1).copy()
    for row in damaged:
        hit = random.permutation(len(row))[: round(share * len(row))]
        row[hit] = random.randint(256, size=len(hit))
    return damaged.reshape(images.shape)


def photographs(part: str, chosen: slice) -> list[Image.Image]:
    """Return some of the flowers in the folder `part`, in the order of their paths."""
    paths = sorted((datasets.data_folder() / "flowers" / part).glob("*/*"))
    return [Image.open(path).copy() for path in paths[chosen]]


def usual_damages() -> dict[str, Damage]:
    """Return the field's usual tests, in which one photograph is the occluder."""
    daisy = photographs("train", slice(3, 4))
    damages: dict[str, Damage] = {"none": np.copy}
    for share in (0.3, 0.5, 0.7):
        damages[f"block of {share:.0%}, one photograph"] = partial(covered, share, daisy)
    for share in (0.5, 0.7):
        damages[f"{share:.0%} of pixels"] = partial(corrupted, share)
    return damages


def other_blocks() -> dict[str, Damage]:
    """Return blocks of varied photographs and of plain shades."""
    varied = photographs("test", slice(None, None, 7))
    return {
        "block of 50%, 50 photographs": partial(covered, 0.5, varied),
        "block of 70%, 50 photographs": partial(covered, 0.7, varied),
        "block of 50%, grey": partial(covered, 0.5, [Image.new("L", (1, 1), 128)]),
        "block of 50%, black": partial(covered, 0.5, [Image.new("L", (1, 1), 0)]),
    }


def light_damages() -> dict[str, Damage]:
    """Return tests for images that are not aligned, and so bear less damage than faces."""
    varied = photographs("test", slice(None, None, 7))
    return {
        "none": np.copy,
        "block of 15%, 50 photographs": partial(covered, 0.15, varied),
        "30% of pixels": partial(corrupted, 0.3),
    }


def print_accuracies(
    name: str, train: Labelled, test: Labelled, damages: dict[str, Damage]
) -> dict[str, Classifier]:
    """Print each contestant's accuracy under each damage, and return the fitted contestants."""
    fitted = {label: fit(train) for label, fit in CONTESTANTS.items()}

    def row(label: str, damage: Damage) -> list[str]:
        images = damage(test.samples)
        accuracies = (np.mean(classify(images) == test.labels) for classify in fitted.values())
        return [label, *(f"{100 * accuracy:.1f}" for accuracy in accuracies)]

    print_table([f"Damage to {name}", *fitted], (row(*each) for each in damages.items()))
    return fitted


def print_times(train: Labelled, test: Labelled, fitted: dict[str, Classifier]) -> None:
    """Print the time of a query, beside that of a solver that treats I as any other atoms."""
    some = test.samples[:: len(test.labels) // N_TIMED][:N_TIMED]
    images = np.concatenate([damage(some) for damage in usual_damages().values()])
    atoms, queries = (normalize(each.reshape(len(each), -1)) for each in (train.samples, images))
    general = Lasso(np.vstack([atoms, np.eye(atoms.shape[1])]))
    general.solve(queries[:1], [ROBUST_SRC_EPS])
    sides = [partial(general.solve, queries, [ROBUST_SRC_EPS])]
    sides += [partial(classify, images) for classify in fitted.values()]
    trials = (partial(timed, side, time.process_time) for side in sides)
    peer, *seconds = np.divide(medians_in_turns(*trials), len(images))
    print_comparisons(
        Comparison(f"{label}, one query", "the general lasso over [Ψ, I]", own, peer)
        for label, own in zip(fitted, seconds, strict=True)
    )


@click.command(help=__doc__)
def main() -> None:
    with threadpool_limits(1):
        faces = datasets.yale_b_by_lighting()
        fitted = print_accuracies("Yale B", *faces, usual_damages() | other_blocks())
        print_times(*faces, fitted)
        digits = datasets.draw_training(*datasets.mnist(), per_class=50, seed=0)
        others = {
            "MNIST": (digits, (28, 28)),
            "GTSRB": (datasets.read_files("gtsrb/train", "gtsrb/test"), (35, 35, 3)),
        }
        for name, (parts, shape) in others.items():
            train, test = (Labelled(rows.reshape(-1, *shape), labels) for rows, labels in parts)
            some = np.random.RandomState(0).permutation(len(test.labels))[:N_OTHER_TEST]
            print_accuracies(name, train, test.take(some), light_damages())
