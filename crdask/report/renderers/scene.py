"""The renderer for the pixels of a scene."""

from typing import ClassVar

from crdask.pipeline.predict.explanation_page import PageContent
from crdask.report.renderers.base import Renderer
from crdask.report.renderers.line_plots import SpectrumPlots


class SceneRenderer(Renderer):
    """Draws a pixel as the spectrum of its bands, however few they are."""

    feature_noun: ClassVar[str] = "band"

    def case_drawing(self, content: PageContent) -> SpectrumPlots:
        """Return plots of spectra. See `Renderer.case_drawing`."""
        return SpectrumPlots(self.schema)
