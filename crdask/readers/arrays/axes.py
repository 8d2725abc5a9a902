"""What a file says about the axes of its arrays: their names, coordinates and bands.

NetCDF and xarray name each dimension, and keep its coordinates in a variable of that name. Other
files can only store a vector with a name such as `wavelengths` beside the samples.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from crdask.arrays import Array
from crdask.data.scenes import Bands, Scene
from crdask.data.spelling import label_text
from crdask.readers.arrays.variables import Axis, Variable
from crdask.readers.labels import as_text, is_vector
from crdask.readers.names import words
from crdask.readers.rows import BlockReader

MAX_NAMES = 10**4  # a longer coordinate, unless it is x or y, lists samples and is not loaded

_DIRECTIONS = {
    "y": r"y|lat(itude)?|northings?|rows?|lines?|projectionycoordinate",
    "x": r"x|lon(gitude)?|eastings?|col(umn)?s?|projectionxcoordinate",
}
_BAND_AXIS = (
    r"(band|cent(er|re|ral))?(wave(length|number)?s?|wl|wls|wv|wvl|wvls|wn|lambdas?|(raman)?shifts?"
    r"|freq(s|uency|uencies)?|ppm|mz|nm|(spectral|x)?axis(scale)?)(nm|um|cm1|hz)?"
    r"|(band|channel|feature|variable)(s|names?|cent(er|re)s)?"
)
_WAVELENGTH = r"(?i)(?:x|w|wl|wavelength)?[ _]?(\d+(?:\.\d*)?) ?(?:nm|[uµμ]m|\w*meters|cm-1)?"


def is_band_axis(name: str) -> bool:
    """Return whether a dimension or vector with this `name` lists bands, as `wavelengths` does."""
    return bool(re.fullmatch(_BAND_AXIS, "".join(words(name))))


def is_band_listing(variable: Variable) -> bool:
    """Return whether `variable` is a vector of numbers or text whose name says it lists bands."""
    is_plain = variable.dtype.kind in "iufUSOT" and not variable.remark
    return is_plain and is_vector(variable.shape) and is_band_axis(variable.role)


def wavelength_in(name: str) -> float | None:
    """Return the wavelength in a band's or column's `name`, such as `450 nm` or `X450`, or None."""
    match = re.fullmatch(_WAVELENGTH, name.strip())
    return float(match[1]) if match else None


def described_bands(entries: Sequence[Any] | Array, count: int) -> Bands:
    """Return the `count` bands that `entries`, which are names or numbers, describe.

    Numbers are wavelengths, unless they only count the bands. Names are kept only if they tell the
    bands apart.
    """
    names = [label_text(entry) for entry in entries]
    if not any(names):
        return Bands(count)
    if np.asarray(entries).dtype.kind in "iuf":
        numbers = np.asarray(entries, float)
    else:
        numbers = np.array([wavelength_in(name) for name in names], float)
    if np.isfinite(numbers).all() and not _are_band_numbers(numbers):
        return Bands(count, wavelengths=tuple(numbers.tolist()))
    names = [name or f"band {index + 1}" for index, name in enumerate(names)]
    return Bands(count, tuple(names)) if len(set(names)) == count else Bands(count)


def _are_band_numbers(numbers: Array) -> bool:
    """Return whether these are whole numbers that start low and count bands, not wavelengths."""
    steps = np.diff(np.sort(numbers))
    is_small = (numbers == np.rint(numbers)).all() and 0 <= numbers.min() < 100
    return bool(is_small and (not len(steps) or steps.min() <= 1))


def tagged_class_names(tags: Mapping[str, Any]) -> dict[int, str]:
    """Return the class names in `tags` such as `CLASS_3` or CF's `flag_meanings`, by value."""
    names = {}
    values = re.findall(r"-?\d+(?:\.\d*)?", " ".join(_texts(tags.get("flag_values", ""))))
    meanings = " ".join(_texts(tags.get("flag_meanings", ""))).split()
    if len(values) == len(meanings):
        names = {int(float(value)): name for value, name in zip(values, meanings, strict=True)}
    for key in tags:
        if match := re.fullmatch(r"(?i)(?:GDAL_)?CLASS_(-?\d+)", key):
            names[int(match[1])] = " ".join(_texts(tags[key]))
    return names


def _texts(attribute: Any) -> list[str]:
    return [label_text(entry) for entry in np.ravel(attribute).tolist()]


