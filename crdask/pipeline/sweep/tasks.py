"""What workers do. These functions know nothing of Dask, and running one twice is harmless.

Arguments named `realizations`, `fold_numbers` or `blocks` are one chunk of an axis of the graph.
"""

from dataclasses import dataclass, field, replace
from itertools import takewhile

import numpy as np

from crdask.arrays import Array, Bools, Floats, Ints, batches
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.methods.pool import CandidateStatus
from crdask.methods.registry import Candidate
from crdask.model.fitting import FittedPool, FoldScores, SampleFitter, joined_scores, score_fold
from crdask.model.folds import Fold, folds_of
from crdask.model.training_set import TrainingSet
from crdask.model.validation_damage import DamagedFeatures, DamagedSamples, copied_samples
from crdask.parallel.cache import WorkerCache
from crdask.parallel.workers import Handle
from crdask.preprocessing.damage import Damage
from crdask.store.run.costs import Cost, Timing
from crdask.store.run.damage import split_damage
from crdask.store.run.features import StoredFeatures, positions_of, projection_of, training_of
from crdask.store.run.plan import Scored, SettingPlan
from crdask.store.run.split_scores import SplitScores
from crdask.store.run.store import RunStore
from crdask.timing import Ledger, Seconds
from crdask.views.registry import NamedView

READ_CELLS = 2**22
READ_ROWS = (256, 4096)  # the fewest and the most samples that are scored at once
KEPT_BYTES = 2**24

# Samples that are kept for the next Φ: all that have a role, if they take up to KEPT_BYTES, or else
# a few from all over a file, which cost all of its pages. Each key has the hash of the data.
_kept_samples: WorkerCache[Array] = WorkerCache(4)


@dataclass(frozen=True, eq=False)
class Work:
    """The scores to compute for one view, one setting, one split and consecutive draws of Φ.

    Attributes
    ----------
    store, schema, view
    setting_plan, candidates
        The setting's plan with this view's candidates alone, and those candidates as objects.
    resample
        The number of the split.
    first_realization
        The number of the first Φ.
    missing
        For each role, which scores are to be computed: (n_realizations, n_blocks, n_candidates).
    """

    store: Handle[RunStore]
    schema: Schema
    setting_plan: SettingPlan
    view: NamedView
    candidates: tuple[Candidate, ...]
    resample: int
    first_realization: int
    missing: dict[Scored, Bools]

    @property
    def has_damage(self) -> bool:
        """Whether any of the samples that are scored are damaged first."""
        return self.setting_plan.setting.damages or self.setting_plan.has_copies

    @property
    def validating_roles(self) -> tuple[Scored, ...]:
        """The roles of the validation samples and of any copies of them."""
        return tuple(role for role in self.missing if role != "test")

    def open(self) -> SplitScores:
        """Return the split's scores in the store."""
        return SplitScores(self.store.open(), self.setting_plan, self.resample)

    def status(
        self, realization: int, roles: tuple[Scored, ...], blocks: slice = slice(None)
    ) -> CandidateStatus:
        """Return a status that skips every candidate whose wanted scores are all stored.

        Parameters
        ----------
        realization, roles, blocks
            The number of the Φ, the roles of the samples, and the blocks whose scores are wanted.
        """
        row = realization - self.first_realization
        is_needed = np.vstack([self.missing[role][row, blocks] for role in roles]).any(axis=0)
        return CandidateStatus(skipped=frozenset(np.flatnonzero(~is_needed).tolist()))

    def folds(self, numbers: Ints) -> list[Fold]:
        """Return the split's folds, given the `numbers` of its training samples."""
        stored, gap = self.open(), self.setting_plan.split.recipe.gap
        positions = positions_of(stored.store, self.setting_plan, numbers) if gap else None
        return folds_of(stored.split, positions, gap)


@dataclass
class WriteReport:
    """What some tasks wrote.

    Attributes
    ----------
    computed, failed
        The numbers of blocks that were written, and that a candidate's error prevented.
    costs, errors
        By the path of an array, the time that its candidate took and the error that it raised.
        Only arrays of test scores have a cost.
    """

    computed: int = 0
    failed: int = 0
    costs: dict[str, Cost] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)

    def add(self, other: "WriteReport") -> None:
        """Add the `other` report to this one."""
        self.computed += other.computed
        self.failed += other.failed
        self.errors |= other.errors
        for path, cost in other.costs.items():
            self.costs[path] = self.costs.get(path, Cost()) + cost

    def add_status(self, stored: SplitScores, role: Scored, status: CandidateStatus) -> None:
        """Add the candidates' errors.

        Parameters
        ----------
        stored, role
            They say to which array each candidate's scores belong.
        status
        """
        paths = [array.path for array in stored.arrays[role]]
        errors = {
            paths[index]: f"{type(error).__name__}: {error}"
            for index, error in status.errors.items()
        }
        self.add(WriteReport(errors=errors))


