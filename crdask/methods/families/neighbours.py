"""The option `neighbours=k`, with which a method codes each query over its k nearest atoms.

Channel weights and a kernel's width are learned on the whole dictionary. A class with no atom among
the neighbours has the score of an empty code or, under a subspace method, one just past the worst.
It never wins.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crdask.arrays import Floats, Ints, safe_divide
from crdask.methods.attribution import Attributor, for_all_classes
from crdask.methods.base import Approach, Method, Representation, Scorer, Shape
from crdask.methods.coding import apply_rule, code_attributions
from crdask.methods.dictionary import Dictionary, Queries
from crdask.methods.families.neighbourhoods import NeighbourFinder, Neighbourhoods
from crdask.methods.families.ridge import Ridge
from crdask.methods.families.sparse import LassoMethod
from crdask.methods.families.subspace import NSC
from crdask.methods.kernels import Kernel, span_basis
from crdask.methods.weights import Given

MIN_GAP = 0.01  # the share by which a class with no atom loses where it would otherwise tie
LOG_FLOOR = 1e-6  # the share of the query's energy below which the logarithm levels off


@dataclass(frozen=True, eq=False)
class LocalScorer:
    """A scorer that fits any method anew on each query's neighbours.

    Its subclasses do the same for the commonest methods in compiled code.

    Attributes
    ----------
    finder
        The search for neighbours.
    n_neighbours
        How many atoms each query is coded over.
    kernel
        The kernel, scaled to the whole dictionary.
    method
        The method, with no channel weights, kernel or neighbours of its own.
    """

    finder: NeighbourFinder
    n_neighbours: int
    kernel: Kernel
    method: Representation

    def __call__(self, queries: Queries) -> Floats:
        """Return the (n_queries, n_classes) scores of the `queries`."""
        near = self.finder(queries, self.n_neighbours)
        scores = self._scores(near)
        if self.method.approach == "subspace":
            return self._subspace_scores(scores, near)
        # Codes that cancel each other can leave every class with a worse score than an empty code.
        best = np.take_along_axis(scores, near.labels, axis=1).min(axis=1, keepdims=True)
        return np.where(near.present | (scores > best), scores, (1 + MIN_GAP) * best)

    def attributions(self, queries: Queries) -> Floats:
        """Return (n_queries, n_atoms) attributions for the `queries`, 0 outside the neighbours."""
        near = self.finder(queries, self.n_neighbours)
        attributions = np.zeros((len(near.indices), len(near.atoms)))
        for batch, grams in near.grams(self.kernel):
            values = self._attribute_neighbours(near, batch, grams)
            np.put_along_axis(attributions[batch], near.indices[batch], values, axis=1)
        return attributions

    def _scores(self, near: Neighbourhoods) -> Floats:
        """Return the method's own scores, in which a class with no atom has an empty code."""
        scores = []
        for batch, grams in near.grams(self.kernel):
            for row, gram in enumerate(grams, batch.start):
                dictionary, query = self._local_problem(near, row, gram)
                scores.append(self.method.fit(dictionary)(query))
        return np.vstack(scores)

    def _attribute_neighbours(self, near: Neighbourhoods, batch: slice, grams: Floats) -> Floats:
        """Return the (n_batch, k) attributions of some queries' neighbours, the nearest first."""
        all_classes = np.ones((1, near.n_classes), dtype=bool)
        attributions = []
        for row, gram in enumerate(grams, batch.start):
            dictionary, query = self._local_problem(near, row, gram)
            query = replace(query, energy=gram[-1, -1:])
            (by_class,) = self.method.fit_attributor(dictionary)(query, all_classes)
            # The dictionary has sorted the neighbours by class.
            attributions.append(by_class[np.argsort(np.argsort(near.labels[row], kind="stable"))])
        return np.array(attributions)

    def _local_problem(
        self, near: Neighbourhoods, row: int, gram: Floats
    ) -> tuple[Dictionary, Queries]:
        """Return one query's neighbours and the query, in coordinates that need no kernel."""
        indices = near.indices[row]
        if self.kernel.name == "linear":
            atoms = near.atoms[indices]
            query = Queries.of(near.features[None, row])
        else:
            _, basis = span_basis(gram[:-1, :-1])
            coordinates = gram[:, :-1] @ basis
            atoms = coordinates[:-1]
            query = Queries(coordinates[-1:], gram[-1, -1:])
        source_rows = self.finder.space.rows[indices]
        return Dictionary.of(atoms, near.labels[row], near.n_classes, source_rows), query

    def _subspace_scores(self, distances: Floats, near: Neighbourhoods) -> Floats:
        """Put each class with no atom beyond the worst with one, by the farthest atom's distance.

        The distance to an empty subspace, ‖z‖², would dwarf the gaps among the other classes. Those
        gaps shrink where atoms are dense, while the ratios hold; `log` hands a combiner the ratios.
        """
        grams = near.farthest_grams(self.kernel)
        energy = grams[:, 1, 1:]
        radius = np.maximum(energy + grams[:, 0, :1] - 2 * grams[:, 0, 1:], MIN_GAP * energy)
        worst = np.take_along_axis(distances, near.labels, axis=1).max(axis=1, keepdims=True)
        scores = np.where(near.present, distances, np.minimum(worst + radius, energy))
        return np.log1p(safe_divide(scores, LOG_FLOOR * energy)) if self.method.log else scores


