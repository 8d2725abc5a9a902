"""Tables that hold labels and no features, and their join to the samples by ID."""

import re
from itertools import compress, product
from pathlib import PurePosixPath

import numpy as np
from natsort import natsorted

from crdask.arrays import Array, Texts
from crdask.data.spelling import canonical_label
from crdask.errors import InputError
from crdask.files.shell import quoted
from crdask.phrases import listing
from crdask.readers import names
from crdask.readers.labels import determines, extract, folders_and_names, is_missing, is_one_hot
from crdask.readers.names import is_id, is_label
from crdask.readers.options import Request
from crdask.readers.tables.label_columns import (
    check_holds_classes,
    guess_label,
    has_classes,
    named_as_label,
)
from crdask.readers.tables.leaks import id_columns
from crdask.readers.tables.numbers import is_numbering
from crdask.readers.tables.table import Column, Table


def table_labels(table: Table, request: Request, lengths: set[int], ids: Texts | None) -> Array:
    """Return the labels in a table, in the order of the samples.

    Parameters
    ----------
    table
        The label file.
    request
        What is being read.
    lengths
        The numbers of samples that the other file could hold.
    ids
        The samples' IDs, if they have any. A table that lists them is joined on them.

    Returns
    -------
    labels
        A vector of text, or a matrix of numbers if the table is a map or is one-hot.
    """
    return without_gaps(_listed_labels(table, request, lengths, ids), table, ids, request)


def without_gaps(labels: Array, table: Table, ids: Texts | None, request: Request) -> Array:
    """Return the labels with each blank spelt as --unlabelled spells it, or else refuse a blank.

    Parameters
    ----------
    labels
        The labels, with "" for a blank.
    table, ids
        The table of labels and the samples' IDs, if any, for the error to name.
    request
        What is being read. Samples that need no labels keep their blanks.
    """
    if not request.labelled or labels.dtype.kind != "U" or "" not in labels:
        return labels
    if marks := [mark for mark in request.options.unlabelled if is_missing(mark)]:
        return np.where(labels == "", marks[0] or "NA", labels)
    row = int(np.argmax(labels == ""))
    sample = repr(str(ids[row])) if ids is not None and len(ids) == len(labels) else row + 1
    raise InputError(
        f"{table.file} has no label for sample {sample}; "
        "label it, or leave such samples out with --unlabelled NA"
    )


def _listed_labels(table: Table, request: Request, lengths: set[int], ids: Texts | None) -> Array:
    """Return the labels in a row, a column, a map, a one-hot matrix, or a table with IDs."""
    columns = table.columns
    if len(table.lines) == 1 and len(columns) in lengths:
        return np.concatenate([column.text for column in columns])
    if len(columns) == 1:
        text = columns[0].text
        if ids is not None and not request.options.label_pattern and _names_files(text, ids):
            raise InputError(f"{table.file} lists the samples, but no labels; add a column of them")
        has_one_too_many = len(text) not in lengths and len(text) - 1 in lengths
        has_title = has_one_too_many and text[0] not in text[1:]
        return text[1:] if has_title else text
    if not request.label and all(column.is_integer for column in columns):
        grid = np.column_stack([column.numbers for column in columns])
        is_map = not table.has_header and set(grid.shape) <= lengths
        if is_map or is_one_hot(grid) or is_one_hot(grid.T):
            return grid

    id_column, rows = None, None
    if ids is not None:
        id_column, rows = joined_rows(table, ids, gaps=not request.labelled)
    labels = labels_among(table, _label_candidates(table, id_column, request), request)
    if id_column:
        check_one_label_each(table, id_column, labels)
    return labels if rows is None else np.append(labels, "")[rows]


def _label_candidates(table: Table, id_column: Column | None, request: Request) -> list[Column]:
    """Return the columns other than IDs and those that flags name, unless that leaves none."""
    rest = [column for column in table.columns if column is not id_column]
    other_ids = [column for column in id_columns(rest) if not _is_indicator(column)]
    rest = [column for column in rest if column not in other_ids or is_label(column.name)] or rest
    flagged = {
        table.find(name) for name in (request.options.group, *request.options.ignore) if name
    }
    return [column for column in rest if column not in flagged] or rest


def _names_files(cells: Texts, ids: Texts) -> bool:
    """Return whether the cells are the samples' file names, each of them once."""
    files = {name for name in folders_and_names(ids)[1].tolist() if re.search(r"\.[a-zA-Z]", name)}
    return len(files) == len(ids) and files <= set(folders_and_names(cells)[1].tolist())


