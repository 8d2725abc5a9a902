"""Each part's subjects, whose samples must stay on one side of every split.

A subject has one name in all the parts, and different subjects have different names.
"""

from dataclasses import replace

import numpy as np

from crdask.arrays import Bools, Texts
from crdask.data.spelling import loose_key
from crdask.errors import InputError
from crdask.files.shell import quoted
from crdask.readers.labels import picked
from crdask.readers.options import ReadOptions
from crdask.readers.samples import FileSamples, Parts
from crdask.readers.subjects.detection import (
    IN_CLASS,
    NEARLY_ALWAYS,
    Subjects,
    codes_of,
    in_classes,
    label_agreement,
    offers,
)
from crdask.readers.subjects.likeness import (
    FeatureReader,
    Keyed,
    trials_across_files,
    trials_within_classes,
)


def with_named_groups(parts: Parts, options: ReadOptions) -> Parts:
    """Give each part the subjects that --group or --group-pattern names."""
    groups = {part: _named(samples, options) for part, samples in parts.items()}
    source, own = parts["train"].source, groups["train"]
    if own is None:
        raise InputError(f"{source} has no column or variable for --group; save the subjects in it")
    later = [each for part, each in groups.items() if part != "train" and each is not None]
    if len(np.unique(own)) == len(own) and not any(np.isin(each, own).any() for each in later):
        raise InputError(
            f"{source}: each of the {len(own):,} samples is a group of its own; name a subject "
            "that several share, or pick it out of the ID as with "
            f"--group-pattern {quoted('^(.+)_')}"
        )
    return _linked({part: replace(parts[part], subjects=groups[part]) for part in parts})


def _named(samples: FileSamples, options: ReadOptions) -> Texts | None:
    groups = samples.subjects
    if groups is None and not options.group:
        groups = samples.ids
    if groups is None:
        return None
    groups = picked(groups, options.group_pattern, "--group-pattern", samples.source)
    if "" in groups:
        sample = np.argmax(groups == "") + 1
        raise InputError(f"{samples.source}: sample {sample} has no group; fill it in")
    return groups


def with_found_groups(parts: Parts, subjects: Subjects | None) -> Parts:
    """Give each part the subjects that were found in the training part, or else across parts."""
    if not (subjects := subjects or _shared_with_later_parts(parts)):
        return {part: replace(samples, subjects=None) for part, samples in parts.items()}
    grouped = {}
    for part, samples in parts.items():
        groups = subjects.of(samples)
        in_ids = samples.subjects is None and not subjects.offer.column.name
        grouped[part] = replace(
            samples, subjects=groups, subjects_from_ids=in_ids and part != "train"
        )
    return _linked(grouped)


def _shared_with_later_parts(parts: Parts) -> Subjects | None:
    """Find subjects that have one sample in training, and others in validation or test."""
    train = parts["train"]
    later = [samples for part, samples in parts.items() if part != "train"]
    for offer in offers(train) if later else ():
        if not offer.is_id or offer.column.features:
            continue
        values = offer.column.values
        for samples in later if offer.n_values > len(values) / 2 else ():
            theirs = Subjects(offer).of(samples)
            if theirs is None or samples.schema.measured or not np.isin(theirs, values).any():
                continue
            ours, keyed = _keyed(replace(train, subjects=values), replace(samples, subjects=theirs))
            is_same = _has_training_label(keyed, ours)[np.isin(keyed.values, ours.values)]
            if is_same.mean() > 0.8 and trials_across_files(keyed, ours).show_likeness(0.8):
                return Subjects(offer)
    return None


def _linked(parts: Parts) -> Parts:
    """Give later parts' subjects the names of training's, if and only if they are the same."""
    train, linked = parts["train"], dict(parts)
    for part, samples in parts.items():
        if part == "train" or samples.subjects is None:
            continue
        assert train.subjects is not None
        groups = _spelt_as_in(train.subjects, samples.subjects)
        linked[part] = samples = replace(samples, subjects=groups)
        if (is_namesake := _namesakes(train, samples)).any():
            linked[part] = replace(
                samples, subjects=np.where(is_namesake, np.char.add(groups, f" in {part}"), groups)
            ).noting(
                f"{samples.source}: subjects such as {groups[is_namesake][0]} have an ID that "
                "training has too, but are other subjects: their IDs start again."
            )
    return linked


