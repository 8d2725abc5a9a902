"""The base class of the views of signals, and the view of a signal's own values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from crdask.arrays import Array, Floats
from crdask.data.kinds import kind_of
from crdask.data.kinds.signal import Signals
from crdask.data.sample_set import Transform
from crdask.data.schema import Schema
from crdask.views.base import BatchedTransform, ReducibleView
from crdask.views.signals.frame import SignalBatch, SignalFrame

BATCH_CELLS = 2**20
# A view learns from at most this many training signals, and from fewer if they are very long.
SAMPLED_SIGNALS = 1024
SAMPLED_CELLS = 2**23

# A function from signals to an array that has the view's features for each of them.
Describer = Callable[[SignalBatch], Floats]


@dataclass(frozen=True, eq=False)
class SignalFeatures:
    """The map from rows to their features: a `frame`, and then a function to `describe` signals."""

    frame: SignalFrame
    describe: Describer

    def __call__(self, rows: Array) -> Floats:
        """Return the features of the signals in `rows`, with a signal along the first axis."""
        return self.describe(self.frame(rows))


class SignalView(ReducibleView):
    """A view that takes only signals. A subclass gives `n_features` and `describer`.

    Attributes
    ----------
    snv
        Whether each signal first loses its baseline and its gain, as suits a spectrum.
    """

    learns: ClassVar[bool] = True
    scale: ClassVar[str] = "standard"

    snv: bool = False

    def unsupported_reason(self, schema: Schema) -> str | None:
        """Refuse samples that are not signals. See `View.unsupported_reason`."""
        if not isinstance(kind_of(schema), Signals):
            return "the samples are not signals; if their rows are, give --kind signal"
        return None

    def fit(self, training: Array, schema: Schema, random: np.random.RandomState) -> Transform:
        """Learn the channels' scales, and whatever else, from some signals. See `View.fit`."""
        count = int(np.clip(SAMPLED_CELLS // schema.n_features, 1, SAMPLED_SIGNALS))
        rows = training[random.permutation(len(training))[:count]]
        frame = SignalFrame.fitted(rows, Signals(schema), self.snv)
        features = SignalFeatures(frame, self.describer(frame(rows), random))
        width = self.n_features(schema)
        assert width is not None
        return BatchedTransform(features, width, BATCH_CELLS // max(schema.n_features, width))

    def describer(self, examples: SignalBatch, random: np.random.RandomState) -> Describer:
        """Return the function that gives the features of signals. It can be pickled.

        Parameters
        ----------
        examples
            Some of the training signals.
        random
            The source of every random choice.
        """
        raise NotImplementedError


class Values(SignalView):
    """The signal's values, with its channels on one scale and all signals at one length."""

    name: ClassVar[str] = "values"

    def describer(self, examples: SignalBatch, random: np.random.RandomState) -> Describer:
        """Return the function that only stretches. See `SignalView.describer`."""
        return SignalBatch.stretched
