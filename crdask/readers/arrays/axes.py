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

MOST_NAMES = 10**4  # a longer coordinate, unless it is x or y, lists samples and is not loaded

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
    """Whether a dimension or a vector with this name lists bands, as `wavelengths` does."""
    return bool(re.fullmatch(_BAND_AXIS, "".join(words(name))))


def is_band_listing(variable: Variable) -> bool:
    """Whether a variable is a vector of numbers or text with such a name."""
    is_plain = variable.dtype.kind in "iufUSOT" and not variable.remark
    return is_plain and is_vector(variable.shape) and is_band_axis(variable.role)


def wavelength_in(name: str) -> float | None:
    """Return the wavelength that a band's or a column's name is, such as `450 nm` or `X450`."""
    match = re.fullmatch(_WAVELENGTH, name.strip())
    return float(match[1]) if match else None


def described_bands(entries: Sequence[Any] | Array, count: int) -> Bands:
    """Return the bands that these names or numbers describe.

    Numbers are wavelengths, unless they only count the bands. Names must tell the bands apart.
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
    names = [name or f"band {at + 1}" for at, name in enumerate(names)]
    return Bands(count, tuple(names)) if len(set(names)) == count else Bands(count)


def _are_band_numbers(numbers: Array) -> bool:
    steps = np.diff(np.sort(numbers))
    is_small = (numbers == np.rint(numbers)).all() and 0 <= numbers.min() < 100
    return bool(is_small and (not len(steps) or steps.min() <= 1))


def tagged_class_names(tags: Mapping[str, Any]) -> dict[int, str]:
    """Return the class names in tags such as `CLASS_3`, or in CF's `flag_meanings`."""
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
    """Return a file's variables, each with what the file says of its axes and its classes.

    root : the attributes of the whole file.
    """
    root = root or {}
    by_name = {variable.name: variable for variable in variables}
    listings = [v for v in variables if is_band_listing(v)]

    def describe(variable: Variable) -> Variable:
        axes = [_axis(variable, at, by_name, listings, root) for at in range(len(variable.shape))]
        names = tagged_class_names({**root, **variable.attrs})
        return _located(replace(variable, axes=tuple(axes), class_names=names), by_name, root)

    described = []
    for variable in variables:
        # As a coordinate, `x` would pass for the samples and `y` for their labels.
        name = variable.name.rpartition("/")[2]
        if name in ("x", "y") and variable.dimensions == (name,):
            continue
        if variable.numeric and len(variable.shape) <= 3 and variable not in listings:
            released = variable.released and describe(variable.released)
            variable = replace(describe(variable), released=released)
        described.append(variable)
    return described


def _nearest(name: str, variable: Variable, by_name: dict[str, Variable]) -> Variable | None:
    """The variable called `name` in the group of `variable`, or in the nearest one above it."""
    groups = variable.name.split("/")[:-1]
    paths = ("/".join([*groups[:depth], name]) for depth in range(len(groups), -1, -1))
    return next((by_name[path] for path in paths if path in by_name), None)


def _axis(
    variable: Variable,
    at: int,
    by_name: dict[str, Variable],
    listings: list[Variable],
    root: Mapping[str, Any],
) -> Axis:
    length = variable.shape[at]
    name = variable.dimensions[at] if variable.dimensions else ""
    coordinate = _nearest(name, variable, by_name) if name else None
    if coordinate and (coordinate.shape != (length,) or coordinate is variable):
        coordinate = None
    direction = _direction(name, coordinate.attrs if coordinate else {})
    if _is_made_up(name):
        name = ""
    lists = [
        listing.values.ravel()
        for listing in _own_listings(variable, listings)
        if prod(listing.shape) == length and _may_run_along(listing, name)
    ]
    for attrs in variable.attrs, root:
        lists += [_plain_list(attrs[key]) for key in attrs if is_band_axis(key)]
    coordinates = None
    if coordinate and coordinate.numeric and (direction or length <= MOST_NAMES):
        coordinates = coordinate.values
    elif coordinate and coordinate.dtype.kind in "UST" and length <= MOST_NAMES:
        lists.append(coordinate.values)
    lists = [each for each in lists if len(each) == length > 1]
    return Axis(direction or name, coordinates, _bands_in(lists, length))


def _plain_list(attribute: Any) -> Array:
    """An attribute's numbers or names, or nothing if it holds anything else, as JSON may."""
    entries = np.ravel(np.array(attribute, object)).tolist()
    is_plain = all(isinstance(entry, int | float | str | bytes) for entry in entries)
    return np.array(entries if is_plain else [])


def _is_made_up(dimension: str) -> bool:
    """Whether xarray or h5netcdf gave this name to a dimension that had none."""
    return bool(re.fullmatch(r"(phony_)?dim_?\d+", dimension))


