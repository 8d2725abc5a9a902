"""Applying a model to new data, block by block, so that it can stop and resume."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from crdask.config.options import LabellingOptions, PredictJob
from crdask.data.kinds import kind_of
from crdask.data.sparse import is_sparse
from crdask.errors import InputError
from crdask.files import open_folder
from crdask.inspection.explanation import Explainer, check_explainable, sample_names
from crdask.inspection.open_set import check_rate, learn_rejection
from crdask.outputs.maps import is_map, map_pieces
from crdask.outputs.prediction_writers import SampleNames, add_labels, csv_pieces
from crdask.outputs.predictions import EXPLAINING, Predictions
from crdask.outputs.predictions_folder import PredictionsFolder
from crdask.parallel.progress import progress_bar, stage
from crdask.parallel.start import local_engine, start_engine
from crdask.parallel.workers import Handle
from crdask.pipeline.predict.accuracy import figures_of
from crdask.pipeline.predict.blocks import Labeller, LabellingBlock, label_block, sharing
from crdask.pipeline.predict.explained import explain_row
from crdask.pipeline.predict.explanation_page import PageContent, page_content
from crdask.pipeline.predict.new_data import Unread, check_ranges, read_new
from crdask.pipeline.predict.selection import OpenedModel
from crdask.readers.names import counted
from crdask.readers.samples import FileSamples
from crdask.store.manifest import OutputFile
from crdask.store.records import digest
from crdask.version import __version__

log = logging.getLogger("crdask")

BLOCK_BYTES = 2**25
BLOCK_ROWS = (256, 2**15)
ENCODED_ROWS = 32


def predict_labels(
    open_model: Callable[[], OpenedModel],
    data: object,
    job: PredictJob,
    draw: Callable[[PageContent], bytes],
) -> dict[str, Any]:
    """Label `data`, and return the numbers of samples and of blocks, and any other figures.

    draw : makes the page of explanations.
    """
    out = _output(data, job)
    page = _page_beside(out) if job.explain else None
    opened = open_model()
    metadata, model, mapper = opened.source.metadata, opened.model, local_engine(job).map
    log.info(f"Model: {metadata.description}.")
    if job.explain:
        check_explainable(model)
    if job.false_accept:
        check_rate(model, job.false_accept, job.measured)
    if job.reject_concentration is not None:
        model.known.check_held("--reject-concentration")
    samples = _checked_samples(data, opened, out, job)
    labeller = _labeller(opened, samples, out, job)
    predictions = labeller.predictions.shared
    if job.false_accept:
        with stage("setting the threshold for strangers", job.quiet):
            labeller = replace(labeller, rejection=learn_rejection(model, job.false_accept, mapper))
    with predictions.folder.locked(), sharing(predictions.key, model, mapper):
        group = _group_of(out)
        if group.check():  # corrected chunks must not pass for finished blocks
            predictions.remove()
        predictions.lay_out(metadata.description)
        group.forget()
        counts = _compute(labeller, samples, model.radius, job)
        _check_not_empty(predictions, samples.source)
        names = SampleNames(samples.ids, samples.labels, sample_names(model.known))
        _finish(predictions, samples, names, out)
        done = {"samples": predictions.n_samples, "computed": counts[True], "reused": counts[False]}
        figures = figures_of(predictions, samples.labels)
        if page:
            with stage("drawing the explanations", job.quiet):
                page.write([draw(_shown(labeller, samples, opened, job))])
            figures["page"] = str(page)
    if not _is_zarr(out):
        predictions.remove()
    return done | figures


def _checked_samples(
    data: object, opened: OpenedModel, out: OutputFile, job: PredictJob
) -> FileSamples:
    metadata, model = opened.source.metadata, opened.model
    samples = read_new(data, job, metadata, model)
    n_samples, n_features = samples.values.shape
    sizes = counted(n_samples, "sample"), counted(n_features, "feature")
    log.info(f"Data: {samples.source}: {', '.join(sizes)}.")
    for note in samples.notes:
        log.info(f"  {note}")
    if is_map(out.name) and samples.schema.scene is None:
        raise InputError(f"{samples.source} is not a scene, so it has no map; write a .csv")
    if metadata.sample_schema.scene and samples.schema.scene == metadata.sample_schema.scene:
        log.info(
            f"  The model trained on {model.known.n_samples:,} pixels of a scene like this. To "
            "compare a map with that scene's truth, use --rows split and its test pixels alone."
        )
    if not job.extrapolate:
        check_ranges(samples, model, job)
    model.expect(samples.values)
    return samples


def _check_not_empty(predictions: Predictions, source: str) -> None:
    if (n_empty := predictions.n_unlabelled()) == predictions.n_samples:
        predictions.remove()
        raise InputError(f"{source}: sample 1, feature 1 is NaN, and so is every value")
    if n_empty:
        log.info(f"  Samples with no values keep their places, with no label: {n_empty:,}.")


def _is_zarr(out: OutputFile) -> bool:
    return out.name.lower().endswith(".zarr")


def _output(data: object, job: PredictJob) -> OutputFile:
    """Refuse, before any work, a place where something would be lost."""
    place = open_folder(job.out)
    out = OutputFile(place.parent, place.name, job.overwrite)
    if not (_is_zarr(out) or out.name.lower().endswith(".csv") or is_map(out.name)):
        raise InputError(f"--out {job.out} must end in .csv or .zarr or, for a scene, .png or .tif")
    inputs = [(data, "the data"), (job.test_label_file or job.label_file, "the label file")]
    for path, what in inputs:
        if isinstance(path, str) and open_folder(path).is_within(place):
            raise InputError(f"--out {job.out} is {what} itself; use another --out")
    if not _is_zarr(out):
        out.check()
    _group_of(out).check()
    return out


def _group_of(out: OutputFile) -> PredictionsFolder:
    """Return where the blocks go: into the output if it is Zarr, and otherwise beside it."""
    return PredictionsFolder(out if _is_zarr(out) else replace(out, name=f"{out.name}.parts"))


def _page_beside(out: OutputFile) -> OutputFile:
    page = replace(out, name=f"{out.name.rpartition('.')[0]}.html")
    page.check()
    return page


def _labeller(
    opened: OpenedModel, samples: FileSamples, out: OutputFile, job: PredictJob
) -> Labeller:
    metadata = opened.source.metadata
    fills = job.impute and not (metadata.setting.impute or job.measured)
    fill = opened.model.known.column_means() if fills else None
    deciding = set(LabellingOptions.model_fields) - {"out", "overwrite", "extrapolate"}
    options = LabellingOptions(**job.model_dump(include=deciding))
    schema = samples.values.shape[0], _block_rows(samples, opened)
    columns = _columns(job, samples, out, held=not opened.model.known.whole)
    key = digest([opened.source.key, options.model_dump(), columns, fills, schema, __version__])
    folder = _group_of(out).folder
    predictions = Predictions(folder, key, *schema, tuple(metadata.classes), columns)
    return Labeller(Handle(opened.source), Handle(predictions), options, samples.source, fill)


def _columns(job: PredictJob, samples: FileSamples, out: OutputFile, held: bool) -> tuple[str, ...]:
    by_code = job.reject_concentration is not None
    optional = {
        "concentration": by_code,
        "rejected": by_code or job.reject_confidence is not None or job.false_accept is not None,
        "probabilities": job.probabilities,
        "in_training": held and samples.labels is not None and not job.measured,
        **dict.fromkeys(EXPLAINING, job.explain and not is_map(out.name)),
    }
    return ("class_index", "confidence", *(name for name, wanted in optional.items() if wanted))


def _block_rows(samples: FileSamples, opened: OpenedModel) -> int:
    n_samples, n_features = samples.values.shape
    if kind_of(samples.schema).is_costly_to_view and any(
        each.view.view.stored for each in opened.model.views
    ):
        return ENCODED_ROWS
    row_bytes = 0 if is_sparse(samples.values) else n_features * samples.values.dtype.itemsize
    width = max(row_bytes, 8 * len(opened.source.metadata.classes))
    return max(min(int(np.clip(n_samples // 32, *BLOCK_ROWS)), BLOCK_BYTES // width), 1)


def _blocks(labeller: Labeller, samples: FileSamples, radius: int) -> Iterator[LabellingBlock]:
    """Workers read a streamed file themselves; other samples travel with their task."""
    for number, part in enumerate(labeller.predictions.shared.blocks):
        unread = Unread.of(samples, part, radius)
        yield LabellingBlock(
            labeller, number, part.start, unread if samples.streamed else unread.read()
        )


def _compute(
    labeller: Labeller, samples: FileSamples, radius: int, job: PredictJob
) -> Counter[bool]:
    counts: Counter[bool] = Counter()
    total, size = samples.values.shape[0], labeller.predictions.shared.block_rows
    with start_engine(job) as engine, progress_bar(total, "sample", job.quiet) as bar:

        def take(block: LabellingBlock, computed: bool) -> None:
            counts[computed] += 1
            bar.update(min(size, total - block.start))

        at_once = None if samples.streamed else 4 * engine.n_threads
        engine.each(label_block, _blocks(labeller, samples, radius), take, at_once)
    return counts


def _shown(
    labeller: Labeller, samples: FileSamples, opened: OpenedModel, job: PredictJob
) -> PageContent:
    """A map holds no explanations, so only the pixels that the page shows are explained."""
    predictions, mapper, explain = labeller.predictions.shared, local_engine(job).map, None
    if EXPLAINING[0] not in predictions.columns:
        explainer = Explainer.of(opened.model.fit(mapper), mapper)
        explain = partial(explain_row, explainer, samples, labeller.fill, job.measured)
    return page_content(predictions, samples, opened, job, explain)


def _finish(
    predictions: Predictions, samples: FileSamples, names: SampleNames, out: OutputFile
) -> None:
    scene = samples.schema.scene
    if _is_zarr(out):
        add_labels(predictions, names)
        _group_of(out).record()
    elif scene is not None and is_map(out.name):
        out.write(map_pieces(out.name, scene, predictions.classes, predictions.accepted_classes()))
    else:
        out.write(csv_pieces(predictions, names))
