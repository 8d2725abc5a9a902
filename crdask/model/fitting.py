"""Fitting candidates under one Φ, on all the training samples or without a fold."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from crdask import thresholds
from crdask.arrays import Array, Bools, Floats, Ints
from crdask.methods.dictionary import Dictionary
from crdask.methods.pool import CandidateStatus, Pool
from crdask.methods.registry import Candidate
from crdask.model.folds import Fold
from crdask.model.training_set import TrainingSet
from crdask.model.validation_damage import DamagedFeatures
from crdask.preprocessing.distortion import Distortion
from crdask.preprocessing.projection_draw import ProjectionDraw
from crdask.preprocessing.scaling import CENTRED, Scaling
from crdask.preprocessing.sensor import MIN_COMPILED_ROWS, Sensor
from crdask.preprocessing.setting import Setting
from crdask.timing import SENSOR, booked_to

# The name of the random stream from which a noisy sensor draws, and the samples' numbers in it.
NoiseStream = tuple[str, Ints]


def shares_fit(setting: Setting, n_samples: int) -> bool:
    """Return whether the folds of `n_samples` share the steps of a `setting` that read no label.

    They then share the Gram matrix too.
    """
    return setting.projection == "none" and n_samples <= thresholds.MAX_EXACT_ATOMS


@dataclass(frozen=True, eq=False)
class FittedPool:
    """The fitted steps that lead from a view's features to every candidate's scores, for one Φ.

    Attributes
    ----------
    sensor, distortion, scaling
        The steps before the candidates, in their order.
    pool
        The fitted candidates.
    origin : (n_features,)
        What is subtracted from the whole, unprojected samples. It is None unless a candidate
        measures its residuals on those samples.
    """

    sensor: Sensor
    distortion: Distortion | None
    scaling: Scaling
    pool: Pool
    origin: Floats | None

    @booked_to(SENSOR)
    def features(self, measurements: Floats, samples: Array | None) -> tuple[Floats, Floats | None]:
        """Return the scaled `measurements` and, if needed, the whole `samples` scaled alike."""
        features, factors = self.scaling(measurements)
        if self.origin is None or samples is None:
            return features, None
        return features, (self.sensor.filled(samples) - self.origin) * factors[:, None]

    def score(
        self,
        measurements: Floats,
        samples: Array | None,
        status: CandidateStatus,
        noise: NoiseStream | None = None,
        among: tuple[Dictionary, Ints] | None = None,
    ) -> Floats:
        """Score some samples under every candidate.

        Parameters
        ----------
        measurements : (n_samples, n_measurements)
            The sensor's output for the samples.
        samples : (n_samples, n_features)
            The samples before projection, or None if only their measurements are known.
        status
            Says which candidates to skip, and collects their errors.
        noise
            Where a noisy sensor draws these samples' noise. With None, none is added.
        among
            If the samples are atoms of a dictionary, that dictionary and their indices in it.

        Returns
        -------
        (n_samples, n_candidates, n_classes)
        """
        if self.distortion is not None and noise is not None:
            measurements = self.distortion(measurements, *noise)
            among = None
        features, whole_samples = self.features(measurements, samples)
        return self.pool.score(features, status, whole_samples, among)


class FoldFitter(Protocol):
    """Fits candidates under one Φ, from the samples themselves or from their class moments."""

    def fit(
        self, candidates: Sequence[Candidate], status: CandidateStatus, fold: Fold | None = None
    ) -> FittedPool:
        """Fit the candidates.

        Parameters
        ----------
        candidates
        status
            Says which candidates to skip, and collects their errors.
        fold
            The fold whose excluded samples are left out. With None, all training samples are used.
        """

    def score(
        self,
        fitted: FittedPool,
        rows: Ints,
        status: CandidateStatus,
        noise: NoiseStream | None = None,
    ) -> Floats:
        """Score some of the training samples.

        Parameters
        ----------
        fitted
            One of this fitter's fits.
        rows
            The samples' ascending indices among the training samples.
        status, noise
            As in `FittedPool.score`.

        Returns
        -------
        (n_rows, n_candidates, n_classes)
        """


@dataclass(frozen=True, eq=False)
class FoldScores:
    """The scores and the errors from one fold of cross-fitting.

    Attributes
    ----------
    validation_numbers : (n_scored,)
        The scored samples' indices among all the validation samples.
    scores : (n_scored, n_candidates, n_classes)
    status
        The candidates' errors.
    probe_scores : (n_probes, n_candidates, n_classes)
        The same fit's scores for samples that it learned from, if any were asked for.
    copies
        The same fit's scores for any damaged copies of the fold's samples. Their
        `validation_numbers` are indices among all the copies.
    """

    validation_numbers: Ints
    scores: Floats
    status: CandidateStatus
    probe_scores: Floats | None = None
    copies: "FoldScores | None" = None


def score_fold(
    fitter: FoldFitter,
    fold: Fold,
    candidates: Sequence[Candidate],
    status: CandidateStatus,
    resample: int = 0,
    probes: Ints | None = None,
    damaged: DamagedFeatures | None = None,
) -> FoldScores:
    """Fit without a fold, and score it. Sweeps, exports, updates and estimators all do it here.

    Parameters
    ----------
    fitter, fold, candidates, status
        As in `FoldFitter.fit`.
    resample
        The number of the split, which selects the random stream for a sensor's noise.
    probes
        Rows that the fit learns from, and that it is to score as well.
    damaged
        Damaged validation samples, of which this fold scores its own.
    """
    fitted = fitter.fit(candidates, status, fold)
    damaged, numbers = damaged or DamagedFeatures(), fold.validation_numbers
    noise = f"validation/{resample}", numbers
    if damaged.stand_ins is None:
        scores = fitter.score(fitted, fold.scored, status, noise)
    else:
        features = damaged.stand_ins[numbers]
        scores = fitted.score(fitted.sensor(features), features, status, noise)

    copies = None
    if damaged.copies is not None:
        in_fold = np.flatnonzero(np.isin(np.asarray(damaged.originals), numbers))
        features = damaged.copies[in_fold]
        copy_scores = fitted.score(fitted.sensor(features), features, status)
        copies = FoldScores(in_fold, copy_scores.astype(np.float32), status)
    probe_scores = None if probes is None else fitter.score(fitted, probes, status)
    return FoldScores(numbers, scores.astype(np.float32), status, probe_scores, copies)


def joined_scores(folds: Iterable[FoldScores]) -> Floats:
    """Return the scores of all the `folds`, of which there is at least one, in validation order."""
    parts = list(folds)
    n_validation = sum(len(part.scores) for part in parts)
    scores = np.empty((n_validation, *parts[0].scores.shape[1:]), dtype=np.float32)
    for part in parts:
        scores[part.validation_numbers] = part.scores
    return scores


@dataclass(frozen=True, eq=False)
class SampleFitter:
    """The `FoldFitter` of training samples that are in memory.

    Attributes
    ----------
    projection, training
        The draw of Φ, and the training samples in one view.
    sensor
        The sensor that all the folds share, or None if each must learn its own from the samples.
    measurements : (n_samples, n_measurements)
        The samples multiplied by the shared sensor's Φ, if there is one and folds share them.
    shared
        While `sharing`, the steps before the candidates and the dictionary of all the samples.
    """

    projection: ProjectionDraw
    training: TrainingSet
    sensor: Sensor | None = None
    measurements: Floats | None = None
    shared: tuple[FittedPool, Dictionary] | None = None

    @classmethod
    @booked_to(SENSOR)
    def of(
        cls, projection: ProjectionDraw, training: TrainingSet, has_folds: bool = True
    ) -> "SampleFitter":
        """Measure the samples once for all fits, unless Φ is learned from them.

        Parameters
        ----------
        projection, training
        has_folds
            False if there will be a single fit, for which no measurements need be kept.
        """
        if projection.setting.learns_to_measure:
            return cls(projection, training)
        sensor = Sensor.fitted(projection, training.values, training.labels)
        measurements = sensor(training.values) if has_folds and sensor.phi is not None else None
        return cls(projection, training, sensor, measurements)

    @contextmanager
    def sharing(self) -> Iterator["SampleFitter"]:
        """Yield a fitter whose fits share every step that reads no label. It is for one thread."""
        steps, dictionary = self._prepare((), slice(None))
        yield replace(self, shared=(steps, dictionary))
        dictionary.memo.clear()

    def fit(
        self, candidates: Sequence[Candidate], status: CandidateStatus, fold: Fold | None = None
    ) -> FittedPool:
        """Fit the candidates on a dictionary of the samples. See `FoldFitter.fit`."""
        if self.shared is None:
            kept = slice(None) if fold is None else ~fold.is_excluded
            steps, dictionary = self._prepare(candidates, kept)
        else:
            steps, dictionary = self.shared
            if fold is not None:
                dictionary = dictionary.without(fold.is_excluded[self._atom_order()])
        is_reused_by_folds = self.shared is not None and fold is None
        return replace(steps, pool=Pool.fitted(candidates, dictionary, status, is_reused_by_folds))

    def score(
        self,
        fitted: FittedPool,
        rows: Ints,
        status: CandidateStatus,
        noise: NoiseStream | None = None,
    ) -> Floats:
        """Score some of the training samples. See `FoldFitter.score`."""
        among = None
        if self.shared is not None:
            among = self.shared[1], np.argsort(self._atom_order())[rows]
        measurements = self._measure(fitted.sensor, rows)
        return fitted.score(measurements, self.training.values[rows], status, noise, among)

    def _atom_order(self) -> Ints:
        """Return, for each atom of the whole dictionary, the index of its training sample."""
        return np.argsort(self.training.labels, kind="stable")

    @booked_to(SENSOR)
    def _prepare(
        self, candidates: Sequence[Candidate], kept: Bools | slice
    ) -> tuple[FittedPool, Dictionary]:
        """Return every step before the candidates, with an empty pool; and the dictionary."""
        training, setting = self.training, self.projection.setting
        labels = training.labels[kept]
        sensor = self.sensor or Sensor.fitted(self.projection, training.values[kept], labels)
        order = np.argsort(labels, kind="stable")
        if isinstance(kept, slice) and self._can_measure_in_batches(sensor):
            scaling = Scaling(setting.scale)
            distortion = None
            atoms, factors = _atoms_in_batches(training.values, order, sensor, scaling)
        else:
            measurements = self._measure(sensor, kept)
            scaling = Scaling.fitted(setting.scale, measurements, setting.standardises_measurements)
            distortion = Distortion.fitted(self.projection, measurements)
            atoms, factors = scaling.in_order(measurements, order)

        origin = whole_samples = None
        if sensor.phi is not None and any(each.method.needs_full for each in candidates):
            whole_samples = sensor.filled(training.values[kept])
            origin = np.zeros(1) if scaling.centre is None else whole_samples.mean(axis=0)
            whole_samples = (whole_samples - origin)[order] * factors[:, None]

        dictionary = Dictionary(
            atoms=np.ascontiguousarray(atoms, dtype=float),
            bounds=np.searchsorted(labels[order], np.arange(training.n_classes + 1)),
            rows=training.numbers[kept][order],
            full=whole_samples,
            lifted=scaling.name in CENTRED,
        )
        empty = Pool((), training.n_classes, 1)
        return FittedPool(sensor, distortion, scaling, empty, origin), dictionary

    def _can_measure_in_batches(self, sensor: Sensor) -> bool:
        """Return whether no step needs all the measurements, and batches would change no digit."""
        setting = self.projection.setting
        if self.measurements is not None or setting.scale in CENTRED or setting.distorts:
            return False
        return sensor.works_row_by_row(self.training.values)

    def _measure(self, sensor: Sensor, rows: Ints | Bools | slice) -> Floats:
        if self.measurements is None:
            return sensor(self.training.values[rows])
        return self.measurements[rows]


def _atoms_in_batches(
    samples: Array, order: Ints, sensor: Sensor, scaling: Scaling
) -> tuple[Floats, Floats]:
    """Return the features and the factors of the `samples` in an `order`, a batch at a time.

    The measurements then never leave the processor's cache.
    """
    assert isinstance(sensor.phi, np.ndarray)
    atoms = np.empty((len(order), len(sensor.phi)))
    factors = np.empty(len(order))
    n_batches = max(len(order) // (2 * MIN_COMPILED_ROWS), 1)
    for places in np.array_split(np.arange(len(order)), n_batches):
        part = slice(places[0], places[-1] + 1)
        atoms[part], factors[part] = scaling(sensor(samples[order[part]]))
    return atoms, factors
