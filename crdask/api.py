"""The Python functions. Keywords are the flags' names; each job loads its libraries when called."""

import os
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from crdask.arrays import Floats, Ints, batches
from crdask.errors import InputError
from crdask.methods.base import Shape
from crdask.methods.coding import Codes, Coding
from crdask.methods.dictionary import Dictionary, Queries
from crdask.methods.pool import Log, Pool
from crdask.methods.registry import Candidate, matrices_in, parse_candidates
from crdask.methods.spelling import validated
from crdask.model.span import Span, check_span
from crdask.pipeline.job_file import load_job
from crdask.pipeline.options import Choosing, Comparing, Placement, PredictJob, ReduceJob, UpdateJob
from crdask.pipeline.values import check_dense, first_bad
from crdask.sparse_samples import Sparse, as_sparse, is_sparse, n_used_if_sparse

if TYPE_CHECKING:
    from crdask.pipeline.compare.job import Comparison
    from crdask.pipeline.predict.shown import Shown
    from crdask.store.outputs import Run

Location = str | os.PathLike[str]
Coordinates = Callable[[Any], Floats]

SPARSE_ROWS = 1024  # made dense at a time


def residuals(
    X_train: ArrayLike,
    y_train: ArrayLike,
    X: Any,
    candidates: str | Iterable[str],
    matrices: dict[str, Floats] | None = None,
) -> Any:
    """Each candidate's scores as (sample, candidate, class), with the classes sorted.

    Samples are rows, and no projection or scaling is applied. For a Dask array `X` the result is
    a lazy Dask array. `matrices` holds the weights that spellings name, as in `ridge:omega=cov`.
    """
    samples, labels = _matrix(X_train, "X_train"), np.asarray(y_train)
    if labels.shape not in ((len(samples),), (len(samples), 1)):
        raise InputError(f"X_train has {len(samples)} rows but y_train has shape {labels.shape}")
    if (labels != labels).any():
        raise InputError("y_train holds NaN")
    classes, codes = np.unique(labels.ravel(), return_inverse=True)
    if len(classes) < 2:
        raise InputError("y_train has only one class; classifying needs at least two")
    parsed, log = parse_candidates(candidates, matrices_in(matrices)), Log()
    dictionary, coordinates = _dictionary(samples, codes, parsed)
    lazy = hasattr(X, "map_blocks")
    if lazy:
        _check_width(X.shape, "X", samples.shape[1])
    queries = X if lazy else _matrix(X, "X", samples.shape[1])
    pool = Pool.fitted(parsed, dictionary, log)
    log.raise_first()
    if not lazy:
        return _scores(queries, pool, coordinates)
    from dask.delayed import delayed

    return X.rechunk({1: -1}).map_blocks(
        _scores,
        delayed(pool, pure=False, traverse=False),
        delayed(coordinates, pure=False, traverse=False),
        chunks=(X.chunks[0], (len(parsed),), (len(classes),)),
        new_axis=2,
        meta=np.empty((0, 0, 0)),
    )


def encode(
    X_train: ArrayLike,
    X: ArrayLike,
    candidate: str,
    y_train: ArrayLike | None = None,
    matrices: dict[str, Floats] | None = None,
) -> Codes:
    """One candidate's codes as (sample, atom); a SciPy CSR array if the method is sparse.

    Methods that use the classes, such as the group lasso, need `y_train`.
    """
    samples = _matrix(X_train, "X_train")
    parsed = parse_candidates(candidate, matrices_in(matrices))
    method = parsed[0].method
    if len(parsed) > 1 or not isinstance(method, Coding):
        raise InputError(f"encode takes one candidate that has a code, which {candidate} is not")
    if y_train is None and method.uses_classes:
        raise InputError(f"{candidate} uses the classes; pass y_train")
    labels = np.zeros(len(samples)) if y_train is None else np.ravel(y_train)
    if len(labels) != len(samples):
        raise InputError(f"X_train has {len(samples)} rows but y_train has {len(labels)}")
    dictionary, coordinates = _dictionary(
        samples, np.unique(labels, return_inverse=True)[1], parsed
    )
    queries = coordinates(_matrix(X, "X", samples.shape[1]))
    found = method.coder(method.space(dictionary))(Queries.of(queries))
    return found if y_train is None else found[:, np.argsort(dictionary.rows)]


def sweep(job: Location | None = None, /, **flags: Any) -> "Run":
    """Run a sweep, from a job file if one is given, and return its results.

    `train`, `validation` and `test` may be `(X, y)` pairs, and `scheduler` a `Client`.
    """
    from crdask.pipeline.sweep.job import Sweep

    options = load_job(job, flags)
    if options.dry_run:
        raise InputError("dry_run belongs to the command line")
    return Sweep.prepare(options).run(_report)


def reduce(run: Location, /, **flags: Any) -> "Run":
    """Learn weights and write the outputs again, from the store alone."""
    from crdask.pipeline.importance import importance_table
    from crdask.pipeline.reduce.job import reduce_run

    job = validated(ReduceJob, flags, "")
    return reduce_run(run, job, _report, partial(importance_table, job) if job.importance else None)


