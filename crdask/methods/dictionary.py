"""The dictionary and the queries, each with a memo through which candidates share work."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, TypeVar, cast

import numpy as np

from crdask.arrays import Bools, Floats, Ints, squared_norms
from crdask.methods.linalg.axes import Axes, descending_eigh, exact_axes, quick_axes

T = TypeVar("T")

MIN_REMAINDER = 0.1  # a smaller share of a moment would lose digits to the subtraction


def squared_distances(left: Floats, right: Floats) -> Floats:
    return distances_from(left @ right.T, squared_norms(left), squared_norms(right))


def distances_from(products: Floats, left: Floats, right: Floats) -> Floats:
    """Squared distances, from inner products and each side's squared lengths."""
    distances = -2 * products
    distances += left[:, None]
    distances += right
    return np.maximum(distances, 0, out=distances)


def _remembered(memo: dict[Hashable, Any], key: Hashable, build: Callable[[], T]) -> T:
    if key not in memo:
        memo[key] = build()
    return cast(T, memo[key])


@dataclass(frozen=True, eq=False)
class Queries:
    """A batch of queries.

    features : (n_queries, n_features)
    energy : (n_queries,), each query's squared length, counting any part that lies outside the
        coordinates in `features`.
    full : the samples before projection, for candidates that measure residuals there.
    among : where the queries are atoms themselves, their dictionary and their places in it.
    """

    features: Floats
    energy: Floats
    full: Floats | None = None
    among: "tuple[Dictionary, Ints] | None" = None
    memo: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, features: Floats, full: Floats | None = None) -> "Queries":
        return cls(features, squared_norms(features), full)

    @property
    def outside(self) -> Floats:
        """The squared length of what `features` leaves out, as a column."""
        return np.maximum(self.energy - squared_norms(self.features), 0)[:, None]

    def shared(self, key: Hashable, build: Callable[[], T]) -> T:
        return _remembered(self.memo, key, build)


class QueryTransform:
    """Carries the caller's queries into a derived dictionary's coordinates, once per batch.

    This base class is the identity.
    """

    def __call__(self, queries: Queries) -> Queries:
        return queries.shared(self, lambda: self.apply(queries))

    def apply(self, queries: Queries) -> Queries:
        return replace(queries, memo={})


