"""Laying a map on its scene: by coordinates, else by the names of the axes, else by shape."""

from dataclasses import dataclass

import numpy as np

from crdask.arrays import Array, Floats, Ints
from crdask.data.scenes import Scene
from crdask.errors import InputError
from crdask.readers.arrays.variables import Axis, Variable
from crdask.readers.formats import envi_data

TOLERANCE = 0.25  # of a pixel


@dataclass(frozen=True, eq=False)
class Grid:
    """The lines and the columns of a cube or a map, in the order in which they are stored."""

    variable: Variable
    shape: tuple[int, ...]
    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, variable: Variable, positions: tuple[int, ...]) -> "Grid":
        """`positions` are those of the two axes among the variable's."""
        shape = tuple(variable.shape[at] for at in positions)
        return cls(variable, shape, tuple(variable.axis(at) for at in positions))

    @classmethod
    def of_map(cls, variable: Variable) -> "Grid":
        """A map may have a third axis of length 1, first if the file names it as a band or time."""
        first = int(len(variable.shape) == 3 and variable.shape[0] == 1 and bool(variable.scene))
        return cls.of(variable, (0, 1) if variable.is_raster else (first, first + 1))

    @property
    def scene(self) -> Scene:
        return self.variable.scene or Scene(self.shape[0], self.shape[1])

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    @property
    def has_coordinates(self) -> bool:
        return all(axis.coordinates is not None for axis in self.axes)


@dataclass(frozen=True, eq=False)
class MapPlacement:
    """For each line and each column of a scene, its position in a map, or −1 outside the map.

    transposes : whether the map's lines are the scene's columns.
    """

    grid: Grid
    lines: Ints
    columns: Ints
    transposes: bool

    def apply(self, values: Array) -> Array:
        """Return a value for each pixel of the map as one for each of the scene, 0 outside it."""
        values = values.reshape(self.grid.shape)
        if self.transposes:
            values = values.T
        placed = values[self.lines][:, self.columns]
        placed[self.lines < 0] = 0
        placed[:, self.columns < 0] = 0
        return placed


def may_cover(cube: Grid, truth: Grid) -> bool:
    """Whether a map could be that of a cube, before any coordinates are compared."""
    named = {axis.name for axis in cube.variable.axes if axis.name}
    if set(truth.names) <= named and set(truth.names) != set(cube.names):
        return False
    return _are_located(cube, truth) or cube.shape in (truth.shape, _shape_by_names(cube, truth))


def placement(cube: Grid, truth: Grid) -> MapPlacement:
    """Return where a map lies on its cube. One of the two may be a part of the other.

    A map is refused if the files say that its pixels are not the cube's.
    """
    _check_same_system(cube, truth)
    transposes = _is_transposed(cube, truth)
    if not _are_located(cube, truth):
        transposes = transposes and truth.shape[::-1] == cube.shape
        return MapPlacement(truth, np.arange(cube.shape[0]), np.arange(cube.shape[1]), transposes)
    if (transforms := _transforms(cube, truth)) is not None:
        ours = [np.arange(length) + 0.5 for length in cube.shape]
        theirs, transposes = _centres_in_pixels(cube, truth, *transforms)
    else:
        ours, theirs = _centres(cube), _centres(truth)
        theirs = theirs[::-1] if transposes else theirs
    lines, columns = map(_positions, ours, theirs)
    counts = [np.count_nonzero(positions >= 0) for positions in (lines, columns)]
    if counts not in (list(map(len, ours)), list(map(len, theirs))):
        raise _elsewhere(cube, truth, _how_far(cube, truth))
    return MapPlacement(truth, lines, columns, transposes)


def _is_transposed(cube: Grid, truth: Grid) -> bool:
    return all(cube.names) and truth.names == cube.names[::-1] != cube.names


def _shape_by_names(cube: Grid, truth: Grid) -> tuple[int, ...]:
    return truth.shape[::-1] if _is_transposed(cube, truth) else truth.shape


def _are_located(cube: Grid, truth: Grid) -> bool:
    """Whether both say where their pixels lie, in terms that can be compared."""
    if _transforms(cube, truth) is not None:
        # Coordinates that only count the pixels say nothing about the ground.
        return cube.scene.counts_pixels == truth.scene.counts_pixels
    located = all(grid.has_coordinates or grid.scene.transform for grid in (cube, truth))
    return located and set(cube.names) == set(truth.names) and all(cube.names)


