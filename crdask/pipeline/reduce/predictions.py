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

from crdask.arrays import Floats, Ints
from crdask.combine.blend import Blend, Metric
from crdask.combine.calibration import calibrated
from crdask.pipeline.execution.engine import Engine
from crdask.pipeline.execution.workers import Handle
from crdask.pipeline.reduce.results import Pick
from crdask.store.plan import Cell
from crdask.store.run import RunStore
from crdask.store.split_scores import SplitScores
from crdask.store.tables import as_text, csv_bytes

PREDICTIONS = "predictions.csv"
COLUMNS = ("resample", "realization", "row", "id", "true", "label", "confidence")
MOST_AT_ONCE = 16  # blocks, of up to 2 MB of text; more workers would only wait for the one writer


@dataclass(frozen=True, eq=False)
class Predictor:
    """One split's own choice of method and Φ. Its `cell` has only the candidates with weight."""

    store: Handle[RunStore]
    cell: Cell
    resample: int
    realization: int
    blend: Blend

    def open(self) -> SplitScores:
        return SplitScores(self.store.open(), self.cell, self.resample)


@dataclass(frozen=True, eq=False)
class Block:
    """Test samples, by their numbers in the store, with their labels and their units."""

    predictor: Predictor
    number: int
    samples: Ints
    labels: Ints
    units: Ints


@dataclass(frozen=True, eq=False)
class Predicted:
    """`probabilities` are the very numbers that `text` spells."""

    labels: Ints
    probabilities: Floats
    text: bytes


def csv_pieces(
    picks: Sequence[Pick], engine: Engine, take: Callable[[Block, Predicted], None]
) -> Iterator[bytes]:
    """The file in order. Each block's predictions also go to `take`."""
    predictors = list(map(_predictor, picks))
    metric, identity = picks[0].split.finished.metric, predictors[0].store.shared.identity
    classes = (f"p_{name}" for name in identity.names[: identity.n_classes])
    yield csv_bytes(pd.DataFrame(columns=[*COLUMNS, *classes]))
    predictors = engine.map(partial(_calibrated, metric), predictors)
    blocks = (block for predictor in predictors for block in _blocks(predictor))
    at_once = min(2 * engine.n_threads, MOST_AT_ONCE)
    while some := list(islice(blocks, at_once)):
        for block, predicted in zip(some, engine.map(_predict, some), strict=True):
            take(block, predicted)
            yield predicted.text


def _predictor(pick: Pick) -> Predictor:
    finished, validated = pick.split.finished, pick.split.validated[pick.best_phi]
    entries = finished.cell.entries
    if pick.method < len(entries):
        blend = Blend.single(pick.method, len(entries))
    else:
        blend = validated.blends[pick.method - len(entries)]
    used = np.flatnonzero(blend.weights)
    cell = finished.cell.with_entries([entries[place] for place in used])
    blend = replace(blend, weights=blend.weights[used])
    return Predictor(finished.store, cell, finished.resample, validated.realization, blend)


def _calibrated(metric: Metric, predictor: Predictor) -> Predictor:
    (evidence,) = predictor.open().evidence([predictor.realization], metric)
    return replace(predictor, blend=calibrated(predictor.blend, evidence))


def _blocks(predictor: Predictor) -> Iterator[Block]:
    stored = predictor.open()
    samples, units = stored.split.rows("test").astype(np.int32), stored.test_units()
    narrow = np.min_scalar_type(len(stored.store.identity.names))
    labels, units = (
        stored.store.labels()[samples].astype(narrow),
        samples if units is None else units,
    )
    for number, part in enumerate(stored.blocks("test")):
        yield Block(predictor, number, samples[part], labels[part], units[part])


def _predict(block: Block) -> Predicted:
    predictor, stored = block.predictor, block.predictor.open()
    scores = stored.read("test", predictor.realization, block.number)
    labels = predictor.blend.predict(scores).astype(block.labels.dtype)
    probabilities = predictor.blend.probabilities(scores).astype(np.float32)
    names = np.array([as_text(name) for name in stored.store.identity.names], object)
    columns = [
        *(np.full(len(labels), each) for each in (predictor.resample, predictor.realization)),
        *rows_and_ids(stored.store, block.samples),
        names.take(block.labels),
        names.take(labels),
        probabilities.max(axis=1),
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