def with_axes(variables: list[Variable], root: Mapping[str, Any] | None = None) -> list[Variable]:
    """Return a file's `variables`, each with what the file says of its axes and its classes.

    `root` holds the attributes of the whole file. The coordinates `x` and `y` are left out.
    """
    root = root or {}
    by_name = {variable.name: variable for variable in variables}
    listings = [v for v in variables if is_band_listing(v)]

    def describe(variable: Variable) -> Variable:
        axes = [
            _describe_axis(variable, index, by_name, listings, root)
            for index in range(len(variable.shape))
        ]
        names = tagged_class_names({**root, **variable.attrs})
        return _with_georeference(
            replace(variable, axes=tuple(axes), class_names=names), by_name, root
        )

    described = []
    for variable in variables:
        # As a coordinate, `x` would pass for the samples and `y` for their labels.
        name = variable.name.rpartition("/")[2]
        if name in ("x", "y") and variable.dimensions == (name,):
            continue
        if variable.numeric and len(variable.shape) <= 3 and variable not in listings:
            legacy = variable.legacy and describe(variable.legacy)
            variable = replace(describe(variable), legacy=legacy)
        described.append(variable)
    return described


def _variable_in_scope(
    name: str, variable: Variable, by_name: dict[str, Variable]
) -> Variable | None:
    """Return the variable called `name` in the group of `variable`, or the nearest one above."""
    groups = variable.name.split("/")[:-1]
    paths = ("/".join([*groups[:depth], name]) for depth in range(len(groups), -1, -1))
    return next((by_name[path] for path in paths if path in by_name), None)


def _describe_axis(
    variable: Variable,
    index: int,
    by_name: dict[str, Variable],
    listings: list[Variable],
    root: Mapping[str, Any],
) -> Axis:
    """Return the description of one axis of a variable.

    Its bands may be listed by a vector beside it, by an attribute, or by a coordinate of text.
    """
    length = variable.shape[index]
    name = variable.dimensions[index] if variable.dimensions else ""
    coordinate = _variable_in_scope(name, variable, by_name) if name else None
    if coordinate and (coordinate.shape != (length,) or coordinate is variable):
        coordinate = None
    direction = _direction(name, coordinate.attrs if coordinate else {})
    if _is_made_up(name):
        name = ""
    band_lists = [
        listing.values.ravel()
        for listing in _listings_for(variable, listings)
        if prod(listing.shape) == length and _may_run_along(listing, name)
    ]
    for attrs in variable.attrs, root:
        band_lists += [_plain_list(attrs[key]) for key in attrs if is_band_axis(key)]
    coordinates = None
    if coordinate and coordinate.numeric and (direction or length <= MAX_NAMES):
        coordinates = coordinate.values
    elif coordinate and coordinate.dtype.kind in "UST" and length <= MAX_NAMES:
        band_lists.append(coordinate.values)
    band_lists = [entries for entries in band_lists if len(entries) == length > 1]
    return Axis(direction or name, coordinates, _bands_in(band_lists, length))


def _plain_list(attribute: Any) -> Array:
    """Return an attribute's numbers or names, or nothing if it holds anything else, as JSON may."""
    entries = np.ravel(np.array(attribute, object)).tolist()
    is_plain = all(isinstance(entry, int | float | str | bytes) for entry in entries)
    return np.array(entries if is_plain else [])


def _is_made_up(dimension: str) -> bool:
    """Return whether xarray or h5netcdf gave this name to a dimension that had none."""
    return bool(re.fullmatch(r"(phony_)?dim_?\d+", dimension))


def _may_run_along(listing: Variable, dimension: str) -> bool:
    """Return whether a list of bands could belong to the named dimension."""
    names = [name for name in listing.dimensions if name and not _is_made_up(name)]
    return not (names and dimension) or dimension in names


def _listings_for(variable: Variable, listings: list[Variable]) -> list[Variable]:
    """Return the lists of bands that may be this variable's, those of its part and group first."""
    groups = PurePosixPath(variable.name).parents

    def distance(listing: Variable) -> tuple[bool, int]:
        shared_groups = set(PurePosixPath(listing.name).parents) & set(groups)
        return listing.part != variable.part, -len(shared_groups)

    candidates = [v for v in listings if v.part in (variable.part, None) or not variable.part]
    return sorted(candidates, key=distance)


