"""`components=n` against a singular value decomposition."""

import json

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.views.registry import parse_views, restored_view

LAYOUT = Schema(144, image_shape=(12, 12))
IMAGES = np.random.RandomState(0).standard_normal((200, 144)) * np.geomspace(1, 0.01, 144)


def features(spelling, images=IMAGES):
    view = parse_views(spelling)[0].view
    return view.fit(images, LAYOUT, np.random.RandomState(0))(SampleSet.bare(images))


@pytest.mark.parametrize("view", ["thumbnail:", "patches:grid=1,filters=30,"])
def test_the_features_are_the_leading_components_of_the_view_as_it_would_be_scaled(view):
    whole = features(view).astype(float)
    whole -= whole.mean(axis=0)
    if view.startswith("patches"):
        whole /= whole.std(axis=0) + 0.1 * whole.std(axis=0).mean()
    leading = whole @ np.linalg.svd(whole)[2][:5].T
    np.testing.assert_allclose(pdist(features(f"{view}components=5")), pdist(leading), rtol=1e-3)


@pytest.mark.parametrize("view", ["thumbnail", "hog", "patches"])
def test_missing_pixels_and_blank_sets_give_finite_features(view):
    images = IMAGES[:9].copy()
    images[:, 0], images[1, ::3] = np.nan, np.nan
    for each in (images, np.zeros((2, 144))):
        assert np.isfinite(features(f"{view}:components=20", each)).all()


def test_the_number_of_components_is_stored_only_if_it_is_given():
    plain, narrow = parse_views(["hog", "hog:components=9"])
    assert "components" not in plain.identity
    assert restored_view(narrow.spelling, json.loads(narrow.identity), []) == narrow
