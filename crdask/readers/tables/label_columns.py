"""A table's labels: their column, guessed only where there is no rival, or a table of labels."""

import re
from collections import Counter
from itertools import compress, product
from pathlib import PurePosixPath

import numpy as np
from natsort import natsorted

from crdask.arrays import Array, Texts
from crdask.data.spelling import canonical_label
from crdask.errors import InputError
from crdask.files.shell import quoted
from crdask.readers import names
from crdask.readers.labels import determines, extract, folders_and_names, is_missing, is_one_hot
from crdask.readers.names import is_id, is_label
from crdask.readers.options import Request
from crdask.readers.tables.leaks import identifiers
from crdask.readers.tables.numbers import FAULTS, UNCALCULATED
from crdask.readers.tables.table import Column, Table

_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


def column_labels(table: Table, column: Column, request: Request) -> Texts:
    text = column.text
    if _ends_in_summary(column) or _ends_in_summary(table.columns[0]):
        raise InputError(f"{table.file}, row {table.lines[-1]} sums up the others; remove it")
    for row in np.flatnonzero((text == "") | (text == UNCALCULATED)).tolist():
        cause = "has no label; label or remove it, or leave such samples out with --unlabelled NA"
        cause += ", or --ignore it" if table.transposed else ""
        raise InputError(f"{table.place(row, column)} {FAULTS.get(text[row], cause)}")
    in_doubt = request.options.header == "auto" and request.dialect.header is not False
    if not table.headed and in_doubt and _starts_with_heading(column):
        raise InputError(
            f"{table.place(0, column)}: {str(text[0])!r} could be a heading or a class with one "
            "sample; use --header yes or --header no"
        )
    _check_holds_classes(table, column, request)
    return text


def _check_holds_classes(table: Table, column: Column, request: Request) -> None:
    is_fractional = column.is_numeric and not column.is_integer
    if is_fractional and len(column.counts) > max(len(table.lines) / 2, 9):
        flag = request.flag("label")
        raise InputError(f"{table.file}: {column} holds measurements, not classes; use {flag}")


def guess_label(table: Table, columns: list[Column], flag: str) -> Column:
    """The column that is named like a label or, failing that, the only one that looks like one."""
    declared = [column for column in columns if column.name == table.label]
    found = declared or named_as_label(columns) or _shaped_like_label(table, columns)
    if len(found) > 1 and all(_same_classes(found[0], other) for other in found[1:]):
        return min(found, key=lambda column: column.parsed is not None)
    if len(found) == 1:
        return found[0]
    if len(table.lines) == 1 and not table.headed:
        start = " ".join(column.text[0] for column in table.columns)[:60]
        raise InputError(f"{table.file} holds only the line {start!r}; download or save it again")
    listed = names.listing(map(str, found or columns))
    if found:
        raise InputError(f"{table.file}: the label could be {listed}; choose with {flag}")
    raise InputError(
        f"{table.file}: no column among {listed} is clearly the label; give its name or number "
        f"with {flag}, the labels' file with {flag}-file, or --orientation columns"
    )


def _ends_in_summary(column: Column) -> bool:
    if column.is_numeric:
        return False
    last = column.text[-1]
    return last.lower() in _SUMMARIES and last not in column.text[:-1] and len(column.text) >= 10


def _starts_with_heading(column: Column) -> bool:
    """Whether the first row alone has a label of its own, as a header of wavelengths would."""
    if column.parsed:
        return column.parsed.unreadable == (0,)
    if len(column.text) < 10:
        return False
    return column.text[0] not in column.text[1:] and np.count_nonzero(column.counts == 1) == 1


def named_as_label(columns: list[Column]) -> list[Column]:
    pattern = "(class|label|target)(id|name|code|no|idx|index)"
    glued = [c for c in columns if re.fullmatch(pattern, "".join(names.words(c.name)))]
    named = [column for column in columns if names.is_label(column.name)] + glued
    coordinates = any(column.name.lower() == "x" for column in columns)
    plain = [column for column in named if column.name.lower() != "y"]
    return plain or [column for column in named if _has_classes(column) and not coordinates]


