"""Validation scores for training samples, each from a fit that never saw it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from crdask.arrays import Bools, Floats, Ints
from crdask.splitting.spatial import near
from crdask.splitting.splits import UNUSED, Split

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]


def in_turn(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """The mapper that uses no other thread."""
    return [function(item) for item in items]


@dataclass(frozen=True, eq=False)
class Fold:
    """One of the fits that cross-fitting takes. The masks run over the training samples.

    held : the samples that it scores.
    without : those that it may not learn from: the held ones and, in a scene, any near them.
    numbers : the held samples' numbers among all that validate.
    """

    held: Bools
    without: Bools
    numbers: Ints


def folds_of(split: Split, places: Ints | None = None, gap: int | None = None) -> list[Fold]:
    """`positions` are those of the split's training pixels, where regions are kept `gap` apart."""
    numbers = np.cumsum(split.folds[split.rows("train")] != UNUSED) - 1

    def without(held: Bools) -> Bools:
        return held if places is None or gap is None else held | near(places, held, gap)

    return [Fold(held, without(held), numbers[held]) for held in split.holdouts()]


def assembled(parts: Iterable[tuple[Ints, Floats]], shape: tuple[int, ...]) -> Floats:
    """The refits' scores, each with its `numbers`, in the order of the validation samples."""
    scores = np.empty(shape, dtype=np.float32)
    for numbers, found in parts:
        scores[numbers] = found
    return scores
