"""Spectra on one axis: the one that most training files have, or the model's."""

import re
from collections import Counter
from fnmatch import fnmatchcase

import numpy as np

from crdask.arrays import Bools, Floats
from crdask.data.schema import Schema
from crdask.data.spelling import label_text
from crdask.errors import InputError
from crdask.readers.spectra.files import Spectrum

# Points closer than this share of a step are one point, written with more or fewer digits.
_SAME_POINT = 0.05
# Values are interpolated only across a gap of at most so many steps of the axis.
_MAX_GAP = 1.5
# The range that all training spectra cover must keep this share of the axis.
_MIN_SHARED = 0.9
_RANGE = re.compile(r"(-?[\d.]+)-(-?[\d.]+)[^\d.]*")


def training_axis(spectra: list[Spectrum]) -> Floats | None:
    """Return the commonest axis of `spectra`, cut to the range that every one of them covers.

    The result is None if no spectrum has an axis.
    """
    axes = [spectrum.axis for spectrum in spectra if spectrum.axis is not None]
    if not axes:
        return None
    if without_axis := [spectrum.file for spectrum in spectra if spectrum.axis is None]:
        other = next(spectrum.file for spectrum in spectra if spectrum.axis is not None)
        raise InputError(
            f"{without_axis[0]} has only values, but {other} has an axis beside them; "
            "save all the spectra alike, or --exclude it"
        )
    common = Counter(axis.tobytes() for axis in axes).most_common(1)[0][0]
    axis = np.frombuffer(common)
    covered = np.array([_covered(axis, points, _SAME_POINT) for points in axes])
    if covered.all(axis=0).mean() < _MIN_SHARED:
        worst = covered.sum(axis=1).argmin()
        raise InputError(
            f"{spectra[worst].file} runs from {extent(axes[worst])}, but the commonest axis from "
            f"{extent(axis)}; save the spectra over one range and in one unit, or --exclude it"
        )
    return axis[covered.all(axis=0)]


def model_axis(schema: Schema) -> Floats | None:
    """Return the coordinate of each feature in a model's `schema`, or None if they have no axis."""
    if schema.bands and schema.bands.wavelengths:
        return np.array(schema.bands.wavelengths)[schema.bands.used]
    try:
        axis = np.array([float(name.removeprefix("X")) for name in schema.column_names or ()])
    except ValueError:
        return None
    # A table's header may only count its columns.
    only_counts = any(np.array_equal(axis, np.arange(len(axis)) + first) for first in (0, 1))
    return None if len(axis) < 2 or (only_counts and not schema.spectrum_files) else axis


def without_ignored(axis: Floats, ignore: tuple[str, ...], source: str) -> Floats:
    """Return an axis without the points that --ignore names.

    Parameters
    ----------
    axis
        The coordinate of each point.
    ignore
        The values of the flag: numbers, globs, or ranges such as 1350-1450.
    source
        The folder's name, for error messages.

    Returns
    -------
    ndarray
        The coordinates that are left.
    """
    is_ignored = np.zeros(len(axis), bool)
    for selector in ignore:
        if ends := _RANGE.fullmatch(selector):
            low, high = sorted(map(float, ends.groups()))
            is_selected = (axis >= low) & (axis <= high)
        else:
            is_selected = np.array([fnmatchcase(label_text(point), selector) for point in axis])
        if not is_selected.any():
            raise InputError(
                f"{source} has no point {selector!r} for --ignore; "
                f"its axis runs from {extent(axis)}"
            )
        is_ignored |= is_selected
    if (~is_ignored).sum() < 2:
        raise InputError(f"{source}: --ignore leaves too little of the axis; ignore fewer points")
    return axis[~is_ignored]


def on_axis(spectrum: Spectrum, axis: Floats) -> tuple[Floats, bool]:
    """Return the values of `spectrum` at the points of `axis`, and whether they were interpolated.

    The spectrum must be about as fine as the axis, and extend to within a step of its ends.
    """
    assert spectrum.axis is not None
    order = np.argsort(spectrum.axis)
    points = spectrum.axis[order]
    values = spectrum.values[order]
    steps = _steps(axis)
    above = np.searchsorted(points, axis).clip(1, len(points) - 1)
    nearest = np.where(axis - points[above - 1] < points[above] - axis, above - 1, above)
    is_same = abs(points[nearest] - axis) <= _SAME_POINT * steps
    if is_same.all():
        return values[nearest], False
    if not _covered(axis, points, 1 - _SAME_POINT).all():
        raise InputError(
            f"{spectrum.file} runs from {extent(points)}, but the training spectra from "
            f"{extent(axis)}; save it over that range and in that unit, or train with --ignore "
            "FROM-TO for the part that it lacks"
        )
    is_coarse = ~is_same & (points[above] - points[above - 1] > _MAX_GAP * steps)
    if is_coarse.any():
        i = is_coarse.argmax()
        raise InputError(
            f"{spectrum.file} has no point between {points[above[i] - 1]:g} and "
            f"{points[above[i]]:g}, "
            f"where the training spectra have one every {steps[i]:g}; save it at their "
            "resolution, or --exclude it"
        )
    return np.interp(axis, points, values), True


def extent(axis: Floats) -> str:
    """Return the range of `axis` as text, such as "400 to 2500"."""
    return f"{axis.min():g} to {axis.max():g}"


def _steps(axis: Floats) -> Floats:
    """Return each point's distance from its nearest neighbour."""
    order = np.argsort(axis)
    gaps = np.diff(axis[order])
    steps = np.empty(len(axis))
    steps[order] = np.minimum(np.r_[np.inf, gaps], np.r_[gaps, np.inf])
    return steps


def _covered(axis: Floats, points: Floats, margin: float) -> Bools:
    """Return which points of `axis` lie in the range of `points`, or `margin` steps beyond."""
    slack = margin * _steps(axis)
    return np.asarray((axis >= points.min() - slack) & (axis <= points.max() + slack))
