"""Fitting candidates for one realization of Φ, on all the training samples or without a fold."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from crdask import thresholds
from crdask.arrays import Array, Bools, Floats, Ints
from crdask.methods.dictionary import Dictionary
from crdask.methods.pool import CandidateStatus, Pool
from crdask.methods.registry import Candidate
from crdask.preprocessing.moments import Moments, dictionary_of
from crdask.preprocessing.scaling import CENTRED, Scaling
from crdask.preprocessing.sensor import Distortion, ProjectionDraw, Sensor, Setting


def shares_fit(setting: Setting, n_samples: int) -> bool:
    """Whether the folds share the whole's steps that read no label, and so its Gram matrix."""
    return setting.projection == "none" and n_samples <= thresholds.MAX_EXACT_ATOMS


@dataclass(frozen=True, eq=False)
class Training:
    """Training samples, as read or in a view. `rows` are their numbers in the training data."""

    samples: Array
    labels: Ints
    rows: Ints
    n_classes: int


@dataclass(frozen=True, eq=False)
class FittedPool:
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
        log: CandidateStatus,
        noise: tuple[str, Ints] | None = None,
        among: tuple[Dictionary, Ints] | None = None,
    ) -> Floats:
        """(n_samples, n_candidates, n_classes). `noise` names the samples' random stream."""
        if self.distortion is not None and noise is not None:
            measurements, among = self.distortion(measurements, *noise), None
        features, full = self.features(measurements, samples)
        return self.pool.score(features, log, full, among)


@dataclass(frozen=True, eq=False)
class MomentFit:
    """One fit under one Φ: the steps before the candidates, and the moments of each class."""

    steps: FittedPool
    classes: tuple[Moments, ...]

    def dictionary(self) -> Dictionary:
        phi, lifted = self.steps.sensor.phi, self.steps.scaling.name in CENTRED
        n_full = 0 if self.steps.origin is None else np.asarray(phi).shape[1]
        return dictionary_of(self.classes, len(self.classes[0].mean) - n_full, lifted)

    def fit(self, candidates: Sequence[Candidate], log: CandidateStatus) -> FittedPool:
        if needy := [each.spelling for each in candidates if each.method.needs_atoms]:
            raise ValueError(f"{needy[0]} cannot be fitted from moments")
        return replace(self.steps, pool=Pool.fitted(candidates, self.dictionary(), log))


@dataclass(frozen=True, eq=False)
class Realization:
    """Training samples under one Φ. Where Φ owes nothing to them, every fold shares its product.

    whole : while `sharing`, the steps before the candidates and the dictionary, of all the samples.
    """

    recipe: ProjectionDraw
    training: Training
    sensor: Sensor | None = None
    measurements: Floats | None = None
    whole: tuple[FittedPool, Dictionary] | None = None

    @classmethod
    def of(cls, recipe: ProjectionDraw, training: Training) -> "Realization":
        if recipe.setting.learns_to_measure:
            return cls(recipe, training)
        sensor = Sensor.fitted(recipe, training.samples, training.labels)
        shared = None if sensor.phi is None else sensor(training.samples)
        return cls(recipe, training, sensor, shared)

    @contextmanager
    def sharing(self) -> Iterator["Realization"]:
        """A realization, for one thread, whose fits share all that reads no label."""
        whole = self._prepared((), None)
        yield replace(self, whole=whole)
        whole[1].memo.clear()

    def fit(
        self, candidates: Sequence[Candidate], log: CandidateStatus, without: Bools | None = None
    ) -> FittedPool:
        """Learn from the training samples that `without` does not mark."""
        steps, dictionary = self.whole or self._prepared(candidates, without)
        if self.whole and without is not None:
            dictionary = dictionary.without(without[self._order()])
        keep = self.whole is not None and without is None
        return replace(steps, pool=Pool.fitted(candidates, dictionary, log, keep))

    def score(
        self,
        fitted: FittedPool,
        rows: Bools,
        log: CandidateStatus,
        noise: tuple[str, Ints] | None = None,
    ) -> Floats:
        """The scores of some of the training samples."""
        among = self.whole and (self.whole[1], np.argsort(self._order())[rows])
        measurements = self._measured(fitted.sensor, rows)
        return fitted.score(measurements, self.training.samples[rows], log, noise, among)

    def _order(self) -> Ints:
        """The training sample that each atom is."""
        return np.argsort(self.training.labels, kind="stable")

    def _prepared(
        self, candidates: Sequence[Candidate], without: Bools | None
    ) -> tuple[FittedPool, Dictionary]:
        """Every step before the candidates, with an empty pool; and the dictionary."""
        kept = slice(None) if without is None else ~without
        training, setting = self.training, self.recipe.setting
        labels = training.labels[kept]
        sensor = self.sensor or Sensor.fitted(self.recipe, training.samples[kept], labels)
        measurements = self._measured(sensor, kept)
        scaling = Scaling.fitted(setting.scale, measurements, setting.standardises_measurements)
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
        empty = Pool((), training.n_classes, 1)
        return FittedPool(sensor, distortion, scaling, empty, origin), dictionary

    def _measured(self, sensor: Sensor, rows: Bools | slice) -> Floats:
        if self.measurements is None:
            return sensor(self.training.samples[rows])
        return self.measurements[rows]
