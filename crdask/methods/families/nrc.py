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
    """A coder that takes steps of ADMM towards the s ≥ 0 of least ‖z − Ψs‖².

    Attributes
    ----------
    space
        The atoms Ψ.
    factor : (n_atoms, rank)
        Their `hat_factor` for eps = rho/2.
    rho
        The penalty parameter of ADMM.
    steps
        The number of steps.
    """

    space: Dictionary
    factor: Floats
    rho: float
    steps: int

    def __call__(self, queries: Queries) -> Floats:
        """Return the (n_queries, n_atoms) codes of the `queries`."""
        products = self.space.lens(queries).features @ self.space.atoms.T
        codes = np.zeros_like(products)
        dual = np.zeros_like(products)
        for _ in range(self.steps):
            target = products + (self.rho * codes + dual) / 2
            unconstrained = (target - (target @ self.factor) @ self.factor.T) / (self.rho / 2)
            codes = np.maximum(unconstrained - dual / self.rho, 0)
            dual += self.rho * (codes - unconstrained)
        return codes


class NRC(SpanCoding):
    """Non-negative representation (NRC), whose code has no negative coefficients.

    Attributes
    ----------
    rho
        The penalty parameter of ADMM, the iteration that finds the code.
    steps
        How many steps of ADMM are taken. Stopping early is part of the method.
    """

    name: ClassVar[str] = "nrc"
    acronym: ClassVar[str] = "NRC"

    rho: PositiveFloat = 0.1
    steps: PositiveInt = 5

    def coder(self, space: Dictionary) -> Coder:
        """Return the coder that runs ADMM. See `Coding.coder`."""
        return NonNegativeCoder(space, hat_factor(space, self.rho / 2), self.rho, self.steps)
