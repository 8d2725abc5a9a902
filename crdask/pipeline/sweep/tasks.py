"""What workers do. These functions know nothing of Dask, and running one twice is harmless."""

from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile

import numpy as np
import xxhash

from crdask.arrays import Array, Bools, Floats, Ints, batches
from crdask.methods.pool import Log
from crdask.methods.registry import Candidate
from crdask.model.fitting import Fitted, Realization, Training
from crdask.model.projections import random_phi
from crdask.model.sensor import Recipe
from crdask.pipeline.execution.workers import Ticket
from crdask.store.plan import Cell, Draw, Scored
from crdask.store.run import RunStore

READ_CELLS = 2**22
READ_ROWS = (256, 4096)


@dataclass(frozen=True, eq=False)
class Order:
    """Some realizations of one setting on one split.

    lacking : for each role, by (realization − first, block, candidate), what is to be computed.
    """

    ticket: Ticket
    cell: Cell
    candidates: tuple[Candidate, ...]
    resample: int
    first: int
    lacking: dict[Scored, Bools]

    def open(self) -> Draw:
        return Draw(self.ticket.open(), self.cell, self.resample)

    def log(self, realization: int, roles: tuple[Scored, ...], blocks: slice = slice(None)) -> Log:
        """A log that skips the candidates which lack none of these blocks."""
        parts = [self.lacking[role][realization - self.first, blocks] for role in roles]
        return Log(skipped=frozenset(np.flatnonzero(~np.vstack(parts).any(axis=0)).tolist()))


@dataclass
class Receipt:
    """How many blocks a task wrote or could not; and, by array, its seconds and its errors."""

    computed: int = 0
    failed: int = 0
    seconds: dict[str, float] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)

    def note(self, draw: Draw, role: Scored, log: Log) -> None:
        names = [array.path for array in draw.arrays[role]]
        seconds = {names[index]: spent for index, spent in log.seconds.items()}
        errors = {names[i]: f"{type(error).__name__}: {error}" for i, error in log.errors.items()}
        self.add(Receipt(0, 0, seconds, errors))

    def add(self, other: "Receipt") -> None:
        self.computed += other.computed
        self.failed += other.failed
        self.errors |= other.errors
        for name, spent in other.seconds.items():
            self.seconds[name] = self.seconds.get(name, 0.0) + spent


def training_of(store: RunStore, rows: Ints) -> Training:
    labels, n_classes = store.labels()[rows], store.identity.n_classes
    rows, labels = rows[labels < n_classes], labels[labels < n_classes]
    return Training(store.take(rows), labels, rows, n_classes)


def load_training(order: Order, with_validation: bool) -> Training:
    draw = order.open()
    split = draw.split()
    rows = split.rows("train")
    return training_of(
        draw.store, np.union1d(rows, split.rows("validation")) if with_validation else rows
    )


def recipe_of(store: RunStore, cell: Cell, realization: int, record: bool = True) -> Recipe:
    """The recipe with its Φ, which if random is drawn again and checked against its hash."""
    setting, identity = cell.setting, store.identity
    phi = None if cell.phi is None else store.matrix(cell.phi)
    if setting.random and setting.dim:
        n_features = identity.sources["train"].n_features
        phi = random_phi(identity.seed, setting.projection, setting.dim, realization, n_features)
        found = xxhash.xxh3_64_intdigest(phi.astype("<f4").data)
        store.check_phi(cell.phi_name, realization, found, record)
    return Recipe(setting, identity.seed, realization, phi)


def measure(numbers: Ints, order: Order, training: Training) -> Realization:
    return Realization.of(recipe_of(order.ticket.open(), order.cell, int(numbers[0])), training)


@dataclass(frozen=True, eq=False)
class Ready:
    """A fitted realization, which its blocks share."""

    number: int
    fitted: Fitted
    log: Log


