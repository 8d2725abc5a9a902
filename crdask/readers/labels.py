"""Labels as text that does not depend on the format they were saved in."""

import re
from collections.abc import Collection, Iterable

import numpy as np

from crdask.arrays import Array, Texts
from crdask.data.spelling import canonical_label, label_text, loose_key
from crdask.errors import InputError
from crdask.files.shell import quoted
from crdask.readers.names import by, listing

_NO_LABEL = ("", "na", "n/a", "nan", "null")


def is_missing(label: str) -> bool:
    """Return whether this is a usual way of writing that there is no label."""
    return label.lower() in _NO_LABEL


def as_text(values: Array) -> Texts:
    if values.dtype.kind in "OT":
        return np.array(list(map(label_text, values.tolist())), dtype=np.str_)
    distinct, codes = np.unique(values, return_inverse=True)
    return np.array(list(map(label_text, distinct)), dtype=np.str_)[codes]


def as_labels(values: Array, place: str, *, gaps: bool = False) -> Texts:
    """Labels from a vector, a row, a column or a (sample, class) one-hot matrix.

    gaps : whether a sample may have no label, which is then "".
    """
    if values.size > 1 and not is_vector(values.shape):
        if not is_one_hot(values):
            check_single_labels(values, place, {len(values)})
            raise InputError(
                f"{place} is {by(values.shape)}, neither a vector nor one-hot; "
                "give each sample exactly one label"
            )
        values = values.argmax(axis=1)
    labels = as_text(values.ravel())
    if not gaps and "" in labels:
        sample = np.argmax(labels == "") + 1
        raise InputError(f"{place} has no label for sample {sample}; label or remove that sample")
    return labels


def check_single_labels(values: Array, place: str, lengths: Collection[int]) -> None:
    """Refuse a 0/1 matrix that gives a sample several classes, for samples of one of `lengths`."""
    if values.ndim != 2 or values.dtype.kind not in "biuf" or not np.isin(values, (0, 1)).all():
        return
    for name, matrix in (("y[:, 0]", values), ("y[0]", values.T)):
        if len(matrix) in lengths and (n_labels := matrix.sum(axis=1)).max() > 1:
            raise InputError(
                f"{place} gives sample {np.argmax(n_labels > 1) + 1} several labels, and "
                "multi-label data is not read; run one job for each class, with that class's "
                f"0s and 1s as the labels: numpy.save('labels.npy', {name}) saves the first "
                "class's, for --label-file labels.npy"
            )


def as_classes(parts: list[Texts], *, as_typed: bool, hint: str) -> list[Texts]:
    """Every part's labels in one spelling. Unless `as_typed`, slips of typing are refused."""
    spellings = [np.unique(labels).tolist() for labels in parts]
    names = {label: canonical_label(label) for labels in spellings for label in labels}
    for labels in spellings:
        # No program writes one number in two such ways: they are sections, or thousands.
        odd = [label for label in labels if re.search(r"[.,](\d*[1-9]0+|000)$", label)]
        if len(values := [names[label] for label in labels]) > len(set(values)):
            names |= {label: label for label in odd if values.count(names[label]) > 1}
    if not as_typed:
        check_typing(names.values(), "the labels", hint)
        _check_not_lists(set(names.values()), hint)
    return [
        np.array([names[label] for label in known], np.str_)[np.searchsorted(known, labels)]
        for known, labels in zip(spellings, parts, strict=True)
    ]


def _check_not_lists(classes: set[str], hint: str) -> None:
    """Refuse labels such as `cat;dog`, if several of them only list other labels."""
    listed = {name: re.findall(r"[^\s;,|'\"\[\]]+", name) for name in sorted(classes)}
    for name in listed:
        if re.search("[;,|]", name):
            listed[name] = [each.strip(" '\"[]") for each in re.split("[;,|]", name)]
    singles = {name.strip("'\"[]") for name in classes}
    lists = [name for name, items in listed.items() if len(items) > 1 and set(items) <= singles]
    if len(lists) > 1:
        raise InputError(
            f"the labels {listing(map(repr, lists), 3)} seem to give a sample several labels, and "
            "multi-label data is not read; run one job for each class, with a label that says "
            f"whether the sample has it or, to make each combination a class, use {hint}"
        )


def check_typing(names: Iterable[str], what: str, hint: str, shortest: int = 2) -> None:
    seen: dict[str, str] = {}
    pairs = [
        (seen.setdefault(loose_key(name, shortest), name), name) for name in dict.fromkeys(names)
    ]
    if listed := listing(f"{one!r} and {other!r}" for one, other in pairs if one != other):
        raise InputError(
            f"{what} {listed} differ only in how they are typed; correct them or, if both are "
            f"meant, use {hint}"
        )


def extract(values: Texts, pattern: str) -> Texts:
    """What the pattern's first parentheses pick out of each value; "" where it does not match."""
    matches = map(re.compile(pattern).search, values.tolist())
    return np.array([(m and m[min(1, m.re.groups)]) or "" for m in matches], dtype=np.str_)


def folders_and_names(ids: Texts) -> tuple[Texts, Texts]:
    """Split IDs that are paths, with either kind of slash, at their last step."""
    folders, _, names = np.char.rpartition(np.char.replace(ids, "\\", "/"), "/").T
    return folders, names


def determines(keys: Array, values: Array, n_tried: int = 1) -> bool:
    """Whether equal keys have equal values, as chance would not give in so many tries."""
    for rows in slice(300), slice(None):  # nearly always, the first rows show that they do not
        _, first, codes = np.unique(keys[rows], return_index=True, return_inverse=True)
        if (values[first][codes] != values[rows]).any():
            return False
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return bool(np.delete(counts[codes] / len(values), first).prod() * n_tried < 0.05)


def is_vector(shape: tuple[int, ...]) -> bool:
    return len(shape) > 0 and sum(length != 1 for length in shape) <= 1


def is_one_hot(values: Array) -> bool:
    """Whether each row is 1 in one place and, elsewhere, 0 or -1."""
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        return False
    hot = values == 1
    return bool((hot.sum(axis=1) == 1).all() and (hot | (values == 0) | (values == -1)).all())


def is_whole(values: Array) -> bool:
    """Whether all the numbers, gaps aside, are integers."""
    if values.dtype.kind != "f":
        return values.dtype.kind in "biu"
    return bool(((values == np.rint(values)) | np.isnan(values)).all())


def picked(values: Texts | None, pattern: str | None, flag: str, source: str) -> Texts:
    """The part of each ID, or of each path's file name, that --label- or --group-pattern picks."""
    if values is None:
        raise InputError(f"{source} has no IDs or file names for {flag}; name them with --id")
    if not pattern:
        return values
    found = extract(values, pattern)
    if "" in found and "" in (found := extract(folders_and_names(values)[1], pattern)):
        raise InputError(
            f"{source}: {flag} {quoted(pattern)} does not match "
            f"{str(values[np.argmax(found == '')])!r}; write one that matches every sample"
        )
    return found
