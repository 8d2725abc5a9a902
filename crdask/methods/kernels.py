"""Kernels, and the coordinates in which a kernel method is the linear one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, cast

import numpy as np

from crdask import thresholds
from crdask.arrays import Floats, Ints, batches, check_width, evenly_spaced, squared_norms
from crdask.methods.dictionary import (
    Dictionary,
    Queries,
    QueryTransform,
    distances_from_products,
    squared_distances,
)
from crdask.methods.linalg.axes import descending_eigh, exact_axes

KernelName = Literal["rbf", "laplacian", "manhattan", "poly", "linear"]

MAX_LANDMARKS = 1500
MIN_LANDMARKS = 128
MAX_FEATURE_CELLS = 2**26  # 512 MB of coordinates
SPAN_CUTOFF = 1e-12  # a smaller share of the largest eigenvalue adds no dimension to a span
STRIP_ROWS = 32
COORDINATE_BATCH_ROWS = 2048


@dataclass(frozen=True)
class Kernel:
    """A kernel k(x, y), whose `gamma` is already divided by the scale of the data."""

    name: KernelName
    gamma: float = 1.0
    degree: int = 2

    @classmethod
    def fitted(
        cls, dictionary: Dictionary, name: KernelName, gamma: float, degree: int
    ) -> "Kernel":
        """Return a kernel that is scaled to some atoms.

        Parameters
        ----------
        dictionary
            The atoms. A fold takes the scale of its whole, which depends on no label.
        name
            The kind of kernel.
        gamma
            The factor before scaling. It is divided by the median squared distance (rbf), its root
            (laplacian), the median L1 distance (manhattan) or the mean squared length (poly).
        degree
            The degree, if the kernel is polynomial.
        """
        whole = dictionary.whole
        if name == "linear":
            return cls(name)
        if name == "poly":
            return cls(name, gamma / (float(squared_norms(whole.atoms).mean()) or 1), degree)
        if name == "manhattan":
            return cls(name, gamma / whole.shared(name, lambda: median_manhattan(whole)))
        median = whole.shared("median", lambda: median_squared_distance(whole))
        return cls(name, gamma / (median if name == "rbf" else median**0.5))

    @property
    def radial(self) -> bool:
        """Whether the kernel is a function of the Euclidean distance."""
        return self.name in ("rbf", "laplacian")

    def apply(self, comparisons: Floats) -> Floats:
        """Return the kernel's values, from `comparisons` between pairs of points.

        These are squared distances for a radial kernel, L1 distances for the Manhattan kernel, and
        inner products for the others.
        """
        if self.name == "linear":
            return comparisons
        if self.name == "poly":
            return (self.gamma * comparisons + 1) ** self.degree
        exponent = -self.gamma * (np.sqrt(comparisons) if self.name == "laplacian" else comparisons)
        return np.exp(exponent, out=exponent)

    def trace(self, atoms: Floats) -> float:
        """Return the trace of the Gram matrix of `atoms`."""
        if self.name in ("linear", "poly"):
            return float(self.apply(squared_norms(atoms)).sum())
        return len(atoms)

    def __call__(self, left: Floats, right: Floats) -> Floats:
        """Return the (n_left, n_right) values between the rows of `left` and `right`."""
        if self.name == "manhattan":
            return self.apply(manhattan(left, right))
        return self.apply(squared_distances(left, right) if self.radial else left @ right.T)


LINEAR = Kernel("linear")


def median_squared_distance(dictionary: Dictionary) -> float:
    """Return the median squared distance between distinct atoms of `dictionary`.

    It is taken over at most 1,000 evenly spaced atoms, and is 1 if they are all equal.
    """
    atoms = dictionary.atoms
    chosen = evenly_spaced(len(atoms), 1000)
    if len(atoms) == len(chosen):  # other candidates need these products too
        products = dictionary.products()
    else:
        subset = atoms[chosen]
        products = subset @ subset.T
    distances = distances_from_products(products, products.diagonal(), products.diagonal().copy())
    pairs = distances[~np.tri(len(chosen), dtype=bool)]
    pairs = pairs[pairs > 1e-12 * squared_norms(atoms).max()]
    return float(np.median(pairs, overwrite_input=True)) if len(pairs) else 1.0


def manhattan(left: Floats, right: Floats) -> Floats:
    """Return the (n_left, n_right) L1 distances between the rows of `left` and `right`."""
    from crdask.solvers.neighbours.manhattan import manhattan_distances

    check_width(left, right.shape[1])
    return manhattan_distances(np.ascontiguousarray(left), np.ascontiguousarray(right))


def manhattan_within(dictionary: Dictionary) -> Floats:
    """Return the (n_atoms, n_atoms) L1 distances among the atoms of `dictionary`."""
    atoms = dictionary.atoms
    return dictionary.shared("manhattan distances", lambda: manhattan(atoms, atoms))


def median_manhattan(dictionary: Dictionary) -> float:
    """Return the median L1 distance between distinct atoms of `dictionary`.

    It is taken over at most 200 evenly spaced atoms, and is 1 if they are all equal.
    """
    subset = dictionary.atoms[evenly_spaced(len(dictionary.atoms), 200)]
    pairs = manhattan(subset, subset)
    pairs = pairs[pairs > 1e-12 * np.abs(subset).max()]
    return float(np.median(pairs)) if len(pairs) else 1.0


def count_landmarks(n_atoms: int, requested: int | None) -> int:
    """Return how many of `n_atoms` atoms span a kernel's space.

    Unless a number is `requested`, all of them do while their Gram matrix is small.
    """
    if requested is not None:
        return min(requested, n_atoms)
    if n_atoms <= thresholds.MAX_EXACT_ATOMS:
        return n_atoms
    return int(np.clip(MAX_FEATURE_CELLS // n_atoms, MIN_LANDMARKS, MAX_LANDMARKS))


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The atoms that queries are compared with. Kernels of any width share the comparison.

    Attributes
    ----------
    lens
        The map from the caller's queries into the coordinates of `points`.
    points : (n_landmarks, n_features)
        The atoms.
    energies : (n_landmarks,)
        Their squared lengths.
    """

    lens: QueryTransform
    points: Floats
    energies: Floats

    @classmethod
    def of(cls, dictionary: Dictionary, indices: Ints) -> "Landmarks":
        """Return the atoms of `dictionary` at the ascending `indices`."""
        atoms = dictionary.atoms
        points = atoms if len(indices) == len(atoms) else atoms[indices]
        return cls(dictionary.lens, points, squared_norms(points))

    def products(self, queries: Queries) -> Floats:
        """Return the (n_queries, n_landmarks) inner products with the `queries`."""
        return self._compare(queries, Dictionary.products, lambda rows: rows @ self.points.T)

    def distances(self, queries: Queries) -> Floats:
        """Return the (n_queries, n_landmarks) squared distances to the `queries`."""
        energy = self.lens(queries).energy
        return queries.shared(
            (self, "distances"),
            lambda: distances_from_products(self.products(queries), energy, self.energies),
        )

    def manhattan(self, queries: Queries) -> Floats:
        """Return the (n_queries, n_landmarks) L1 distances to the `queries`."""
        return self._compare(queries, manhattan_within, lambda rows: manhattan(rows, self.points))

    def _compare(
        self,
        queries: Queries,
        among_atoms: Callable[[Dictionary], Floats],
        compare: Callable[[Floats], Floats],
    ) -> Floats:
        """Return `compare` of the queries' features, computed once for each batch.

        Queries that are landmarks themselves take their rows of the matrix `among_atoms` instead.
        """
        mapped = self.lens(queries)
        key = (self, among_atoms)
        if mapped.among:
            dictionary, indices = mapped.among
            if dictionary.atoms is self.points:
                return queries.shared(key, lambda: among_atoms(dictionary)[indices])
        return queries.shared(key, lambda: compare(mapped.features))


