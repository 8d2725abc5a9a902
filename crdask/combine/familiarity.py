"""Telling whether a query's scores look like those that validation saw.

A confidence is calibrated on the validation samples, and says nothing about a query that is unlike
all of them, such as a blank frame. Two numbers describe one candidate's scores for a query:

- the *level*, which is the mean score of the classes that did not win;
- the *lead*, which is how far the winner's score lies below that level.

A query is unfamiliar if its level is outside the validated range, or if its lead is smaller than
any that was validated. A large lead is no sign of it, since a copy of a training sample has one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from crdask.arrays import Floats, safe_divide

# A range is widened on either side by MARGIN of its width, and by a further MARGIN_SAMPLES / n of
# it, because n samples understate a range.
MARGIN = 0.1
MARGIN_SAMPLES = 3
# A lead below this share of the level may be mere rounding.
MIN_LEAD = 1e-4
# A query keeps half its confidence if one candidate in this many finds it wholly unfamiliar.
STRICTNESS = 40


@dataclass(frozen=True, eq=False)
class ScoreRanges:
    """The levels and leads that validation has made familiar.

    Attributes
    ----------
    low, high : (n_candidates,)
        The lowest and the highest familiar level.
    least_lead : (n_candidates,)
        The smallest familiar lead.
    """

    low: Floats
    high: Floats
    least_lead: Floats

    @classmethod
    def of(cls, scores: Floats, n_independent: int) -> Self:
        """Return the ranges of validation `scores` that come from `n_independent` groups.

        `scores` is (n_samples, n_candidates, n_classes).
        """
        levels, leads = levels_and_leads(scores)
        low, high = levels.min(axis=0), levels.max(axis=0)
        least_lead = leads.min(axis=0)
        least_lead[least_lead < MIN_LEAD * np.abs(high)] = 0
        slack = MARGIN + MARGIN_SAMPLES / n_independent
        margin = slack * (high - low)
        return cls(low - margin, high + margin, least_lead / (1 + slack))

    def widened(self, validated: Floats, refitted: Floats) -> Self:
        """Return ranges that also cover the scores of a fit on more samples.

        `validated` holds some samples' scores from a fit such as validation judged, and `refitted`
        their scores from the larger fit. Residuals can shrink a good deal between the two.
        """
        levels, leads = np.median(levels_and_leads(validated), axis=1)
        new_levels, new_leads = np.median(levels_and_leads(refitted), axis=1)
        growth = np.where(levels > 0, safe_divide(new_levels, levels), 1)
        return type(self)(
            np.minimum(self.low, self.low * growth),
            np.maximum(self.high, self.high * growth),
            self.least_lead * np.minimum(safe_divide(new_leads, leads), 1),
        )

    def familiarity(self, scores: Floats) -> Floats:
        """Return 1 for each query with `scores` in every range, and down to about 0.01 if not."""
        levels, leads = levels_and_leads(scores)
        beyond = np.maximum(self.low - levels, levels - self.high)
        # A copy of a training sample moves every score, by up to its lead. That lead is at most a
        # whole familiar level, so a larger one excuses nothing more.
        excused = np.minimum(leads, np.maximum(np.abs(self.low), np.abs(self.high)))
        outside = safe_divide(beyond, self.high - self.low + excused).clip(0, 1)
        flat = safe_divide(self.least_lead - leads, self.least_lead).clip(0, 1)
        novelty = np.mean(outside**2 + np.square(flat**2), axis=1)
        return np.asarray(1 / (1 + STRICTNESS * novelty))


def levels_and_leads(scores: Floats) -> tuple[Floats, Floats]:
    """Return the levels and the leads of `scores`, each as (n_samples, n_candidates)."""
    # NumPy reduces a short first axis several times faster than a short last one.
    by_class = np.ascontiguousarray(np.moveaxis(scores, 2, 0))
    best = by_class.min(axis=0)
    levels = (by_class.sum(axis=0, dtype=float) - best) / max(len(by_class) - 1, 1)
    return levels, levels - best
