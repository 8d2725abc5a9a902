"""CROC: (1 − λ)·NSC + λ·CRC, with its accuracy known exactly for every λ.

Blended scores are linear in λ, so each sample is classified correctly on one interval of λ, which
may be empty. The accuracy at any λ is the weight of the intervals that contain it.
"""

from collections.abc import Iterator, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from crdask.arrays import Floats, Ints
from crdask.combine.base import Combiner, Member
from crdask.combine.blend import Blend, ValidationScores, ValidationSubset, scatter

# The values of λ at which the result tables show a path.
GRID = np.arange(101) / 100


def pairs_of(members: Sequence[Member]) -> Ints:
    """Return the pairs of `members` that CROC can mix, as (n_pairs, 2) indices.

    Each blended subspace candidate is paired with each blended collaborative one of its view.
    """
    blended = [index for index, member in enumerate(members) if member.blended]
    subspace = [index for index in blended if members[index].approach == "subspace"]
    collaborative = [index for index in blended if members[index].approach == "collaborative"]
    pairs = [(a, b) for a in subspace for b in collaborative if members[a].view == members[b].view]
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


def _correct_intervals(
    scores: Floats, labels: Ints, pairs: Ints
) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Yield for each pair the samples that may be wrong at some λ, and where each is right.

    A sample is right from its `low` to its `high` λ, and never if low > high. The samples that are
    not listed are right at every λ.
    """
    from crdask.solvers.blends import correct_intervals, margins

    scores = np.ascontiguousarray(scores)
    labels = labels.astype(np.int64)
    sample_margins = margins(scores, labels)
    for first, second in pairs.tolist():
        yield correct_intervals(scores, labels, sample_margins, first, second)


def grid_counts(scores: Floats, labels: Ints, pairs: Ints) -> Ints:
    """Count the samples that each pair gets right at λ = 0, 0.01, ..., 1, from the exact path.

    Parameters
    ----------
    scores : (n_samples, n_candidates, n_classes)
    labels : (n_samples,)
    pairs : (n_pairs, 2)
        The result of `pairs_of`.

    Returns
    -------
    (n_pairs, 101)
    """
    counts = np.empty((len(pairs), len(GRID)), dtype=np.int64)
    intervals = _correct_intervals(scores, labels, pairs)
    for path, (rows, low, high) in zip(counts, intervals, strict=True):
        nonempty = low <= high
        n_opened = np.sort(low[nonempty]).searchsorted(GRID, "right")
        n_closed = np.sort(high[nonempty]).searchsorted(GRID)
        n_always_right = len(labels) - len(rows)
        path[:] = n_always_right + n_opened - n_closed
    return counts


def _best_lambda(low: Floats, high: Floats, weights: Floats) -> tuple[float, float]:
    """Return the λ that lies in the most weight of the intervals [low, high], and that weight.

    An end of the path, which is a single candidate, wins a tie. Otherwise λ is the middle of the
    widest best stretch.
    """
    nonempty = low <= high
    at_start = float(weights[nonempty & (low == 0)].sum())
    at_end = float(weights[nonempty & (high == 1)].sum())
    opens = nonempty & (low > 0)
    closes = nonempty & (high < 1)
    breakpoints = np.concatenate([[0.0], low[opens], high[closes], [1.0]])
    changes = np.concatenate([[at_start], weights[opens], -weights[closes], [0.0]])
    order = np.argsort(breakpoints, kind="stable")
    breakpoints = breakpoints[order]

    # The weight that is right on each stretch between two breakpoints.
    totals = np.cumsum(changes[order])[:-1]
    widths = np.diff(breakpoints)
    best = float(totals[widths > 1e-12].max())
    if max(at_start, at_end) >= best - 1e-12:
        return (0.0, at_start) if at_start >= at_end - 1e-12 else (1.0, at_end)
    widest = int(np.where(totals >= best - 1e-12, widths, -1).argmax())
    return float(breakpoints[widest] + widths[widest] / 2), best


class _Peak(NamedTuple):
    """The best point of one pair's path. `is_single` says that its λ, `mix`, is 0 or 1."""

    accuracy: float
    is_single: bool
    mix: float
    pair: list[int]

    def beats(self, other: "_Peak") -> bool:
        """Return whether this point is more accurate, or as accurate with fewer candidates."""
        return (self.accuracy, self.is_single) > (other.accuracy, other.is_single)


class CROC(Combiner):
    """CROC, which mixes one subspace method with one collaborative method.

    Validation picks the pair, and the λ in (1 − λ)·subspace + λ·collaborative.

    Attributes
    ----------
    mix
        A fixed λ.
    collaborative
        The name of the collaborative method to use, such as `lasso`.
    """

    name: ClassVar[str] = "croc"

    mix: float | None = Field(None, alias="lambda", ge=0, le=1)
    collaborative: str | None = None

    def eligible(self, members: Sequence[Member]) -> list[int]:
        """Return the members that belong to an allowed pair. See `Combiner.eligible`."""
        paired: set[int] = set()
        for first, second in pairs_of(members).tolist():
            if self.collaborative in (None, members[second].name):
                paired.update((first, second))
        return sorted(paired)

    def blends(
        self,
        validation_scores: ValidationScores,
        members: Sequence[Member],
        subsets: Sequence[ValidationSubset],
    ) -> Iterator[Blend]:
        """Yield the best pair at its best λ for each subset. See `Combiner.blends`."""
        labels = validation_scores.labels
        pairs = pairs_of(members)
        weights = np.array([scatter(s.weights, s.rows, len(labels)) for s in subsets])
        best = [_Peak(-1.0, False, 0.0, [0, 0])] * len(subsets)
        intervals = _correct_intervals(validation_scores.scores, labels, pairs)
        for pair, (rows, low, high) in zip(pairs.tolist(), intervals, strict=True):
            row_weights = weights.take(rows, axis=1)
            # Samples that are wrong at every λ bound the accuracy, which rules out most pairs.
            upper_bounds = 1 - row_weights @ (low > high)
            for index, upper_bound in enumerate(upper_bounds):
                if upper_bound > best[index].accuracy - 1e-9:
                    peak = self._peak(low, high, row_weights[index], pair)
                    if peak.beats(best[index]):
                        best[index] = peak
        for peak in best:
            yield Blend(scatter([1 - peak.mix, peak.mix], peak.pair, len(members)))

    def _peak(self, low: Floats, high: Floats, weights: Floats, pair: list[int]) -> _Peak:
        """Return a pair's best point, from the intervals of the samples that may be wrong."""
        in_subset = weights > 0
        low, high, weights = low[in_subset], high[in_subset], weights[in_subset]
        if self.mix is None:
            mix, weight_right = _best_lambda(low, high, weights)
        else:
            mix = self.mix
            weight_right = float(weights[(low <= mix) & (mix <= high)].sum())
        accuracy = round(1 - float(weights.sum()) + weight_right, 12)
        return _Peak(accuracy, mix in (0, 1), mix, pair)