def _spelt_as_in(known: Texts, groups: Texts) -> Texts:
    """Undo what another program may have done to an ID: 007 may come back as 7 or 7.0."""
    names = set(known.tolist())
    spellings = {loose_key(name).lstrip("0"): name for name in sorted(names) if name}
    if len(spellings) < len(names - {""}):
        return groups
    distinct, codes = np.unique(groups, return_inverse=True)
    found = [
        name and spellings.get(loose_key(name).lstrip("0"), name) for name in distinct.tolist()
    ]
    return np.array(found, np.str_)[codes]


def _namesakes(train: FileSamples, later: FileSamples) -> Bools:
    """Return which later samples have a training subject's ID, and are shown to be another's.

    If training's subjects can be told by their features, the features decide. Otherwise an ID is
    believed unless the labels disagree, or other samples have the very IDs of training's.
    """
    ours, theirs = _keyed(train, later)
    is_shared = np.isin(theirs.values, ours.values)
    if not is_shared.any():
        return is_shared
    has_label = _has_training_label(theirs, ours)
    own = trials_within_classes(ours)
    if own.show_likeness() and not later.schema.measured:
        is_namesake = np.zeros(len(is_shared), bool)
        # IDs that start again in each class are shared in both ways, and mean it in only one.
        for chosen in has_label, is_shared & ~has_label:
            if not trials_across_files(theirs.where(chosen), ours).show_same_subjects(own):
                is_namesake |= chosen
        return is_namesake
    goes_with_label = label_agreement(ours.values, ours.classes) >= NEARLY_ALWAYS
    disagrees = goes_with_label and has_label[is_shared].mean() < 0.7
    return is_shared & (disagrees or _repeats_the_ids(train, later))


def _repeats_the_ids(train: FileSamples, later: FileSamples) -> bool:
    """Return whether subjects were picked out of IDs of which most occur in training too."""
    if not later.subjects_from_ids or train.ids is None or later.ids is None:
        return False
    is_repeated = np.isin(later.ids, train.ids)
    return len(np.unique(train.ids)) == len(train.ids) and bool(is_repeated.mean() > 0.5)


def _keyed(train: FileSamples, later: FileSamples) -> tuple[Keyed, Keyed]:
    """Return both parts with one numbering of their classes and of their groups."""
    n_train, n_later = train.values.shape[0], later.values.shape[0]
    classes = np.unique(np.r_[train.labels, later.labels], return_inverse=True)[1]
    groups = codes_of(np.r_[train.subjects, later.subjects])
    return (
        Keyed(FeatureReader(train.values), np.arange(n_train), classes[:n_train], groups[:n_train]),
        Keyed(FeatureReader(later.values), np.arange(n_later), classes[n_train:], groups[n_train:]),
    )


def _has_training_label(later: Keyed, train: Keyed) -> Bools:
    """Return which later samples have a group and a label that occur together in training."""
    n_classes = max(later.classes.max(), train.classes.max()) + 1
    return np.isin(*(each.values * n_classes + each.classes for each in (later, train)))


def groups_like(samples: FileSamples, ids: Texts, groups: Texts) -> Texts | None:
    """The subjects that more samples have by the rule that found `groups` among earlier `ids`."""
    known = groups[groups != ""]
    restarts = bool((np.char.find(known, IN_CLASS) >= 0).all())
    if restarts:
        known = np.char.partition(known, IN_CLASS)[:, 0]
    earlier = replace(samples, ids=ids[groups != ""], subjects=None, annotations=())
    fitting = [each for each in offers(earlier) if np.array_equal(each.column.values, known)]
    found = Subjects(fitting[0]).of(samples) if fitting else None
    if found is None:
        found = samples.subjects if samples.subjects is not None else _column_like(samples, known)
    if found is None or not restarts or samples.labels is None:
        return found
    return in_classes(found, samples.labels)


def _column_like(samples: FileSamples, known: Texts) -> Texts | None:
    """Return the ID in a label file that has known subjects or, failing that, repeats most."""
    columns = [each.values for each in samples.annotations if each.is_id and not each.features]
    columns = [
        values
        for values in columns
        if np.isin(values, known).any() or len(np.unique(values)) < len(values)
    ]
    return max(
        columns,
        key=lambda values: (np.isin(values, known).any(), -len(np.unique(values))),
        default=None,
    )
