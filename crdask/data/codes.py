"""Numbering labels, IDs and other values, in little memory."""

import re
from collections.abc import Sequence

import numpy as np

from crdask.arrays import Array, Bools, Ints, Texts, batches, distinct

SORTED_ROWS = 2**18

# With millions of samples, `numpy.unique` and `numpy.isin` take several times the memory of these.


def firsts(numbers: Ints) -> Ints:
    """For each of some numbers from 0 up, the place at which it first occurs."""
    first = np.full(numbers.max(initial=0) + 1, len(numbers), dtype=np.int32)
    np.minimum.at(first, numbers, np.arange(len(numbers), dtype=np.int32))
    return first[numbers]


def codes_of(values: Array) -> tuple[Array, Ints]:
    """The distinct values in order, and each value's place among them."""
    parts = list(batches(len(values), SORTED_ROWS))
    found = distinct(np.concatenate([values[:0], *(distinct(values[part]) for part in parts)]))
    codes = np.empty(len(values), dtype=np.int32)
    for part in parts:
        codes[part] = np.searchsorted(found, values[part])
    return found, codes


def occur_in(values: Array, ordered: Array) -> Bools:
    found = np.zeros(len(values), dtype=bool)
    for part in batches(len(values) * bool(len(ordered)), SORTED_ROWS):
        found[part] = ordered.take(ordered.searchsorted(values[part]), mode="clip") == values[part]
    return found


def sorted_names(labels: Texts) -> list[str]:
    """The distinct labels, by value if all are numbers and otherwise as text."""
    names: list[str] = np.unique(labels).tolist()
    try:
        return sorted(names, key=float)
    except ValueError:
        return names


def encode_labels(labels: Texts, names: list[str]) -> Ints:
    present, inverse = codes_of(labels)
    places = {name: place for place, name in enumerate(names)}
    return np.array([places[name] for name in present.tolist()], dtype=np.int32)[inverse]


def typed_classes(names: Sequence[str]) -> Array:
    """Class names as whole numbers if all are written as such, and otherwise as text."""
    whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", name, re.ASCII) for name in names)
    return np.array(names).astype(np.int64) if whole else np.array(names)
