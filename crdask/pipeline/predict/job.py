"""Applying a model to new data, block by block, so that it can stop and resume."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from crdask.combine.adaptive import AdaptiveBlend
from crdask.config.options import LabellingOptions, PredictJob
from crdask.data.kinds import kind_of
from crdask.errors import InputError
from crdask.files import open_folder
from crdask.inspection.explanation import Explanation, check_explainable, sample_names
from crdask.inspection.open_set import check_rate, learn_rejection
from crdask.model.model import Model
from crdask.outputs.maps import is_map
from crdask.outputs.model_description import group_rule_in_words
from crdask.outputs.prediction_writers import SampleNames, add_labels, csv_pieces, scene_map_pieces
from crdask.outputs.predictions import EXPLAINING, Predictions
from crdask.outputs.predictions_folder import PredictionsFolder
from crdask.parallel.calls import Call
from crdask.parallel.progress import stage
from crdask.parallel.start import local_engine
from crdask.parallel.workers import Handle
from crdask.phrases import counted
from crdask.pipeline.predict.accuracy import figures_of
from crdask.pipeline.predict.blocks import Labeller, label_block, sharing_model
from crdask.pipeline.predict.explanation_page import PageContent, page_content
from crdask.pipeline.predict.groups import NewGroups, for_samples, group_columns
from crdask.pipeline.predict.new_data import check_new, read_new
from crdask.pipeline.predict.run_model import OpenedModel
from crdask.pipeline.predict.streaming import rows_per_block, stream_blocks
from crdask.predictor import Predictor
from crdask.readers.samples import FileSamples
from crdask.store.manifest import OutputFile
from crdask.store.records import digest
from crdask.version import __version__

log = logging.getLogger("crdask")

# The samples' figures that still hold under --per-group, where it is groups that are rejected.
KEPT_BESIDE_GROUPS = ("samples", "computed", "reused", "known", "correct", "accuracy", "damaged")


def predict_labels(
    open_model: Callable[[], OpenedModel],
    data: object,
    job: PredictJob,
    draw: Callable[[PageContent], bytes],
) -> dict[str, Any]:
    """Label new data, and write the labels to `job.out`.

    Parameters
    ----------
    open_model
        Loads the model. It is called once the output has been checked, since it may take long.
    data
        A path, or samples in memory.
    job
    draw
        Makes the page of explanations.

    Returns
    -------
    The numbers of `samples`, and of blocks `computed` and `reused`, with any other figures.
    Under --per-group, `by_group` has the number `n` of groups, and the figures that count them.
    If the samples are a scene's pixels, `is_scene` is true.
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
        model.training.check_held("--reject-concentration")

    samples = _checked_samples(data, opened, out, job)
    # Under --per-group the samples' predictions are only a step, with an output of their own.
    sample_job = for_samples(job) if job.per_group else job
    sample_out = _samples_beside(out) if job.per_group else out
    labeller = _labeller(opened, samples, sample_out, sample_job)
    predictions = labeller.predictions.shared
    if job.false_accept:
        with stage("setting the threshold for unknown classes", job.quiet):
            labeller = replace(labeller, rejection=learn_rejection(model, job.false_accept, mapper))

    with predictions.folder.locked(), sharing_model(predictions.key, model, mapper):
        _lay_out(predictions, sample_out, metadata.description)
        figures = {"samples": predictions.n_samples} | _compute(labeller, samples, model, job)
        _check_not_empty(predictions, samples.source)
        figures |= figures_of(predictions, samples.labels)
        if job.per_group:
            figures = {key: figures[key] for key in KEPT_BESIDE_GROUPS if key in figures}
            figures["by_group"] = _answer_groups(predictions, samples, opened, out, job)
        else:
            names = SampleNames(samples.ids, samples.labels, sample_names(model.training))
            _write_output(predictions, samples, names, out)
        if kind_of(samples.schema).is_pixels:
            figures["is_scene"] = True
        if page:
            with stage("drawing the explanations", job.quiet):
                page.write([draw(_page_content(labeller, samples, opened, job))])
            figures |= {"page": str(page)}
    if not _is_zarr(sample_out):
        predictions.remove()
    return figures


