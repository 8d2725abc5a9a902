"""Three forms of a label, each of which ignores more of how the label was written.

`label_text` ignores the Python type, `canonical_label` also ignores how a number was printed, and
`loose_key` also ignores slips of typing.
"""

import re
import unicodedata
from decimal import Decimal

import numpy as np

# No leading zeros, bare exponent or comma before thousands: 007, 1E5 and 1,000 are names.
_NUMBER = re.compile(r"[+-]?(0|[1-9]\d*)((\.|,(?!\d{3}$))\d+([eE][+-]\d\d)?)?")
# Spaces of any width, a terminal's colour codes, and a final stop.
_IGNORED = re.compile(r"[\s\u200b\ufeff]|\x1b\[[\d;]*m|\.$")


def label_text(value: object) -> str:
    """Return `value` as text: 1.0 is "1", text loses its padding, and a missing value is ""."""
    if value is None:
        return ""
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return ""
        return str(int(value) if value.is_integer() else value)
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", str(value).strip())


def canonical_label(label: str) -> str:
    """Return the one spelling of a number or a truth value, and any other `label` as it is.

    So 1.0, +1 and 1.000e+00 are all "1", and true and TRUE are "True".
    """
    if label in ("true", "false", "TRUE", "FALSE"):
        return label.title()
    if not _NUMBER.fullmatch(label):
        return label
    number = Decimal(label.replace(",", "."))
    return str(int(number)) if number == int(number) else f"{number:f}".rstrip("0")


def loose_key(label: str, shortest_word: int = 2) -> str:
    """Return a key that `label` shares with those that differ only in how they are typed.

    The key ignores spacing, the width of characters and a final stop. It ignores case only from
    `shortest_word` characters up, since `a` and `A` are often two classes.
    """
    key = _IGNORED.sub("", unicodedata.normalize("NFKC", canonical_label(label)))
    return key.casefold() if len(key) >= shortest_word else key
