"""Kernels, and the coordinates in which a kernel method is the linear one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, cast

import numpy as np

from crdask import thresholds
from crdask.arrays import Floats, Ints, batches, evenly_spaced, squared_norms
from crdask.methods.dictionary import (
    Dictionary,
    Queries,
    QueryTransform,
    distances_from,
    squared_distances,
)
from crdask.methods.linalg.axes import descending_eigh, exact_axes

KernelName = Literal["rbf", "laplacian", "manhattan", "poly", "linear"]

MAX_LANDMARKS = 1500
MIN_LANDMARKS = 128
MAX_FEATURE_CELLS = 2**26  # 512 MB of coordinates
SPAN_CUTOFF = 1e-12
STRIP_ROWS = 32


@dataclass(frozen=True)
class Kernel:
    """k(x, y), with `gamma` already divided by the data's own scale."""

    name: KernelName
    gamma: float = 1.0
    degree: int = 2

    @classmethod
    def fitted(
        cls, dictionary: Dictionary, name: KernelName, gamma: float, degree: int
    ) -> "Kernel":
        """A fold takes the scale of its whole, which reads no label."""
        dictionary = dictionary.whole
        if name == "linear":
            return cls(name)
        if name == "poly":
            return cls(name, gamma / (float(squared_norms(dictionary.atoms).mean()) or 1), degree)
        if name == "manhattan":
            return cls(name, gamma / dictionary.shared(name, lambda: median_manhattan(dictionary)))
        median = dictionary.shared("median", lambda: median_squared_distance(dictionary))
        return cls(name, gamma / (median if name == "rbf" else median**0.5))

    @property
    def radial(self) -> bool:
        return self.name in ("rbf", "laplacian")

    def of(self, base: Floats) -> Floats:
        """The values from squared distances if it is radial, from its own, or from products."""
        if self.name == "linear":
            return base
        if self.name == "poly":
            return (self.gamma * base + 1) ** self.degree
        exponent = -self.gamma * (np.sqrt(base) if self.name == "laplacian" else base)
        return np.exp(exponent, out=exponent)

    def trace(self, atoms: Floats) -> float:
        """Of the atoms' Gram matrix."""
        by_products = self.name in ("linear", "poly")
        return float(self.of(squared_norms(atoms)).sum()) if by_products else len(atoms)

    def __call__(self, left: Floats, right: Floats) -> Floats:
        if self.name == "manhattan":
            return self.of(manhattan(left, right))
        return self.of(squared_distances(left, right) if self.radial else left @ right.T)


LINEAR = Kernel("linear")


def median_squared_distance(dictionary: Dictionary) -> float:
    """The median over pairs of distinct atoms, of at most 1,000 evenly spaced ones."""
    atoms, chosen = dictionary.atoms, evenly_spaced(len(dictionary.atoms), 1000)
    if len(atoms) == len(chosen):  # other candidates need these too
        products = dictionary.products()
    else:
        products = (some := atoms[chosen]) @ some.T
    distances = distances_from(products, products.diagonal(), products.diagonal().copy())
    pairs = distances[~np.tri(len(chosen), dtype=bool)]
    pairs = pairs[pairs > 1e-12 * squared_norms(atoms).max()]
    return float(np.median(pairs, overwrite_input=True)) if len(pairs) else 1.0


def manhattan(left: Floats, right: Floats) -> Floats:
    from crdask.solvers.neighbours.manhattan import manhattan_distances

    return manhattan_distances(np.ascontiguousarray(left), np.ascontiguousarray(right))


def manhattan_within(dictionary: Dictionary) -> Floats:
    atoms = dictionary.atoms
    return dictionary.shared("manhattan distances", lambda: manhattan(atoms, atoms))


def median_manhattan(dictionary: Dictionary) -> float:
    """The median over pairs of distinct atoms, of at most 200 evenly spaced ones."""
    some = dictionary.atoms[evenly_spaced(len(dictionary.atoms), 200)]
    pairs = manhattan(some, some)
    pairs = pairs[pairs > 1e-12 * np.abs(some).max()]
    return float(np.median(pairs)) if len(pairs) else 1.0


