"""The renderer for the rows of a table, and for any kind of sample that has no other."""

import numpy as np

from crdask.data.kinds.feature_groups import find_spectra
from crdask.data.missing_values import column_means
from crdask.data.sparse import is_sparse
from crdask.pipeline.predict.explanation_page import PageContent
from crdask.report.renderers.base import Renderer
from crdask.report.renderers.line_plots import RowPlots, SpectrumPlots


class TableRenderer(Renderer):
    """Draws a row as a line over its columns."""

    def case_drawing(self, content: PageContent) -> RowPlots | SpectrumPlots:
        """Return plots of spectra if most features belong to one, and otherwise plots of rows.

        See `Renderer.case_drawing`.
        """
        reference = content.reference
        if is_sparse(reference):
            return RowPlots(self.schema, None)
        n_bands = sum(map(len, find_spectra(self.schema, reference)))
        if 2 * n_bands > self.schema.n_features:
            return SpectrumPlots(self.schema)
        means = column_means(reference)
        deviations = np.sqrt((np.nan_to_num(reference - means) ** 2).mean(axis=0))
        varies = deviations > 1e-9 * np.abs(means)
        return RowPlots(self.schema, (means, np.where(varies, deviations, 1)))
