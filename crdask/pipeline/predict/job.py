"""Applying a model to unlabelled data, block by block, so that it can stop and resume."""

import logging
import os
import threading
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xxhash

from crdask import version
from crdask.arrays import Array
from crdask.errors import InputError
from crdask.files import open_folder
from crdask.layout import Layout
from crdask.methods.coding import sparsity_concentration
from crdask.model.model import Classifier
from crdask.pipeline.execution.engine import start_engine
from crdask.pipeline.execution.progress import progress_bar
from crdask.pipeline.execution.workers import check_version, out_of_sight
from crdask.pipeline.options import Labelling, PredictJob
from crdask.pipeline.predict.selection import Selected, open_model
from crdask.pipeline.sweep.intake import check_values
from crdask.readers import read_unlabelled
from crdask.readers.options import ReadOptions
from crdask.readers.samples import Rows, Samples
from crdask.store.exported import CARD, Card, Exported
from crdask.store.predictions import Predictions, check_csv_place
from crdask.store.records import digest

log = logging.getLogger("crdask")

BLOCK_BYTES = 2**25
BLOCK_ROWS = (256, 2**15)

# A process fits the model once, for all its blocks. Unlike a fit that is one task's result, it
# outlasts a wave, is never sent over the network, and does not die with another worker.
_fitted: dict[str, Classifier] = {}
_fitting = threading.Lock()


@dataclass(frozen=True, eq=False)
class Assignment:
    """What every block's task is told."""

    model: Selected | Exported
    options: Labelling
    predictions: Predictions
    source: str
    driver_version: str = version.__version__

    def classifier(self) -> Classifier:
        with _fitting:
            if self.predictions.key not in _fitted:
                _fitted.clear()
                if isinstance(self.model, Exported) and self.model.folder.get(CARD) is None:
                    raise out_of_sight(f"the model {self.model.folder}")
                model = self.model.load()
                if self.options.reject_concentration is not None:
                    model = model.with_concentration()
                _fitted[self.predictions.key] = model.fit()
            return _fitted[self.predictions.key]

    def columns(self, samples: Array) -> dict[str, Array]:
        classifier, options = self.classifier(), self.options
        scores = classifier.scores(samples, options.measured)
        chances = classifier.blend.probabilities(scores)
        found: dict[str, Array] = {
            "class_index": classifier.blend.predict(scores),
            "probabilities": chances,
        }
        found["confidence"] = chances.max(axis=1)
        found["rejected"] = found["confidence"] < (options.reject_confidence or 0)
        if options.reject_concentration is not None:
            found["concentration"] = sparsity_concentration(scores[:, -1])
            found["rejected"] |= found["concentration"] < options.reject_concentration
        return found


@dataclass(frozen=True, eq=False)
class Block:
    """`rows[part]` are the samples numbered from `start`."""

    assignment: Assignment
    number: int
    start: int
    rows: Rows
    part: slice


def label_block(block: Block) -> bool:
    """Whether the block had to be computed."""
    assignment, predictions = block.assignment, block.assignment.predictions
    check_version(assignment.driver_version)
    if not predictions.is_there():
        raise out_of_sight(str(predictions.folder))
    samples = np.ascontiguousarray(block.rows[block.part])
    stamp = xxhash.xxh3_64_intdigest(
        samples.data, xxhash.xxh3_64_intdigest(samples.dtype.str.encode())
    )
    if predictions.holds(block.number, stamp):
        return False
    may_impute = assignment.model.card.setting.impute and not assignment.options.measured
    check_values(assignment.source, block.start, samples, may_impute)
    parts = [assignment.columns(samples[part]) for part in assignment.classifier().parts(samples)]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in predictions.columns}
    predictions.write(block.number, stamp, columns)
    return True