def labels_among(table: Table, columns: list[Column], request: Request) -> Texts:
    """Return the labels in a table that holds no features: one column, or one for each class.

    Parameters
    ----------
    table
        A label file or a list of images.
    columns
        Its columns that may hold the labels.
    request
        What is being read. --label may name the columns of the classes, by a glob or with commas
        between them.
    """
    flag = request.flag("label")
    chosen = _label_columns(table, columns, request)
    if len(chosen) == 1:
        check_holds_classes(table, chosen[0], flag)
        return chosen[0].text
    labels = _indicated_classes(table, chosen, flag)
    rivals = [
        column
        for column in columns
        if column.is_text and _may_be_labels(column) and not determines(column.codes, labels)
    ]
    if rivals and not request.label:
        listed = quoted(",".join(column.name for column in chosen))
        raise InputError(
            f"{table.file}: the label could be {listing(map(str, rivals))}, or the 0/1 columns, "
            f"one for each class. Choose with {flag} {quoted(rivals[0].name)} or {flag} {listed}"
        )
    return labels


def _label_columns(table: Table, columns: list[Column], request: Request) -> list[Column]:
    """Return the label's one column, or the 0/1 column of each class."""
    flag = request.flag("label")
    if request.label:
        wanted = [request.label] if table.select(request.label) else request.label.split(",")
        return [column for name in wanted for column in table.select(name, flag, strict=True)]
    indicators = [] if named_as_label(columns) else class_columns(columns)
    if not indicators:
        return columns if len(columns) == 1 else [guess_label(table, columns, flag)]
    if len(indicators) == 2 and request.schema and request.schema.revision == 0:
        return indicators[:1]  # such a model's classes are the 0 and 1 of the first column
    return indicators


def _may_be_labels(column: Column) -> bool:
    """Return whether a column's values repeat, and it names neither subjects nor parts."""
    if not has_classes(column) or is_id(column.name):
        return False
    return not all(map(names.part_named, column.distinct))


def class_columns(columns: list[Column]) -> list[Column]:
    """Return the `columns` of 0s and 1s that stand for a class each, if there are several.

    Beside other such columns, they are the neighbours that mark each row exactly once.
    """
    indicators = [column for column in columns if _is_indicator(column)]
    if len(indicators) < 2:
        return []
    n_rows = len(indicators[0].cells)
    totals = np.cumsum([0, *(_ones(column).sum() for column in indicators)])
    runs = []
    for start, total in enumerate(totals):
        if total + n_rows not in totals:
            continue
        stop = np.searchsorted(totals, total + n_rows, side="right") - 1
        run = indicators[start:stop]
        if len(run) > 1 and np.any([_ones(column) for column in run], axis=0).all():
            runs.append(run)
    if runs:
        return max(runs, key=len)
    # Rows with several marks, or with none, are refused as such, unless text may be the label.
    others = [column for column in columns if column not in indicators]
    return [] if any(_may_be_labels(column) for column in others) else indicators


