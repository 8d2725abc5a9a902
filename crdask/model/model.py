"""A whole model: views, weights and training samples, which a refit turns into a classifier."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, product
from typing import Self

import numpy as np

from crdask.arrays import Array, Bools, Floats, Ints, Texts, batches, evenly_spaced
from crdask.combine.base import Member
from crdask.combine.blend import Blend, Metric, ValidationScores, validation_groups
from crdask.combine.calibration import calibrated, for_whole_fit
from crdask.data.missing_values import column_means
from crdask.data.random_streams import random_stream
from crdask.data.sample_set import SampleSet, Transform
from crdask.data.schema import Schema
from crdask.data.sparse import is_sparse, used_columns
from crdask.errors import InputError
from crdask.methods.pool import CandidateStatus
from crdask.methods.registry import Candidate, parse_candidates
from crdask.model.cross_fitting import Fold, Mapper, assembled, folds_of
from crdask.model.fitting import FittedPool, MomentFit, Realization, Training, shares_fit
from crdask.model.view_fitting import in_view
from crdask.preprocessing.sensor import ProjectionDraw, Sensor
from crdask.splitting.sample_index import ROLES, SampleIndex
from crdask.splitting.splits import Split, draw_folds
from crdask.views.registry import NamedView

BATCH_CELLS = 2**22
COMPARED_ROWS = 256
# Its scores are each class's share of the code, from which sparsity concentration is read.
CONCENTRATION = "lasso:eps=0.02,rule=magnitude"


@dataclass(frozen=True, eq=False)
class TrainingSummary:
    """What is known of a training set that is not held."""

    n_samples: int
    column_means: Floats


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """A model's training samples as they were read, and what else is known of each.

    units : samples that share a number are repeats, or of one group, and so share a fold.
    positions, gap : a scene's pixels, and how far apart its folds are kept, if they are.
    whole : if the model was fitted from moments, the set of which these are only some examples.
    """

    training: Training
    schema: Schema
    units: Ints
    ids: Texts | None = None
    groups: Texts | None = None
    positions: Ints | None = None
    gap: int | None = None
    whole: TrainingSummary | None = None

    @property
    def n_samples(self) -> int:
        return self.whole.n_samples if self.whole else len(self.units)

    def column_means(self) -> Floats:
        return self.whole.column_means if self.whole else column_means(self.training.samples)

    def check_held(self, need: str) -> None:
        """Refuse what would take the examples for the training set."""
        if self.whole:
            raise InputError(
                f"{need} needs the training samples themselves, and this model has only the class "
                f"moments of {self.n_samples:,}; learn one from fewer, as with --train-per-class "
                "and --rows split"
            )

    def folded(self, seed: int) -> Split:
        """All the samples as a split that validates by cross-fitting."""
        labels, n_classes = self.training.labels, self.training.n_classes
        sample_index = SampleIndex(
            labels, self.units, (), n_classes, {"train": len(labels)}, positions=self.positions
        )
        roles = np.full(len(labels), ROLES.index("train"), dtype=np.int8)
        return Split(
            roles, draw_folds(sample_index, roles, random_stream(seed, "folds", 0), self.gap)
        )

    def validation_scores(self, scores: Floats, split: Split, metric: Metric) -> ValidationScores:
        """Label the scores of the validation samples of a split that `folded` drew."""
        rows = split.rows("validation")
        labels, folds = self.training.labels[rows], split.folds[rows]
        groups = validation_groups(self.units[rows], folds, labels, by_region=bool(self.gap))
        sizes = np.bincount(self.training.labels, minlength=self.training.n_classes)
        return ValidationScores(scores, labels, folds, metric, groups, sizes)


@dataclass(frozen=True, eq=False)
class ViewModel:
    """One view's part of a model. With a recipe for each of several Φ, scores are averaged.

    training : the training samples' features in this view.
    moments : under each Φ, the fit to start from, if `training` holds only examples.
    fits : under each Φ, once they are made, so that calibrating and predicting share them.
    """

    view: NamedView
    transform: Transform
    training: Training
    recipes: tuple[ProjectionDraw, ...]
    candidates: tuple[Candidate, ...]
    saved_sensors: tuple[Sensor, ...] = ()
    moments: tuple[MomentFit, ...] = ()
    fits: list[FittedPool] = field(default_factory=list, init=False)

    def sensors(self) -> tuple[Sensor, ...]:
        samples, labels = self.training.samples, self.training.labels
        steps = self.fits or [each.steps for each in self.moments]
        known = self.saved_sensors or tuple(each.sensor for each in steps)
        return known or tuple(Sensor.fitted(r, samples, labels) for r in self.recipes)

    def fit(self) -> tuple[FittedPool, ...]:
        if not self.fits:
            self.fits[:] = self.fitted(self.candidates)
        return tuple(self.fits)

    def fitted(self, candidates: Sequence[Candidate]) -> list[FittedPool]:
        """Under each Φ. With no candidates, these are the steps that come before any."""
        log, pairs = CandidateStatus(), zip(self.recipes, self.sensors(), strict=True)
        starts = self.moments or [Realization(r, self.training, sensor) for r, sensor in pairs]
        found = [each.fit(candidates, log) for each in starts]
        log.raise_first()
        return found

    def cross_fit(
        self, refits: Sequence[Fold], compared: Bools, mapper: Mapper, share: bool
    ) -> tuple[Floats, Floats]:
        """The held samples' scores, and the `compared` ones' from the first refit.

        Each is (n_samples, n_candidates, n_classes). `share` lets the folds share the whole's fit.
        """

        def scores(realization: Realization, refit: Fold) -> tuple[Floats, Floats]:
            fitted, log = self._fitted(realization, refit.without), CandidateStatus()
            held = realization.score(fitted, refit.held, log, ("validation/0", refit.numbers))
            own = realization.score(fitted, compared, log) if refit is refits[0] else held[:0]
            log.raise_first()
            return held, own

        def under(recipe: ProjectionDraw) -> list[tuple[Floats, Floats]]:
            realization = Realization.of(recipe, self.training)
            if not (share and shares_fit(recipe.setting, len(compared))):
                return mapper(lambda refit: scores(realization, refit), refits)
            with realization.sharing() as shared:
                self.fits[:] = [self._fitted(shared)]  # with no Φ there is one recipe
                return [scores(shared, refit) for refit in refits]

        numbers, shape = (
            [r.numbers for r in refits],
            (len(self.candidates), self.training.n_classes),
        )
        held = np.zeros((sum(map(len, numbers)), *shape), dtype=np.float32)
        own = np.zeros((compared.sum(), *shape))
        for found in map(under, self.recipes if refits else ()):
            held += assembled(zip(numbers, (each for each, _ in found), strict=True), held.shape)
            own += found[0][1]
        return held / len(self.recipes), own / len(self.recipes)

    def _fitted(self, realization: Realization, without: Bools | None = None) -> FittedPool:
        log = CandidateStatus()
        fitted = realization.fit(self.candidates, log, without)
        log.raise_first()
        return fitted


def members_of(views: Iterable[ViewModel]) -> list[Member]:
    return [
        Member(in_view(c.spelling, name), c.method.identity()["name"], c.method.approach, view=name)
        for each in views
        for name, c in product([each.view.spelling], each.candidates)
    ]


@dataclass(frozen=True, eq=False)
class Compared:
    """Some training samples, and their scores from a refit that holds them but lacks a fold."""

    rows: Bools
    scores: Floats


def cross_fitted_scores(
    views: Sequence[ViewModel],
    known: TrainingSet,
    metric: Metric,
    mapper: Mapper,
    share: bool = True,
) -> tuple[ValidationScores, Compared]:
    """Every view's validation scores on a model's own training samples."""
    split = known.folded(views[0].recipes[0].seed)
    refits = folds_of(split, known.positions, known.gap)
    scores, compared = _cross_fitted(views, refits, mapper, share)
    return known.validation_scores(scores, split, metric), compared


def compared_alone(
    views: Sequence[ViewModel], known: TrainingSet, mapper: Mapper, share: bool
) -> Compared:
    """From one refit, for a model whose validation scores are stored."""
    refits = folds_of(known.folded(views[0].recipes[0].seed), known.positions, known.gap)
    idle = [Fold(np.zeros_like(r.held), r.without, r.numbers[:0]) for r in refits[:1]]
    return _cross_fitted(views, idle, mapper, share)[1]


def compared_rows(refits: Sequence[Fold], n_samples: int) -> Bools:
    rows = np.zeros(n_samples, dtype=bool)
    if refits:
        kept = np.flatnonzero(~refits[0].without)
        rows[kept[evenly_spaced(len(kept), COMPARED_ROWS)]] = True
    return rows


def _cross_fitted(
    views: Sequence[ViewModel], refits: Sequence[Fold], mapper: Mapper, share: bool
) -> tuple[Floats, Compared]:
    rows = compared_rows(refits, len(views[0].training.labels))
    found = mapper(lambda view: view.cross_fit(refits, rows, mapper, share), views)
    held, own = (np.concatenate(parts, axis=1) for parts in zip(*found, strict=True))
    return held, Compared(rows, own)


@dataclass(frozen=True, eq=False)
class Model:
    """The blend's weights run over the candidates of each view in turn.

    matrices : by name, the user's own that learning it again would take.
    """

    views: tuple[ViewModel, ...]
    blend: Blend
    known: TrainingSet
    matrices: dict[str, Floats] = field(default_factory=dict)

    @property
    def radius(self) -> int:
        """How far around a scene's pixel it looks."""
        return max(each.view.view.radius for each in self.views)

    def expect(self, samples: object) -> None:
        """Before sparse samples are scored in parts, so that a wide Φ is drawn once for all."""
        if is_sparse(samples):
            columns = used_columns(samples)
            for recipe in (recipe for view in self.views for recipe in view.recipes):
                recipe.expect(columns)

    def pruned(self) -> Self:
        """Without the candidates that have no weight, or the views that have no others."""
        weights = self.blend.weights
        if weights.all():
            return self
        views = [
            replace(view, candidates=tuple(compress(view.candidates, weights[columns])))
            for view, columns in zip(self.views, _columns(self.views), strict=True)
            if weights[columns].any()
        ]
        blend = replace(self.blend, weights=weights[weights != 0])
        return replace(self, views=tuple(views), blend=blend)

    def concentration_only(self) -> Self:
        """The model whose one candidate is CONCENTRATION, in the view of most weight."""
        self.known.check_held("sparsity concentration")
        weights = [self.blend.weights[columns].sum() for columns in _columns(self.views)]
        heaviest = self.views[int(np.argmax(weights))]
        view = replace(heaviest, candidates=tuple(parse_candidates(CONCENTRATION)))
        return replace(self, views=(view,), blend=Blend(np.ones(1)))

    def calibrated(
        self, validation_scores: ValidationScores, compared: Compared | None, mapper: Mapper
    ) -> Self:
        """Return the model with a confidence that is true for its whole dictionary.

        validation_scores : its validation scores, which a blend that learned a sharpness has
            already seen.
        compared : None unless those are cross-fitted.
        """
        blend = calibrated(self.blend, validation_scores)
        if compared is not None and compared.rows.any():
            blend = for_whole_fit(blend, compared.scores, self._own_scores(compared.rows, mapper))
        return replace(self, blend=blend)

    def _own_scores(self, rows: Bools, mapper: Mapper) -> Floats:
        """Return the scores that the whole dictionary gives some of its training samples."""

        def of_view(part: tuple[ViewModel, slice]) -> Floats:
            view, log = part[0], _skipping(self.blend.weights[part[1]] == 0)
            scores = sum(_scores(view.fit(), view.training.samples[rows], False, log))
            log.raise_first()
            return np.asarray(scores / len(view.recipes))

        found = mapper(of_view, list(zip(self.views, _columns(self.views), strict=True)))
        return np.concatenate(found, axis=1)

    def fit(self, mapper: Mapper) -> "Classifier":
        return Classifier(self, tuple(mapper(ViewModel.fit, self.views)))


