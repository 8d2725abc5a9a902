import pytest

from crdask.parallel.calls import Call, Graph, merged
from crdask.parallel.trees import count_tree_nodes, reduce_in_tree


def test_a_tree_groups_neighbours_in_their_order():
    first, second = tuple(range(8)), tuple(range(8, 16))
    assert reduce_in_tree(list(range(17)), tuple) == (first, second, (16,))


def test_a_single_item_is_its_own_root():
    assert reduce_in_tree(["leaf"], tuple) == "leaf"


@pytest.mark.parametrize("n_leaves", [1, 2, 8, 9, 10, 64, 65, 73, 513])
def test_the_count_of_nodes_is_the_number_of_tasks(n_leaves):
    graph = Graph()
    graph.add(merged([Call(int, leaf) for leaf in range(n_leaves)], max))
    assert count_tree_nodes(n_leaves) == len(graph.tasks)
