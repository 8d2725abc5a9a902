"""The search for near copies in a training file, and between it and the other files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from crdask.arrays import Array, Bools, Floats, Ints, batches
from crdask.data.codes import firsts
from crdask.data.kinds import kind_of
from crdask.data.kinds.sketches import MAX_WIDTH, Sketcher
from crdask.data.random_streams import random_stream
from crdask.data.row_source import RowSource
from crdask.data.schema import Schema
from crdask.splitting.copies.clusters import MIN_CLUSTERS, Clusters, may_have_copies

SCALING_CELLS = 2**17  # of the rows from which a sketcher learns the columns' scales
SAMPLE_CELLS = 2**23  # of one sketch of the rows on which the quick test is made
ALWAYS_SEARCHED = 400  # so few rows are searched sooner than tested


@dataclass(frozen=True, eq=False)
class DistinctRows:
    """The samples of one file that repeat no earlier sample.

    Attributes
    ----------
    reader
        Reads the file's samples.
    rows : (n_distinct,)
        The distinct samples' ascending numbers in the file.
    start
        The number of the file's first sample among the samples of all files.
    """

    reader: RowSource
    rows: Ints
    start: int = 0

    def sample(self, n_rows: int, n_runs: int) -> Ints:
        """Return about `n_rows` of the rows, in `n_runs` runs, because files are read in blocks."""
        if len(self.rows) <= n_rows:
            return self.rows
        runs = list(batches(len(self.rows), max(n_rows // n_runs, 1)))
        chosen = np.sort(random_stream(0, "copies").permutation(len(runs))[:n_runs])
        return np.concatenate([self.rows[runs[index]] for index in chosen])


@dataclass(frozen=True, eq=False)
class _Sketched:
    """The sketches of the samples that have these `numbers` among all files' samples."""

    numbers: Ints
    sketches: list[Floats]

    @classmethod
    def of(cls, file: DistinctRows, rows: Ints, sketcher: Sketcher) -> "_Sketched":
        blocks = file.reader.map_blocks(partial(_quietly, sketcher), rows)
        sketches = [np.concatenate(parts) for parts in zip(*blocks, strict=True)]
        return cls(file.start + rows, sketches)

    def followed_by(self, other: "_Sketched") -> "_Sketched":
        pairs = zip(self.sketches, other.sketches, strict=True)
        return _Sketched(np.r_[self.numbers, other.numbers], list(map(np.concatenate, pairs)))


def find_near_copies(
    files: Sequence[DistinctRows], labels: Ints, schema: Schema, cautious: bool = False
) -> Ints:
    """Return links from samples to the first of their near copies.

    The training file is searched alone, so its links owe nothing to the other files. Each later
    file is searched together with those before it, and only its own samples gain links.

    Parameters
    ----------
    files
        The training file, and then any others in their order.
    labels : (n_training,)
        The class of every row of the training file.
    schema
        What the samples are, which decides how they are sketched.
    cautious
        Whether to link only the clearest copies, because false links would chain subjects.

    Returns
    -------
    (n_links, 2)
        Pairs of numbers among the samples of all files.
    """
    links = [np.empty((0, 2), dtype=int)]
    train = files[0]
    sketcher = _sketcher(train, schema) if len(train.rows) >= MIN_CLUSTERS else None
    if sketcher is None:
        return links[0]
    files = [file for file in files if len(file.rows)]
    n_sampled = SAMPLE_CELLS // int(np.clip(schema.n_features, 32, MAX_WIDTH))
    sample: _Sketched | None = None  # of this file and those before it
    for n_files, file in enumerate(files, 1):
        file_sample = _Sketched.of(file, file.sample(n_sampled, 256), sketcher)
        sample = sample.followed_by(file_sample) if sample else file_sample
        if not _is_worth_searching(sample, sample.numbers >= file.start):
            continue
        searched = sample
        if any(len(other.rows) > n_sampled for other in files[:n_files]):
            wholes = (_Sketched.of(other, other.rows, sketcher) for other in files[:n_files])
            searched = reduce(_Sketched.followed_by, wholes)
        judged = searched.numbers >= file.start
        by_sketch = _first_copies(searched, judged, sketcher, labels[train.rows], cautious)
        if n_files > 1 and by_sketch:
            # With one link each, a later file's samples cannot join two training groups.
            by_sketch = [np.min(by_sketch, axis=0)]
        for first_copies in by_sketch:
            is_linked = judged & (first_copies != searched.numbers)
            links.append(np.column_stack([searched.numbers[is_linked], first_copies[is_linked]]))
    return np.concatenate(links)


def _is_worth_searching(sample: _Sketched, judged: Bools) -> bool:
    """Return whether the samples are few, or a quick test finds that some `judged` have copies."""
    if len(judged) <= ALWAYS_SEARCHED:
        return True
    return any(may_have_copies(points, judged) for points in sample.sketches)


def _sketcher(train: DistinctRows, schema: Schema) -> Sketcher | None:
    """Return the sketcher for this kind of sample, or None if it is not to be searched."""

    def some_rows() -> Array:
        count = int(np.clip(SCALING_CELLS // schema.n_features, 64, 1024))
        return train.reader.take(train.sample(count, 32))

    with np.errstate(all="ignore"):  # as in `_quietly`
        return kind_of(schema).sketcher(some_rows)


def _first_copies(
    searched: _Sketched, judged: Bools, sketcher: Sketcher, labels: Ints, cautious: bool
) -> list[Ints]:
    """Return each sample's first copy in each sketch, or [] if none shows `judged` copies."""
    by_sketch = [
        Clusters.of(points, resolution, labels)
        for points, resolution in zip(searched.sketches, sketcher.resolutions, strict=True)
    ]
    share = max(clusters.share_of_copies(judged) for clusters in by_sketch)
    if not share:
        return []
    return [searched.numbers[firsts(clusters.copies(share, cautious))] for clusters in by_sketch]


def _quietly(function: Callable[[Array], Any], rows: Array) -> Any:
    """Call `function` with no warnings, since a sketch just omits values too large for float32."""
    with np.errstate(all="ignore"):
        return function(rows)
