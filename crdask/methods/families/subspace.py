"""The nearest subspace classifier: each class explains the query on its own."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from crdask import thresholds
from crdask.arrays import Floats, Ints, evenly_spaced
from crdask.methods.base import Approach, Representation, Scorer, Shape
from crdask.methods.coding import on_feature_scale
from crdask.methods.dictionary import Dictionary, Queries, QueryTransform
from crdask.methods.kernels import (
    MIN_LANDMARKS,
    Kernel,
    Products,
    class_grams,
    coordinates,
    span_basis,
)
from crdask.methods.linalg.axes import Axes, quick_axes
from crdask.methods.linalg.cholesky import Factor, well_conditioned

MAX_BASIS_CELLS = 2**23  # 64 MB of kernel bases, over all classes


@dataclass(eq=False)
class Subspaces:
    """The classes' principal axes. One product per batch serves every rank asked for.

    columns : for kernel axes, where each class's landmarks lie among the lens's outputs.
    depths : how many leading axes of each class some candidate uses.
    """

    lens: QueryTransform
    axes: tuple[Axes, ...]
    columns: Ints | None = None
    depths: Ints = field(init=False)
    _stacked: Floats | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        self.depths = np.zeros(len(self.axes), dtype=int)

    @classmethod
    def linear(cls, space: Dictionary, rank: int | None = None, eps: float = 0.0) -> "Subspaces":
        axes = space.class_axes(rank, eps)
        return space.shared(axes, lambda: cls(space.lens, axes))

    def distance(self, rank: int | None = None, eps: float | None = None) -> "SubspaceDistance":
        depths = np.array([len(axes.values[:rank]) for axes in self.axes])
        whole = np.array([len(axes.vectors) for axes in self.axes])
        filled = (depths == whole) & (eps is None and self.columns is None)
        depths[filled] = 0
        self.depths, self._stacked = np.maximum(self.depths, depths), None
        return SubspaceDistance(self, depths, np.flatnonzero(filled), eps)

    def values(self) -> Floats:
        return np.concatenate([a.values[:n] for a, n in zip(self.axes, self.depths, strict=True)])

    def project(self, features: Floats) -> Floats:
        """The coordinates on every class's leading axes, class after class."""
        bases = [a.vectors[:, :n] for a, n in zip(self.axes, self.depths, strict=True)]
        if self.columns is not None:
            projected = np.empty((len(features), self.depths.sum()))
            parts = np.split(features, self.columns[1:-1], axis=1)
            outs = np.split(projected, np.cumsum(self.depths)[:-1], axis=1)
            for part, basis, out in zip(parts, bases, outs, strict=True):
                np.matmul(part, basis, out=out)
            return projected
        if self._stacked is None:
            self._stacked = np.hstack(bases)
        return features @ self._stacked


@dataclass(frozen=True, eq=False)
class SubspaceDistance:
    """‖z‖² less the energy on each class's leading axes, shrunk by λ/(λ + eps) if eps is set.

    filled : the classes that span the whole space, whose distance needs no product.
    """

    subspaces: Subspaces
    depths: Ints
    filled: Ints
    eps: float | None

    def __call__(self, queries: Queries) -> Floats:
        from crdask.solvers.segments import segment_energies

        subspaces = self.subspaces
        seen = subspaces.lens(queries)
        projected = queries.shared(subspaces, lambda: subspaces.project(seen.features))
        values = subspaces.values()
        weights = np.ones_like(values) if self.eps is None else values / (values + self.eps)
        starts = np.cumsum(subspaces.depths) - subspaces.depths
        explained = segment_energies(projected, weights, starts, starts + self.depths)
        distances: Floats = np.maximum(seen.energy[:, None] - explained, 0)
        distances[:, self.filled] = seen.outside
        return distances


@dataclass(frozen=True, eq=False)
class FullDistance:
    distance: SubspaceDistance

    def __call__(self, queries: Queries) -> Floats:
        full = self.distance.subspaces.lens(queries)
        return on_feature_scale(self.distance(queries), queries, full)


def kernel_axes(atoms: Floats, landmarks: Floats, kernel: Kernel) -> Axes:
    """A class's principal axes in kernel space, as combinations of its landmarks."""
    values, basis = span_basis(kernel(landmarks, landmarks))
    if len(landmarks) == len(atoms):
        return Axes(values, basis)
    features = coordinates(atoms, kernel, landmarks, basis)
    within = quick_axes(features)
    return Axes(within.values, basis @ within.vectors)


def kernel_subspaces(space: Dictionary, kernel: Kernel, per_class: int) -> Subspaces:
    chosen = [
        part.start + evenly_spaced(part.stop - part.start, per_class) for part in space.classes
    ]
    axes = tuple(
        kernel_axes(space.atoms[part], space.atoms[own], kernel)
        for part, own in zip(space.classes, chosen, strict=True)
    )
    columns = np.cumsum([0, *map(len, chosen)])
    return Subspaces(Products.of(space, kernel, np.concatenate(chosen)), axes, columns)


