"""A sample and its training samples as pictures, as spectra, or as rows of a table."""

import io
import re
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from matplotlib.ticker import MaxNLocator
from PIL import Image

from crdask.arrays import Array, Floats, Ints, evenly_spaced, safe_divide
from crdask.data.missing_values import column_means
from crdask.data.schema import Schema
from crdask.data.sparse import is_sparse, stacked, used_columns
from crdask.pipeline.predict.explanation_page import Case, Sample, Shown

LONGEST_SIDE = 160
EXACT_SIDE = 64  # up to which a picture is lossless, and its pixels are drawn as squares
DARK = 32  # images that are nowhere brighter than this are not taken for bytes
MOST_COLUMNS = 24
MOST_POINTS = 400
SIDE = 1000  # of a plot, in its own units
SMOOTH = 0.9  # the median correlation of a spectrum's neighbouring bands is above this


@dataclass(frozen=True)
class Pictures:
    """`new` and `trained` are the values that are drawn black and white, for each kind of image."""

    kind: ClassVar[str] = "pictures"

    shape: tuple[int, ...]
    new: tuple[float, float]
    trained: tuple[float, float]

    @property
    def exact(self) -> bool:
        return max(self.shape[:2]) <= EXACT_SIDE

    def __call__(self, sample: Sample, new: bool = False) -> str:
        """As a data URL. Bands that are no colours are averaged."""
        black, white = self.new if new else self.trained
        pixels = np.nan_to_num(np.asarray(sample.values, float), nan=black)
        if pixels.max() <= 1 and white > DARK:  # from 0 to 1, among bytes
            black, white = 0, 1
        pixels = pixels.reshape(*self.shape[:2], -1)
        pixels = pixels if pixels.shape[2] == 3 else pixels.mean(axis=2)
        levels = np.rint(255 * (pixels - black) / (white - black or 1)).clip(0, 255)
        image, form = Image.fromarray(levels.astype(np.uint8)), "png" if self.exact else "jpeg"
        image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        image.save(file := io.BytesIO(), form, quality=80)
        return f"data:image/{form};base64,{b64encode(file.getvalue()).decode()}"


