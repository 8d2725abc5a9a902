"""Least squares and ridge codes, with sample weights that may adapt to the query."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import scipy
from pydantic import PositiveFloat, model_validator

from crdask import thresholds
from crdask.arrays import Floats, Ints, batches
from crdask.methods.base import Scorer, Shape
from crdask.methods.coding import (
    Coder,
    LinearCoder,
    Rule,
    SpanCoding,
    apply_rule,
)
from crdask.methods.dictionary import Dictionary, Queries, QueryTransform
from crdask.methods.families.reweighted import AdaptiveCoder
from crdask.methods.families.subspace import SubspaceDistance, Subspaces
from crdask.methods.kernels import (
    LINEAR,
    Kernel,
    Products,
    class_grams,
    coordinates,
    count_landmarks,
    landmark_span,
    upper_gram,
)
from crdask.methods.linalg.cholesky import Factor, well_conditioned
from crdask.methods.weights import Given, SampleWeights, penalty_matrix

MAX_BLOCK_CELLS = 2**22  # of the atoms' coordinates, in a regression on named landmarks


def solve_moment(space: Dictionary, eps: float, right: Floats) -> Floats:
    """(ΨΨᵀ + eps·I)⁻¹·right, for columns in the dictionary's span."""
    if well_conditioned(LINEAR.trace(space.atoms), eps):
        return Factor.of(space.moment().copy(), eps).solve(right)
    axes = space.axes(eps)
    return (axes.vectors / (axes.values + eps)) @ (axes.vectors.T @ right)


@dataclass(frozen=True, eq=False)
class RidgeResiduals:
    """Ridge residuals at a cost per query that does not grow with the number of atoms.

    With M = (ΨΨᵀ + eps·I)⁻¹ and ΨᵢΨᵢᵀ = BᵢLᵢBᵢᵀ, the residual ‖z − ΨᵢΨᵢᵀMz‖² is the distance to
    the class's span plus ‖(Bᵢ − MBᵢLᵢ)ᵀz‖². `within` gives that second term.
    """

    to_span: SubspaceDistance
    within: Callable[[Floats], Floats]

    @classmethod
    def fitted(cls, space: Dictionary, eps: float) -> "RidgeResiduals":
        from crdask.solvers.products import squared_lengths

        subspaces = Subspaces.linear(space, eps=eps)
        bases = np.hstack([axes.vectors for axes in subspaces.axes])
        values = np.concatenate([axes.values for axes in subspaces.axes])
        edges = np.cumsum([0, *(len(axes.values) for axes in subspaces.axes)])
        whole = space.axes(eps)
        # Applying M factor by factor keeps its large entries from meeting the large values.
        within = (whole.vectors.T @ bases) * values / (whole.values + eps)[:, None]
        return cls(subspaces.distance(), squared_lengths(bases - whole.vectors @ within, edges))

    def __call__(self, queries: Queries) -> Floats:
        return self.to_span(queries) + self.within(self.to_span.subspaces.lens(queries).features)


@dataclass(frozen=True, eq=False)
class SumScorer:
    """1 − Σsᵢ for a linear code, which is itself linear: `matrix` is (n_features, n_classes)."""

    lens: QueryTransform
    matrix: Floats

    def __call__(self, queries: Queries) -> Floats:
        return 1 - self.lens(queries).features @ self.matrix


@dataclass(frozen=True, eq=False)
class KernelRidge:
    """s = (K + eps·I)⁻¹k(z), scored by k(z,z) − 2sᵢᵀkᵢ(z) + sᵢᵀKᵢᵢsᵢ."""

    products: Products
    inverse: Floats
    class_grams: list[Floats]
    bounds: Ints
    rule: Rule

    def __call__(self, queries: Queries) -> Floats:
        seen = self.products(queries)
        codes = queries.shared(id(self.inverse), lambda: seen.features @ self.inverse)

        def residuals() -> Floats:
            cuts = self.bounds[1:-1]
            parts = np.split(codes, cuts, axis=1), np.split(seen.features, cuts, axis=1)
            columns = [
                np.einsum("ij,ij->i", code, code @ gram - 2 * products)
                for code, products, gram in zip(*parts, self.class_grams, strict=True)
            ]
            return np.asarray(np.maximum(seen.energy[:, None] + np.column_stack(columns), 0))

        return apply_rule(self.rule, codes, self.bounds, residuals)


