"""The errors whose message is meant for the user, and is printed without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The data, the options or the folder given cannot be used. Commands exit with status 2."""


class RunError(RuntimeError):
    """Good input met a fault: a full disk, a lost scheduler. Commands exit with status 1."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the likeliest mend."""
    choices = list(known)
    close = get_close_matches(name, choices, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"
    return InputError(f"unknown {kind} {name!r}; {hint}")