class LocalSubspaceScorer(LocalScorer):
    """The compiled scorer of NSC with eps: ‖z‖² − sᵢᵀΨᵢᵀz for each class's own ridge code sᵢ."""

    method: NSC

    def _scores(self, near: Neighbourhoods) -> Floats:
        explained = np.empty(near.labels.shape)
        for batch, grams in near.grams(self.kernel):
            explained[batch] = self._attribute_neighbours(near, batch, grams)
        return near.residuals(self.kernel, explained)

    def _attribute_neighbours(self, near: Neighbourhoods, batch: slice, grams: Floats) -> Floats:
        from crdask.solvers.neighbours.local_codes import ridge_codes

        return ridge_codes(grams, near.labels[batch], self.method.eps or 0.0) * grams[:, -1, :-1]


class LocalCodeScorer(LocalScorer):
    """The compiled scorer of ridge or the lasso, with no weights on the samples."""

    method: Ridge | LassoMethod

    def _scores(self, near: Neighbourhoods) -> Floats:
        from crdask.solvers.neighbours.local_codes import explained

        codes = np.empty(near.labels.shape)
        energies = np.empty(near.labels.shape)
        for batch, grams in near.grams(self.kernel):
            codes[batch] = self._codes(grams, near.labels[batch])
            energies[batch] = explained(grams, near.labels[batch], codes[batch])
        return apply_rule(
            self.method.rule,
            near.as_joint_codes(codes),
            near.bounds,
            lambda: near.residuals(self.kernel, energies),
        )

    def _attribute_neighbours(self, near: Neighbourhoods, batch: slice, grams: Floats) -> Floats:
        codes = self._codes(grams, near.labels[batch])
        return code_attributions(self.method.rule, codes, lambda: grams[:, -1, :-1])

    def _codes(self, grams: Floats, labels: Ints) -> Floats:
        """Return the (n_batch, k) codes of some queries over their neighbours."""
        from crdask.solvers.neighbours.local_codes import lasso_codes, ridge_codes

        if isinstance(self.method, LassoMethod):
            return lasso_codes(grams, self.method.eps)
        one_group = np.zeros_like(labels)  # all neighbours code the query together
        return ridge_codes(grams, one_group, self.method.eps)


def _scorer_class(method: Representation) -> type[LocalScorer]:
    """Return the compiled scorer of a method if there is one, and otherwise the general one."""
    if type(method) is NSC and method.eps and not method.rank:
        return LocalSubspaceScorer
    if type(method) is Ridge and not (method.tikhonov or method.adaptive):
        return LocalCodeScorer
    if type(method) is LassoMethod and not method.l1_weights:
        return LocalCodeScorer
    return LocalScorer


class LocalMethod(Method):
    """A wrapper that applies a `method` to each query's `n_neighbours` nearest atoms."""

    method: Representation
    n_neighbours: int

    @property
    def name(self) -> str:  # type: ignore[override]
        """The name of the wrapped method."""
        return self.method.name

    @property
    def approach(self) -> Approach:  # type: ignore[override]
        """The approach of the wrapped method."""
        return self.method.approach

    @property
    def given(self) -> list[Given]:
        """The user's weights in the wrapped method."""
        return self.method.given

    @property
    def needs_columns(self) -> bool:
        """Whether the wrapped method needs more than inner products."""
        return self.method.needs_columns

    @property
    def has_attributions(self) -> bool:
        """Whether the wrapped method has attributions."""
        return self.method.has_attributions

    def identity(self) -> dict[str, Any]:
        """Return the identity of the wrapped method, whose options include `neighbours`."""
        return self.method.identity()

    def unsupported_reason(self, shape: Shape) -> str | None:
        """Ask the method about a neighbourhood. See `Method.unsupported_reason`."""
        sizes = tuple(min(size, self.n_neighbours) for size in shape.class_sizes)
        return self.method.unsupported_reason(replace(shape, class_sizes=sizes))

    def width(self, shape: Shape) -> int:
        """Count the Gram matrix of a query and its neighbours. See `Method.width`."""
        return (min(self.n_neighbours, shape.n_atoms) + 1) ** 2

    def footprint(self, shape: Shape) -> int:
        """Count the search's points, and any weighted copy of the atoms. See `Method.footprint`."""
        n_copies = 0.75  # the points are in float32, whole and reduced to half their features
        if self.method.omega is not None:
            n_copies += 1
        return int(shape.n_atoms * (n_copies * shape.n_features + 3))

    def fit(self, dictionary: Dictionary) -> LocalScorer:
        """Prepare only the weights, the kernel and the search. See `Method.fit`."""
        space = self.method.weighted(dictionary)
        return self.scorer_of((space, self.method.fit_kernel(space)))

    def learned(self, scorer: Scorer) -> tuple[Dictionary, Kernel]:
        """Keep the weighted atoms and the kernel, but not the search. See `Method.learned`."""
        assert isinstance(scorer, LocalScorer)
        return scorer.finder.space, scorer.kernel

    def scorer_of(self, learned: tuple[Dictionary, Kernel]) -> LocalScorer:
        """Set up the search among the `learned` atoms. See `Method.scorer_of`."""
        space, kernel = learned
        n_neighbours = min(self.n_neighbours, len(space.atoms))
        finder = NeighbourFinder.of(space, n_neighbours)
        plain = self.method.model_copy(update={"omega": None, "kernel": None, "neighbours": None})
        return _scorer_class(plain)(finder, n_neighbours, kernel, plain)

    def fit_attributor(self, dictionary: Dictionary) -> Attributor:
        """Return the attributor of each query's local code. See `Method.fit_attributor`."""
        return for_all_classes(self.fit(dictionary).attributions)
