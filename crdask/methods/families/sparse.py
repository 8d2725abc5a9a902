"""Sparse codes: the lasso, the elastic net, robust SRC, the group lasso and OMP."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Protocol, Self, cast

import numpy as np
import scipy
from pydantic import PositiveFloat, PositiveInt, model_validator

from crdask.arrays import Floats
from crdask.methods.base import Scorer, Shape
from crdask.methods.coding import (
    Coder,
    Codes,
    CodeScorer,
    Coding,
    Rule,
    SpanCoding,
    apply_rule,
    class_residuals,
)
from crdask.methods.dictionary import Dictionary, Queries, QueryTransform
from crdask.methods.kernels import in_own_span
from crdask.methods.weights import Given, SampleWeights, l1_costs, penalty_matrix, penalty_root


class Solver(Protocol):
    def solve(self, queries: Floats, levels: Sequence[Any], /) -> Sequence[Codes]: ...


@dataclass(frozen=True, eq=False)
class RegularisationPath:
    """One solver and every level asked of it, so that one pass serves all those candidates.

    padding : zeros appended to each query, where the atoms have been given extra coordinates.
    """

    lens: QueryTransform
    solver: Solver
    padding: int = 0
    levels: set[float] = field(default_factory=set)

    def solve(self, queries: Queries) -> dict[float, Codes]:
        features = np.pad(self.lens(queries).features, [(0, 0), (0, self.padding)])
        levels = sorted(self.levels)
        return dict(zip(levels, self.solver.solve(features, levels), strict=True))


@dataclass(frozen=True, eq=False)
class PathCoder:
    """The codes at one level of a path, each atom's coefficient multiplied by its `factors`."""

    path: RegularisationPath
    level: float
    factors: Floats | None = None

    def __call__(self, queries: Queries) -> Codes:
        codes = queries.shared(self.path, lambda: self.path.solve(queries))[self.level]
        if self.factors is None:
            return codes
        return scipy.sparse.csr_array(codes @ scipy.sparse.diags_array(self.factors))


def join_path(
    space: Dictionary, key: Hashable, level: float, build: Callable[[], RegularisationPath]
) -> RegularisationPath:
    path = space.shared(key, build)
    path.levels.add(level)
    return path


class SparseCoding(Coding):
    def width(self, shape: Shape) -> int:
        return shape.n_features

    def space(self, dictionary: Dictionary) -> Dictionary:
        space = super().space(dictionary)
        return in_own_span(space) if space.atoms.shape[1] > 2 * len(space.atoms) else space


class LassoMethod(SparseCoding):
    """Minimise ‖z − Ψs‖² + eps‖Λ|s|‖₁ (SRC). `l1_weights` is Λ."""

    name: ClassVar[str] = "lasso"

    eps: PositiveFloat = 0.02
    l1_weights: Given | None = None

    @model_validator(mode="after")
    def _refuse_free_coefficients(self) -> Self:
        if self.l1_weights is not None:
            values = np.atleast_2d(self.l1_weights.values)
            if (values < 0).any() or not values.any(axis=0).all():
                raise ValueError("l1_weights must be non-negative, with a weight for every sample")
        return self

    def fit(self, dictionary: Dictionary) -> Scorer:
        """A fold keeps the whole's solver, with its own atoms masked, unless it learns a space."""
        fold = dictionary.fold
        if fold is None or self.omega or self.landmarks or isinstance(self, ElasticNet):
            return super().fit(dictionary)
        from crdask.solvers import lasso

        space = self.space(fold.whole)
        whole = cast(PathCoder, self.coder(space))

        def build() -> RegularisationPath:
            return RegularisationPath(
                space.lens, cast(lasso.Lasso, whole.path.solver).without(fold.left)
            )

        path = join_path(dictionary, whole.path, self.eps, build)
        return CodeScorer(replace(whole, path=path), space, self.rule)

    def coder(self, space: Dictionary) -> Coder:
        return self._weighted_coder(space, None, np.zeros(len(space.atoms)), 1.0)

    def _weighted_coder(self, space: Dictionary, key: Hashable, l2: Floats, gain: float) -> Coder:
        """Solve for Λs, on which the L1 penalty is the plain one. `l2` is ΓᵀΓ or its diagonal."""
        from crdask.solvers import lasso

        costs = l1_costs(space, self.l1_weights)

        def build() -> RegularisationPath:
            if l2.ndim == 1:
                return RegularisationPath(
                    space.lens, lasso.Lasso(space.atoms / costs[:, None], l2 / costs**2)
                )
            # A full penalty is a least-squares term on extra coordinates where the query is 0.
            atoms = np.hstack([space.atoms, penalty_root(l2)]) / costs[:, None]
            return RegularisationPath(space.lens, lasso.Lasso(atoms), padding=len(l2))

        path = join_path(space, ("lasso", self.l1_weights, key), self.eps, build)
        return PathCoder(path, self.eps, gain / costs if self.l1_weights or gain != 1 else None)


