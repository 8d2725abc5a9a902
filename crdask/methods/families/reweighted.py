"""Codes whose weights depend on the query, so that each query needs a linear solve of its own."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from crdask.arrays import Floats, batches, safe_divide
from crdask.methods.base import Approach, Representation, Scorer
from crdask.methods.coding import Coder, Coding, Rule, apply_rule, class_residuals
from crdask.methods.dictionary import Dictionary, Queries, squared_distances
from crdask.methods.kernels import in_own_span

STACK_CELLS = 2**21  # 16 MB of matrices at a time


def solve_shifted(gram: Floats, shifts: Floats, targets: Floats) -> Floats:
    """Solve (gram + diag(shift))x = target for each row of `shifts` and `targets`."""
    solved, diagonal = np.empty_like(targets), np.arange(len(gram))
    for part in batches(len(targets), STACK_CELLS // max(gram.size, 1)):
        systems = np.tile(gram, (part.stop - part.start, 1, 1))
        systems[:, diagonal, diagonal] += shifts[part]
        solved[part] = np.linalg.solve(systems, targets[part, :, None])[..., 0]
    return solved


def solve_weighted(rows: Floats, weights: Floats, targets: Floats) -> Floats:
    """Solve (rowsᵀ·diag(weight)·rows + I)x = target for each row of `weights` and `targets`."""
    solved = np.empty_like(targets)
    for part in batches(len(targets), STACK_CELLS // max(rows.size, 1)):
        systems = (rows.T * weights[part, None, :]) @ rows + np.eye(rows.shape[1])
        solved[part] = np.linalg.solve(systems, targets[part, :, None])[..., 0]
    return solved


def penalised_codes(atoms: Floats, features: Floats, penalties: Floats) -> Floats:
    """Minimise ‖z − Ψs‖² + Σⱼ penaltyⱼ·sⱼ², in the smaller of the two spaces."""
    if len(atoms) <= 2 * atoms.shape[1]:
        return solve_shifted(atoms @ atoms.T, penalties, features @ atoms.T)
    return solve_weighted(atoms, 1 / penalties, features) @ atoms.T / penalties


def distances_to_atoms(space: Dictionary, seen: Queries) -> Floats:
    return squared_distances(seen.features, space.atoms) + seen.outside


@dataclass(frozen=True, eq=False)
class AdaptiveCoder:
    space: Dictionary
    penalty: Floats
    adaptive: float

    def __call__(self, queries: Queries) -> Floats:
        seen = self.space.lens(queries)
        penalties = self.penalty * (1 + self.adaptive * distances_to_atoms(self.space, seen))
        return penalised_codes(self.space.atoms, seen.features, penalties)


@dataclass(frozen=True, eq=False)
class RegularisedSubspaces:
    space: Dictionary
    eps: float

    def __call__(self, queries: Queries) -> Floats:
        seen = self.space.lens(queries)
        distances = distances_to_atoms(self.space, seen)
        # An atom equal to the query costs nothing, and two such would leave the system singular.
        floor = 1e-10 * distances.max(axis=1, keepdims=True) + np.finfo(np.float32).tiny
        penalties = self.eps * np.maximum(distances, floor)
        codes = [
            penalised_codes(self.space.atoms[part], seen.features, penalties[:, part])
            for part in self.space.classes
        ]
        return class_residuals(self.space, seen, np.hstack(codes))


class NRS(Representation):
    """Nearest regularised subspace: per class, minimise ‖z − Ψᵢs‖² + eps·Σ‖z − ψⱼ‖²sⱼ²."""

    name: ClassVar[str] = "nrs"
    approach: ClassVar[Approach] = "subspace"

    eps: PositiveFloat = 0.5
    residual: Literal["features"] = "features"

    def fit(self, dictionary: Dictionary) -> Scorer:
        return RegularisedSubspaces(in_own_span(self.space(dictionary)), self.eps)


@dataclass(frozen=True, eq=False)
class FeasibleCoder:
    space: Dictionary
    eps: float
    steps: int
    floor: float

    def __call__(self, queries: Queries) -> Floats:
        return self.solve(self.space.lens(queries).features)[0]

    def solve(self, features: Floats) -> tuple[Floats, Floats]:
        """The codes, and the diagonal of each query's last Ω."""
        omega = np.ones_like(features)
        codes = self._codes(features, omega)
        for _ in range(self.steps):
            squares = (features - codes @ self.space.atoms) ** 2
            omega = safe_divide(squares, squares.mean(axis=1, keepdims=True)) + self.floor
            codes = self._codes(features, omega)
        return codes, omega

    def _codes(self, features: Floats, omega: Floats) -> Floats:
        atoms, costs = self.space.atoms, self.eps * omega
        if atoms.shape[1] <= len(atoms):
            return solve_shifted(atoms.T @ atoms, costs, features) @ atoms.T
        return solve_weighted(atoms.T, 1 / costs, (features / costs) @ atoms.T)


@dataclass(frozen=True, eq=False)
class FeasibleScorer:
    coder: FeasibleCoder
    rule: Rule

    def __call__(self, queries: Queries) -> Floats:
        space = self.coder.space
        features = space.lens(queries).features
        codes, omega = self.coder.solve(features)

        def residuals() -> Floats:
            gaps = (features - codes[:, part] @ space.atoms[part] for part in space.classes)
            return np.column_stack([(gap**2 / omega).sum(axis=1) for gap in gaps])

        return apply_rule(self.rule, codes, space.bounds, residuals)


class FGLS(Coding):
    """Feasible generalised least squares: ridge, reweighted by the query's own residual u.

    Each step takes Ω = diag(u²/mean(u²) + floor).
    """

    name: ClassVar[str] = "fgls"
    by_column: ClassVar[bool] = True

    eps: PositiveFloat = 0.1
    steps: PositiveInt = 3
    floor: PositiveFloat = 0.5
    kernel: None = None
    residual: Literal["features"] = "features"

    def coder(self, space: Dictionary) -> Coder:
        return FeasibleCoder(space, self.eps, self.steps, self.floor)

    def fit(self, dictionary: Dictionary) -> Scorer:
        coder = FeasibleCoder(self.space(dictionary), self.eps, self.steps, self.floor)
        return FeasibleScorer(coder, self.rule)
