"""Labels as text that does not depend on the format they were saved in."""

import re
import unicodedata
from decimal import Decimal

import numpy as np

from crdask.arrays import Array, Ints, Texts
from crdask.errors import InputError
from crdask.readers.names import by

# No leading zeros and no bare exponent: 007 and 1E5 are names.
_NUMBER = re.compile(r"[+-]?(0|[1-9]\d*)([.,]\d+([eE][+-]\d\d)?)?")


def as_text(values: Array) -> Texts:
    """One string per value: 1.0 is "1", text loses its padding, and a missing value is ""."""
    distinct, codes = _encoded(values)
    return distinct[codes]


def as_labels(values: Array, place: str) -> Texts:
    """Labels from a vector, a row, a column or a (sample, class) one-hot matrix."""
    if values.size > 1 and not is_vector(values.shape):
        if not is_one_hot(values):
            raise InputError(
                f"{place} is {by(values.shape)}, neither a vector nor one-hot; "
                "give each sample exactly one label"
            )
        values = values.argmax(axis=1)
    distinct, codes = _encoded(values.ravel())
    if "" in distinct:
        sample = np.argmax((distinct == "")[codes]) + 1
        raise InputError(f"{place} has no label for sample {sample}; label or remove that sample")
    return _without_formatting(distinct)[codes]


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


def _encoded(values: Array) -> tuple[Texts, Ints]:
    """The distinct values as text, and each value's position among them."""
    if values.dtype.kind in "OT":
        values = np.array([_spell(value) for value in values.tolist()], dtype=np.str_)
    distinct, codes = np.unique(values, return_inverse=True)
    return np.array([_spell(value) for value in distinct], dtype=np.str_), codes


def _spell(value: object) -> str:
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(int(value) if value.is_integer() else value)
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    return "" if value is None else unicodedata.normalize("NFC", str(value).strip())


def _without_formatting(labels: Texts) -> Texts:
    """Integers that a program printed as 1.0, +1 or 1.000e+00, written plainly."""
    if not all(_NUMBER.fullmatch(label) for label in labels):
        return labels
    numbers = [Decimal(label.replace(",", ".")) for label in labels]
    if any(number != int(number) for number in numbers):
        return labels
    return np.array([str(int(number)) for number in numbers], dtype=np.str_)
