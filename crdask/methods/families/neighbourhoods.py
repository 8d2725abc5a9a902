"""Each query's nearest atoms, with the kernel values among them that a local method needs."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy

from crdask.arrays import Bools, Floats, Ints, batches
from crdask.methods.coding import Codes
from crdask.methods.dictionary import Dictionary, Queries
from crdask.methods.families.search import NeighbourSearch
from crdask.methods.kernels import Kernel
from crdask.timing import memoized

CACHED_CELLS = 2**16  # kernel values are used while they are still in the processor's cache


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """A batch of queries, each with its own k nearest atoms.

    Attributes
    ----------
    atoms : (n_atoms, n_features)
        All atoms of the dictionary.
    features : (n_queries, n_features)
        The queries, in the same coordinates.
    indices : (n_queries, k)
        Each query's neighbours, with the nearest first.
    labels : (n_queries, k)
        The classes of those neighbours.
    n_classes
        The number of classes in the dictionary.
    products : (n_queries, k + 1, k + 1)
        The inner products among a query's neighbours and, last, the query itself.
    memo
        The kernel values, which the candidates that have the same kernel share.
    """

    atoms: Floats
    features: Floats
    indices: Ints
    labels: Ints
    n_classes: int
    products: Floats
    memo: dict[Hashable, Any] = field(default_factory=dict)

    def grams(self, kernel: Kernel) -> Iterator[tuple[slice, Floats]]:
        """Yield a few queries at a time: their slice, and their `products` under `kernel`."""
        for batch in batches(len(self.products), CACHED_CELLS // self.products[0].size):
            compute = partial(self._kernel_values, kernel, batch, 0)
            yield batch, memoized(self.memo, (kernel, batch.start), compute)

    def farthest_grams(self, kernel: Kernel) -> Floats:
        """Return the (n_queries, 2, 2) `kernel` values of the farthest neighbour and the query."""
        return self._kernel_values(kernel, slice(None), self.indices.shape[1] - 1)

    def _kernel_values(self, kernel: Kernel, batch: slice, first: int) -> Floats:
        """Return the Gram matrices of some queries, without the neighbours before `first`."""
        from crdask.solvers.neighbours.local_codes import distances_within

        if kernel.name == "manhattan":  # the one kernel that inner products do not give
            grams = []
            for indices, query in zip(
                self.indices[batch, first:], self.features[batch], strict=True
            ):
                points = np.vstack([self.atoms[indices], query])
                grams.append(kernel(points, points))
            return np.array(grams)
        products = np.ascontiguousarray(self.products[batch, first:, first:])
        return kernel.apply(distances_within(products) if kernel.radial else products)

    @cached_property
    def present(self) -> Bools:
        """The (n_queries, n_classes) mask of the classes that have an atom among the neighbours."""
        return self.class_sums(np.ones(self.labels.shape)) > 0

    @cached_property
    def bounds(self) -> Ints:
        """The class bounds of the joint dictionary: every query's neighbours, with repeats kept."""
        return np.cumsum([0, *np.bincount(self.labels.ravel(), minlength=self.n_classes)])

    @cached_property
    def _joint_columns(self) -> Ints:
        """Each neighbour's index in the joint dictionary, query after query."""
        columns = np.empty(self.labels.size, dtype=int)
        columns[np.argsort(self.labels, axis=None, kind="stable")] = np.arange(len(columns))
        return columns

    def as_joint_codes(self, values: Floats) -> Codes:
        """Return (n_queries, k) `values` as sparse codes over the joint dictionary of `bounds`."""
        starts = np.arange(0, values.size + 1, values.shape[1])
        return scipy.sparse.csr_array((values.ravel(), self._joint_columns, starts), copy=True)

    def class_sums(self, values: Floats) -> Floats:
        """Return the (n_queries, n_classes) sums of (n_queries, k) `values` over each class."""
        sums = np.zeros((len(values), self.n_classes))
        np.add.at(sums, (np.arange(len(values))[:, None], self.labels), values)
        return sums

    def residuals(self, kernel: Kernel, explained: Floats) -> Floats:
        """Return each query's energy under `kernel`, less what each class has `explained`.

        `explained` is (n_queries, k), and the result is (n_queries, n_classes).
        """
        energy = self.farthest_grams(kernel)[:, 1, 1:]
        return np.asarray(np.maximum(energy - self.class_sums(explained), 0))


@dataclass(eq=False)
class NeighbourFinder:
    """One search for neighbours, which all the candidates in a space share.

    Attributes
    ----------
    space
        The dictionary to search in.
    labels : (n_atoms,)
        The classes of its atoms.
    search
        The search among its atoms.
    max_neighbours
        The most neighbours that any candidate wants.
    """

    space: Dictionary
    labels: Ints
    search: NeighbourSearch
    max_neighbours: int = 0

    @classmethod
    def of(cls, space: Dictionary, n_neighbours: int) -> "NeighbourFinder":
        """Return the shared finder of `space`, which will now find at least `n_neighbours`."""
        finder = space.shared(
            "neighbours", lambda: cls(space, space.labels, NeighbourSearch.of(space.atoms))
        )
        finder.max_neighbours = max(finder.max_neighbours, n_neighbours)
        return finder

    def __call__(self, queries: Queries, n_neighbours: int) -> Neighbourhoods:
        """Return the `queries`, each with its `n_neighbours` nearest atoms."""
        features = self.space.lens(queries).features
        nearest = queries.shared(self, lambda: self.search.nearest(features, self.max_neighbours))
        return queries.shared(
            (self, n_neighbours), lambda: self._neighbourhoods(features, nearest[:, :n_neighbours])
        )

    def _neighbourhoods(self, features: Floats, indices: Ints) -> Neighbourhoods:
        from crdask.solvers.neighbours.local_codes import inner_products

        atoms = self.space.atoms
        n_queries, n_neighbours = indices.shape
        products = np.empty((n_queries, n_neighbours + 1, n_neighbours + 1))
        inner_products(atoms, indices.copy(), features.copy(), products)
        n_classes = len(self.space.bounds) - 1
        return Neighbourhoods(atoms, features, indices, self.labels[indices], n_classes, products)
