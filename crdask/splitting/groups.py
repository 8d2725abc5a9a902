"""Finding the groups: exact repeats, near copies and the samples of one subject.

Sweeps, estimators and updates all find their groups here. A group's number is its first sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Array, Ints, distinct
from crdask.data.codes import codes_of, firsts
from crdask.data.row_source import RowSource
from crdask.data.schema import Schema
from crdask.splitting.copies.search import DistinctRows, find_near_copies
from crdask.splitting.sample_index import merge_linked, number_groups


@dataclass(frozen=True, eq=False)
class SampleFile:
    """The samples of one file, as `find_groups` needs them.

    Attributes
    ----------
    reader
        Reads the samples. It is None if they cannot be compared with the training file's.
    hashes : (n_samples,)
        The hash of each row's values.
    subjects : (n_samples,)
        Each sample's subject, or "" if it has none.
    """

    reader: RowSource | None
    hashes: Ints
    subjects: Array | None = None


@dataclass(frozen=True, eq=False)
class Groups:
    """The groups of the samples of all files, in the files' order.

    Attributes
    ----------
    numbers : (n_samples,)
        A number that the samples of one group share.
    copies : (n_samples,)
        A number that exact repeats and near copies share, whatever their subjects.
    n_near_samples, n_near_sets
        How many samples have near copies, and how many sets they form.
    """

    numbers: Ints
    copies: Ints
    n_near_samples: int = 0
    n_near_sets: int = 0


def find_groups(
    files: Sequence[SampleFile], labels: Ints, schema: Schema, ungrouped: bool = False
) -> Groups:
    """Return the groups of the samples, within and across files.

    Parameters
    ----------
    files
        The training file, and then any validation and test files.
    labels : (n_training,)
        The classes of the training file's samples. No other label is used.
    schema
        What the samples are. The pixels of a scene are not searched for near copies.
    ungrouped
        Whether to group only the exact repeats within each file, as `--group none` asks.
    """
    starts = np.cumsum([0, *(len(file.hashes) for file in files[:-1])]).tolist()
    if ungrouped:
        pairs = zip(starts, files, strict=True)
        repeats = np.concatenate([start + number_groups(file.hashes) for start, file in pairs])
        return Groups(repeats, repeats)

    # One file's hashes are not copied, since there may be millions.
    hashes = files[0].hashes if len(files) == 1 else np.concatenate([file.hashes for file in files])
    repeats = number_groups(hashes)
    is_original = np.split(repeats == np.arange(len(repeats), dtype=np.int32), starts[1:])
    searched = [
        DistinctRows(file.reader, np.flatnonzero(mask).astype(np.int32), start)
        for file, mask, start in zip(files, is_original, starts, strict=True)
        if file.reader is not None
    ]
    subjects = subject_numbers(files)
    links = find_near_copies(searched, labels, schema, cautious=subjects is not None)
    copies = repeats
    if len(links):
        copies = merge_linked(repeats, _without_whole_classes(links, repeats, labels))

    near_sets = distinct(copies[copies != repeats])
    n_near_samples = int(np.isin(copies, near_sets).sum()) if len(near_sets) else 0
    numbers = copies if subjects is None else number_groups(copies, subjects)
    return Groups(numbers, copies, n_near_samples, len(near_sets))


def subject_numbers(files: Sequence[SampleFile]) -> Ints | None:
    """Return the number of each sample's subject, or None if none of the `files` has subjects.

    A sample with no subject gets a negative number of its own.
    """
    named = [file.subjects for file in files if file.subjects is not None]
    if not named:
        return None
    names, codes = codes_of(np.concatenate(named))
    counts = [len(file.hashes) for file in files]
    rows = np.flatnonzero(np.repeat([file.subjects is not None for file in files], counts))
    has_subject = (names.astype(str) != "")[codes]
    numbers = -1 - np.arange(sum(counts), dtype=np.int32)
    numbers[rows[has_subject]] = codes[has_subject]
    return numbers


def _without_whole_classes(links: Ints, repeats: Ints, labels: Ints) -> Ints:
    """Drop the links of any cluster that holds a whole class: it is a class, and not copies."""
    clusters = merge_linked(repeats, links)
    training_clusters = clusters[: len(labels)]
    scattered_classes = labels[training_clusters != training_clusters[firsts(labels)]]
    class_clusters = training_clusters[~np.isin(labels, scattered_classes)]
    return links[~np.isin(clusters[links[:, 0]], class_clusters)]
