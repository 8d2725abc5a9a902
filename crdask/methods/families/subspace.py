"""The nearest subspace classifier, in which each class explains the query on its own."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from crdask import thresholds
from crdask.arrays import Floats, Ints, check_width, evenly_spaced
from crdask.methods.attribution import Attributor, ClassAttributor, class_by_class
from crdask.methods.base import Approach, Representation, Scorer, Shape
from crdask.methods.coding import on_feature_scale
from crdask.methods.dictionary import Dictionary, Queries, QueryTransform
from crdask.methods.kernels import (
    MIN_LANDMARKS,
    Kernel,
    KernelValues,
    class_grams,
    in_kernel_space,
    kernel_coordinates,
    span_basis,
)
from crdask.methods.linalg.axes import Axes, quick_axes
from crdask.methods.linalg.cholesky import Factor, well_conditioned

MAX_BASIS_CELLS = 2**23  # 64 MB of kernel bases, over all classes


@dataclass(eq=False)
class Subspaces:
    """The principal axes of every class. One product for each batch serves every rank.

    Attributes
    ----------
    lens
        The map from the caller's queries to the features that the axes act on.
    axes
        Each class's axes.
    landmark_bounds : (n_classes + 1,)
        For axes in a kernel's space, where each class's landmarks lie among those features.
    ranks : (n_classes,)
        The most leading axes of each class that any candidate uses.
    """

    lens: QueryTransform
    axes: tuple[Axes, ...]
    landmark_bounds: Ints | None = None
    ranks: Ints = field(default_factory=lambda: np.zeros(1, dtype=int))

    @classmethod
    def linear(cls, space: Dictionary, rank: int | None = None, eps: float = 0.0) -> "Subspaces":
        """Return the classes' subspaces with no kernel, as one object for all who can share it.

        Parameters
        ----------
        space
            The atoms.
        rank
            How many leading axes must be accurate. By default all must.
        eps
            What will be added to the axes' values, so that much smaller ones need not be accurate.
        """
        axes = space.class_axes(rank, eps)
        return space.shared(axes, lambda: cls(space.lens, axes))

    def distance(self, rank: int | None = None, eps: float | None = None) -> "SubspaceDistance":
        """Return the scorer for this `rank` and `eps`, and include its axes in `project`."""
        ranks = np.array([len(axes.values[:rank]) for axes in self.axes])
        fills_space = np.zeros(len(ranks), dtype=bool)
        if eps is None and self.landmark_bounds is None:
            fills_space = ranks == np.array([len(axes.vectors) for axes in self.axes])
        ranks[fills_space] = 0
        self.ranks = np.maximum(self.ranks, ranks)
        vars(self).pop("in_use", None)
        return SubspaceDistance(self, ranks, np.flatnonzero(fills_space), eps)

    def trimmed(self) -> "Subspaces":
        """Return the subspaces without the axes that no candidate uses."""
        pairs = zip(self.axes, self.ranks, strict=True)
        axes = tuple(Axes(each.values[:rank], each.vectors[:, :rank]) for each, rank in pairs)
        return replace(self, axes=axes)

    @cached_property
    def in_use(self) -> "AxesInUse":
        """The axes that any candidate uses, which are gathered when the first batch needs them."""
        axes = self.trimmed().axes
        bases = [each.vectors for each in axes]
        return AxesInUse(
            values=np.concatenate([each.values for each in axes]),
            starts=np.cumsum(self.ranks) - self.ranks,
            bases=bases if self.landmark_bounds is not None else [np.hstack(bases)],
        )

    def project(self, features: Floats) -> Floats:
        """Return the coordinates of `features` on the axes that are in use, class after class."""
        values, starts, bases = self.in_use
        if self.landmark_bounds is None:
            return features @ bases[0]
        projected = np.empty((len(features), len(values)))
        spans = pairwise(self.landmark_bounds.tolist())
        for (first, last), start, basis in zip(spans, starts.tolist(), bases, strict=True):
            output = projected[:, start : start + basis.shape[1]]
            np.matmul(features[:, first:last], basis, out=output)
        return projected


class AxesInUse(NamedTuple):
    """The axes of `Subspaces` that any candidate uses, class after class.

    Attributes
    ----------
    values : (n_axes,)
    starts : (n_classes,)
        Where each class's axes start.
    bases
        The axes as columns: in a kernel's space a matrix for each class, and otherwise one for all.
    """

    values: Floats
    starts: Ints
    bases: list[Floats]


@dataclass(frozen=True, eq=False)
class SubspaceDistance:
    """The scorer that takes from ‖z‖² the energy on each class's leading axes.

    Attributes
    ----------
    subspaces
        The axes, which other candidates may share.
    ranks : (n_classes,)
        How many leading axes of each class count.
    space_filling
        The classes that span the whole space, whose distance needs no product.
    eps
        If set, the energy on an axis of value λ is shrunk by λ/(λ + eps).
    """

    subspaces: Subspaces
    ranks: Ints
    space_filling: Ints
    eps: float | None

    def __call__(self, queries: Queries) -> Floats:
        """Return the (n_queries, n_classes) squared distances of the `queries`."""
        from crdask.solvers.segments import segment_energies

        subspaces = self.subspaces
        mapped = subspaces.lens(queries)
        projected = queries.shared(subspaces, lambda: subspaces.project(mapped.features))
        values, starts, _ = subspaces.in_use
        check_width(projected, len(values))
        weights = np.ones_like(values) if self.eps is None else values / (values + self.eps)
        stops = starts + self.ranks.reshape(starts.shape)
        explained = segment_energies(projected, weights, starts, stops)
        distances: Floats = np.maximum(mapped.energy[:, None] - explained, 0)
        if len(self.space_filling):
            distances[:, self.space_filling] = mapped.outside
        return distances


@dataclass(frozen=True, eq=False)
class FullDistance:
    """The scorer of a `distance` between full samples, rescaled to the length of the features."""

    distance: SubspaceDistance

    def __call__(self, queries: Queries) -> Floats:
        """Return the (n_queries, n_classes) scores of the `queries`."""
        full = self.distance.subspaces.lens(queries)
        return on_feature_scale(self.distance(queries), queries, full)


def _kernel_axes(atoms: Floats, landmarks: Floats, kernel: Kernel) -> Axes:
    """Return a class's principal axes in a kernel's space, as combinations of its landmarks."""
    values, basis = span_basis(kernel(landmarks, landmarks))
    if len(landmarks) == len(atoms):
        return Axes(values, basis)
    within_span = quick_axes(kernel_coordinates(atoms, kernel, landmarks, basis))
    return Axes(within_span.values, basis @ within_span.vectors)


def _landmark_subspaces(space: Dictionary, kernel: Kernel, per_class: int) -> Subspaces:
    """Return each class's subspace within the span of at most `per_class` of its own atoms."""
    landmarks = [
        part.start + evenly_spaced(part.stop - part.start, per_class) for part in space.classes
    ]
    axes = tuple(
        _kernel_axes(space.atoms[part], space.atoms[indices], kernel)
        for part, indices in zip(space.classes, landmarks, strict=True)
    )
    bounds = np.cumsum([0, *map(len, landmarks)])
    return Subspaces(KernelValues.of(space, kernel, np.concatenate(landmarks)), axes, bounds)


