"""Methods that find a code s over the whole dictionary, and the rules that score a code."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal, TypeAlias

import numpy as np
import scipy

from crdask.arrays import Floats, Ints, safe_divide, squared_norms
from crdask.methods.attribution import Attributor, class_by_class, for_all_classes
from crdask.methods.base import Approach, Representation, Scorer
from crdask.methods.dictionary import Dictionary, Queries, QueryTransform
from crdask.methods.kernels import in_own_span

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Codes: TypeAlias = "Floats | csr_array"  # (n_queries, n_atoms)
Coder: TypeAlias = "Callable[[Queries], Codes]"
Rule = Literal["residual", "regularised", "magnitude", "sum"]


def class_sums(values: Codes, bounds: Ints) -> Floats:
    """Return the sums of (n_rows, n_atoms) `values` over each class, which `bounds` delimit."""
    n_atoms = int(bounds[-1])
    membership = scipy.sparse.csc_array(
        (np.ones(n_atoms), np.arange(n_atoms), bounds), shape=(n_atoms, len(bounds) - 1)
    )
    if (np.diff(bounds) < 0).any():  # SciPy's kernel trusts them
        raise ValueError("the bounds of the classes must ascend")
    sums = values @ membership
    return np.asarray(sums.toarray() if scipy.sparse.issparse(sums) else sums)


def class_residuals(dictionary: Dictionary, queries: Queries, codes: Codes) -> Floats:
    """Return the (n_queries, n_classes) residuals ‖z − Ψᵢsᵢ‖².

    Parameters
    ----------
    dictionary
        The atoms Ψ.
    queries
        The queries z, already in the dictionary's coordinates.
    codes : (n_queries, n_atoms)
        The codes s, dense or sparse.
    """
    atoms, features = dictionary.atoms, queries.features
    if isinstance(codes, np.ndarray):
        columns = [
            squared_norms(features - codes[:, part] @ atoms[part]) for part in dictionary.classes
        ]
        return np.column_stack(columns) + queries.outside
    from crdask.solvers import residuals

    return residuals.class_residuals(atoms, dictionary.bounds, features, codes) + queries.outside


def sparsity_concentration(magnitude_scores: Floats) -> Floats:
    """Return each query's sparsity concentration index, (K·maxᵢ‖sᵢ‖₁/‖s‖₁ − 1)/(K − 1).

    `magnitude_scores` are the (n_queries, K) scores of `rule=magnitude`. The index is 1 for a code
    within one class, and 0 for one that is spread evenly or is empty.
    """
    n_classes = magnitude_scores.shape[1]
    largest_share = 1 - magnitude_scores.min(axis=1)
    return np.asarray(np.clip((n_classes * largest_share - 1) / (n_classes - 1), 0, 1))


def apply_rule(
    rule: Rule, codes: Codes, bounds: Ints, get_residuals: Callable[[], Floats]
) -> Floats:
    """Return the (n_queries, n_classes) scores of some codes.

    Parameters
    ----------
    rule
        `residual` gives r = ‖z − Ψᵢsᵢ‖², `regularised` r/(r + ‖sᵢ‖²), `magnitude` 1 − ‖sᵢ‖₁/‖s‖₁,
        and `sum` 1 − Σsᵢ.
    codes : (n_queries, n_atoms)
        The codes s, dense or sparse.
    bounds : (n_classes + 1,)
        Where each class's atoms start and end.
    get_residuals
        Computes r. It is called only if the rule needs it.
    """
    if rule == "sum":
        return 1 - class_sums(codes, bounds)
    if rule == "magnitude":
        magnitudes = class_sums(abs(codes), bounds)
        return 1 - safe_divide(magnitudes, magnitudes.sum(axis=1, keepdims=True))
    residuals = get_residuals()
    if rule == "residual":
        return residuals
    # r/(r + ‖sᵢ‖²) ranks as r/‖sᵢ‖² does, and stays bounded when a class's code is zero.
    return safe_divide(residuals, residuals + class_sums(codes * codes, bounds))


def code_attributions(rule: Rule, codes: Floats, get_products: Callable[[], Floats]) -> Floats:
    """Return the attribution of each coefficient, in the shape of `codes`.

    Parameters
    ----------
    rule
        `sum` gives sⱼ, `magnitude` |sⱼ|, and the other rules sⱼ⟨ψⱼ, z⟩.
    codes : (n_queries, n_atoms)
        The dense coefficients of all atoms, or of some.
    get_products
        Computes ⟨ψⱼ, z⟩ for the same atoms. It is called only if the rule needs it.
    """
    if rule == "sum":
        return codes
    if rule == "magnitude":
        return np.abs(codes)
    return codes * get_products()


def on_feature_scale(scores: Floats, queries: Queries, full: Queries) -> Floats:
    """Return residuals of full samples, rescaled as if each sample were as long as its features.

    Parameters
    ----------
    scores : (n_queries, n_classes)
        The residuals of the full samples.
    queries
        The samples after projection.
    full
        The same samples before projection.
    """
    return scores * safe_divide(queries.energy, full.energy)[:, None]


@dataclass(frozen=True, eq=False)
class LinearCoder:
    """The coder s = Mᵀz.

    Attributes
    ----------
    lens
        The `Dictionary.lens` of the space that M acts in.
    matrix : (n_features, n_atoms)
        The matrix M.
    """

    lens: QueryTransform
    matrix: Floats

    def __call__(self, queries: Queries) -> Floats:
        """Return the (n_queries, n_atoms) codes of the `queries`."""
        return self.lens(queries).features @ self.matrix


@dataclass(frozen=True, eq=False)
class CodeScorer:
    """A scorer that finds each query's code and applies a rule to it.

    Attributes
    ----------
    coder
        Finds the codes.
    dictionary
        The atoms against which residuals are measured.
    rule
        How a code becomes scores. See `apply_rule`.
    on_full
        Whether `dictionary` holds the samples before projection, whose residuals are rescaled.
    """

    coder: Coder
    dictionary: Dictionary
    rule: Rule
    on_full: bool = False

    def __call__(self, queries: Queries) -> Floats:
        """Return the (n_queries, n_classes) scores of the `queries`."""
        codes = self.coder(queries)

        def get_residuals() -> Floats:
            mapped = self.dictionary.lens(queries)
            residuals = class_residuals(self.dictionary, mapped, codes)
            return on_feature_scale(residuals, queries, mapped) if self.on_full else residuals

        scored = self.dictionary.times_masses(codes) if self.rule == "sum" else codes
        return apply_rule(self.rule, scored, self.dictionary.bounds, get_residuals)


class Coding(Representation):
    """A method defined by its code. A subclass need only supply `coder`.

    Attributes
    ----------
    rule
        How a code becomes a class's score: `residual` is r = ‖z − Ψᵢsᵢ‖², `regularised` is
        r/(r + ‖sᵢ‖²), `magnitude` is 1 − ‖sᵢ‖₁/‖s‖₁, and `sum` is 1 − Σsᵢ.
    """

    approach: ClassVar[Approach] = "collaborative"

    rule: Rule = "residual"

    @property
    def needs_atoms(self) -> bool:
        """True also for `rule=magnitude`, which is not linear in the code."""
        return super().needs_atoms or self.rule == "magnitude"

    @property
    def uses_classes(self) -> bool:
        """Whether the code itself depends on the labels."""
        by_class = ("within", "covariance", "confidence")
        return any(value in by_class for _, value in self if isinstance(value, str))

    def coder(self, space: Dictionary) -> Coder:
        """Return a picklable function from queries to their (n_queries, n_atoms) codes.

        `space` is the dictionary under the method's weights and kernel. The function receives the
        caller's queries, which `space.lens` maps into the same coordinates.
        """
        raise NotImplementedError

    def fit(self, dictionary: Dictionary) -> Scorer:
        """Return a scorer that applies the rule to the codes. See `Method.fit`."""
        space = self.space(dictionary)
        residual_space = dictionary.before_projection() if self.needs_full else space
        return CodeScorer(self.coder(space), residual_space, self.rule, self.needs_full)

    @property
    def has_attributions(self) -> bool:
        """True, since they are read from the code."""
        return True

    def fit_attributor(self, dictionary: Dictionary) -> Attributor:
        """Return the attributor of the method's code. See `Method.fit_attributor`."""
        space = self.space(dictionary)
        coder = self.coder(space)
        if isinstance(coder, LinearCoder):  # its coefficients can be found for one class alone
            attribute = partial(self._attribute_class, coder, space)
            return class_by_class(space, lambda part: partial(attribute, part))
        return for_all_classes(partial(self._attribute_all, coder, space))

    def _attribute_class(
        self, coder: LinearCoder, space: Dictionary, part: slice, queries: Queries, rows: Ints
    ) -> Floats:
        """Return the attributions of the atoms in `part`, for the queries in `rows`."""
        codes = coder.lens(queries).features[rows] @ coder.matrix[:, part]
        return code_attributions(
            self.rule, codes, lambda: space.lens(queries).features[rows] @ space.atoms[part].T
        )

    def _attribute_all(self, coder: Coder, space: Dictionary, queries: Queries) -> Floats:
        """Return the attributions of all atoms, for all queries."""

        def get_products() -> Floats:
            features = space.lens(queries).features
            return queries.shared((space, "products"), lambda: features @ space.atoms.T)

        codes = coder(queries)
        dense = codes if isinstance(codes, np.ndarray) else codes.toarray()
        return code_attributions(self.rule, dense, get_products)


class SpanCoding(Coding):
    """A method whose code is the same in any orthonormal coordinates of the atoms' span."""

    def space(self, dictionary: Dictionary) -> Dictionary:
        """Return the space with no more coordinates than atoms. See `Representation.space`."""
        return in_own_span(super().space(dictionary))