def _shaped_like_label(table: Table, columns: list[Column]) -> list[Column]:
    ids = identifiers(columns)
    ids += [column for column in columns[:1] if column.is_integer and column.is_unique]
    columns = [column for column in columns if column not in ids]
    ends = columns[:1] + columns[-1:]
    discrete = [column for column in columns if _has_classes(column)]
    # Pixels and counts look like classes too, but a label is not found in their midst.
    if len(discrete) > len(columns) / 2:
        stems = Counter(map(_stem, columns))
        discrete = [c for c in discrete if c in ends or not c.parsed or stems[_stem(c)] < 3]
        if table.headed:
            discrete = [c for c in discrete if stems[_stem(c)] < 3] or discrete
    text = [c for c in columns if not c.parsed and 1 < len(c.counts) < c.counts.sum()]
    text = [column for column in text if not names.is_id(column.name)] or text
    numeric = [c for c in discrete if c.parsed and (c in ends or _is_balanced(c))]
    if not table.headed and text == columns[-1:] and set(text) <= set(discrete):
        return text
    found = [column for column in columns if column in text + numeric]
    if len(found) != 1:
        return found
    convincing = found[0] in discrete if text else found[0] in ends and _is_balanced(found[0])
    return found if convincing else []


def _stem(column: Column) -> str:
    """What pixel1 and pixel2 share."""
    return re.sub(r"[\d.]+", "#", column.name)


def _has_classes(column: Column) -> bool:
    return (column.is_integer or not column.is_numeric) and column.repeats


def _is_balanced(column: Column) -> bool:
    """Unlike a corner pixel, or a measurement that happens to be whole."""
    counts = column.counts
    mostly_one = len(counts) > 2 and counts.max() > 0.9 * counts.sum()
    return not mostly_one and (counts == 1).sum() <= max(len(counts) / 10, 1)


def _same_classes(one: Column, other: Column) -> bool:
    pairs = set(zip(one.text.tolist(), other.text.tolist(), strict=True))
    return len(pairs) == len(one.counts) == len(other.counts)


def table_labels(table: Table, request: Request, lengths: set[int], ids: Texts | None) -> Array:
    """The labels as an array, in the order of `ids` if the table lists them.

    lengths : the numbers of samples that the other file could hold.
    """
    return without_gaps(_listed_labels(table, request, lengths, ids), table, ids, request)


def without_gaps(labels: Array, table: Table, ids: Texts | None, request: Request) -> Array:
    """Refuse a blank among labels that are needed, or else spell it as --unlabelled does."""
    if not request.labelled or labels.dtype.kind != "U" or "" not in labels:
        return labels
    for mark in filter(is_missing, request.options.unlabelled):
        return np.where(labels == "", mark or "NA", labels)
    row = int(np.argmax(labels == ""))
    sample = repr(str(ids[row])) if ids is not None and len(ids) == len(labels) else row + 1
    raise InputError(
        f"{table.file} has no label for sample {sample}; "
        "label it, or leave such samples out with --unlabelled NA"
    )


def _listed_labels(table: Table, request: Request, lengths: set[int], ids: Texts | None) -> Array:
    columns = table.columns
    if len(table.lines) == 1 and len(columns) in lengths:
        return np.concatenate([column.text for column in columns])
    if len(columns) == 1:
        text = columns[0].text
        if ids is not None and not request.options.label_pattern and _names_files(text, ids):
            raise InputError(f"{table.file} lists the samples, but no labels; add a column of them")
        titled = len(text) not in lengths and len(text) - 1 in lengths and text[0] not in text[1:]
        return text[1:] if titled else text
    if not request.label and all(column.is_integer for column in columns):
        grid = np.column_stack([column.numbers for column in columns])
        is_map = not table.headed and set(grid.shape) <= lengths
        if is_map or is_one_hot(grid) or is_one_hot(grid.T):
            return grid
    key, order = joined_rows(table, ids, not request.labelled) if ids is not None else (None, None)
    rest = [column for column in columns if column is not key]
    unnamed = [column for column in identifiers(rest) if not _is_mark(column)]
    rest = [column for column in rest if column not in unnamed or is_label(column.name)] or rest
    flags = [request.options.group, *request.options.ignore]
    flagged = {column for name in flags if name and (column := table.find(name))}
    labels = labels_among(table, [c for c in rest if c not in flagged] or rest, request)
    if key:
        check_one_label_each(table, key, labels)
    return labels if order is None else np.append(labels, "")[order]


