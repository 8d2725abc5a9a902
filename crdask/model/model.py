"""A whole model: views, weights and training samples, which a refit turns into a classifier."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from crdask.arrays import Array, Bools, Floats, Ints, Texts, batches
from crdask.combine.base import Member
from crdask.combine.blend import Blend, Evidence, Metric
from crdask.combine.calibration import sharpness_of
from crdask.layout import Layout
from crdask.methods.kernels import evenly
from crdask.methods.pool import Log
from crdask.methods.registry import Candidate, parse_candidates
from crdask.model.census import ROLES, Census
from crdask.model.cross_fitting import Mapper, Refit, assembled, refits_of
from crdask.model.fitting import Fitted, Realization, Training
from crdask.model.sensor import Recipe, Sensor
from crdask.model.splits import Split, draw_folds
from crdask.model.streams import stream
from crdask.model.viewing import in_view
from crdask.sparse_samples import is_sparse, used_columns
from crdask.views.base import Batch, Transform
from crdask.views.registry import NamedView

BATCH_CELLS = 2**22
COMPARED_ROWS = 256
# Its scores are each class's share of the code, from which sparsity concentration is read.
CONCENTRATION = "lasso:eps=0.02,rule=magnitude"


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """A model's training samples as they were read, and what else is known of each.

    units : samples that share a number are repeats, or of one group, and so share a fold.
    places, gap : a scene's pixels, and how far apart its folds are kept, if they are.
    """

    training: Training
    layout: Layout
    units: Ints
    ids: Texts | None = None
    groups: Texts | None = None
    places: Ints | None = None
    gap: int | None = None

    def folded(self, seed: int) -> Split:
        """All the samples as a split that validates by cross-fitting."""
        labels, n_classes = self.training.labels, self.training.n_classes
        census = Census(
            labels, self.units, (), n_classes, {"train": len(labels)}, places=self.places
        )
        roles = np.full(len(labels), ROLES.index("train"))
        return Split(roles, draw_folds(census, roles, stream(seed, "folds", 0), self.gap))


@dataclass(frozen=True, eq=False)
class ViewModel:
    """One view's part of a model. With a recipe for each of several Φ, scores are averaged.

    training : the training samples' features in this view.
    """

    view: NamedView
    transform: Transform
    training: Training
    recipes: tuple[Recipe, ...]
    candidates: tuple[Candidate, ...]
    saved_sensors: tuple[Sensor, ...] = ()

    def sensors(self) -> tuple[Sensor, ...]:
        samples, labels = self.training.samples, self.training.labels
        return self.saved_sensors or tuple(Sensor.fitted(r, samples, labels) for r in self.recipes)

    def fit(self) -> tuple[Fitted, ...]:
        log = Log()
        fitted = tuple(
            Realization(recipe, self.training, sensor).fit(self.candidates, log)
            for recipe, sensor in zip(self.recipes, self.sensors(), strict=True)
        )
        log.raise_first()
        return fitted

    def own_scores(self, rows: Ints, without: Bools | None, weights: Floats) -> Floats:
        """Of some training samples, from a fit on all but those that `without` marks."""
        log, features = _skipping(weights == 0), self.training.samples[rows]
        fitted = [
            Realization.of(r, self.training).fit(self.candidates, log, without)
            for r in self.recipes
        ]
        scores = sum(_scores(fitted, features, False, log)) / len(fitted)
        log.raise_first()
        return np.asarray(scores)

    def cross_fit(self, refits: Sequence[Refit], mapper: Mapper) -> Floats:
        """(n_held, n_candidates, n_classes)"""

        def scores(task: tuple[Realization, Refit]) -> Floats:
            (realization, refit), log = task, Log()
            noise = ("validation/0", refit.numbers)
            found = realization.cross_fit(self.candidates, log, refit.held, refit.without, noise)
            log.raise_first()
            return found

        numbers = [refit.numbers for refit in refits]
        shape = (sum(map(len, numbers)), len(self.candidates), self.training.n_classes)
        total = np.zeros(shape, dtype=np.float32)
        for recipe in self.recipes:
            found = mapper(scores, list(product([Realization.of(recipe, self.training)], refits)))
            total += assembled(zip(numbers, found, strict=True), shape)
        return total / len(self.recipes)


def members_of(views: Iterable[ViewModel]) -> list[Member]:
    return [
        Member(in_view(c.spelling, name), c.method.name, c.method.approach, view=name)
        for each in views
        for name, c in product([each.view.spelling], each.candidates)
    ]


def cross_fitted_evidence(
    views: Sequence[ViewModel], known: TrainingSet, metric: Metric, mapper: Mapper
) -> Evidence:
    """Every view's validation scores on a model's own training samples."""
    split = known.folded(views[0].recipes[0].seed)
    refits, rows = refits_of(split, known.places, known.gap), split.rows("validation")
    scores = np.concatenate([view.cross_fit(refits, mapper) for view in views], axis=1)
    return Evidence(scores, known.training.labels[rows], split.folds[rows], metric, bool(known.gap))


@dataclass(frozen=True, eq=False)
class Model:
    """The blend's weights run over the candidates of each view in turn."""

    views: tuple[ViewModel, ...]
    blend: Blend
    known: TrainingSet

    @property
    def reach(self) -> int:
        """How far around a scene's pixel it looks."""
        return max(each.view.view.reach for each in self.views)

    def expect(self, samples: object) -> None:
        """Before sparse samples are scored in parts, so that a wide Φ is drawn once for all."""
        if is_sparse(samples):
            columns = used_columns(samples)
            for recipe in (recipe for view in self.views for recipe in view.recipes):
                recipe.expect(columns)

    def concentration_only(self) -> Self:
        """The model whose one candidate is CONCENTRATION, in the view of most weight."""
        weights = [self.blend.weights[columns].sum() for columns in _columns(self.views)]
        heaviest = self.views[int(np.argmax(weights))]
        view = replace(heaviest, candidates=tuple(parse_candidates(CONCENTRATION)))
        return replace(self, views=(view,), blend=Blend(np.ones(1)))

    def calibrated(self, evidence: Evidence, mapper: Mapper, cross_fitted: bool = True) -> Self:
        """With a confidence that is true for its whole dictionary.

        evidence : its validation scores, which a blend that learned a sharpness has already seen.
        """
        sharpness = self.blend.sharpness or sharpness_of(self.blend, evidence)
        sharpness *= self._gap_ratio(mapper) if cross_fitted else 1
        return replace(self, blend=replace(self.blend, sharpness=sharpness))

    def _gap_ratio(self, mapper: Mapper) -> float:
        """How much wider the gaps between classes are in a refit without a fold than in the whole.

        Residuals can shrink as a dictionary grows, with no loss of accuracy. Both fits are judged
        on samples that both hold, so that neither is favoured.
        """
        known = self.known
        refits = refits_of(known.folded(self.views[0].recipes[0].seed), known.places, known.gap)
        if not refits:
            return 1.0
        kept = np.flatnonzero(~refits[0].without)
        rows = kept[evenly(len(kept), COMPARED_ROWS)]

        def typical_gap(without: Bools | None) -> float:
            scores = np.concatenate(
                [
                    view.own_scores(rows, without, self.blend.weights[columns])
                    for view, columns in zip(self.views, _columns(self.views), strict=True)
                ],
                axis=1,
            )
            best, second = np.sort(self.blend(scores), axis=1)[:, :2].T
            return float(np.median(second - best))

        partial, whole = mapper(typical_gap, [refits[0].without, None])
        return float(partial / whole) if partial and whole else 1.0

    def fit(self, mapper: Mapper) -> "Classifier":
        return Classifier(self, tuple(mapper(ViewModel.fit, self.views)))


