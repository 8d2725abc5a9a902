"""The arrays of a model that was fitted from class moments. Those of fused Φ are stacked."""

from collections.abc import Mapping, Sequence

import numpy as np

from crdask.arrays import Array
from crdask.methods.pool import Pool
from crdask.model.fitting import FittedPool
from crdask.model.moment_fitter import MomentFit
from crdask.preprocessing.moments import Moments
from crdask.preprocessing.scaling import Scaling
from crdask.preprocessing.sensor import Sensor


def moment_arrays(fits: Sequence[MomentFit]) -> dict[str, Array | None]:
    """Return the arrays that hold the class moments of the `fits`, one for each Φ, by name."""
    classes = [moments for fit in fits for moments in fit.classes]
    return {
        "class_sizes": np.array([moments.count for moments in fits[0].classes]),
        "class_means": np.array([moments.mean for moments in classes]),
        "class_ranks": np.array([len(moments.root) for moments in classes]),
        "class_roots": np.vstack([moments.root for moments in classes]),
        "origin": fits[0].steps.origin,
    }


def moments_in(
    arrays: Mapping[str, Array], scale: str, sensors: Sequence[Sensor]
) -> tuple[MomentFit, ...]:
    """Return a saved model's fit under each Φ. A model only predicts, so it has no distortion.

    Parameters
    ----------
    arrays
        All of the model's arrays.
    scale
        The name of its scaling.
    sensors
        One for each Φ.
    """
    sizes, n_fused = arrays["class_sizes"].tolist(), len(sensors)
    roots = np.split(arrays["class_roots"], np.cumsum(arrays["class_ranks"])[:-1])
    classes = list(map(Moments, sizes * n_fused, arrays["class_means"], roots))
    scalings = [Scaling(scale)] * n_fused
    if "centre" in arrays:
        centres, gains = np.split(arrays["centre"], n_fused), np.split(arrays["gain"], n_fused)
        scalings = [Scaling(scale, *pair) for pair in zip(centres, gains, strict=True)]

    fits, empty = [], Pool((), len(sizes), 1)
    for index, (sensor, scaling) in enumerate(zip(sensors, scalings, strict=True)):
        steps = FittedPool(sensor, None, scaling, empty, arrays.get("origin"))
        fits.append(MomentFit(steps, tuple(classes[index * len(sizes) : (index + 1) * len(sizes)])))
    return tuple(fits)
