"""The score that a stranger of a new class exceeds at a given rate, on average over such classes.

The training samples stand in for strangers, but K classes show only K kinds of stranger. Their
quantile is therefore too low, for three reasons, each of which fades as K grows.

1. A stand-in can be mistaken for K − 1 classes, and a real stranger for K.
2. The spread between classes is estimated from K means. This matters most where classes overlap.
3. With probability 1/(K + 1), a new class resembles the known ones more than any stand-in's class
   does. This matters most where the known classes happen to lie far apart.

The form of these corrections was chosen on Segment, USPS, SwedishLeaf, Indian Pines and synthetic
clusters, and on other draws of Pendigits, Letter, Vowel, Satimage and Extended Yale B than those of
`benchmarks.false_accept`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from crdask.arrays import Floats, Ints

# The least share of the stand-ins' variance that is put down to their class. Two neighbouring
# classes stand in for each other at the same distance, so a few classes understate that share.
MIN_BETWEEN_CLASSES = 0.4
TINY = 1e-9


def threshold(scores: Floats, labels: Ints, known: Floats, rate: float) -> float:
    """Return the score that strangers of a new class exceed at a given mean rate.

    Parameters
    ----------
    scores, labels : (n_stand_ins,)
        The stand-ins' scores, each from a dictionary without its class, and their classes.
    known : (n_known,)
        The scores of held-out samples of known classes. It is empty if none can be held out.
    rate
        The share of strangers that may exceed the result.
    """
    stand_ins = StandIns.of(scores, labels)
    widened = stand_ins.prediction_limit(rate / stand_ins.pass_ratio)
    if not len(known):
        return widened
    return stand_ins.allowing_for_a_nearer_class(widened, float(np.median(known)), rate)


@dataclass(frozen=True, eq=False)
class StandIns:
    """The scores of training samples that stand in for strangers.

    Attributes
    ----------
    scores : (n_samples,)
        Each stand-in's score.
    weights : (n_samples,)
        Weights that sum to 1 and count every class alike.
    means : (n_classes,)
        Each class's mean score.
    residuals : (n_samples,)
        Each score less the mean of its class.
    """

    scores: Floats
    weights: Floats
    means: Floats
    residuals: Floats

    @classmethod
    def of(cls, scores: Floats, labels: Ints) -> Self:
        """Return the stand-ins that have these `scores` and `labels`."""
        _, classes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        means = np.bincount(classes, scores) / sizes
        return cls(scores, 1 / (sizes[classes] * len(sizes)), means, scores - means[classes])

    @property
    def pass_ratio(self) -> float:
        """How many times likelier a stranger is to pass than a stand-in, which lacks one class."""
        return len(self.means) / (len(self.means) - 1)

    def quantile(self, rate: float) -> float:
        """Return the score that another sample of these same classes exceeds at this rate."""
        order = np.argsort(-self.scores, kind="stable")
        above = np.cumsum(self.weights[order])
        return float(np.interp(rate * (1 + 1 / len(order)), above, self.scores[order]))

    def prediction_limit(self, rate: float) -> float:
        """Return the quantile at `rate`, raised to a prediction limit for a sample of a new class.

        In a one-way model of random effects, that limit follows Student's t with Satterthwaite's
        degrees of freedom. The quantile is raised by its excess over the plain normal limit.
        """
        n_classes = len(self.means)
        within = self.weights @ self.residuals**2 + TINY**2
        least = within * MIN_BETWEEN_CLASSES / (1 - MIN_BETWEEN_CLASSES)
        between = max(self.means.var(ddof=1), least)
        freedom = (n_classes - 1) * (1 + within / between) ** 2
        spread = np.sqrt(within + between * (1 + 1 / n_classes))
        predicted = -scipy.special.stdtrit(freedom, rate) * spread
        plain = -scipy.special.ndtri(rate) * np.sqrt(within + self.means.var())
        return self.quantile(rate) + max(float(predicted - plain), 0)

    def allowing_for_a_nearer_class(self, least: float, known: float, rate: float) -> float:
        """Return the lowest score that holds the rate when a new class may be the nearest of all.

        A class's distance is how far its mean score lies below a typical known sample's. The chance
        of a distance under d is taken to grow as dᵐ, as it does for points in m dimensions. The K
        distances update an exponential prior on m whose mean is 1, the most cautious dimension. A
        class that is nearer than the nearest, at d₁, is then nearer than d with probability
        (1 + log(d₁/d) / b)⁻ᴷ, where b = 1 + Σ log(d_K / dᵢ).

        Parameters
        ----------
        least
            The lowest score that may be returned.
        known
            The score of a typical known sample.
        rate
            The share of strangers that may exceed the result.
        """
        n_classes = len(self.means)
        known = max(known, self.means.max() + TINY)
        distances = known - self.means
        scale = 1 + np.log(distances.max() / distances).sum()

        def excess(score: float) -> float:
            # A sample with each residual passes if its class is within this distance.
            needed = known + self.residuals - score
            ratios = distances.min() / np.clip(needed, TINY / 2, distances.min())
            probabilities = np.where(needed > 0, (1 + np.log(ratios) / scale) ** -n_classes, 0)
            usual = self.pass_ratio * self.weights @ (self.scores > score)
            return float(
                (n_classes * usual + self.weights @ probabilities) / (n_classes + 1) - rate
            )

        if excess(least) <= 0:
            return least
        return float(scipy.optimize.brentq(excess, least, known + self.residuals.max() + 1))
