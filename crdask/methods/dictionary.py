"""The dictionary and the queries, each with a memo through which candidates share work."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from crdask.arrays import Bools, Floats, Ints, squared_norms
from crdask.methods.linalg.axes import Axes, descending_eigh, exact_axes, quick_axes
from crdask.timing import memoized

T = TypeVar("T")

MIN_REMAINDER = 0.1  # a smaller share of a moment would lose digits to the subtraction


def squared_distances(left: Floats, right: Floats) -> Floats:
    """Return the (n_left, n_right) squared distances between the rows of `left` and `right`."""
    return distances_from_products(left @ right.T, squared_norms(left), squared_norms(right))


def distances_from_products(products: Floats, left: Floats, right: Floats) -> Floats:
    """Return the (n_left, n_right) squared distances between two sets of points.

    Parameters
    ----------
    products : (n_left, n_right)
        The inner products between the sets.
    left : (n_left,)
        The squared lengths of the first set.
    right : (n_right,)
        The squared lengths of the second set.
    """
    distances = -2 * products
    distances += left[:, None]
    distances += right
    return np.maximum(distances, 0, out=distances)


@dataclass(frozen=True, eq=False)
class Queries:
    """A batch of samples to be scored.

    Attributes
    ----------
    features : (n_queries, n_features)
        The queries' coordinates.
    energy : (n_queries,)
        Each query's squared length, including any part that lies outside those coordinates.
    full : (n_queries, n_raw_features)
        The samples before projection, for candidates that measure residuals there.
    among
        If the queries are atoms themselves, their dictionary and their indices in it.
    memo
        The results that candidates share while they score this batch.
    """

    features: Floats
    energy: Floats
    full: Floats | None = None
    among: "tuple[Dictionary, Ints] | None" = None
    memo: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, features: Floats, full: Floats | None = None) -> "Queries":
        """Return queries that lie wholly within `features`, with any `full` samples."""
        return cls(features, squared_norms(features), full)

    @property
    def outside(self) -> Floats:
        """The squared length of what `features` leaves out, as (n_queries, 1)."""
        return np.maximum(self.energy - squared_norms(self.features), 0)[:, None]

    def shared(self, key: Hashable, build: Callable[[], T]) -> T:
        """Return the result of `build`, which is called only once for this batch and `key`."""
        return memoized(self.memo, key, build)


class QueryTransform:
    """A map from the caller's queries into the coordinates of a derived dictionary.

    This base class is the identity. A subclass overrides `apply`.
    """

    def __call__(self, queries: Queries) -> Queries:
        """Return the mapped `queries`, which are computed only once for each batch."""
        return queries.shared(self, lambda: self.apply(queries))

    def apply(self, queries: Queries) -> Queries:
        """Compute and return the mapped `queries`."""
        return replace(queries, memo={})


@dataclass(frozen=True, eq=False)
class Dictionary:
    """Training samples in rows, sorted by class.

    A method may derive other dictionaries from it, such as the same atoms under channel weights or
    in a kernel's space. Each has a `lens` that maps queries in the same way.

    Attributes
    ----------
    atoms : (n_atoms, n_features)
        The samples.
    bounds : (n_classes + 1,)
        Class i is `atoms[bounds[i]:bounds[i + 1]]`.
    rows : (n_atoms,)
        Each atom's row in the training data, which is its index into weights on the samples.
    full : (n_atoms, n_raw_features)
        The atoms before projection, for candidates that measure residuals there.
    lifted
        Whether the last feature was 1 until the atoms were brought to unit length. See `Scaling`.
    masses : (n_atoms,)
        Set only if each class's atoms stand in for its samples. The atoms are then the samples in
        another orthonormal basis of the codes, in which the vector of ones is `masses`. So they
        have the same moments, and serve every method that does not say it `needs_atoms`.
    lens
        The map from the caller's queries into the coordinates of `atoms`.
    memo
        The results that candidates share while they are fitted.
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
        """Return the dictionary of some samples, which keep their order within each class.

        Parameters
        ----------
        samples : (n_samples, n_features)
            The features, in any order of classes.
        labels : (n_samples,)
            Each sample's class, counted from 0.
        n_classes
            The number of classes, some of which may have no sample.
        rows : (n_samples,)
            Each sample's row in the training data. By default it is the index in `samples`.
        full : (n_samples, n_raw_features)
            The samples before projection, if a candidate needs them.
        lifted
            Whether the last feature was 1 until the samples were brought to unit length.
        """
        order = np.argsort(labels, kind="stable")
        return cls(
            atoms=np.ascontiguousarray(samples.take(order, axis=0), dtype=float),
            bounds=np.searchsorted(labels[order], np.arange(n_classes + 1)),
            rows=order if rows is None else rows[order],
            full=None if full is None else full[order],
            lifted=lifted,
        )

    @property
    def classes(self) -> list[slice]:
        """The slice of each class's atoms."""
        return [slice(start, stop) for start, stop in pairwise(self.bounds.tolist())]

    @property
    def labels(self) -> Ints:
        """Each atom's class, as (n_atoms,)."""
        return np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))

    def n_samples(self, part: slice = slice(None)) -> int:
        """Return how many samples the atoms in `part` are, or stand in for."""
        if self.masses is None:
            return len(self.atoms[part])
        return round(float(self.masses[part] @ self.masses[part]))

    def total(self, part: slice) -> Floats:
        """Return the (n_features,) sum of the samples behind the atoms in `part`."""
        atoms = self.atoms[part]
        return np.asarray(atoms.sum(axis=0) if self.masses is None else self.masses[part] @ atoms)

    def centred(self, part: slice) -> Floats:
        """Return the atoms in `part` as they would be if their samples were centred."""
        mean = self.total(part) / max(self.n_samples(part), 1)
        offsets = mean if self.masses is None else np.outer(self.masses[part], mean)
        return np.asarray(self.atoms[part] - offsets)

    def times_masses(self, values: Floats) -> Floats:
        """Return (..., n_atoms) `values`, weighted so that a sum over atoms is one over samples."""
        return values if self.masses is None else values * self.masses

    def shared(self, key: Hashable, build: Callable[[], T]) -> T:
        """Return the result of `build`, which is called only once for this dictionary and `key`.

        Derived dictionaries use the same memo, so that it can be emptied in one step after a fit.
        """
        return memoized(self.memo, (self, key), build)

    def without(self, left_out: Bools) -> "Dictionary":
        """Return the dictionary without the atoms `left_out`, as a `fold` of this one.

        This dictionary must have no `full` samples.
        """
        kept = np.flatnonzero(~left_out)
        bounds = np.searchsorted(kept, self.bounds)
        rest = replace(self, atoms=self.atoms[kept], bounds=bounds, rows=self.rows[kept], memo={})
        rest.shared("fold", lambda: DictionaryFold(self, left_out))
        return rest

    @property
    def fold(self) -> "DictionaryFold | None":
        """The origin of a dictionary that `without` returned, or else None.

        No derived dictionary has one, so whatever follows a step that reads labels is refitted.
        """
        return self.memo.get((self, "fold"))

    @property
    def whole(self) -> "Dictionary":
        """The dictionary that this one is a fold of, or else this one."""
        return self.fold.whole if self.fold else self

    def products(self) -> Floats:
        """Return the Gram matrix ΨᵀΨ, as (n_atoms, n_atoms)."""
        return self.shared("products", lambda: self.atoms @ self.atoms.T)

    def moment(self, label: int | None = None) -> Floats:
        """Return the (n_features, n_features) second moment ΨΨᵀ of the class `label`, or of all.

        A fold subtracts the atoms that it lacks from the moment of the whole.
        """

        def build() -> Floats:
            if fold := self.fold:
                part = fold.whole._class_slice(label)
                removed = fold.whole.atoms[part][fold.left_out[part]]
                whole_moment = fold.whole.moment(label)
                remainder = whole_moment - removed.T @ removed
                if remainder.trace() >= MIN_REMAINDER * whole_moment.trace():
                    return remainder
            atoms = self.atoms[self._class_slice(label)]
            return atoms.T @ atoms

        return self.shared(("moment", label), build)

    def axes(self, eps: float = 0.0) -> Axes:
        """Return the principal axes of all atoms, accurate enough to invert after adding `eps`."""
        quick = self.shared("quick axes", self._quick_axes)
        if quick.resolves(eps=eps):
            return quick
        return self.shared("exact axes", lambda: self._exact_axes(slice(None)))

    def class_axes(self, rank: int | None = None, eps: float = 0.0) -> tuple[Axes, ...]:
        """Return each class's axes, accurate down to `rank` or to values small beside `eps`."""
        quick = self._quick_class_axes()
        if all(axes.resolves(rank, eps) for axes in quick):
            return quick
        return self.shared("exact class axes", lambda: tuple(map(self._exact_axes, self.classes)))

    def before_projection(self) -> "Dictionary":
        """Return the dictionary of the `full` samples, or this one if there are none."""
        full = self.full
        if full is None:
            return self
        return self.shared(
            "full", lambda: replace(self, atoms=full, full=None, lifted=False, lens=FullSamples())
        )

    def _class_slice(self, label: int | None) -> slice:
        """Return the slice of one class's atoms, or of all atoms if `label` is None."""
        return slice(None) if label is None else slice(*self.bounds[label : label + 2])

    def _exact_axes(self, part: slice) -> Axes:
        return exact_axes(self.atoms[part], self.n_samples(part))

    def _quick_axes(self) -> Axes:
        n_atoms, n_features = self.atoms.shape
        if n_atoms < 16 * n_features * len(self.classes):
            return self._quick_axes_of(None)
        # With very many atoms, the sum of the classes' moments saves a pass over them.
        return quick_axes(np.vstack([axes.rows() for axes in self._quick_class_axes()]))

    def _quick_axes_of(self, label: int | None) -> Axes:
        """Return the `quick_axes` of one class or of all, from the shared moment if it serves."""
        part = self._class_slice(label)
        atoms = self.atoms[part]
        if len(atoms) >= atoms.shape[1]:
            return descending_eigh(self.moment(label))
        return quick_axes(atoms, self.n_samples(part))

    def _quick_class_axes(self) -> tuple[Axes, ...]:
        labels = range(len(self.bounds) - 1)
        return self.shared("quick class axes", lambda: tuple(map(self._quick_axes_of, labels)))


@dataclass(frozen=True, eq=False)
class DictionaryFold:
    """A dictionary described as a larger one with some atoms left out.

    A method with a closed form reuses its work on the whole, and gives those atoms coefficients of
    zero.

    Attributes
    ----------
    whole
        The larger dictionary.
    left_out : (n_atoms of the whole,)
        The atoms that the fold lacks.
    """

    whole: Dictionary
    left_out: Bools


class FullSamples(QueryTransform):
    """The map from queries to the same samples before projection."""

    def apply(self, queries: Queries) -> Queries:
        """Return the `queries` as they were before projection."""
        return Queries.of(queries.features if queries.full is None else queries.full)
