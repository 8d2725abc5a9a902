"""What workers do. These functions know nothing of Dask, and running one twice is harmless."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import takewhile

import numpy as np

from crdask.arrays import Array, Bools, Floats, Ints, batches
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.methods.pool import CandidateStatus
from crdask.methods.registry import Candidate
from crdask.model.cross_fitting import assembled, folds_of
from crdask.model.fitting import FittedPool, Realization, Training
from crdask.parallel.workers import Handle
from crdask.store.run.features import StoredFeatures, positions_of, recipe_of, training_of
from crdask.store.run.plan import Scored, SettingPlan
from crdask.store.run.split_scores import SplitScores
from crdask.store.run.store import RunStore
from crdask.views.registry import NamedView

READ_CELLS = 2**22
READ_ROWS = (256, 4096)


@dataclass(frozen=True, eq=False)
class Work:
    """Some realizations of one view of one setting, on one split.

    lacking : for each role, by (realization − first, block, candidate), what is to be computed.
    """

    store: Handle[RunStore]
    schema: Schema
    setting_plan: SettingPlan
    view: NamedView
    candidates: tuple[Candidate, ...]
    resample: int
    first: int
    lacking: dict[Scored, Bools]

    def open(self) -> SplitScores:
        return SplitScores(self.store.open(), self.setting_plan, self.resample)

    def log(
        self, realization: int, roles: tuple[Scored, ...], blocks: slice = slice(None)
    ) -> CandidateStatus:
        """A log that skips the candidates which lack none of these blocks."""
        parts = [self.lacking[role][realization - self.first, blocks] for role in roles]
        return CandidateStatus(
            skipped=frozenset(np.flatnonzero(~np.vstack(parts).any(axis=0)).tolist())
        )


@dataclass
class Written:
    """How many blocks a task wrote or could not; and, by array, its seconds and its errors."""

    computed: int = 0
    failed: int = 0
    seconds: dict[str, float] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)

    def note(self, stored: SplitScores, role: Scored, log: CandidateStatus) -> None:
        names = [array.path for array in stored.arrays[role]]
        seconds = {names[index]: spent for index, spent in log.seconds.items()}
        errors = {names[i]: f"{type(error).__name__}: {error}" for i, error in log.errors.items()}
        self.add(Written(0, 0, seconds, errors))

    def add(self, other: "Written") -> None:
        self.computed += other.computed
        self.failed += other.failed
        self.errors |= other.errors
        for name, spent in other.seconds.items():
            self.seconds[name] = self.seconds.get(name, 0.0) + spent


@dataclass(frozen=True, eq=False)
class Viewed:
    """A split's training samples in one view, with the view as it was fitted on them."""

    training: Training
    features: StoredFeatures


def load_training(work: Work, with_validation: bool) -> Viewed:
    scores = work.open()
    rows = scores.split.rows("train")
    if with_validation:
        rows = np.union1d(rows, scores.split.rows("validation"))
    training = training_of(scores.store, rows)
    features = StoredFeatures.fitted(
        scores.store, work.setting_plan, work.view, work.schema, training.samples
    )
    return Viewed(features.of(training), features)


@dataclass(frozen=True, eq=False)
class Measured:
    realization: Realization
    features: StoredFeatures


def measure(numbers: Ints, work: Work, viewed: Viewed) -> Measured:
    store, training = work.store.open(), viewed.training
    recipe = recipe_of(
        store, work.setting_plan, work.view, int(numbers[0]), training.samples.shape[1]
    )
    return Measured(Realization.of(recipe, training), viewed.features)


@dataclass(frozen=True, eq=False)
class FittedRealization:
    """What one realization's blocks share, and what its folds wrote if they were fitted with it."""

    number: int
    fitted: FittedPool
    features: StoredFeatures
    log: CandidateStatus
    validated: Written = field(default_factory=Written)


def fit(measured: Measured, work: Work, roles: tuple[Scored, ...]) -> FittedRealization:
    number = measured.realization.recipe.realization
    log = work.log(number, roles)
    return FittedRealization(
        number, measured.realization.fit(work.candidates, log), measured.features, log
    )


def score(realization: FittedRealization, blocks: Ints, work: Work, role: Scored) -> Written:
    stored, written = work.open(), Written()
    rows, parts = stored.split.rows(role), stored.blocks(role)
    if role == "test" and blocks[0] == 0:
        written.note(stored, role, CandidateStatus(realization.log.seconds))
    for block in blocks.tolist():
        log = work.log(realization.number, (role,), slice(block, block + 1))
        earlier = _written_meanwhile(stored, role, realization.number, block, log)
        log.skipped |= earlier
        written.computed += len(earlier)
        if len(log.skipped) < len(work.candidates):
            log.errors = {i: e for i, e in realization.log.errors.items() if i not in log.skipped}
            scores = _score_block(realization, stored, role, rows, parts[block], log)
            written.add(_write(stored, role, realization.number, block, scores, log))
            written.note(stored, role, log)
    return written


