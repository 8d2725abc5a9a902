"""Learning from samples that no process holds, in up to five passes over their blocks.

    imputed values ─ the sensor ─ the scaling and distortion ─ the full samples' mean ─ moments

A pass needs the one before it, and is left out if the setting learns nothing in it. Features have
unit length, so their moments do not follow from the samples'. One pass serves every Φ and fit.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Protocol

import numpy as np

from crdask.arrays import Array, Bools, Floats, Ints, batches
from crdask.methods.linalg.axes import leading_axes
from crdask.methods.pool import Pool
from crdask.methods.registry import Candidate
from crdask.model.fitting import FittedPool, MomentFit, Training
from crdask.model.training_mode import needs_full
from crdask.preprocessing.moments import Moments, Spread, Summary, Totals, by_class, merge
from crdask.preprocessing.projections import LEARNED, fisher_phi, pca_phi
from crdask.preprocessing.scaling import CENTRED, Scaling, inverses_of
from crdask.preprocessing.sensor import Distortion, ProjectionDraw, Sensor, Setting

PIECE_CELLS = 2**21  # of a block, turned into features at once
LEFT_OUT = -1
ALL = "all"


class Scanned(Protocol):
    """Samples in blocks, which are read again for every use."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Ints | Bools, /) -> Array:
        """A few of them, in ascending order."""

    def scan(self, summarise: Callable[[Array, Ints], Summary], marks: Ints) -> Summary:
        """`merge`, in an order that is always the same, of `summarise(block, its marks)`."""


def learn_moments(
    training: Training,
    recipes: Sequence[ProjectionDraw],
    candidates: Sequence[Candidate],
    left_out: Sequence[Bools | None] = (None,),
) -> list[list[MomentFit]]:
    """By recipe and by mask, the fit without the samples that the mask marks.

    The samples are `Scanned`, and the recipes are of one setting.
    """
    setting, passes = recipes[0].setting, _Passes.over(training, left_out)
    sensors = _sensors(passes, recipes)
    scalings, distortions = _scalings(passes, recipes, sensors)
    origins = _origins(passes, setting, sensors, candidates) * len(recipes)
    empty, shared = Pool((), training.n_classes, 1), dict[tuple[Sensor, Scaling], FittedPool]()
    steps = [
        shared.setdefault((sensor, scaling), FittedPool(sensor, None, scaling, empty, origin))
        for sensor, scaling, origin in zip(sensors, scalings, origins, strict=True)
    ]
    fits = [
        MomentFit(
            replace(own, distortion=distortion), tuple(found[k] for k in range(training.n_classes))
        )
        for own, distortion, found in zip(
            steps, distortions, passes.run(_of_features, steps), strict=True
        )
    ]
    return [fits[part] for part in batches(len(fits), len(left_out))]


def scanned_means(training: Training) -> Floats:
    """Each column's, of the values that are there."""
    (found,) = _Passes.over(training, [None]).run(_of_values, [None])
    return np.asarray(found[ALL].means)


def count_passes(setting: Setting, candidates: Sequence[Candidate]) -> int:
    centred = setting.scale in CENTRED
    of_sensor = setting.standardises_samples or setting.projection in LEARNED
    of_origin = centred and needs_full(setting, candidates)
    return setting.impute + of_sensor + (centred or setting.distorts) + of_origin + 1


Summariser = Callable[[Any, Array, Ints], Summary]


@dataclass(frozen=True, eq=False)
class _Passes:
    """`marks` is (n_samples, n_fits): each sample's label, or LEFT_OUT by that fit."""

    samples: Scanned
    marks: Ints

    @classmethod
    def over(cls, training: Training, left_out: Sequence[Bools | None]) -> "_Passes":
        labels = training.labels.astype(np.min_scalar_type(-training.n_classes))
        columns = [labels if out is None else np.where(out, LEFT_OUT, labels) for out in left_out]
        samples: Any = training.samples
        return cls(samples, np.column_stack(columns))

    @property
    def n_fits(self) -> int:
        return int(self.marks.shape[1])

    def run(self, summarise: Summariser, steps: Sequence[Any]) -> list[dict[Any, Any]]:
        """`summarise(step, samples, labels)` for each step. The steps take the fits in turn."""
        found: list[dict[Any, Any]] = [{} for _ in steps]
        merged: Any = self.samples.scan(_Pass(summarise, tuple(steps)), self.marks)
        for (place, key), value in merged.items():
            found[place][key] = value
        return found


