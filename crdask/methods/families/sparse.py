"""Sparse codes: the lasso, the elastic net, robust SRC, the group lasso and OMP."""

from collections.abc import Callable, Hashable, Mapping, Sequence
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
from crdask.methods.weights import (
    Given,
    SampleWeights,
    l1_costs,
    penalty_matrix,
    penalty_root,
    weighted_acronym,
)


class PathSolver(Protocol):
    """A solver that finds the codes at several levels, such as values of eps, in one pass."""

    def solve(self, queries: Floats, levels: Sequence[Any], /) -> Sequence[Codes]:
        """Return the codes of the `queries` at each of the ascending `levels`."""


@dataclass(frozen=True, eq=False)
class RegularisationPath:
    """One solver and every level that candidates want from it, so that one pass serves them all.

    Attributes
    ----------
    lens
        The map from the caller's queries into the coordinates of the solver's atoms.
    solver
        Finds the codes.
    padding
        How many zeros to append to each query, if the atoms were given extra coordinates.
    levels
        The values of eps or, for OMP, the numbers of atoms. Each candidate adds its own.
    """

    lens: QueryTransform
    solver: PathSolver
    padding: int = 0
    levels: set[float] = field(default_factory=set)

    def solve(self, queries: Queries) -> dict[float, Codes]:
        """Return the codes of the `queries`, by level."""
        features = self.lens(queries).features
        if self.padding:
            features = np.pad(features, [(0, 0), (0, self.padding)])
        levels = sorted(self.levels)
        return dict(zip(levels, self.solver.solve(features, levels), strict=True))


@dataclass(frozen=True, eq=False)
class PathCoder:
    """The coder at one `level` of a `path`, which multiplies the codes by any `factors`."""

    path: RegularisationPath
    level: float
    factors: Floats | None = None

    def __call__(self, queries: Queries) -> Codes:
        """Return the (n_queries, n_atoms) codes of the `queries`."""
        codes = queries.shared(self.path, lambda: self.path.solve(queries))[self.level]
        if self.factors is None:
            return codes
        return scipy.sparse.csr_array(codes @ scipy.sparse.diags_array(self.factors))


def _join_path(
    space: Dictionary, key: Hashable, level: float, build: Callable[[], RegularisationPath]
) -> RegularisationPath:
    """Add a level to the path that candidates share under `key`, and return that path."""
    path = space.shared(key, build)
    path.levels.add(level)
    return path


class SparseCoding(Coding):
    """A method whose code uses few atoms, and is held as a sparse array."""

    def width(self, shape: Shape) -> int:
        """Count a coefficient for each feature, which is about the most. See `Method.width`."""
        return shape.n_features

    def space(self, dictionary: Dictionary) -> Dictionary:
        """Use the atoms' span if that over halves the coordinates. See `Representation.space`."""
        space = super().space(dictionary)
        return in_own_span(space) if space.atoms.shape[1] > 2 * len(space.atoms) else space

    def learned(self, scorer: Scorer) -> object:
        """Keep only the space, since a solver merely indexes its atoms. See `Method.learned`."""
        if isinstance(scorer, CodeScorer) and not scorer.on_full:
            return scorer.dictionary
        return scorer

    def scorer_of(self, learned: Dictionary) -> Scorer:
        """Set up the solver in the `learned` space. See `Method.scorer_of`."""
        return CodeScorer(self.coder(learned), learned, self.rule)


