"""Finding the class moments of samples that are not in memory, in up to five passes over them.

    imputed values ─ the sensor ─ the scaling and distortion ─ the whole samples' mean ─ moments

A pass needs the one before it, and is left out if the setting learns nothing in it. Features are
scaled to unit length, so their moments cannot be derived from the samples' moments. One pass serves
every Φ and fold.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from crdask.arrays import Array, Bools, Floats, Ints, batches
from crdask.data.row_source import RowSource
from crdask.methods.linalg.axes import leading_axes
from crdask.methods.pool import Pool
from crdask.methods.registry import Candidate
from crdask.model.fitting import FittedPool
from crdask.model.moment_fitter import MomentFit
from crdask.model.training_mode import needs_full
from crdask.model.training_set import TrainingSet
from crdask.preprocessing.distortion import Distortion
from crdask.preprocessing.moments import Moments, Spread, Summary, Totals, by_class, merge
from crdask.preprocessing.projection_draw import ProjectionDraw
from crdask.preprocessing.projections import LEARNED, fisher_phi, pca_phi
from crdask.preprocessing.scaling import CENTRED, Scaling, inverses_of
from crdask.preprocessing.sensor import Sensor
from crdask.preprocessing.setting import Setting
from crdask.timing import SENSOR, booked_to

PIECE_CELLS = 2**21  # of a block, turned into features at once
LEFT_OUT = -1  # in place of the label of a sample that a fit leaves out
ALL = "all"  # in a summary, the key of all the classes together

# Takes what a fit has learned so far, some samples and their labels, and summarises the samples.
Summariser = Callable[[Any, Array, Ints], Summary]


def learn_moments(
    training: TrainingSet,
    projections: Sequence[ProjectionDraw],
    candidates: Sequence[Candidate],
    left_out: Sequence[Bools | None] = (None,),
) -> list[list[MomentFit]]:
    """Learn the steps before the candidates, and the class moments, for several Φ and folds.

    Parameters
    ----------
    training
        The training samples, whose values are read a block at a time.
    projections
        The draws of one setting's Φ.
    candidates
        The candidates to be fitted. With `residual=full` they also need the moments of the whole
        samples, which are the samples before projection.
    left_out
        For each fit, a mask of the samples that it leaves out, or None.

    Returns
    -------
    For each projection, a fit for each mask.
    """
    setting = projections[0].setting
    passes = _Passes.over(training, left_out)
    sensors = _sensors(passes, projections)
    scalings, distortions = _scalings(passes, projections, sensors)
    origins = _origins(passes, setting, sensors, candidates) * len(projections)

    # Fits whose steps are the same object share their work in the last pass.
    empty = Pool((), training.n_classes, 1)
    distinct_steps: dict[tuple[Sensor, Scaling], FittedPool] = {}
    all_steps = []
    for sensor, scaling, origin in zip(sensors, scalings, origins, strict=True):
        steps = FittedPool(sensor, None, scaling, empty, origin)
        all_steps.append(distinct_steps.setdefault((sensor, scaling), steps))

    fits = []
    summaries = passes.run(_feature_moments, all_steps)
    for steps, distortion, summary in zip(all_steps, distortions, summaries, strict=True):
        classes = tuple(summary[label] for label in range(training.n_classes))
        fits.append(MomentFit(replace(steps, distortion=distortion), classes))
    return [fits[part] for part in batches(len(fits), len(left_out))]


def scanned_means(training: TrainingSet) -> Floats:
    """Return the mean of each feature over the `training` samples that have it, in one pass."""
    (summary,) = _Passes.over(training, [None]).run(_totals, [None])
    return np.asarray(summary[ALL].means)


def count_passes(setting: Setting, candidates: Sequence[Candidate]) -> int:
    """Return how many passes `learn_moments` makes for this `setting` and these `candidates`."""
    is_centred = setting.scale in CENTRED
    learns_sensor = setting.standardises_samples or setting.projection in LEARNED
    learns_scaling = is_centred or setting.distorts
    learns_origin = is_centred and needs_full(setting, candidates)
    return sum([setting.impute, learns_sensor, learns_scaling, learns_origin]) + 1


@dataclass(frozen=True, eq=False)
class _Passes:
    """The samples to pass over, and their labels in each fit.

    `labels` is (n_samples, n_fits), and holds LEFT_OUT where a fit omits a sample.
    """

    samples: RowSource
    labels: Ints

    @classmethod
    def over(cls, training: TrainingSet, left_out: Sequence[Bools | None]) -> "_Passes":
        labels = training.labels.astype(np.min_scalar_type(-training.n_classes))
        by_fit = [labels if mask is None else np.where(mask, LEFT_OUT, labels) for mask in left_out]
        return cls(training.row_source, np.column_stack(by_fit))

    @property
    def n_fits(self) -> int:
        return int(self.labels.shape[1])

    def run(self, summarise: Summariser, steps: Sequence[Any]) -> list[dict[Any, Any]]:
        """Make one pass, and return a summary for each step. The `steps` cycle over the fits."""
        summaries: list[dict[Any, Any]] = [{} for _ in steps]
        merged: Any = self.samples.map_reduce(_Pass(summarise, tuple(steps)), merge, self.labels)
        for (index, key), value in merged.items():
            summaries[index][key] = value
        return summaries


@dataclass(frozen=True, eq=False)
class _Pass:
    """The work of one pass on one block of samples.

    Fits that have the same step summarise the rows that are in every fit only once.
    """

    summarise: Summariser
    steps: tuple[Any, ...]

    def __call__(self, samples: Array, labels_by_fit: Ints) -> Summary:
        pieces = batches(len(samples), max(PIECE_CELLS // samples.shape[1], 256))
        return merge(*(self._piece(samples[piece], labels_by_fit[piece]) for piece in pieces))

    def _piece(self, samples: Array, labels_by_fit: Ints) -> Summary:
        def summary_of(step: Any, rows: Bools, labels: Ints) -> Summary:
            # The first fit stands for them all in the cost of one.
            with booked_to(SENSOR) if step is self.steps[0] else booked_to():
                return self.summarise(step, samples[rows], labels[rows]) if rows.any() else {}

        in_every_fit = (labels_by_fit != LEFT_OUT).all(axis=1)
        shared = {
            step: summary_of(step, in_every_fit, labels_by_fit[:, 0])
            for step in dict.fromkeys(self.steps)
        }
        by_step_and_key: dict[Hashable, Any] = {}
        for index, step in enumerate(self.steps):
            labels = labels_by_fit[:, index % labels_by_fit.shape[1]]
            rest = summary_of(step, (labels != LEFT_OUT) & ~in_every_fit, labels)
            for key, value in merge(shared[step], rest).items():
                by_step_and_key[index, key] = value
        return by_step_and_key


def _totals(_: None, samples: Array, labels: Ints) -> Summary:
    return {ALL: Totals.of(samples)}


def _measurement_spread(sensor: Sensor, samples: Array, labels: Ints) -> Summary:
    return {ALL: Spread.of(sensor(samples))}


def _sample_moments(imputer: Sensor, samples: Array, labels: Ints) -> Summary:
    return {ALL: Moments.of(imputer(samples))}


def _sample_moments_and_class_means(imputer: Sensor, samples: Array, labels: Ints) -> Summary:
    means: Summary = {label: Spread.of(imputer(rows)) for label, rows in by_class(samples, labels)}
    return merge(_sample_moments(imputer, samples, labels), means)


def _feature_moments(steps: FittedPool, samples: Array, labels: Ints) -> Summary:
    features, whole_samples = steps.features(steps.sensor(samples), samples)
    if whole_samples is not None:
        features = np.hstack([features, whole_samples])
    return {label: Moments.of(rows) for label, rows in by_class(features, labels)}


def _sensors(passes: _Passes, projections: Sequence[ProjectionDraw]) -> list[Sensor]:
    """Return each fit's sensor under each projection. Where nothing is learned they are shared."""
    setting = projections[0].setting
    imputers = [Sensor()] * passes.n_fits
    if setting.impute:
        totals = passes.run(_totals, [None] * passes.n_fits)
        imputers = [Sensor(fill=summary[ALL].means) for summary in totals]
    if not (setting.standardises_samples or setting.projection in LEARNED):
        pairs = list(product(projections, imputers))
        distinct = {(draw, imputer): replace(imputer, phi=draw.phi) for draw, imputer in pairs}
        return [distinct[pair] for pair in pairs]
    summarisers = {"pca": _sample_moments, "lda": _sample_moments_and_class_means}
    summaries = passes.run(summarisers.get(setting.projection, _measurement_spread), imputers)
    return [
        replace(imputer, phi=_phi(projection, summary))
        for projection in projections
        for imputer, summary in zip(imputers, summaries, strict=True)
    ]


