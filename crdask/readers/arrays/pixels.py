"""A scene's pixels as samples: all of them, or those that its map labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crdask.arrays import Array, Texts
from crdask.errors import InputError
from crdask.phrases import counted
from crdask.readers.arrays.maps import ClassMap, trained_names
from crdask.readers.arrays.variable_choice import VariableChoice
from crdask.readers.arrays.variables import Axis
from crdask.readers.labels import as_labels
from crdask.readers.options import Request
from crdask.readers.rows import subset
from crdask.readers.samples import FileSamples, Rows


@dataclass(frozen=True, eq=False)
class CubeLines:
    """A scene's cube, read by slices of lines from the rows of its pixels.

    Attributes
    ----------
    pixels
        The pixels in C order, of shape (height * width, n_bands).
    shape
        The height, the width and the number of bands.
    axes
        The descriptions of the line axis and the column axis.
    """

    pixels: Rows
    shape: tuple[int, ...]
    axes: tuple[Axis, ...]

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""
        return self.pixels.dtype

    def __getitem__(self, lines: slice, /) -> Array:
        start, stop, step = lines.indices(self.shape[0])
        block = self.pixels[start * self.shape[1] : stop * self.shape[1]]
        return block.reshape(-1, *self.shape[1:])[::step]


def scene_samples(pixels: FileSamples, choice: VariableChoice, request: Request) -> FileSamples:
    """Return the pixels of a scene that its map labels, or all of them if it has no map.

    Parameters
    ----------
    pixels
        The samples, with a row for every pixel.
    choice
        The variables that hold the cube and its map.
    request
        The part that is wanted.

    Returns
    -------
    FileSamples
        The pixels, with their scene and its cube. Labelled pixels also have positions and IDs.
    """
    grid = choice.grid
    height, width = grid.shape
    class_values = tuple(
        (name, int(value)) for value, name in trained_names(request.schema).items()
    )
    scene = replace(grid.scene, class_values=class_values)
    cube = CubeLines(pixels.values, (height, width, pixels.schema.n_features), grid.axes)
    pixels = replace(pixels, schema=replace(pixels.schema, scene=scene), cube=cube)
    truth = choice.labels
    if truth is None:
        return pixels
    class_map = ClassMap.read(truth, grid, request)
    labelled = np.flatnonzero(class_map.labelled)
    notes = [f"Skipped {counted(height * width - len(labelled), 'unlabelled pixel')}."]
    pixels = subset(pixels, labelled, truth.file.limit)
    is_empty = np.isnan(pixels.values[:]).all(axis=1)
    if is_empty.any():
        notes.append(f"Skipped {counted(is_empty.sum(), 'labelled pixel')} with no data.")
        pixels = subset(pixels, np.flatnonzero(~is_empty), truth.file.limit)
        labelled = labelled[~is_empty]
    if not len(labelled):
        raise InputError(
            f"{truth.location} labels no pixel that has data. Check that it is this scene's map, "
            "and that its classes are not 0, which means unlabelled"
        )
    positions = np.column_stack(np.divmod(labelled, width))
    labels = class_map.labels(labelled)
    schema = replace(
        pixels.schema, scene=replace(scene, class_values=class_map.class_values(labels))
    )
    ids = np.array([f"r{line}c{column}" for line, column in positions.tolist()])
    return replace(pixels, schema=schema, labels=labels, ids=ids, positions=positions).noting(
        *notes
    )


def true_labels(choice: VariableChoice, request: Request) -> Texts | None:
    """Return the label in `choice` of every sample or pixel, with "" where it has none.

    The result is None if the choice has no labels. `request` says which values of a map mark
    unlabelled pixels.
    """
    if (truth := choice.labels) is None:
        return None
    if choice.is_cube:
        return ClassMap.read(truth, choice.grid, request).labels(slice(None))
    return as_labels(choice.label_values(), truth.location, gaps=True)
