"""What a worker does with one block of new samples."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import xxhash

from crdask.arrays import Array, Bools, Floats, Ints
from crdask.config.options import LabellingOptions
from crdask.data.sample_set import SampleSet
from crdask.data.sparse import Sparse, empty_rows, is_sparse
from crdask.data.value_checks import check_values
from crdask.inspection.open_set import Rejection
from crdask.model.mappers import Mapper, in_turn
from crdask.model.model import Model
from crdask.outputs.predictions import EXPLAINING, Predictions
from crdask.parallel.cache import WorkerCache
from crdask.parallel.workers import Handle
from crdask.pipeline.predict.run_model import RunModel
from crdask.pipeline.predict.streaming import NewBlock
from crdask.predictor import Predictor
from crdask.store.model.exported import ExportedModel

# A process fits the model once, for all its blocks. The driver lends its tasks the loaded model.
_models: WorkerCache[tuple[Model, Mapper]] = WorkerCache(0)
_predictors: WorkerCache[Predictor] = WorkerCache(1)
_training_hashes: WorkerCache[Ints] = WorkerCache(1)


@contextmanager
def sharing_model(key: str, model: Model, mapper: Mapper) -> Iterator[None]:
    """Let this process's own tasks use a model that it has loaded, and then forget their fit.

    Parameters
    ----------
    key
        The key of the predictions, by which the tasks find the model.
    model
    mapper
        Runs the views while they are fitted.
    """
    try:
        with _models.lending(key, (model, mapper)):
            yield
    finally:
        _predictors.clear()
        _training_hashes.clear()


@dataclass(frozen=True, eq=False)
class Labeller:
    """What every block's task is told.

    Attributes
    ----------
    model, predictions
        Where the model is loaded from, and where its answers go.
    options
    source
        The new data, as messages name it.
    fill : (n_features,)
        The values for empty cells, if they are to be filled and the model does not do that itself.
    rejection
        The rule that recognises strangers, which are samples of no known class, if they are to be
        rejected.
    """

    model: Handle[RunModel | ExportedModel]
    predictions: Handle[Predictions]
    options: LabellingOptions
    source: str
    fill: Floats | None
    rejection: Rejection | None = None

    def predictor(self) -> Predictor:
        """Return this process's predictor, which is fitted for the columns that are asked for."""
        return _predictors.get(self.predictions.shared.key, self._fit)

    def in_training(self, samples: SampleSet) -> Bools:
        """Return which of the `samples` have the very values of a training sample."""
        training = self.predictor().classifier.model.training
        known = _training_hashes.get(
            self.predictions.shared.key, lambda: np.sort(training.hashes())
        )
        hashes = SampleSet(samples.values, training.schema).hashes()
        return np.asarray(known.take(known.searchsorted(hashes), mode="clip") == hashes)

    def _fit(self) -> Predictor:
        predictions = self.predictions.shared
        model, mapper = _models.get(
            predictions.key, lambda: (self.model.open().load(in_turn), in_turn)
        )
        predictor = Predictor(model.fit(mapper), self.options.measured, self.fill)
        if "concentration" in predictions.columns:
            predictor = predictor.with_concentration(mapper)
        if self.rejection:
            predictor = predictor.with_rejector(self.rejection, mapper)
        if EXPLAINING[0] in predictions.columns:
            predictor = predictor.with_explainer(mapper)
        return predictor


def label_block(labeller: Labeller, block: NewBlock) -> bool:
    """Write the `labeller`'s answers for a `block`. Return False if they were stored already."""
    options, predictions = labeller.options, labeller.predictions.open()
    samples = block.read()
    content_hash = _content_hash(samples)
    if predictions.holds(block.number, content_hash):
        return False

    is_empty = empty_rows(samples.values)
    imputes = labeller.model.shared.metadata.setting.impute and not options.measured
    may_be_missing = imputes or labeller.fill is not None or is_empty[:, None]
    hint = None if options.measured else "use --impute"
    check_values(labeller.source, block.rows.start, samples.values, may_be_missing, hint)

    columns = predictions.blank(len(samples))
    if not is_empty.all():
        present = samples.take(~is_empty) if is_empty.any() else samples
        answers = _answers(labeller, present)
        for name, column in columns.items():
            column[~is_empty] = answers[name]
    predictions.write(block.number, content_hash, columns)
    return True


def _answers(labeller: Labeller, samples: SampleSet) -> dict[str, Array]:
    """Return the columns of the output for samples that all have some values."""
    predictor, options = labeller.predictor(), labeller.options
    answer = partial(
        Predictor.columns,
        least_confidence=options.reject_confidence,
        least_concentration=options.reject_concentration,
    )
    by_batch = predictor.apply(answer, predictor.filled(samples))
    answers = {}
    for name in labeller.predictions.shared.columns:
        if name == "in_training":
            answers[name] = labeller.in_training(samples)
        else:
            answers[name] = np.concatenate([batch[name] for batch in by_batch])
    return answers


def _content_hash(samples: SampleSet) -> int:
    """Return a hash of a block, by which a resumed job knows that its data has not changed."""
    rows: Sparse = samples.values
    hasher = xxhash.xxh3_64(rows.dtype.str.encode())
    vectors = (rows.data, rows.indices, rows.indptr) if is_sparse(rows) else (rows,)
    for values in (*vectors, samples.positions, samples.cube):
        if values is not None:
            hasher.update(np.ascontiguousarray(values[:]).data)
    return hasher.intdigest()
