"""Non-negative representation (Xu et al. 2019)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from crdask.arrays import Floats
from crdask.methods.coding import Coder, SpanCoding
from crdask.methods.dictionary import Dictionary, Queries
from crdask.methods.weights import hat_factor


@dataclass(frozen=True, eq=False)
class NonNegativeCoder:
    space: Dictionary
    factor: Floats
    rho: float
    steps: int

    def __call__(self, queries: Queries) -> Floats:
        products = self.space.lens(queries).features @ self.space.atoms.T
        codes, dual = np.zeros_like(products), np.zeros_like(products)
        for _ in range(self.steps):
            target = products + (self.rho * codes + dual) / 2
            free = (target - (target @ self.factor) @ self.factor.T) / (self.rho / 2)
            codes = np.maximum(free - dual / self.rho, 0)
            dual += self.rho * (codes - free)
        return codes


class NRC(SpanCoding):
    """A non-negative code, from a few `steps` of ADMM; stopping early is part of the method."""

    name: ClassVar[str] = "nrc"

    rho: PositiveFloat = 0.1
    steps: PositiveInt = 5

    def coder(self, space: Dictionary) -> Coder:
        return NonNegativeCoder(space, hat_factor(space, self.rho / 2), self.rho, self.steps)
