"""Finding the groups: exact repeats, near copies and the samples of one subject.

Sweeps, estimators and updates all find their groups here. A group's number is its first sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from crdask.arrays import Array, Ints, distinct
from crdask.data.codes import codes_of, firsts
from crdask.data.row_source import RowSource
from crdask.data.schema import Schema
from crdask.splitting.copies.search import DistinctRows, find_near_copies
from crdask.splitting.sample_index import number_groups


@dataclass(frozen=True, eq=False)
class SampleFile:
    """What groups are found from, for the samples of one file.

    reader : None if the samples cannot be compared with the training file's.
    hashes : of each row's values.
    subjects : each sample's subject, or "" if it has none.
    """

    reader: RowSource | None
    hashes: Ints
    subjects: Array | None = None


@dataclass(frozen=True, eq=False)
class Groups:
    """Numbers for the samples of all files, in the files' order.

    units : shared by the samples of one group.
    copies : shared by exact repeats and near copies, whatever their subjects.
    n_near_samples, n_near_sets : how many samples have near copies, and how many sets they form.
    """

    numbers: Ints
    copies: Ints
    n_near_samples: int = 0
    n_near_sets: int = 0


def find_groups(
    files: Sequence[SampleFile], labels: Ints, schema: Schema, ungrouped: bool = False
) -> Groups:
    """Group the samples within and across files.

    Parameters
    ----------
    files : the training file, and then any validation and test files.
    labels : the classes of the training file's samples. No other label is used.
    schema : what the samples are. The pixels of a scene are not searched for near copies.
    ungrouped : whether to group only the exact repeats within each file, as `--group none` asks.
    """
    starts = np.cumsum([0, *(len(file.hashes) for file in files)]).tolist()
    if ungrouped:
        repeats = np.concatenate(
            [starts[at] + number_groups(f.hashes) for at, f in enumerate(files)]
        )
        return Groups(repeats, repeats)
    hashes = np.concatenate([file.hashes for file in files]) if files[1:] else files[0].hashes
    repeats = number_groups(hashes)
    is_first = np.split(repeats == np.arange(len(repeats), dtype=np.int32), starts[1:-1])
    searched = [
        DistinctRows(file.reader, np.flatnonzero(own).astype(np.int32), start)
        for file, own, start in zip(files, is_first, starts, strict=False)
        if file.reader is not None
    ]
    copies, subjects = repeats, subject_numbers(files)
    links = find_near_copies(searched, labels, schema, cautious=subjects is not None)
    if len(links):
        copies = _joined(repeats, _without_whole_classes(links, repeats, labels))
    near_sets = distinct(copies[copies != repeats])
    n_near_samples = int(np.isin(copies, near_sets).sum()) if len(near_sets) else 0
    units = copies if subjects is None else number_groups(copies, subjects)
    return Groups(units, copies, n_near_samples, len(near_sets))


def subject_numbers(files: Sequence[SampleFile]) -> Ints | None:
    """Number every sample by its subject. A sample with none gets a negative number of its own."""
    named = [file.subjects for file in files if file.subjects is not None]
    if not named:
        return None
    names, codes = codes_of(np.concatenate(named))
    counts = [len(file.hashes) for file in files]
    rows = np.flatnonzero(np.repeat([file.subjects is not None for file in files], counts))
    known = (names.astype(str) != "")[codes]
    numbers = -1 - np.arange(sum(counts), dtype=np.int32)
    numbers[rows[known]] = codes[known]
    return numbers


def _joined(numbers: Ints, links: Ints) -> Ints:
    """Merge the sets of samples that `links` connect. Each set is numbered by its first sample."""
    graph = scipy.sparse.coo_array((np.ones(len(links)), tuple(links.T)), (len(numbers),) * 2)
    return firsts(scipy.sparse.csgraph.connected_components(graph, directed=False)[1][numbers])


def _without_whole_classes(links: Ints, repeats: Ints, labels: Ints) -> Ints:
    """Drop the links of any cluster that holds a whole class: it is a class, and not copies."""
    clusters = _joined(repeats, links)
    own = clusters[: len(labels)]
    scattered = labels[own != own[firsts(labels)]]
    return links[~np.isin(clusters[links[:, 0]], own[~np.isin(labels, scattered)])]