def _lay_out(predictions: Predictions, out: OutputFile, description: str) -> None:
    blocks_folder = _blocks_folder(out)
    if blocks_folder.check():  # corrected chunks must not pass for finished blocks
        predictions.remove()
    predictions.lay_out(description)
    blocks_folder.forget()


def _answer_groups(
    of_samples: Predictions,
    samples: FileSamples,
    opened: OpenedModel,
    out: OutputFile,
    job: PredictJob,
) -> dict[str, Any]:
    """Write a row for each group, from the predictions of its samples, and return the figures."""
    assert samples.subjects is not None
    groups, rule = NewGroups.of(samples.subjects, samples.labels), opened.model.group_rule
    log.info(f"  {group_rule_in_words(rule)}")
    columns = ("n_samples", *_columns(job, samples, out, "in_training" in of_samples.columns))
    predictions = replace(
        of_samples,
        folder=_blocks_folder(out).folder,
        key=digest([of_samples.key, columns, len(groups.names)]),
        n_samples=len(groups.names),
        block_rows=min(of_samples.block_rows, len(groups.names)),
        columns=columns,
        dimension="group",
    )
    with predictions.folder.locked():
        _lay_out(predictions, out, opened.source.metadata.description)
        predictions.write_all(group_columns(of_samples, groups, rule, job))
        names = SampleNames(groups.names, groups.labels, training=np.array([], str))
        _write_output(predictions, samples, names, out)
        figures = {"n": len(groups.names)} | figures_of(predictions, groups.labels)
    if not _is_zarr(out):
        predictions.remove()
    if groups.n_mixed:
        figures["mixed"] = groups.n_mixed
    return figures


def _checked_samples(
    data: object, opened: OpenedModel, out: OutputFile, job: PredictJob
) -> FileSamples:
    samples = read_new(data, job, opened, job.measured, job.per_group)
    if is_map(out.name) and not kind_of(samples.schema).is_pixels:
        raise InputError(
            f"{samples.source} is not a scene, so it has no map. Give --out a name that ends in "
            ".csv"
        )
    check_new(samples, opened, job.extrapolate, job.measured)
    return samples


def _check_not_empty(predictions: Predictions, source: str) -> None:
    n_empty = predictions.n_unlabelled()
    if n_empty == predictions.n_samples:
        predictions.remove()
        raise InputError(
            f"{source}: sample 1, feature 1 is NaN, and so is every other value, so there is "
            "nothing to label. Check how the data was saved"
        )
    if n_empty:
        log.info(f"  No label is given to {counted(n_empty, 'sample')} with no values.")


def _is_zarr(out: OutputFile) -> bool:
    return out.name.lower().endswith(".zarr")


def _output(data: object, job: PredictJob) -> OutputFile:
    """Return the output, and refuse before any work a place where something would be lost."""
    place = open_folder(job.out)
    out = OutputFile(place.parent, place.name, job.overwrite)
    if not (_is_zarr(out) or out.name.lower().endswith(".csv") or is_map(out.name)):
        raise InputError(f"--out {job.out} must end in .csv or .zarr or, for a scene, .png or .tif")
    if job.per_group and is_map(out.name):
        raise InputError(
            "--per-group writes a row for each group, and no map. Give --out a name that ends in "
            ".csv or .zarr"
        )
    inputs = [(data, "the data"), (job.test_label_file or job.label_file, "the label file")]
    for path, what in inputs:
        if isinstance(path, str) and open_folder(path).is_within(place):
            raise InputError(f"--out {job.out} is {what} itself; use another --out")
    if not _is_zarr(out):
        out.check()
    _blocks_folder(out).check()
    if job.per_group:
        _blocks_folder(_samples_beside(out)).check()
    return out