@dataclass(frozen=True, eq=False)
class LoadedView:
    """A split's training samples in one view.

    Attributes
    ----------
    training, features
        The samples in the view, and the view as it was fitted on them.
    damage
        Any damage to apply to the scored samples or to their copies; see `damage_of`.
    damaged_features
        The damaged samples that the folds score.
    seconds
        The processor time of fitting and applying the view.
    """

    training: TrainingSet
    features: StoredFeatures
    seconds: Seconds
    damage: Damage | None = None
    damaged_features: DamagedFeatures | None = None


def load_view(work: Work, with_validation: bool) -> LoadedView:
    """Read the training samples of some `work`, and fit and apply its view.

    If `with_validation` is true, the validation samples are trained on too, as `--refit` asks.
    """
    stored = work.open()
    numbers = stored.split.rows("train")
    if with_validation:
        numbers = np.union1d(numbers, stored.split.rows("validation"))
    training = training_of(stored.store, numbers)
    with Ledger() as ledger:
        features = StoredFeatures.fitted(
            stored.store, work.setting_plan, work.view, work.schema, training.values
        )
        viewed = features.viewed(training)
    return LoadedView(viewed.training, features, ledger.seconds)


def damage_split(work: Work) -> tuple[Damage | None, DamagedSamples | None]:
    """Return the damage of some `work`, and the damaged samples that every view's folds score."""
    stored, has_copies = work.open(), work.setting_plan.has_copies
    damage = split_damage(stored, work.schema)
    numbers = stored.rows("damaged" if has_copies else "validation")
    if not (damage and len(numbers) and work.setting_plan.split.cross_fitted):
        return damage, None
    samples = damage(SampleSet.bare(stored.store.take(numbers)), numbers)
    originals = copied_samples(len(stored.rows("validation"))) if has_copies else None
    return damage, DamagedSamples(samples, originals)


def damage_view(
    work: Work, loaded: LoadedView, damaged: tuple[Damage | None, DamagedSamples | None]
) -> LoadedView:
    """Return a view with its damage, which all its Φ and folds share.

    Parameters
    ----------
    work, loaded
    damaged
        What `damage_split` returned.
    """
    damage, samples = damaged
    if not any(work.missing[role].any() for role in work.validating_roles):
        return replace(loaded, damage=damage)
    if samples and work.view.view.radius:  # a window needs the damaged scene, not only its pixel
        stand_ins = loaded.features.damaged(work.open().rows("validation"), damage)
        features = DamagedFeatures(stand_ins=stand_ins)
    else:
        features = DamagedFeatures.of(samples, loaded.features.transform)
    return replace(loaded, damage=damage, damaged_features=features)


@dataclass(frozen=True, eq=False)
class MeasuredView:
    """A view's training samples under one Φ, ready to be fitted, and the `seconds` so far."""

    seconds: Seconds
    fitter: SampleFitter
    view: LoadedView

    @property
    def realization(self) -> int:
        """The number of the Φ."""
        return self.fitter.projection.realization


def measure(realizations: Ints, work: Work, loaded: LoadedView) -> MeasuredView:
    """Draw one Φ and, if there are folds to share them, measure the training samples.

    Parameters
    ----------
    realizations : (1,)
        The number of the Φ.
    work, loaded
        The scores to compute, and what `load_view` or `damage_view` returned.
    """
    n_features = loaded.training.values.shape[1]
    projection = projection_of(
        work.store.open(), work.setting_plan, work.view, int(realizations[0]), n_features
    )
    with Ledger(loaded.seconds) as ledger:
        has_folds = work.setting_plan.split.holdouts[work.resample] > 0
        fitter = SampleFitter.of(projection, loaded.training, has_folds)
    return MeasuredView(ledger.seconds, fitter, loaded)


