"""Fitting candidates for one realization of Φ, on all the training samples or without a fold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Array, Bools, Floats, Ints
from crdask.methods.dictionary import Dictionary
from crdask.methods.pool import Log, Pool
from crdask.methods.registry import Candidate
from crdask.model.scaling import CENTRED, Scaling
from crdask.model.sensor import Distortion, Recipe, Sensor


@dataclass(frozen=True, eq=False)
class Training:
    """Training samples, as read or in a view. `rows` are their numbers in the training data."""

    samples: Array
    labels: Ints
    rows: Ints
    n_classes: int


@dataclass(frozen=True, eq=False)
class Fitted:
    """All that was learned for one realization: from raw samples to every candidate's scores.

    origin : what is taken from full samples; None unless a candidate measures residuals on them.
    """

    sensor: Sensor
    distortion: Distortion | None
    scaling: Scaling
    pool: Pool
    origin: Floats | None

    def features(self, measurements: Floats, samples: Array | None) -> tuple[Floats, Floats | None]:
        """The features and, where a candidate needs them, the full samples scaled alike."""
        features, factors = self.scaling(measurements)
        if self.origin is None or samples is None:
            return features, None
        return features, (self.sensor.filled(samples) - self.origin) * factors[:, None]

    def score(
        self,
        measurements: Floats,
        samples: Array | None,
        log: Log,
        noise: tuple[str, Ints] | None = None,
    ) -> Floats:
        """(n_samples, n_candidates, n_classes). `noise` names the samples' random stream."""
        if self.distortion is not None and noise is not None:
            measurements = self.distortion(measurements, *noise)
        features, full = self.features(measurements, samples)
        return self.pool.score(features, log, full)


@dataclass(frozen=True, eq=False)
class Realization:
    """Training samples under one Φ. Where Φ owes nothing to them, every fold shares its product."""

    recipe: Recipe
    training: Training
    sensor: Sensor | None = None
    measurements: Floats | None = None

    @classmethod
    def of(cls, recipe: Recipe, training: Training) -> "Realization":
        if recipe.setting.learns_to_measure:
            return cls(recipe, training)
        sensor = Sensor.fitted(recipe, training.samples, training.labels)
        shared = None if sensor.phi is None else sensor(training.samples)
        return cls(recipe, training, sensor, shared)

    def fit(
        self, candidates: Sequence[Candidate], log: Log, without: Bools | None = None
    ) -> Fitted:
        """Learn every step from the training samples that `without` does not mark."""
        kept = slice(None) if without is None else ~without
        training, setting = self.training, self.recipe.setting
        labels = training.labels[kept]
        sensor = self.sensor or Sensor.fitted(self.recipe, training.samples[kept], labels)
        measurements = self._measured(sensor, kept)
        by_column = setting.scale == "standard" and not setting.standardises_samples
        scaling = Scaling.fitted(setting.scale, measurements, by_column)
        features, factors = scaling(measurements)
        origin = full = None
        if sensor.phi is not None and any(c.method.needs_full for c in candidates):
            full = sensor.filled(training.samples[kept])
            origin = np.zeros(1) if scaling.centre is None else full.mean(axis=0)
            full = (full - origin) * factors[:, None]
        dictionary = Dictionary.of(
            features, labels, training.n_classes, training.rows[kept], full, scaling.name in CENTRED
        )
        distortion = Distortion.fitted(self.recipe, measurements)
        del features, measurements, full  # a large dictionary is then held only once
        return Fitted(sensor, distortion, scaling, Pool.fitted(candidates, dictionary, log), origin)

    def cross_fit(
        self,
        candidates: Sequence[Candidate],
        log: Log,
        held: Bools,
        without: Bools,
        noise: tuple[str, Ints] | None = None,
    ) -> Floats:
        """The scores of the `held` training samples, from a fit `without` them and any others."""
        fitted = self.fit(candidates, log, without)
        return fitted.score(
            self._measured(fitted.sensor, held), self.training.samples[held], log, noise
        )

    def _measured(self, sensor: Sensor, rows: Bools | slice) -> Floats:
        if self.measurements is None:
            return sensor(self.training.samples[rows])
        return self.measurements[rows]
