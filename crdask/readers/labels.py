"""Labels as text that does not depend on the format they were saved in."""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from crdask.arrays import Array, Texts
from crdask.data.spelling import canonical_label, label_text, loose_key
from crdask.errors import InputError
from crdask.files.shell import quoted
from crdask.phrases import listing, shape_text

_MISSING_LABELS = ("", "na", "n/a", "nan", "null")
_TRAILING_ZEROS = re.compile(r"[.,](\d*[1-9]0+|000)$")


def is_missing(label: str) -> bool:
    """Return whether `label` is a usual way of writing that there is no label."""
    return label.lower() in _MISSING_LABELS


def as_text(values: Array) -> Texts:
    """Return each of `values` as `label_text` spells it."""
    if values.dtype.kind in "OT":
        return np.array(list(map(label_text, values.tolist())), dtype=np.str_)
    distinct, codes = np.unique(values, return_inverse=True)
    return np.array(list(map(label_text, distinct)), dtype=np.str_)[codes]


def as_labels(values: Array, source: str, *, gaps: bool = False) -> Texts:
    """Return the labels in an array, as text.

    Parameters
    ----------
    values
        A vector, a row, a column, or an (n_samples, n_classes) one-hot matrix.
    source
        What an error calls the array.
    gaps
        Whether a sample may have no label, which is then "".
    """
    if values.size > 1 and not is_vector(values.shape):
        if not is_one_hot(values):
            check_single_labels(values, source, {len(values)})
            raise InputError(
                f"{source} is {shape_text(values.shape)}, which is neither a vector nor one-hot. "
                "Give each sample exactly one label"
            )
        values = values.argmax(axis=1)
    labels = as_text(values.ravel())
    if not gaps and "" in labels:
        sample = np.argmax(labels == "") + 1
        raise InputError(f"{source} has no label for sample {sample}; label or remove that sample")
    return labels


def check_single_labels(values: Array, source: str, lengths: Collection[int]) -> None:
    """Refuse a 0/1 matrix that gives a sample several classes.

    Parameters
    ----------
    values
        An array that may hold labels, with its samples along either axis.
    source
        What the error calls the array.
    lengths
        The numbers of samples that there could be.
    """
    if values.ndim != 2 or values.dtype.kind not in "biuf" or not np.isin(values, (0, 1)).all():
        return
    for name, matrix in (("y[:, 0]", values), ("y[0]", values.T)):
        if len(matrix) not in lengths:
            continue
        n_labels = matrix.sum(axis=1)
        if n_labels.max() > 1:
            raise InputError(
                f"{source} gives sample {np.argmax(n_labels > 1) + 1} several labels, and "
                "multi-label data is not read. Run one job for each class, with that class's 0s "
                "and 1s as the labels. For the first class, save them with "
                f"numpy.save('labels.npy', {name}), and give --label-file labels.npy"
            )


def as_classes(parts: list[Texts], *, as_typed: bool, hint: str) -> list[Texts]:
    """Return every part's labels with one spelling for each number and truth value.

    Parameters
    ----------
    parts
        The labels of each part, such as training and test.
    as_typed
        Whether to accept labels that look like slips of typing, or like lists of other labels.
    hint
        The flag that an error suggests for accepting them.
    """
    spellings = [np.unique(labels).tolist() for labels in parts]
    names = {label: canonical_label(label) for distinct in spellings for label in distinct}
    for distinct in spellings:
        # No program writes one number as both 1.1 and 1.10: those are sections, or thousands.
        counts = Counter(names[label] for label in distinct)
        for label in distinct:
            if counts[names[label]] > 1 and _TRAILING_ZEROS.search(label):
                names[label] = label
    if not as_typed:
        check_typing(names.values(), "the labels", hint)
        _check_not_lists(set(names.values()), hint)
    respelt = []
    for distinct, labels in zip(spellings, parts, strict=True):
        class_names = np.array([names[label] for label in distinct], np.str_)
        respelt.append(class_names[np.searchsorted(distinct, labels)])
    return respelt


def _check_not_lists(classes: set[str], hint: str) -> None:
    """Refuse labels such as `cat;dog`, if several of them only list other labels."""
    listed = {name: _list_items(name) for name in sorted(classes)}
    singles = {name.strip("'\"[]") for name in classes}
    lists = [name for name, items in listed.items() if len(items) > 1 and set(items) <= singles]
    if len(lists) > 1:
        raise InputError(
            f"the labels {listing(map(repr, lists), 3)} seem to give a sample several labels, and "
            "multi-label data is not read. Run one job for each class, with a label that says "
            "whether the sample has that class. To make each combination a class instead, use "
            f"{hint}"
        )


