"""`neighbours=k`: a method of representation whose dictionary is each query's k nearest atoms.

Channel weights and a kernel's width are learned on the whole dictionary. A class with no atom among
the neighbours has the score of an empty code or, under a subspace method, one just past the worst.
It never wins.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from crdask.arrays import Bools, Floats, Ints, batches, safe_divide
from crdask.methods.base import Approach, Method, Representation, Scorer, Shape
from crdask.methods.coding import Codes, apply_rule
from crdask.methods.dictionary import Dictionary, Queries
from crdask.methods.families.ridge import Ridge
from crdask.methods.families.search import NeighbourSearch
from crdask.methods.families.sparse import LassoMethod
from crdask.methods.families.subspace import NSC
from crdask.methods.kernels import Kernel, span_basis
from crdask.methods.weights import Given

CACHED_CELLS = 2**16  # kernel values are used while they are still in the processor's cache
LEAST_GAP = 0.01  # the share by which a class with no atom loses where it would otherwise tie
LOG_FLOOR = 1e-6  # of the query's energy


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """A batch of queries, each with its own atoms.

    chosen, labels : (n_queries, k), the nearest first.
    inner : (n_queries, k + 1, k + 1), the inner products among the atoms and, last, the query.
    """

    atoms: Floats
    features: Floats
    chosen: Ints
    labels: Ints
    n_classes: int
    inner: Floats

    def grams(self, kernel: Kernel) -> Iterator[tuple[slice, Floats]]:
        """A few queries at a time, with their `inner` under the kernel."""
        for part in batches(len(self.inner), CACHED_CELLS // self.inner[0].size):
            yield part, self._under(kernel, part, 0)

    def last(self, kernel: Kernel) -> Floats:
        """(n_queries, 2, 2), the kernel between the farthest of the atoms and the query."""
        return self._under(kernel, slice(None), self.chosen.shape[1] - 1)

    def _under(self, kernel: Kernel, part: slice, first: int) -> Floats:
        from crdask.solvers.neighbours.local_codes import distances_within

        if kernel.name == "manhattan":  # the one kernel that inner products do not give
            pairs = zip(self.chosen[part, first:], self.features[part], strict=True)
            stacks = (np.vstack([self.atoms[chosen], query]) for chosen, query in pairs)
            return np.array([kernel(rows, rows) for rows in stacks])
        inner = np.ascontiguousarray(self.inner[part, first:, first:])
        return kernel.of(distances_within(inner) if kernel.radial else inner)

    @cached_property
    def present(self) -> Bools:
        """(n_queries, n_classes), the classes that have an atom among the neighbours."""
        return self.class_sums(np.ones(self.labels.shape)) > 0

    @cached_property
    def bounds(self) -> Ints:
        """Of the dictionary that all the queries' atoms would make, with every repeat kept."""
        return np.cumsum([0, *np.bincount(self.labels.ravel(), minlength=self.n_classes)])

    @cached_property
    def _columns(self) -> Ints:
        columns = np.empty(self.labels.size, dtype=int)
        columns[np.argsort(self.labels, axis=None, kind="stable")] = np.arange(len(columns))
        return columns

    def spread(self, values: Floats) -> Codes:
        """(n_queries, k) values, as codes over that dictionary."""
        starts = np.arange(0, values.size + 1, values.shape[1])
        return scipy.sparse.csr_array((values.ravel(), self._columns, starts), copy=True)

    def class_sums(self, values: Floats) -> Floats:
        sums = np.zeros((len(values), self.n_classes))
        np.add.at(sums, (np.arange(len(values))[:, None], self.labels), values)
        return sums

    def unexplained(self, kernel: Kernel, terms: Floats) -> Floats:
        """Each query's energy, less the `terms` of each class's atoms."""
        return np.asarray(np.maximum(self.last(kernel)[:, 1, 1:] - self.class_sums(terms), 0))


@dataclass(eq=False)
class Neighbours:
    """One search for all the candidates in a space, for the `most` atoms that any of them wants."""

    space: Dictionary
    labels: Ints
    search: NeighbourSearch
    most: int = 0

    @classmethod
    def of(cls, space: Dictionary, count: int) -> "Neighbours":
        found = space.shared(
            "neighbours", lambda: cls(space, space.labels, NeighbourSearch.of(space.atoms))
        )
        found.most = max(found.most, count)
        return found

    def __call__(self, queries: Queries, count: int) -> Neighbourhoods:
        features = self.space.lens(queries).features
        nearest = queries.shared(self, lambda: self.search.nearest(features, self.most))
        return queries.shared((self, count), lambda: self._around(features, nearest[:, :count]))

    def _around(self, features: Floats, chosen: Ints) -> Neighbourhoods:
        from crdask.solvers.neighbours.local_codes import inner_products

        atoms, size = self.space.atoms, chosen.shape[1] + 1
        inner = np.empty((len(chosen), size, size))
        inner_products(atoms, chosen.copy(), features.copy(), inner)
        n_classes = len(self.space.bounds) - 1
        return Neighbourhoods(atoms, features, chosen, self.labels[chosen], n_classes, inner)