@dataclass(frozen=True)
class Panel:
    """`paths` are in SVG's notation: the sample's, and then its training samples'.

    levels : the marks on the upright axis, each a value and its depth from 0 to 1.
    """

    paths: list[str]
    levels: list[tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Plot:
    """`values` is (n_columns, n_paths) for a table, whose every drawn column is in `names`."""

    panels: list[Panel]
    names: list[str]
    values: Floats | None = None


@dataclass(frozen=True)
class Spectra:
    kind: ClassVar[str] = "spectra"

    schema: Schema

    def __call__(self, case: Case) -> Plot:
        rows, width = np.asarray(_rows(case), float), self.schema.n_features
        marked = np.linspace(0, width - 1, 5).round().astype(int)
        panels = [_spectra_panel(each) for each in (rows, rows - rows[0])]
        return Plot(panels, _names(self.schema, marked))


@dataclass(frozen=True, eq=False)
class RowPlots:
    """Columns in standard deviations from the training mean or, if they are sparse, as they are."""

    kind: ClassVar[str] = "rows"

    schema: Schema
    standard: tuple[Floats, Floats] | None

    @property
    def all_columns(self) -> bool:
        return self.standard is not None and self.schema.n_features <= MOST_COLUMNS

    def __call__(self, case: Case) -> Plot:
        rows = _rows(case)
        if self.standard is None:
            columns = used_columns(rows) if rows.nnz else np.zeros(1, dtype=int)
            heights = values = rows[:, columns].toarray().astype(float)
        else:
            columns, values = np.arange(rows.shape[1]), np.asarray(rows, float)
            heights = (values - self.standard[0]) / self.standard[1]
        kept = _standing_out(heights, [each.weight or 0 for each in case.carriers])
        places = (np.arange(len(kept)) + 0.5) / len(kept)
        names = _names(self.schema, columns[kept])
        return Plot([_panel(places, heights[:, kept])], names, values[:, kept].T)


def drawing_for(shown: Shown) -> Pictures | Spectra | RowPlots:
    schema, typical = shown.schema, shown.typical
    if schema.image_shape:
        new = _extent([case.sample.values for case in shown.cases], schema)
        return Pictures(schema.image_shape, new, _extent([typical], schema))
    if is_sparse(typical):
        return RowPlots(schema, None)
    centre = column_means(typical)
    centred = np.nan_to_num(typical - centre)
    spread = np.sqrt((centred**2).mean(axis=0))
    if _is_spectrum(schema, safe_divide(centred, spread)):
        return Spectra(schema)
    return RowPlots(schema, (centre, np.where(spread > 1e-9 * np.abs(centre), spread, 1)))


def _is_spectrum(schema: Schema, standard: Floats) -> bool:
    """A scene's bands, or many columns that are wavelengths or that follow their neighbours."""
    if schema.scene or schema.n_features <= MOST_COLUMNS:
        return bool(schema.scene)
    names = schema.column_names or ("",)
    is_axis = all(re.fullmatch(r"X?[\d.]+ ?(nm|[uµ]m|cm-1|ppm|Hz)?", name) for name in names)
    is_axis = is_axis and names[0] not in ("0", "1", "X0", "X1")  # those count a frame's columns
    return is_axis or bool(np.median((standard[:, 1:] * standard[:, :-1]).mean(axis=0)) > SMOOTH)


def _extent(parts: Sequence[Array], schema: Schema) -> tuple[float, float]:
    """Bytes keep their own scale, so that a dark photograph looks dark."""
    values = np.concatenate([np.append(p.data, 0) if is_sparse(p) else p.ravel() for p in parts])
    least, most = float(np.nanmin(values)), float(np.nanmax(values))
    return (
        (0, 255)
        if schema.pixel_type == "uint8" and least >= 0 and DARK < most <= 255
        else (least, most)
    )


def _rows(case: Case) -> Any:
    """Dense or sparse: the sample's, and then its training samples'."""
    return stacked([each.values for each in (case.sample, *case.training)])


def _standing_out(heights: Floats, weights: list[float]) -> Ints:
    """In order, the columns in which the first row and the weighted next ones are furthest out."""
    sizes = np.abs(np.nan_to_num(heights))[: len(weights) + 1]
    size = np.array([sum(weights) or 1, *weights]) @ sizes
    return np.sort(np.argsort(-size, kind="stable")[:MOST_COLUMNS])


def _names(schema: Schema, columns: Ints) -> list[str]:
    """Unnamed columns are counted as in a LIBSVM file, or else from 1."""
    first = 1 if schema.first_index is None else schema.first_index
    names = schema.feature_names
    return [names[at] if names else str(at + first) for at in columns.tolist()]


def _spectra_panel(rows: Floats) -> Panel:
    """A long spectrum keeps each stretch's least and greatest, so that no peak is lost."""
    places = np.linspace(0, 1, width := rows.shape[1])
    if width <= MOST_POINTS:
        return _panel(places, rows)
    starts = evenly_spaced(width, MOST_POINTS // 2)
    ends = [extreme.reduceat(rows, starts, axis=1) for extreme in (np.fmin, np.fmax)]
    return _panel(places[starts].repeat(2), np.dstack(ends).reshape(len(rows), -1))


def _panel(places: Floats, rows: Floats) -> Panel:
    """A path breaks at a missing value."""
    least, most = float(np.nanmin(rows)), float(np.nanmax(rows))
    margin = 0.05 * (most - least) or 1
    top, span = most + margin, most - least + 2 * margin
    ticks = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(least, most + margin / 100)
    levels = [(tick + 0.0, (top - tick) / span) for tick in np.asarray(ticks).tolist()]

    def path(depths: Floats) -> str:
        there = ~np.isnan(depths)
        points = np.rint(SIDE * np.column_stack([places, depths])[there]).astype(int).tolist()
        joined = np.append(False, there[:-1])[there]
        steps = zip(points, joined, strict=True)
        return "".join(f"L{x} {y}" if on else f"M{x} {y}h0" for (x, y), on in steps)

    return Panel(
        list(map(path, (top - rows) / span)), [each for each in levels if 0 <= each[1] <= 1]
    )
