"""The arrays of scores: (resample, realization, sample, class), with one chunk to a block."""

import json
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from crdask.store.chunks import ChunkedArray, metadata_key, read_metadata
from crdask.store.records import digest
from crdask.store.run.store import RunStore

SMALL_BLOCK_BYTES = 2**17
LARGE_BLOCK_BYTES = 2**19
MIN_BLOCK_ROWS = 256
_ARRAY_NAME = re.compile(r"\w+_(validation|test|damaged)_[0-9a-f]{16}")


def block_rows(n_rows: int, n_classes: int) -> int:
    """Return the number of samples in a block, for `n_rows` samples and `n_classes` classes.

    The blocks are even: small enough to share among workers, and few enough to list.
    """
    row_bytes = 4 * n_classes
    block_bytes = min(max(n_rows * row_bytes // 16, SMALL_BLOCK_BYTES), LARGE_BLOCK_BYTES)
    most_rows = max(block_bytes // row_bytes, MIN_BLOCK_ROWS)
    n_blocks = max(-(-n_rows // most_rows), 1)
    return (n_rows // n_blocks // 16 + 1) * 16  # with room for a resample that is slightly larger


def array_name(context: str, identity: Mapping[str, Any], role: str) -> str:
    """Return a readable name that ends in a hash of all that decides an array's numbers.

    Parameters
    ----------
    context
        A hash of the data, the split, the setting and the view.
    identity
        The candidate's method, with its revision and options.
    role
        The role of the samples that are scored.
    """
    label = re.sub(r"\W", "_", identity["name"].rpartition(":")[2], flags=re.ASCII)
    return f"{label}_{role}_{digest([context, identity, role])}"


def score_array(store: RunStore, name: str, n_block_rows: int) -> ChunkedArray:
    """Return an array of scores, which need not have been written yet.

    Parameters
    ----------
    store, name
        The run's store, and the array's name in it.
    n_block_rows
        The number of samples in a block.
    """
    chunks = (1, 1, n_block_rows, store.identity.n_classes)
    return ChunkedArray(store.folder, name, chunks, "float32")


def stored_arrays(store: RunStore) -> dict[str, dict[str, Any]]:
    """Return the Zarr metadata of every array of scores in `store` that has any, by name."""
    names = [name for name in store.folder.children() if _ARRAY_NAME.fullmatch(name)]
    with ThreadPoolExecutor(8) as pool:
        nodes = pool.map(lambda name: read_metadata(store.folder, name), names)
    return {name: metadata for name, metadata in zip(names, nodes, strict=True) if metadata}


@dataclass(frozen=True)
class ScoreMetadata:
    """What the metadata of one array of scores should say.

    Attributes
    ----------
    array, role
        The array, and the role of its samples.
    shape
        (n_resamples, n_realizations, n_samples), at the least.
    attributes
        All that decides its numbers, in a form that people can read.
    """

    array: ChunkedArray
    role: str
    shape: tuple[int, int, int]
    attributes: dict[str, Any]


def write_score_metadata(store: RunStore, planned: Sequence[ScoreMetadata]) -> None:
    """Write the metadata of the `planned` arrays, and grow the other arrays in `store` to match.

    All arrays are given the same numbers of resamples and realizations, and a sample dimension
    named for its length, so that xarray can open them as one data set.
    """
    stored = {name: node for name, node in stored_arrays(store).items() if _has_score_shape(node)}
    shapes = [metadata.shape for metadata in planned] + [node["shape"] for node in stored.values()]
    n_resamples = max(shape[0] for shape in shapes)
    n_realizations = max(shape[1] for shape in shapes)
    for metadata in planned:
        n_rows = metadata.shape[2]
        if earlier := stored.pop(metadata.array.path, None):
            n_rows = max(n_rows, earlier["shape"][2])
        sizes = {
            "resample": n_resamples,
            "realization": n_realizations,
            f"{metadata.role}_sample_{n_rows}": n_rows,
            "class": store.identity.n_classes,
        }
        metadata.array.write_metadata(sizes, metadata.attributes)
    for name, node in stored.items():
        if node["shape"][:2] != [n_resamples, n_realizations]:
            node["shape"][:2] = [n_resamples, n_realizations]
            store.folder.put(metadata_key(name), json.dumps(node, indent=2).encode())


def _has_score_shape(node: Mapping[str, Any]) -> bool:
    shape = node.get("shape")
    return isinstance(shape, list) and len(shape) == 4
