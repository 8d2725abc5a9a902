"""Signals and spectra: one or more channels over an ordered axis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from crdask import thresholds
from crdask.arrays import Array, Ints
from crdask.data.kinds.base import SampleKind, Structure
from crdask.data.kinds.feature_groups import BAND_GROUPS, GROUP_WIDTH, FeatureGroup
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.data.signals import SignalLayout, lengths_of, padded
from crdask.data.signals.axes import is_regular, layout_along, layout_in_header, without_numbers
from crdask.data.signals.ordering import MIN_POINTS, are_ordered
from crdask.phrases import counted

# Whether samples are signals is judged on the first rows, which hold about so many values.
SURVEYED_CELLS = 2**19
SURVEYED_ROWS = (16, 256)  # the fewest and the most
MAX_SURVEYED_POINTS = 2**16
MAX_GROUPS = 60  # whose importance is measured, unless there are more channels

# The views of signals, each with its options past the exact limit. Fewer filters then suffice,
# since only a few hundred components of their features are kept.
OPTIONS_IF_MANY = {
    "values": "components=128",
    "derivative": "components=128",
    "quantiles": "components=128",
    "convolutions": "filters=1024,components=256",
    "hydra": "filters=1024,components=256",
    "shapelets": "filters=1024,components=256",
}


class Signals(SampleKind):
    """Samples that are signals, laid out as the schema's `signal` says.

    `crdask.data.signals` says how a row holds a signal, and how it is padded.
    """

    name: ClassVar[str] = "signal"
    structure: ClassVar[Structure] = Structure.SEQUENCE
    has_named_features: ClassVar[bool] = False
    may_stay_sparse: ClassVar[bool] = False
    most_view_features: ClassVar[int | None] = 256

    @classmethod
    def recognises(cls, training: SampleSet) -> bool:
        """Return whether the `training` samples are signals, judging by their file and values."""
        schema = training.schema
        if schema.spectrum_files:
            return True
        is_vector = not (schema.image_shape or schema.scene or schema.sparse)
        if not is_vector or schema.n_features < MIN_POINTS or _has_categories(schema):
            return False
        stated = _stated_layout(schema)
        if stated and (schema.bands or is_regular(np.array(stated.axis))):
            return True
        if schema.n_features > MAX_SURVEYED_POINTS or not _are_numbered(schema.column_names or ()):
            return False
        n_rows = np.clip(SURVEYED_CELLS // schema.n_features, *SURVEYED_ROWS)
        return are_ordered(training.row_source.take(np.arange(min(n_rows, len(training)))))

    @classmethod
    def described(cls, schema: Schema) -> Schema:
        """Return a `schema` of flat rows as one of signals, along any axis that it states."""
        layout = schema.signal or SignalLayout()
        if not layout.axis and not layout.lengths_vary and layout.n_channels == 1:
            layout = _stated_layout(schema) or layout
        return replace(schema, signal=layout)

    @property
    def layout(self) -> SignalLayout:
        """How a flat row holds a signal: its channels, its axis and whether lengths vary."""
        assert self.schema.signal is not None
        return self.schema.signal

    @property
    def geometry(self) -> tuple[int, int]:
        """The number of channels, and the length of the longest training signal."""
        return self.layout.n_channels, self.schema.n_features // self.layout.n_channels

    @property
    def is_spectrum(self) -> bool:
        """Whether the file showed that the signals are spectra."""
        return self.layout.is_spectrum

    def folded(self, rows: Array) -> Array:
        """Return `rows` as (n_signals, n_channels, length), with any padding."""
        return np.asarray(rows).reshape(len(rows), *self.geometry)

    def lengths(self, rows: Array) -> Ints:
        """Return the number of points of each of `rows`, which have the type they were read in."""
        if not self.layout.lengths_vary:
            return np.full(len(rows), self.geometry[1])
        return lengths_of(self.folded(rows))

    def default_views(self, n_training: int) -> list[str]:
        """Return the plain values and all the views of signals, reduced if `n_training` is large.

        Spectra are seen once as they are, and in the other views corrected for scatter.
        """
        is_large = n_training > thresholds.MAX_EXACT_ATOMS

        def spelling(name: str, *options: str) -> str:
            if is_large:
                options += (OPTIONS_IF_MANY[name],)
            return f"{name}:{','.join(options)}" if options else name

        if self.layout.lengths_vary:
            plain = [spelling("values")]
        else:  # each point is then also a column, so that no ability of a table's views is lost
            plain = [spelling("values") if is_large else "raw", "ranks"]
        if not self.is_spectrum:
            return [*plain, *(spelling(name) for name in OPTIONS_IF_MANY if name != "values")]
        corrected = [spelling(name, "snv=true") for name in OPTIONS_IF_MANY]
        return [*plain, *corrected, spelling("derivative", "order=2", "snv=true")]

    def mismatch(self, source: str, other: Schema) -> str | None:
        """Refuse signals of another length. See `SampleKind.mismatch`."""
        if other.n_features == self.schema.n_features:
            return None
        n_channels, length = self.geometry
        return (
            f"{source} has {other.n_features:,} features per sample but "
            f"{self.schema.n_features:,} are expected; give it signals like the training ones, of "
            f"{counted(n_channels, 'channel')} and {length:,} points"
        )

    def with_empty_padding(self, rows: Array) -> Array:
        """Return `rows` with NaN after the end of each signal."""
        if not self.layout.lengths_vary:
            return rows
        is_padding = np.arange(self.geometry[1]) >= self.lengths(rows)[:, None, None]
        return np.where(is_padding, np.nan, self.folded(rows)).reshape(rows.shape)

    def padded_like(self, changed: Array, rows: Array) -> Array:
        """Return the `changed` copies of `rows`, each ending where its original does."""
        if not self.layout.lengths_vary:
            return changed
        return padded(self.folded(changed), self.lengths(rows)).reshape(rows.shape)

    def feature_groups(self, training: SampleSet, used_columns: Ints | None) -> list[FeatureGroup]:
        """Return ranges of the axis, in each channel. See `SampleKind.feature_groups`."""
        n_channels, length = self.geometry
        n_ranges = int(np.clip(length // GROUP_WIDTH, *BAND_GROUPS))
        n_ranges = min(n_ranges, length, max(MAX_GROUPS // n_channels, 1))
        groups = []
        for channel in range(n_channels):
            whole = range(channel * length, (channel + 1) * length)
            prefix = f"channel {channel + 1}, " if n_channels > 1 else ""
            for points in np.array_split(np.arange(length), n_ranges):
                name = prefix + self._range_name(int(points[0]), int(points[-1]))
                groups.append(FeatureGroup(name, "bands", whole.start + points, whole))
        return groups

    def _range_name(self, first: int, last: int) -> str:
        """Return a range of points in words, such as "1650 to 1700 nm" or "points 11 to 20"."""
        axis, ends = self.layout.axis, dict.fromkeys([first, last])
        if axis:
            return f"{' to '.join(f'{axis[at]:g}' for at in ends)} {self.layout.unit}".strip()
        noun = "point" if first == last else "points"
        return f"{noun} {' to '.join(str(at + 1) for at in ends)}"


def _stated_layout(schema: Schema) -> SignalLayout | None:
    """Return the layout that the file states, or None.

    A file states it by giving wavelengths, by a header that is an axis, or by holding one spectrum.
    """
    if schema.bands and schema.bands.wavelengths:
        axis = np.array(schema.bands.wavelengths)[schema.bands.used]
        # Where two spectrometers overlap, the wavelengths turn back, and so are no axis.
        return replace(layout_along(axis, "") or SignalLayout(), is_spectrum=True)
    layout = layout_in_header(schema.column_names or ())
    if schema.spectrum_files:
        return replace(layout or SignalLayout(), is_spectrum=True)
    return layout


def _has_categories(schema: Schema) -> bool:
    return any(column.kind == "text" for column in schema.columns)


def _are_numbered(names: Sequence[str]) -> bool:
    """Return whether the names, if there are any, differ only in their numbers."""
    return len(set(map(without_numbers, names))) <= 1
