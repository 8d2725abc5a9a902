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
        """Whether Orange would learn from the column."""
        return not self.role and self.type not in ("string", "time")


def three_row_header(
    names: list[str], types: list[str], roles: list[str], sample: list[str]
) -> list[Declaration] | None:
    """Return what three rows declare, or None if they are no such header.

    Parameters
    ----------
    names, types, roles
        The three rows, from the top down.
    sample
        The first row of data below them.
    """
    declared = []
    is_well_formed = True
    for name, type_cell, role_cell in zip_longest(names, types, roles, fillvalue=""):
        type_, role = _parse_type(type_cell), _parse_role(role_cell)
        if type_ is None or role is None:
            is_well_formed = False
        declared.append(Declaration(name, type_ or "", role or ""))
    n_types = sum(cell in (*_TYPES, *_TYPES.values()) for cell in types)
    has_role_in_words = bool(set(_ROLES.values()) & set(roles))
    if 2 * n_types > len(declared) and has_role_in_words:
        return declared
    if not n_types or not is_well_formed:
        return None
    # Single letters may also be units, or categories in the first rows of data.
    in_words = has_role_in_words or {"continuous", "discrete"} & set(types)
    above_numbers = any(
        column.type == "continuous" and looks_numeric(cell)
        for column, cell in zip(declared, sample, strict=False)
    )
    return declared if in_words or above_numbers else None


def holds_roles(row: list[str]) -> bool:
    """Return whether a row names a role in full, and has no number."""
    return bool(set(_ROLES.values()) & set(row)) and not any(map(looks_numeric, row))


def one_row_header(row: list[str]) -> list[Declaration] | None:
    """Return what the prefixes in `row` declare, or None if no name has a type and a role."""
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
    """Return `table` with the label, the categories and the columns to leave out as `declared`."""
    columns = []
    class_columns = []
    not_features = []
    for column in table.columns:
        declaration = declared[column.number - 1]
        if declaration.type == "discrete":
            column = replace(column, is_nominal=True)
        if declaration.role == "class":
            column = column.with_missing(column.text == "?", "?")
            class_columns.append(column.name)
        if not declaration.is_feature:
            not_features.append(column.name)
        columns.append(column)
    label = class_columns[0] if len(class_columns) == 1 else None
    return replace(table, columns=columns, label=label, not_features=tuple(not_features))


def _parse_type(cell: str) -> str | None:
    """Return a type in full, or None for no type. A discrete column may list its values instead."""
    cell = _TYPE_ALIASES.get(cell, cell)
    if not cell or cell in _TYPES.values():
        return cell
    return "discrete" if " " in cell else _TYPES.get(cell)


def _parse_role(cell: str) -> str | None:
    """Return a role in full, or None for no role. The cell may also hold `key=value` pairs."""
    words = [word for word in re.split(r"(?<!\\) +", cell) if word and "=" not in word]
    roles = [_ROLES.get(word, word) for word in words]
    if not set(roles) <= set(_ROLES.values()):
        return None
    return roles[0] if roles else ""
