"""Methods that find a code s over the whole dictionary, and the rules that score a code."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, TypeAlias

import numpy as np
import scipy

from crdask.arrays import Floats, Ints, safe_divide, squared_norms
from crdask.methods.base import Approach, Representation, Scorer
from crdask.methods.dictionary import Dictionary, Queries, QueryTransform
from crdask.methods.kernels import in_own_span

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Codes: TypeAlias = "Floats | csr_array"
Coder: TypeAlias = "Callable[[Queries], Codes]"
Rule = Literal["residual", "regularised", "magnitude", "sum"]


def class_sums(values: Codes, bounds: Ints) -> Floats:
    """Sum (n_rows, n_atoms) over each class's atoms."""
    n_atoms = int(bounds[-1])
    members = scipy.sparse.csc_array(
        (np.ones(n_atoms), np.arange(n_atoms), bounds), shape=(n_atoms, len(bounds) - 1)
    )
    sums = values @ members
    return np.asarray(sums.toarray() if scipy.sparse.issparse(sums) else sums)


def class_residuals(dictionary: Dictionary, seen: Queries, codes: Codes) -> Floats:
    """‖z − Ψᵢsᵢ‖² for each query and class, with `seen` in the dictionary's coordinates."""
    atoms = dictionary.atoms
    if isinstance(codes, np.ndarray):
        columns = [
            squared_norms(seen.features - codes[:, part] @ atoms[part])
            for part in dictionary.classes
        ]
        return np.column_stack(columns) + seen.outside
    from crdask.solvers import residuals

    return residuals.class_residuals(atoms, dictionary.bounds, seen.features, codes) + seen.outside


def sparsity_concentration(magnitude_scores: Floats) -> Floats:
    """(K·maxᵢ‖sᵢ‖₁/‖s‖₁ − 1)/(K − 1), from the scores of `rule=magnitude`.

    It is 1 for a code within one class, and 0 for one that is spread evenly or is empty.
    """
    n_classes, largest = magnitude_scores.shape[1], 1 - magnitude_scores.min(axis=1)
    return np.asarray(np.clip((n_classes * largest - 1) / (n_classes - 1), 0, 1))


def apply_rule(rule: Rule, codes: Codes, bounds: Ints, residuals: Callable[[], Floats]) -> Floats:
    if rule == "sum":
        return 1 - class_sums(codes, bounds)
    if rule == "magnitude":
        magnitudes = class_sums(abs(codes), bounds)
        return 1 - safe_divide(magnitudes, magnitudes.sum(axis=1, keepdims=True))
    found = residuals()
    if rule == "residual":
        return found
    # r/(r + ‖sᵢ‖²) ranks as r/‖sᵢ‖² does, and stays bounded when a class's code is zero.
    return safe_divide(found, found + class_sums(codes * codes, bounds))


def on_feature_scale(scores: Floats, queries: Queries, full: Queries) -> Floats:
    """Rescale residuals of full samples as if each sample were as long as its features."""
    return scores * safe_divide(queries.energy, full.energy)[:, None]


@dataclass(frozen=True, eq=False)
class LinearCoder:
    """s = Mᵀz, for a `matrix` M of shape (n_features, n_atoms)."""

    lens: QueryTransform
    matrix: Floats

    def __call__(self, queries: Queries) -> Floats:
        return self.lens(queries).features @ self.matrix


@dataclass(frozen=True, eq=False)
class CodeScorer:
    coder: Coder
    dictionary: Dictionary
    rule: Rule
    on_full: bool = False

    def __call__(self, queries: Queries) -> Floats:
        codes = self.coder(queries)

        def residuals() -> Floats:
            seen = self.dictionary.lens(queries)
            found = class_residuals(self.dictionary, seen, codes)
            return on_feature_scale(found, queries, seen) if self.on_full else found

        summed = self.dictionary.by_sample(codes) if self.rule == "sum" else codes
        return apply_rule(self.rule, summed, self.dictionary.bounds, residuals)


class Coding(Representation):
    """A method defined by its code. A subclass need only supply `coder`."""

    approach: ClassVar[Approach] = "collaborative"

    rule: Rule = "residual"

    @property
    def needs_atoms(self) -> bool:
        return super().needs_atoms or self.rule == "magnitude"

    @property
    def uses_classes(self) -> bool:
        """Whether the code itself depends on the labels."""
        by_class = ("within", "covariance", "confidence")
        return any(value in by_class for _, value in self if isinstance(value, str))

    def coder(self, space: Dictionary) -> Coder:
        """A picklable function from the caller's queries to (n_queries, n_atoms) codes."""
        raise NotImplementedError

    def fit(self, dictionary: Dictionary) -> Scorer:
        space = self.space(dictionary)
        judge = dictionary.before_projection() if self.needs_full else space
        return CodeScorer(self.coder(space), judge, self.rule, self.needs_full)


class SpanCoding(Coding):
    """A method whose code is the same in any orthonormal coordinates of the atoms' span."""

    def space(self, dictionary: Dictionary) -> Dictionary:
        return in_own_span(super().space(dictionary))
