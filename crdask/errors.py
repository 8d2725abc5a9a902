"""The errors whose message is meant for the user, and is printed without a traceback."""

import reprlib
from collections.abc import Iterable
from difflib import get_close_matches

MAX_MESSAGE_LENGTH = 3000  # characters; no message is longer unless it repeats a large input

_shortener = reprlib.Repr()
_shortener.maxstring = 80
_shortener.maxother = 80
_shortener.maxlevel = 2


class _UserError(Exception):
    """An error whose message stays short enough to read."""

    def __str__(self) -> str:
        """Return the message. One that repeats a large input keeps only its start and its end."""
        message = super().__str__()
        if len(message) <= MAX_MESSAGE_LENGTH:
            return message
        start = message[:300]
        end = message[-300:]
        return f"{start} [... {len(message) - len(start) - len(end):,} characters ...] {end}"


class InputError(_UserError, ValueError):
    """An error in the data, the options or the folder given. Commands exit with status 2."""


class RunError(_UserError, RuntimeError):
    """A fault despite good input, such as a full disk. Commands exit with status 1."""


def brief(value: object) -> str:
    """Return a user's `value` as a message shows it: in Python's notation, on one short line."""
    return " ".join(line.strip() for line in _shortener.repr(value).splitlines())


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Return the error for a name that does not exist, which suggests the closest one that does.

    Parameters
    ----------
    kind
        What was named, such as "view".
    name
        The name as the user typed it.
    known
        The names that exist.
    """
    choices = list(known)
    close = get_close_matches(name, choices, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"
    return InputError(f"unknown {kind} {brief(name)}; {hint}")
