"""Residuals and codes of samples as they are given, with no projection and no scaling."""

import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
import scipy
from numpy.typing import ArrayLike

from crdask.arrays import Floats, Ints, batches
from crdask.config.aliases import plain_spelling
from crdask.data.schema import Schema
from crdask.data.sparse import Sparse, as_sparse, is_sparse, n_used_if_sparse, stacked
from crdask.data.value_checks import check_dense, first_bad
from crdask.errors import InputError
from crdask.methods.base import Shape
from crdask.methods.coding import Coder, Codes, Coding
from crdask.methods.dictionary import Dictionary, Queries
from crdask.methods.pool import CandidateStatus, Pool
from crdask.methods.registry import Candidate, matrices_in, parse_candidates
from crdask.model.training_mode import FitRequirements
from crdask.parallel.dask_chunks import (
    Chunk,
    check_room,
    computed,
    each_chunk,
    later,
    mapped,
    reduced,
)
from crdask.preprocessing.moments import Moments, Summary, by_class, dictionary_of, merge
from crdask.preprocessing.setting import Setting
from crdask.preprocessing.sparse_embedding import Span, check_span
from crdask.readers.lazy import example_of, in_whole_samples, is_lazy, with_lengths
from crdask.views.registry import RAW

SPARSE_ROWS = 1024  # the number of sparse queries that are made dense at a time


def residuals(
    X_train: ArrayLike,
    y_train: ArrayLike,
    X: Any,
    candidates: str | Iterable[str],
    matrices: dict[str, Floats] | None = None,
) -> Any:
    """Return each candidate's score of each sample for each class. The lowest score wins.

    No projection and no scaling are applied.

    Parameters
    ----------
    X_train : (n_atoms, n_features)
        The training samples, as a dense, sparse or Dask matrix.
    y_train : (n_atoms,)
        Their labels.
    X : (n_samples, n_features)
        The samples to score, as a dense, sparse or Dask matrix.
    candidates
        One or more spellings, such as `"nsc:rank=3"` or `"ridge:eps=0.001,0.03"`. A spelling with
        several values stands for several candidates.
    matrices
        The weights that the spellings name, such as `{"cov": ...}` for `"ridge:omega=cov"`.

    Returns
    -------
    array of shape (n_samples, n_candidates, n_classes)
        The scores, with the classes in sorted order. If `X` is a Dask array, so is the result, and
        nothing is computed yet.

    Raises
    ------
    InputError
        If the arrays do not fit each other, or a candidate cannot work with them.
    """
    samples = _training(X_train)
    labels = np.asarray(y_train)
    if labels.shape not in ((len(samples),), (len(samples), 1)):
        raise InputError(f"X_train has {len(samples)} rows but y_train has shape {labels.shape}")
    if (labels != labels).any():
        raise InputError("y_train holds NaN")
    classes, codes = np.unique(labels.ravel(), return_inverse=True)
    if len(classes) < 2:
        raise InputError("y_train has only one class; classifying needs at least two")
    parsed = _parsed(candidates, matrices)
    _check(parsed, Shape.of(samples.shape[1], np.bincount(codes)))
    queries = _samples(X, "X", samples.shape[1])
    atoms = _atoms(samples, codes, parsed)
    fit = partial(_scorer, parsed)
    scorer = later(fit, atoms) if is_lazy(samples) else cast(Any, fit(atoms))
    if is_lazy(queries):
        return mapped(scorer, queries, "X", np.empty((0, len(parsed), len(classes))))
    return (scorer.compute() if is_lazy(samples) else scorer)(Chunk(queries, "X"))