@dataclass(frozen=True, eq=False)
class Dictionary:
    """Training samples in rows, sorted by class.

    atoms : (n_atoms, n_features)
    bounds : (n_classes + 1,); class i is atoms[bounds[i]:bounds[i + 1]].
    rows : (n_atoms,), each atom's row in the training data, which indexes per-sample weights.
    full : the atoms before projection, for candidates that measure residuals there.
    lifted : the last feature was 1 until the atoms were brought to unit length; see `Scaling`.
    masses : (n_atoms,), if each class's atoms only stand in for its samples. They are then the
        samples in another orthonormal basis of the codes, in which the vector of ones is `masses`.
        So they have the same moments, and serve every method that does not say it `needs_atoms`.
    """

    atoms: Floats
    bounds: Ints
    rows: Ints
    full: Floats | None = None
    lifted: bool = False
    masses: Floats | None = None
    lens: QueryTransform = field(default_factory=QueryTransform)
    memo: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        samples: Floats,
        labels: Ints,
        n_classes: int,
        rows: Ints | None = None,
        full: Floats | None = None,
        lifted: bool = False,
    ) -> "Dictionary":
        """Sort samples by their labels, which count from 0."""
        order = np.argsort(labels, kind="stable")
        bounds = np.searchsorted(labels[order], np.arange(n_classes + 1))
        return cls(
            np.ascontiguousarray(samples.take(order, axis=0), dtype=float),
            bounds,
            order if rows is None else rows[order],
            None if full is None else full[order],
            lifted,
        )

    @property
    def classes(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise(self.bounds.tolist())]

    @property
    def labels(self) -> Ints:
        return np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))

    def n_samples(self, part: slice = slice(None)) -> int:
        """How many these atoms are, or stand in for."""
        if self.masses is None:
            return len(self.atoms[part])
        return round(float(self.masses[part] @ self.masses[part]))

    def total(self, part: slice) -> Floats:
        """The sum of those samples."""
        rows = self.atoms[part]
        return np.asarray(rows.sum(axis=0) if self.masses is None else self.masses[part] @ rows)

    def centred(self, part: slice) -> Floats:
        """These atoms, had their samples lost their mean."""
        mean = self.total(part) / max(self.n_samples(part), 1)
        offsets = mean if self.masses is None else np.outer(self.masses[part], mean)
        return np.asarray(self.atoms[part] - offsets)

    def by_sample(self, columns: Floats) -> Floats:
        """Values for each atom, along the last axis, weighed so that they add up over samples."""
        return columns if self.masses is None else columns * self.masses

    def shared(self, key: Hashable, build: Callable[[], T]) -> T:
        """Build something once per fit. Derived dictionaries use one memo, emptied afterwards."""
        return _remembered(self.memo, (self, key), build)

    def without(self, left: Bools) -> "Dictionary":
        """The dictionary of the other atoms, a `fold` of this one, which must have no `full`."""
        kept = np.flatnonzero(~left)
        bounds = np.searchsorted(kept, self.bounds)
        rest = replace(self, atoms=self.atoms[kept], bounds=bounds, rows=self.rows[kept], memo={})
        rest.shared("fold", lambda: DictionaryFold(self, left))
        return rest

    @property
    def fold(self) -> "DictionaryFold | None":
        """No derived dictionary has one, so what follows a step that reads labels is refitted."""
        return self.memo.get((self, "fold"))

    @property
    def whole(self) -> "Dictionary":
        return self.fold.whole if self.fold else self

    def products(self) -> Floats:
        """ΨᵀΨ, (n_atoms, n_atoms)."""
        return self.shared("products", lambda: self.atoms @ self.atoms.T)

    def moment(self, label: int | None = None) -> Floats:
        """ΨΨᵀ, (n_features, n_features), of one class or of all. A fold subtracts what it lacks."""

        def build() -> Floats:
            if fold := self.fold:
                whole, part = fold.whole.moment(label), fold.whole._part(label)
                left = fold.whole.atoms[part][fold.left[part]]
                rest = whole - left.T @ left
                if rest.trace() >= MIN_REMAINDER * whole.trace():
                    return rest
            rows = self.atoms[self._part(label)]
            return rows.T @ rows

        return self.shared(("moment", label), build)

    def _part(self, label: int | None) -> slice:
        return slice(None) if label is None else slice(*self.bounds[label : label + 2])

    def axes(self, eps: float = 0.0) -> Axes:
        """The whole dictionary's axes, accurate enough to invert after adding `eps`."""
        quick = self.shared("quick axes", self._quick_axes)
        if quick.resolves(eps=eps):
            return quick
        return self.shared("exact axes", lambda: self._exact_axes(slice(None)))

    def _exact_axes(self, part: slice) -> Axes:
        return exact_axes(self.atoms[part], self.n_samples(part))

    def _quick_axes(self) -> Axes:
        """With very many atoms, the sum of the classes' moments saves a pass over them."""
        n_atoms, n_features = self.atoms.shape
        if n_atoms < 16 * n_features * len(self.classes):
            return self._quick_axes_of(None)
        return quick_axes(np.vstack([axes.rows() for axes in self._quick_class_axes()]))

    def _quick_axes_of(self, label: int | None) -> Axes:
        rows = self.atoms[part := self._part(label)]
        if len(rows) >= rows.shape[1]:
            return descending_eigh(self.moment(label))
        return quick_axes(rows, self.n_samples(part))

    def _quick_class_axes(self) -> tuple[Axes, ...]:
        labels = range(len(self.bounds) - 1)
        return self.shared("quick class axes", lambda: tuple(map(self._quick_axes_of, labels)))

    def class_axes(self, rank: int | None = None, eps: float = 0.0) -> tuple[Axes, ...]:
        """Each class's axes, accurate down to `rank`, or to values small beside `eps`."""
        quick = self._quick_class_axes()
        if all(axes.resolves(rank, eps) for axes in quick):
            return quick
        return self.shared("exact class axes", lambda: tuple(map(self._exact_axes, self.classes)))

    def before_projection(self) -> "Dictionary":
        full = self.full
        if full is None:
            return self
        return self.shared(
            "full", lambda: replace(self, atoms=full, full=None, lifted=False, lens=_FullLens())
        )


@dataclass(frozen=True, eq=False)
class DictionaryFold:
    """A dictionary as the `whole` less the atoms that are `left` out.

    A closed form reuses the whole's work, and gives those atoms coefficients of zero.
    """

    whole: Dictionary
    left: Bools


class _FullLens(QueryTransform):
    def apply(self, queries: Queries) -> Queries:
        return Queries.of(queries.features if queries.full is None else queries.full)
