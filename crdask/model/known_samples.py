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
    """What a sample is recognised by: its ID or "", a hash of its values, and its label."""

    id: str
    values: int
    label: str


def are_same_rows(first: Array, second: Array) -> bool:
    """Return whether the matrices `first` and `second` hold the same values.

    Each may be dense or sparse, and of any type.
    """
    if first.shape != second.shape:
        return False
    return np.array_equal(row_hashes(first), row_hashes(as_format(second, is_sparse(first))))


def keys_of(samples: Array, ids: Texts, labels: Texts) -> list[Key]:
    """Return each sample's key. The keys of sparse samples can be compared only with each other.

    Parameters
    ----------
    samples : (n_samples, n_features)
    ids, labels : (n_samples,)
        Each sample's ID, or "" if it has none, and the name of its class.
    """
    hashes = row_hashes(samples).tolist()
    return [Key(*fields) for fields in zip(ids.tolist(), hashes, labels.tolist(), strict=True)]


def find_known(existing: Sequence[Key], added: Sequence[Key]) -> Ints:
    """Return, for each `added` sample, the position of the same sample in `existing`, or `NEW`.

    A sample with the ID and the values of one of the model's is that sample. Values alone may agree
    by chance, so they count only if the added table is the model's own table, grown or edited.
    """
    named = [position for position, key in enumerate(existing) if key.id]
    by_key = {existing[position]: position for position in named}
    by_id = {(existing[position].id, existing[position].values): position for position in named}
    positions = [by_key.get(key, by_id.get((key.id, key.values), NEW)) for key in added]

    taken = set(positions)
    existing_left = {
        position: key for position, key in enumerate(existing) if position not in taken
    }
    added_left = {row: key for row, key in enumerate(added) if positions[row] == NEW}
    for row, position in _pair_by_values(existing_left, added_left).items():
        positions[row] = position
    return np.array(positions, dtype=int)


def _pair_by_values(existing: dict[int, Key], added: dict[int, Key]) -> dict[int, int]:
    """Map added rows to the model's rows of equal values, unless they may agree by chance."""
    if _rarely_repeat(existing.values()):
        pairs = _pairs(existing, added, with_label=True)
        if len(pairs) >= max(MIN_SHARED_ROWS, min(len(existing), len(added)) / 2):
            taken = set(pairs.values())
            existing_left = {
                position: key for position, key in existing.items() if position not in taken
            }
            added_left = {row: key for row, key in added.items() if row not in pairs}
            return pairs | _pairs(existing_left, added_left, with_label=False)
    # Otherwise every one of the model's rows must be there. Different IDs mean different samples.
    unnamed = {position: key for position, key in existing.items() if not key.id}
    has_ids = any(key.id for key in added.values())
    for wanted in [unnamed] if has_ids else [existing, unnamed]:
        pairs = _pairs(wanted, added, with_label=True)
        if len(pairs) == len(wanted):
            return pairs
    return {}


def _rarely_repeat(keys: Iterable[Key]) -> bool:
    """Return whether hardly any of the samples with these `keys` has the values of another."""
    counts = Counter(key.values for key in keys)
    return counts.total() - len(counts) <= MAX_REPEATED_SHARE * counts.total()


def _pairs(existing: dict[int, Key], added: dict[int, Key], with_label: bool) -> dict[int, int]:
    """Pair rows of equal values in their order, using each of the model's rows at most once."""

    def content(key: Key) -> Hashable:
        return (key.values, key.label) if with_label else key.values

    free = defaultdict(list)
    for position, key in reversed(existing.items()):
        free[content(key)].append(position)
    return {row: free[content(key)].pop() for row, key in added.items() if free[content(key)]}
