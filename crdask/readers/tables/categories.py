"""Columns of text as categories, each of which gives a feature of 0s and 1s."""

from collections import Counter
from dataclasses import replace

import numpy as np
import xxhash

from crdask.arrays import Ints
from crdask.data.schema import ColumnSpec
from crdask.data.spelling import loose_key
from crdask.readers import names
from crdask.readers.tables.table import Column

FEW_VALUES = 200  # up to so many, every value has a feature
MOST_VALUES = 4000
MOST_CELLS = 2**26  # for one column's features, which then take half a gigabyte
SHORTEST_WORD = 3  # in a shorter value, case matters: the genotype Aa is not aa


def has_categories(column: Column) -> bool:
    """Return whether a `column` of text names a few kinds of thing, unlike IDs and free text."""
    counts = column.counts
    n_filled = int(counts.sum())
    if len(set(column.categories)) < 2 or len(counts) > min(max(n_filled / 2, 10), n_filled - 1):
        return False
    if len(counts) <= FEW_VALUES:
        return True
    n_words = np.median([len(value.split()) for value in column.categories])
    mostly_recurs = counts[counts > 2].sum() >= n_filled / 2
    return bool(mostly_recurs and n_words <= 5) and not names.is_id(column.name)


def spec_of(column: Column) -> ColumnSpec:
    """Return how a feature `column` is encoded. Text gets a feature for each value, and for "".

    Of many values, only those that recur get one, and only the commonest if the rows are many too.
    """
    if not column.is_text:
        return ColumnSpec(column.name)
    counts = _value_counts(column)
    n_recurring = sum(count > 1 for count in counts.values())
    room = max(min(n_recurring, MOST_VALUES, MOST_CELLS // len(column.cells)), FEW_VALUES)
    # A blank with no feature would be an empty cell.
    commonest = sorted(counts, key=lambda value: value != "")[:room]
    return ColumnSpec(column.name, "text", tuple(sorted(commonest)))


def with_new_categories(spec: ColumnSpec, column: Column) -> ColumnSpec:
    """Return `spec` with the new values in a `column` of added samples, if there is room."""
    if spec.kind != "text":
        return spec
    old_keys = {_category_key(value) for value in spec.values}
    new = [value for value in _value_counts(column) if _category_key(value) not in old_keys]
    room = FEW_VALUES if len(spec.values) <= FEW_VALUES else MOST_VALUES
    return replace(spec, values=tuple(sorted([*spec.values, *new][:room])))


def category_indices(column: Column, spec: ColumnSpec) -> Ints:
    """Return the index in `spec.values` of each distinct cell of `column`, or −1 if it has none."""
    exact = {value: index for index, value in enumerate(spec.values)}
    loose = {_category_key(value): index for value, index in exact.items()}
    return np.array(
        [exact.get(cell, loose.get(_category_key(cell), -1)) for cell in column.categories]
    )


def category_hashes(columns: list[Column], specs: list[ColumnSpec]) -> Ints | None:
    """Return a 64-bit hash of each row's categories, or None if no column is of text.

    Unlike the features, it does not depend on which of the categories the `specs` of these
    `columns` know.
    """
    hashes = None
    for column, spec in zip(columns, specs, strict=True):
        if spec.kind == "text":
            keys = [f"{spec.name}={_category_key(value)}".encode() for value in column.categories]
            of_cells = np.array(list(map(xxhash.xxh3_64_intdigest, keys)), np.uint64)[column.codes]
            hashes = of_cells if hashes is None else hashes ^ of_cells
    return hashes


def _category_key(value: str) -> str:
    return loose_key(value, SHORTEST_WORD)


def _value_counts(column: Column) -> dict[str, int]:
    """Return how often each value occurs, with the commonest first."""
    return dict(Counter(column.categories[column.codes].tolist()).most_common())
