"""Least squares and ridge codes, with sample weights that may adapt to the query."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
import scipy
from pydantic import PositiveFloat, model_validator

from crdask import thresholds
from crdask.arrays import Bools, Floats, Ints, batches, check_width
from crdask.methods.attribution import Attributor, class_by_class
from crdask.methods.base import Scorer, Shape
from crdask.methods.coding import (
    Coder,
    LinearCoder,
    Rule,
    SpanCoding,
    apply_rule,
    code_attributions,
)
from crdask.methods.dictionary import Dictionary, Queries, QueryTransform
from crdask.methods.families.reweighted import AdaptiveCoder
from crdask.methods.families.subspace import SubspaceDistance, Subspaces
from crdask.methods.kernels import (
    LINEAR,
    Kernel,
    KernelValues,
    class_grams,
    count_landmarks,
    kernel_coordinates,
    landmark_span,
    upper_gram,
)
from crdask.methods.linalg.cholesky import Factor, well_conditioned
from crdask.methods.weights import Given, SampleWeights, penalty_matrix, weighted_acronym

# A regression on a requested number of landmarks holds at most this many of the atoms' coordinates.
MAX_BLOCK_CELLS = 2**22


@dataclass(eq=False)
class RidgeResiduals:
    """A scorer of ridge residuals, at a cost per query that does not grow with the atoms.

    With M = (ΨΨᵀ + eps·I)⁻¹ and ΨᵢΨᵢᵀ = BᵢLᵢBᵢᵀ, the residual ‖z − ΨᵢΨᵢᵀMz‖² is the squared
    distance to the class's span plus ‖(Bᵢ − MBᵢLᵢ)ᵀz‖².

    Attributes
    ----------
    to_span
        Gives the first term, from queries.
    operators : (n_features, n_axes)
        The matrices Bᵢ − MBᵢLᵢ side by side, which give the second term.
    sizes
        The number of columns of each of those matrices.
    """

    to_span: SubspaceDistance
    operators: Floats
    sizes: list[int]

    @classmethod
    def fitted(cls, space: Dictionary, eps: float) -> "RidgeResiduals":
        """Return the scorer for the atoms of `space` and the penalty `eps`, which may be 0."""
        subspaces = Subspaces.linear(space, eps=eps)
        bases = np.hstack([axes.vectors for axes in subspaces.axes])
        values = np.concatenate([axes.values for axes in subspaces.axes])
        overall = space.axes(eps)
        # Applying M factor by factor keeps its large entries from meeting the large values.
        shrunk = (overall.vectors.T @ bases) * values / (overall.values + eps)[:, None]
        sizes = [len(axes.values) for axes in subspaces.axes]
        return cls(subspaces.distance(), bases - overall.vectors @ shrunk, sizes)

    def __post_init__(self) -> None:
        from crdask.solvers.products import squared_lengths

        if min(self.sizes) < 0:  # the kernels trust them
            raise ValueError("the sizes of the operators must not be negative")
        bounds = np.cumsum([0, *self.sizes])
        check_width(self.operators, bounds[-1])
        self._within_span = squared_lengths(self.operators, bounds)

    def __call__(self, queries: Queries) -> Floats:
        """Return the (n_queries, n_classes) residuals of the `queries`."""
        features = self.to_span.subspaces.lens(queries).features
        return self.to_span(queries) + self._within_span(features)


@dataclass(frozen=True, eq=False)
class SumScorer:
    """The scorer 1 − Σsᵢ for a linear code, which is itself linear in the query.

    Attributes
    ----------
    lens
        The map from the caller's queries to the features that `matrix` acts on.
    matrix : (n_features, n_classes)
        Gives each class's Σsᵢ.
    """

    lens: QueryTransform
    matrix: Floats

    def __call__(self, queries: Queries) -> Floats:
        """Return the (n_queries, n_classes) scores of the `queries`."""
        return 1 - self.lens(queries).features @ self.matrix


def _fit_sums(space: Dictionary, eps: float) -> SumScorer:
    """Regress the labels on the features, by applying (ΨΨᵀ + eps·I)⁻¹ to each class's sum."""
    sums = np.column_stack([space.total(part) for part in space.classes])
    if well_conditioned(LINEAR.trace(space.atoms), eps):
        return SumScorer(space.lens, Factor.of(space.moment().copy(), eps).solve(sums))
    axes = space.axes(eps)
    return SumScorer(space.lens, (axes.vectors / (axes.values + eps)) @ (axes.vectors.T @ sums))