def encode(
    X_train: ArrayLike,
    X: ArrayLike,
    candidate: str,
    y_train: ArrayLike | None = None,
    matrices: dict[str, Floats] | None = None,
) -> Codes:
    """Return one candidate's code of each sample: a weight for every training sample.

    No projection and no scaling are applied.

    Parameters
    ----------
    X_train : (n_atoms, n_features)
        The training samples, as a dense, sparse or Dask matrix.
    X : (n_samples, n_features)
        The samples to encode. A Dask array is computed at once, chunk by chunk.
    candidate
        The spelling of one candidate that has a code, such as `"lasso:eps=0.02"`.
    y_train : (n_atoms,)
        The training labels. Only methods that use the classes, such as the group lasso, need them.
    matrices
        The weights that the spelling names, such as `{"cov": ...}` for `"ridge:omega=cov"`.

    Returns
    -------
    array of shape (n_samples, n_atoms)
        The codes, with a column for each row of `X_train`. A sparse method gives a SciPy CSR array.

    Raises
    ------
    InputError
        If the arrays do not fit each other, or the candidate cannot work with them.
    """
    samples = _training(X_train)
    parsed = _parsed(candidate, matrices)
    method = parsed[0].method
    if len(parsed) > 1 or not isinstance(method, Coding):
        raise InputError(f"encode takes one candidate that has a code, which {candidate} is not")
    if y_train is None and method.uses_classes:
        raise InputError(f"{candidate} uses the classes; pass y_train")
    labels = np.zeros(len(samples)) if y_train is None else np.asarray(y_train).ravel()
    if len(labels) != len(samples):
        raise InputError(f"X_train has {len(samples)} rows but y_train has {len(labels)}")
    labels = np.unique(labels, return_inverse=True)[1]
    _check(parsed, Shape.of(samples.shape[1], np.bincount(labels)))
    queries = _samples(X, "X", samples.shape[1])
    atoms = _atoms(samples, labels, parsed, "a code has a weight for each; use residuals")
    atoms = atoms.compute() if is_lazy(samples) else atoms
    code = partial(_codes, method.coder(method.space(atoms.dictionary)), atoms.coordinates)
    parts = computed(code, queries, "X") if is_lazy(queries) else [code(Chunk(queries, "X"))]
    codes = _joined(parts or [code(Chunk(np.empty((0, samples.shape[1])), "X"))])
    # A dictionary sorts its atoms by class, so put them back in the caller's order.
    return codes if y_train is None else codes[:, np.argsort(atoms.dictionary.rows)]


def _parsed(names: str | Iterable[str], matrices: dict[str, Floats] | None) -> list[Candidate]:
    """Return the candidates that are named by their spellings, or as the tables name them."""
    texts = [names] if isinstance(names, str) else names
    return parse_candidates(map(plain_spelling, texts), matrices_in(matrices))


Coordinates = Callable[[Any], Floats]


@dataclass(frozen=True, eq=False)
class _Atoms:
    """A dictionary, with the function that takes samples to its dense coordinates."""

    dictionary: Dictionary
    coordinates: Coordinates = np.asarray

    @classmethod
    def of(cls, labels: Ints, candidates: Sequence[Candidate], *parts: Any) -> "_Atoms":
        samples = stacked(parts) if len(parts) > 1 else parts[0]
        coordinates = cast(Coordinates, np.asarray)
        n_used = n_used_if_sparse(samples)
        if n_used is not None:
            needing_columns = [each.spelling for each in candidates if each.method.needs_columns]
            if needing_columns:
                check_dense(len(samples), samples.shape[1], needing_columns[0])
            else:
                check_span(len(samples), n_used, "give fewer samples, or project them first")
                coordinates = Span.fitted(samples)
        return cls(Dictionary.of(coordinates(samples), labels, labels.max() + 1), coordinates)

    @classmethod
    def of_moments(cls, summary: Summary) -> "_Atoms":
        classes = [summary[label] for label in range(len(summary))]
        return cls(dictionary_of(classes, len(classes[0].mean), lifted=False))


def _atoms(
    samples: Any, labels: Ints, candidates: Sequence[Candidate], need: str | None = None
) -> Any:
    """Return the `_Atoms` of the training `samples`, as a `Delayed` if they are a Dask array.

    A dense Dask array is reduced to class moments if the `candidates` allow that, unless `need`
    says why the samples themselves are needed.
    """
    from_samples = partial(_Atoms.of, labels, candidates)
    if not is_lazy(samples):
        return from_samples(samples)
    if not is_sparse(samples._meta):
        shape = Shape.of(samples.shape[1], np.bincount(labels))
        requirements = FitRequirements(RAW, Setting(), shape, candidates, Schema(samples.shape[1]))
        need = need or requirements.why_samples_are_needed()
        if need is None:
            moments = each_chunk(partial(_class_moments, labels), samples, "X_train")
            return later(_Atoms.of_moments, reduced(merge, moments))
        check_room(requirements.held_bytes(0), len(labels), need)
    return later(from_samples, *each_chunk(_matrix, samples, "X_train"))