@dataclass(frozen=True, eq=False)
class KernelValues(QueryTransform):
    """The map from a query z to its kernel values with some landmarks, with the energy k(z, z)."""

    landmarks: Landmarks
    kernel: Kernel

    @classmethod
    def of(
        cls, dictionary: Dictionary, kernel: Kernel, indices: Ints | None = None
    ) -> "KernelValues":
        """Return the map, as one object for all the candidates that ask for the same.

        Parameters
        ----------
        dictionary
            The atoms that the landmarks are taken from.
        kernel
            The kernel to evaluate.
        indices : (n_landmarks,)
            The atoms that are landmarks, in ascending order. By default all are.
        """
        chosen = np.arange(len(dictionary.atoms)) if indices is None else indices
        landmarks = dictionary.shared(
            ("landmarks", chosen.tobytes()), lambda: Landmarks.of(dictionary, chosen)
        )
        return dictionary.shared((landmarks, kernel), lambda: cls(landmarks, kernel))

    def apply(self, queries: Queries) -> Queries:
        """Return the `queries` with (n_queries, n_landmarks) kernel values as their features."""
        landmarks, kernel = self.landmarks, self.kernel
        energy = landmarks.lens(queries).energy
        if kernel.name == "manhattan":
            return Queries(kernel.apply(landmarks.manhattan(queries)), np.ones_like(energy))
        if kernel.radial:
            return Queries(kernel.apply(landmarks.distances(queries)), np.ones_like(energy))
        return Queries(kernel.apply(landmarks.products(queries)), kernel.apply(energy))


@dataclass(frozen=True, eq=False)
class SpanCoordinates(QueryTransform):
    """The map to orthonormal coordinates of a subspace: first `lens`, then the matrix `basis`."""

    lens: QueryTransform
    basis: Floats

    def apply(self, queries: Queries) -> Queries:
        """Return the `queries` in those coordinates. Their energy still counts what is outside."""
        mapped = self.lens(queries)
        return Queries(mapped.features @ self.basis, mapped.energy)


