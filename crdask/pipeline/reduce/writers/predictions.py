"""`predictions.csv`: what each test sample was called. Workers write its text, block by block."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from crdask.arrays import Bools, Floats, Ints
from crdask.combine.blend import Blend, Metric
from crdask.combine.calibration import calibrated
from crdask.outputs.csv_files import as_text, csv_bytes
from crdask.parallel.engine import Engine
from crdask.parallel.workers import Handle
from crdask.pipeline.reduce.results import Pick
from crdask.store.run.plan import SettingPlan
from crdask.store.run.split_scores import SplitScores
from crdask.store.run.store import RunStore

PREDICTIONS = "predictions.csv"
COLUMNS = ("resample", "realization", "row", "id", "true", "label", "confidence")
MOST_AT_ONCE = 16  # blocks, of up to 2 MB of text; more workers would only wait for the one writer


@dataclass(frozen=True, eq=False)
class SplitModel:
    """One split's own choice of method and Φ. Its plan has only the candidates with weight."""

    store: Handle[RunStore]
    setting_plan: SettingPlan
    resample: int
    realization: int
    blend: Blend

    def open(self) -> SplitScores:
        return SplitScores(self.store.open(), self.setting_plan, self.resample)


@dataclass(frozen=True, eq=False)
class PredictionBlock:
    """Test samples, by their numbers in the store, with their labels.

    is_new : whether each is new to the model; None if all of the run's test samples are.
    """

    model: SplitModel
    number: int
    samples: Ints
    labels: Ints
    is_new: Bools | None


@dataclass(frozen=True, eq=False)
class Predicted:
    """`probabilities` are the very numbers that `text` spells."""

    labels: Ints
    probabilities: Floats
    text: bytes


def csv_pieces(
    picks: Sequence[Pick], engine: Engine, take: Callable[[PredictionBlock, Predicted], None]
) -> Iterator[bytes]:
    """The file in order. Each block's predictions that the figures count also go to `take`."""
    models = list(map(_split_model, picks))
    metric, identity = picks[0].split.finished.metric, models[0].store.shared.identity
    classes = (f"p_{name}" for name in identity.names[: identity.n_classes])
    marks_new = any(pick.split.n_test < pick.split.n_scored for pick in picks)
    columns = [*COLUMNS, "new"] if marks_new else COLUMNS
    yield csv_bytes(pd.DataFrame(columns=[*columns, *classes]))
    models = engine.map(partial(_calibrated, metric), models)
    blocks = (block for model in models for block in _blocks(model, marks_new))
    at_once = min(2 * engine.n_threads, MOST_AT_ONCE)
    while some := list(islice(blocks, at_once)):
        for block, predicted in zip(some, engine.map(_predict, some), strict=True):
            take(*_counted(block, predicted))
            yield predicted.text


def _split_model(pick: Pick) -> SplitModel:
    finished, validated = pick.split.finished, pick.split.validated[pick.best_phi]
    entries = finished.setting_plan.candidates
    if pick.method < len(entries):
        blend = Blend.single(pick.method, len(entries))
    else:
        blend = validated.blends[pick.method - len(entries)]
    used = np.flatnonzero(blend.weights)
    setting_plan = finished.setting_plan.with_candidates([entries[place] for place in used])
    blend = replace(blend, weights=blend.weights[used])
    return SplitModel(finished.store, setting_plan, finished.resample, validated.realization, blend)


def _calibrated(metric: Metric, model: SplitModel) -> SplitModel:
    (validation_scores,) = model.open().validation_scores([model.realization], metric)
    return replace(model, blend=calibrated(model.blend, validation_scores))


def _blocks(model: SplitModel, marks_new: bool) -> Iterator[PredictionBlock]:
    stored = model.open()
    samples = stored.split.rows("test").astype(np.int32)
    labels = stored.store.labels()[samples].astype(
        np.min_scalar_type(len(stored.store.identity.names))
    )
    is_counted = stored.is_counted
    for number, part in enumerate(stored.blocks("test")):
        is_new = is_counted[part] if marks_new else None
        yield PredictionBlock(model, number, samples[part], labels[part], is_new)


def _counted(block: PredictionBlock, predicted: Predicted) -> tuple[PredictionBlock, Predicted]:
    """Return the block and its predictions without the samples that are not new to the model."""
    if (new := block.is_new) is None:
        return block, predicted
    return (
        replace(block, samples=block.samples[new], labels=block.labels[new], is_new=None),
        replace(
            predicted, labels=predicted.labels[new], probabilities=predicted.probabilities[new]
        ),
    )


def _predict(block: PredictionBlock) -> Predicted:
    model, stored = block.model, block.model.open()
    scores = stored.read("test", model.realization, block.number)
    labels = model.blend.predict(scores).astype(block.labels.dtype)
    probabilities = model.blend.probabilities(scores).astype(np.float32)
    names = np.array([as_text(name) for name in stored.store.identity.names], object)
    columns = [
        *(np.full(len(labels), each) for each in (model.resample, model.realization)),
        *rows_and_ids(stored.store, block.samples),
        names.take(block.labels),
        names.take(labels),
        probabilities.max(axis=1),
        *([] if block.is_new is None else [block.is_new]),
        *np.ascontiguousarray(probabilities.T),
    ]
    text, options = io.BytesIO(), pa.csv.WriteOptions(include_header=False)
    pool = pa.system_memory_pool()  # Arrow's own would keep tens of megabytes for each thread
    table = pa.table({str(at): pa.array(each, memory_pool=pool) for at, each in enumerate(columns)})
    pa.csv.write_csv(table, text, options, pool)
    return Predicted(labels, probabilities, text.getvalue())


def rows_and_ids(store: RunStore, samples: Ints) -> tuple[Ints, Ints | list[str]]:
    """Each of these ascending samples' place in its own file, which is its ID if it has none."""
    rows = np.concatenate([samples[:0], *(own for _, own in store.by_file(samples))])
    if (ids := store.ids(samples)) is None:
        return rows, rows
    return rows, [as_text(each) or str(row) for each, row in zip(ids.tolist(), rows, strict=True)]
