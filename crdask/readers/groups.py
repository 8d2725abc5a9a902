"""Subjects, whose samples must stay on one side of every split."""

import re
import shlex
from dataclasses import replace

import numpy as np

from crdask.arrays import Texts
from crdask.errors import InputError
from crdask.readers.request import Request
from crdask.readers.samples import Samples

# An ID's start up to its last separator, or up to its first.
_PREFIXES = ("^(.+)_", "^(.+)-", "^([^_]+)_", "^([^-]+)-", r"^(.+)\.\d+$")


def with_groups(samples: Samples, request: Request) -> Samples:
    """Apply --group-pattern, refuse groups of one, and point out likely groups."""
    options = request.options
    if not (options.group or options.group_pattern):
        hint = _prefix_hint(samples.ids, samples.labels) if request.part == "train" else None
        return replace(samples, notes=(*samples.notes, hint)) if hint else samples
    groups = samples.ids if samples.groups is None and not options.group else samples.groups
    if groups is None:
        if request.part != "train":
            return samples
        raise InputError(
            f"{samples.source} has no column, variable or file names to take groups from; "
            "save each sample's subject beside it and name that with --group"
        )
    if options.group_pattern:
        groups = _extract(groups, options.group_pattern, samples.source)
    if (groups == "").any():
        raise InputError(
            f"{samples.source}: sample {np.argmax(groups == '') + 1} has no group; fill it in"
        )
    if request.part == "train" and len(np.unique(groups)) == len(groups):
        mend = _prefix_hint(groups, None) or "Name a subject that several samples share."
        raise InputError(
            f"{samples.source}: each of the {len(groups):,} samples is a group of its own, so "
            f"--group would keep nothing together. {mend}"
        )
    return replace(samples, groups=groups)


def note_shared_groups(other: Samples, train: Samples) -> Samples:
    """Parts that the user fixed are not redrawn, so subjects in both can only be reported."""
    if other.groups is None or train.groups is None:
        return other
    shared = np.intersect1d(other.groups, train.groups)
    if not len(shared):
        return other
    note = (
        f"{other.source}: {len(shared):,} of its groups, such as {shared[0]}, also occur in the "
        "training data, which flatters its accuracy."
    )
    return replace(other, notes=(*other.notes, note))


def _extract(values: Texts, pattern: str, source: str) -> Texts:
    search = re.compile(pattern).search
    subjects = []
    for value in values.tolist():
        if not (match := search(value)):
            raise InputError(
                f"{source}: --group-pattern {shlex.quote(pattern)} does not match {value!r}; "
                "write one that matches every sample"
            )
        subjects.append(match[min(1, match.re.groups)] or "")
    return np.array(subjects, dtype=np.str_)


def _prefix_hint(ids: Texts | None, labels: Texts | None) -> str | None:
    """A sentence about IDs whose starts repeat, unless those merely spell the classes."""
    if ids is None:
        return None
    bases = [name.rpartition("/")[2] for name in ids.tolist()]
    for pattern in _PREFIXES:
        search = re.compile(pattern).search
        starts = [match[1] for base in bases if (match := search(base))]
        n_starts = len(set(starts))
        if len(starts) < len(bases) or not 1 < n_starts <= len(bases) / 2:
            continue
        if labels is None or len(set(zip(starts, labels, strict=True))) > len(set(labels)):
            return (
                f"The IDs, such as {bases[0]}, share {n_starts:,} prefixes; if those are subjects, "
                f"keep each on one side of the split with --group-pattern {shlex.quote(pattern)}."
            )
    return None
