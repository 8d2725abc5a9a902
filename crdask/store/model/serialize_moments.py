"""The arrays of a model that was fitted from class moments. Those of fused Φ are stacked."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from crdask.arrays import Array
from crdask.methods.pool import Pool
from crdask.model.fitting import FittedPool, MomentFit
from crdask.preprocessing.moments import Moments
from crdask.preprocessing.scaling import Scaling
from crdask.preprocessing.sensor import Sensor


def of_moments(fits: Sequence[MomentFit]) -> Iterator[tuple[str, Array | None]]:
    classes = [each for fit in fits for each in fit.classes]
    yield "class_sizes", np.array([each.count for each in fits[0].classes])
    yield "class_means", np.array([each.mean for each in classes])
    yield "class_ranks", np.array([len(each.root) for each in classes])
    yield "class_roots", np.vstack([each.root for each in classes])
    yield "origin", fits[0].steps.origin


def moments_in(
    arrays: Mapping[str, Array], scale: str, sensors: Sequence[Sensor]
) -> tuple[MomentFit, ...]:
    """A model only predicts, so its fits have no distortion."""
    sizes, count = arrays["class_sizes"].tolist(), len(sensors)
    roots = np.split(arrays["class_roots"], np.cumsum(arrays["class_ranks"])[:-1])
    classes = map(Moments, sizes * count, arrays["class_means"], roots)
    scalings = [Scaling(scale)] * count
    if "centre" in arrays:
        centres, gains = (np.split(arrays[name], count) for name in ("centre", "gain"))
        scalings = [Scaling(scale, *each) for each in zip(centres, gains, strict=True)]
    empty = Pool((), len(sizes), 1)
    return tuple(
        MomentFit(
            FittedPool(sensor, None, scaling, empty, arrays.get("origin")),
            tuple(next(classes) for _ in sizes),
        )
        for sensor, scaling in zip(sensors, scalings, strict=True)
    )
