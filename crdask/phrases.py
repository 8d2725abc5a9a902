"""Counts, lists and shapes as they are written in a message, for every layer to use."""

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    """Return `count` followed by `noun` in the right number, as in "1 split" or "3 classes"."""
    if count == 1:
        return f"1 {noun}"
    ending = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def listing(names: Iterable[str], most: int = 6) -> str:
    """Return the first `most` of the `names`, joined by commas, and say how many more there are."""
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def shape_text(shape: tuple[int, ...]) -> str:
    """Return `shape` as people write it, such as 112x92."""
    return "x".join(map(str, shape)) or "1"
