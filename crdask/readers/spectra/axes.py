"""Spectra on one axis: the one that most training files have, or the model's."""

import re
from collections import Counter
from fnmatch import fnmatchcase

import numpy as np

from crdask.arrays import Floats
from crdask.data.schema import Schema
from crdask.data.signals.axes import SAME_POINT, covered, extent
from crdask.data.spelling import label_text
from crdask.errors import InputError
from crdask.readers.spectra.files import Spectrum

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
    is_covered = np.array([covered(axis, points, SAME_POINT) for points in axes])
    if is_covered.all(axis=0).mean() < _MIN_SHARED:
        worst = is_covered.sum(axis=1).argmin()
        raise InputError(
            f"{spectra[worst].file} runs from {extent(axes[worst])}, but most of the spectra run "
            f"from {extent(axis)}. Save the spectra over one range and in one unit, or leave this "
            "file out with --exclude"
        )
    return axis[is_covered.all(axis=0)]


def model_axis(schema: Schema) -> Floats | None:
    """Return the coordinate of each feature in a model's `schema`, or None if they have no axis."""
    if schema.signal and schema.signal.axis:
        return np.array(schema.signal.axis)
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
