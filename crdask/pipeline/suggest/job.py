"""The steps of `crdask suggest`, in their order."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from crdask.arrays import Array
from crdask.config.options import SuggestJob
from crdask.errors import InputError
from crdask.files import open_folder
from crdask.inspection.suggestion.shortlist import PoolSamples, Shortlist
from crdask.inspection.suggestion.suggester import Suggester, Suggestions, shortlist_size
from crdask.outputs.sample_lists import LABEL, fingerprints, list_and_page, sample_list_csv
from crdask.parallel.blas import one_blas_thread
from crdask.parallel.calls import Call
from crdask.parallel.progress import stage
from crdask.parallel.start import local_engine
from crdask.parallel.workers import Handle
from crdask.phrases import counted
from crdask.pipeline.predict.explanation_page import PageContent
from crdask.pipeline.predict.new_data import check_new, read_new
from crdask.pipeline.predict.run_model import OpenedModel
from crdask.pipeline.predict.streaming import NewBlock, stream_blocks
from crdask.pipeline.suggest.blocks import Screening, screen_block
from crdask.pipeline.suggest.page import suggestions_content
from crdask.readers.rows import scattered_rows
from crdask.readers.samples import FileSamples
from crdask.store.manifest import OutputFile
from crdask.store.records import digest

log = logging.getLogger("crdask")


def suggest_samples(
    open_model: Callable[[], OpenedModel],
    data: object,
    job: SuggestJob,
    draw: Callable[[PageContent, str], bytes],
) -> dict[str, Any]:
    """Pick the samples to label next, and write them to `job.out` and to a page beside it.

    Parameters
    ----------
    open_model
        Loads the model. It is called once the outputs have been checked, since it may take long.
    data
        The pool: a path, or samples in memory.
    job
    draw
        Makes the page, which names the CSV file.

    Returns
    -------
    The suggested `rows`, how many of them are `unfamiliar`, the number of `samples` in the pool,
    and the path of the `page`.
    """
    out, page = _outputs(data, job)
    opened = open_model()
    metadata, model = opened.source.metadata, opened.model
    log.info(f"Model: {metadata.description}.")
    # Any labels that the pool has are never read.
    pool = read_new(data, job.model_copy(update={"label": "none"}), opened)
    check_new(pool, opened, job.extrapolate)

    fill = model.training.column_means() if job.impute and not metadata.setting.impute else None
    with stage("fitting the model", job.quiet), one_blas_thread():
        suggester = Suggester.of(model.fit(local_engine(job).map), fill)
    listed = _shortlisted(pool, opened, suggester, job)
    with stage("picking the samples", job.quiet), one_blas_thread():
        suggestions = suggester.pick(listed, job.count)
        rows = suggestions.samples.rows
        values = scattered_rows(pool.values, rows, metadata.sample_schema.sparse)
        content = suggestions_content(suggestions, values, pool, opened, job.image_shape)
        drawn = draw(content, out.name)
    out.write([_csv(suggestions, values, pool, opened)])
    page.write([drawn])
    return {
        "rows": rows.tolist(),
        "unfamiliar": int(suggestions.is_unfamiliar.sum()),
        "samples": len(pool),
        "page": str(page),
    }


def _outputs(data: object, job: SuggestJob) -> tuple[OutputFile, OutputFile]:
    """Return the CSV file and the page, and refuse before any work if something would be lost."""
    if isinstance(data, str) and open_folder(data).is_within(open_folder(job.out)):
        raise InputError(f"--out {job.out} is the data itself; use another --out")
    return list_and_page(job.out, job.overwrite)


def _shortlisted(
    pool: FileSamples, opened: OpenedModel, suggester: Suggester, job: SuggestJob
) -> PoolSamples:
    """Screen the whole pool on the workers, and return the samples on its shortlist."""
    key = digest([opened.source.key, suggester.fill is not None])
    screening = Screening(key, Handle(opened.source), pool.source, job.count, suggester.fill)
    shortlist = Shortlist(shortlist_size(job.count))

    def call_for(block: NewBlock) -> Call:
        return Call(screen_block, screening, block, shortlist.bound)

    with screening.lending(suggester):
        stream_blocks(call_for, pool, opened.model, job, lambda result: shortlist.merge(*result))

    listed = shortlist.samples()
    if listed is None:
        cause = "the model has all of" if shortlist.n_known else "there is nothing to label in"
        raise InputError(
            f"{pool.source}: {cause} these samples; give data that is not labelled yet"
        )
    if shortlist.n_known:
        log.info(f"  Skipped {counted(shortlist.n_known, 'sample')} that the model has already.")
    if shortlist.n_empty:
        log.info(f"  Skipped {counted(shortlist.n_empty, 'empty or blank sample')}.")
    if opened.model.training.summary:
        log.info(
            "  The model keeps only a summary of each class, so it may suggest samples that it "
            "was trained on."
        )
    if len(listed) < job.count:
        log.info(f"  The data has only {counted(len(listed), 'distinct new sample')}.")
    return listed


def _csv(suggestions: Suggestions, values: Array, pool: FileSamples, opened: OpenedModel) -> bytes:
    """Return the file to fill in, given the suggested samples' `values`."""
    picked, metadata = suggestions.samples, opened.source.metadata
    classes = np.array(metadata.classes)
    columns: dict[str, Iterable[object]] = {
        LABEL: [""] * len(picked),
        "guess": classes[picked.guesses],
        "confidence": [f"{share:.2f}" for share in picked.confidence],
        "runner_up": classes[picked.runners_up],
        "reason": np.where(suggestions.is_unfamiliar, "unfamiliar", "uncertain"),
    }
    categories = pool.describing(picked.rows, values).category_hashes
    sample_fingerprints = fingerprints(values, metadata.sample_schema, categories)
    return sample_list_csv(picked.rows, pool.ids_at(picked.rows), columns, sample_fingerprints)