def _names_files(cells: Texts, ids: Texts) -> bool:
    """Return whether the cells are the samples' file names, each of them once."""
    files = {name for name in folders_and_names(ids)[1].tolist() if re.search(r"\.[a-zA-Z]", name)}
    return len(files) == len(ids) and files <= set(folders_and_names(cells)[1].tolist())


def labels_among(table: Table, columns: list[Column], request: Request) -> Texts:
    """Return the labels in a table that holds no features: one column, or one for each class.

    --label may name the columns of the classes, by a glob or with commas between them.
    """
    flag = request.flag("label")
    if request.label:
        wanted = [request.label] if table.select(request.label) else request.label.split(",")
        chosen = [column for name in wanted for column in table.select(name, flag, strict=True)]
    elif named_as_label(columns) or not (chosen := class_columns(columns)):
        chosen = columns if len(columns) == 1 else [guess_label(table, columns, flag)]
    elif len(chosen) == 2 and request.schema and request.schema.revision == 0:
        chosen = chosen[:1]  # such a model's classes are the 0 and 1 of the first column
    if len(chosen) == 1:
        _check_holds_classes(table, chosen[0], request)
        return chosen[0].text
    labels = _marked_classes(table, chosen, flag)
    rivals = [c for c in columns if c.is_text and _may_be_labels(c)]
    rivals = [c for c in rivals if not determines(c.encoded[1], labels)]
    if rivals and not request.label:
        listed = quoted(",".join(column.name for column in chosen))
        raise InputError(
            f"{table.file}: the label could be {names.listing(map(str, rivals))}, or the 0/1 "
            f"columns, one for each class; choose with {flag} {quoted(rivals[0].name)} or "
            f"{flag} {listed}"
        )
    return labels


def _may_be_labels(column: Column) -> bool:
    """Return whether a column's values repeat, and it names neither subjects nor parts."""
    if not _has_classes(column) or is_id(column.name):
        return False
    return not all(map(names.part_named, column.encoded[0]))


def class_columns(columns: list[Column]) -> list[Column]:
    """Return the columns of 0s and 1s that stand for a class each, if there are several.

    Beside other such columns, they are the neighbours that mark each row exactly once.
    """
    marks = [column for column in columns if _is_mark(column)]
    if len(marks) < 2:
        return []
    n_rows = len(marks[0].cells)
    totals = np.cumsum([0, *(_ones(column).sum() for column in marks)])
    runs = []
    for start, total in enumerate(totals):
        run = marks[start : np.searchsorted(totals, total + n_rows, side="right") - 1]
        if total + n_rows in totals and len(run) > 1 and np.any(list(map(_ones, run)), 0).all():
            runs.append(run)
    if runs:
        return max(runs, key=len)
    # Rows with several marks, or with none, are refused as such, unless text may be the label.
    others = [column for column in columns if column not in marks]
    return [] if any(_may_be_labels(column) for column in others) else marks


