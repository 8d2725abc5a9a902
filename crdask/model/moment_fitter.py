"""Fitting linear candidates from class moments, in place of the training samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from crdask.arrays import Array, Floats, Ints
from crdask.methods.dictionary import Dictionary
from crdask.methods.pool import CandidateStatus, Pool
from crdask.methods.registry import Candidate
from crdask.model.fitting import FittedPool, NoiseStream
from crdask.model.folds import Fold
from crdask.preprocessing.moments import Moments, dictionary_of
from crdask.preprocessing.scaling import CENTRED
from crdask.timing import SENSOR, booked_to


@dataclass(frozen=True, eq=False)
class MomentFit:
    """The fitted preprocessing and the class moments, from which to fit candidates for one Φ."""

    steps: FittedPool
    classes: tuple[Moments, ...]

    @booked_to(SENSOR)
    def dictionary(self) -> Dictionary:
        """Return a small dictionary in which each class's atoms have that class's moments."""
        n_features = len(self.classes[0].mean)
        if self.steps.origin is not None:  # the whole samples' columns follow the features'
            n_features -= np.asarray(self.steps.sensor.phi).shape[1]
        return dictionary_of(self.classes, n_features, self.steps.scaling.name in CENTRED)

    def fit(self, candidates: Sequence[Candidate], status: CandidateStatus) -> FittedPool:
        """Fit the `candidates` that `status` does not skip."""
        for candidate in candidates:
            if candidate.method.needs_atoms:
                raise ValueError(f"{candidate.spelling} cannot be fitted from moments")
        return replace(self.steps, pool=Pool.fitted(candidates, self.dictionary(), status))


@dataclass(frozen=True, eq=False)
class MomentFitter:
    """The `FoldFitter` of training samples that are not in memory.

    Attributes
    ----------
    fits
        The moments of all the samples, and then those without each fold.
    fetched_rows : (n_fetched,)
        The ascending rows that can be scored, which are the few that have been read.
    fetched : (n_fetched, n_features)
        Their values.
    """

    fits: Sequence[MomentFit]
    fetched_rows: Ints
    fetched: Array

    def fit(
        self, candidates: Sequence[Candidate], status: CandidateStatus, fold: Fold | None = None
    ) -> FittedPool:
        """Fit the candidates on the moments. See `FoldFitter.fit`."""
        return self.fits[0 if fold is None else 1 + fold.number].fit(candidates, status)

    def score(
        self,
        fitted: FittedPool,
        rows: Ints,
        status: CandidateStatus,
        noise: NoiseStream | None = None,
    ) -> Floats:
        """Score some of the fetched samples. See `FoldFitter.score`."""
        samples = self.values_of(rows)
        return fitted.score(fitted.sensor(samples), samples, status, noise)

    def values_of(self, rows: Ints) -> Array:
        """Return the values of some of the fetched `rows`."""
        return self.fetched[np.searchsorted(self.fetched_rows, rows)]
