"""Signals and spectra: one or more channels over an ordered axis."""

from typing import ClassVar

import numpy as np

from crdask import thresholds
from crdask.arrays import Array, Ints
from crdask.data.kinds.base import SampleKind, Structure
from crdask.data.signals import SignalLayout, lengths_of

# The views of a signal's shape, each with the components that it keeps past the exact limit.
COMPONENTS = {
    "values": 128,
    "derivative": 128,
    "quantiles": 128,
    "convolutions": 256,
    "hydra": 256,
    "shapelets": 256,
}


class Signals(SampleKind):
    """Samples that are signals, laid out as the schema's `signal` says.

    `crdask.data.signals` says how a row holds a signal, and how it is padded.
    """

    name: ClassVar[str] = "signal"
    structure: ClassVar[Structure] = Structure.SEQUENCE
    has_named_features: ClassVar[bool] = False
    may_stay_sparse: ClassVar[bool] = False
    most_view_features: ClassVar[int | None] = max(COMPONENTS.values())

    @property
    def layout(self) -> SignalLayout:
        """How a row is a signal."""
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
        """Return the values and every view of their shape, reduced if `n_training` is large.

        Spectra are seen once as they are, and in the other views corrected for scatter.
        """
        is_large = n_training > thresholds.MAX_EXACT_ATOMS

        def spelling(name: str, *options: str) -> str:
            if is_large:
                options += (f"components={COMPONENTS[name]}",)
            return f"{name}:{','.join(options)}" if options else name

        plain = spelling("values") if is_large or self.layout.lengths_vary else "raw"
        if not self.is_spectrum:
            return [plain, *(spelling(name) for name in COMPONENTS if name != "values")]
        corrected = [spelling(name, "snv=true") for name in COMPONENTS]
        return [plain, *corrected, spelling("derivative", "order=2", "snv=true")]