def _skipping(unused: Bools) -> Log:
    return Log(skipped=frozenset(np.flatnonzero(unused).tolist()))


def _columns(views: Iterable[ViewModel]) -> Iterator[slice]:
    start = 0
    for view in views:
        yield slice(start, start := start + len(view.candidates))


@dataclass(frozen=True, eq=False)
class Classifier:
    """`fitted` holds, for each of the model's views, its fit under each Φ."""

    model: Model
    fitted: tuple[tuple[Fitted, ...], ...]

    @property
    def blend(self) -> Blend:
        return self.model.blend

    def scores(self, batch: Batch, measured: bool = False, every: bool = False) -> Floats:
        """(n_samples, n_candidates, n_classes); NaN for those of no weight, unless `every`.

        Samples that are `measured` hold each Φ's measurements, side by side.
        """
        views, weights = self.model.views, self.blend.weights
        shape = (len(batch.values), len(weights), self.model.known.training.n_classes)
        scores = np.full(shape, np.nan)
        for view, fitted, columns in zip(views, self.fitted, _columns(views), strict=True):
            if every or weights[columns].any():
                log = Log() if every else _skipping(weights[columns] == 0)
                features = view.transform(batch)
                scores[:, columns] = sum(_scores(fitted, features, measured, log)) / len(fitted)
                log.raise_first()
        return scores

    def parts(self, n_samples: int) -> list[slice]:
        """Cuts of so many samples whose features and scores are small enough to hold at once."""
        known, sparse = self.model.known.training, self.model.known.layout.sparse
        widths = [
            each.samples.shape[1] for each in (known, *(v.training for v in self.model.views))
        ]
        width = max([len(self.blend.weights) * known.n_classes, *widths * (not sparse)])
        return list(batches(n_samples, int(np.clip(BATCH_CELLS // width, 64, 2048))))


def _scores(
    fitted: Sequence[Fitted], features: Array, measured: bool, log: Log
) -> Iterator[Floats]:
    if not measured:
        return (each.score(each.sensor(features), features, log) for each in fitted)
    parts = np.split(np.asarray(features, dtype=float), len(fitted), axis=1)
    return (each.score(part, None, log) for each, part in zip(fitted, parts, strict=True))
