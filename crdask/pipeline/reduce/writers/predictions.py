"""`predictions.csv`, the label of each test sample. Workers write its text, block by block."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from crdask.arrays import Bools, Floats, Ints
from crdask.combine.blend import Blend, Metric
from crdask.combine.calibration import calibrated
from crdask.combine.group_rule import GroupRule, learn_group_rule
from crdask.outputs.csv_files import as_text, csv_bytes
from crdask.parallel.engine import Engine
from crdask.parallel.workers import Handle
from crdask.pipeline.reduce.results import Pick
from crdask.store.run.plan import SettingPlan
from crdask.store.run.split_scores import SplitScores
from crdask.store.run.store import RunStore

PREDICTIONS = "predictions.csv"
COLUMNS = ("resample", "realization", "row", "id", "true", "label", "confidence")
MAX_BLOCKS_AT_ONCE = 16  # of up to 2 MB of text; more workers would only wait for the one writer


@dataclass(frozen=True, eq=False)
class SplitModel:
    """One split's own choice of method and Φ. Its plan has only the candidates with weight."""

    store: Handle[RunStore]
    setting_plan: SettingPlan
    resample: int
    realization: int
    blend: Blend
    group_rule: GroupRule = field(default_factory=GroupRule)

    def open(self) -> SplitScores:
        """Return a reader of these candidates' stored scores, in this process."""
        return SplitScores(self.store.open(), self.setting_plan, self.resample)


@dataclass(frozen=True, eq=False)
class PredictionBlock:
    """A block of test samples, with the model that is to label them.

    Attributes
    ----------
    samples, labels
        The samples' numbers in the store, and their true labels.
    is_new
        Whether each sample is new to the model, or None if all of the run's test samples are.
    """

    model: SplitModel
    number: int
    samples: Ints
    labels: Ints
    is_new: Bools | None


@dataclass(frozen=True, eq=False)
class PredictedRows:
    """A block's predictions, and their lines of the file, which spell exactly these numbers."""

    labels: Ints
    probabilities: Floats
    text: bytes


def csv_pieces(
    picks: Sequence[Pick], engine: Engine, take: Callable[[PredictionBlock, PredictedRows], None]
) -> Iterator[bytes]:
    """Yield the content of `predictions.csv`, in order.

    Parameters
    ----------
    picks
        The method that each split chose.
    engine
        What runs the tasks.
    take
        Called with each block and its predictions, without the samples that the figures leave out.
    """
    models = [_split_model(pick) for pick in picks]
    identity = models[0].store.shared.identity
    has_new_column = any(pick.split.n_test < pick.split.n_scored for pick in picks)
    columns = list(COLUMNS)
    if has_new_column:
        columns.append("new")
    columns += [f"p_{name}" for name in identity.names[: identity.n_classes]]
    yield csv_bytes(pd.DataFrame(columns=columns))

    models = engine.map(partial(_calibrated, picks[0].split.completed.metric), models)
    blocks = (block for model in models for block in _blocks(model, has_new_column))
    batch_size = min(2 * engine.n_threads, MAX_BLOCKS_AT_ONCE)
    while batch := list(islice(blocks, batch_size)):
        for block, predicted in zip(batch, engine.map(_predict, batch), strict=True):
            take(*_only_new(block, predicted))
            yield predicted.text


def _split_model(pick: Pick) -> SplitModel:
    split = pick.split.completed
    result = pick.split.by_realization[pick.best_phi]
    candidates = split.setting_plan.candidates
    if pick.method < len(candidates):
        blend = Blend.single(pick.method, len(candidates))
    else:
        blend = result.blends[pick.method - len(candidates)]
    used = np.flatnonzero(blend.is_used)
    setting_plan = split.setting_plan.with_candidates([candidates[index] for index in used])
    blend = blend.restricted(used)
    return SplitModel(split.store, setting_plan, split.resample, result.realization, blend)


def _calibrated(metric: Metric, model: SplitModel) -> SplitModel:
    (validation,) = model.open().validation_scores([model.realization], metric)
    blend = calibrated(model.blend, validation)
    return replace(model, blend=blend, group_rule=learn_group_rule(blend, validation))


def _blocks(model: SplitModel, has_new_column: bool) -> Iterator[PredictionBlock]:
    stored = model.open()
    samples = stored.split.rows("test").astype(np.int32)
    label_type = np.min_scalar_type(len(stored.store.identity.names))
    labels = stored.store.labels()[samples].astype(label_type)
    is_counted = stored.is_counted
    for number, rows in enumerate(stored.blocks("test")):
        is_new = is_counted[rows] if has_new_column else None
        yield PredictionBlock(model, number, samples[rows], labels[rows], is_new)


def _only_new(
    block: PredictionBlock, predicted: PredictedRows
) -> tuple[PredictionBlock, PredictedRows]:
    """Return the block and its predictions without the samples that are not new to the model."""
    is_new = block.is_new
    if is_new is None:
        return block, predicted
    return (
        replace(block, samples=block.samples[is_new], labels=block.labels[is_new], is_new=None),
        PredictedRows(predicted.labels[is_new], predicted.probabilities[is_new], predicted.text),
    )


def _predict(block: PredictionBlock) -> PredictedRows:
    """Blend a block's stored scores, and format its lines. This is a worker's task."""
    model = block.model
    stored = model.open()
    scores = stored.read("test", model.realization, block.number)
    labels = model.blend.predict(scores).astype(block.labels.dtype)
    probabilities = model.blend.probabilities(scores).astype(np.float32)
    names = np.array([as_text(name) for name in stored.store.identity.names], object)
    columns = [
        np.full(len(labels), model.resample),
        np.full(len(labels), model.realization),
        *rows_and_ids(stored.store, block.samples),
        names.take(block.labels),
        names.take(labels),
        probabilities.max(axis=1),
    ]
    if block.is_new is not None:
        columns.append(block.is_new)
    columns.extend(np.ascontiguousarray(probabilities.T))
    return PredictedRows(labels, probabilities, _csv_lines(columns))


def _csv_lines(columns: Sequence[Any]) -> bytes:
    pool = pa.system_memory_pool()  # Arrow's own would keep tens of megabytes for each thread
    arrays = [pa.array(column, memory_pool=pool) for column in columns]
    table = pa.table({str(index): array for index, array in enumerate(arrays)})
    text = io.BytesIO()
    pa.csv.write_csv(table, text, pa.csv.WriteOptions(include_header=False), pool)
    return text.getvalue()


def rows_and_ids(store: RunStore, samples: Ints) -> tuple[Ints, Ints | list[str]]:
    """Return the row in its own file, and the ID, of each of the ascending `samples` in `store`.

    A sample with no ID has its row as its ID.
    """
    rows = np.concatenate([samples[:0], *(in_file for _, in_file in store.by_file(samples))])
    ids = store.ids(samples)
    if ids is None:
        return rows, rows
    return rows, [as_text(text) or str(row) for text, row in zip(ids.tolist(), rows, strict=True)]