@dataclass(frozen=True, eq=False)
class _Pass:
    """What is done to one block. Fits with the same step share its work on the rows they share."""

    summarise: Summariser
    steps: tuple[Any, ...]

    def __call__(self, samples: Array, marks: Ints) -> Summary:
        pieces = batches(len(samples), max(PIECE_CELLS // samples.shape[1], 256))
        return merge(*(self._piece(samples[part], marks[part]) for part in pieces))

    def _piece(self, samples: Array, marks: Ints) -> Summary:
        def of(step: Any, rows: Bools, labels: Ints) -> Summary:
            return self.summarise(step, samples[rows], labels[rows]) if rows.any() else {}

        common, found = (marks != LEFT_OUT).all(axis=1), dict[Hashable, Any]()
        shared = {step: of(step, common, marks[:, 0]) for step in dict.fromkeys(self.steps)}
        for place, step in enumerate(self.steps):
            labels = marks[:, place % marks.shape[1]]
            own = merge(shared[step], of(step, (labels != LEFT_OUT) & ~common, labels))
            found |= {(place, key): value for key, value in own.items()}
        return found


def _of_values(_: None, samples: Array, labels: Ints) -> Summary:
    return {ALL: Totals.of(samples)}


def _of_measurements(sensor: Sensor, samples: Array, labels: Ints) -> Summary:
    return {ALL: Spread.of(sensor(samples))}


def _of_samples(filling: Sensor, samples: Array, labels: Ints) -> Summary:
    return {ALL: Moments.of(filling(samples))}


def _of_labelled_samples(filling: Sensor, samples: Array, labels: Ints) -> Summary:
    means: Summary = {label: Spread.of(filling(rows)) for label, rows in by_class(samples, labels)}
    return merge(_of_samples(filling, samples, labels), means)


def _of_features(steps: FittedPool, samples: Array, labels: Ints) -> Summary:
    features, full = steps.features(steps.sensor(samples), samples)
    rows = features if full is None else np.hstack([features, full])
    return {label: Moments.of(own) for label, own in by_class(rows, labels)}


def _sensors(passes: _Passes, recipes: Sequence[ProjectionDraw]) -> list[Sensor]:
    """For each recipe, that of each fit; they are one object where nothing is learned."""
    setting, fillings = recipes[0].setting, [Sensor()] * passes.n_fits
    if setting.impute:
        found = passes.run(_of_values, [None] * passes.n_fits)
        fillings = [Sensor(fill=each[ALL].means) for each in found]
    if not (setting.standardises_samples or setting.projection in LEARNED):
        made = {(r, f): replace(f, phi=r.phi) for r, f in product(recipes, fillings)}
        return [made[pair] for pair in product(recipes, fillings)]
    learned = {"pca": _of_samples, "lda": _of_labelled_samples}
    found = passes.run(learned.get(setting.projection, _of_measurements), fillings)
    return [
        replace(filling, phi=_phi(recipe, summary))
        for recipe in recipes
        for filling, summary in zip(fillings, found, strict=True)
    ]


def _phi(recipe: ProjectionDraw, summary: dict[Any, Any]) -> Floats:
    setting, whole = recipe.setting, summary[ALL]
    factors: Floats = np.ones(1)
    if setting.standardises_samples:
        factors = inverses_of(whole.mean, np.sqrt(whole.variances))
    if recipe.phi is not None:
        return np.asarray(np.asarray(recipe.phi) * factors)
    whole = replace(whole, mean=whole.mean * (not setting.centres_samples))
    rows, dim = whole.rows() * factors, setting.dim or 0
    if setting.projection == "pca":
        return pca_phi(rows, np.asarray, dim) * factors
    classes = (each for key, each in summary.items() if key != ALL)
    means = np.array([np.sqrt(each.count) * (each.mean - summary[ALL].mean) for each in classes])
    return fisher_phi(leading_axes(rows, np.asarray, len(rows)), means * factors, dim) * factors


def _scalings(
    passes: _Passes, recipes: Sequence[ProjectionDraw], sensors: list[Sensor]
) -> tuple[list[Scaling], list[Distortion | None]]:
    setting = recipes[0].setting
    scalings = [Scaling(setting.scale)] * len(sensors)
    distortions: list[Distortion | None] = [None] * len(sensors)
    if setting.scale in CENTRED or setting.distorts:
        for place, summary in enumerate(passes.run(_of_measurements, sensors)):
            spread, by_column = summary[ALL], setting.standardises_measurements
            mean, variances = spread.mean, spread.variances
            if setting.scale in CENTRED:
                scalings[place] = Scaling.centring(setting.scale, mean, variances, by_column)
            if setting.distorts:
                recipe, span = recipes[place // passes.n_fits], np.array([spread.low, spread.high])
                distortions[place] = Distortion.of(recipe, np.mean(variances + mean**2), span)
    return scalings, distortions


def _origins(
    passes: _Passes, setting: Setting, sensors: list[Sensor], candidates: Sequence[Candidate]
) -> list[Floats | None]:
    """For each fit, what is taken from the full samples, if a candidate needs those."""
    if not needs_full(setting, candidates):
        return [None] * passes.n_fits
    if setting.scale not in CENTRED:
        return [np.zeros(1)] * passes.n_fits
    fillings = [Sensor(fill=sensor.fill) for sensor in sensors[: passes.n_fits]]
    return [summary[ALL].mean for summary in passes.run(_of_measurements, fillings)]
