"""Which columns are features, and which only tell a row's position, subject or label."""

import re
from collections.abc import Iterable

import numpy as np

from crdask.arrays import Array, Ints
from crdask.errors import InputError
from crdask.files.shell import quoted
from crdask.readers import names
from crdask.readers.labels import check_typing, determines
from crdask.readers.samples import Annotation
from crdask.readers.tables.categories import has_categories
from crdask.readers.tables.dates import is_counted_time, is_written_date
from crdask.readers.tables.table import Column, Table

_TIME = re.compile(
    r"\b((date)?time(stamp)?|date|epoch|elapsed|secs?|(second|minute|hour)s|day|week|month|year"
    r"|batch|frame|session)\b"
)
_PLACE = re.compile(
    r"(gps |utm |pos |pixel |coord )?([xy]|lat(itude)?|lon(g|gitude)?|lng|easting|northing|row"
    r"|col(umn)?)( pos(ition)?| coord(inate)?| utm| deg| [muk]?m)?"
)


def chosen_features(
    table: Table, free: list[Column], kept: set[Column], classes: Ints
) -> tuple[list[Column], Column | None, list[str]]:
    """The features, the column that may name subjects, and notes of what was left out."""
    rest, notes = {column: None for column in free if column not in kept}, []

    def leave_out(reason: str, columns: list[Column]) -> list[Column]:
        for column in columns:
            del rest[column]
        if listed := names.listing(column.name for column in columns if column.number):
            notes.append(f"Left out as {reason}: {listed}.")
        return columns

    def stop(doubt: str, columns: Iterable[Column]) -> None:
        doubted = [column for column in dict.fromkeys(columns) if column in rest]
        if not doubted:
            return
        message = (
            f"{table.file} has a column that {doubt}: "
            f"{names.listing(repr(column.name) for column in doubted)}; "
            "make it a feature with --keep, or leave it out with --ignore"
        )
        for column in doubted:
            if classes.max() + 1 < len(column.counts) <= len(classes) / 2:
                message += f"; if it names subjects or batches, give --group {quoted(column.name)}"
                break
        raise InputError(message)

    ids = leave_out("an index or ID", identifiers([*rest]))
    leave_out("the file's header says", [c for c in rest if c.name in table.not_features])
    empty = [c for c in rest if c.is_numeric and np.isnan(c.numbers).all()]
    leave_out("empty, or neither numbers nor text", empty)
    leave_out("dates", [column for column in rest if is_written_date(column)])
    copies = _class_constants([*rest], classes)
    leave_out("the label in other words", [c for c, same in copies.items() if same or c.is_text])
    nested = [column for column in rest if _is_nested(column, classes)]
    subjects = leave_out("subjects", [c for c in nested if _is_coded(c, classes.max() + 1)])
    varied = [column for column in rest if column.is_text and not has_categories(column)]
    leave_out("text that has one value, or whose values seldom recur", varied)
    stop("has one label for each value", nested)
    stop("is constant within every class, as a trait or a copy of the label is", copies)
    for column in (column for column in rest if column.is_text):
        what = f"{table.file}: in {column.name!r},"
        check_typing(column.categories, what, "--keep", shortest=3)  # Aa is not aa
    numbers = [column for column in rest if not column.is_text]
    stop("tells the label, and may be a serial number, time or place", _telling(numbers, classes))
    if not (features := [column for column in free if column in kept or column in rest]):
        cause = f"{table.file} has no column to learn from; check --separator, or use --keep."
        raise InputError(" ".join([cause, *notes]))
    ids = [c for c in ids if len(c.counts) > 1 and not c.is_unique and not _counts_rows(c)]
    subjects += [column for column in ids if _is_nested(column, classes)]
    return features, min(subjects or ids, key=lambda c: len(c.counts), default=None), notes


def annotation_of(column: Column) -> Annotation:
    """Return a column that is no feature, as a possible name of subjects."""
    is_id = column.is_index or names.is_id(column.name) or names.is_subject(column.name)
    if column.is_numeric and not is_id:
        return Annotation(column.name, column.numbers)
    return Annotation(column.name, column.categories.astype(np.str_)[column.encoded[1]], is_id)


def identifiers(columns: list[Column]) -> list[Column]:
    """Saved indices, columns that count the rows, and IDs that name and values both show."""
    counters = _few([column for column in columns if _counts_rows(column)], columns)
    # R calls a saved index X on reading it back, and a subset keeps its rows' numbers.
    if not any(column.name == "Y" for column in columns):
        saved = [c for c in columns[:1] if c.name == "X" and c.is_integer and c.is_unique]
        counters += [c for c in saved if abs(c.numbers).max() < 20 * len(c.cells)]
    return [c for c in columns if c.is_index or c in counters or _is_named_id(c)]


def _counts_rows(column: Column) -> bool:
    """Whether it runs 1, 2, 3, perhaps starting again, or shuffled."""
    if not column.is_integer or len(values := column.numbers) < 4:
        return False
    values = values[~np.isnan(values)] if column.cells.null_count else values
    steps = np.count_nonzero(values[1:] == values[:-1] + 1)
    if len(values) < 10:
        return column.number == 1 and steps == len(values) - 1 and values[0] in (0, 1)
    spans_rows = float(values.max()) - float(values.min()) == len(values) - 1
    restarts = steps >= 0.8 * len(values) and column.number == 1 and len(column.counts) > 4
    return (restarts and not _is_time(column)) or (spans_rows and column.is_unique)


