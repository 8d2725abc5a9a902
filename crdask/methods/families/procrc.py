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
class Disagreement:
    """‖Ψs − Ψᵢsᵢ‖²: how far each class's part is from the whole reconstruction."""

    coder: Coder
    space: Dictionary

    def __call__(self, queries: Queries) -> Floats:
        codes = self.coder(queries)
        return class_residuals(self.space, Queries.of(codes @ self.space.atoms), codes)


class ProCRC(SpanCoding):
    """Ridge with a further penalty g·Σᵢ‖Ψs − Ψᵢsᵢ‖², scored by that penalty's terms."""

    name: ClassVar[str] = "procrc"
    linear: ClassVar[bool] = True

    eps: PositiveFloat = 0.01
    g: NonNegativeFloat = 0.001
    rule: Literal["residual"] = "residual"
    residual: Literal["features"] = "features"

    @property
    def uses_classes(self) -> bool:
        return True

    def coder(self, space: Dictionary) -> Coder:
        """s = (cG + D)⁻¹Ψᵀz with D block-diagonal, which is D⁻¹Ψᵀ(cΨD⁻¹Ψᵀ + I)⁻¹z."""
        damped = np.vstack(
            [
                space.atoms[part]
                @ (axes.vectors / (self.g * axes.values + self.eps))
                @ axes.vectors.T
                for part, axes in zip(space.classes, space.class_axes(eps=self.eps), strict=True)
            ]
        )
        coupling = 1 + self.g * (len(space.classes) - 2)
        system = coupling * space.atoms.T @ damped + np.eye(space.atoms.shape[1])
        return LinearCoder(space.lens, np.linalg.solve(system, damped.T))

    def fit(self, dictionary: Dictionary) -> Scorer:
        # The scores depend on a class only through ΨᵢΨᵢᵀ, so its scaled axes can stand in for it.
        space = self.space(dictionary)
        factors = [axes.rows() for axes in space.class_axes(eps=self.eps)]
        bounds = np.cumsum([0, *map(len, factors)])
        compact = replace(space, atoms=np.vstack(factors), bounds=bounds, masses=None)
        return Disagreement(self.coder(compact), compact)
