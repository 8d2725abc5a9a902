"""The folds of cross-fitting, each of which is scored by a fit that never saw it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from crdask.arrays import Bools, Ints
from crdask.splitting.sample_index import UNUSED
from crdask.splitting.spatial import near
from crdask.splitting.splits import Split


@dataclass(frozen=True, eq=False)
class Fold:
    """One of the fits that cross-fitting takes. Rows are indices among the training samples.

    Attributes
    ----------
    number
        Its index among the split's folds.
    n_samples
        The number of training samples.
    scored : (n_scored,)
        The ascending rows that it scores.
    excluded : (n_excluded,)
        The rows that it may not learn from: the scored ones and, in a scene, any near them.
    validation_numbers : (n_scored,)
        The scored samples' indices among all the validation samples.
    """

    number: int
    n_samples: int
    scored: Ints
    excluded: Ints
    validation_numbers: Ints

    @classmethod
    def of(cls, number: int, is_scored: Bools, positions: Ints | None, gap: int | None) -> Self:
        """Return a fold as if it were the only one that validates.

        Parameters
        ----------
        number
        is_scored : (n_samples,)
            The training samples that it scores.
        positions, gap
            As for `folds_of`.
        """
        is_excluded = is_scored
        if positions is not None and gap is not None:
            is_excluded = is_scored | near(positions, is_scored, gap)
        scored, excluded = np.flatnonzero(is_scored), np.flatnonzero(is_excluded)
        return cls(number, len(is_scored), scored, excluded, np.arange(len(scored)))

    @property
    def is_scored(self) -> Bools:
        """For each training sample, whether this fold scores it."""
        return self._mask(self.scored)

    @property
    def is_excluded(self) -> Bools:
        """For each training sample, whether this fold's fit leaves it out."""
        return self._mask(self.excluded)

    def _mask(self, rows: Ints) -> Bools:
        mask = np.zeros(self.n_samples, dtype=bool)
        mask[rows] = True
        return mask


def folds_of(split: Split, positions: Ints | None = None, gap: int | None = None) -> list[Fold]:
    """Return the folds of a split, which has none unless it validates by cross-fitting.

    Parameters
    ----------
    split
    positions : (n_training, 2)
        For a scene whose regions are kept apart, the line and column of each training pixel.
    gap
        How many pixels must then lie between a scored pixel and any that is learned from.
    """
    validation_numbers = np.cumsum(split.folds[split.rows("train")] != UNUSED) - 1
    folds = []
    for number, is_scored in enumerate(split.holdouts()):
        fold = Fold.of(number, is_scored, positions, gap)
        folds.append(replace(fold, validation_numbers=validation_numbers[fold.scored]))
    return folds
