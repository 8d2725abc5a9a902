import numpy as np
from scipy.cluster.hierarchy import linkage

from crdask import thresholds
from crdask.splitting.copies.linkage import Dendrogram, spanning_links


def test_the_dendrogram_is_scipys_single_linkage():
    points = np.random.RandomState(0).standard_normal((150, 4))
    tree, expected = Dendrogram.of_links(points, spanning_links(points)), linkage(points, "single")
    np.testing.assert_allclose(tree.heights[150:], expected[:, 2])
    np.testing.assert_array_equal(tree.sums(np.ones(150))[150:], expected[:, 3])


def test_a_gap_is_the_distance_to_the_rest_over_the_longest_link_within():
    points = np.array([[0.0], [1], [3], [13], [40]])
    tree = Dendrogram.of_links(points, spanning_links(points))
    np.testing.assert_allclose(tree.gaps(resolution=0)[5:], [2 / 1, 10 / 2, 27 / 10, 1])
    assert tree.cut(tree.gaps(resolution=0) > 3).tolist() == [6, 6, 6, 3, 4]


def test_many_points_get_a_tree_that_is_nearly_the_shortest():
    points = np.random.RandomState(0).standard_normal((thresholds.MAX_EXACT_LINKAGE + 1, 3))
    tree = Dendrogram.of_links(points, spanning_links(points))
    assert len(tree.heights) == 2 * len(points) - 1
    assert tree.heights.sum() < 1.01 * linkage(points, "single")[:, 2].sum()
