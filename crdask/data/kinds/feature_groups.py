"""Dividing the samples' features into the named groups whose importance is measured."""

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
MIN_BANDS = 30  # a table's shorter run of columns is taken one by one
MIN_NEIGHBOUR_CORRELATION = (
    0.8  # the median correlation of adjacent columns that a spectrum has at least
)
GRID = (4, 8)  # the fewest and the most regions along an image's side
REGION_SIDE = 4  # pixels, as far as the grid allows
MAX_COLUMNS = 2000  # a wider table is screened,
SCREENED_COLUMNS = 500  # and only so many of its columns are measured one by one
SCREENED_DENSE_COLUMNS = 100  # or so many if it is dense, where each costs a pass over all the rest

_NUMBER = re.compile(r"(?:^-)?\d+(?:[.,]\d+)?(?:e[+-]\d+)?")


@dataclass(frozen=True)
class FeatureGroup:
    """Features that are disturbed together. Groups of one name and kind are the same in any split.

    Attributes
    ----------
    name
        What tables and figures call the group.
    kind
        What the group is. `rest` holds the columns of a wide table that are not measured one by
        one.
    features : (n_members,)
        The features' indices.
    whole
        The range of all the features of the spectrum or the image that the group is part of.
    box
        A region's first and last line and its first and last column, from 1.
    """

    name: str
    kind: Literal["column", "bands", "region", "rest"]
    features: Ints = field(compare=False)
    whole: range | None = None
    box: tuple[int, int, int, int] | None = None


def table_groups(schema: Schema, training: SampleSet, used: Ints | None) -> list[FeatureGroup]:
    """Return a group for each column of a table, and for each range of a spectrum's columns.

    Parameters
    ----------
    schema
        Names the columns.
    training
        Some labelled samples, which show where a spectrum is, and screen a wide table's columns.
    used
        If the samples are sparse, the columns in which any has a value.
    """
    if schema.bands and schema.bands.wavelengths and used is None:
        return band_groups(schema)
    if used is not None:
        ratios = _correlation_ratios(training, used)
        kept, rest = _screen_columns(ratios, used[:, None], SCREENED_COLUMNS)
        return [_column(schema, index) for index in used[kept].tolist()] + rest
    groups = list(_columns_and_bands(schema, training.values))
    bands = [group for group in groups if group.kind == "bands"]
    columns = [group for group in groups if group.kind == "column"]
    feature_ratios = _correlation_ratios(training, np.arange(schema.n_features))
    column_ratios = np.array([feature_ratios[column.features].max() for column in columns])
    most = min(SCREENED_COLUMNS, SCREENED_DENSE_COLUMNS)
    kept, rest = _screen_columns(column_ratios, [column.features for column in columns], most)
    return bands + [columns[index] for index in kept] + rest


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
    """Return a group for each of `count` features, for samples that are measurements Φy."""
    return [
        FeatureGroup(f"measurement {index + 1}", "column", np.array([index]))
        for index in range(count)
    ]