@dataclass(frozen=True, eq=False)
class FittedRealization:
    """What the blocks of one realization share.

    Attributes
    ----------
    realization
        The number of the Φ.
    fitted, features
        The fitted candidates, and the view that they see.
    status, seconds
        The errors of the fit, and the time of all its steps.
    damage
        Any damage to apply to the scored samples or to their copies; see `damage_of`.
    validation_report
        What the folds wrote, if they were fitted in the same task.
    """

    realization: int
    fitted: FittedPool
    features: StoredFeatures
    status: CandidateStatus
    seconds: Seconds
    damage: Damage | None = None
    validation_report: WriteReport = field(default_factory=WriteReport)


def fit(measured: MeasuredView, work: Work, roles: tuple[Scored, ...]) -> FittedRealization:
    """Fit the candidates on all the training samples.

    Parameters
    ----------
    measured, work
        What `measure` returned, and the scores to compute.
    roles
        The roles of the samples to be scored. A candidate is skipped if its scores for those
        samples are all stored.
    """
    status = work.status(measured.realization, roles)
    with Ledger(measured.seconds) as ledger:
        fitted = measured.fitter.fit(work.candidates, status)
    view = measured.view
    return FittedRealization(
        measured.realization, fitted, view.features, status, ledger.seconds, view.damage
    )


def score(fitted: FittedRealization, blocks: Ints, work: Work, role: Scored) -> WriteReport:
    """Score some blocks of samples, and write whatever the store lacks.

    Parameters
    ----------
    fitted
        The candidates, fitted under one Φ.
    blocks
        The blocks' numbers.
    work, role
        The scores to compute, and the role of the samples in these blocks.
    """
    stored, report = work.open(), WriteReport()
    numbers, block_slices = stored.rows(role), stored.blocks(role)
    for block in blocks.tolist():
        status = work.status(fitted.realization, (role,), slice(block, block + 1))
        written_earlier = _written_meanwhile(stored, role, fitted.realization, block, status)
        status.skipped |= written_earlier
        report.computed += len(written_earlier)
        if len(status.skipped) == len(work.candidates):
            continue
        status.errors = {
            index: error
            for index, error in fitted.status.errors.items()
            if index not in status.skipped
        }
        with Ledger() as ledger:
            scores = _score_block(fitted, stored, role, numbers, block_slices[block], status)
        if role == "test":
            report.add(_cost_report(fitted, stored, status, ledger.seconds, len(scores)))
        report.add(_write(stored, role, fitted.realization, block, scores, status))
        report.add_status(stored, role, status)
    return report


def _cost_report(
    fitted: FittedRealization,
    stored: SplitScores,
    status: CandidateStatus,
    seconds: Seconds,
    n_queries: int,
) -> WriteReport:
    """Return the costs of the candidates that have scored `n_queries` test samples in `seconds`."""
    paths, view = [array.path for array in stored.arrays["test"]], fitted.features.view.spelling
    costs = {
        paths[index]: Cost(
            Timing.of_candidate(index, fitted.seconds, 1, paths, view),
            Timing.of_candidate(index, seconds, n_queries, paths, view),
        )
        for index in filter(status.wants, range(len(paths)))
    }
    return WriteReport(costs=costs)


def _written_meanwhile(
    stored: SplitScores, role: Scored, realization: int, block: int, status: CandidateStatus
) -> frozenset[int]:
    """Return the candidates that an earlier try of this task wrote before its worker died."""
    arrays, chunk = stored.arrays[role], (stored.resample, realization, block, 0)
    wanted = filter(status.wants, range(len(arrays)))
    return frozenset(takewhile(lambda index: arrays[index].holds(chunk), wanted))


def _score_block(
    realization: FittedRealization,
    stored: SplitScores,
    role: Scored,
    numbers: Ints,
    block: slice,
    status: CandidateStatus,
) -> Floats:
    """Return the scores of one block of the samples with this role, which have these `numbers`."""
    fitted, features, setting_plan = realization.fitted, realization.features, stored.setting_plan
    indices = np.arange(block.start, block.stop)
    shape = len(indices), len(setting_plan.candidates), stored.store.identity.n_classes
    scores = np.empty(shape, np.float32)
    is_measured = setting_plan.measured and role == "test"
    for part in batches(len(indices), _batch_size(stored, features)):
        if role == "damaged" or setting_plan.setting.damages:
            samples = features.damaged(numbers[indices[part]], realization.damage)
        elif features.view.view.stored:
            samples = features.take(numbers[indices[part]])
        else:
            values = _read_samples(stored, role, numbers, indices[part])
            samples = features.transform(SampleSet.bare(values))
        measurements = np.asarray(samples, float) if is_measured else fitted.sensor(samples)
        noise = f"{role}/{stored.resample}", indices[part]
        scores[part] = fitted.score(measurements, samples, status, noise)
    return scores


