"""Counts, lists and shapes as they are written in a message, for every layer to use."""

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    """Return `count` followed by `noun` in the right number, as in "1 split" or "3 classes"."""
    if count == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def listing(names: Iterable[str], most: int = 6, separator: str = ", ") -> str:
    """Return some names as a list in a sentence, and say how many more there are.

    Parameters
    ----------
    names
        All the names.
    most
        How many of the first names are given.
    separator
        What stands between two names.
    """
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return separator.join(names[:most]) + more


def note_under(source: str, note: str) -> str:
    """Return a reader's `note` as a sentence that is indented under a line about its `source`."""
    sentence = note.removeprefix(f"{source}: ")
    if sentence != note:
        sentence = sentence[:1].upper() + sentence[1:]
    return f"  {sentence}"


def phrase_list(phrases: Iterable[str], conjunction: str = "and") -> str:
    """Return the distinct `phrases`, at least one, with a `conjunction` as in "a, b and c"."""
    *others, last = dict.fromkeys(phrases)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def shape_text(shape: tuple[int, ...]) -> str:
    """Return `shape` as people write it, such as 112x92."""
    return "x".join(map(str, shape)) or "1"