def fit(realization: Realization, order: Order, roles: tuple[Scored, ...]) -> Ready:
    number = realization.recipe.realization
    log = order.log(number, roles)
    return Ready(number, realization.fit(order.candidates, log), log)


def score(ready: Ready, blocks: Ints, order: Order, role: Scored) -> Receipt:
    draw, receipt = order.open(), Receipt()
    rows, parts = draw.split().rows(role), draw.blocks(role)
    if role == "test" and blocks[0] == 0:
        receipt.note(draw, role, Log(ready.log.seconds))
    for block in blocks.tolist():
        log = order.log(ready.number, (role,), slice(block, block + 1))
        written = _written_meanwhile(draw, role, ready.number, block, log)
        log.skipped |= written
        receipt.computed += len(written)
        if len(log.skipped) < len(order.candidates):
            log.errors = {i: e for i, e in ready.log.errors.items() if i not in log.skipped}
            scores = _score_block(ready.fitted, draw, role, rows, parts[block], log)
            receipt.add(_write(draw, role, ready.number, block, scores, log))
            receipt.note(draw, role, log)
    return receipt


def _written_meanwhile(
    draw: Draw, role: Scored, realization: int, block: int, log: Log
) -> frozenset[int]:
    """The candidates that this task had stored, in their order, if it died with another worker."""
    arrays, chunk = draw.arrays[role], (draw.resample, realization, block, 0)
    wanted = filter(log.wants, range(len(arrays)))
    return frozenset(takewhile(lambda index: arrays[index].holds(chunk), wanted))


def _score_block(
    fitted: Fitted, draw: Draw, role: Scored, rows: Ints, block: slice, log: Log
) -> Floats:
    places, identity = np.arange(block.start, block.stop), draw.store.identity
    scores = np.empty((len(places), len(draw.cell.entries), identity.n_classes), np.float32)
    size = int(np.clip(READ_CELLS // identity.sources["train"].n_features, *READ_ROWS))
    for part in batches(len(places), size):
        samples = _take(draw.store, rows[places[part]])
        measured = draw.cell.measured and role == "test"
        measurements = samples.astype(float) if measured else fitted.sensor(samples)
        scores[part] = fitted.score(
            measurements, samples, log, (f"{role}/{draw.resample}", places[part])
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
class HeldOut:
    """The scores of one refit, at these places among the validation samples."""

    number: int
    places: Ints
    scores: Floats
    log: Log


def cross_fit(realization: Realization, holdouts: Ints, order: Order) -> HeldOut:
    split, number = order.open().split(), realization.recipe.realization
    held = split.holdouts()[int(holdouts[0])]
    places = np.searchsorted(split.rows("validation"), split.rows("train")[held])
    log = order.log(number, ("validation",))
    scores = realization.cross_fit(
        order.candidates, log, held, (f"validation/{order.resample}", places)
    )
    return HeldOut(number, places, scores.astype(np.float32), log)


def write_cross_fitted(parts: list[HeldOut], order: Order) -> Receipt:
    draw, receipt, number = order.open(), Receipt(), parts[0].number
    scores = np.empty(
        (sum(len(part.places) for part in parts), *parts[0].scores.shape[1:]), np.float32
    )
    for part in parts:
        scores[part.places] = part.scores
        receipt.note(draw, "validation", part.log)
    for block, rows in enumerate(draw.blocks("validation")):
        log = order.log(number, ("validation",), slice(block, block + 1))
        log.errors = {index: error for part in parts for index, error in part.log.errors.items()}
        receipt.add(_write(draw, "validation", number, block, scores[rows], log))
    return receipt


def _write(
    draw: Draw, role: Scored, realization: int, block: int, scores: Floats, log: Log
) -> Receipt:
    receipt = Receipt()
    for index, array in enumerate(draw.arrays[role]):
        if log.wants(index):
            array.write((draw.resample, realization, block, 0), scores[:, index])
            receipt.computed += 1
        elif index not in log.skipped:
            receipt.failed += 1
    return receipt
