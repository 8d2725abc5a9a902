"""Error bars and paired tests that allow for shared splits and shared samples.

A mean accuracy is uncertain for three reasons, and their variances are added: the draw of the
splits, the draw of Φ, and the finite number of test samples. Drawing more splits or more Φ from
the same data does nothing about the last.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from crdask.arrays import Floats

LEVEL = 0.95


@dataclass(frozen=True)
class Estimate:
    """A mean with its standard error, and the degrees of freedom of that error."""

    mean: float
    error: float
    freedom: float
    n_units: int

    @classmethod
    def of(cls, table: Floats, unit_variance: float, n_units: int) -> "Estimate":
        """From a (resample, realization) table of accuracies, or of differences between two.

        unit_variance : the variance of one test unit's outcome, averaged over realizations.
        n_units : how many distinct samples, or groups of them, were tested.
        """
        terms = [(unit_variance / n_units, max(n_units - 1, 1))]
        for means in (np.nanmean(table, axis=1), np.nanmean(table, axis=0)):
            if len(means) > 1:
                terms.append((float(means.var(ddof=1)) / len(means), len(means) - 1))
        variance = sum(term for term, _ in terms)
        spread = sum(term**2 / freedom for term, freedom in terms)
        freedom = variance**2 / spread if spread > 0 else max(n_units - 1, 1)  # Satterthwaite
        return cls(float(np.nanmean(table, axis=1).mean()), variance**0.5, freedom, n_units)

    @property
    def _quantile(self) -> float:
        return float(scipy.special.stdtrit(self.freedom, (1 + LEVEL) / 2))

    def interval(self) -> tuple[float, float]:
        """The 95% interval of a difference."""
        return self.mean - self._quantile * self.error, self.mean + self._quantile * self.error

    def accuracy_interval(self) -> tuple[float, float]:
        """Wilson's 95% interval at the effective sample size, which keeps a width near 100%."""
        share = min(max(self.mean, 0.0), 1.0)
        binomial = share * (1 - share)
        size = binomial / self.error**2 if min(binomial, self.error) > 1e-9 else self.n_units
        pull = self._quantile**2 / size
        half = (pull * binomial + pull**2 / 4) ** 0.5
        low, high = ((share + pull / 2 + side * half) / (1 + pull) for side in (-1, 1))
        return max(low, 0.0), min(high, 1.0)

    def p_value(self) -> float:
        """Two-sided, against a true difference of zero."""
        if abs(self.mean) < 1e-12:
            return 1.0
        if self.error < 1e-12:  # every unit agrees, which leaves the sign test
            return min(1.0, 2 * 0.5**self.n_units)
        return float(2 * scipy.special.stdtr(self.freedom, -abs(self.mean) / self.error))


def unit_covariance(moments: Floats, means: Floats, n_units: int) -> Floats:
    """The covariance of one test unit's outcomes under each method.

    moments : Σ vvᵀ over units, where v lists the unit's weighted outcome under each method and
        then its total weight. The weights of all units sum to 1.
    means : each method's weighted mean outcome.
    """
    contrast = np.vstack([np.eye(len(means)), -means])
    return np.asarray(contrast.T @ moments @ contrast * n_units**2 / max(n_units - 1, 1))
