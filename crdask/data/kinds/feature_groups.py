"""Cutting the samples' features into the named parts whose importance is measured."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise, product
from typing import Literal

import numpy as np

from crdask.arrays import Array, Floats, Ints, safe_divide
from crdask.data.missing_values import column_means, with_gaps_filled
from crdask.data.sample_set import SampleSet
from crdask.data.scenes import Bands
from crdask.data.schema import Schema

BAND_GROUPS = (20, 50)  # the fewest and the most in a spectrum
GROUP_WIDTH = 10  # bands, as far as those allow
FEWEST_BANDS = 30  # a table's shorter run of columns is taken one by one
NEIGHBOURLY = 0.8  # the median correlation of adjacent columns that a spectrum has at least
GRID = (4, 8)  # the fewest and the most regions along an image's side
REGION_SIDE = 4  # pixels, as far as the grid allows
MOST_COLUMNS = 2000
SCREENED_COLUMNS = 500

_NUMBER = re.compile(r"(?:^-)?\d+(?:[.,]\d+)?(?:e[+-]\d+)?")


@dataclass(frozen=True)
class FeatureGroup:
    """Features that are disturbed together. Parts of one name and kind are the same in any split.

    kind : `rest` holds the columns of a wide table that are not measured one by one.
    whole : the features of the spectrum or image that it is part of.
    box : a region's first and last line and its first and last column, from 1.
    """

    name: str
    kind: Literal["column", "bands", "region", "rest"]
    features: Ints = field(compare=False)
    whole: range | None = None
    box: tuple[int, int, int, int] | None = None


def table_groups(schema: Schema, training: SampleSet, used: Ints | None) -> list[FeatureGroup]:
    """Return a table's columns, with the columns of a spectrum taken in runs.

    Parameters
    ----------
    schema
    training
        Some labelled samples, which show where a spectrum is, and screen a wide table's columns.
    used
        If the samples are sparse, the columns in which any has a value.
    """
    if schema.bands and schema.bands.wavelengths and used is None:
        return band_groups(schema)
    if used is not None:
        kept, rest = _screened(_correlation_ratios(training, used), used[:, None])
        return [_column(schema, at) for at in used[kept].tolist()] + rest
    parts = list(_columns_and_bands(schema, training.values))
    columns = [part for part in parts if part.kind == "column"]
    ratios = _correlation_ratios(training, np.arange(schema.n_features))
    features = [column.features for column in columns]
    kept, rest = _screened(np.array([ratios[own].max() for own in features]), features)
    return [part for part in parts if part.kind == "bands"] + [columns[at] for at in kept] + rest


def band_groups(schema: Schema) -> list[FeatureGroup]:
    """Return runs of neighbouring bands, for a `schema` whose features are one spectrum."""
    bands = schema.bands or Bands(schema.n_features)
    titles = [bands.title(position) for position in bands.used]
    return list(_band_groups(np.arange(schema.n_features), titles))


def image_regions(shape: tuple[int, ...]) -> list[FeatureGroup]:
    """Return a grid of regions that covers images of this `shape`."""
    return list(_regions(shape))


def find_spectra(schema: Schema, values: Array) -> list[range]:
    """Return the runs of features that are spectra, judging by the `schema` and dense `values`."""
    if schema.scene or (schema.bands and schema.bands.wavelengths):
        return [range(schema.n_features)]
    groups = _columns_and_bands(schema, values)
    return list(dict.fromkeys(group.whole for group in groups if group.whole is not None))


def measurement_parts(count: int) -> list[FeatureGroup]:
    """For samples that are measurements Φy."""
    return [FeatureGroup(f"measurement {at + 1}", "column", np.array([at])) for at in range(count)]


def axis_of(names: Sequence[str]) -> Floats | None:
    """The last number in each name, such as a wavelength, if they rise or fall throughout."""
    found = [_NUMBER.findall(name) for name in names]
    if not all(found):
        return None
    axis = np.array([float(numbers[-1].replace(",", ".")) for numbers in found])
    return axis if abs(np.sign(np.diff(axis)).sum()) == len(axis) - 1 else None


def _regions(shape: tuple[int, ...]) -> Iterator[FeatureGroup]:
    def edges(side: int) -> Iterator[tuple[int, int]]:
        count = min(int(np.clip(side // REGION_SIDE, *GRID)), side)
        return pairwise(side * step // count for step in range(count + 1))

    features = np.arange(np.prod(shape)).reshape(shape)
    for (top, bottom), (left, right) in product(edges(shape[0]), edges(shape[1])):
        name = f"lines {top + 1}–{bottom}, columns {left + 1}–{right}"
        box = (top + 1, bottom, left + 1, right)
        yield FeatureGroup(
            name, "region", features[top:bottom, left:right].ravel(), range(features.size), box
        )


def _band_groups(features: Ints, names: Sequence[str]) -> Iterator[FeatureGroup]:
    count = min(int(np.clip(len(features) // GROUP_WIDTH, *BAND_GROUPS)), len(features))
    whole = range(features[0], features[-1] + 1)
    for own in np.array_split(np.arange(len(features)), count):
        ends = dict.fromkeys(names[at] for at in own[[0, -1]])
        yield FeatureGroup(" to ".join(ends), "bands", features[own], whole)


def _column(schema: Schema, at: int) -> FeatureGroup:
    """A LIBSVM file's features go by their indices in it."""
    index = schema.first_index
    number = f"column {at + 1}" if index is None else f"index {at + index}"
    return FeatureGroup(
        schema.feature_names[at] if schema.feature_names else number, "column", np.array([at])
    )