def _skipping(unused: Bools) -> CandidateStatus:
    return CandidateStatus(skipped=frozenset(np.flatnonzero(unused).tolist()))


def _columns(views: Iterable[ViewModel]) -> Iterator[slice]:
    start = 0
    for view in views:
        yield slice(start, start := start + len(view.candidates))


@dataclass(frozen=True, eq=False)
class Classifier:
    """`fitted` holds, for each of the model's views, its fit under each Φ."""

    model: Model
    fitted: tuple[tuple[FittedPool, ...], ...]

    @property
    def blend(self) -> Blend:
        return self.model.blend

    def scores(self, batch: SampleSet, measured: bool = False, every: bool = False) -> Floats:
        """(n_samples, n_candidates, n_classes); NaN for those of no weight, unless `every`.

        Samples that are `measured` hold each Φ's measurements, side by side.
        """
        views, weights = self.model.views, self.blend.weights
        shape = (len(batch.values), len(weights), self.model.known.training.n_classes)
        scores = np.full(shape, np.nan)
        for view, fitted, columns in zip(views, self.fitted, _columns(views), strict=True):
            if every or weights[columns].any():
                log = CandidateStatus() if every else _skipping(weights[columns] == 0)
                features = batch.in_view(view.transform)
                scores[:, columns] = sum(_scores(fitted, features, measured, log)) / len(fitted)
                log.raise_first()
        return scores

    def parts(self, n_samples: int) -> list[slice]:
        """Cuts of so many samples whose features and scores are small enough to hold at once."""
        known, sparse = self.model.known.training, self.model.known.schema.sparse
        dense = [] if sparse else [known, *(view.training for view in self.model.views)]
        widths = [each.samples.shape[1] for each in dense]
        width = max([len(self.blend.weights) * known.n_classes, *widths])
        return list(batches(n_samples, int(np.clip(BATCH_CELLS // width, 64, 2048))))


def _scores(
    fitted: Sequence[FittedPool], features: Array, measured: bool, log: CandidateStatus
) -> Iterator[Floats]:
    if not measured:
        return (each.score(each.sensor(features), features, log) for each in fitted)
    parts = np.split(np.asarray(features, dtype=float), len(fitted), axis=1)
    return (each.score(part, None, log) for each, part in zip(fitted, parts, strict=True))
