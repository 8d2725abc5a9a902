"""The errors whose message is meant for the user, and is printed without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """An error in the data, the options or the folder given. Commands exit with status 2."""


class RunError(RuntimeError):
    """A fault despite good input, such as a full disk. Commands exit with status 1."""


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
    return InputError(f"unknown {kind} {name!r}; {hint}")
