"""Probabilistic collaborative representation (Cai et al. 2016)."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from crdask.arrays import Floats
from crdask.methods.base import Scorer
from crdask.methods.coding import Coder, LinearCoder, SpanCoding, class_residuals
from crdask.methods.dictionary import Dictionary, Queries


@dataclass(frozen=True, eq=False)
class ProCRCScorer:
    """The scorer ‖Ψs − Ψᵢsᵢ‖², which is how far each class's part is from the reconstruction."""

    coder: Coder
    space: Dictionary

    def __call__(self, queries: Queries) -> Floats:
        """Return the (n_queries, n_classes) scores of the `queries`."""
        codes = self.coder(queries)
        return class_residuals(self.space, Queries.of(codes @ self.space.atoms), codes)


class ProCRC(SpanCoding):
    """Probabilistic collaborative representation (ProCRC).

    It is ridge with the further penalty g·Σᵢ‖Ψs − Ψᵢsᵢ‖², and a class's score is its term of that.

    Attributes
    ----------
    eps
        The penalty on the squared code.
    g
        The weight of the further penalty.
    """

    name: ClassVar[str] = "procrc"
    acronym: ClassVar[str] = "ProCRC"
    linear: ClassVar[bool] = True

    eps: PositiveFloat = 0.01
    g: NonNegativeFloat = 0.001
    rule: Literal["residual"] = "residual"
    residual: Literal["features"] = "features"

    @property
    def uses_classes(self) -> bool:
        """True, since the penalty has a term for each class."""
        return True

    def coder(self, space: Dictionary) -> Coder:
        """Return the linear coder s = (cΨᵀΨ + D)⁻¹Ψᵀz over `space`.

        For K classes c is 1 + g(K − 2), and D has the blocks gΨᵢᵀΨᵢ + eps·I on its diagonal. The
        code is computed as D⁻¹Ψᵀ(cΨD⁻¹Ψᵀ + I)⁻¹z.
        """
        blocks = []
        for part, axes in zip(space.classes, space.class_axes(eps=self.eps), strict=True):
            scaled_axes = axes.vectors / (self.g * axes.values + self.eps)
            blocks.append(space.atoms[part] @ scaled_axes @ axes.vectors.T)
        damped = np.vstack(blocks)  # D⁻¹Ψᵀ
        coupling = 1 + self.g * (len(space.classes) - 2)
        system = coupling * space.atoms.T @ damped + np.eye(space.atoms.shape[1])
        return LinearCoder(space.lens, np.linalg.solve(system, damped.T))

    def fit(self, dictionary: Dictionary) -> Scorer:
        """Fit on each class's scaled axes, in place of its atoms. See `Method.fit`.

        The axes serve because the scores depend on a class only through ΨᵢΨᵢᵀ.
        """
        space = self.space(dictionary)
        factors = [axes.rows() for axes in space.class_axes(eps=self.eps)]
        bounds = np.cumsum([0, *map(len, factors)])
        compact = replace(space, atoms=np.vstack(factors), bounds=bounds, masses=None)
        return ProCRCScorer(self.coder(compact), compact)