def upper_gram(dictionary: Dictionary, kernel: Kernel) -> Floats:
    """Return a new Gram matrix of `dictionary` under `kernel`, valid only in its upper triangle."""
    pairs = manhattan_within(dictionary) if kernel.name == "manhattan" else dictionary.products()
    energies = pairs.diagonal().copy()
    gram = np.zeros(pairs.shape)
    for rows in batches(len(gram), STRIP_ROWS):  # a strip stays in the processor's cache
        strip = pairs[rows, rows.start :]
        if kernel.radial:
            strip = distances_from_products(strip, energies[rows], energies[rows.start :])
        gram[rows, rows.start :] = kernel.apply(strip)
    return gram


def class_grams(dictionary: Dictionary, kernel: Kernel) -> list[Floats]:
    """Return the Gram matrix of each class of `dictionary` under `kernel`."""

    def build() -> list[Floats]:
        return [kernel(rows, rows) for rows in np.split(dictionary.atoms, dictionary.bounds[1:-1])]

    return dictionary.shared(("class grams", kernel), build)


def span_basis(gram: Floats) -> tuple[Floats, Floats]:
    """Return an orthonormal basis of the span of the points whose Gram matrix is `gram`.

    Returns
    -------
    values : (rank,)
        The eigenvalues that are not negligible, in descending order.
    basis : (n_points, rank)
        The matrix W for which k(z)W is the coordinates of z.
    """
    axes = descending_eigh(gram)
    kept = axes.values > SPAN_CUTOFF * axes.values.max(initial=0)
    return axes.values[kept], axes.vectors[:, kept] / np.sqrt(axes.values[kept])


def kernel_coordinates(rows: Floats, kernel: Kernel, landmarks: Floats, basis: Floats) -> Floats:
    """Return the (n_rows, rank) coordinates of some points in the span of some landmarks.

    Parameters
    ----------
    rows : (n_rows, n_features)
        The points.
    kernel
        The kernel in whose space the span lies.
    landmarks : (n_landmarks, n_features)
        The points that span it.
    basis : (n_landmarks, rank)
        The landmarks' `span_basis`.
    """
    coordinates = np.empty((len(rows), basis.shape[1]))
    for batch in batches(len(rows), COORDINATE_BATCH_ROWS):
        coordinates[batch] = kernel(rows[batch], landmarks) @ basis
    return coordinates


def in_kernel_space(dictionary: Dictionary, kernel: Kernel, n_landmarks: int | None) -> Dictionary:
    """Return a dictionary in orthonormal coordinates of its landmarks' span (Nyström's method).

    Parameters
    ----------
    dictionary
        The atoms, from which the landmarks are also taken.
    kernel
        The kernel in whose space the span lies.
    n_landmarks
        How many landmarks to take, or None to let `count_landmarks` decide. If every atom is one,
        nothing is approximated.
    """
    count = count_landmarks(len(dictionary.atoms), n_landmarks)

    def build() -> Dictionary:
        landmarks, lens = landmark_span(dictionary, kernel, count)
        atoms = kernel_coordinates(dictionary.atoms, kernel, landmarks, lens.basis)
        return replace(dictionary, atoms=atoms, lens=lens)

    return dictionary.shared((kernel, count), build)


def landmark_span(
    dictionary: Dictionary, kernel: Kernel, n_landmarks: int
) -> tuple[Floats, SpanCoordinates]:
    """Return evenly spaced atoms, and the map from queries into their span.

    Parameters
    ----------
    dictionary
        The atoms to choose from.
    kernel
        The kernel in whose space the span lies.
    n_landmarks
        The most atoms to choose.
    """
    indices = evenly_spaced(len(dictionary.atoms), n_landmarks)
    landmarks = dictionary.atoms[indices]
    _, basis = span_basis(kernel(landmarks, landmarks))
    return landmarks, SpanCoordinates(KernelValues.of(dictionary, kernel, indices), basis)


def in_own_span(dictionary: Dictionary) -> Dictionary:
    """Return `dictionary` in orthonormal coordinates that are no more in number than its atoms."""
    atoms = dictionary.atoms
    if atoms.shape[1] <= len(atoms):
        return dictionary

    def build() -> Dictionary:
        dual = descending_eigh(dictionary.products())
        if not dual.resolves():
            basis = exact_axes(atoms).vectors
            lens = SpanCoordinates(dictionary.lens, basis)
            return replace(dictionary, atoms=atoms @ basis, lens=lens)
        lengths = cast(Floats, np.sqrt(dual.values))
        lens = SpanCoordinates(KernelValues.of(dictionary, LINEAR), dual.vectors / lengths)
        return replace(dictionary, atoms=dual.vectors * lengths, lens=lens)

    return dictionary.shared("span", build)
