"""What the report and the page of explanations ask of a renderer."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from crdask.arrays import Array, Floats
from crdask.data.kinds.feature_groups import axis_of
from crdask.data.schema import Schema
from crdask.outputs.fonts import shortened
from crdask.pipeline.predict.explanation_page import PageContent


class CaseDrawing(Protocol):
    """Draws the cases of one page of explanations.

    The template `explanations.html` calls the object, and describes the drawings, by its style.
    """

    @property
    def style(self) -> str:
        """One of "pictures", "spectra", "signals" and "rows"."""


@dataclass(frozen=True)
class Renderer(ABC):
    """Draws the samples of one kind.

    Attributes
    ----------
    has_pictures
        Whether the renderer implements `picture`.
    feature_noun
        What an axis calls the features where they have only numbers.
    """

    has_pictures: ClassVar[bool] = False
    feature_noun: ClassVar[str] = "column"

    schema: Schema

    @property
    def curve_noun(self) -> str:
        """What captions call a run of features that is drawn as one line."""
        return "spectrum"

    @abstractmethod
    def case_drawing(self, content: PageContent) -> CaseDrawing:
        """Return the object that draws the cases of `content`, on scales that suit them all."""

    def picture(self, values: Array) -> Floats:
        """Return one sample's `values` as a picture whose levels run from 0 to 1.

        The picture is (height, width) if it is grey, and (height, width, 3) if it is in colour.
        """
        raise NotImplementedError

    def pictures(self, versions: Sequence[Array]) -> list[Floats]:
        """Return a `picture` of each of several `versions` of one sample, for comparing them."""
        return [self.picture(values) for values in versions]

    def spectrum_axis(self, features: slice) -> tuple[Floats, str]:
        """Return the wavelengths or numbers of a run of `features`, and a title for their axis."""
        bands = self.schema.bands
        if bands:
            positions = np.array(bands.used[features])
            # Where two spectrometers overlap, the wavelengths turn back.
            if bands.wavelengths and len(set(np.sign(np.diff(bands.wavelengths)))) == 1:
                return np.array(bands.wavelengths)[positions], "wavelength"
            return positions + 1.0, "band"
        if self.schema.column_names:
            names = (self.schema.feature_names or ())[features]
            axis = axis_of(names)
            if axis is not None:
                return axis, shortened(f"{names[0]} to {names[-1]}")
        return np.arange(features.start, features.stop) + 1.0, self.feature_noun