def _phi(projection: ProjectionDraw, summary: dict[Any, Any]) -> Floats:
    """Return the Φ that `Sensor.fitted` would learn from the samples that `summary` describes."""
    setting, overall = projection.setting, summary[ALL]
    factors: Floats = np.ones(1)
    if setting.standardises_samples:
        factors = inverses_of(overall.mean, np.sqrt(overall.variances))
    if projection.phi is not None:
        return np.asarray(np.asarray(projection.phi) * factors)
    about_origin = replace(overall, mean=overall.mean * 0) if setting.centres_samples else overall
    rows, dim = about_origin.rows() * factors, setting.dim or 0
    if setting.projection == "pca":
        return pca_phi(rows, np.asarray, dim) * factors
    classes = [spread for key, spread in summary.items() if key != ALL]
    means = np.array([np.sqrt(spread.count) * (spread.mean - overall.mean) for spread in classes])
    return fisher_phi(leading_axes(rows, np.asarray, len(rows)), means * factors, dim) * factors


def _scalings(
    passes: _Passes, projections: Sequence[ProjectionDraw], sensors: list[Sensor]
) -> tuple[list[Scaling], list[Distortion | None]]:
    """Return the scaling and the distortion that follow each of the `sensors`."""
    setting = projections[0].setting
    scalings = [Scaling(setting.scale)] * len(sensors)
    distortions: list[Distortion | None] = [None] * len(sensors)
    if setting.scale not in CENTRED and not setting.distorts:
        return scalings, distortions
    for index, summary in enumerate(passes.run(_measurement_spread, sensors)):
        spread = summary[ALL]
        mean, variances = spread.mean, spread.variances
        if setting.scale in CENTRED:
            by_column = setting.standardises_measurements
            scalings[index] = Scaling.centring(setting.scale, mean, variances, by_column)
        if setting.distorts:
            projection = projections[index // passes.n_fits]
            power, span = np.mean(variances + mean**2), np.array([spread.low, spread.high])
            distortions[index] = Distortion.of(projection, power, span)
    return scalings, distortions


def _origins(
    passes: _Passes, setting: Setting, sensors: list[Sensor], candidates: Sequence[Candidate]
) -> list[Floats | None]:
    """Return each fit's `FittedPool.origin`, or None if no candidate needs unprojected samples."""
    if not needs_full(setting, candidates):
        return [None] * passes.n_fits
    if setting.scale not in CENTRED:
        return [np.zeros(1)] * passes.n_fits
    imputers = [Sensor(fill=sensor.fill) for sensor in sensors[: passes.n_fits]]
    return [summary[ALL].mean for summary in passes.run(_measurement_spread, imputers)]
