"""SVG line plots of a new sample over its training samples, as spectra or as rows of a table."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from matplotlib.ticker import MaxNLocator

from crdask.arrays import Floats, Ints, evenly_spaced
from crdask.data.schema import Schema
from crdask.data.sparse import stacked, used_columns
from crdask.pipeline.predict.explanation_page import Case

MAX_COLUMNS = 24  # in the plot of a row
MAX_POINTS = 400  # in the plot of a spectrum
N_NAMED_BANDS = 5
VIEW_BOX_SIDE = 1000  # the side of a panel in SVG's units, as in the template


@dataclass(frozen=True)
class PlotPanel:
    """One pair of axes with its lines.

    Attributes
    ----------
    paths
        In SVG's notation, the new sample's line and then those of its training samples.
    ticks
        For each tick of the vertical axis, its value and its depth from 0 (the top) to 1.
    """

    paths: list[str]
    ticks: list[tuple[float, float]]
    title: str = ""


@dataclass(frozen=True, eq=False)
class LinePlot:
    """The drawing of one case: panels, one above another, that share a horizontal axis.

    Attributes
    ----------
    names
        The labels along the horizontal axis. The plot of a row has one for each column drawn.
    values : (len(names), n_paths)
        The numbers to list under the plot of a row.
    """

    panels: list[PlotPanel]
    names: list[str]
    values: Floats | None = None


@dataclass(frozen=True)
class SpectrumPlots:
    """Draws spectra, and below them their differences from the new sample's."""

    style: ClassVar[str] = "spectra"

    schema: Schema

    def __call__(self, case: Case) -> LinePlot:
        """Return the two panels of `case`."""
        rows = np.asarray(case_rows(case), float)
        named = np.linspace(0, self.schema.n_features - 1, N_NAMED_BANDS).round().astype(int)
        panels = [spectrum_panel(rows), spectrum_panel(rows - rows[0])]
        return LinePlot(panels, _column_names(self.schema, named))


@dataclass(frozen=True, eq=False)
class RowPlots:
    """Draws rows over the columns in which they stand out most.

    Attributes
    ----------
    scaling
        The training columns' means and standard deviations, by which the heights are standardised.
        It is None for sparse rows, which are drawn as they are.
    """

    style: ClassVar[str] = "rows"

    schema: Schema
    scaling: tuple[Floats, Floats] | None

    @property
    def shows_all_columns(self) -> bool:
        """Whether every plot has every column."""
        return self.scaling is not None and self.schema.n_features <= MAX_COLUMNS

    def __call__(self, case: Case) -> LinePlot:
        """Return the one panel of `case`, with the values that it shows."""
        rows = case_rows(case)
        if self.scaling is None:
            columns = used_columns(rows) if rows.nnz else np.zeros(1, dtype=int)
            values = rows[:, columns].toarray().astype(float)
            heights = values
        else:
            means, deviations = self.scaling
            columns = np.arange(rows.shape[1])
            values = np.asarray(rows, float)
            heights = (values - means) / deviations
        kept = _prominent_columns(heights, [sample.weight or 0 for sample in case.supporters])
        positions = (np.arange(len(kept)) + 0.5) / len(kept)
        names = _column_names(self.schema, columns[kept])
        return LinePlot([_panel(positions, heights[:, kept])], names, values[:, kept].T)


def case_rows(case: Case) -> Any:
    """Return the sample of a `case` and then its training samples, dense or sparse."""
    return stacked([sample.values for sample in (case.sample, *case.training_samples)])


def _prominent_columns(heights: Floats, weights: list[float]) -> Ints:
    """Return, in order, the columns that lie furthest from zero.

    The first row of `heights` counts as much as the next rows together, which have these `weights`.
    """
    distances = np.abs(np.nan_to_num(heights))[: len(weights) + 1]
    prominence = np.array([sum(weights) or 1, *weights]) @ distances
    return np.sort(np.argsort(-prominence, kind="stable")[:MAX_COLUMNS])


def _column_names(schema: Schema, columns: Ints) -> list[str]:
    """Return the names of `columns`, or numbers that count as their LIBSVM file does, or from 1."""
    if schema.feature_names:
        return [schema.feature_names[column] for column in columns.tolist()]
    first = 1 if schema.first_index is None else schema.first_index
    return [str(column + first) for column in columns.tolist()]


def spectrum_panel(rows: Floats, title: str = "") -> PlotPanel:
    """Return a panel with this `title`, and a line for each of `rows` over evenly spaced points."""
    positions = np.linspace(0, 1, rows.shape[1])
    return replace(_panel(*with_extremes_only(positions, rows)), title=title)


def with_extremes_only(
    positions: Floats, rows: Floats, most: int = MAX_POINTS
) -> tuple[Floats, Floats]:
    """Thin long lines to the extremes of each stretch, so that no peak is lost.

    Parameters
    ----------
    positions : (n_points,)
    rows : (n_lines, n_points)
    most
        How many points a line may keep.
    """
    if len(positions) <= most:
        return positions, rows
    starts = evenly_spaced(len(positions), most // 2)
    extremes = [extreme.reduceat(rows, starts, axis=1) for extreme in (np.fmin, np.fmax)]
    return positions[starts].repeat(2), np.dstack(extremes).reshape(len(rows), -1)


def _panel(positions: Floats, rows: Floats) -> PlotPanel:
    """Return a panel with a line for each of `rows`, over `positions` from 0 to 1."""
    least, greatest = float(np.nanmin(rows)), float(np.nanmax(rows))
    margin = 0.05 * (greatest - least) or 1
    top = greatest + margin
    span = greatest - least + 2 * margin
    tick_values = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(least, greatest + margin / 100)
    ticks = []
    for value in np.asarray(tick_values).tolist():
        depth = (top - value) / span
        if 0 <= depth <= 1:
            ticks.append((value + 0.0, depth))  # adding 0 turns −0 into 0
    return PlotPanel([_svg_path(positions, depths) for depths in (top - rows) / span], ticks)


def _svg_path(positions: Floats, depths: Floats) -> str:
    """Return a line in SVG's notation. It breaks at a missing value, and a lone point is a dot."""
    present = ~np.isnan(depths)
    points = np.rint(VIEW_BOX_SIDE * np.column_stack([positions, depths])[present]).astype(int)
    follows_a_point = np.append(False, present[:-1])[present]
    return "".join(
        f"L{x} {y}" if joined else f"M{x} {y}h0"
        for (x, y), joined in zip(points.tolist(), follows_a_point, strict=True)
    )
