"""Subjects, whose samples must stay on one side of every split, and other parts of an ID."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from crdask.arrays import Texts
from crdask.errors import InputError
from crdask.readers.labels import determines, extract
from crdask.readers.options import ReadOptions
from crdask.readers.samples import Samples

# An ID's start up to its last separator, its first, or the end of its first number.
_PREFIXES = ("^(.+)_", "^(.+)-", "^([^_]+)_", "^([^-]+)-", r"^(.+)\.\d+$", r"^(\D*\d+)[^\d.]")


def picked(values: Texts | None, pattern: str | None, flag: str, source: str) -> Texts:
    """The part of each ID, or of each path's file name, that --label- or --group-pattern picks."""
    if values is None:
        raise InputError(f"{source} has no IDs or file names for {flag}; name them with --id")
    if not pattern:
        return values
    found = extract(values, pattern)
    if "" in found and "" in (found := extract(np.char.rpartition(values, "/")[:, 2], pattern)):
        raise InputError(
            f"{source}: {flag} {shlex.quote(pattern)} does not match "
            f"{str(values[np.argmax(found == '')])!r}; write one that matches every sample"
        )
    return found


def with_groups(samples: Samples, options: ReadOptions, train: Samples | None = None) -> Samples:
    """The groups that flags name or, in the training part, that the IDs show."""
    groups, source = samples.groups, samples.source
    if not (options.group or options.group_pattern or train):
        return _with_subjects(samples)
    if groups is None and options.group_pattern and not options.group:
        groups = samples.ids
    if train and (groups is None or train.groups is None):
        return replace(samples, groups=None)
    if options.group_pattern:
        groups = picked(groups, options.group_pattern, "--group-pattern", source)
    if groups is None:
        raise InputError(f"{source} has no column or variable for --group; save the subjects in it")
    if "" in groups:
        raise InputError(f"{source}: sample {np.argmax(groups == '') + 1} has no group; fill it in")
    if not train and len(np.unique(groups)) == len(groups):
        raise InputError(
            f"{source}: each of the {len(groups):,} samples is a group of its own; name a subject "
            "that several share, or pick it out of the ID as with --group-pattern '^(.+)_'"
        )
    # Parts that the user fixed are not redrawn, so subjects in both can only be reported.
    if train and train.groups is not None and len(shared := np.intersect1d(groups, train.groups)):
        samples = samples.noting(
            f"{source}: {len(shared):,} of its groups, such as {shared[0]}, also occur in the "
            "training data, which flatters its accuracy."
        )
    return replace(samples, groups=groups)


def groups_like(samples: Samples, ids: Texts, groups: Texts) -> Texts | None:
    """The subjects that more samples have by the rule that found `groups` among earlier `ids`."""
    if samples.groups is not None:
        return samples.groups
    earlier = replace(samples, ids=ids[groups != ""])
    for (_, known), (_, found) in zip(_offers(earlier), _offers(samples), strict=False):
        if np.array_equal(known, groups[groups != ""]):
            return found
    return None


def _offers(samples: Samples) -> Iterator[tuple[str, Texts]]:
    """What may be subjects, with the flag that would say so. A file may offer its own."""
    if samples.groups is not None:
        column = (shlex.quote(spec.name) for spec in samples.layout.columns if spec.kind == "group")
        yield f"--group {next(column, 'VARIABLE')}", samples.groups
    if samples.ids is not None and not samples.layout.scene:
        folders, _, bases = np.char.rpartition(samples.ids, "/").T
        yield from [("--group-pattern '.+'", samples.ids), ("--group folder", folders)]
        yield from ((f"--group-pattern {shlex.quote(p)}", extract(bases, p)) for p in _PREFIXES)


def _with_subjects(samples: Samples) -> Samples:
    """The fewest groups that have one label each, if each class has several."""
    assert samples.labels is not None
    offers = [(flag, groups) for flag, groups in _offers(samples) if "" not in groups]
    hints = []
    for flag, groups in sorted(offers, key=lambda offer: len(np.unique(offer[1]))):
        names, first = np.unique(groups, return_index=True)
        found = f"{samples.source}: its IDs suggest {len(names):,} subjects, such as {names[0]}"
        per_class = Counter(samples.labels[first].tolist())
        if not determines(groups, samples.labels):
            if 1 < len(names) <= len(groups) / 2:
                hints.append(f"{found}; to keep each on one side of the split, use {flag}.")
        elif min(per_class.values()) > 1:
            note = f"{found}; each stays on one side of every split, unless you give --group none."
            return replace(samples, groups=groups).noting(note)
        elif len(names) >= 2 * len(per_class):
            lone = per_class.most_common()[-1][0]
            raise InputError(f"{found}, but {lone!r} has only one; use {flag} or --group none")
    return replace(samples, groups=None).noting(*hints[:1])