@dataclass(frozen=True, eq=False)
class LocalScorer:
    """Any method, fitted anew for each query. `method` has no weights or kernel of its own."""

    neighbours: Neighbours
    count: int
    kernel: Kernel
    method: Representation

    def __call__(self, queries: Queries) -> Floats:
        near = self.neighbours(queries, self.count)
        scores = self.scores(near)
        if self.method.approach == "subspace":
            return self._as_distances(scores, near)
        # Codes that cancel each other can leave every class with a worse score than an empty code.
        best = np.take_along_axis(scores, near.labels, axis=1).min(axis=1, keepdims=True)
        return np.where(near.present | (scores > best), scores, (1 + LEAST_GAP) * best)

    def scores(self, near: Neighbourhoods) -> Floats:
        return np.vstack(
            [
                self._refitted(near, query, gram)
                for part, grams in near.grams(self.kernel)
                for query, gram in enumerate(grams, part.start)
            ]
        )

    def _refitted(self, near: Neighbourhoods, query: int, gram: Floats) -> Floats:
        space, chosen = self.neighbours.space, near.chosen[query]
        if self.kernel.name == "linear":
            atoms, seen = space.atoms[chosen], Queries.of(near.features[None, query])
        else:
            coordinates = gram[:, :-1] @ span_basis(gram[:-1, :-1])[1]
            atoms, seen = coordinates[:-1], Queries(coordinates[-1:], gram[-1, -1:])
        own = Dictionary.of(atoms, near.labels[query], near.n_classes, space.rows[chosen])
        return self.method.fit(own)(seen)

    def _as_distances(self, distances: Floats, near: Neighbourhoods) -> Floats:
        """Put each class with no atom beyond the worst with one, by the farthest atom's distance.

        The distance to an empty subspace, ‖z‖², would dwarf the gaps among the other classes. Those
        gaps shrink where atoms are dense, while the ratios hold; `log` hands a combiner the ratios.
        """
        last = near.last(self.kernel)
        energy = last[:, 1, 1:]
        radius = np.maximum(energy + last[:, 0, :1] - 2 * last[:, 0, 1:], LEAST_GAP * energy)
        worst = np.take_along_axis(distances, near.labels, axis=1).max(axis=1, keepdims=True)
        found = np.where(near.present, distances, np.minimum(worst + radius, energy))
        return np.log1p(safe_divide(found, LOG_FLOOR * energy)) if self.method.log else found


class CompiledSubspaces(LocalScorer):
    """NSC with eps: ‖z‖² − sᵢᵀΨᵢᵀz for each class's own ridge code sᵢ."""

    method: NSC

    def scores(self, near: Neighbourhoods) -> Floats:
        from crdask.solvers.neighbours.local_codes import ridge_codes

        terms, eps = np.empty(near.labels.shape), self.method.eps or 0.0
        for part, grams in near.grams(self.kernel):
            terms[part] = ridge_codes(grams, near.labels[part], eps) * grams[:, -1, :-1]
        return near.unexplained(self.kernel, terms)


class CompiledCodes(LocalScorer):
    """Ridge or the lasso, with no weights on the samples."""

    method: Ridge | LassoMethod

    def scores(self, near: Neighbourhoods) -> Floats:
        from crdask.solvers.neighbours.local_codes import explained, lasso_codes, ridge_codes

        method, together = self.method, np.zeros_like(near.labels)
        codes, terms = np.empty((2, *near.labels.shape))
        for part, grams in near.grams(self.kernel):
            if isinstance(method, LassoMethod):
                codes[part] = lasso_codes(grams, method.eps)
            else:
                codes[part] = ridge_codes(grams, together[part], method.eps)
            terms[part] = explained(grams, near.labels[part], codes[part])
        return apply_rule(
            method.rule,
            near.spread(codes),
            near.bounds,
            lambda: near.unexplained(self.kernel, terms),
        )


def _scorer_for(method: Representation) -> type[LocalScorer]:
    if type(method) is NSC and method.eps and not method.rank:
        return CompiledSubspaces
    ridge = type(method) is Ridge and not (method.tikhonov or method.adaptive)
    lasso = type(method) is LassoMethod and not method.l1_weights
    return CompiledCodes if ridge or lasso else LocalScorer


class Local(Method):
    """A representation that has `neighbours`. Its fit only prepares the search."""

    method: Representation
    count: int

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.method.name

    @property
    def approach(self) -> Approach:  # type: ignore[override]
        return self.method.approach

    @property
    def given(self) -> list[Given]:
        return self.method.given

    @property
    def needs_columns(self) -> bool:
        return self.method.needs_columns

    def identity(self) -> dict[str, Any]:
        return self.method.identity()

    def unsupported_reason(self, shape: Shape) -> str | None:
        sizes = tuple(min(size, self.count) for size in shape.class_sizes)
        return self.method.unsupported_reason(replace(shape, class_sizes=sizes))

    def width(self, shape: Shape) -> int:
        return (min(self.count, shape.n_atoms) + 1) ** 2

    def footprint(self, shape: Shape) -> int:
        """The search's float32 points, whole and reduced, and any weighted copy of the atoms."""
        copies = 0.75 + (self.method.omega is not None)
        return int(shape.n_atoms * (copies * shape.n_features + 3))

    def fit(self, dictionary: Dictionary) -> Scorer:
        space, count = self.method.weighted(dictionary), min(self.count, len(dictionary.atoms))
        plain = self.method.model_copy(update=dict.fromkeys(["omega", "kernel", "neighbours"]))
        return _scorer_for(plain)(
            Neighbours.of(space, count), count, self.method.fit_kernel(space), plain
        )
