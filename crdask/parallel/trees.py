"""The shape of tree reductions.

A tree's shape depends on the number of its leaves alone. Floating-point sums are therefore taken
in the same order, and give the same bits, on any scheduler and with any number of workers.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from crdask.arrays import batches

FAN_IN = 8

Node = TypeVar("Node")


def reduce_in_tree(items: Sequence[Node], combine: Callable[[Sequence[Node]], Node]) -> Node:
    """Return the root of a tree whose leaves are `items`, of which there must be at least one.

    `combine(group)` builds a node from up to `FAN_IN` neighbours, which it gets in their order.
    The last group of a level may have a single member. A single item is its own root.
    """
    level = items
    while len(level) > 1:
        level = [combine(level[group]) for group in batches(len(level), FAN_IN)]
    return level[0]


def count_tree_nodes(n_leaves: int) -> int:
    """Return the number of nodes, leaves included, in a tree with `n_leaves` leaves.

    A node with one child is not counted, since it runs in its child's task. The result is
    therefore the number of tasks in a tree of `Call`s.
    """
    n_nodes = n_leaves
    width = n_leaves
    while width > 1:
        n_full_groups, n_left_over = divmod(width, FAN_IN)
        n_nodes += n_full_groups
        if n_left_over > 1:
            n_nodes += 1
        width = -(-width // FAN_IN)
    return n_nodes
