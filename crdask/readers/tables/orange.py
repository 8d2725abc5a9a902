"""Orange's headers, which declare each column's type and role.

They are three rows of names, types and roles, or one row of names such as `cD#species`.
"""

import re
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from crdask.readers.tables.numbers import looks_numeric
from crdask.readers.tables.table import Table

_TYPES = {"c": "continuous", "d": "discrete", "s": "string", "t": "time"}
_TYPE_ALIASES = {"n": "c", "numeric": "c", "categorical": "d", "text": "s"}
_ROLES = {"c": "class", "m": "meta", "i": "ignore", "w": "weight"}
_PREFIXED_NAME = re.compile(r"([cmiw]?[CDST]|[CDST][cmiw]|[cmiw])#(\S.*)")


class Declaration(NamedTuple):
    """A column's name, with its type and its role in full words, or "" where it has none."""

    name: str
    type: str
    role: str

    @property
    def is_feature(self) -> bool:
        return not self.role and self.type not in ("string", "time")


def three_row_header(
    names: list[str], types: list[str], roles: list[str], sample: list[str]
) -> list[Declaration] | None:
    """Return what three rows declare, or None if they are no such header. `sample` lies below."""
    cells = list(zip_longest(names, types, roles, fillvalue=""))
    declared = [Declaration(name, _type(t) or "", _role(r) or "") for name, t, r in cells]
    n_types = sum(cell in (*_TYPES, *_TYPES.values()) for cell in types)
    if 2 * n_types > len(cells) and set(_ROLES.values()) & set(roles):
        return declared
    if not n_types or any(_type(t) is None or _role(r) is None for _, t, r in cells):
        return None
    # Single letters may also be units, or categories in the first rows of data.
    in_words = {"continuous", "discrete"} & set(types) or set(_ROLES.values()) & set(roles)
    above_numbers = any(
        each.type == "continuous" and looks_numeric(cell)
        for each, cell in zip(declared, sample, strict=False)
    )
    return declared if in_words or above_numbers else None


def holds_roles(row: list[str]) -> bool:
    """Return whether a row names a role in full, and has no number."""
    return bool(set(_ROLES.values()) & set(row)) and not any(map(looks_numeric, row))


def one_row_header(row: list[str]) -> list[Declaration] | None:
    """Return what the prefixes in a header declare, or None if no name has a type and a role."""
    matches = [_PREFIXED_NAME.fullmatch(cell) for cell in row]
    prefixes = [match[1] for match in matches if match]
    if not any(len(prefix) == 2 for prefix in prefixes) and len(prefixes) < max(len(row), 2):
        return None
    declared = []
    for cell, match in zip(row, matches, strict=True):
        prefix, name = match.groups() if match else ("", cell)
        type_ = "".join(filter(str.isupper, prefix)).lower()
        role = "".join(filter(str.islower, prefix))
        declared.append(Declaration(name, _TYPES.get(type_, ""), _ROLES.get(role, "")))
    return declared


def as_declared(table: Table, declared: list[Declaration]) -> Table:
    """Return the table with the label, the categories and the columns to leave out marked."""
    columns, classes, not_features = [], [], []
    for column in table.columns:
        declaration = declared[column.number - 1]
        if declaration.type == "discrete":
            column = replace(column, is_nominal=True)
        if declaration.role == "class":
            column = column.with_missing(column.text == "?", "?")
            classes.append(column.name)
        if not declaration.is_feature:
            not_features.append(column.name)
        columns.append(column)
    label = classes[0] if len(classes) == 1 else None
    return replace(table, columns=columns, label=label, not_features=tuple(not_features))


def _type(cell: str) -> str | None:
    """A discrete column may list its values in place of its type."""
    cell = _TYPE_ALIASES.get(cell, cell)
    if not cell or cell in _TYPES.values():
        return cell
    return "discrete" if " " in cell else _TYPES.get(cell)


def _role(cell: str) -> str | None:
    """Beside its role, a cell may hold any `key=value` pairs."""
    words = [word for word in re.split(r"(?<!\\) +", cell) if word and "=" not in word]
    roles = [_ROLES.get(word, word) for word in words]
    if not set(roles) <= set(_ROLES.values()):
        return None
    return roles[0] if roles else ""
