"""A scene's pixels as samples: all of them, or those that its map labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crdask.arrays import Array, Texts
from crdask.errors import InputError
from crdask.readers.arrays.maps import ClassMap, trained_names
from crdask.readers.arrays.variable_choice import VariableChoice
from crdask.readers.arrays.variables import Axis
from crdask.readers.labels import as_labels
from crdask.readers.names import counted
from crdask.readers.options import Request
from crdask.readers.rows import subset
from crdask.readers.samples import FileSamples, Rows


@dataclass(frozen=True, eq=False)
class Lines:
    """The cube whose pixels, in C order, are `pixels`. `axes` are its lines and its columns."""

    pixels: Rows
    shape: tuple[int, ...]
    axes: tuple[Axis, ...]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.pixels.dtype

    def __getitem__(self, lines: slice, /) -> Array:
        start, stop, step = lines.indices(self.shape[0])
        block = self.pixels[start * self.shape[1] : stop * self.shape[1]]
        return block.reshape(-1, *self.shape[1:])[::step]


def scene_samples(pixels: FileSamples, reading: VariableChoice, request: Request) -> FileSamples:
    """Return the pixels that the reading's map labels, or all of them if it has no map.

    pixels : with a row for every pixel.
    """
    grid = reading.grid
    height, width = grid.shape
    trained = tuple((name, int(value)) for value, name in trained_names(request.schema).items())
    scene = replace(grid.scene, class_values=trained)
    cube = Lines(pixels.values, (height, width, pixels.schema.n_features), grid.axes)
    pixels = replace(pixels, schema=replace(pixels.schema, scene=scene), cube=cube)
    if (truth := reading.labels) is None:
        return pixels
    classes = ClassMap.read(truth, grid, request)
    known = np.flatnonzero(classes.labelled)
    notes = [f"Skipped {counted(height * width - len(known), 'unlabelled pixel')}."]
    pixels = subset(pixels, known, truth.file.limit)
    if (empty := np.isnan(pixels.values[:]).all(axis=1)).any():
        notes.append(f"Skipped {counted(empty.sum(), 'labelled pixel')} with no data.")
        pixels, known = subset(pixels, np.flatnonzero(~empty), truth.file.limit), known[~empty]
    if not len(known):
        raise InputError(f"{truth.place} labels no pixel that has data; 0 means unlabelled")
    places = np.column_stack(np.divmod(known, width))
    labels = classes.labels(known)
    schema = replace(pixels.schema, scene=replace(scene, class_values=classes.class_values(labels)))
    ids = np.array([f"r{line}c{column}" for line, column in places.tolist()])
    return replace(pixels, schema=schema, labels=labels, ids=ids, positions=places).noting(*notes)


def true_labels(reading: VariableChoice, request: Request) -> Texts | None:
    """One for every sample or pixel, and "" where it has none."""
    if (truth := reading.labels) is None:
        return None
    if reading.is_cube:
        return ClassMap.read(truth, reading.grid, request).labels(slice(None))
    return as_labels(reading.label_values(), truth.place, gaps=True)