class LassoMethod(SparseCoding):
    """The lasso (SRC), whose sparse code minimises ‖z − Ψs‖² + eps‖Λ|s|‖₁.

    Attributes
    ----------
    eps
        The penalty on the code's absolute values. A larger one gives a sparser code.
    l1_weights
        A file of the weights Λ of the training samples.
    """

    name: ClassVar[str] = "lasso"
    acronym: ClassVar[str] = "SRC"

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
        """Return the scorer of the sparse code. See `Method.fit`.

        A fold reuses the solver of its whole, with the atoms that it lacks barred, unless the
        method learns its space from the atoms.
        """
        fold = dictionary.fold
        if fold is None or self.omega or self.landmarks or isinstance(self, ElasticNet):
            return super().fit(dictionary)
        from crdask.solvers import lasso

        space = self.space(fold.whole)
        whole_coder = cast(PathCoder, self.coder(space))

        def build() -> RegularisationPath:
            solver = cast(lasso.Lasso, whole_coder.path.solver)
            return RegularisationPath(space.lens, solver.without(fold.left_out))

        path = _join_path(dictionary, whole_coder.path, self.eps, build)
        return CodeScorer(replace(whole_coder, path=path), space, self.rule)

    def coder(self, space: Dictionary) -> Coder:
        """Return the coder at `eps` on the lasso's path. See `Coding.coder`."""
        return self._weighted_coder(space, key=None, l2=np.zeros(len(space.atoms)), gain=1.0)

    def _weighted_coder(self, space: Dictionary, key: Hashable, l2: Floats, gain: float) -> Coder:
        """Return a coder that solves for Λs, on which the L1 penalty is the plain one.

        `l2` is the matrix of a quadratic penalty or its diagonal, and `key` tells such penalties
        apart. The code is multiplied by `gain`.
        """
        from crdask.solvers import lasso

        costs = l1_costs(space, self.l1_weights)

        def build() -> RegularisationPath:
            if l2.ndim == 1:
                solver = lasso.Lasso(space.atoms / costs[:, None], l2 / costs**2)
                return RegularisationPath(space.lens, solver)
            # A full penalty is a least-squares term on extra coordinates where the query is 0.
            atoms = np.hstack([space.atoms, penalty_root(l2)]) / costs[:, None]
            return RegularisationPath(space.lens, lasso.Lasso(atoms), padding=len(l2))

        path = _join_path(space, ("lasso", self.l1_weights, key), self.eps, build)
        factors = gain / costs if self.l1_weights or gain != 1 else None
        return PathCoder(path, self.eps, factors)


class ElasticNet(LassoMethod):
    """The elastic net, which minimises ‖z − Ψs‖² + eps‖Λ|s|‖₁ + l2‖Γs‖².

    Attributes
    ----------
    l2
        The penalty on the squared code.
    tikhonov
        The weights Γ of the training samples: `confidence` learns them, and a file gives them.
    compensated
        Whether the code is multiplied by 1 + l2, which makes up for shrinking it twice.
    """

    name: ClassVar[str] = "enet"
    acronym: ClassVar[str] = "EN"

    l2: PositiveFloat = 0.01
    tikhonov: SampleWeights | None = None
    compensated: bool = False

    @classmethod
    def _name_without_kernel(cls, options: Mapping[str, str]) -> str:
        return weighted_acronym(cls.acronym, options)

    def coder(self, space: Dictionary) -> Coder:
        """Return the lasso's coder with the quadratic penalty added. See `Coding.coder`."""
        penalty = self.l2 * penalty_matrix(space, self.tikhonov, self.l2)
        gain = 1 + self.l2 if self.compensated else 1.0
        return self._weighted_coder(space, (self.l2, self.tikhonov), penalty, gain)


@dataclass(frozen=True, eq=False)
class RobustCoder:
    """The coder that splits a code over [Ψ, I] into the code s on Ψ and the error e on I."""

    extended: PathCoder
    n_atoms: int

    def __call__(self, queries: Queries) -> Codes:
        """Return the (n_queries, n_atoms) codes of the `queries`."""
        return self.extended(queries)[:, : self.n_atoms]

    def errors(self, queries: Queries) -> Floats:
        """Return the (n_queries, n_features) errors of the `queries`."""
        codes = scipy.sparse.csr_array(self.extended(queries))
        return np.asarray(codes[:, self.n_atoms :].toarray())