def _batch_size(stored: SplitScores, features: StoredFeatures) -> int:
    if features.transform.sparse:
        return READ_ROWS[1]
    widths = [view_plan.n_features for view_plan in stored.setting_plan.views.values()]
    widths.append(stored.store.identity.sources["train"].n_features)
    return int(np.clip(READ_CELLS // max(widths), *READ_ROWS))


def _read_samples(stored: SplitScores, role: Scored, numbers: Ints, indices: Ints) -> Array:
    """Return the samples at consecutive `indices` among those of a role, which have `numbers`."""
    store, setting_plan = stored.store, stored.setting_plan
    n_bytes = len(numbers) * max(source.row_bytes for source in store.identity.sources.values())
    if setting_plan.n_realizations > 1 and n_bytes <= KEPT_BYTES:
        role_key = store.identity.fingerprint, setting_plan.split.key, stored.resample, role
        samples = _kept_samples.get(role_key, lambda: store.take(numbers))
        return samples[indices[0] : indices[-1] + 1]
    wanted = numbers[indices]
    if wanted[-1] - wanted[0] < 4 * len(wanted):
        return store.take(wanted)
    key = store.identity.fingerprint, tuple(wanted.tolist())
    return _kept_samples.get(key, lambda: store.take(wanted))


@dataclass(frozen=True, eq=False)
class ScoredFold:
    """One fold's scores under the Φ with the number `realization`."""

    realization: int
    scores: FoldScores


def score_one_fold(measured: MeasuredView, fold_numbers: Ints, work: Work) -> ScoredFold:
    """Fit without one fold, and score it.

    Parameters
    ----------
    measured
        What `measure` returned.
    fold_numbers : (1,)
        The number of the fold.
    work
    """
    fold = work.folds(measured.fitter.training.numbers)[int(fold_numbers[0])]
    status = work.status(measured.realization, work.validating_roles)
    fitter, damaged = measured.fitter, measured.view.damaged_features
    scores = score_fold(fitter, fold, work.candidates, status, work.resample, damaged=damaged)
    return ScoredFold(measured.realization, scores)


def fit_with_folds(measured: MeasuredView, work: Work) -> FittedRealization:
    """Fit a `measured` view of some `work`, and its folds, in one task so that they share steps.

    The folds' scores are written here, and `validation_report` passes on the report.
    """
    n_folds = work.setting_plan.split.holdouts[work.resample]
    with Ledger(measured.seconds) as ledger, measured.fitter.sharing() as fitter:
        shared = replace(measured, fitter=fitter, seconds=ledger.seconds)
        fitted = fit(shared, work, ("test",))
        row = fitted.realization - work.first_realization
        if not any(work.missing[role][row].any() for role in work.validating_roles):
            return fitted
        folds = [score_one_fold(shared, np.array([number]), work) for number in range(n_folds)]
    return replace(fitted, validation_report=write_folds(folds, work))


def validation_report(fitted: FittedRealization) -> WriteReport:
    """Return what `fit_with_folds` wrote while it made `fitted`."""
    return fitted.validation_report


def write_folds(folds: list[ScoredFold], work: Work) -> WriteReport:
    """Write the validation scores of one realization of some `work`, from all of its `folds`."""
    stored, report, realization = work.open(), WriteReport(), folds[0].realization
    by_role: dict[Scored, Floats] = {"validation": joined_scores(fold.scores for fold in folds)}
    if copies := [fold.scores.copies for fold in folds if fold.scores.copies]:
        by_role["damaged"] = joined_scores(copies)
    errors: dict[int, Exception] = {}
    for fold in folds:
        report.add_status(stored, "validation", fold.scores.status)
        errors |= fold.scores.status.errors
    for role, scores in by_role.items():
        report.add_status(stored, role, CandidateStatus(errors=errors))
        for block, rows in enumerate(stored.blocks(role)):
            status = work.status(realization, (role,), slice(block, block + 1))
            status.errors = dict(errors)
            report.add(_write(stored, role, realization, block, scores[rows], status))
    return report


def _write(
    stored: SplitScores,
    role: Scored,
    realization: int,
    block: int,
    scores: Floats,
    status: CandidateStatus,
) -> WriteReport:
    report = WriteReport()
    for index, array in enumerate(stored.arrays[role]):
        if status.wants(index):
            array.write((stored.resample, realization, block, 0), scores[:, index])
            report.computed += 1
        elif index not in status.skipped:
            report.failed += 1
    return report
