"""The schema of some samples: what their features are, and how their file was laid out.

A reader makes the schema. The run and the model store it, so that new data is read in the same way.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from crdask.data.scenes import Bands, Scene
from crdask.data.signals import SignalLayout

ColumnRole = Literal["number", "text", "label", "id", "group", "ignored"]
Mark = Literal[".", ","]
AskedKind = Literal["signal", "table"]
ImageOrder = Literal["rows", "columns"]


@dataclass(frozen=True)
class Dialect:
    """How the training file's text was written, which settles what a later file leaves in doubt.

    An attribute is None if the training file did not show it.

    Attributes
    ----------
    encoding
        The code page of text that is not Unicode.
    separator, decimal
        The character between a table's cells, and its decimal mark.
    header
        Whether the table named its columns.
    """

    encoding: str | None = None
    separator: str | None = None
    decimal: Mark | None = None
    header: bool | None = None


@dataclass(frozen=True)
class ColumnSpec:
    """One column of a training table.

    Attributes
    ----------
    name
        The column's heading.
    kind
        What the column is used for. Columns of numbers and of text give the features.
    values
        The classes of a label column, or the values of a text column that have a one-hot feature.
    """

    name: str
    kind: ColumnRole = "number"
    values: tuple[str, ...] = ()

    @property
    def is_feature(self) -> bool:
        """Whether the column gives one or more features."""
        return self.kind in ("number", "text")

    @property
    def feature_names(self) -> list[str]:
        """The names of the features that the column gives, such as `colour=red` for text."""
        if self.kind == "text":
            return [f"{self.name}={value}" for value in self.values]
        return [self.name] if self.is_feature else []


@dataclass(frozen=True)
class Schema:
    """What the features are, so that views suit them and other files can be matched to them.

    Code that depends on what a sample is should ask `kinds.kind_of`, and not test these attributes.

    Attributes
    ----------
    n_features
        The length of a sample's flat row.
    feature_names
        The name of each feature, if the file gave names.
    image_shape
        For images, (height, width) or (height, width, channels). A row holds these in C order.
    label_column
        The name of the table's column that held the labels.
    first_index
        Whether a LIBSVM file counts its features from 0 or from 1.
    scene
        The scene, if the samples are its pixels and the features are its bands.
    columns, flags
        All of a table's columns in order, and the flags that decided what each is used for.
    transposed
        Whether the table's file had a sample in each column.
    measured
        Whether the samples are measurements Φx, in which no missing value can be filled in.
    pixel_type
        The NumPy type that the images' pixels had in their files.
    n_used
        If the samples are held sparse, the number of columns that hold a value in training.
    dialect
        How the training file's text was written, if that was recorded.
    image_order
        Whether a file's flat rows run along the images' rows or down their columns.
    spectrum_files
        Whether each training sample was a file that held one spectrum.
    bands
        What the training file said of its bands, and which of them were left out.
    revision
        The version of the rules by which files are read. A record from 0.2.0 has none, and gets 0.
    kind
        The name of the samples' registered kind, or "table" if the user asked for that. With None,
        the other attributes imply the kind.
    signal
        How a row is a signal, if the samples are signals.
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
    signal: SignalLayout | None = None

    @classmethod
    def of(cls, columns: Iterable[ColumnSpec], flags: tuple[str, ...] = ()) -> "Schema":
        """Return the schema of a table with these `columns`, whose uses the `flags` decided."""
        specs = tuple(columns)
        names = tuple(name for spec in specs for name in spec.feature_names)
        label = next((spec.name for spec in specs if spec.kind == "label"), None)
        return cls(len(names), names, label_column=label, columns=specs, flags=flags)

    @property
    def sparse(self) -> bool:
        """Whether the samples are held as a sparse matrix."""
        return self.n_used is not None

    @property
    def inputs(self) -> list[ColumnSpec]:
        """The columns that the features come from. Without a table, each feature is a column."""
        if columns := [spec for spec in self.columns if spec.is_feature]:
            return columns
        names = self.feature_names or [f"column {index + 1}" for index in range(self.n_features)]
        return [ColumnSpec(name) for name in names]

    @property
    def column_names(self) -> tuple[str, ...] | None:
        """The names of the columns in `inputs`, or None if they were only numbered."""
        if not (self.columns or self.feature_names):
            return None
        names = tuple(spec.name for spec in self.inputs)
        return None if all(re.fullmatch(r"column \d+", name) for name in names) else names