@dataclass(frozen=True, eq=False)
class RobustScorer:
    """The scorer of `RobustSRC`, which takes each query's error away before its residuals."""

    coder: RobustCoder
    space: Dictionary
    rule: Rule

    def __call__(self, queries: Queries) -> Floats:
        """Return the (n_queries, n_classes) scores of the `queries`."""
        codes = self.coder(queries)
        cleaned = Queries.of(self.space.lens(queries).features - self.coder.errors(queries))
        return apply_rule(
            self.rule, codes, self.space.bounds, lambda: class_residuals(self.space, cleaned, codes)
        )


class RobustSRC(SparseCoding):
    """Robust SRC, a lasso that allows a sparse error e for covered or corrupted features.

    The code is over the dictionary [Ψ, I], and the score is ‖z − e − Ψᵢsᵢ‖².

    Attributes
    ----------
    eps
        The penalty on the absolute values of the code and of the error.
    """

    name: ClassVar[str] = "robust-src"
    acronym: ClassVar[str] = "Robust SRC"
    by_column: ClassVar[bool] = True
    max_features: ClassVar[int] = 8192

    eps: PositiveFloat = 0.005
    kernel: None = None
    residual: Literal["features"] = "features"

    def unsupported_reason(self, shape: Shape) -> str | None:
        """Refuse more than `max_features` features. See `Method.unsupported_reason`."""
        if shape.n_features > self.max_features:
            return (
                f"it adds an atom for each of {shape.n_features} features, past its limit of "
                f"{self.max_features}; use --resize or --projection pixels"
            )
        return super().unsupported_reason(shape)

    def space(self, dictionary: Dictionary) -> Dictionary:
        """Return the weighted `dictionary` unrotated, since I must be that of the features."""
        return self.weighted(dictionary)

    def coder(self, space: Dictionary) -> RobustCoder:
        """Return the lasso's coder over the atoms and the identity. See `Coding.coder`."""
        from crdask.solvers.robust.robust_lasso import RobustLasso

        def build() -> RegularisationPath:
            return RegularisationPath(space.lens, RobustLasso(space.atoms))

        path = _join_path(space, "robust", self.eps, build)
        return RobustCoder(PathCoder(path, self.eps), len(space.atoms))

    def fit(self, dictionary: Dictionary) -> Scorer:
        """Return a scorer that leaves the error out of the residuals. See `Method.fit`."""
        space = self.space(dictionary)
        return RobustScorer(self.coder(space), space, self.rule)


class GroupLassoMethod(SpanCoding):
    """The group lasso, which uses few classes by minimising ‖z − Ψs‖² + eps·Σᵢ‖sᵢ‖₂.

    Attributes
    ----------
    eps
        The penalty on the length of each class's part of the code.
    """

    name: ClassVar[str] = "group-lasso"
    acronym: ClassVar[str] = "Group lasso"

    eps: PositiveFloat = 0.1

    @property
    def uses_classes(self) -> bool:
        """True, since the classes are the groups."""
        return True

    def coder(self, space: Dictionary) -> Coder:
        """Return the coder at `eps` on the group lasso's path. See `Coding.coder`."""
        from crdask.solvers.sparse_codes import group_lasso

        def build() -> RegularisationPath:
            return RegularisationPath(space.lens, group_lasso.GroupLasso(space.atoms, space.bounds))

        return PathCoder(_join_path(space, "group", self.eps, build), self.eps)


class OMPMethod(SparseCoding):
    """Orthogonal matching pursuit (OMP), which adds one atom to the code at a time.

    Attributes
    ----------
    atoms
        The most atoms that a code may use.
    """

    name: ClassVar[str] = "omp"
    acronym: ClassVar[str] = "OMP"

    atoms: PositiveInt = 10

    def coder(self, space: Dictionary) -> Coder:
        """Return the coder that stops the pursuit at `atoms` atoms. See `Coding.coder`."""
        from crdask.solvers.sparse_codes import omp

        def build() -> RegularisationPath:
            return RegularisationPath(space.lens, omp.OMP(space.atoms))

        return PathCoder(_join_path(space, "omp", self.atoms, build), self.atoms)