def gram_subspaces(
    space: Dictionary, kernel: Kernel, decompose: Callable[[Floats], Axes]
) -> Subspaces:
    """From each class's own Gram matrix, which a fold cuts from that of the whole."""
    whole, grams = space.whole, class_grams(space.whole, kernel)
    kept = ~space.fold.left if space.fold else np.ones(len(space.atoms), dtype=bool)

    def axes(gram: Floats, part: slice) -> Axes:
        own = np.flatnonzero(kept[part])
        found = decompose(gram.take(own, axis=0).take(own, axis=1))
        vectors = np.zeros((len(gram), len(found.values)))
        vectors[own] = found.vectors
        return Axes(found.values, vectors)

    return Subspaces(
        Products.of(whole, kernel), tuple(map(axes, grams, whole.classes)), whole.bounds
    )


def principal_subspaces(space: Dictionary, kernel: Kernel) -> Subspaces:
    return space.shared(
        ("principal", kernel), lambda: gram_subspaces(space, kernel, lambda g: Axes(*span_basis(g)))
    )


def shrunk_subspaces(space: Dictionary, kernel: Kernel, eps: float) -> Subspaces:
    """Axes that hold the energy kᵢ(z)ᵀ(Kᵢᵢ + eps·I)⁻¹kᵢ(z), at a tenth of the cost of true ones."""
    return gram_subspaces(space, kernel, lambda g: Axes(np.ones(len(g)), Factor.of(g, eps).root.T))


class NSC(Representation):
    """Squared distance to each class's span, or to its leading `rank` axes.

    With `eps`, the least ‖z − Ψᵢs‖² + eps‖s‖² over that subspace.
    """

    name: ClassVar[str] = "nsc"
    approach: ClassVar[Approach] = "subspace"
    linear: ClassVar[bool] = True

    rank: PositiveInt | None = None
    eps: PositiveFloat | None = None

    def fit(self, dictionary: Dictionary) -> Scorer:
        space = self.weighted(dictionary.before_projection() if self.needs_full else dictionary)
        distance = self._on_gram(space) or self._subspaces(space).distance(self.rank, self.eps)
        return FullDistance(distance) if self.needs_full else distance

    def _subspaces(self, space: Dictionary) -> Subspaces:
        if self.kernel is None:
            return Subspaces.linear(space, self.rank, self.eps or 0.0)
        kernel = self.fit_kernel(space)
        per_class = self._landmarks_per_class(len(space.atoms), len(space.classes))
        return space.shared(
            ("subspaces", kernel, per_class), lambda: kernel_subspaces(space, kernel, per_class)
        )

    def _on_gram(self, space: Dictionary) -> SubspaceDistance | None:
        """The distance from the classes' Gram matrices, where those are exact and cheaper.

        With no kernel that takes a fold, whose queries' products are known, and small classes.
        """
        sizes, largest = np.diff(space.bounds), np.diff(space.whole.bounds).max()
        if self.kernel:
            suits = largest <= self._landmarks_per_class(len(space.whole.atoms), len(sizes))
        else:
            suits = space.fold is not None and largest < space.atoms.shape[1]
        if not suits:
            return None
        kernel = self.fit_kernel(space)
        trace = max(gram.trace() for gram in class_grams(space.whole, kernel))
        if self.eps and not self.rank and well_conditioned(trace, self.eps):
            return shrunk_subspaces(space, kernel, self.eps).distance()
        subspaces = principal_subspaces(space, kernel)
        resolved = all(
            len(axes.values) >= min(size, self.rank or size) and axes.resolves(self.rank)
            for axes, size in zip(subspaces.axes, sizes, strict=True)
        )
        return subspaces.distance(self.rank, self.eps) if self.kernel or resolved else None

    def _landmarks_per_class(self, n_atoms: int, n_classes: int) -> int:
        if self.landmarks is not None:
            return max(self.landmarks // n_classes, 1)
        if n_atoms <= thresholds.MAX_EXACT_ATOMS:
            return n_atoms
        return max(int((MAX_BASIS_CELLS / n_classes) ** 0.5), MIN_LANDMARKS)

    def width(self, shape: Shape) -> int:
        sizes = shape.class_sizes
        most = self._landmarks_per_class(sum(sizes), len(sizes)) if self.kernel else None
        return sum(min(size, most or self.rank or shape.n_features) for size in sizes)

    def unsupported_reason(self, shape: Shape) -> str | None:
        n_features = shape.n_raw_features if self.needs_full else shape.n_features
        rank = min(self.rank or n_features, max(shape.class_sizes))
        if rank < n_features or self.eps or self.kernel not in (None, "linear"):
            return super().unsupported_reason(shape)
        return (
            f"a class of {max(shape.class_sizes)} samples gives a subspace that fills all "
            f"{n_features} dimensions, so its residuals are only rounding noise; ask for a rank "
            f"below {n_features}, as in nsc:rank={max(n_features // 4, 1)}, or for nsc:eps=0.1"
        )