def _samples_beside(out: OutputFile) -> OutputFile:
    """Return the output for the samples' predictions under --per-group.

    Only its folder of blocks is written, and never the file itself.
    """
    return replace(out, name=f"{out.name}.samples")


def _blocks_folder(out: OutputFile) -> PredictionsFolder:
    """Return where the blocks go: into the output if it is Zarr, and otherwise beside it."""
    return PredictionsFolder(out if _is_zarr(out) else replace(out, name=f"{out.name}.parts"))


def _page_beside(out: OutputFile) -> OutputFile:
    page = replace(out, name=f"{out.name.rpartition('.')[0]}.html")
    page.check()
    return page


def _labeller(
    opened: OpenedModel, samples: FileSamples, out: OutputFile, job: PredictJob
) -> Labeller:
    metadata, training = opened.source.metadata, opened.model.training
    fills = job.impute and not (metadata.setting.impute or job.measured)
    fill = training.column_means() if fills else None
    deciding = set(LabellingOptions.model_fields) - {"out", "overwrite", "extrapolate"}
    options = LabellingOptions(**job.model_dump(include=deciding))
    sizes = len(samples), rows_per_block(samples, opened.model)
    columns = _columns(job, samples, out, holds_training=not training.summary)
    if isinstance(opened.model.blend, AdaptiveBlend):
        columns += ("damaged",)
    key = digest([opened.source.key, options.model_dump(), columns, fills, sizes, __version__])
    folder = _blocks_folder(out).folder
    predictions = Predictions(folder, key, *sizes, tuple(metadata.classes), columns)
    return Labeller(Handle(opened.source), Handle(predictions), options, samples.source, fill)


def _columns(
    job: PredictJob, samples: FileSamples, out: OutputFile, holds_training: bool
) -> tuple[str, ...]:
    """Return the names of the arrays that each block stores."""
    rejections = job.reject_concentration, job.reject_confidence, job.false_accept
    optional = {
        "concentration": job.reject_concentration is not None,
        "rejected": any(level is not None for level in rejections),
        "probabilities": job.probabilities,
        "in_training": holds_training and samples.labels is not None and not job.measured,
        **dict.fromkeys(EXPLAINING, job.explain and not is_map(out.name)),
    }
    return ("class_index", "confidence", *(name for name, wanted in optional.items() if wanted))


def _compute(
    labeller: Labeller, samples: FileSamples, model: Model, job: PredictJob
) -> dict[str, Any]:
    """Label every block, and return how many were `computed` and how many `reused`."""
    were_computed: list[bool] = []
    stream_blocks(partial(Call, label_block, labeller), samples, model, job, were_computed.append)
    return {"computed": were_computed.count(True), "reused": were_computed.count(False)}


def _page_content(
    labeller: Labeller, samples: FileSamples, opened: OpenedModel, job: PredictJob
) -> PageContent:
    predictions, model = labeller.predictions.shared, opened.model
    if EXPLAINING[0] in predictions.columns:
        return page_content(predictions, samples, opened, job, None)

    # A map holds no explanations, so only the pixels that the page shows are explained.
    mapper = local_engine(job).map
    predictor = Predictor(model.fit(mapper), job.measured, labeller.fill).with_explainer(mapper)

    def explain(row: int) -> Explanation:
        sample = samples.read_block(slice(row, row + 1), model.radius)
        return predictor.explanation(predictor.filled(sample))

    return page_content(predictions, samples, opened, job, explain)


def _write_output(
    predictions: Predictions, samples: FileSamples, names: SampleNames, out: OutputFile
) -> None:
    if _is_zarr(out):
        add_labels(predictions, names)
        _blocks_folder(out).record()
    elif is_map(out.name):
        out.write(scene_map_pieces(predictions, out.name, samples.schema))
    else:
        out.write(csv_pieces(predictions, names))