def _is_indicator(column: Column) -> bool:
    """Return whether a column holds 0s and 1s, apart from a slip or two."""
    if not column.parsed or not len(column.counts):
        return False
    return len(_non_binary_rows(column)) <= min(len(column.cells) // 20, 2)


def _non_binary_rows(column: Column) -> list[int]:
    """Return the rows that hold neither 0 nor 1, and are not empty."""
    if not column.parsed:
        return np.flatnonzero(column.text).tolist()
    is_odd = ~np.isin(column.numbers, (0, 1)) & ~np.isnan(column.numbers)
    return sorted([*np.flatnonzero(is_odd).tolist(), *column.parsed.unreadable])


def _ones(column: Column) -> Array:
    return np.asarray(column.numbers == 1)


def _indicated_classes(table: Table, columns: list[Column], flag: str) -> Texts:
    """Return the name of the column that marks each row, or "" if none does."""
    for column in columns:
        if rows := _non_binary_rows(column):
            raise InputError(
                f"{table.describe_cell(rows[0], column)}: {str(column.text[rows[0]])!r} is neither "
                "0 nor 1, though the column seems to stand for a class; correct it, or name the "
                f"labels' one column with {flag}"
            )
    marks = np.column_stack([_ones(column) for column in columns])
    has_several = marks.sum(axis=1) > 1
    if has_several.any():
        row = has_several.argmax()
        marked = [column.name for column in compress(columns, marks[row])]
        raise InputError(
            f"{table.file}, row {table.lines[row]} gives a sample several labels "
            f"({listing(marked)}), and multi-label data is not read; run one job for each "
            f"class, as with {flag} {quoted(marked[0])}, or keep a single 1 in each row"
        )
    if table.has_header:
        classes = [column.name for column in columns]
    else:
        classes = [str(index) for index in range(len(columns))]
    return np.where(marks.any(axis=1), np.array(classes)[marks.argmax(axis=1)], "")


def check_one_label_each(table: Table, id_column: Column, labels: Texts) -> None:
    """Refuse a table that lists one sample in several rows, with different labels.

    Parameters
    ----------
    table
        A label file or a list of images.
    id_column
        The column that names each row's sample.
    labels
        Each row's label.
    """
    if len(set(zip(id_column.text, labels, strict=True))) > len(id_column.distinct):
        raise InputError(
            f"{table.file} gives an ID in {id_column} several labels, and multi-label data is not "
            "read; keep one row for each"
        )


def joined_rows(table: Table, ids: Texts, gaps: bool) -> tuple[Column | None, Array | None]:
    """Join a table to some samples by their IDs, which it may list as paths, file names or stems.

    Parameters
    ----------
    table
        A label file.
    ids
        The samples' IDs.
    gaps
        Whether the table may list only some of the samples.

    Returns
    -------
    id_column
        The column that lists the IDs, or None if no column does so uniquely.
    rows
        Each sample's row, or −1 if it has none. None means that the table's own order holds.

    Raises
    ------
    InputError
        If a column seems to list the IDs, but lacks one of them.
    """
    likely = id_columns(table.columns)
    likely += [column for column in table.columns if _may_list_ids(column)]
    text_columns = [column for column in table.columns if not column.parsed]
    id_spellings = spellings_of(ids)
    unambiguous = [keys for keys in id_spellings if len(set(keys)) == len(set(ids))]
    misses = []
    partial_joins = []
    for column in dict.fromkeys(likely + text_columns):
        if np.array_equal(column.text, ids):
            return column if column.is_unique else None, None
        should_match = column in likely and _is_comparable(column, ids)
        cell_spellings = spellings_of(column.text)
        for cells, keys in product(cell_spellings, unambiguous):
            row_of = {cell: row for row, cell in enumerate(cells)}
            absent = [key for key in keys if key not in row_of]
            if len(absent) < len(keys) and len(row_of) == len(column.distinct):
                join = column, np.array([row_of.get(key, -1) for key in keys])
                if not absent:
                    return join
                # That some of a/1.png and b/1.png agree once both are shortened proves nothing.
                has_whole_side = keys == id_spellings[0] or cells == cell_spellings[0]
                if gaps and should_match and has_whole_side:
                    partial_joins.append(join)
            if should_match:
                misses.append((len(absent), (absent or keys)[0], column.name, cells[0]))
    if partial_joins:
        return max(partial_joins, key=lambda join: (join[1] >= 0).sum())
    if misses:
        _, key, name, example = min(misses)
        raise InputError(
            f"{table.file} has no row for {key!r}, though {name} lists IDs such as {example!r}. "
            "Add a row with its label, or spell the IDs alike in both places. If the samples' "
            "IDs are in another column, name it with --id"
        )
    return None, None


def _is_comparable(column: Column, ids: Texts) -> bool:
    """Return whether a mismatch would mean anything. Row numbers cannot be compared with names."""
    if column.is_index and is_numbering(column.text.tolist()):
        return False
    return not is_numbering(ids.tolist()) or bool(column.parsed) or _is_shuffled(column)


def _may_list_ids(column: Column) -> bool:
    """Return whether a column is of text or whole numbers, and varies or is named as an ID does."""
    is_discrete = column.is_integer or not column.is_numeric
    is_varied = len(column.counts) > len(column.cells) / 2 and not is_label(column.name)
    return is_discrete and (is_varied or is_id(column.name))


def spellings_of(ids: Texts) -> list[list[str]]:
    """Return the `ids` as whole paths, as file names, and as file names with no suffix."""
    paths = [PurePosixPath(name.replace("\\", "/")) for name in ids.tolist()]
    stems = [path.stem if path.suffix[1:2].isalpha() else path.name for path in paths]
    return [[canonical_label(str(path)) for path in paths], [path.name for path in paths], stems]


def _is_shuffled(column: Column) -> bool:
    """Return whether a column numbers the rows, as P1, P2 and P3 do, but in another order."""
    numbers = extract(column.text, r"0*(\d+)\D*$").tolist()
    return not is_numbering(numbers) and is_numbering(natsorted(numbers))