def compare(*runs: Location | Iterable[Location], **flags: Any) -> "Comparison":
    """Rank methods across the data sets of these runs, or of a list of them, into `out`."""
    from crdask.pipeline.compare.job import compare_runs
    from crdask.report.comparison import comparison_files

    lists = ([each] if isinstance(each, str | os.PathLike) else each for each in runs)
    locations = [location for each in lists for location in each]
    return compare_runs(locations, validated(Comparing, flags, ""), comparison_files)


def open_run(path: Location) -> "Run":
    """The results in a run's folder."""
    from crdask.store.outputs import Run

    return Run.open(path)


def status(run: Location, /, **flags: Any) -> dict[str, Any]:
    """What is done, missing, damaged or failed, and the size on disk."""
    from crdask.pipeline.status import run_status

    return run_status(run, validated(Placement, flags, ""))


def predict(run: Location, data: Any, /, **flags: Any) -> dict[str, Any]:
    """Label `data` with a run's model or an exported one, into the file or folder `out`.

    Returns the number of `samples` and, if they have true labels, the `accuracy`, among others.
    """
    from crdask.pipeline.execution.start import local_engine
    from crdask.pipeline.models import open_model
    from crdask.pipeline.predict.job import predict_labels

    source = os.fspath(data) if isinstance(data, os.PathLike) else data
    job = validated(PredictJob, flags, "")
    return predict_labels(
        lambda: open_model(run, job, local_engine(job), job.quiet), source, job, _explanations
    )


def export(run: Location, /, out: Location, **flags: Any) -> str:
    """Write a run's model to the folder `out`, and return its description."""
    from crdask.files import open_folder
    from crdask.pipeline.models import open_packed
    from crdask.store.exported import save_model

    packed = open_packed(run, validated(Choosing, flags, ""))
    save_model(open_folder(out), packed)
    return packed.card.description


def update(model: Location, /, **flags: Any) -> dict[str, Any]:
    """Write to the folder `out` a copy of a model, with samples added or classes removed.

    `add` may be an `(X, y)` pair. Returns the new model's `description`, and its numbers of
    `samples` and `classes`.
    """
    from crdask.pipeline.update import update_model

    return update_model(model, validated(UpdateJob, flags, ""))


def _report(run: "Run") -> Sequence[str]:
    from crdask.report import write_report

    return write_report(run)


def _explanations(shown: "Shown") -> bytes:
    from crdask.report.explanations import explanations_page

    return explanations_page(shown)


def _matrix(values: Any, name: str, width: int | None = None) -> Floats | Sparse:
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        sparse = is_sparse(values)
        matrix = as_sparse(values).astype(float) if sparse else np.ascontiguousarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers: {error}") from None
    _check_width(matrix.shape, name, width)
    if width is None and 0 in matrix.shape:
        raise InputError(f"{name} is empty")
    if found := first_bad(matrix, limit=sys.float_info.max):
        row, column = found
        raise InputError(
            f"{name}[{row}, {column}] is {'NaN' if np.isnan(matrix[row, column]) else 'infinite'}"
        )
    return matrix


def _check_width(shape: tuple[int, ...], name: str, width: int | None) -> None:
    if len(shape) != 2:
        raise InputError(f"{name} has shape {shape}; it needs one row for each sample")
    if width not in (None, shape[1]):
        raise InputError(f"{name} has {shape[1]} features but X_train has {width}")


def _dictionary(
    samples: Floats, labels: Ints, candidates: Sequence[Candidate]
) -> tuple[Dictionary, Coordinates]:
    """And the way from samples to its dense coordinates."""
    sizes, coordinates = np.bincount(labels), cast(Coordinates, np.asarray)
    _check(candidates, Shape.of(samples.shape[1], sizes))
    if (n_used := n_used_if_sparse(samples)) is not None:
        if needs := [each.spelling for each in candidates if each.method.needs_columns]:
            check_dense(len(samples), samples.shape[1], needs[0])
        else:
            check_span(len(samples), n_used, "give fewer samples, or project them first")
            coordinates = Span.fitted(samples)
    return Dictionary.of(coordinates(samples), labels, len(sizes)), coordinates


def _check(candidates: Sequence[Candidate], shape: Shape) -> None:
    """The distance to a subspace that fills the space is well defined, so here it only warns."""
    for candidate in candidates:
        if objection := candidate.method.objection(shape):
            if candidate.method.name != "nsc" or candidate.method.given:
                raise InputError(f"candidate {candidate.spelling}: {objection}")
            warnings.warn(f"candidate {candidate.spelling}: {objection}", stacklevel=4)


def _scores(queries: Any, pool: Pool, coordinates: Coordinates) -> Floats:
    log, rows = Log(), _matrix(queries, "X", queries.shape[1])
    size = SPARSE_ROWS if is_sparse(rows) else len(rows)
    parts = list(batches(len(rows), size)) or [slice(0)]
    scores = np.concatenate([pool.score(coordinates(rows[part]), log) for part in parts])
    log.raise_first()
    return scores
