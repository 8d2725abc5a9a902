"""Regularised robust coding, which finds the damaged features of a query and ignores them.

The constants were chosen on MNIST, on GTSRB, and on other splits, sizes and occluders of Extended
Yale B than those of `benchmarks.robustness`. On undamaged data the method can be several points
behind ridge. Its steps run in float32, so its codes can differ in the fourth or fifth digit between
kinds of processor.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from crdask.arrays import Floats, safe_divide, squared_norms
from crdask.methods.base import Scorer, Shape
from crdask.methods.coding import Coding, Rule, apply_rule
from crdask.methods.dictionary import Dictionary, Queries, QueryTransform

if TYPE_CHECKING:
    from crdask.solvers.robust.rrc import RRC


@dataclass(frozen=True, eq=False)
class Restoration:
    """What robust coding makes of a batch of queries.

    Attributes
    ----------
    reconstruction : (n_queries, n_features)
        Each query as the dictionary represents it, Ψs, at the query's own scale.
    weights : (n_queries, n_features)
        How far each feature was trusted, from 0 if it was ignored to 1 if it fits exactly.
    damage : (n_queries, n_features)
        How surely each feature is damaged, from 0 to 1. A query that has any damage loses about
        half of its weight, so that many sound features are ignored too. This is therefore 1 − w
        times the squared residual over the feature's variance among the atoms, if that is below 1.
    """

    reconstruction: Floats
    weights: Floats
    damage: Floats


@dataclass(frozen=True, eq=False)
class RRCCoder:
    """The coder of `RRCMethod`, whose `lens` maps queries into the coordinates of its `solver`."""

    lens: QueryTransform
    solver: "RRC"

    def __call__(self, queries: Queries) -> Floats:
        """Return the (n_queries, n_atoms) codes of the `queries`."""
        codes, _ = self.solve(queries)
        return codes

    def solve(self, queries: Queries) -> tuple[Floats, Floats]:
        """Return the codes of the `queries` and their features' weights, found once a batch."""
        return queries.shared(self, lambda: self.solver.solve(self.lens(queries).features))


@dataclass(frozen=True, eq=False)
class RRCScorer:
    """The scorer of `RRCMethod`, which measures each query's residuals under its own weights."""

    coder: RRCCoder
    space: Dictionary
    rule: Rule

    def __call__(self, queries: Queries) -> Floats:
        """Return the (n_queries, n_classes) scores of the `queries`."""
        space = self.space
        codes, weights = self.coder.solve(queries)

        def get_residuals() -> Floats:
            features = space.lens(queries).features
            errors = (features - codes[:, part] @ space.atoms[part] for part in space.classes)
            return np.column_stack([np.einsum("ij,ij,ij->i", weights, e, e) for e in errors])

        return apply_rule(self.rule, codes, space.bounds, get_residuals)


class RRCMethod(Coding):
    """Regularised robust coding: ridge that learns to ignore a query's damaged features.

    Attributes
    ----------
    eps
        The penalty on the squared code, relative to the atoms' mean squared length.
    rank
        How many of the dictionary's leading axes the reconstruction may use.
    steps
        How many times the features are weighed and the code is improved.
    quantile
        The quantile of a query's squared residuals at which a feature's weight is about halved.
    """

    name: ClassVar[str] = "rrc"
    acronym: ClassVar[str] = "RRC"
    by_column: ClassVar[bool] = True

    eps: PositiveFloat = 0.00015
    rank: PositiveInt = 300
    steps: int = Field(20, ge=2, le=1000)
    quantile: float = Field(0.5, gt=0, lt=1)
    rule: Rule = "regularised"
    kernel: None = None
    residual: Literal["features"] = "features"

    def width(self, shape: Shape) -> int:
        """Count the code, the weights and the residuals. See `Method.width`."""
        return shape.n_atoms + 4 * shape.n_features

    def footprint(self, shape: Shape) -> int:
        """Count the axes, the map to codes and each step's floors. See `Method.footprint`."""
        rank = min(self.rank, shape.n_atoms, shape.n_features)
        return rank * (shape.n_features + shape.n_atoms) + self.steps * shape.n_features

    def coder(self, space: Dictionary) -> RRCCoder:
        """Return the coder, which candidates that differ only in rule share. See `Coding.coder`."""
        from crdask.solvers.robust.rrc import RRC

        def build() -> RRCCoder:
            axes = space.axes(self.eps * squared_norms(space.atoms).mean())
            if len(axes.values):
                axes = axes.leading(self.rank)
            solver = RRC(space.atoms, axes.vectors.T, self.eps, self.quantile, self.steps)
            return RRCCoder(space.lens, solver)

        return space.shared((self.name, self.eps, self.rank, self.steps, self.quantile), build)

    def fit(self, dictionary: Dictionary) -> Scorer:
        """Return a scorer that weights the residuals as it does the code. See `Method.fit`."""
        space = self.space(dictionary)
        return RRCScorer(self.coder(space), space, self.rule)

    def restore(self, dictionary: Dictionary, queries: Queries) -> Restoration:
        """Return the `queries` as the `dictionary` reconstructs them, and the features' weights.

        The fit is kept in the dictionary's memo, so later calls cost only their queries. The
        features are taken as they are, without any `omega`.
        """
        codes, weights = self.coder(dictionary).solve(queries)
        reconstruction = codes @ dictionary.atoms
        # The variances are brought to the scale of each reconstruction, which an occluder's
        # brightness does not affect.
        scales = safe_divide(squared_norms(reconstruction), squared_norms(dictionary.atoms).mean())
        variances = np.outer(scales, dictionary.atoms.var(axis=0))
        squares = (queries.features - reconstruction) ** 2
        grossness = safe_divide(squares, np.maximum(squares, variances))
        return Restoration(reconstruction, weights, (1 - weights) * grossness)
