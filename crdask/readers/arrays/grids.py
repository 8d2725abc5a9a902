"""The placement of a map on its scene: by coordinates, else by axis names, else by shape."""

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
    """The lines and the columns of a cube or a map, in the order in which they are stored.

    Attributes
    ----------
    variable
        The cube or the map.
    shape, axes
        The lengths and the descriptions of the two axes.
    """

    variable: Variable
    shape: tuple[int, ...]
    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, variable: Variable, positions: tuple[int, ...]) -> "Grid":
        """Return the grid that the two axes of `variable` at `positions` span."""
        shape = tuple(variable.shape[axis] for axis in positions)
        return cls(variable, shape, tuple(variable.axis(axis) for axis in positions))

    @classmethod
    def of_map(cls, variable: Variable) -> "Grid":
        """Return the grid of the map `variable`.

        A map may have a third axis of length 1, which is first if the file names it as a band or a
        time.
        """
        has_leading_axis = len(variable.shape) == 3 and variable.shape[0] == 1 and variable.scene
        if has_leading_axis and not variable.is_raster:
            return cls.of(variable, (1, 2))
        return cls.of(variable, (0, 1))

    @property
    def scene(self) -> Scene:
        """The size, with the georeference if the file has one."""
        return self.variable.scene or Scene(self.shape[0], self.shape[1])

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the two axes."""
        return tuple(axis.name for axis in self.axes)

    @property
    def has_coordinates(self) -> bool:
        """Whether the file gives the coordinates along both axes."""
        return all(axis.coordinates is not None for axis in self.axes)


@dataclass(frozen=True, eq=False)
class MapPlacement:
    """The position of a map on its scene.

    Attributes
    ----------
    grid
        The map's grid.
    lines, columns
        The index in the map of each line and each column of the scene, or −1 outside the map.
    transposes
        Whether the map's lines are the scene's columns.
    """

    grid: Grid
    lines: Ints
    columns: Ints
    transposes: bool

    def apply(self, values: Array) -> Array:
        """Return the map's `values` in the shape of the scene, with 0 outside the map."""
        values = values.reshape(self.grid.shape)
        if self.transposes:
            values = values.T
        placed = values[self.lines][:, self.columns]
        placed[self.lines < 0] = 0
        placed[:, self.columns < 0] = 0
        return placed


def may_cover(cube: Grid, truth: Grid) -> bool:
    """Return whether `truth` could be a map of `cube`, before any coordinates are compared."""
    axis_names = {axis.name for axis in cube.variable.axes if axis.name}
    if set(truth.names) <= axis_names and set(truth.names) != set(cube.names):
        return False
    return _are_located(cube, truth) or cube.shape in (truth.shape, _shape_by_names(cube, truth))


def placement(cube: Grid, truth: Grid) -> MapPlacement:
    """Return where the map `truth` lies on `cube`. Either may cover only a part of the other.

    A map is refused if the files say that its pixels are not the cube's.
    """
    _check_same_system(cube, truth)
    transposes = _is_transposed(cube, truth)
    if not _are_located(cube, truth):
        transposes = transposes and truth.shape[::-1] == cube.shape
        return MapPlacement(truth, np.arange(cube.shape[0]), np.arange(cube.shape[1]), transposes)
    if (transforms := _transforms(cube, truth)) is not None:
        cube_centres = [np.arange(length) + 0.5 for length in cube.shape]
        map_centres, transposes = _centres_in_pixels(cube, truth, *transforms)
    else:
        cube_centres = _centres(cube)
        map_centres = _centres(truth)
        if transposes:
            map_centres = map_centres[::-1]
    lines, columns = map(_matching_indices, cube_centres, map_centres)
    counts = [np.count_nonzero(positions >= 0) for positions in (lines, columns)]
    if counts not in (list(map(len, cube_centres)), list(map(len, map_centres))):
        raise _georeference_error(cube, truth, _describe_offset(cube, truth))
    return MapPlacement(truth, lines, columns, transposes)


def _is_transposed(cube: Grid, truth: Grid) -> bool:
    return all(cube.names) and truth.names == cube.names[::-1] != cube.names


def _shape_by_names(cube: Grid, truth: Grid) -> tuple[int, ...]:
    return truth.shape[::-1] if _is_transposed(cube, truth) else truth.shape


def _are_located(cube: Grid, truth: Grid) -> bool:
    """Return whether both grids say where their pixels lie, in terms that can be compared."""
    if _transforms(cube, truth) is not None:
        # Coordinates that only count the pixels say nothing about the ground.
        return cube.scene.counts_pixels == truth.scene.counts_pixels
    located = all(grid.has_coordinates or grid.scene.transform for grid in (cube, truth))
    return located and set(cube.names) == set(truth.names) and all(cube.names)