def _read(data: object, job: PredictJob, card: Card) -> Samples:
    """Read as the training file was read, unless told otherwise."""
    if job.impute and not card.setting.impute:
        raise InputError("this model has learned nothing to impute; run the sweep with --impute")
    given = job.model_dump(include=job.model_fields_set & set(ReadOptions.model_fields))
    if not job.measured:
        return read_unlabelled(data, ReadOptions(**card.reading | given), card.layout)
    if card.setting.dim is None:
        raise InputError("--measured needs a model with a Φ, and this one uses all features")
    if any(each["options"].get("residual") == "full" for each in card.candidates.values()):
        raise InputError("this model has residual=full, which needs whole samples")
    return read_unlabelled(data, ReadOptions(**given), Layout(card.setting.dim * card.n_fused))


def _columns(job: PredictJob) -> tuple[str, ...]:
    by_code = job.reject_concentration is not None
    optional = {
        "concentration": by_code,
        "rejected": by_code or job.reject_confidence is not None,
        "probabilities": job.probabilities,
    }
    return ("class_index", "confidence", *(name for name, wanted in optional.items() if wanted))


def _block_rows(samples: Samples, n_classes: int) -> int:
    n_samples, n_features = samples.rows.shape
    fitting = BLOCK_BYTES // max(n_features * samples.rows.dtype.itemsize, 8 * n_classes)
    return max(min(int(np.clip(n_samples // 32, *BLOCK_ROWS)), fitting), 1)


def _blocks(assignment: Assignment, samples: Samples) -> Iterator[Block]:
    """Workers read a streamed file themselves; other samples travel with their task."""
    for number, part in enumerate(assignment.predictions.blocks):
        if samples.streamed:
            yield Block(assignment, number, part.start, samples.rows, part)
        else:
            yield Block(assignment, number, part.start, samples.rows[part], slice(None))


def predict_labels(
    location: str | os.PathLike[str], data: object, job: PredictJob
) -> dict[str, int]:
    """Label `data`, and return the numbers of samples and of blocks computed and reused."""
    parent, _, name = open_folder(job.out).location.rpartition("/")
    if not name.lower().endswith((".csv", ".zarr")):
        raise InputError(f"--out {job.out} must end in .csv or .zarr")
    folder, to_csv = open_folder(parent or "/"), name.lower().endswith(".csv")
    if to_csv:
        check_csv_place(folder, name)
    model = open_model(location, job)
    log.info(f"Model: {model.card.description}.")
    samples, classes = _read(data, job, model.card), tuple(model.card.classes)
    n_samples, n_features = samples.rows.shape
    log.info(f"Data: {samples.source}: {n_samples:,} samples, {n_features:,} features.")
    for note in samples.notes:
        log.info(f"  {note}")
    options = Labelling(**job.model_dump(include=set(Labelling.model_fields) - {"out"}))
    layout = n_samples, _block_rows(samples, len(classes))
    key = digest([model.key, options.model_dump(), layout, version.__version__])
    predictions = Predictions(
        folder / (f"{name}.parts" if to_csv else name), key, *layout, classes, _columns(job)
    )
    predictions.check_place()
    with predictions.folder.locked():
        predictions.lay_out(model.card.description)
        counts = _compute(Assignment(model, options, predictions, samples.source), samples, job)
        if not to_csv:
            predictions.add_labels(samples.ids)
        else:
            predictions.write_csv(folder, name, samples.ids)
    if to_csv:
        predictions.remove()
    return {"samples": predictions.n_samples, "computed": counts[True], "reused": counts[False]}


def _compute(assignment: Assignment, samples: Samples, job: PredictJob) -> Counter[bool]:
    counts: Counter[bool] = Counter()
    total, size = assignment.predictions.n_samples, assignment.predictions.block_rows
    with start_engine(job) as engine, progress_bar(total, "sample", job.quiet) as bar:

        def take(block: Block, computed: bool) -> None:
            counts[computed] += 1
            bar.update(min(size, total - block.start))

        at_once = None if samples.streamed else 4 * engine.n_threads
        try:
            engine.each(label_block, _blocks(assignment, samples), take, at_once)
        finally:
            _fitted.clear()
    return counts