def _is_mark(column: Column) -> bool:
    """Return whether a column holds 0s and 1s, apart from a slip or two."""
    if not column.parsed or not len(column.counts):
        return False
    return len(_odd_marks(column)) <= min(len(column.cells) // 20, 2)


def _odd_marks(column: Column) -> list[int]:
    """Return the rows that hold neither 0 nor 1, and are not empty."""
    if not column.parsed:
        return np.flatnonzero(column.text).tolist()
    is_odd = ~np.isin(column.numbers, (0, 1)) & ~np.isnan(column.numbers)
    return sorted([*np.flatnonzero(is_odd).tolist(), *column.parsed.unreadable])


def _ones(column: Column) -> Array:
    return np.asarray(column.numbers == 1)


def _marked_classes(table: Table, columns: list[Column], flag: str) -> Texts:
    """Return the name of the column that marks each row, or "" if none does."""
    for column in columns:
        for row in _odd_marks(column):
            raise InputError(
                f"{table.place(row, column)}: {str(column.text[row])!r} is neither 0 nor 1, though "
                f"the column seems to stand for a class; correct it, or name the labels' one "
                f"column with {flag}"
            )
    marks = np.column_stack([_ones(column) for column in columns])
    for row in np.flatnonzero(marks.sum(axis=1) > 1).tolist():
        marked = [column.name for column in compress(columns, marks[row])]
        raise InputError(
            f"{table.file}, row {table.lines[row]} gives a sample several labels "
            f"({names.listing(marked)}), and multi-label data is not read; run one job for each "
            f"class, as with {flag} {quoted(marked[0])}, or keep a single 1 in each row"
        )
    classes = [column.name if table.headed else str(at) for at, column in enumerate(columns)]
    return np.where(marks.any(axis=1), np.array(classes)[marks.argmax(axis=1)], "")


def check_one_label_each(table: Table, key: Column, labels: Texts) -> None:
    """Refuse a table that lists one sample in several rows, with different labels."""
    if len(set(zip(key.text, labels, strict=True))) > len(key.encoded[0]):
        raise InputError(
            f"{table.file} gives an ID in {key} several labels, and multi-label data is not read; "
            "keep one row for each"
        )


def joined_rows(table: Table, ids: Texts, gaps: bool) -> tuple[Column | None, Array | None]:
    """The column that lists the IDs, as paths, names or stems, and each sample's row in it.

    gaps : whether it may list only some of the samples. The row of any other is −1.
    """
    listed = identifiers(table.columns) + [c for c in table.columns if _may_list_ids(c)]
    whole, *_ = spellings = _spellings(ids)
    ours = [keys for keys in spellings if len(set(keys)) == len(set(ids))]
    misses, partial = [], []
    for column in dict.fromkeys(listed + [c for c in table.columns if not c.parsed]):
        if np.array_equal(column.text, ids):
            return column if column.is_unique else None, None
        # Row numbers on one side are nothing to compare names with.
        is_moot = column not in listed or (column.is_index and _is_numbering(column.text))
        is_moot = is_moot or (_is_numbering(ids) and not column.parsed and not _is_shuffled(column))
        for theirs, keys in product(written := _spellings(column.text), ours):
            rows = {name: row for row, name in enumerate(theirs)}
            absent = [key for key in keys if key not in rows]
            if len(absent) < len(keys) and len(rows) == len(column.encoded[0]):
                joined = column, np.array([rows.get(key, -1) for key in keys])
                if not absent:
                    return joined
                # That some of a/1.png and b/1.png agree once both are shortened proves nothing.
                if gaps and not is_moot and (keys == whole or theirs == written[0]):
                    partial.append(joined)
            if not is_moot:
                misses.append((len(absent), (absent or keys)[0], column.name, theirs[0]))
    if partial:
        return max(partial, key=lambda joined: (joined[1] >= 0).sum())
    for _, key, name, other in sorted(misses):
        raise InputError(
            f"{table.file} has no row for {key!r}, though {name} lists IDs such as {other!r}; "
            "add its label, spell the IDs alike, or name the samples' own with --id"
        )
    return None, None


def _may_list_ids(column: Column) -> bool:
    is_discrete = column.is_integer or not column.is_numeric
    is_varied = len(column.counts) > len(column.cells) / 2 and not is_label(column.name)
    return is_discrete and (is_varied or is_id(column.name))


def _spellings(ids: Texts) -> list[list[str]]:
    paths = [PurePosixPath(name.replace("\\", "/")) for name in ids.tolist()]
    stems = [path.stem if path.suffix[1:2].isalpha() else path.name for path in paths]
    return [[canonical_label(str(path)) for path in paths], [path.name for path in paths], stems]


def _is_numbering(ids: Texts) -> bool:
    return any(ids.tolist() == [str(first + at) for at in range(len(ids))] for first in (0, 1))


def _is_shuffled(column: Column) -> bool:
    """Whether it numbers the rows, as P1, P2 and P3 do, but in another order."""
    found = extract(column.text, r"0*(\d+)\D*$")
    return not _is_numbering(found) and _is_numbering(np.array(natsorted(found)))