def _gram_subspaces(
    space: Dictionary, kernel: Kernel, decompose: Callable[[Floats], Axes]
) -> Subspaces:
    """Return subspaces from each class's Gram matrix, which a fold cuts from that of its whole."""
    whole = space.whole
    kept = ~space.fold.left_out if space.fold else np.ones(len(space.atoms), dtype=bool)
    class_axes = []
    for gram, part in zip(class_grams(whole, kernel), whole.classes, strict=True):
        indices = np.flatnonzero(kept[part])
        axes = decompose(gram.take(indices, axis=0).take(indices, axis=1))
        vectors = np.zeros((len(gram), len(axes.values)))
        vectors[indices] = axes.vectors
        class_axes.append(Axes(axes.values, vectors))
    return Subspaces(KernelValues.of(whole, kernel), tuple(class_axes), whole.bounds)


def _principal_subspaces(space: Dictionary, kernel: Kernel) -> Subspaces:
    """Return the classes' principal axes, from the eigenvectors of their Gram matrices."""

    def decompose(gram: Floats) -> Axes:
        return Axes(*span_basis(gram))

    return space.shared(("principal", kernel), lambda: _gram_subspaces(space, kernel, decompose))


def _shrunk_subspaces(space: Dictionary, kernel: Kernel, eps: float) -> Subspaces:
    """Return axes that hold the energy kᵢ(z)ᵀ(Kᵢᵢ + eps·I)⁻¹kᵢ(z).

    They come from a Cholesky factor, at a tenth of the cost of the principal axes.
    """

    def decompose(gram: Floats) -> Axes:
        return Axes(np.ones(len(gram)), Factor.of(gram, eps).root.T)

    return _gram_subspaces(space, kernel, decompose)


def _single_class(space: Dictionary, part: slice) -> Dictionary:
    """Return one class as a dictionary. Candidates of every rank share it, and so its axes."""
    atoms = space.atoms[part]
    bounds = np.array([0, len(atoms)])
    return space.shared(
        ("single class", part.start),
        lambda: replace(space, atoms=atoms, bounds=bounds, rows=space.rows[part]),
    )