def _list_items(label: str) -> list[str]:
    """Return the items of a label that is read as a list, without brackets or quotation marks."""
    if re.search("[;,|]", label):
        return [item.strip(" '\"[]") for item in re.split("[;,|]", label)]
    return re.findall(r"[^\s'\"\[\]]+", label)


def check_typing(names: Iterable[str], what: str, hint: str, shortest_word: int = 2) -> None:
    """Refuse names that differ only in how they are typed, such as `oak` and `Oak`.

    Parameters
    ----------
    names
        Labels, or the values of a column of text.
    what
        What the error calls them.
    hint
        The flag that the error suggests for accepting them.
    shortest_word
        The length from which case is ignored.
    """
    first_spellings: dict[str, str] = {}
    clashes = []
    for name in dict.fromkeys(names):
        first = first_spellings.setdefault(loose_key(name, shortest_word), name)
        if first != name:
            clashes.append(f"{first!r} and {name!r}")
    if clashes:
        raise InputError(
            f"{what} {listing(clashes)} differ only in how they are typed; correct them or, if "
            f"both are meant, use {hint}"
        )


def extract(values: Texts, pattern: str) -> Texts:
    """Return what `pattern` picks out of each of `values`, or "" where it does not match.

    That is the text in its first parentheses, or the whole match if it has none.
    """
    compiled = re.compile(pattern)
    group = min(1, compiled.groups)
    matches = map(compiled.search, values.tolist())
    return np.array([(match and match[group]) or "" for match in matches], dtype=np.str_)


def folders_and_names(ids: Texts) -> tuple[Texts, Texts]:
    """Split `ids` that are paths, with either kind of slash, into folders and file names."""
    folders, _, names = np.char.rpartition(np.char.replace(ids, "\\", "/"), "/").T
    return folders, names


def determines(keys: Array, values: Array, n_tried: int = 1) -> bool:
    """Return whether equal keys always have equal values, more surely than chance would give.

    Parameters
    ----------
    keys, values
        A key and a value for each sample.
    n_tried
        The number of columns that are tested in this way, any of which might pass by chance.
    """
    for rows in slice(300), slice(None):  # nearly always, the first rows show that they do not
        _, first, codes = np.unique(keys[rows], return_index=True, return_inverse=True)
        if (values[first][codes] != values[rows]).any():
            return False
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    # By chance, each row after a key's first would have that key's value with this probability.
    probabilities = np.delete(counts[codes] / len(values), first)
    return bool(probabilities.prod() * n_tried < 0.05)


def is_vector(shape: tuple[int, ...]) -> bool:
    """Return whether an array of this `shape` is a vector, a row or a column."""
    return len(shape) > 0 and sum(length != 1 for length in shape) <= 1


def is_one_hot(values: Array) -> bool:
    """Return whether each row of `values` has a single 1, and otherwise only 0 or -1."""
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        return False
    hot = values == 1
    return bool((hot.sum(axis=1) == 1).all() and (hot | (values == 0) | (values == -1)).all())


def is_whole(values: Array) -> bool:
    """Return whether all of `values`, NaN aside, are whole numbers."""
    if values.dtype.kind != "f":
        return values.dtype.kind in "biu"
    return bool(((values == np.rint(values)) | np.isnan(values)).all())


def picked(values: Texts | None, pattern: str | None, flag: str, source: str) -> Texts:
    """Return what --label-pattern or --group-pattern picks out of each ID.

    Parameters
    ----------
    values
        The IDs, or None if there are none, which is an error.
    pattern
        A regular expression, or None to keep the IDs whole. If it does not match every path, it is
        tried on the file names.
    flag, source
        The flag and the file, as an error names them.
    """
    if values is None:
        raise InputError(f"{source} has no IDs or file names for {flag}; name them with --id")
    if not pattern:
        return values
    parts = extract(values, pattern)
    if "" in parts:
        parts = extract(folders_and_names(values)[1], pattern)
    if "" in parts:
        raise InputError(
            f"{source}: {flag} {quoted(pattern)} does not match "
            f"{str(values[np.argmax(parts == '')])!r}; write one that matches every sample"
        )
    return parts