def count_landmarks(n_atoms: int, asked: int | None) -> int:
    """How many atoms span a kernel's space: all of them while their Gram matrix is small."""
    if asked is not None:
        return min(asked, n_atoms)
    if n_atoms <= thresholds.MAX_EXACT_ATOMS:
        return n_atoms
    return int(np.clip(MAX_FEATURE_CELLS // n_atoms, MIN_LANDMARKS, MAX_LANDMARKS))


@dataclass(frozen=True, eq=False)
class Anchors:
    """The atoms that queries are compared with. Kernels of any width share the comparison."""

    lens: QueryTransform
    points: Floats
    energies: Floats

    @classmethod
    def of(cls, dictionary: Dictionary, chosen: Ints) -> "Anchors":
        atoms = dictionary.atoms
        points = atoms if len(chosen) == len(atoms) else atoms[chosen]
        return cls(dictionary.lens, points, squared_norms(points))

    def products(self, queries: Queries) -> Floats:
        return self._compared(queries, Dictionary.products, lambda rows: rows @ self.points.T)

    def distances(self, queries: Queries) -> Floats:
        energy = self.lens(queries).energy
        return queries.shared(
            (self, "distances"),
            lambda: distances_from(self.products(queries), energy, self.energies),
        )

    def manhattan(self, queries: Queries) -> Floats:
        return self._compared(queries, manhattan_within, lambda rows: manhattan(rows, self.points))

    def _compared(
        self,
        queries: Queries,
        within: Callable[[Dictionary], Floats],
        compare: Callable[[Floats], Floats],
    ) -> Floats:
        """Queries that are anchors themselves take their rows of the matrix `within` those."""
        seen = self.lens(queries)
        if (among := seen.among) and among[0].atoms is self.points:
            return queries.shared((self, within), lambda: within(among[0])[among[1]])
        return queries.shared((self, within), lambda: compare(seen.features))


@dataclass(frozen=True, eq=False)
class Products(QueryTransform):
    """A query becomes its kernel values with the anchors, and its energy k(z, z)."""

    anchors: Anchors
    kernel: Kernel

    @classmethod
    def of(cls, dictionary: Dictionary, kernel: Kernel, some: Ints | None = None) -> "Products":
        chosen = np.arange(len(dictionary.atoms)) if some is None else some
        anchors = dictionary.shared(
            ("anchors", chosen.tobytes()), lambda: Anchors.of(dictionary, chosen)
        )
        return dictionary.shared((anchors, kernel), lambda: cls(anchors, kernel))

    def apply(self, queries: Queries) -> Queries:
        anchors, kernel, energy = self.anchors, self.kernel, self.anchors.lens(queries).energy
        if kernel.name == "manhattan":
            return Queries(kernel.of(anchors.manhattan(queries)), np.ones_like(energy))
        if kernel.radial:
            return Queries(kernel.of(anchors.distances(queries)), np.ones_like(energy))
        return Queries(kernel.of(anchors.products(queries)), kernel.of(energy))


@dataclass(frozen=True, eq=False)
class Rotation(QueryTransform):
    """Coordinates in an orthonormal basis of a subspace. The energy is kept."""

    lens: QueryTransform
    basis: Floats

    def apply(self, queries: Queries) -> Queries:
        seen = self.lens(queries)
        return Queries(seen.features @ self.basis, seen.energy)


def upper_gram(dictionary: Dictionary, kernel: Kernel) -> Floats:
    """A new Gram matrix, right in its upper triangle. Each strip is made within the cache."""
    bases = manhattan_within(dictionary) if kernel.name == "manhattan" else dictionary.products()
    gram, energies = np.zeros(bases.shape), bases.diagonal().copy()
    for rows in batches(len(gram), STRIP_ROWS):
        base = bases[rows, rows.start :]
        if kernel.radial:
            base = distances_from(base, energies[rows], energies[rows.start :])
        gram[rows, rows.start :] = kernel.of(base)
    return gram


def class_grams(dictionary: Dictionary, kernel: Kernel) -> list[Floats]:
    def build() -> list[Floats]:
        return [kernel(rows, rows) for rows in np.split(dictionary.atoms, dictionary.bounds[1:-1])]

    return dictionary.shared(("class grams", kernel), build)


def span_basis(gram: Floats) -> tuple[Floats, Floats]:
    """A Gram matrix's eigenvalues, and the W for which k(z)W is orthonormal coordinates."""
    axes = descending_eigh(gram)
    kept = axes.values > SPAN_CUTOFF * axes.values.max(initial=0)
    return axes.values[kept], axes.vectors[:, kept] / np.sqrt(axes.values[kept])


def coordinates(rows: Floats, kernel: Kernel, landmarks: Floats, basis: Floats) -> Floats:
    found = np.empty((len(rows), basis.shape[1]))
    for part in batches(len(rows), 2048):
        found[part] = kernel(rows[part], landmarks) @ basis
    return found


def in_kernel_space(dictionary: Dictionary, kernel: Kernel, asked: int | None) -> Dictionary:
    """The dictionary in orthonormal coordinates of its landmarks' span (Nyström's method).

    With every atom a landmark nothing is approximated.
    """
    n_atoms = len(dictionary.atoms)
    count = count_landmarks(n_atoms, asked)

    def build() -> Dictionary:
        landmarks, lens = landmark_span(dictionary, kernel, count)
        atoms = coordinates(dictionary.atoms, kernel, landmarks, lens.basis)
        return replace(dictionary, atoms=atoms, lens=lens)

    return dictionary.shared((kernel, count), build)


def landmark_span(dictionary: Dictionary, kernel: Kernel, count: int) -> tuple[Floats, Rotation]:
    """Return so many evenly spaced atoms, and the lens that carries queries into their span."""
    chosen = evenly_spaced(len(dictionary.atoms), count)
    landmarks = dictionary.atoms[chosen]
    _, basis = span_basis(kernel(landmarks, landmarks))
    return landmarks, Rotation(Products.of(dictionary, kernel, chosen), basis)


def in_own_span(dictionary: Dictionary) -> Dictionary:
    """The dictionary with no more coordinates than atoms."""
    atoms = dictionary.atoms
    if atoms.shape[1] <= len(atoms):
        return dictionary

    def build() -> Dictionary:
        dual = descending_eigh(dictionary.products())
        if not dual.resolves():
            basis = exact_axes(atoms).vectors
            return replace(dictionary, atoms=atoms @ basis, lens=Rotation(dictionary.lens, basis))
        lengths = cast(Floats, np.sqrt(dual.values))
        products = Products.of(dictionary, LINEAR)
        lens = Rotation(products, dual.vectors / lengths)
        return replace(dictionary, atoms=dual.vectors * lengths, lens=lens)

    return dictionary.shared("span", build)
