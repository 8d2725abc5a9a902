"""What the samples are. A reader says it, and the run and the model keep it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from crdask.data.scenes import Bands, Scene

ColumnRole = Literal["number", "text", "label", "id", "group", "ignored"]
Mark = Literal[".", ","]
ImageOrder = Literal["rows", "columns"]


@dataclass(frozen=True)
class Dialect:
    """How the training file was written. It settles what a later file leaves in doubt.

    Each field is None where the training file did not show it.

    encoding : the code page of text that is not Unicode.
    separator, decimal : the character between a table's cells, and its decimal mark.
    header : whether the table named its columns.
    """

    encoding: str | None = None
    separator: str | None = None
    decimal: Mark | None = None
    header: bool | None = None


@dataclass(frozen=True)
class ColumnSpec:
    """A training table's column. `values` are a label's classes, or text's one-hot features."""

    name: str
    kind: ColumnRole = "number"
    values: tuple[str, ...] = ()

    @property
    def is_feature(self) -> bool:
        return self.kind in ("number", "text")

    @property
    def feature_names(self) -> list[str]:
        if self.kind == "text":
            return [f"{self.name}={value}" for value in self.values]
        return [self.name] * self.is_feature


@dataclass(frozen=True)
class Schema:
    """What the features are, so that views suit them and other files can be matched to them.

    image_shape : (height, width) or (height, width, channels), of which a row is the C order.
    pixel_type : the NumPy type of the images' pixels in their files.
    first_index : whether a LIBSVM file counts from 0 or 1.
    scene : where the samples are the pixels of one, and the features its bands.
    columns, flags : all of a table's columns in order, and the flags that gave them their kinds.
    transposed : whether that table's file had a sample in each column.
    measured : whether the samples are measurements Φx, in which no gap can be filled.
    n_used : where the samples are held sparse, how many columns hold a value in training.
    dialect : how the training file's text was written, if that was recorded.
    image_order : whether a file's flat rows run along the images' rows or down their columns.
    spectrum_files : whether each training sample was a file that held one spectrum.
    bands : what the training file said of its bands, and which of them were left out.
    kind : the name of the samples' registered kind, or None if their shapes imply the kind.
    revision : of the rules by which files are read. A record from 0.2.0 has none, and gets 0.
    """

    n_features: int
    feature_names: tuple[str, ...] | None = None
    image_shape: tuple[int, ...] | None = None
    label_column: str | None = None
    first_index: int | None = None
    scene: Scene | None = None
    columns: tuple[ColumnSpec, ...] = ()
    flags: tuple[str, ...] = ()
    transposed: bool = False
    measured: bool = False
    pixel_type: str | None = None
    n_used: int | None = None
    dialect: Dialect | None = None
    image_order: ImageOrder = "rows"
    spectrum_files: bool = False
    bands: Bands | None = None
    revision: int = 1
    kind: str | None = None

    @classmethod
    def of(cls, columns: Iterable[ColumnSpec], flags: tuple[str, ...] = ()) -> "Schema":
        specs = tuple(columns)
        names = tuple(name for spec in specs for name in spec.feature_names)
        label = next((spec.name for spec in specs if spec.kind == "label"), None)
        return cls(len(names), names, label_column=label, columns=specs, flags=flags)

    @property
    def sparse(self) -> bool:
        return self.n_used is not None

    @property
    def inputs(self) -> list[ColumnSpec]:
        """The columns that the features come from."""
        names = self.feature_names or [f"column {at + 1}" for at in range(self.n_features)]
        return [spec for spec in self.columns if spec.is_feature] or list(map(ColumnSpec, names))

    @property
    def column_names(self) -> tuple[str, ...] | None:
        """Their names, unless they were only numbered."""
        named = self.columns or self.feature_names
        names = tuple(spec.name for spec in self.inputs) if named else ()
        return None if all(re.fullmatch(r"column \d+", name) for name in names) else names
