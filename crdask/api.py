"""The Python functions. Keywords are the flags' names; each job loads its libraries when called."""

import os
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from crdask.config.job_file import load_job
from crdask.config.options import (
    CompareOptions,
    ExportJob,
    PredictJob,
    ReduceJob,
    SchedulerOptions,
    UpdateJob,
)
from crdask.errors import InputError
from crdask.methods.spelling import validated
from crdask.scoring import encode as encode
from crdask.scoring import residuals as residuals
from crdask.views.device import on_device

if TYPE_CHECKING:
    from crdask.outputs.run_folder import Run
    from crdask.pipeline.compare.job import Comparison
    from crdask.pipeline.predict.explanation_page import PageContent

Location = str | os.PathLike[str]


def sweep(job: Location | None = None, /, **flags: Any) -> "Run":
    """Run a sweep, from a job file if one is given, and return its results.

    `train`, `validation` and `test` may be `(X, y)` pairs, and `scheduler` a `Client`.
    """
    from crdask.pipeline.sweep.job import Sweep

    options = load_job(job, flags)
    if options.dry_run:
        raise InputError("dry_run belongs to the command line")
    with on_device(options.device):
        return Sweep.prepare(options).run(_report)


def reduce(run: Location, /, **flags: Any) -> "Run":
    """Learn weights and write the outputs again, from the store alone."""
    from crdask.pipeline.importance import importance_table
    from crdask.pipeline.reduce.job import reduce_run

    job = validated(ReduceJob, flags, "")
    importance = partial(importance_table, job) if job.importance else None
    with on_device(job.device):
        return reduce_run(run, job, _report, importance)


def compare(*runs: Location | Iterable[Location], **flags: Any) -> "Comparison":
    """Rank methods across the data sets of these runs, or of a list of them, into `out`."""
    from crdask.pipeline.compare.job import compare_runs
    from crdask.report.comparison import comparison_files

    lists = ([each] if isinstance(each, str | os.PathLike) else each for each in runs)
    locations = [location for each in lists for location in each]
    return compare_runs(locations, validated(CompareOptions, flags, ""), comparison_files)


def open_run(path: Location) -> "Run":
    """The results in a run's folder."""
    from crdask.outputs.run_folder import Run

    return Run.open(path)


def status(run: Location, /, **flags: Any) -> dict[str, Any]:
    """What is done, missing, damaged or failed, and the size on disk."""
    from crdask.parallel.progress import stage
    from crdask.pipeline.status import run_status

    placement = validated(SchedulerOptions, flags, "")
    with stage("verifying blocks", placement.quiet):
        return run_status(run, placement)


def predict(run: Location, data: Any, /, **flags: Any) -> dict[str, Any]:
    """Label `data` with a run's model or an exported one, into the file or folder `out`.

    Returns the number of `samples` and, if they have true labels, the `accuracy`, among others.
    """
    from crdask.parallel.start import local_engine
    from crdask.pipeline.models import open_model
    from crdask.pipeline.predict.job import predict_labels

    source = os.fspath(data) if isinstance(data, os.PathLike) else data
    job = validated(PredictJob, flags, "")
    with on_device(job.device):
        return predict_labels(
            lambda: open_model(run, job, local_engine(job), job.quiet), source, job, _explanations
        )


def export(run: Location, /, out: Location, **flags: Any) -> str:
    """Write a run's model to the folder `out`, and return its description."""
    from crdask.pipeline.export import export_model

    job = validated(ExportJob, flags | {"out": out}, "")
    with on_device(job.device):
        return export_model(run, job)


def update(model: Location, /, **flags: Any) -> dict[str, Any]:
    """Write to the folder `out` a copy of a model, with samples added or classes removed.

    `add` may be an `(X, y)` pair. Returns the new model's `description`, and its numbers of
    `samples` and `classes`.
    """
    from crdask.pipeline.update.job import update_model

    job = validated(UpdateJob, flags, "")
    with on_device(job.device):
        return update_model(model, job)


def _report(run: "Run") -> dict[str, bytes]:
    from crdask.report import report_files

    return report_files(run)


def _explanations(shown: "PageContent") -> bytes:
    from crdask.report.explanations import explanations_page

    return explanations_page(shown)
