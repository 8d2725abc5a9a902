"""The samples of a pool that are kept for a closer look, in memory that does not grow with it.

The shortlist is a priority sample (Duffield, Lund and Thorup 2007) that favours uncertain samples.
A sample's key is a uniform number over its weight, and the lowest keys stay. The number comes from
a hash of the sample's values, so the shortlist does not depend on how the pool is cut into blocks,
or on the order in which they are finished.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Self

import numpy as np

from crdask.arrays import Floats, Ints

# The weight of a sample of which the model is sure. A new class may be mistaken for a known one.
LEAST_WEIGHT = 0.003


def keys_of(hashes: Ints, uncertainty: Floats) -> Floats:
    """Return the keys of samples whose values have these `hashes`, and this `uncertainty`."""
    return np.asarray(hashes / 2.0**64 / (uncertainty**2 + LEAST_WEIGHT))


@dataclass(frozen=True, eq=False)
class PoolSamples:
    """Some samples of the pool, with what the model says of them.

    Attributes
    ----------
    rows : (n_samples,)
        Their indices in the pool.
    hashes, keys : (n_samples,)
        The hash of each one's values, and its place in the queue for the shortlist.
    guesses, runners_up : (n_samples,)
        The indices of the class that the model gives each, and of the next most likely.
    confidence : (n_samples,)
        The probability of the guess.
    uncertainty : (n_samples,)
        One minus the margin by which that exceeds the runner-up's.
    points : (n_samples, n_coordinates)
        Their coordinates in the model's `Embedding`.
    """

    rows: Ints
    hashes: Ints
    keys: Floats
    guesses: Ints
    runners_up: Ints
    confidence: Floats
    uncertainty: Floats
    points: Floats

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the samples of all the `parts`, of which there is at least one."""
        names = [each.name for each in fields(cls)]
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def take(self, indices: Ints | slice) -> Self:
        """Return the samples at these `indices`."""
        return type(self)(*(getattr(self, each.name)[indices] for each in fields(self)))


@dataclass(eq=False)
class Shortlist:
    """The samples of lowest key among all that have been offered.

    Attributes
    ----------
    size
        How many samples stay.
    bound
        A key above which no sample can stay, so that it need not be embedded or sent.
    n_known, n_empty
        How many samples were passed over because the model has them, or are empty or blank.
    """

    size: int
    bound: float = np.inf
    n_known: int = 0
    n_empty: int = 0
    _parts: list[PoolSamples] = field(default_factory=list)

    def offer(self, samples: PoolSamples) -> None:
        """Consider some more `samples`."""
        self._parts.append(samples)
        if sum(map(len, self._parts)) >= 1.5 * self.size:
            self.samples()

    def merge(self, other: "Shortlist", first_row: int) -> None:
        """Take in the `other` shortlist, of the part of the pool that starts at `first_row`."""
        self.n_known += other.n_known
        self.n_empty += other.n_empty
        for part in other._parts:
            self.offer(replace(part, rows=first_row + part.rows))

    def samples(self) -> PoolSamples | None:
        """Return the samples that stay, by ascending key, or None if none has been offered.

        Of samples with the same values, only the first in the pool stays.
        """
        if not self._parts:
            return None
        offered = PoolSamples.joined(self._parts)
        by_row = np.argsort(offered.rows)
        distinct = by_row[np.unique(offered.hashes[by_row], return_index=True)[1]]
        kept = offered.take(
            distinct[np.argsort(offered.keys[distinct], kind="stable")[: self.size]]
        )
        if len(kept) == self.size:
            self.bound = min(self.bound, float(kept.keys[-1]))
        self._parts = [kept]
        return kept
