"""Integer codes for labels, IDs and other values, computed in little memory.

With millions of samples, `numpy.unique` and `numpy.isin` take several times the memory of these.
"""

import re
from collections.abc import Sequence

import numpy as np

from crdask.arrays import Array, Bools, Ints, Texts, batches, distinct

SORTED_ROWS = 2**18  # the number of values that are sorted or searched for at a time
CACHED_VALUES = 2**12  # so many stay in the processor's nearest cache


def firsts(numbers: Ints) -> Ints:
    """Return the index at which each of `numbers`, which are 0 or more, first occurs."""
    first = np.full(numbers.max(initial=0) + 1, len(numbers), dtype=np.int32)
    np.minimum.at(first, numbers, np.arange(len(numbers), dtype=np.int32))
    return first[numbers]


def codes_of(values: Array) -> tuple[Array, Ints]:
    """Return the distinct `values` in order, and each value's index among them."""
    parts = list(batches(len(values), SORTED_ROWS))
    uniques = distinct(np.concatenate([values[:0], *(distinct(values[part]) for part in parts)]))
    codes = np.empty(len(values), dtype=np.int32)
    for part in parts:
        codes[part] = _positions(uniques, values[part])
    return uniques, codes


def occur_in(values: Array, ordered: Array) -> Bools:
    """Return which of `values` occur in the sorted array `ordered`."""
    occurs = np.zeros(len(values), dtype=bool)
    if not len(ordered):
        return occurs
    for part in batches(len(values), SORTED_ROWS):
        occurs[part] = ordered.take(_positions(ordered, values[part]), mode="clip") == values[part]
    return occurs


def _positions(ordered: Array, values: Array) -> Ints:
    """Return `ordered.searchsorted(values)`. A long array is searched faster in ascending order."""
    if len(ordered) <= CACHED_VALUES:
        return ordered.searchsorted(values)
    order = np.argsort(values)
    positions = np.empty(len(values), dtype=np.intp)
    positions[order] = ordered.searchsorted(values[order])
    return positions


def sorted_names(labels: Texts) -> list[str]:
    """Return the distinct `labels`, sorted by value if all are numbers and otherwise as text."""
    names: list[str] = np.unique(labels).tolist()
    try:
        return sorted(names, key=float)
    except ValueError:
        return names


def encode_labels(labels: Texts, names: list[str]) -> Ints:
    """Return the index of each of `labels` in `names`."""
    present, inverse = codes_of(labels)
    indices = {name: index for index, name in enumerate(names)}
    return np.array([indices[name] for name in present.tolist()], dtype=np.int32)[inverse]


def typed_classes(names: Sequence[str]) -> Array:
    """Return class `names` as whole numbers if all are written as such, and otherwise as text."""
    whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name, re.ASCII) for name in names)
    return np.array(names).astype(np.int64) if whole else np.array(names)
