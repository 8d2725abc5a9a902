"""Parts given as lists of positions or as masks, such as `trainIdx` and `testIdx`."""

from dataclasses import replace
from math import prod

import numpy as np

from crdask.arrays import Ints
from crdask.errors import InputError
from crdask.readers import names
from crdask.readers.arrayfiles.pairing import inventory, part_of, role
from crdask.readers.arrayfiles.variables import Variable
from crdask.readers.labels import is_vector, is_whole
from crdask.readers.request import Part, Parts, Request
from crdask.readers.rows import subset
from crdask.readers.samples import Samples


def part_listed(variable: Variable) -> Part | None:
    """The part whose positions this variable gives, as `trainIdx` and `is_test` do."""
    if not (variable.numeric and part_of(variable)):
        return None
    if is_vector(variable.shape) or 0 in variable.shape:
        is_list = role(variable) in ("", "is") or names.mentions_positions(role(variable))
    elif role(variable) == "mask":
        is_list = len(variable.shape) == 2 and _is_mask(variable, prod(variable.shape))
    else:
        is_list = names.mentions_positions(role(variable))
    return part_of(variable) if is_list else None


def split(
    samples: Samples, lists: dict[Part, Variable], request: Request, *, matlab: bool
) -> Parts:
    """The parts that lists such as `trainIdx` pick; a missing one takes the rest."""
    n_rows = samples.rows.shape[0]
    if samples.cube is not None:
        lists = {part: _at_places(mask, samples) for part, mask in lists.items()}
    listed = [v.values for v in lists.values() if not _is_mask(v, n_rows) and v.values.size]
    has_zero = any(np.min(values) == 0 for values in listed)
    reaches_end = any(np.max(values) == n_rows for values in listed)
    first = int(not has_zero and (matlab or reaches_end))
    chosen = {part: _positions(variable, n_rows, first) for part, variable in lists.items()}
    rest = np.setdiff1d(np.arange(n_rows), np.concatenate(list(chosen.values())))
    chosen.setdefault("test" if "train" in chosen else "train", rest)
    note = f"{samples.source}: split by {inventory(list(lists.values()))}."
    samples = replace(samples, notes=(*samples.notes, note))
    limit = request.options.size_limit
    return {part: subset(samples, rows, limit) for part, rows in chosen.items() if len(rows)}


def _at_places(mask: Variable, pixels: Samples) -> Variable:
    """A mask of a scene as a mask of its samples."""
    assert pixels.cube is not None and pixels.places is not None
    if mask.shape != pixels.cube.shape[:2]:
        raise InputError(f"{mask.file}: {mask} is not a mask of the map; make it one, or remove it")
    return Variable.holding(mask.file, mask.name, mask.values[tuple(pixels.places.T)])


def _is_mask(variable: Variable, n_rows: int) -> bool:
    return variable.values.size == n_rows and bool(np.isin(variable.values, (0, 1)).all())


def _positions(variable: Variable, n_rows: int, first: int) -> Ints:
    values = variable.values.ravel()
    if _is_mask(variable, n_rows):
        return np.flatnonzero(values)
    if values.size and not is_vector(variable.shape):
        raise InputError(f"{variable.file}: {variable} holds several splits; keep one, or none")
    if not (is_whole(values) and ((values >= first) & (values < n_rows + first)).all()):
        raise InputError(
            f"{variable.file}: {variable} is not a list of positions from {first} to "
            f"{n_rows + first - 1}; correct it or remove it"
        )
    return values.astype(np.int64) - first
