import json
import subprocess
import sys

import numpy as np
import pytest

from crdask.data.sample_set import SampleSet
from crdask.data.scenes import Scene
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.views.registry import RAW, VIEWS, auto_views, parse_views, restored_view


def test_several_values_make_several_views():
    views = parse_views(["window:size=3,9", "raw"])
    assert [(each.spelling, each.view.radius) for each in views] == [
        ("window:size=3", 1),
        ("window:size=9", 4),
        ("raw", 0),
    ]
    assert views[2] == RAW


def test_a_default_that_is_spelt_out_is_the_same_view():
    plain, spelt, other = parse_views(["window", "window:size=7,9"])
    assert plain.identity == spelt.identity != other.identity


def test_raw_rounds_nothing():
    values = np.array([[1 + 1e-12, 2]])
    np.testing.assert_array_equal(
        RAW.view.fit(values[:0], Schema(2), None)(SampleSet.bare(values)), values
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hogs", "did you mean 'hog'"),
        ("hog:bin=9", "view hog:bin=9: unknown option 'bin'; did you mean 'bins'"),
        ("hog:bins", "give bins a value"),
        ("ranks:a=1", "it has no options"),
        ("auto:size=3", "auto has no options"),
        ("window:size=4", "must be odd"),
        ("patches:filters=1000000", "filters must be at most 2,048"),
        ("no_such_module:Class", "cannot be loaded: ModuleNotFoundError"),
        ("sklearn.decomposition:PCA:rank=2", "cannot be loaded: TypeError"),
        ("sklearn.svm:SVC", r"needs fit\(samples\) and transform"),
        ("sklearn.feature_selection:SelectFdr", "learns from labels"),
    ],
)
def test_a_bad_spelling_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        parse_views(text)


@pytest.mark.parametrize(("text", "message"), [("hog", "--image-shape"), ("window", "a scene")])
def test_a_view_objects_to_samples_of_another_kind(text, message):
    assert message in parse_views(text)[0].view.unsupported_reason(Schema(64))


@pytest.mark.parametrize(
    ("schema", "names"),
    [
        (Schema(30), {"raw", "ranks"}),
        (Schema(200, scene=Scene(145, 145)), {"raw", "window"}),
        (Schema(28 * 28, image_shape=(28, 28)), {"raw", "hog", "patches", "orientations"}),
        (
            Schema(224 * 224 * 3, image_shape=(224, 224, 3)),
            {"thumbnail", "hog", "patches", "orientations"},
        ),
    ],
)
def test_auto_suits_the_samples_and_is_never_very_wide(schema, names):
    views = [each.view for each in auto_views(schema)]
    assert {view.name for view in views} == names
    assert max(view.n_features(schema) for view in views) < 10_000


def test_auto_narrows_the_views_of_many_images_and_no_others():
    images, table = Schema(64 * 64 * 3, image_shape=(64, 64, 3)), Schema(30)
    assert max(each.view.n_features(images) for each in auto_views(images, 4001)) == 256
    assert auto_views(images, 4000) == auto_views(images)
    assert auto_views(table, 10**6) == auto_views(table)


@pytest.mark.parametrize("name", sorted(VIEWS.keys() - {"encoder"}))
def test_a_stored_view_is_restored_unless_its_revision_has_changed(name):
    (named,) = parse_views(name)
    identity = json.loads(named.identity)
    assert restored_view(name, identity, []) == named
    with pytest.raises(InputError, match="has changed"):
        restored_view(name, identity | {"revision": 0}, [])


def test_the_registry_imports_nothing_heavy():
    heavy = "{'torch', 'transformers', 'numba', 'sklearn'}"
    code = f"import sys, crdask.views.registry; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