def _columns(schema: Schema) -> Iterator[FeatureGroup]:
    start = 0
    for spec in schema.inputs:
        own = np.arange(start, start := start + len(spec.feature_names))
        if len(own):
            yield (
                FeatureGroup(spec.name, "column", own)
                if schema.columns
                else _column(schema, own[0])
            )


def _columns_and_bands(schema: Schema, samples: Array) -> Iterator[FeatureGroup]:
    """A spectrum is a run of columns whose names differ only in a number."""

    def pattern(column: FeatureGroup) -> object:
        return _NUMBER.sub("0", column.name) if len(column.features) == 1 else column

    for _, alike in groupby(_columns(schema), pattern):
        run = list(alike)
        names, features = [c.name for c in run], np.concatenate([c.features for c in run])
        if len(run) >= FEWEST_BANDS and (_is_scale(names) or _is_smooth(samples[:, features])):
            yield from _band_groups(features, names)
        else:
            yield from run


def _is_scale(names: Sequence[str]) -> bool:
    """Whether the names step evenly, as wavelengths do, and do more than count the columns."""
    if (axis := axis_of(names)) is None:
        return False
    steps = np.abs(np.diff(axis))
    counts = np.median(steps) == 1 and axis.min() < 100
    return bool(not counts and np.quantile(steps, 0.9) <= 1.5 * np.quantile(steps, 0.1))


def _is_smooth(samples: Array) -> bool:
    """Whether neighbours are alike, and far more so than columns that lie apart."""
    means = column_means(samples)
    centred = with_gaps_filled(samples, means) - means
    units = safe_divide(centred, np.linalg.norm(centred, axis=0))
    near, far = (
        np.median((units[:, lag:] * units[:, :-lag]).sum(axis=0)) for lag in (1, len(means) // 3)
    )
    return bool(near >= NEIGHBOURLY and 1 - near < (1 - far) / 2)


def _screened(ratios: Floats, features: Sequence[Ints] | Ints) -> tuple[Ints, list[FeatureGroup]]:
    """Of too many columns, the places of those with the highest ratios, and the others as one."""
    if len(ratios) <= MOST_COLUMNS:
        return np.arange(len(ratios)), []
    kept, others = map(np.sort, np.split(np.argsort(-ratios, kind="stable"), [SCREENED_COLUMNS]))
    rest = np.concatenate([features[at] for at in others])
    return kept, [FeatureGroup(f"the other {len(others):,} columns", "rest", rest)]


def _correlation_ratios(training: SampleSet, features: Ints) -> Floats:
    """For each of these features, the share of its variance that lies between the classes."""
    samples, labels = training.values[:, features].astype(float), training.labels
    assert labels is not None
    means = column_means(samples)
    between = sum(
        np.mean(labels == label) * (column_means(samples[labels == label]) - means) ** 2
        for label in np.unique(labels)
    )
    return safe_divide(between, column_means(samples * samples) - means**2)