def _may_run_along(listing: Variable, dimension: str) -> bool:
    own = [name for name in listing.dimensions if name and not _is_made_up(name)]
    return not (own and dimension) or dimension in own


def _own_listings(variable: Variable, listings: list[Variable]) -> list[Variable]:
    """The lists of bands that may be this variable's: its own part's and its own group's first."""
    own_groups = PurePosixPath(variable.name).parents

    def distance(listing: Variable) -> tuple[bool, int]:
        shared_groups = set(PurePosixPath(listing.name).parents) & set(own_groups)
        return listing.part != variable.part, -len(shared_groups)

    own = [v for v in listings if v.part in (variable.part, None) or not variable.part]
    return sorted(own, key=distance)


def _bands_in(lists: list[Array], count: int) -> Bands | None:
    """The first list that gives wavelengths, with the first that gives names."""
    found = [described_bands(v if v.dtype.kind in "iuf" else as_text(v), count) for v in lists]
    names = next((bands.names for bands in found if bands.names), ())
    wavelengths = next((bands.wavelengths for bands in found if bands.wavelengths), ())
    return Bands(count, names, wavelengths) if names or wavelengths else None


def _direction(name: str, attrs: Mapping[str, Any]) -> str:
    """Return "x" or "y" for a dimension that runs across or along a scene, and otherwise ""."""
    spellings = [name, *_texts(attrs.get("axis", "")), *_texts(attrs.get("standard_name", ""))]
    for direction, pattern in _DIRECTIONS.items():
        if any(re.fullmatch(pattern, "".join(words(spelling))) for spelling in spellings):
            return direction
    return ""


def _located(variable: Variable, by_name: dict[str, Variable], root: Mapping[str, Any]) -> Variable:
    """With its georeference, if it has an x and a y axis."""
    names = [axis.name for axis in variable.axes]
    if names.count("x") != 1 or names.count("y") != 1:
        return variable
    y_at, x_at = names.index("y"), names.index("x")
    y = variable.axes[y_at].coordinates
    # GDAL stores the last line first, even where it writes no coordinates that would say so.
    if "GDAL" in root and (y is None or y[0] < y[-1]):
        variable = _reversed(variable, y_at)
    mapping = _nearest(" ".join(_texts(variable.attrs.get("grid_mapping", ""))), variable, by_name)
    mapping = mapping or _nearest("spatial_ref", variable, by_name)
    attrs = mapping.attrs if mapping else {}
    crs = " ".join(_texts(attrs.get("crs_wkt", attrs.get("spatial_ref", "")))) or None
    transform = _rotated(attrs) or _even(variable.axes[x_at], variable.axes[y_at])
    if transform and x_at < y_at:
        a, b, c, d, e, f = transform
        transform = (b, a, c, e, d, f)
    height, width = (variable.shape[at] for at in sorted((y_at, x_at)))
    return replace(variable, scene=Scene(height, width, crs, transform))


def _rotated(attrs: Mapping[str, Any]) -> tuple[float, ...] | None:
    """GDAL's own record of the transform, if that is rotated, which coordinates cannot show."""
    numbers = " ".join(_texts(attrs.get("GeoTransform", ""))).split()
    if len(numbers) != 6:
        return None
    c, a, b, f, d, e = map(float, numbers)
    return (a, b, c, d, e, f) if b or d else None


def _even(x: Axis, y: Axis) -> tuple[float, ...] | None:
    """The transform that gives these coordinates to the pixels' centres, if one does."""
    edges = []
    for axis in x, y:
        if axis.coordinates is None or len(axis.coordinates) < 2:
            return None
        centres = axis.coordinates.astype(float)
        even, step = np.linspace(centres[0], centres[-1], len(centres), retstep=True)
        if not abs(centres - even).max() < abs(step) / 4:
            return None
        edges.append((float(step), float(centres[0] - step / 2)))
    (a, c), (e, f) = edges
    return (a, 0.0, c, 0.0, e, f)


def _reversed(variable: Variable, at: int) -> Variable:
    axes = list(variable.axes)
    if (coordinates := axes[at].coordinates) is not None:
        axes[at] = replace(axes[at], coordinates=coordinates[::-1])
    read = variable.read_block
    return replace(
        variable,
        load=lambda: np.flip(variable.load(), at),
        read_block=partial(_read_reversed, read, at, variable.shape[at]) if read else None,
        axes=tuple(axes),
        chunks=None,
    )


def _read_reversed(read: BlockReader, at: int, length: int, axis: int, span: slice) -> Array:
    if axis == at:
        span = slice(length - span.stop, length - span.start)
    return np.flip(read(axis, span), at)
