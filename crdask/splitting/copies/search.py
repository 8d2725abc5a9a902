"""The search for near copies in a training file, and between it and the other files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from crdask.arrays import Array, Bools, Floats, Ints, batches
from crdask.data.codes import firsts
from crdask.data.kinds import kind_of
from crdask.data.kinds.sketches import (
    MAX_WIDTH,
    Sketcher,
)
from crdask.data.random_streams import random_stream
from crdask.data.row_source import RowSource
from crdask.data.schema import Schema
from crdask.splitting.copies.clusters import MIN_CLUSTERS, Clusters, may_hold_copies

SCALING_CELLS = 2**17
SAMPLE_CELLS = 2**23  # of one sketch of the rows on which the quick test is made
ALWAYS_SEARCHED = 400  # so few rows are searched sooner than tested


@dataclass(frozen=True, eq=False)
class DistinctRows:
    """The samples of one file that repeat no earlier sample.

    rows : their ascending numbers in the file.
    start : the number, among all files' samples, of this file's first.
    """

    reader: RowSource
    rows: Ints
    start: int = 0

    def sample(self, n_rows: int, n_runs: int) -> Ints:
        """About so many of the rows, in so many runs, because files are read in blocks."""
        if len(self.rows) <= n_rows:
            return self.rows
        runs = list(batches(len(self.rows), max(n_rows // n_runs, 1)))
        chosen = np.sort(random_stream(0, "copies").permutation(len(runs))[:n_runs])
        return np.concatenate([self.rows[runs[place]] for place in chosen])


@dataclass(frozen=True, eq=False)
class _Sketched:
    """The sketches of the samples that have these `numbers` among all files' samples."""

    numbers: Ints
    sketches: list[Floats]

    @classmethod
    def of(cls, file: DistinctRows, rows: Ints, sketcher: Sketcher) -> "_Sketched":
        blocks = file.reader.map_blocks(partial(_quietly, sketcher), rows)
        return cls(file.start + rows, [np.concatenate(each) for each in zip(*blocks, strict=True)])

    def followed_by(self, other: "_Sketched") -> "_Sketched":
        pairs = zip(self.sketches, other.sketches, strict=True)
        return _Sketched(np.r_[self.numbers, other.numbers], list(map(np.concatenate, pairs)))


def find_near_copies(
    files: Sequence[DistinctRows], labels: Ints, schema: Schema, cautious: bool = False
) -> Ints:
    """Return links of shape (n_links, 2), each from a sample to the first of its near copies.

    files : the training file, and then any others in their order.
    labels : of every row of the training file.
    cautious : whether to link only the clearest copies, because false links would chain subjects.

    The training file is searched alone, so its links owe nothing to the other files. Each later
    file is searched together with those before it, and only its own samples gain links.
    """
    links = [np.empty((0, 2), dtype=int)]
    if len(files[0].rows) < MIN_CLUSTERS or (sketcher := _sketcher(files[0], schema)) is None:
        return links[0]
    files = [file for file in files if len(file.rows)]
    n_sampled = SAMPLE_CELLS // int(np.clip(schema.n_features, 32, MAX_WIDTH))
    sample: _Sketched | None = None
    for count, file in enumerate(files, 1):
        own = _Sketched.of(file, file.sample(n_sampled, 256), sketcher)
        searched = sample = sample.followed_by(own) if sample else own
        judged = sample.numbers >= file.start
        if len(judged) > ALWAYS_SEARCHED and not any(
            may_hold_copies(points, judged) for points in sample.sketches
        ):
            continue
        if any(len(each.rows) > n_sampled for each in files[:count]):
            wholes = (_Sketched.of(each, each.rows, sketcher) for each in files[:count])
            searched = reduce(_Sketched.followed_by, wholes)
        judged = searched.numbers >= file.start
        leaders = _leaders(searched, judged, sketcher, labels[files[0].rows], cautious)
        if count > 1 and leaders:
            # With one link each, a later file's samples cannot join two training groups.
            leaders = [np.min(leaders, axis=0)]
        for each in leaders:
            linked = judged & (each != searched.numbers)
            links.append(np.column_stack([searched.numbers[linked], each[linked]]))
    return np.concatenate(links)


def _sketcher(train: DistinctRows, schema: Schema) -> Sketcher | None:
    def some_rows() -> Array:
        count = int(np.clip(SCALING_CELLS // schema.n_features, 64, 1024))
        return train.reader.take(train.sample(count, 32))

    with np.errstate(all="ignore"):  # as in `_quietly`
        return kind_of(schema).sketcher(some_rows)


def _leaders(
    searched: _Sketched, judged: Bools, sketcher: Sketcher, labels: Ints, cautious: bool
) -> list[Ints]:
    """Each sample's first copy in each sketch, if any sketch shows copies among the `judged`."""
    found = [
        Clusters.of(points, resolution, labels)
        for points, resolution in zip(searched.sketches, sketcher.resolutions, strict=True)
    ]
    share = max(clusters.share_of_copies(judged) for clusters in found)
    if not share:
        return []
    return [searched.numbers[firsts(clusters.copies(share, cautious))] for clusters in found]


def _quietly(function: Callable[[Array], Any], rows: Array) -> Any:
    """Values too large for single precision are left out of a sketch, and are no error."""
    with np.errstate(all="ignore"):
        return function(rows)
