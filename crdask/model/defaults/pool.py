"""The pools of candidates that are made to suit the samples, for users who name none."""

from collections.abc import Callable
from typing import Literal

from crdask.data.kinds.base import Structure
from crdask.methods.base import Shape
from crdask.methods.registry import Candidate, parse_candidates
from crdask.model.defaults.general_pool import general_pool, subspaces
from crdask.model.defaults.scene_pool import scene_pool
from crdask.model.defaults.signal_pool import signal_pool
from crdask.model.defaults.table_pool import table_pool

PoolName = Literal["default", "subspaces"]


def default_pool(
    shape: Shape, view: str = "raw", structure: Structure = Structure.VECTOR, radius: int = 0
) -> list[Candidate]:
    """Return the default candidates of one view.

    Parameters
    ----------
    shape
        The shape of the view's dictionary.
    view
        The view's name, without options.
    structure
        How the samples' features relate to each other, as their kind says.
    radius
        How many pixels around a pixel of a scene the view looks.
    """
    match structure:
        case Structure.VECTOR:
            spellings = general_pool(shape, view)
        case Structure.COLUMNS:
            spellings = table_pool(shape, view)
        case Structure.SEQUENCE:
            spellings = signal_pool(shape, view)
        case Structure.BANDS:
            spellings = scene_pool(shape, view, radius)
    return parse_candidates(spellings)


def subspace_pool(shape: Shape, view: str, structure: Structure, radius: int) -> list[Candidate]:
    """Return nearest subspaces of several ranks. The parameters are those of `default_pool`."""
    return parse_candidates(subspaces(shape) or "nsc:eps=0.1")


POOLS: dict[PoolName, Callable[[Shape, str, Structure, int], list[Candidate]]] = {
    "default": default_pool,
    "subspaces": subspace_pool,
}