def fit_linear(space: Dictionary, eps: float, rule: Rule) -> Scorer:
    if rule == "sum":
        sums = np.column_stack([space.total(part) for part in space.classes])
        return SumScorer(space.lens, solve_moment(space, eps, sums))
    return RidgeResiduals.fitted(space, eps)


def fit_sums_in_blocks(space: Dictionary, kernel: Kernel, count: int, eps: float) -> SumScorer:
    """Regress the labels on `count` landmarks, in memory that does not grow with the atoms."""
    landmarks, lens = landmark_span(space, kernel, count)
    moment = eps * np.eye(lens.basis.shape[1])
    sums = np.zeros((len(moment), len(space.classes)))
    for label, own in enumerate(space.atoms[part] for part in space.classes):
        for block in batches(len(own), MAX_BLOCK_CELLS // count):
            rows = coordinates(own[block], kernel, landmarks, lens.basis)
            moment += rows.T @ rows
            sums[:, label] += rows.sum(axis=0)
    return SumScorer(lens, np.linalg.solve(moment, sums))


class LeastSquares(SpanCoding):
    """The least-squares code s = Ψ⁺z."""

    name: ClassVar[str] = "ls"
    linear: ClassVar[bool] = True

    def coder(self, space: Dictionary) -> Coder:
        axes = space.axes()
        left = space.atoms @ (axes.vectors / axes.values)
        return LinearCoder(space.lens, axes.vectors @ left.T)

    def fit(self, dictionary: Dictionary) -> Scorer:
        if self.rule == "residual" and not self.needs_full:
            space = self.space(dictionary)
            # The classes' shares lose digits as the square of the condition number.
            if space.axes().resolves():
                return RidgeResiduals.fitted(space, 0.0)
        return super().fit(dictionary)


class Ridge(SpanCoding):
    """Minimise ‖z − Ψs‖² + eps‖Γs‖² (CRC-RLS).

    `tikhonov` is Γ. With `adaptive` = κ, atom j's penalty is multiplied by 1 + κ‖z − ψⱼ‖².
    """

    name: ClassVar[str] = "ridge"
    linear: ClassVar[bool] = True

    eps: PositiveFloat = 0.001
    tikhonov: SampleWeights | None = None
    adaptive: PositiveFloat | None = None

    @model_validator(mode="after")
    def _refuse_unusable_weights(self) -> Self:
        if isinstance(self.tikhonov, Given) and self.adaptive and not self._penalises_singly:
            raise ValueError("adaptive needs a diagonal tikhonov with no zero on it")
        return self

    @property
    def needs_atoms(self) -> bool:
        return super().needs_atoms or bool(self.tikhonov or self.adaptive)

    @property
    def _penalises_singly(self) -> bool:
        """Whether ΓᵀΓ is a positive diagonal, which only rescales the atoms."""
        given = self.tikhonov
        return not isinstance(given, Given) or (given.values.ndim == 1 and bool(given.values.all()))

    @property
    def _skips_codes(self) -> bool:
        plain = not self.adaptive and not self.needs_full and self._penalises_singly
        return plain and (self.rule == "residual" or (self.rule == "sum" and not self.tikhonov))

    def _fits_in_blocks(self, n_atoms: int) -> bool:
        """Whether the fit needs only sums of coordinates that are too many to keep at once."""
        count = min(self.landmarks or n_atoms, n_atoms)
        by_sums = self._skips_codes and self.rule == "sum"
        return by_sums and count < n_atoms and count * n_atoms > MAX_BLOCK_CELLS

    def width(self, shape: Shape) -> int:
        if not self._skips_codes:
            return shape.n_atoms
        depth = count_landmarks(shape.n_atoms, self.landmarks) if self.kernel else shape.n_features
        return depth if self.rule == "sum" else sum(min(n, depth) for n in shape.class_sizes)

    def footprint(self, shape: Shape) -> int:
        """A factor with its inverse; for whole codes, also the inverse of one fold."""
        side = min(shape.n_atoms, shape.n_features)
        if self.kernel:
            side = count_landmarks(shape.n_atoms, self.landmarks)
        if self._fits_in_blocks(shape.n_atoms):
            return 2 * side**2 + MAX_BLOCK_CELLS
        return max(super().footprint(shape), (2 if self.rule == "sum" else 4) * side**2)

    def fit(self, dictionary: Dictionary) -> Scorer:
        if self._suits_gram(self.weighted(dictionary)):
            return self._fit_on_gram(self.weighted(dictionary))
        if not self._skips_codes:
            return super().fit(dictionary)
        if self.landmarks and self._fits_in_blocks(len(dictionary.atoms)):
            weighted = self.weighted(dictionary)
            return fit_sums_in_blocks(weighted, self.fit_kernel(weighted), self.landmarks, self.eps)
        space = self.space(dictionary)
        if self.tikhonov:
            space = self._rescaled(space)[0]
        return fit_linear(space, self.eps, self.rule)

    def coder(self, space: Dictionary) -> Coder:
        penalty = self.eps * penalty_matrix(space, self.tikhonov, self.eps)
        if self.adaptive:
            return AdaptiveCoder(space, penalty, self.adaptive)
        if not self._penalises_singly:
            normal = space.atoms @ space.atoms.T + (
                np.diag(penalty) if penalty.ndim == 1 else penalty
            )
            return LinearCoder(space.lens, (scipy.linalg.pinvh(normal) @ space.atoms).T)
        rescaled, lengths = self._rescaled(space) if self.tikhonov else (space, np.ones(1))
        axes = rescaled.axes(self.eps)
        left = rescaled.atoms @ (axes.vectors / (axes.values + self.eps))
        return LinearCoder(space.lens, axes.vectors @ left.T / lengths)

    def _rescaled(self, space: Dictionary) -> tuple[Dictionary, Floats]:
        """Atoms divided by Γ's diagonal, which makes the penalty plain; and that diagonal."""
        lengths = np.sqrt(penalty_matrix(space, self.tikhonov, self.eps))
        return replace(space, atoms=space.atoms / lengths[:, None]), lengths

    def _suits_gram(self, space: Dictionary) -> bool:
        """Whether every atom is a landmark or, with no kernel, atoms are fewer than features."""
        if self.tikhonov or self.adaptive or self.needs_full:
            return False
        if self.kernel:
            return count_landmarks(len(space.atoms), self.landmarks) == len(space.atoms)
        atoms = space.whole.atoms
        few = len(atoms) <= min(atoms.shape[1], thresholds.MAX_EXACT_ATOMS)
        return few and well_conditioned(LINEAR.trace(atoms), self.eps)

    def _fit_on_gram(self, space: Dictionary) -> Scorer:
        kernel, eps = self.fit_kernel(space), self.eps
        fold = space.fold if well_conditioned(kernel.trace(space.whole.atoms), eps) else None
        whole = fold.whole if fold else space
        products = Products.of(whole, kernel)
        factor = whole.shared((kernel, eps), lambda: Factor.of(upper_gram(whole, kernel), eps))
        if self.rule == "sum":
            members = whole.by_sample(np.eye(len(whole.classes))[whole.labels].T).T
            sums = whole.shared((factor, "sums"), lambda: factor.solve(members))
            return SumScorer(products, factor.solution_without(fold.left, sums) if fold else sums)
        inverse = space.shared(
            factor, lambda: factor.inverse_without(fold.left) if fold else factor.inverse
        )
        return KernelRidge(products, inverse, class_grams(whole, kernel), whole.bounds, self.rule)