def _class_moments(labels: Ints, chunk: Chunk) -> Summary:
    classes = by_class(_matrix(chunk), labels[chunk.rows])
    return {label: Moments.of(samples) for label, samples in classes}


def _training(values: Any) -> Any:
    """Return the checked training samples. A Dask array's chunks are given known lengths."""
    samples = _samples(with_lengths(values) if is_lazy(values) else values, "X_train")
    if 0 in samples.shape:
        raise InputError("X_train is empty")
    return samples


def _samples(values: Any, name: str, width: int | None = None) -> Any:
    """Return checked samples. A Dask array's values are checked only later, in its tasks."""
    if not is_lazy(values):
        return _matrix(Chunk(values, name), width)
    _matrix(Chunk(example_of(values, name), name), width)
    return in_whole_samples(values)


def _matrix(chunk: Chunk, width: int | None = None) -> Floats | Sparse:
    """Return the `chunk` as a matrix of finite floats, with `width` columns if that is given."""
    values, name = chunk.values, chunk.source
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        sparse = is_sparse(values)
        values = values.astype(float).filled(np.nan) if np.ma.is_masked(values) else values
        matrix = as_sparse(values).astype(float) if sparse else np.ascontiguousarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold real numbers: {error}") from None
    _check_width(matrix.shape, name, width)
    if position := first_bad(matrix, limit=sys.float_info.max):
        row, column = position
        what = "NaN" if np.isnan(matrix[row, column]) else "infinite"
        raise InputError(f"{name}[{chunk.start + row}, {column}] is {what}")
    return matrix


def _check_width(shape: tuple[int, ...], name: str, width: int | None) -> None:
    if len(shape) != 2:
        raise InputError(f"{name} has shape {shape}; it needs one row for each sample")
    if width not in (None, shape[1]):
        raise InputError(f"{name} has {shape[1]} features but X_train has {width}")


def _check(candidates: Sequence[Candidate], shape: Shape) -> None:
    """Refuse any of the `candidates` that cannot work with a dictionary of this `shape`.

    The distance to a subspace that fills the space is well defined, so plain `nsc` only warns.
    """
    for candidate in candidates:
        if unsupported_reason := candidate.method.unsupported_reason(shape):
            if candidate.method.name != "nsc" or candidate.method.given:
                raise InputError(f"candidate {candidate.spelling}: {unsupported_reason}")
            warnings.warn(f"candidate {candidate.spelling}: {unsupported_reason}", stacklevel=3)


def _scorer(candidates: Sequence[Candidate], atoms: _Atoms) -> Callable[[Chunk], Floats]:
    """Fit the `candidates` on the `atoms`, and return the function that scores a chunk."""
    status = CandidateStatus()
    pool = Pool.fitted(candidates, atoms.dictionary, status)
    status.raise_first()
    return partial(_scores, pool, atoms.coordinates)


def _scores(pool: Pool, coordinates: Coordinates, chunk: Chunk) -> Floats:
    status = CandidateStatus()
    rows = _matrix(chunk)
    size = SPARSE_ROWS if is_sparse(rows) else len(rows)
    parts = list(batches(len(rows), size)) or [slice(0)]
    scores = np.concatenate([pool.score(coordinates(rows[part]), status) for part in parts])
    status.raise_first()
    return scores


def _codes(coder: Coder, coordinates: Coordinates, chunk: Chunk) -> Codes:
    return coder(Queries.of(coordinates(_matrix(chunk))))


def _joined(parts: Sequence[Codes]) -> Codes:
    if len(parts) == 1:
        return parts[0]
    return scipy.sparse.vstack(parts, format="csr") if is_sparse(parts[0]) else np.vstack(parts)
