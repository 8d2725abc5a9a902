"""How a model's independent pieces of work are run: in turn, or on the caller's threads."""

from collections.abc import Callable, Sequence
from typing import Any

# Applies a function to each of some items, and returns the results in the items' order.
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]


def in_turn(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Apply `function` to each of the `items` on the calling thread, and return the results."""
    return [function(item) for item in items]