def _class_constants(columns: list[Column], classes: Ints) -> dict[Column, bool]:
    """Those that are constant within every class, and whether each is the label renamed."""
    found, n_tried = {}, max(sum(column.is_integer for column in columns), 1)
    for column in columns:
        values = column.encoded[1] if column.is_text else column.numbers
        known = column.categories[values] != "" if column.is_text else values == values
        tries = 1 if column.is_text else n_tried
        if determines(classes[known], values[known], tries):
            found[column] = len(column.counts) == len(np.unique(classes[known]))
        elif column.is_text and determines(classes, values):  # a mark in one class, else blanks
            found[column] = False
    return found


def _is_nested(column: Column, classes: Ints) -> bool:
    """Whether its values name or number things that have one label each, several to a class."""
    if not (column.is_text or (column.is_integer and determines(column.numbers, classes))):
        return False
    if not (column.is_text or names.is_id(column.name)):
        span = np.ptp(column.numbers.astype(float)) + 1
        return bool(len(column.counts) == span >= max(10, classes.max() + 2))
    return len(column.counts) > classes.max() + 1 and determines(column.encoded[1], classes)


def _is_coded(column: Column, n_classes: int) -> bool:
    """Whether its name or its cells, such as P07, show a subject rather than a category."""
    has_digits = column.is_text and re.search(r"\d", column.encoded[0][-1])
    return bool(names.is_id(column.name) or has_digits) and len(column.counts) >= 2 * n_classes


def _telling(columns: list[Column], classes: Ints) -> list[Column]:
    """Numbers that may be a serial number, a time or a place, and that tell the label."""
    serial = [c for c in columns if c.is_integer and np.unique_counts(c.numbers[:99])[1].max() < 2]
    serial = [column for column in serial if column.is_unique and len(classes) >= 20]
    named = [c for c in columns if _is_time(c) or (c.is_integer and names.is_id(c.name))]
    named += [column for column in columns if names.is_only_id(column.name)]
    ordered = _few([column for column in columns if _is_ordered(column.numbers)], columns)
    found = [c for c in named + ordered if _skill([c], classes) > 0.5]
    found += [c for c in _few(serial, columns) if _skill([c], classes) > 0.8]
    # Where many columns lie in such a span, they are an instrument's counts.
    if len(dated := [column for column in columns if is_counted_time(column)]) <= 5:
        found += [column for column in dated if _skill([column], classes) > 0.6]
    place = [c for c in columns if _PLACE.fullmatch(" ".join(names.words(c.name)))]
    # With little else beside them, x and y are what was measured.
    if 2 <= len(place) < len(columns) - 1 and _skill(place, classes) > 0.5:
        found += place
    return found if len(columns) > 1 else []


def _few(found: list[Column], columns: list[Column]) -> list[Column]:
    """Where many columns are alike, that is the nature of the data."""
    return found if len(found) <= max(min(len(columns) // 2, 3), 1) else []


def _is_named_id(column: Column) -> bool:
    if not names.is_id(name := column.name) or not len(column.counts):
        return False
    if names.is_only_id(name, fractional=column.is_numeric and not column.is_integer):
        return True
    if not column.is_numeric:
        return bool(len(column.counts) > column.counts.sum() / 2)
    is_key = name in ("id", "ID", "index") and len(column.counts) > 0.9 * len(column.cells)
    return column.is_integer and (is_key or (column.is_unique and _is_ordered(column.numbers)))


def _is_time(column: Column) -> bool:
    return column.name == "t" or bool(_TIME.search(" ".join(names.words(column.name))))


def _is_ordered(values: Array) -> bool:
    """Whether they only rise or only fall, through more values than chance would."""
    values = values[~np.isnan(values)] if values.dtype.kind == "f" else values
    steps = [np.count_nonzero(sign(values[1:], values[:-1])) for sign in (np.greater, np.less)]
    return bool(min(steps) == 0 and max(steps) >= 9)


def _skill(columns: list[Column], classes: Ints) -> float:
    """How well a row's nearest neighbour tells its label: 1 always, 0 within reach of chance."""
    from scipy.spatial import KDTree

    points = np.column_stack([column.numbers for column in columns]).astype(float)
    known = np.isfinite(points).all(axis=1)
    if known.sum() < 10:
        return 0
    points, classes = points[known] - points[known].min(axis=0), classes[known]
    # Ties must not be broken by the file's order.
    points += np.random.RandomState(0).random_sample(points.shape) * 1e-12 * (points.max() or 1)
    agreement = np.mean(classes[KDTree(points).query(points, k=2)[1][:, 1]] == classes)
    chance = np.sum((np.bincount(classes) / len(classes)) ** 2)
    noise = np.sqrt(chance * (1 - chance) / len(classes))
    return float((agreement - chance) / (1 - chance)) if agreement - chance > 2.5 * noise else 0