def _bands_in(band_lists: list[Array], count: int) -> Bands | None:
    """Return the bands with the first wavelengths and the first names that any list gives."""
    described = [
        described_bands(entries if entries.dtype.kind in "iuf" else as_text(entries), count)
        for entries in band_lists
    ]
    names = next((bands.names for bands in described if bands.names), ())
    wavelengths = next((bands.wavelengths for bands in described if bands.wavelengths), ())
    return Bands(count, names, wavelengths) if names or wavelengths else None


def _direction(name: str, attrs: Mapping[str, Any]) -> str:
    """Return "x" or "y" for a dimension that runs across or along a scene, and otherwise ""."""
    spellings = [name, *_texts(attrs.get("axis", "")), *_texts(attrs.get("standard_name", ""))]
    for direction, pattern in _DIRECTIONS.items():
        if any(re.fullmatch(pattern, "".join(words(spelling))) for spelling in spellings):
            return direction
    return ""


def _with_georeference(
    variable: Variable, by_name: dict[str, Variable], root: Mapping[str, Any]
) -> Variable:
    """Return the variable with its georeference, if it has an x and a y axis."""
    names = [axis.name for axis in variable.axes]
    if names.count("x") != 1 or names.count("y") != 1:
        return variable
    y_axis, x_axis = names.index("y"), names.index("x")
    y = variable.axes[y_axis].coordinates
    # GDAL stores the last line first, even where it writes no coordinates that would say so.
    if "GDAL" in root and (y is None or y[0] < y[-1]):
        variable = _reversed(variable, y_axis)
    mapping = _variable_in_scope(
        " ".join(_texts(variable.attrs.get("grid_mapping", ""))), variable, by_name
    )
    mapping = mapping or _variable_in_scope("spatial_ref", variable, by_name)
    attrs = mapping.attrs if mapping else {}
    crs = " ".join(_texts(attrs.get("crs_wkt", attrs.get("spatial_ref", "")))) or None
    transform = _rotated_transform(attrs) or _regular_transform(
        variable.axes[x_axis], variable.axes[y_axis]
    )
    if transform and x_axis < y_axis:
        a, b, c, d, e, f = transform
        transform = (b, a, c, e, d, f)
    height, width = (variable.shape[index] for index in sorted((y_axis, x_axis)))
    return replace(variable, scene=Scene(height, width, crs, transform))


def _rotated_transform(attrs: Mapping[str, Any]) -> tuple[float, ...] | None:
    """Return GDAL's own record of the transform if it is rotated, which coordinates cannot show."""
    numbers = " ".join(_texts(attrs.get("GeoTransform", ""))).split()
    if len(numbers) != 6:
        return None
    c, a, b, f, d, e = map(float, numbers)
    return (a, b, c, d, e, f) if b or d else None


def _regular_transform(x: Axis, y: Axis) -> tuple[float, ...] | None:
    """Return the transform that gives these coordinates to the pixels' centres, if one does."""
    edges = []
    for axis in x, y:
        if axis.coordinates is None or len(axis.coordinates) < 2:
            return None
        centres = axis.coordinates.astype(float)
        regular, step = np.linspace(centres[0], centres[-1], len(centres), retstep=True)
        if not abs(centres - regular).max() < abs(step) / 4:
            return None
        edges.append((float(step), float(centres[0] - step / 2)))
    (a, c), (e, f) = edges
    return (a, 0.0, c, 0.0, e, f)


def _reversed(variable: Variable, flipped_axis: int) -> Variable:
    """Return the variable with one axis flipped."""
    axes = list(variable.axes)
    if (coordinates := axes[flipped_axis].coordinates) is not None:
        axes[flipped_axis] = replace(axes[flipped_axis], coordinates=coordinates[::-1])
    read = variable.read_block
    return replace(
        variable,
        load=lambda: np.flip(variable.load(), flipped_axis),
        read_block=partial(_read_reversed, read, flipped_axis, variable.shape[flipped_axis])
        if read
        else None,
        axes=tuple(axes),
        chunks=None,
    )


def _read_reversed(
    read: BlockReader, flipped_axis: int, length: int, axis: int, span: slice
) -> Array:
    if axis == flipped_axis:
        span = slice(length - span.stop, length - span.start)
    return np.flip(read(axis, span), flipped_axis)