class ElasticNet(LassoMethod):
    """Minimise ‖z − Ψs‖² + eps‖Λ|s|‖₁ + l2‖Γs‖²; `compensated` multiplies s by 1 + l2."""

    name: ClassVar[str] = "enet"

    l2: PositiveFloat = 0.01
    tikhonov: SampleWeights | None = None
    compensated: bool = False

    def coder(self, space: Dictionary) -> Coder:
        penalty = self.l2 * penalty_matrix(space, self.tikhonov, self.l2)
        gain = 1 + self.l2 if self.compensated else 1.0
        return self._weighted_coder(space, (self.l2, self.tikhonov), penalty, gain)


@dataclass(frozen=True, eq=False)
class RobustCoder:
    """Codes over [Ψ, I]; calling it drops the part on I."""

    both: PathCoder
    n_atoms: int

    def __call__(self, queries: Queries) -> Codes:
        return self.both(queries)[:, : self.n_atoms]


@dataclass(frozen=True, eq=False)
class RobustScorer:
    coder: RobustCoder
    space: Dictionary
    rule: Rule

    def __call__(self, queries: Queries) -> Floats:
        codes = self.coder(queries)
        errors = scipy.sparse.csr_array(self.coder.both(queries))[:, self.coder.n_atoms :]
        cleaned = Queries.of(self.space.lens(queries).features - errors.toarray())
        return apply_rule(
            self.rule, codes, self.space.bounds, lambda: class_residuals(self.space, cleaned, codes)
        )


class RobustSRC(SparseCoding):
    """The lasso over [Ψ, I], scored by ‖z − e − Ψᵢsᵢ‖², for occluded or corrupted samples."""

    name: ClassVar[str] = "robust-src"
    by_column: ClassVar[bool] = True
    max_features: ClassVar[int] = 8192

    eps: PositiveFloat = 0.005
    kernel: None = None
    residual: Literal["features"] = "features"

    def unsupported_reason(self, shape: Shape) -> str | None:
        if shape.n_features > self.max_features:
            return (
                f"it adds an atom for each of {shape.n_features} features, past its limit of "
                f"{self.max_features}; use --resize or --projection pixels"
            )
        return super().unsupported_reason(shape)

    def space(self, dictionary: Dictionary) -> Dictionary:
        return self.weighted(dictionary)  # I must be that of the features themselves

    def coder(self, space: Dictionary) -> RobustCoder:
        from crdask.solvers import lasso

        def build() -> RegularisationPath:
            extended = np.vstack([space.atoms, np.eye(space.atoms.shape[1])])
            return RegularisationPath(space.lens, lasso.Lasso(extended))

        path = join_path(space, "robust", self.eps, build)
        return RobustCoder(PathCoder(path, self.eps), len(space.atoms))

    def fit(self, dictionary: Dictionary) -> Scorer:
        space = self.space(dictionary)
        return RobustScorer(self.coder(space), space, self.rule)


class GroupLassoMethod(SpanCoding):
    """Minimise ‖z − Ψs‖² + eps·Σᵢ‖sᵢ‖₂, with one group per class."""

    name: ClassVar[str] = "group-lasso"

    eps: PositiveFloat = 0.1

    @property
    def uses_classes(self) -> bool:
        return True

    def coder(self, space: Dictionary) -> Coder:
        from crdask.solvers.sparse_codes import group_lasso

        def build() -> RegularisationPath:
            return RegularisationPath(space.lens, group_lasso.GroupLasso(space.atoms, space.bounds))

        return PathCoder(join_path(space, "group", self.eps, build), self.eps)


class OMPMethod(SparseCoding):
    """Orthogonal matching pursuit, to at most `atoms` atoms."""

    name: ClassVar[str] = "omp"

    atoms: PositiveInt = 10

    def coder(self, space: Dictionary) -> Coder:
        from crdask.solvers.sparse_codes import omp

        path = join_path(
            space, "omp", self.atoms, lambda: RegularisationPath(space.lens, omp.OMP(space.atoms))
        )
        return PathCoder(path, self.atoms)
