"""The option `components=n`, which reduces a view to its leading principal components."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from crdask.arrays import Array, Floats, safe_divide
from crdask.data.sample_set import SampleSet, Transform
from crdask.data.schema import Schema
from crdask.methods.linalg.axes import RESOLVED, descending_eigh
from crdask.views.base import BatchedTransform, Learned, View, function_of

SAMPLED_ROWS = 4096
N_OVERSAMPLES = 64  # further axes that subspace iteration carries along, for accuracy
N_ITERATIONS = 3
# This share of the mean standard deviation is added to each feature's, so that standardising does
# not magnify a feature that hardly varies in the sampled rows.
STD_FLOOR = 0.1
BATCH_ROWS = 512


@dataclass(frozen=True, eq=False)
class ComponentTransform:
    """A fitted view followed by a projection on its principal axes.

    Attributes
    ----------
    transform
        The view's own transform.
    centre : (n_view_features,)
        The mean features, which also stand in for any missing value.
    axes : (n_view_features, n_components)
        The principal axes, with any standardising folded in.
    """

    transform: Transform
    centre: Floats
    axes: Floats

    def __call__(self, rows: Array) -> Floats:
        """Return the components of the samples in `rows`, as (n_samples, n_components)."""
        features = self.transform(SampleSet.bare(rows))
        return np.asarray(np.nan_to_num(features - self.centre) @ self.axes)


class Components(View):
    """Another `view`, reduced to at most `count` principal components.

    The view's full features are never held for more than a few thousand samples.
    """

    learns: ClassVar[bool] = True
    scale: ClassVar[str] = "centre"

    view: View
    count: int

    @property
    def name(self) -> str:  # type: ignore[override]
        """The name of the view that is reduced."""
        return self.view.name

    def identity(self) -> dict[str, Any]:
        """Return the reduced view's identity, which includes `components`. See `View.identity`."""
        return self.view.identity()

    def unsupported_reason(self, schema: Schema) -> str | None:
        """Return the reduced view's reason. See `View.unsupported_reason`."""
        return self.view.unsupported_reason(schema)

    def n_features(self, schema: Schema) -> int:
        """Return `count`, or the view's own width if that is less. See `View.n_features`."""
        return min(self.count, self.view.n_features(schema) or self.count)

    def fit(self, training: Array, schema: Schema, random: np.random.RandomState) -> Transform:
        """Fit the view, and then the principal axes of some samples' features. See `View.fit`."""
        transform = self.view.fit(training, schema, random)
        n_components = self.n_features(schema)
        sampled = random.permutation(len(training))[:SAMPLED_ROWS]
        rows = transform(SampleSet.bare(training[sampled]))
        centre = safe_divide(np.nansum(rows, axis=0, dtype=float), np.isfinite(rows).sum(axis=0))
        rows = np.nan_to_num(rows - centre, copy=False)
        gains: Floats = np.ones(1)
        if self.view.scale == "standard":
            stds = rows.std(axis=0)
            gains = safe_divide(1, stds + STD_FLOOR * stds.mean())
        rows *= gains
        axes = randomized_axes(rows, n_components, random) * gains[:, None]
        project = ComponentTransform(transform, centre, axes)
        return BatchedTransform(project, n_components, BATCH_ROWS)

    def learned(self, transform: Transform) -> dict[str, Array]:
        """Return the centre and the axes, and what the view learned. See `View.learned`."""
        project = function_of(transform)
        own = {"centre": project.centre, "axes": project.axes}
        return own | self.view.learned(project.transform)

    def transform_of(
        self, learned: Learned, training: Array, schema: Schema, random: np.random.RandomState
    ) -> Transform:
        """Return the transform with the `learned` axes. See `View.transform_of`."""
        transform = self.view.transform_of(learned, training, schema, random)
        project = ComponentTransform(transform, learned["centre"], learned["axes"])
        return BatchedTransform(project, self.n_features(schema), BATCH_ROWS)


def randomized_axes(rows: Floats, count: int, random: np.random.RandomState) -> Floats:
    """Return the leading principal axes, found by subspace iteration from a random start.

    Parameters
    ----------
    rows : (n_samples, n_features)
        Centred features.
    count
        The number of axes.
    random
        Draws the starting subspace.

    Returns
    -------
    (n_features, count)
        The axes as columns. Any beyond the rank of `rows` are zero.
    """
    basis = random.standard_normal((rows.shape[1], count + N_OVERSAMPLES))
    for _ in range(N_ITERATIONS):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    coordinates = rows @ basis
    axes = descending_eigh(coordinates.T @ coordinates)
    resolved = axes.vectors * (axes.values > RESOLVED * axes.values[0])
    return np.asarray(basis @ resolved[:, :count])
