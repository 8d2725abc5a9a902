"""What `View.fit` promises, for every view that needs no download."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from math import prod

import numpy as np
import pytest

from crdask.data.sample_set import SampleSet
from crdask.data.scenes import Scene
from crdask.data.schema import Schema
from crdask.views.registry import auto_views, parse_views

SHAPES = [(8, 8), (1, 9), (2, 2, 3), (21, 34, 3), (12, 12, 5), (90, 130, 3)]
LAYOUTS = [Schema(prod(shape), image_shape=shape) for shape in SHAPES]
LAYOUTS += [Schema(6), Schema(4, scene=Scene(9, 7))]
CASES = [
    pytest.param(named.view, schema, id=f"{named.spelling}-{schema.image_shape}")
    for schema in LAYOUTS
    for named in auto_views(schema)
    if named.spelling != "raw"
]
CASES += [
    pytest.param(named.view, LAYOUTS[0], id=named.spelling)
    for named in parse_views(["thumbnail:components=500", "patches:grid=1,components=20"])
]
IMAGE_VIEWS = ["hog", "patches"]


def samples(schema, count=12):
    random = np.random.RandomState(0)
    if schema.scene is None:
        return SampleSet.bare(random.randint(256, size=(count, schema.n_features)).astype(np.uint8))
    cube = random.rand(9, 7, 4)
    places = random.randint((9, 7), size=(count, 2))
    return SampleSet.bare(cube[tuple(places.T)], places, cube)


def taken(batch, rows):
    places = None if batch.positions is None else batch.positions[rows]
    return SampleSet.bare(batch.values[rows], places, batch.cube)


def fitted(view, values, schema):
    return view.fit(values if view.learns else values[:0], schema, np.random.RandomState(1))


@pytest.mark.parametrize(("view", "schema"), CASES)
def test_a_sample_has_the_same_features_in_any_batch_thread_or_fit(view, schema):
    batch = samples(schema)
    kept = batch.values.copy()
    whole = fitted(view, batch.values, schema)(batch)
    assert view.unsupported_reason(schema) is None
    assert not (view.learns and view.stored)
    assert (whole.shape, whole.dtype) == ((12, view.n_features(schema)), np.float32)
    assert len(np.unique(whole, axis=0)) > 1 and np.isfinite(whole).all()

    again = pickle.loads(pickle.dumps(fitted(view, batch.values, schema)))
    parts = [[7], [11, 0, 3], [], list(range(11, -1, -1))]
    with ThreadPoolExecutor(4) as threads:
        found = threads.map(lambda rows: again(taken(batch, rows)), parts)
    for rows, features in zip(parts, found, strict=True):
        np.testing.assert_array_equal(features, whole[rows])
    np.testing.assert_array_equal(batch.values, kept)


@pytest.mark.parametrize("spelling", IMAGE_VIEWS)
@pytest.mark.parametrize(
    "stored",
    [
        lambda values: values.astype(np.uint16) * 16 + 1000,
        lambda values: (values - 128.0).astype(np.int8),
        lambda values: values.astype(">f4") / 127.5 - 1,
        lambda values: values * 1e-60,
    ],
)
def test_an_images_features_do_not_depend_on_its_type_or_range(spelling, stored):
    schema, view = LAYOUTS[3], parse_views(spelling)[0].view
    values = samples(schema).values
    expected = fitted(view, values, schema)(SampleSet.bare(values))
    found = fitted(view, stored(values), schema)(SampleSet.bare(stored(values)))
    np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("spelling", IMAGE_VIEWS)
def test_blank_images_and_missing_pixels_give_finite_features(spelling):
    schema, view = LAYOUTS[0], parse_views(spelling)[0].view
    values = samples(schema).values.astype(float)
    values[0], values[1], values[2, ::3] = 7, np.nan, np.nan
    for training in (values, values[:2]):
        assert np.isfinite(fitted(view, training, schema)(SampleSet.bare(values))).all()