def _fit_sums_in_blocks(
    space: Dictionary, kernel: Kernel, n_landmarks: int, eps: float
) -> SumScorer:
    """Regress the labels on the landmarks' span, in memory that does not grow with the atoms."""
    landmarks, lens = landmark_span(space, kernel, n_landmarks)
    moment = eps * np.eye(lens.basis.shape[1])
    sums = np.zeros((len(moment), len(space.classes)))
    for label, part in enumerate(space.classes):
        atoms = space.atoms[part]
        for block in batches(len(atoms), MAX_BLOCK_CELLS // n_landmarks):
            rows = kernel_coordinates(atoms[block], kernel, landmarks, lens.basis)
            moment += rows.T @ rows
            sums[:, label] += rows.sum(axis=0)
    # One small matrix then takes a query's kernel values straight to its sums.
    return SumScorer(lens.lens, lens.basis @ np.linalg.solve(moment, sums))


@dataclass(frozen=True, eq=False)
class KernelRidgeScorer:
    """The scorer of the code s = (K + eps·I)⁻¹k(z).

    A class's residual is k(z,z) − 2sᵢᵀkᵢ(z) + sᵢᵀKᵢᵢsᵢ.

    Attributes
    ----------
    kernel_values
        The map from a query to k(z).
    inverse : (n_atoms, n_atoms)
        The matrix (K + eps·I)⁻¹.
    class_grams
        Each class's Gram matrix Kᵢᵢ.
    bounds : (n_classes + 1,)
        Where each class's atoms start and end.
    rule
        How a code becomes scores.
    """

    kernel_values: KernelValues
    inverse: Floats
    class_grams: list[Floats]
    bounds: Ints
    rule: Rule

    def __call__(self, queries: Queries) -> Floats:
        """Return the (n_queries, n_classes) scores of the `queries`."""
        mapped = self.kernel_values(queries)
        codes = queries.shared(id(self.inverse), lambda: mapped.features @ self.inverse)

        def get_residuals() -> Floats:
            class_codes = np.split(codes, self.bounds[1:-1], axis=1)
            class_values = np.split(mapped.features, self.bounds[1:-1], axis=1)
            columns = [
                np.einsum("ij,ij->i", code, code @ gram - 2 * values)
                for code, values, gram in zip(
                    class_codes, class_values, self.class_grams, strict=True
                )
            ]
            return np.asarray(np.maximum(mapped.energy[:, None] + np.column_stack(columns), 0))

        return apply_rule(self.rule, codes, self.bounds, get_residuals)


@dataclass(frozen=True, eq=False)
class _GramSystem:
    """The factored system K + eps·I over a dictionary's atoms, which its folds share.

    Attributes
    ----------
    whole
        The dictionary whose Gram matrix K is.
    kernel
        The kernel that gives K.
    factor
        The Cholesky factor of the system.
    left_out : (n_atoms,)
        The atoms of `whole` that the fit must do without, if it is that of a fold.
    """

    whole: Dictionary
    kernel: Kernel
    factor: Factor
    left_out: Bools | None

    @classmethod
    def of(cls, space: Dictionary, kernel: Kernel, eps: float) -> "_GramSystem":
        """Return the system of `space`. A fold uses that of its whole, if it is stable enough."""
        fold = space.fold if well_conditioned(kernel.trace(space.whole.atoms), eps) else None
        whole = fold.whole if fold else space
        factor = whole.shared((kernel, eps), lambda: Factor.of(upper_gram(whole, kernel), eps))
        return cls(whole, kernel, factor, fold.left_out if fold else None)

    @property
    def kernel_values(self) -> KernelValues:
        """The map from a query to k(z)."""
        return KernelValues.of(self.whole, self.kernel)

    def inverse(self) -> Floats:
        """Return (K + eps·I)⁻¹, with zeros for the atoms that are left out."""
        if self.left_out is None:
            return self.factor.inverse
        return self.factor.inverse_without(self.left_out)

    def label_regression(self) -> Floats:
        """Return the (n_atoms, n_classes) matrix that takes k(z) to each class's Σsᵢ."""
        whole, factor = self.whole, self.factor
        membership = whole.times_masses(np.eye(len(whole.classes))[whole.labels].T).T
        solution = whole.shared((factor, "sums"), lambda: factor.solve(membership))
        if self.left_out is None:
            return solution
        return factor.solution_without(self.left_out, solution)


class LeastSquares(SpanCoding):
    """Ordinary least squares (OLS), whose code is s = Ψ⁺z."""

    name: ClassVar[str] = "ls"
    acronym: ClassVar[str] = "OLS"
    linear: ClassVar[bool] = True

    @classmethod
    def _name_without_kernel(cls, options: Mapping[str, str]) -> str:
        if "omega" not in options:
            return cls.acronym
        return "WLS" if options["omega"] in ("variance", "within") else "GLS"

    def coder(self, space: Dictionary) -> Coder:
        """Return the linear coder of the pseudo-inverse. See `Coding.coder`."""
        axes = space.axes()
        axis_codes = space.atoms @ (axes.vectors / axes.values)
        return LinearCoder(space.lens, axes.vectors @ axis_codes.T)

    def fit(self, dictionary: Dictionary) -> Scorer:
        """Return a scorer that skips the codes, where that is accurate. See `Method.fit`."""
        if self.rule == "residual" and not self.needs_full:
            space = self.space(dictionary)
            # The classes' shares lose digits as the square of the condition number.
            if space.axes().resolves():
                return RidgeResiduals.fitted(space, 0.0)
        return super().fit(dictionary)


class Ridge(SpanCoding):
    """Ridge regression (CRC), which minimises ‖z − Ψs‖² + eps‖Γs‖².

    Attributes
    ----------
    eps
        The penalty on the squared code.
    tikhonov
        The weights Γ of the training samples: `confidence` learns them, and a file gives them.
    adaptive
        A number κ. The penalty of atom ψⱼ is then multiplied by 1 + κ‖z − ψⱼ‖².
    """

    name: ClassVar[str] = "ridge"
    acronym: ClassVar[str] = "CRC"
    linear: ClassVar[bool] = True

    eps: PositiveFloat = 0.001
    tikhonov: SampleWeights | None = None
    adaptive: PositiveFloat | None = None

    @model_validator(mode="after")
    def _refuse_unusable_weights(self) -> Self:
        if self.adaptive and not self._has_diagonal_penalty:
            raise ValueError("adaptive needs a diagonal tikhonov with no zero on it")
        return self

    @classmethod
    def _name_without_kernel(cls, options: Mapping[str, str]) -> str:
        return weighted_acronym(cls.acronym, options)

    @property
    def needs_atoms(self) -> bool:
        """True also if the atoms have weights of their own."""
        return super().needs_atoms or bool(self.tikhonov or self.adaptive)

    def width(self, shape: Shape) -> int:
        """Count the code, or the fewer numbers that replace it. See `Method.width`."""
        if not self._skips_codes:
            return shape.n_atoms
        n_coordinates = shape.n_features
        if self.kernel:
            n_coordinates = count_landmarks(shape.n_atoms, self.landmarks)
        if self.rule == "sum":
            return n_coordinates
        return sum(min(size, n_coordinates) for size in shape.class_sizes)

    def footprint(self, shape: Shape) -> int:
        """Count a factor and its inverse and, for whole codes, a fold's. See `Method.footprint`."""
        side = min(shape.n_atoms, shape.n_features)
        if self.kernel:
            side = count_landmarks(shape.n_atoms, self.landmarks)
        if self._fits_in_blocks(shape.n_atoms):
            return 2 * side**2 + MAX_BLOCK_CELLS
        n_matrices = 2 if self.rule == "sum" else 4
        return max(super().footprint(shape), n_matrices * side**2)

    def fit(self, dictionary: Dictionary) -> Scorer:
        """Return the cheapest scorer that the options and the shape allow. See `Method.fit`."""
        weighted = self.weighted(dictionary)
        if self._suits_gram(weighted):
            return self._fit_on_gram(weighted)
        if not self._skips_codes:
            return super().fit(dictionary)
        if self.landmarks and self._fits_in_blocks(len(dictionary.atoms)):
            kernel = self.fit_kernel(weighted)
            return _fit_sums_in_blocks(weighted, kernel, self.landmarks, self.eps)
        space = self.space(dictionary)
        if self.tikhonov:
            space, _ = self._rescaled(space)
        if self.rule == "sum":
            return _fit_sums(space, self.eps)
        return RidgeResiduals.fitted(space, self.eps)

    def learned(self, scorer: Scorer) -> object:
        """Fold the atoms of a linear regression into its matrix. See `Method.learned`.

        A query then takes one product for each class, and not one for each atom.
        """
        if isinstance(scorer, SumScorer) and isinstance(scorer.lens, KernelValues):
            landmarks = scorer.lens.landmarks
            if scorer.lens.kernel.name == "linear":
                return SumScorer(landmarks.lens, landmarks.points.T @ scorer.matrix)
        return scorer

    def fit_attributor(self, dictionary: Dictionary) -> Attributor:
        """Find the codes from the Gram matrix where `fit` does. See `Method.fit_attributor`."""
        weighted = self.weighted(dictionary)
        if not self._suits_gram(weighted):
            return super().fit_attributor(dictionary)
        system = _GramSystem.of(weighted, self.fit_kernel(weighted), self.eps)
        kernel_values = system.kernel_values
        inverse = system.inverse()

        def attribute(part: slice, queries: Queries, rows: Ints) -> Floats:
            values = kernel_values(queries).features[rows]
            return code_attributions(self.rule, values @ inverse[:, part], lambda: values[:, part])

        return class_by_class(dictionary, lambda part: partial(attribute, part))

    def coder(self, space: Dictionary) -> Coder:
        """Return a coder that is linear unless the penalty is `adaptive`. See `Coding.coder`."""
        penalty = self.eps * penalty_matrix(space, self.tikhonov, self.eps)
        if self.adaptive:
            return AdaptiveCoder(space, penalty, self.adaptive)
        if not self._has_diagonal_penalty:
            full_penalty = np.diag(penalty) if penalty.ndim == 1 else penalty
            normal = space.atoms @ space.atoms.T + full_penalty
            return LinearCoder(space.lens, (scipy.linalg.pinvh(normal) @ space.atoms).T)
        rescaled, diagonal = self._rescaled(space) if self.tikhonov else (space, np.ones(1))
        axes = rescaled.axes(self.eps)
        axis_codes = rescaled.atoms @ (axes.vectors / (axes.values + self.eps))
        return LinearCoder(space.lens, axes.vectors @ axis_codes.T / diagonal)

    @property
    def _has_diagonal_penalty(self) -> bool:
        """Whether ΓᵀΓ is a positive diagonal, which only rescales the atoms."""
        if not isinstance(self.tikhonov, Given):
            return True
        return self.tikhonov.values.ndim == 1 and bool(self.tikhonov.values.all())

    @property
    def _skips_codes(self) -> bool:
        """Whether the scores can be found without the code's n_atoms coefficients."""
        if self.adaptive or self.needs_full or not self._has_diagonal_penalty:
            return False
        return self.rule == "residual" or (self.rule == "sum" and not self.tikhonov)

    def _fits_in_blocks(self, n_atoms: int) -> bool:
        """Return whether the fit needs only sums of coordinates that are too many to hold."""
        n_landmarks = min(self.landmarks or n_atoms, n_atoms)
        by_sums = self._skips_codes and self.rule == "sum"
        return by_sums and n_landmarks < n_atoms and n_landmarks * n_atoms > MAX_BLOCK_CELLS

    def _rescaled(self, space: Dictionary) -> tuple[Dictionary, Floats]:
        """Return the atoms over Γ's diagonal, whose penalty is then plain, and that diagonal."""
        diagonal = np.sqrt(penalty_matrix(space, self.tikhonov, self.eps))
        return replace(space, atoms=space.atoms / diagonal[:, None]), diagonal

    def _suits_gram(self, space: Dictionary) -> bool:
        """Return whether to solve with the atoms' Gram matrix.

        With a kernel, that needs every atom to be a landmark. With none, it needs no more atoms
        than features, and a stable inverse.
        """
        if self.tikhonov or self.adaptive or self.needs_full:
            return False
        if self.kernel:
            return count_landmarks(len(space.atoms), self.landmarks) == len(space.atoms)
        atoms = space.whole.atoms
        few = len(atoms) <= min(atoms.shape[1], thresholds.MAX_EXACT_ATOMS)
        return few and well_conditioned(LINEAR.trace(atoms), self.eps)

    def _fit_on_gram(self, space: Dictionary) -> Scorer:
        system = _GramSystem.of(space, self.fit_kernel(space), self.eps)
        if self.rule == "sum":
            return SumScorer(system.kernel_values, system.label_regression())
        # Candidates that differ only in their rule share the inverse, and through it their codes.
        inverse = space.shared(system.factor, system.inverse)
        grams = class_grams(system.whole, system.kernel)
        return KernelRidgeScorer(
            system.kernel_values, inverse, grams, system.whole.bounds, self.rule
        )
