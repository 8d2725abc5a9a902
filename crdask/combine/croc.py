"""CROC: (1 − λ)·NSC + λ·CRC, with its accuracy known exactly for every λ."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from crdask.arrays import Floats, Ints
from crdask.combine.base import Combiner, Member
from crdask.combine.blend import Blend, Evidence

GRID = np.arange(101) / 100


def pairs_of(members: Sequence[Member]) -> Ints:
    """(n_pairs, 2): each blended subspace candidate with each collaborative one of its view."""
    first, second = (
        [index for index, m in enumerate(members) if m.blended and m.approach == approach]
        for approach in ("subspace", "collaborative")
    )
    pairs = [(a, b) for a in first for b in second if members[a].view == members[b].view]
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


def grid_counts(scores: Floats, labels: Ints, pairs: Ints) -> Ints:
    """(n_pairs, 101): how many are right at λ = 0, 0.01, ..., 1, read off the exact path."""
    from crdask.solvers.blends import path_counts

    return path_counts(np.ascontiguousarray(scores), labels.astype(np.int64), pairs, GRID)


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


class CROC(Combiner):
    """The pair and λ that validation picks. `lambda` fixes λ; `collaborative` names a method."""

    name: ClassVar[str] = "croc"

    mix: float | None = Field(None, alias="lambda", ge=0, le=1)
    collaborative: str | None = None

    def suited(self, members: Sequence[Member]) -> list[int]:
        pairs = [p for p in pairs_of(members) if self.collaborative in (None, members[p[1]].name)]
        return sorted({int(index) for pair in pairs for index in pair})

    def blend(self, evidence: Evidence, members: Sequence[Member], near: Blend | None) -> Blend:
        from crdask.solvers.blends import right_intervals

        scores, labels = np.ascontiguousarray(evidence.scores), evidence.labels.astype(np.int64)
        weights, pairs = evidence.weights, pairs_of(members)

        def peak(first: int, second: int) -> tuple[float, float]:
            low, high = right_intervals(scores, labels, first, second)
            if self.mix is None:
                return best_lambda(low, high, weights)
            return self.mix, float(weights[(low <= self.mix) & (self.mix <= high)].sum())

        peaks = [peak(first, second) for first, second in pairs.tolist()]
        merits = [(round(accuracy, 12), mix in (0, 1)) for mix, accuracy in peaks]
        best = merits.index(max(merits))
        blend = np.zeros(len(members))
        blend[pairs[best]] = 1 - peaks[best][0], peaks[best][0]
        return Blend(blend)
