"""`components=n`: a view of images, cut down to its leading principal components."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from crdask.arrays import Array, Floats, safe_divide
from crdask.data.sample_set import SampleSet, Transform
from crdask.data.schema import Schema
from crdask.methods.linalg.axes import RESOLVED, descending_eigh
from crdask.views.base import BatchedTransform, View

SAMPLED_IMAGES = 4096
SPARE_AXES = 64
ROUNDS = 3
FLOOR = (
    0.1  # of the mean spread; it keeps a feature that the sample hardly shows from being magnified
)
STEP = 512


@dataclass(frozen=True, eq=False)
class ComponentTransform:
    """A missing value takes the `centre`."""

    transform: Transform
    centre: Floats
    axes: Floats

    def __call__(self, rows: Array) -> Floats:
        return np.asarray(
            np.nan_to_num(self.transform(SampleSet.bare(rows)) - self.centre) @ self.axes
        )


class Components(View):
    """A view that has `components`. Its whole width is never held for more than a few images."""

    learns: ClassVar[bool] = True
    scale: ClassVar[str] = "centre"

    view: View
    count: int

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.view.name

    def identity(self) -> dict[str, Any]:
        return self.view.identity()

    def unsupported_reason(self, schema: Schema) -> str | None:
        return self.view.unsupported_reason(schema)

    def n_features(self, schema: Schema) -> int:
        return min(self.count, self.view.n_features(schema) or self.count)

    def fit(self, training: Array, schema: Schema, random: np.random.RandomState) -> Transform:
        transform, width = self.view.fit(training, schema, random), self.n_features(schema)
        rows = transform(
            SampleSet.bare(training[random.permutation(len(training))[:SAMPLED_IMAGES]])
        )
        centre = safe_divide(np.nansum(rows, axis=0, dtype=float), np.isfinite(rows).sum(axis=0))
        rows = np.nan_to_num(rows - centre, copy=False)
        gains: Floats = np.ones(1)
        if self.view.scale == "standard":
            spreads = rows.std(axis=0)
            gains = safe_divide(1, spreads + FLOOR * spreads.mean())
        rows *= gains
        axes = randomized_axes(rows, width, random) * gains[:, None]
        return BatchedTransform(ComponentTransform(transform, centre, axes), width, STEP)


def randomized_axes(rows: Floats, count: int, random: np.random.RandomState) -> Floats:
    """(n_features, count), by subspace iteration. Any past the rows' rank are zero."""
    basis = random.standard_normal((rows.shape[1], count + SPARE_AXES))
    for _ in range(ROUNDS):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    within = rows @ basis
    axes = descending_eigh(within.T @ within)
    resolved = axes.vectors * (axes.values > RESOLVED * axes.values[0])
    return np.asarray(basis @ resolved[:, :count])
