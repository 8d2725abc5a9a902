"""Recognising, among samples that are to be added, those that a model has already."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from crdask.arrays import Array, Ints, Texts
from crdask.data.hashing import row_hashes
from crdask.data.sparse import as_format, is_sparse

NEW = -1
# Rows that hardly ever repeat within the model do not agree with this many others by chance.
MAX_REPEATED_SHARE = 0.05
MIN_SHARED_ROWS = 10


class Key(NamedTuple):
    """What a sample is known by. `values` is a hash, and `id` is "" if it has none."""

    id: str
    values: int
    label: str


def are_same_rows(first: Array, second: Array) -> bool:
    """Return whether two matrices, each dense or sparse and of any type, hold the same values."""
    if first.shape != second.shape:
        return False
    return np.array_equal(row_hashes(first), row_hashes(as_format(second, is_sparse(first))))


def keys_of(samples: Array, ids: Texts, labels: Texts) -> list[Key]:
    """Return each sample's key. Those of sparse samples are comparable only with each other."""
    columns = ids.tolist(), row_hashes(samples).tolist(), labels.tolist()
    return [Key(*each) for each in zip(*columns, strict=True)]


def find_known(own: Sequence[Key], added: Sequence[Key]) -> Ints:
    """Return, for each added sample, the position of the same sample in `own`, or NEW.

    A sample with the ID and the values of one of the model's is that sample. Values alone may agree
    by chance, so they count only if the added table is the model's own table, grown or edited.
    """
    named = [position for position, key in enumerate(own) if key.id]
    by_key = {own[position]: position for position in named}
    by_id = {(own[position].id, own[position].values): position for position in named}
    found = [by_key.get(key, by_id.get((key.id, key.values), NEW)) for key in added]

    taken = set(found)
    own_left = {position: key for position, key in enumerate(own) if position not in taken}
    added_left = {row: key for row, key in enumerate(added) if found[row] == NEW}
    for row, position in _pair_by_values(own_left, added_left).items():
        found[row] = position
    return np.array(found, dtype=int)


def _pair_by_values(own: dict[int, Key], added: dict[int, Key]) -> dict[int, int]:
    """Return the model's position for added rows, if chance cannot explain that they agree."""
    if _rarely_repeat(own.values()):
        pairs = _pairs(own, added, with_label=True)
        if len(pairs) >= max(MIN_SHARED_ROWS, min(len(own), len(added)) / 2):
            taken = set(pairs.values())
            own_left = {position: key for position, key in own.items() if position not in taken}
            added_left = {row: key for row, key in added.items() if row not in pairs}
            return pairs | _pairs(own_left, added_left, with_label=False)
    # Otherwise every one of the model's rows must be there. Different IDs mean different samples.
    unnamed = {position: key for position, key in own.items() if not key.id}
    has_ids = any(key.id for key in added.values())
    for wanted in [unnamed] if has_ids else [own, unnamed]:
        if len(pairs := _pairs(wanted, added, with_label=True)) == len(wanted):
            return pairs
    return {}


def _rarely_repeat(keys: Iterable[Key]) -> bool:
    counts = Counter(key.values for key in keys)
    return counts.total() - len(counts) <= MAX_REPEATED_SHARE * counts.total()


def _pairs(own: dict[int, Key], added: dict[int, Key], with_label: bool) -> dict[int, int]:
    """Pair rows of equal values in their order, using each of the model's rows at most once."""

    def content(key: Key) -> Hashable:
        return (key.values, key.label) if with_label else key.values

    free = defaultdict(list)
    for position, key in reversed(own.items()):
        free[content(key)].append(position)
    return {row: free[content(key)].pop() for row, key in added.items() if free[content(key)]}