def axis_of(names: Sequence[str]) -> Floats | None:
    """Return the last number in each of the `names`, such as a wavelength.

    Return None unless every name has a number, and the numbers rise or fall throughout.
    """
    numbers_by_name = [_NUMBER.findall(name) for name in names]
    if not all(numbers_by_name):
        return None
    axis = np.array([float(numbers[-1].replace(",", ".")) for numbers in numbers_by_name])
    is_monotonic = abs(np.sign(np.diff(axis)).sum()) == len(axis) - 1
    return axis if is_monotonic else None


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
    """Yield runs of the `features` of one spectrum, each named by its first and last band."""
    count = min(int(np.clip(len(features) // GROUP_WIDTH, *BAND_GROUPS)), len(features))
    whole = range(features[0], features[-1] + 1)
    for run in np.array_split(np.arange(len(features)), count):
        first, last = names[run[0]], names[run[-1]]
        name = first if first == last else f"{first} to {last}"
        yield FeatureGroup(name, "bands", features[run], whole)


def _column(schema: Schema, feature: int) -> FeatureGroup:
    """Return the group of one feature. A LIBSVM file's features are named by its indices."""
    if schema.feature_names:
        name = schema.feature_names[feature]
    elif schema.first_index is None:
        name = f"column {feature + 1}"
    else:
        name = f"index {feature + schema.first_index}"
    return FeatureGroup(name, "column", np.array([feature]))


def _columns(schema: Schema) -> Iterator[FeatureGroup]:
    """Yield a group for each of a table's columns. A column of categories has several features."""
    start = 0
    for spec in schema.inputs:
        features = np.arange(start, start + len(spec.feature_names))
        start += len(features)
        if not len(features):
            continue
        if schema.columns:
            yield FeatureGroup(spec.name, "column", features)
        else:
            yield _column(schema, features[0])


def _columns_and_bands(schema: Schema, samples: Array) -> Iterator[FeatureGroup]:
    """Yield a table's columns, with any spectrum among them taken in runs of bands.

    A spectrum is a run of columns whose names differ only in a number.
    """

    def pattern(column: FeatureGroup) -> object:
        return _NUMBER.sub("0", column.name) if len(column.features) == 1 else column

    for _, alike in groupby(_columns(schema), pattern):
        run = list(alike)
        names = [column.name for column in run]
        features = np.concatenate([column.features for column in run])
        if len(run) >= MIN_BANDS and (_is_even_axis(names) or _is_smooth(samples[:, features])):
            yield from _band_groups(features, names)
        else:
            yield from run


def _is_even_axis(names: Sequence[str]) -> bool:
    """Return whether the names step evenly, as wavelengths do, and do more than count columns."""
    axis = axis_of(names)
    if axis is None:
        return False
    steps = np.abs(np.diff(axis))
    only_counts = np.median(steps) == 1 and axis.min() < 100
    return bool(not only_counts and np.quantile(steps, 0.9) <= 1.5 * np.quantile(steps, 0.1))


def _is_smooth(samples: Array) -> bool:
    """Return whether neighbouring columns are alike, and far more so than those that lie apart."""
    means = column_means(samples)
    centred = with_gaps_filled(samples, means) - means
    unit_columns = safe_divide(centred, np.linalg.norm(centred, axis=0))

    def median_correlation(lag: int) -> float:
        return float(np.median((unit_columns[:, lag:] * unit_columns[:, :-lag]).sum(axis=0)))

    near = median_correlation(1)
    far = median_correlation(len(means) // 3)
    return bool(near >= MIN_NEIGHBOUR_CORRELATION and 1 - near < (1 - far) / 2)


def _screen_columns(
    ratios: Floats, features: Sequence[Ints] | Ints, most: int
) -> tuple[Ints, list[FeatureGroup]]:
    """Return the indices of the columns to measure one by one, and a group of any others.

    If there are too many columns, the `most` with the highest correlation `ratios` are measured.
    """
    if len(ratios) <= MAX_COLUMNS:
        return np.arange(len(ratios)), []
    ranking = np.argsort(-ratios, kind="stable")
    kept = np.sort(ranking[:most])
    others = np.sort(ranking[most:])
    rest = np.concatenate([features[index] for index in others])
    return kept, [FeatureGroup(f"the other {len(others):,} columns", "rest", rest)]


def _correlation_ratios(training: SampleSet, features: Ints) -> Floats:
    """Return, for each of these features, the share of its variance that lies between classes."""
    samples = training.values[:, features].astype(float)
    labels = training.labels
    assert labels is not None
    means = column_means(samples)
    between = sum(
        np.mean(labels == label) * (column_means(samples[labels == label]) - means) ** 2
        for label in np.unique(labels)
    )
    return safe_divide(between, column_means(samples * samples) - means**2)
