"""CROC: (1 − λ)·NSC + λ·CRC, with its accuracy known exactly for every λ."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from crdask.arrays import Floats, Ints
from crdask.combine.base import Combiner, Member
from crdask.combine.blend import Blend, ValidationScores, ValidationSubset, scattered

GRID = np.arange(101) / 100


def pairs_of(members: Sequence[Member]) -> Ints:
    """(n_pairs, 2): each blended subspace candidate with each collaborative one of its view."""
    first, second = (
        [index for index, m in enumerate(members) if m.blended and m.approach == approach]
        for approach in ("subspace", "collaborative")
    )
    pairs = [(a, b) for a in first for b in second if members[a].view == members[b].view]
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


def doubtful(scores: Floats, labels: Ints, pairs: Ints) -> Iterator[tuple[Ints, Floats, Floats]]:
    """For each pair, the samples that may be wrong at some λ, and where each is right."""
    from crdask.solvers.blends import doubtful_intervals, margins

    scores, labels = np.ascontiguousarray(scores), labels.astype(np.int64)
    gaps = margins(scores, labels)
    return (doubtful_intervals(scores, labels, gaps, *pair) for pair in pairs.tolist())


def grid_counts(scores: Floats, labels: Ints, pairs: Ints) -> Ints:
    """(n_pairs, 101): how many are right at λ = 0, 0.01, ..., 1, read off the exact path."""
    counts = np.empty((len(pairs), len(GRID)), dtype=np.int64)
    for path, (rows, low, high) in zip(counts, doubtful(scores, labels, pairs), strict=True):
        opens, closes = (np.sort(ends[low <= high]) for ends in (low, high))
        within = opens.searchsorted(GRID, "right") - closes.searchsorted(GRID)
        path[:] = len(labels) - len(rows) + within
    return counts


def best_lambda(low: Floats, high: Floats, weights: Floats) -> tuple[float, float]:
    """The λ in the most weight of the intervals [low, high], and that weight.

    An end of the path, which is a single candidate, wins a tie. Otherwise λ is the middle of the
    widest best stretch.
    """
    right = low <= high
    at_start, at_end = (float(weights[right & end].sum()) for end in (low == 0, high == 1))
    opens, closes = right & (low > 0), right & (high < 1)
    places = np.concatenate([[0.0], low[opens], high[closes], [1.0]])
    changes = np.concatenate([[at_start], weights[opens], -weights[closes], [0.0]])
    order = np.argsort(places, kind="stable")
    places, levels = places[order], np.cumsum(changes[order])[:-1]
    widths = np.diff(places)
    top = float(levels[widths > 1e-12].max())
    if max(at_start, at_end) >= top - 1e-12:
        return (0.0, at_start) if at_start >= at_end - 1e-12 else (1.0, at_end)
    widest = int(np.where(levels >= top - 1e-12, widths, -1).argmax())
    return float(places[widest] + widths[widest] / 2), top


class Peak(NamedTuple):
    """The best point of one pair's path."""

    accuracy: float
    is_single: bool
    mix: float
    pair: list[int]


class CROC(Combiner):
    """The pair and λ that validation picks. `lambda` fixes λ; `collaborative` names a method."""

    name: ClassVar[str] = "croc"

    mix: float | None = Field(None, alias="lambda", ge=0, le=1)
    collaborative: str | None = None

    def suited(self, members: Sequence[Member]) -> list[int]:
        pairs = [p for p in pairs_of(members) if self.collaborative in (None, members[p[1]].name)]
        return sorted({int(index) for pair in pairs for index in pair})

    def blends(
        self,
        validation_scores: ValidationScores,
        members: Sequence[Member],
        parts: Sequence[ValidationSubset],
    ) -> Iterator[Blend]:
        labels, pairs = validation_scores.labels, pairs_of(members)
        weights = np.array([scattered(part.weights, part.rows, len(labels)) for part in parts])
        best = [Peak(-1.0, False, 0.0, [0, 0])] * len(parts)
        intervals = doubtful(validation_scores.scores, labels, pairs)
        for pair, (rows, low, high) in zip(pairs.tolist(), intervals, strict=True):
            listed = weights.take(rows, axis=1)
            for place, ceiling in enumerate(1 - listed @ (low > high)):
                if ceiling > best[place].accuracy - 1e-9:
                    peak = self._peak(low, high, listed[place], pair)
                    best[place] = max(best[place], peak, key=lambda each: each[:2])
        for peak in best:
            yield Blend(scattered([1 - peak.mix, peak.mix], peak.pair, len(members)))

    def _peak(self, low: Floats, high: Floats, weights: Floats, pair: list[int]) -> Peak:
        """The samples that are not listed are right at every λ."""
        low, high, weights = (values[weights > 0] for values in (low, high, weights))
        if self.mix is None:
            mix, right = best_lambda(low, high, weights)
        else:
            mix, right = self.mix, float(weights[(low <= self.mix) & (self.mix <= high)].sum())
        return Peak(round(1 - float(weights.sum()) + right, 12), mix in (0, 1), mix, pair)
