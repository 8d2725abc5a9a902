"""The arrays of scores: (resample, realization, sample, class), with one chunk to a block."""

import json
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from crdask.splitting.sample_index import Role
from crdask.store.chunks import METADATA, ChunkedArray, read_metadata
from crdask.store.records import digest
from crdask.store.run.store import RunStore

SMALL_BLOCK_BYTES = 2**17
LARGE_BLOCK_BYTES = 2**19
MIN_BLOCK_ROWS = 256
_NAME = re.compile(r"\w+_(validation|test)_[0-9a-f]{16}")


def block_rows(n_rows: int, n_classes: int) -> int:
    """Rows to a block: even cuts, small enough to share out and few enough to list."""
    size = min(max(n_rows * n_classes * 4 // 16, SMALL_BLOCK_BYTES), LARGE_BLOCK_BYTES)
    n_blocks = max(-(-n_rows // max(size // (4 * n_classes), MIN_BLOCK_ROWS)), 1)
    return (n_rows // n_blocks // 16 + 1) * 16  # with room for a resample that is slightly larger


def array_name(context: str, identity: Mapping[str, Any], role: Role) -> str:
    """A readable name that ends in a hash of all that decides the array's numbers."""
    label = re.sub(r"\W", "_", identity["name"].rpartition(":")[2], flags=re.ASCII)
    return f"{label}_{role}_{digest([context, identity, role])}"


def score_array(store: RunStore, name: str, rows: int) -> ChunkedArray:
    return ChunkedArray(store.folder, name, (1, 1, rows, store.identity.n_classes), "float32")


def stored_arrays(store: RunStore) -> dict[str, dict[str, Any]]:
    """The metadata of every array of scores that has it."""
    names = [name for name in store.folder.children() if _NAME.fullmatch(name)]
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda name: read_metadata(store.folder, name), names)
    return {name: metadata for name, metadata in zip(names, found, strict=True) if metadata}


@dataclass(frozen=True)
class Described:
    """An array of scores with what its metadata should say."""

    array: ChunkedArray
    role: Role
    shape: tuple[int, int, int]
    attributes: dict[str, Any]


def describe_scores(store: RunStore, wanted: Sequence[Described]) -> None:
    """Write the metadata of new arrays, and grow the old.

    All arrays are given the same numbers of resamples and realizations, and a sample dimension
    named for its length, so that xarray can open them as one data set.
    """
    stored = {name: m for name, m in stored_arrays(store).items() if _shape(m)}
    shapes = [*(each.shape for each in wanted), *map(_shape, stored.values())]
    draws = [max(shape[axis] for shape in shapes) for axis in (0, 1)]
    for each in wanted:
        old = stored.pop(each.array.path, None)
        n_rows = max(each.shape[2], _shape(old)[2] if old else 0)
        sizes = {
            "resample": draws[0],
            "realization": draws[1],
            f"{each.role}_sample_{n_rows}": n_rows,
            "class": store.identity.n_classes,
        }
        each.array.describe(sizes, each.attributes)
    for name, metadata in stored.items():
        if metadata["shape"][:2] != draws:
            metadata["shape"][:2] = draws
            store.folder.put(f"{name}/{METADATA}", json.dumps(metadata, indent=2).encode())


def _shape(metadata: Mapping[str, Any]) -> tuple[int, ...]:
    shape = metadata.get("shape")
    return tuple(shape) if isinstance(shape, list) and len(shape) == 4 else ()
