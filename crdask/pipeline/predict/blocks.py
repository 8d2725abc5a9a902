"""What a worker does with one block of new samples."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import xxhash

from crdask.arrays import Array, Bools, Floats
from crdask.methods.coding import sparsity_concentration
from crdask.model.cross_fitting import Mapper, in_turn
from crdask.model.model import Classifier, Model
from crdask.model.sensor import with_gaps_filled
from crdask.pipeline.execution.workers import Handle
from crdask.pipeline.options import Labelling
from crdask.pipeline.predict.new_data import Unread
from crdask.pipeline.predict.selection import Selected
from crdask.pipeline.values import check_values
from crdask.sparse_samples import Sparse, is_sparse, row_sums
from crdask.store.exported import Exported
from crdask.store.predictions import Predictions
from crdask.views.base import Batch

# A process fits the model once, for all its blocks. Unlike a fit that is one task's result, it
# outlasts a wave, is never sent over the network, and does not die with another worker.
_loaded: dict[str, tuple[Model, Mapper]] = {}
_fitted: dict[str, list[Classifier]] = {}
_fitting = threading.Lock()


@contextmanager
def sharing(key: str, model: Model, mapper: Mapper) -> Iterator[None]:
    """Let this process's own tasks use the model that it has loaded, and then forget their fit."""
    _loaded[key] = model, mapper
    try:
        yield
    finally:
        _loaded.pop(key, None)
        _fitted.clear()


@dataclass(frozen=True, eq=False)
class Labeller:
    """What every block's task is told.

    fill : for empty cells, if they are to be filled and the model does not do that itself.
    """

    model: Handle[Selected | Exported]
    predictions: Handle[Predictions]
    options: Labelling
    source: str
    fill: Floats | None

    def classifiers(self) -> list[Classifier]:
        """The model's own and, if it is asked for, that of sparsity concentration."""
        key = self.predictions.shared.key
        with _fitting:
            if key not in _fitted:
                _fitted.clear()
                model, mapper = _loaded.get(key) or (self.model.open().load(in_turn), in_turn)
                by_code = self.options.reject_concentration is not None
                _fitted[key] = [
                    m.fit(mapper) for m in (model, *[model.concentration_only()] * by_code)
                ]
            return _fitted[key]

    def columns(self, batch: Batch) -> dict[str, Array]:
        (classifier, *by_code), options = self.classifiers(), self.options
        scores = classifier.scores(batch, options.measured)
        chances = classifier.blend.probabilities(scores)
        found: dict[str, Array] = {
            "class_index": classifier.blend.predict(scores),
            "probabilities": chances,
            "confidence": chances.max(axis=1),
        }
        found["rejected"] = found["confidence"] < (options.reject_confidence or 0)
        for coder in by_code:
            found["concentration"] = sparsity_concentration(
                coder.scores(batch, options.measured)[:, 0]
            )
            found["rejected"] |= found["concentration"] < options.reject_concentration
        return found


@dataclass(frozen=True, eq=False)
class Block:
    """The samples numbered from `start`."""

    labeller: Labeller
    number: int
    start: int
    samples: Batch | Unread


def label_block(block: Block) -> bool:
    """Whether the block had to be computed."""
    labeller, predictions = block.labeller, block.labeller.predictions.open()
    batch = block.samples.read() if isinstance(block.samples, Unread) else block.samples
    stamp = _stamp(batch)
    if predictions.holds(block.number, stamp):
        return False
    empty, values = _empty_rows(batch.values), batch.values
    if labeller.fill is not None:
        values = with_gaps_filled(values, labeller.fill)
    imputes = labeller.model.shared.card.setting.impute and not labeller.options.measured
    mend = None if labeller.options.measured else "use --impute"
    check_values(labeller.source, block.start, values, imputes or empty[:, None], mend)
    columns, present = predictions.blank(len(values)), np.flatnonzero(~empty)
    labeller.classifiers()[0].model.expect(values)
    for rows in (present[part] for part in labeller.classifiers()[0].parts(len(present))):
        places = None if batch.places is None else batch.places[rows]
        found = labeller.columns(Batch(values[rows], places, batch.cube))
        for name, column in columns.items():
            column[rows] = found[name]
    predictions.write(block.number, stamp, columns)
    return True


def _empty_rows(rows: Array | Sparse) -> Bools:
    if not is_sparse(rows):
        return np.asarray(np.isnan(rows).all(axis=1))
    return np.asarray(row_sums(rows, np.isnan(rows.data)) == rows.shape[1])


def _stamp(batch: Batch) -> int:
    rows: Sparse = batch.values
    content = xxhash.xxh3_64(rows.dtype.str.encode())
    vectors = (rows.data, rows.indices, rows.indptr) if is_sparse(rows) else (rows,)
    for values in (*vectors, batch.places, batch.cube):
        if values is not None:
            content.update(np.ascontiguousarray(values[:]).data)
    return content.intdigest()
