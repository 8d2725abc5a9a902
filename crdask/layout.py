"""What the samples are. A reader says it, and the run and the model keep it."""

import re
from dataclasses import dataclass
from typing import Literal

from crdask.scenes import Scene

Kind = Literal["number", "text", "label", "id", "group", "ignored"]


@dataclass(frozen=True)
class ColumnSpec:
    """A training table's column. `values` are a label's classes, or text's one-hot features."""

    name: str
    kind: Kind = "number"
    values: tuple[str, ...] = ()

    @property
    def is_feature(self) -> bool:
        return self.kind in ("number", "text")


@dataclass(frozen=True)
class Layout:
    """What the features are, so that views suit them and other files can be matched to them.

    image_shape : (height, width) or (height, width, channels), of which a row is the C order.
    pixel_type : the NumPy type of the images' pixels in their files.
    first_index : whether a LIBSVM file counts from 0 or 1.
    scene : where the samples are the pixels of one, and the features its bands.
    columns, flags : all of a table's columns in order, and the flags that gave them their kinds.
    measured : whether the samples are measurements Φx, in which no gap can be filled.
    """

    n_features: int
    feature_names: tuple[str, ...] | None = None
    image_shape: tuple[int, ...] | None = None
    label_column: str | None = None
    first_index: int | None = None
    scene: Scene | None = None
    columns: tuple[ColumnSpec, ...] = ()
    flags: tuple[str, ...] = ()
    measured: bool = False
    pixel_type: str | None = None

    @property
    def inputs(self) -> list[ColumnSpec]:
        """The columns that the features come from."""
        names = self.feature_names or [f"column {at + 1}" for at in range(self.n_features)]
        return [spec for spec in self.columns if spec.is_feature] or list(map(ColumnSpec, names))

    @property
    def column_names(self) -> tuple[str, ...] | None:
        """Their names, unless they were only numbered."""
        names = tuple(spec.name for spec in self.inputs)
        return None if all(re.fullmatch(r"column \d+", name) for name in names) else names