def _transforms(cube: Grid, truth: Grid) -> list[Floats] | None:
    """Return both grids' transforms as 2x3 matrices, if both have one or have control points."""
    scenes = cube.scene, truth.scene
    if all(scene.transform for scene in scenes):
        return [np.reshape(scene.transform or (), (2, 3)) for scene in scenes]
    if all(len(scene.control_points) > 2 for scene in scenes):
        return [_fitted_transform(np.array(scene.control_points)) for scene in scenes]
    return None


def _fitted_transform(points: Floats) -> Floats:
    """Return the affine transform that fits control points best, by least squares."""
    lines, columns, x, y, _ = points.T
    pixels = np.column_stack([columns, lines, np.ones(len(points))])
    return np.asarray(np.linalg.lstsq(pixels, np.column_stack([x, y]))[0].T)


def _to_cube(cube_transform: Floats, map_transform: Floats) -> Floats:
    """Return the 2x3 matrix that takes a map's (column, line, 1) to its cube's (column, line)."""
    relative = np.column_stack([map_transform[:, :2], map_transform[:, 2] - cube_transform[:, 2]])
    return np.asarray(np.linalg.pinv(cube_transform[:, :2]) @ relative)


def _centres_in_pixels(
    cube: Grid, truth: Grid, cube_transform: Floats, map_transform: Floats
) -> tuple[list[Floats], bool]:
    """Return the cube's lines and columns at the map's pixels, and whether it is transposed."""
    to_cube = _to_cube(cube_transform, map_transform)
    steps = np.rint(to_cube[:, :2])
    drift = abs(to_cube[:, :2] - steps) @ truth.shape[::-1]
    if not np.array_equal(steps @ steps.T, np.eye(2)) or drift.max() > 2 * TOLERANCE:
        raise _georeference_error(cube, truth, _describe_offset(cube, truth))
    centres = []
    for row in to_cube[::-1]:
        map_axis = abs(row[:2]).argmax()
        centres.append(row[map_axis] * (np.arange(truth.shape[1 - map_axis]) + 0.5) + row[2])
    return centres, not steps[0, 0]


def _centres(grid: Grid) -> list[Floats]:
    """Return the coordinates of a grid's lines and of its columns."""
    if grid.has_coordinates:
        return [np.asarray(axis.coordinates, float) for axis in grid.axes]
    a, _, c, _, e, f = grid.scene.transform or ()
    return [e * (np.arange(grid.shape[0]) + 0.5) + f, a * (np.arange(grid.shape[1]) + 0.5) + c]


def _matching_indices(cube_centres: Floats, map_centres: Floats) -> Ints:
    """Return the index among the map's coordinates of each of the cube's, or −1."""
    if np.array_equal(cube_centres, map_centres, equal_nan=True):
        return np.arange(len(cube_centres))
    tolerance = TOLERANCE * np.diff(np.sort(cube_centres)).min()
    order = np.argsort(map_centres)
    nearest = order.take(np.searchsorted(map_centres[order], cube_centres - tolerance), mode="clip")
    return np.where(abs(map_centres[nearest] - cube_centres) <= tolerance, nearest, -1)


def _check_same_system(cube: Grid, truth: Grid) -> None:
    """Refuse a map whose coordinate reference system is not its cube's."""
    if not (cube.scene.crs and truth.scene.crs and _are_located(cube, truth)):
        return
    from rasterio.crs import CRS

    # ENVI and GeoTIFF give one system different names.
    with truth.variable.file.reading("a map with a valid coordinate system"):
        first, second = (CRS.from_user_input(grid.scene.crs) for grid in (cube, truth))
    if first != second and first.to_dict() != second.to_dict():
        raise _georeference_error(cube, truth, "its coordinates are in another system than")


def _describe_offset(cube: Grid, truth: Grid) -> str:
    """Return the phrase that says how far a map's pixels lie from its cube's."""
    transforms = _transforms(cube, truth)
    if transforms is None or cube.shape != truth.shape:
        return "its pixels do not coincide with"
    height, width = cube.shape
    corners = np.array([[0, width, 0], [0, 0, height], [1, 1, 1]])
    shift = abs(_to_cube(*transforms) @ corners - corners[:2]).max()
    return f"its pixels lie up to {shift:,.1f} pixels from"


def _georeference_error(cube: Grid, truth: Grid, difference: str) -> InputError:
    """Return the error for a map that does not lie on its cube's grid."""
    scene = cube.variable
    labels = truth.variable
    shapes = ""
    if scene.is_raster and cube.shape != truth.shape:
        shapes = f" (they hold {scene}, {labels})"
    can_warp = all(
        grid.scene.crs and grid.scene.transform and grid.variable.file.suffix != ".zarr"
        for grid in (cube, truth)
    )
    if can_warp:
        source = envi_data(labels.file) or labels.file
        like = envi_data(scene.file) or scene.file
        hint = f"bring the map onto the scene's grid with `rio warp {source} new.tif --like {like}`"
    else:
        hint = "save the map on the scene's grid, with the scene's own coordinates"
    return InputError(
        f"{labels.file} has another georeference than its scene: {difference} those of "
        f"{scene.file}{shapes}. To match them, {hint}"
    )
