"""A scene's pixels as samples: all of them, or those that its map labels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crdask.arrays import Array, Bools, Texts
from crdask.errors import InputError
from crdask.readers.arrayfiles.choosing import Reading
from crdask.readers.arrayfiles.variables import Variable
from crdask.readers.labels import as_labels, as_text
from crdask.readers.names import counted
from crdask.readers.options import Request
from crdask.readers.rows import subset
from crdask.readers.samples import Rows, Samples
from crdask.scenes import Scene


@dataclass(frozen=True, eq=False)
class Lines:
    """The cube whose pixels, in C order, are `pixels`."""

    pixels: Rows
    shape: tuple[int, ...]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.pixels.dtype

    def __getitem__(self, lines: slice, /) -> Array:
        start, stop, step = lines.indices(self.shape[0])
        block = self.pixels[start * self.shape[1] : stop * self.shape[1]]
        return block.reshape(-1, *self.shape[1:])[::step]


def in_scene(pixels: Samples, reading: Reading, request: Request) -> Samples:
    """`pixels` has a row for every pixel."""
    height, width = reading.arrangement.grid
    layout = replace(pixels.layout, scene=reading.features.scene or Scene(height, width))
    cube = Lines(pixels.rows, (height, width, layout.n_features))
    pixels = replace(pixels, layout=layout, cube=cube)
    if (truth := reading.labels) is None:
        return pixels
    classes, known = truth.values.ravel(), np.flatnonzero(_labelled(reading, request))
    notes = [f"Skipped {counted(height * width - len(known), 'unlabelled pixel')}."]
    pixels = subset(pixels, known, truth.file.limit)
    if (empty := np.isnan(pixels.rows[:]).all(axis=1)).any():
        notes.append(f"Skipped {counted(empty.sum(), 'labelled pixel')} with no data.")
        pixels, known = subset(pixels, np.flatnonzero(~empty), truth.file.limit), known[~empty]
    if not len(known):
        raise InputError(f"{truth.place} labels no pixel that has data; 0 means unlabelled")
    places = np.column_stack(np.divmod(known, width))
    labels = as_labels(classes[known], truth.place)
    ids = np.array([f"r{line}c{column}" for line, column in places.tolist()])
    return replace(pixels, labels=labels, ids=ids, places=places).noting(*notes)


def true_labels(reading: Reading, request: Request) -> Texts | None:
    """One for every sample or pixel, and "" where it has none."""
    if (truth := reading.labels) is None:
        return None
    if reading.is_cube:
        return np.where(_labelled(reading, request), as_text(truth.values.ravel()), "")
    return as_labels(reading.label_values(), truth.place, gaps=True)


def _labelled(reading: Reading, request: Request) -> Bools:
    """Which pixels have a class in the map. A model's class is never taken for a mark."""
    truth, given = reading.labels, request.options.unlabelled
    assert truth is not None
    if reading.features.scene and truth.scene:
        from crdask.readers.arrayfiles.rasters import check_same_ground

        check_same_ground(reading.features, truth)
    values = np.unique(classes := truth.values.ravel())
    unknown = values[~np.isin(as_text(values), request.classes)]
    marks = values[np.isin(as_text(values), given)] if given else _marks(truth, unknown)
    return np.asarray(~np.isin(classes, marks) & ~np.isnan(classes))


def _marks(truth: Variable, values: Array) -> Array:
    """Those of a map's distinct values that stand for no class."""
    is_mark = ~(values > 0) | (values == 65535) | ((values == 255) & ~(values > 255).any())
    marks: Array = values[is_mark]
    if truth.marks_absent and np.isnan(marks).any():
        marks = marks[marks != 0]
    # Classes may be counted from 0, or be levels of grey that reach 255.
    doubted = 0 if 0 in marks and len(marks) > 1 else None
    if 255 in marks and (values[~is_mark] > 127).any():
        doubted = 255
    if doubted is not None:
        others = [name or "none" for name in as_text(marks[marks != doubted])] or ["none"]
        flags = " ".join(f"--unlabelled {name}" for name in others)
        raise InputError(
            f"{truth.place} holds {' and '.join(f'{mark:g}' for mark in marks)}, and {doubted} may "
            f"be a class or mark unlabelled pixels; give {flags} if it is a class, and add "
            f"--unlabelled {doubted} if it is not"
        )
    return marks
