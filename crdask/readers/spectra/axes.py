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
_WIDEST_GAP = 1.5
# The range that all training spectra cover must keep this share of the axis.
_LEAST_SHARED = 0.9
_RANGE = re.compile(r"(-?[\d.]+)-(-?[\d.]+)[^\d.]*")


def training_axis(spectra: list[Spectrum]) -> Floats | None:
    """Return the commonest axis, if there is any, cut to the range that every spectrum covers."""
    axes = [spectrum.axis for spectrum in spectra if spectrum.axis is not None]
    if not axes:
        return None
    if lacking := [spectrum.file for spectrum in spectra if spectrum.axis is None]:
        other = next(spectrum.file for spectrum in spectra if spectrum.axis is not None)
        raise InputError(
            f"{lacking[0]} has only values, but {other} has an axis beside them; "
            "save all the spectra alike, or --exclude it"
        )
    common = Counter(axis.tobytes() for axis in axes).most_common(1)[0][0]
    axis = np.frombuffer(common)
    covered = np.array([_covered(axis, own, _SAME_POINT) for own in axes])
    if covered.all(axis=0).mean() < _LEAST_SHARED:
        worst = covered.sum(axis=1).argmin()
        raise InputError(
            f"{spectra[worst].file} runs from {extent(axes[worst])}, but the commonest axis from "
            f"{extent(axis)}; save the spectra over one range and in one unit, or --exclude it"
        )
    return axis[covered.all(axis=0)]


def model_axis(schema: Schema) -> Floats | None:
    """Return the place of each of a model's features on an axis, if training gave them one."""
    if schema.bands and schema.bands.wavelengths:
        return np.array(schema.bands.wavelengths)[schema.bands.used]
    try:
        axis = np.array([float(name.removeprefix("X")) for name in schema.column_names or ()])
    except ValueError:
        return None
    # A table's header may only count its columns.
    counts = any(np.array_equal(axis, np.arange(len(axis)) + first) for first in (0, 1))
    return None if len(axis) < 2 or (counts and not schema.spectrum_files) else axis


def without_ignored(axis: Floats, ignore: tuple[str, ...], source: str) -> Floats:
    """Return the axis without the points that --ignore names by number, glob or range."""
    is_ignored = np.zeros(len(axis), bool)
    for wanted in ignore:
        if ends := _RANGE.fullmatch(wanted):
            low, high = sorted(map(float, ends.groups()))
            named = (axis >= low) & (axis <= high)
        else:
            named = np.array([fnmatchcase(label_text(point), wanted) for point in axis])
        if not named.any():
            raise InputError(
                f"{source} has no point {wanted!r} for --ignore; its axis runs from {extent(axis)}"
            )
        is_ignored |= named
    if (~is_ignored).sum() < 2:
        raise InputError(f"{source}: --ignore leaves too little of the axis; ignore fewer points")
    return axis[~is_ignored]


def on_axis(spectrum: Spectrum, axis: Floats) -> tuple[Floats, bool]:
    """Return a spectrum's values at the points of `axis`, and whether they were interpolated.

    The spectrum must be about as fine as the axis, and reach to within a step of its ends.
    """
    assert spectrum.axis is not None
    order = np.argsort(spectrum.axis)
    own, values, steps = spectrum.axis[order], spectrum.values[order], _steps(axis)
    above = np.searchsorted(own, axis).clip(1, len(own) - 1)
    nearest = np.where(axis - own[above - 1] < own[above] - axis, above - 1, above)
    is_same = abs(own[nearest] - axis) <= _SAME_POINT * steps
    if is_same.all():
        return values[nearest], False
    if not _covered(axis, own, 1 - _SAME_POINT).all():
        raise InputError(
            f"{spectrum.file} runs from {extent(own)}, but the training spectra from "
            f"{extent(axis)}; save it over that range and in that unit, or train with --ignore "
            "FROM-TO for the part that it lacks"
        )
    is_coarse = ~is_same & (own[above] - own[above - 1] > _WIDEST_GAP * steps)
    if is_coarse.any():
        at = is_coarse.argmax()
        raise InputError(
            f"{spectrum.file} has no point between {own[above[at] - 1]:g} and {own[above[at]]:g}, "
            f"where the training spectra have one every {steps[at]:g}; save it at their "
            "resolution, or --exclude it"
        )
    return np.interp(axis, own, values), True


def extent(axis: Floats) -> str:
    return f"{axis.min():g} to {axis.max():g}"


def _steps(axis: Floats) -> Floats:
    """Return each point's distance from its nearest neighbour."""
    order = np.argsort(axis)
    gaps, steps = np.diff(axis[order]), np.empty(len(axis))
    steps[order] = np.minimum(np.r_[np.inf, gaps], np.r_[gaps, np.inf])
    return steps


def _covered(axis: Floats, own: Floats, margin: float) -> Bools:
    """Return which points of `axis` lie in the range of `own`, or within `margin` steps of it."""
    slack = margin * _steps(axis)
    return np.asarray((axis >= own.min() - slack) & (axis <= own.max() + slack))
