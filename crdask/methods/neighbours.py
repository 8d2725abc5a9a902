"""`neighbours=k`: a method of representation whose dictionary is each query's k nearest atoms.

Channel weights and a kernel's width are learned on the whole dictionary. A class with no atom among
the neighbours has the score of an empty code.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from crdask.arrays import Floats, Ints, batches
from crdask.methods.base import Approach, Method, Representation, Scorer, Shape
from crdask.methods.coding import Codes, Rule, apply_rule, class_sums
from crdask.methods.dictionary import Dictionary, Queries
from crdask.methods.kernels import Kernel, span_basis
from crdask.methods.ridge import Ridge
from crdask.methods.search import Search
from crdask.methods.sparse import Lasso
from crdask.methods.subspace import NSC
from crdask.methods.weights import Given

GATHERED_CELLS = 2**16  # atoms are multiplied while they are still in the processor's cache


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """A batch of queries, each with its own atoms.

    chosen, labels : (n_queries, k)
    inner : (n_queries, k + 1, k + 1), the inner products among the atoms and, last, the query.
    """

    chosen: Ints
    labels: Ints
    n_classes: int
    inner: Floats

    @cached_property
    def distances(self) -> Floats:
        energies = self.inner.diagonal(axis1=1, axis2=2)
        distances = energies[:, :, None] + energies[:, None] - 2 * self.inner
        return np.asarray(np.maximum(distances, 0, out=distances))

    def under(self, kernel: Kernel) -> tuple[Floats, Floats, Floats]:
        """The kernel among each query's atoms, between them and the query, and of the query."""
        values = kernel.of(self.distances if kernel.radial else self.inner)
        return values, values[:, -1, :-1].copy(), values[:, -1, -1:]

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
        return class_sums(self.spread(values), self.bounds)


@dataclass(eq=False)
class Neighbours:
    """One search for all the candidates in a space, for the `most` atoms that any of them wants."""

    space: Dictionary
    labels: Ints
    search: Search
    most: int = 0

    @classmethod
    def of(cls, space: Dictionary, count: int) -> "Neighbours":
        found = space.shared("neighbours", lambda: cls(space, space.labels, Search.of(space.atoms)))
        found.most = max(found.most, count)
        return found

    def __call__(self, queries: Queries, count: int) -> Neighbourhoods:
        features = self.space.lens(queries).features
        nearest = queries.shared(self, lambda: self.search.nearest(features, self.most))
        return queries.shared((self, count), lambda: self._around(features, nearest[:, :count]))

    def _around(self, features: Floats, chosen: Ints) -> Neighbourhoods:
        size = chosen.shape[1] + 1
        inner = np.empty((len(chosen), size, size))
        for part in batches(len(chosen), GATHERED_CELLS // (size * features.shape[1])):
            rows = np.concatenate([self.space.atoms[chosen[part]], features[part, None]], axis=1)
            np.matmul(rows, rows.transpose(0, 2, 1), out=inner[part])
        return Neighbourhoods(chosen, self.labels[chosen], len(self.space.classes), inner)


@dataclass(frozen=True, eq=False)
class LocalScorer:
    """`method` is the plain one, with no weights or kernel of its own."""

    neighbours: Neighbours
    count: int
    kernel: Kernel
    method: Representation

    def __call__(self, queries: Queries) -> Floats:
        from crdask.solvers import local_codes

        near, method = self.neighbours(queries, self.count), self.method
        grams, products, energy = queries.shared(
            (near, self.kernel), lambda: near.under(self.kernel)
        )

        def by_rule(rule: Rule, codes: Floats) -> Floats:
            def residuals() -> Floats:
                terms = local_codes.explained(grams, products, near.labels, codes)
                return np.asarray(np.maximum(energy - near.class_sums(terms), 0))

            return apply_rule(rule, near.spread(codes), near.bounds, residuals)

        if type(method) is Ridge and not (method.tikhonov or method.adaptive):
            together = np.zeros_like(near.labels)
            return by_rule(
                method.rule, local_codes.ridge_codes(grams, products, together, method.eps)
            )
        if type(method) is Lasso and not method.l1_weights:
            return by_rule(method.rule, local_codes.lasso_codes(grams, products, method.eps))
        if type(method) is NSC and method.eps and not method.rank:
            codes = local_codes.ridge_codes(grams, products, near.labels, method.eps)
            return np.asarray(np.maximum(energy - near.class_sums(codes * products), 0))
        features = self.neighbours.space.lens(queries).features
        return np.vstack(
            [self._refitted(*each) for each in zip(features, near.chosen, grams, strict=True)]
        )

    def _refitted(self, query: Floats, chosen: Ints, values: Floats) -> Floats:
        """Any method's scores, from a fit of its own for this query."""
        space = self.neighbours.space
        if self.kernel.name == "linear":
            atoms, seen = space.atoms[chosen], Queries.of(query[None])
        else:
            coordinates = values[:, :-1] @ span_basis(values[:-1, :-1])[1]
            atoms, seen = coordinates[:-1], Queries(coordinates[-1:], values[-1, -1:])
        labels, n_classes = self.neighbours.labels[chosen], len(space.bounds) - 1
        return self.method.fit(Dictionary.of(atoms, labels, n_classes, space.rows[chosen]))(seen)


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

    def identity(self) -> dict[str, Any]:
        return self.method.identity()

    def objection(self, shape: Shape) -> str | None:
        sizes = tuple(min(size, self.count) for size in shape.class_sizes)
        return self.method.objection(replace(shape, class_sizes=sizes))

    def width(self, shape: Shape) -> int:
        return (min(self.count, shape.n_atoms) + 1) ** 2

    def footprint(self, shape: Shape) -> int:
        """The search's float32 copy with its numbers and labels, and any weighted atoms."""
        copies = 0.5 if self.method.omega is None else 1.5
        return int(shape.n_atoms * (copies * shape.n_features + 3))

    def fit(self, dictionary: Dictionary) -> Scorer:
        space, count = self.method.weighted(dictionary), min(self.count, len(dictionary.atoms))
        plain = self.method.model_copy(update=dict.fromkeys(["omega", "kernel", "neighbours"]))
        return LocalScorer(Neighbours.of(space, count), count, self.method.fit_kernel(space), plain)
