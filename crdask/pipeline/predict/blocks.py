"""What a worker does with one block of new samples."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import xxhash

from crdask.arrays import Array, Bools, Floats, Ints
from crdask.config.options import LabellingOptions
from crdask.data.hashing import row_hashes
from crdask.data.missing_values import with_gaps_filled
from crdask.data.sample_set import SampleSet
from crdask.data.sparse import Sparse, as_format, is_sparse, row_sums
from crdask.data.value_checks import check_values
from crdask.inspection.explanation import Explainer
from crdask.inspection.open_set import Rejection, Rejector
from crdask.methods.coding import sparsity_concentration
from crdask.model.cross_fitting import Mapper, in_turn
from crdask.model.model import Classifier, Model
from crdask.outputs.predictions import EXPLAINING, Predictions
from crdask.parallel.workers import Handle
from crdask.pipeline.predict.new_data import Unread
from crdask.pipeline.predict.selection import RunModel
from crdask.store.model.exported import ExportedModel

# A process fits the model once, for all its blocks. Unlike a fit that is one task's result, it
# outlasts a wave, is never sent over the network, and does not die with another worker.
_loaded: dict[str, tuple[Model, Mapper]] = {}
_fitted: dict[str, "Fits"] = {}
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
class Fits:
    """The model's classifier, and whatever else the columns that are asked for need.

    by_code : the classifier from which sparsity concentration is read.
    hashes : the training samples', sorted.
    """

    classifier: Classifier
    by_code: Classifier | None
    rejector: Rejector | None
    explainer: Explainer | None
    hashes: Ints | None

    def columns(self, batch: SampleSet, options: LabellingOptions) -> dict[str, Array]:
        blend, measured = self.classifier.blend, options.measured
        scores = self.classifier.scores(batch, measured)
        chances = blend.probabilities(scores)
        found: dict[str, Array] = {
            "class_index": blend.predict(scores),
            "probabilities": chances,
            "confidence": chances.max(axis=1),
        }
        found["rejected"] = found["confidence"] < (options.reject_confidence or 0)
        if self.by_code:
            found["concentration"] = sparsity_concentration(
                self.by_code.scores(batch, measured)[:, 0]
            )
            found["rejected"] |= found["concentration"] < options.reject_concentration
        if self.rejector:
            found["rejected"] |= self.rejector.rejected(batch, scores, measured)
        return found | (vars(self.explainer(batch, scores, measured)) if self.explainer else {})

    def in_training(self, rows: Array | Sparse) -> Bools:
        assert self.hashes is not None
        own = row_hashes(as_format(rows, self.classifier.model.known.schema.sparse))
        return np.asarray(self.hashes.take(self.hashes.searchsorted(own), mode="clip") == own)


@dataclass(frozen=True, eq=False)
class Labeller:
    """What every block's task is told.

    fill : for empty cells, if they are to be filled and the model does not do that itself.
    """

    model: Handle[RunModel | ExportedModel]
    predictions: Handle[Predictions]
    options: LabellingOptions
    source: str
    fill: Floats | None
    rejection: Rejection | None = None

    def fits(self) -> Fits:
        key = self.predictions.shared.key
        with _fitting:
            if key not in _fitted:
                _fitted.clear()
                loaded = _loaded.get(key) or (self.model.open().load(in_turn), in_turn)
                _fitted[key] = self._fit(*loaded)
            return _fitted[key]

    def _fit(self, model: Model, mapper: Mapper) -> Fits:
        classifier, columns = model.fit(mapper), self.predictions.shared.columns
        training = as_format(model.known.training.samples, model.known.schema.sparse)
        return Fits(
            classifier,
            model.concentration_only().fit(mapper) if "concentration" in columns else None,
            self.rejection.fit(classifier, mapper) if self.rejection else None,
            Explainer.of(classifier, mapper) if EXPLAINING[0] in columns else None,
            np.sort(row_hashes(training)) if "in_training" in columns else None,
        )


@dataclass(frozen=True, eq=False)
class LabellingBlock:
    """The samples numbered from `start`."""

    labeller: Labeller
    number: int
    start: int
    samples: SampleSet | Unread


def label_block(block: LabellingBlock) -> bool:
    """Whether the block had to be computed."""
    labeller, predictions = block.labeller, block.labeller.predictions.open()
    batch = block.samples.read() if isinstance(block.samples, Unread) else block.samples
    stamp = _stamp(batch)
    if predictions.holds(block.number, stamp):
        return False
    empty, values = _empty_rows(batch.values), batch.values
    if labeller.fill is not None:
        values = with_gaps_filled(values, labeller.fill)
    imputes = labeller.model.shared.metadata.setting.impute and not labeller.options.measured
    hint = None if labeller.options.measured else "use --impute"
    check_values(labeller.source, block.start, values, imputes or empty[:, None], hint)
    columns, present = predictions.blank(len(values)), np.flatnonzero(~empty)
    fits = labeller.fits()
    fits.classifier.model.expect(values)
    for rows in (present[part] for part in fits.classifier.parts(len(present))):
        places = None if batch.positions is None else batch.positions[rows]
        found = fits.columns(SampleSet.bare(values[rows], places, batch.cube), labeller.options)
        if "in_training" in columns:
            found["in_training"] = fits.in_training(batch.values[rows])
        for name, column in columns.items():
            column[rows] = found[name]
    predictions.write(block.number, stamp, columns)
    return True


def _empty_rows(rows: Array | Sparse) -> Bools:
    if not is_sparse(rows):
        return np.asarray(np.isnan(rows).all(axis=1))
    return np.asarray(row_sums(rows, np.isnan(rows.data)) == rows.shape[1])


def _stamp(batch: SampleSet) -> int:
    rows: Sparse = batch.values
    content = xxhash.xxh3_64(rows.dtype.str.encode())
    vectors = (rows.data, rows.indices, rows.indptr) if is_sparse(rows) else (rows,)
    for values in (*vectors, batch.positions, batch.cube):
        if values is not None:
            content.update(np.ascontiguousarray(values[:]).data)
    return content.intdigest()
