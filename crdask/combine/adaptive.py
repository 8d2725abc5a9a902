"""A blend that adapts to the query: one set of weights for clean samples, and one for damaged ones.

No one set serves both. Occlusion and corruption ruin most candidates, and leave a few robust ones
that are weaker on clean samples. A detector tells the two kinds of query apart by how well the
dictionary represents them, which the candidates' own scores show.

The ranges of damage and the constants were chosen on Extended Yale B at 32x32 with random splits,
MNIST, GTSRB, CIFAR-10 and the flowers.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import scipy

from crdask.arrays import Array, Bools, Floats, Ints
from crdask.combine.blend import Blend
from crdask.combine.familiarity import levels_and_leads

# Taking a clean query for a damaged one costs this many times the opposite mistake, since most
# users' queries are all clean.
FALSE_ALARM_COST = 10.0
# A statistic counts for at most so many standard deviations, so that none decides alone.
MAX_DEVIATIONS = 6.0
# A statistic whose spread is below this share of its size is constant but for rounding.
MIN_SPREAD = 1e-6
MAX_NEWTON_STEPS = 50


@dataclass(frozen=True, eq=False)
class DamageDetector:
    """A logistic regression that tells damaged queries from clean ones by their scores.

    It reads two statistics from each candidate. The level is the mean score of the classes that
    lost, and the lead is how far the winning score lies below the level.

    Attributes
    ----------
    centres, spreads : (2, n_candidates)
        The mean and the standard deviation of the levels and of the leads of clean samples.
    coefficients : (2, n_candidates)
        The weights of the standardised statistics, which are 0 for a candidate that is not read.
    intercept
    """

    centres: Floats
    spreads: Floats
    coefficients: Floats
    intercept: float

    @classmethod
    def fitted(cls, clean: Floats, damaged: Floats, consulted: Bools) -> Self:
        """Learn to tell damaged samples from clean ones.

        Parameters
        ----------
        clean, damaged : (n_samples, n_candidates, n_classes)
            The held-out scores of each set. The numbers of samples may differ.
        consulted : (n_candidates,)
            The candidates whose scores may be read.
        """
        clean, damaged = _statistics(clean, consulted), _statistics(damaged, consulted)
        centres = clean.mean(axis=0)
        spreads = clean.std(axis=0) + MIN_SPREAD * np.abs(centres) + np.finfo(np.float32).tiny
        features = _standardised(np.concatenate([damaged, clean]), centres, spreads)
        counts = [len(damaged), len(clean)]
        costs = np.repeat([1, FALSE_ALARM_COST * len(damaged) / len(clean)], counts)
        solution = _logistic_regression(features, np.repeat([1, 0], counts), costs)

        columns, n_candidates = np.flatnonzero(consulted), len(consulted)
        detector = cls(centres, spreads, solution[1:].reshape(centres.shape), float(solution[0]))
        return detector.among(columns, n_candidates)

    def __call__(self, scores: Floats) -> Bools:
        """Return which queries seem damaged, from their `scores`."""
        consulted = np.asarray(self.coefficients.any(axis=0))
        centres, spreads = self.centres[:, consulted], self.spreads[:, consulted]
        features = _standardised(_statistics(scores, consulted), centres, spreads)
        return np.asarray(features @ self.coefficients[:, consulted].ravel() + self.intercept > 0)

    def restricted(self, columns: Ints) -> Self:
        """Return the detector for scores that hold only these `columns` of the candidates."""
        return self._with_tables(lambda table: table[:, columns])

    def among(self, columns: Ints, n_candidates: int) -> Self:
        """Return the detector for `n_candidates`, of which its own are at these `columns`."""

        def widened(table: Floats) -> Floats:
            wide = np.zeros((len(table), n_candidates))
            wide[:, columns] = table
            return wide

        return self._with_tables(widened)

    def _with_tables(self, change: Callable[[Floats], Floats]) -> Self:
        centres, spreads, coefficients = map(
            change, (self.centres, self.spreads, self.coefficients)
        )
        return type(self)(centres, spreads, coefficients, self.intercept)


def _statistics(scores: Floats, consulted: Bools) -> Floats:
    """Return the levels and leads of the consulted candidates, as (n_samples, 2, n_consulted)."""
    # Stored scores are float32, so a model and its run then see the very same numbers.
    return np.stack(levels_and_leads(scores[:, consulted].astype(np.float32)), axis=1)


def _standardised(statistics: Floats, centres: Floats, spreads: Floats) -> Floats:
    deviations = ((statistics - centres) / spreads).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
    return np.asarray(deviations.reshape(len(statistics), centres.size))


def _logistic_regression(features: Floats, targets: Ints, costs: Floats) -> Floats:
    """Return the intercept and coefficients of least Σ cost·log-loss + ‖coefficients‖²."""
    design = np.insert(features, 0, 1, axis=1)
    penalty = 2.0 * (np.arange(design.shape[1]) > 0)
    solution = np.zeros(design.shape[1])
    for _ in range(MAX_NEWTON_STEPS):
        probabilities = scipy.special.expit(design @ solution)
        gradient = design.T @ (costs * (probabilities - targets)) + penalty * solution
        curvature = costs * probabilities * (1 - probabilities)
        step = np.linalg.solve((design.T * curvature) @ design + np.diag(penalty), gradient)
        # A long step could overshoot into the region where the loss is flat.
        solution -= step / max(np.abs(design @ step).max() / MAX_DEVIATIONS, 1)
        if np.abs(step).max() < 1e-8:
            break
    return solution


@dataclass(frozen=True, eq=False, kw_only=True)
class AdaptiveBlend(Blend):
    """A blend for clean queries, which hands any that seem damaged to a second blend.

    The fields of `Blend` are those of the blend for clean queries.

    Attributes
    ----------
    damaged
        The blend for damaged queries.
    detector
        It reads only candidates that have weight in either blend.
    """

    damaged: Blend
    detector: DamageDetector

    @classmethod
    def of(cls, clean: Blend, damaged: Blend, detector: DamageDetector) -> Self:
        """Join two blends.

        Parameters
        ----------
        clean, damaged
            The blends for each kind of query.
        detector
        """
        return cls(**_blend_fields(clean), damaged=damaged, detector=detector)

    @property
    def clean(self) -> Blend:
        """The blend for clean queries."""
        return Blend(**_blend_fields(self))

    @property
    def is_used(self) -> Bools:
        """For each candidate, whether either blend gives it weight."""
        return self.clean.is_used | self.damaged.is_used

    def restricted(self, columns: Ints) -> Self:
        """Restrict both blends and the detector. See `Blend.restricted`."""
        parts = self.clean.restricted(columns), self.damaged.restricted(columns)
        return self.of(*parts, self.detector.restricted(columns))

    def among(self, columns: Ints, n_candidates: int) -> Self:
        """Widen both blends and the detector. See `Blend.among`."""
        parts = self.clean.among(columns, n_candidates), self.damaged.among(columns, n_candidates)
        return self.of(*parts, self.detector.among(columns, n_candidates))

    def uncalibrated(self) -> Self:
        """Return the blend with the inverse temperatures of both its parts removed."""
        return replace(self, inverse_temperature=None, damaged=self.damaged.uncalibrated())

    def seems_damaged(self, scores: Floats) -> Bools:
        """Return which queries go to the blend for damaged ones, from their `scores`."""
        return self.detector(scores)

    def weights_by_sample(self, scores: Floats) -> Floats:
        """Return the weights of whichever blend each query gets. See `Blend.weights_by_sample`."""
        return self._by_query(Blend.weights_by_sample, scores)

    def __call__(self, scores: Floats) -> Floats:
        """Return each query's blend of the `scores`. Their scale differs between the two blends."""
        return self._by_query(Blend.__call__, scores)

    def probabilities(self, scores: Floats) -> Floats:
        """Return the probabilities of whichever blend each query gets, from the `scores`."""
        return self._by_query(Blend.probabilities, scores)

    def logits(self, scores: Floats) -> Floats:
        """Return the logits of whichever blend each query gets, from the `scores`."""
        return self._by_query(Blend.logits, scores)

    def _by_query(self, answer: Callable[[Blend, Floats], Array], scores: Floats) -> Array:
        answers, is_damaged = answer(self.clean, scores), self.detector(scores)
        if is_damaged.any():
            answers[is_damaged] = answer(self.damaged, scores[is_damaged])
        return answers


def _blend_fields(blend: Blend) -> dict[str, Any]:
    return {field.name: getattr(blend, field.name) for field in fields(Blend)}