class NSC(Representation):
    """The nearest subspace classifier (NSC), which measures the distance to each class's span.

    The score is the least ‖z − Ψᵢs‖² + eps‖s‖², where eps is 0 unless it is given.

    Attributes
    ----------
    rank
        How many of each class's leading axes span its subspace. By default, all of them do.
    eps
        The penalty on the squared code.
    """

    name: ClassVar[str] = "nsc"
    acronym: ClassVar[str] = "NSC"
    approach: ClassVar[Approach] = "subspace"
    linear: ClassVar[bool] = True

    rank: PositiveInt | None = None
    eps: PositiveFloat | None = None

    def fit(self, dictionary: Dictionary) -> Scorer:
        """Find each class's subspace, and return the distance to it. See `Method.fit`."""
        space = self._distance_space(dictionary)
        distance = self._fit_on_grams(space)
        if distance is None:
            distance = self._subspaces(space).distance(self.rank, self.eps)
        return FullDistance(distance) if self.needs_full else distance

    @property
    def has_attributions(self) -> bool:
        """True, since the nearest point of each subspace has a code."""
        return True

    def fit_attributor(self, dictionary: Dictionary) -> Attributor:
        """Return the attributor of each class's own code. See `Method.fit_attributor`."""
        space = self._distance_space(dictionary)
        return class_by_class(space, partial(self._fit_class_attributor, space))

    def width(self, shape: Shape) -> int:
        """Count each class's landmarks, or else its axes. See `Method.width`."""
        sizes = shape.class_sizes
        if self.kernel:
            limit = self._landmarks_per_class(sum(sizes), len(sizes))
        else:
            limit = self.rank or shape.n_features
        return sum(min(size, limit) for size in sizes)

    def unsupported_reason(self, shape: Shape) -> str | None:
        """Refuse a subspace that fills the whole space. See `Method.unsupported_reason`."""
        n_features = shape.n_raw_features if self.needs_full else shape.n_features
        rank = min(self.rank or n_features, max(shape.class_sizes))
        if rank < n_features or self.eps or self.kernel not in (None, "linear"):
            return super().unsupported_reason(shape)
        return (
            f"a class of {max(shape.class_sizes)} samples gives a subspace that fills all "
            f"{n_features} dimensions, so its residuals are only rounding noise; ask for a rank "
            f"below {n_features}, as in nsc:rank={max(n_features // 4, 1)}, or for nsc:eps=0.1"
        )

    def _distance_space(self, dictionary: Dictionary) -> Dictionary:
        """Return the weighted atoms that distances are measured to, before any kernel."""
        return self.weighted(dictionary.before_projection() if self.needs_full else dictionary)

    def _subspaces(self, space: Dictionary) -> Subspaces:
        if self.kernel is None:
            return Subspaces.linear(space, self.rank, self.eps or 0.0)
        kernel = self.fit_kernel(space)
        per_class = self._landmarks_per_class(len(space.atoms), len(space.classes))
        return space.shared(
            ("subspaces", kernel, per_class), lambda: _landmark_subspaces(space, kernel, per_class)
        )

    def _fit_on_grams(self, space: Dictionary) -> SubspaceDistance | None:
        """Return the distance from the classes' Gram matrices, if those are exact and cheaper.

        With no kernel they are cheaper only for small classes in a fold, whose queries' products
        with the atoms are already known.
        """
        sizes = np.diff(space.bounds)
        largest = np.diff(space.whole.bounds).max()
        if self.kernel:
            suitable = largest <= self._landmarks_per_class(len(space.whole.atoms), len(sizes))
        else:
            suitable = space.fold is not None and largest < space.atoms.shape[1]
        if not suitable:
            return None
        kernel = self.fit_kernel(space)
        trace = max(gram.trace() for gram in class_grams(space.whole, kernel))
        if self.eps and not self.rank and well_conditioned(trace, self.eps):
            return _shrunk_subspaces(space, kernel, self.eps).distance()
        subspaces = _principal_subspaces(space, kernel)
        resolved = all(
            len(axes.values) >= min(size, self.rank or size) and axes.resolves(self.rank)
            for axes, size in zip(subspaces.axes, sizes, strict=True)
        )
        return subspaces.distance(self.rank, self.eps) if self.kernel or resolved else None

    def _fit_class_attributor(self, space: Dictionary, part: slice) -> ClassAttributor:
        """Return the attributor of the class whose atoms are `part`.

        With the class's leading axes U and their values λ, its code is ΨᵢᵀU·diag(1/(λ + eps))·Uᵀz.
        """
        class_space = _single_class(space, part)
        if self.kernel:
            n_landmarks = self._landmarks_per_class(len(space.atoms), len(space.classes))
            class_space = in_kernel_space(class_space, self.fit_kernel(space), n_landmarks)
        eps = self.eps or 0.0
        (axes,) = class_space.class_axes(self.rank, eps)
        vectors = axes.vectors[:, : self.rank]
        axis_codes = class_space.atoms @ vectors / (axes.values[: self.rank] + eps)

        def attribute(queries: Queries, rows: Ints) -> Floats:
            features = class_space.lens(queries).features[rows]
            codes = features @ vectors @ axis_codes.T
            return np.asarray(codes * (features @ class_space.atoms.T))

        return attribute

    def _landmarks_per_class(self, n_atoms: int, n_classes: int) -> int:
        """Return the most atoms of one class that span its subspace under a kernel."""
        if self.landmarks is not None:
            return max(self.landmarks // n_classes, 1)
        if n_atoms <= thresholds.MAX_EXACT_ATOMS:
            return n_atoms
        return max(int((MAX_BASIS_CELLS / n_classes) ** 0.5), MIN_LANDMARKS)