def _transforms(cube: Grid, truth: Grid) -> list[Floats] | None:
    """Their transforms as 2x3 matrices, if both have one, or both have control points."""
    scenes = cube.scene, truth.scene
    if all(scene.transform for scene in scenes):
        return [np.reshape(scene.transform or (), (2, 3)) for scene in scenes]
    if all(len(scene.control_points) > 2 for scene in scenes):
        return [_fitted_transform(np.array(scene.control_points)) for scene in scenes]
    return None


def _fitted_transform(points: Floats) -> Floats:
    lines, columns, x, y, _ = points.T
    pixels = np.column_stack([columns, lines, np.ones(len(points))])
    return np.asarray(np.linalg.lstsq(pixels, np.column_stack([x, y]))[0].T)


def _to_cube(ours: Floats, theirs: Floats) -> Floats:
    """The 2x3 matrix that takes a map's (column, line, 1) to its cube's (column, line)."""
    relative = np.column_stack([theirs[:, :2], theirs[:, 2] - ours[:, 2]])
    return np.asarray(np.linalg.pinv(ours[:, :2]) @ relative)


def _centres_in_pixels(
    cube: Grid, truth: Grid, ours: Floats, theirs: Floats
) -> tuple[list[Floats], bool]:
    """The cube's lines and columns at which the map's pixels lie, and whether it is transposed."""
    to_cube = _to_cube(ours, theirs)
    steps = np.rint(to_cube[:, :2])
    drift = abs(to_cube[:, :2] - steps) @ truth.shape[::-1]
    if not np.array_equal(steps @ steps.T, np.eye(2)) or drift.max() > 2 * TOLERANCE:
        raise _elsewhere(cube, truth, _how_far(cube, truth))
    centres = []
    for row in to_cube[::-1]:
        along = abs(row[:2]).argmax()
        centres.append(row[along] * (np.arange(truth.shape[1 - along]) + 0.5) + row[2])
    return centres, not steps[0, 0]


def _centres(grid: Grid) -> list[Floats]:
    """The coordinates of a grid's lines and of its columns."""
    if grid.has_coordinates:
        return [np.asarray(axis.coordinates, float) for axis in grid.axes]
    a, _, c, _, e, f = grid.scene.transform or ()
    return [e * (np.arange(grid.shape[0]) + 0.5) + f, a * (np.arange(grid.shape[1]) + 0.5) + c]


def _positions(ours: Floats, theirs: Floats) -> Ints:
    """For each of our coordinates, the position of the same one among theirs, or −1."""
    if np.array_equal(ours, theirs, equal_nan=True):
        return np.arange(len(ours))
    tolerance = TOLERANCE * np.diff(np.sort(ours)).min()
    order = np.argsort(theirs)
    nearest = order.take(np.searchsorted(theirs[order], ours - tolerance), mode="clip")
    return np.where(abs(theirs[nearest] - ours) <= tolerance, nearest, -1)


def _check_same_system(cube: Grid, truth: Grid) -> None:
    if not (cube.scene.crs and truth.scene.crs and _are_located(cube, truth)):
        return
    from rasterio.crs import CRS

    # ENVI and GeoTIFF give one system different names.
    with truth.variable.file.reading("a map with a valid coordinate system"):
        first, second = (CRS.from_user_input(grid.scene.crs) for grid in (cube, truth))
    if first != second and first.to_dict() != second.to_dict():
        raise _elsewhere(cube, truth, "its coordinates are in another system than")


def _how_far(cube: Grid, truth: Grid) -> str:
    transforms = _transforms(cube, truth)
    if transforms is None or cube.shape != truth.shape:
        return "its pixels do not coincide with"
    height, width = cube.shape
    corners = np.array([[0, width, 0], [0, 0, height], [1, 1, 1]])
    shift = abs(_to_cube(*transforms) @ corners - corners[:2]).max()
    return f"its pixels lie up to {shift:,.1f} pixels from"


def _elsewhere(cube: Grid, truth: Grid, how: str) -> InputError:
    scene, labels = cube.variable, truth.variable
    held = (
        f" (they hold {scene}, {labels})" if scene.is_raster and cube.shape != truth.shape else ""
    )
    can_warp = all(
        grid.scene.crs and grid.scene.transform and grid.variable.file.suffix != ".zarr"
        for grid in (cube, truth)
    )
    if can_warp:
        source, like = (envi_data(each.file) or each.file for each in (labels, scene))
        hint = f"bring the map onto the scene's grid with `rio warp {source} new.tif --like {like}`"
    else:
        hint = "save the map on the scene's grid, with the scene's own coordinates"
    return InputError(
        f"{labels.file} has another georeference: {how} those of {scene.file}{held}; {hint}"
    )
