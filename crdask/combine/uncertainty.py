"""Intervals and paired tests, from a mean and its standard error."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from crdask.arrays import Floats, safe_divide

LEVEL = 0.95  # the confidence level of every interval
ALPHA = 0.05  # the level of every test
NEGLIGIBLE = 1e-12


def holm(p_values: Floats) -> Floats:
    """Return `p_values` with Holm's correction for multiple tests.

    The i-th smallest of m is multiplied by m − i + 1, and is then no less than those before it.
    """
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


@dataclass(frozen=True)
class Estimate:
    """A `mean` with its standard `error`, and the degrees of freedom, `dof`, of that error."""

    mean: float
    error: float
    dof: float

    @classmethod
    def of_terms(cls, mean: float, terms: Sequence[tuple[float, float]]) -> "Estimate":
        """Return a `mean` whose variance is a sum of independent `terms`, by Satterthwaite's rule.

        Each term is a variance and its degrees of freedom.
        """
        variance = sum(term for term, _ in terms)
        spread = sum(term**2 / dof for term, dof in terms)
        dof = variance**2 / spread if variance > NEGLIGIBLE**2 else terms[0][1]
        return cls(mean, variance**0.5, dof)

    @property
    def quantile(self) -> float:
        """The number of standard errors from the mean to each end of the 95% interval."""
        return float(scipy.special.stdtrit(self.dof, (1 + LEVEL) / 2))

    def interval(self) -> tuple[float, float]:
        """Return Student's 95% interval."""
        return self.mean - self.quantile * self.error, self.mean + self.quantile * self.error


@dataclass(frozen=True, eq=False)
class Accuracy:
    """A share of right answers, as a weighted mean over strata of the test samples.

    Attributes
    ----------
    estimate
        The whole share, with its standard error.
    weights, means, sizes : (n_strata,)
        Each stratum's weight, share of right answers and effective number of samples.
    """

    estimate: Estimate
    weights: Floats
    means: Floats
    sizes: Floats

    @classmethod
    def unstratified(cls, estimate: Estimate, size: float) -> "Accuracy":
        """Return the accuracy that an `estimate` gives, for `size` samples in one stratum."""
        return cls(estimate, np.ones(1), np.array([estimate.mean]), np.array([size]))

    @property
    def mean(self) -> float:
        """The share of right answers."""
        return self.estimate.mean

    def interval(self) -> tuple[float, float]:
        """Return Wilson's 95% interval, at the sample size that gives the standard error.

        Each stratum gets its own interval, and their half-widths are added in squares (Zou, Huang
        and Zhang, 2009). So a rare class widens the interval even if it has no mistake.
        """
        means = self.means.clip(0, 1)
        binomial = means * (1 - means)
        as_if_independent = float(safe_divide(self.weights**2 * binomial, self.sizes).sum())
        design_effects = np.ones(len(means))
        if self.estimate.error > NEGLIGIBLE and as_if_independent > 0:
            design_effects[binomial > NEGLIGIBLE] = self.estimate.error**2 / as_if_independent
        # Where units are only partly right or wrong, their accuracies are taken to follow a beta
        # distribution, which is more skewed than a binomial one of the same variance.
        skew_effects = np.maximum(design_effects, 2 * design_effects / (1 + design_effects))
        scale = safe_divide(self.estimate.quantile**2, self.sizes)
        pull = scale * skew_effects
        shifts = pull * (0.5 - means) / (1 + pull)
        halves = np.sqrt(shifts**2 + scale * design_effects * binomial / (1 + pull))
        below = float(np.linalg.norm(self.weights * (halves - shifts)))
        above = float(np.linalg.norm(self.weights * (halves + shifts)))
        return max(self.mean - below, 0.0), min(self.mean + above, 1.0)


@dataclass(frozen=True)
class Difference:
    """One accuracy less another, on the same test samples.

    For one split and one Φ, the test is the exact sign test on the samples that only one of the
    methods gets right (McNemar's). Any other design is matched to the numbers of wins and losses
    that would give its mean and variance. Student's test is taken where it is the more cautious.

    Attributes
    ----------
    estimate
        The difference, with its standard error.
    size
        The effective number of test samples.
    max_weight
        The most that one of them can add to the difference.
    """

    estimate: Estimate
    size: float
    max_weight: float

    @property
    def mean(self) -> float:
        """The difference."""
        return self.estimate.mean

    def _wins_and_losses(self) -> tuple[float, float, float]:
        """Return the counts for and against the method that leads, and the worth of one win."""
        lead = abs(self.mean)
        size = max(self.size, 1)
        sum_of_squares = self.estimate.error**2 * (size - 1) / size + lead**2 / size
        worth = min(self.max_weight, sum_of_squares / lead)
        disagreements = sum_of_squares / worth**2
        wins = (disagreements + lead / worth) / 2
        losses = max(disagreements - lead / worth, 0) / 2
        return wins, losses, worth

    def p_value(self) -> float:
        """Return the two-sided p-value, against a true difference of zero."""
        if abs(self.mean) < NEGLIGIBLE:
            return 1.0
        wins, losses, _ = self._wins_and_losses()
        sign_test = scipy.special.betainc(wins, losses + 1, 0.5)
        statistic = abs(self.mean) / max(self.estimate.error, NEGLIGIBLE)
        student = scipy.special.stdtr(self.estimate.dof, -statistic)
        return min(2 * float(max(sign_test, student)), 1.0)

    def interval(self) -> tuple[float, float]:
        """Return the 95% interval, which holds zero just when the p-value is at least 0.05."""
        low, high = self.estimate.interval()
        if abs(self.mean) < NEGLIGIBLE:
            return low, high
        wins, losses, worth = self._wins_and_losses()
        least_share = float(scipy.special.betaincinv(wins, losses + 1, (1 - LEVEL) / 2))
        least_lead = worth * (wins + losses) * (2 * least_share - 1)
        if self.mean > 0:
            return max(min(low, least_lead), -1.0), min(high, 1.0)
        return max(low, -1.0), min(max(high, -least_lead), 1.0)


class GainBetweenSizes(Difference):
    """A difference whose smallness is itself a finding, so that it must not be overstated."""

    def interval(self) -> tuple[float, float]:
        """Return the 95% interval, which has some width even if no test sample shows a difference.

        Two models that agree on n samples may still differ on 3 / n of all (the rule of three).
        """
        if max(abs(self.mean), self.estimate.error) >= NEGLIGIBLE:
            return super().interval()
        reach = 3 / max(self.size, 3)
        return -reach, reach