def _written_meanwhile(
    stored: SplitScores, role: Scored, realization: int, block: int, log: CandidateStatus
) -> frozenset[int]:
    """The candidates that this task had stored, in their order, if it died with another worker."""
    arrays, chunk = stored.arrays[role], (stored.resample, realization, block, 0)
    wanted = filter(log.wants, range(len(arrays)))
    return frozenset(takewhile(lambda index: arrays[index].holds(chunk), wanted))


def _score_block(
    realization: FittedRealization,
    stored: SplitScores,
    role: Scored,
    rows: Ints,
    block: slice,
    log: CandidateStatus,
) -> Floats:
    numbers, identity = np.arange(block.start, block.stop), stored.store.identity
    fitted, features = realization.fitted, realization.features
    scores = np.empty(
        (len(numbers), len(stored.setting_plan.candidates), identity.n_classes), np.float32
    )
    widths = [
        identity.sources["train"].n_features,
        *(v.n_features for v in stored.setting_plan.views.values()),
    ]
    size = int(np.clip(READ_CELLS // max(widths), *READ_ROWS))
    size = READ_ROWS[1] if features.transform.sparse else size
    for part in batches(len(numbers), size):
        some = rows[numbers[part]]
        if features.view.view.stored:
            samples = features.take(some)
        else:
            samples = features.transform(SampleSet.bare(_take(stored.store, some)))
        measured = stored.setting_plan.measured and role == "test"
        measurements = np.asarray(samples, float) if measured else fitted.sensor(samples)
        scores[part] = fitted.score(
            measurements, samples, log, (f"{role}/{stored.resample}", numbers[part])
        )
    return scores


@dataclass(frozen=True)
class _Scattered:
    """Some samples, known by the content of their data set, so that a kept copy is never stale."""

    fingerprint: str
    rows: tuple[int, ...]
    store: RunStore = field(compare=False)


@lru_cache(maxsize=4)
def _gathered(wanted: _Scattered) -> Array:
    return wanted.store.take(np.array(wanted.rows))


def _take(store: RunStore, rows: Ints) -> Array:
    """A few samples from all over a file cost all of its pages, so they are kept for the next Φ."""
    if rows[-1] - rows[0] < 4 * len(rows):
        return store.take(rows)
    return _gathered(_Scattered(store.identity.fingerprint, tuple(rows.tolist()), store))


@dataclass(frozen=True, eq=False)
class FoldScores:
    """The scores of one refit, for these numbers among the validation samples."""

    realization: int
    numbers: Ints
    scores: Floats
    log: CandidateStatus


def cross_fit(measured: Measured, holdouts: Ints, work: Work) -> FoldScores:
    stored, realization, gap = work.open(), measured.realization, work.setting_plan.split.recipe.gap
    places = (
        positions_of(stored.store, work.setting_plan, realization.training.rows) if gap else None
    )
    refit = folds_of(stored.split, places, gap)[int(holdouts[0])]
    number, noise = realization.recipe.realization, (f"validation/{work.resample}", refit.numbers)
    log = work.log(number, ("validation",))
    fitted = realization.fit(work.candidates, log, refit.without)
    scores = realization.score(fitted, refit.held, log, noise)
    return FoldScores(number, refit.numbers, scores.astype(np.float32), log)


def fit_with_folds(measured: Measured, work: Work) -> FittedRealization:
    """The fit and its folds in one task, which shares their work and writes the folds' scores."""
    holdouts = np.arange(work.setting_plan.split.holdouts[work.resample])[:, None]
    with measured.realization.sharing() as realization:
        shared = replace(measured, realization=realization)
        found = fit(shared, work, ("test",))
        if not work.lacking["validation"][found.number - work.first].any():
            return found
        parts = [cross_fit(shared, holdout, work) for holdout in holdouts]
    return replace(found, validated=write_cross_fitted(parts, work))


def validated(realization: FittedRealization) -> Written:
    return realization.validated


def write_cross_fitted(parts: list[FoldScores], work: Work) -> Written:
    stored, written, number = work.open(), Written(), parts[0].realization
    shape = (sum(len(part.numbers) for part in parts), *parts[0].scores.shape[1:])
    scores = assembled(((part.numbers, part.scores) for part in parts), shape)
    for part in parts:
        written.note(stored, "validation", part.log)
    for block, rows in enumerate(stored.blocks("validation")):
        log = work.log(number, ("validation",), slice(block, block + 1))
        log.errors = {index: error for part in parts for index, error in part.log.errors.items()}
        written.add(_write(stored, "validation", number, block, scores[rows], log))
    return written


def _write(
    stored: SplitScores,
    role: Scored,
    realization: int,
    block: int,
    scores: Floats,
    log: CandidateStatus,
) -> Written:
    written = Written()
    for index, array in enumerate(stored.arrays[role]):
        if log.wants(index):
            array.write((stored.resample, realization, block, 0), scores[:, index])
            written.computed += 1
        elif index not in log.skipped:
            written.failed += 1
    return written
