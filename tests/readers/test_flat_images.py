"""Images that MATLAB flattened, down their columns."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

import crdask
from crdask.errors import InputError

MATLAB = {"image_shape": "6x5", "image_order": "columns"}


def flattened(images):
    """As MATLAB's `image(:)'`."""
    return np.array([image.ravel(order="F") for image in images])


@pytest.mark.parametrize("path", ["a.mat", "a.npy", "a.csv", "a.svm"])
def test_flat_rows_of_any_format_are_turned_upright(read, assert_holds, images, y, path):
    flat, flags = flattened(images), {}
    if path == "a.mat":
        savemat(path, {"fea": flat, "gnd": y})
    elif path == "a.npy":
        np.save(path, flat)
        np.save("y.npy", y)
        flags = {"label_file": "y.npy", "test_label_file": "y.npy", "orientation": "rows"}
    elif path == "a.csv":
        pd.DataFrame(flat).add_prefix("p").assign(label=y).to_csv(path, index=False)
    else:
        dump_svmlight_file(flat.astype(float), y, path)
    data = read(path, path, **{"orientation": "rows"} | MATLAB | flags)
    for part in data.train, data.test:
        assert_holds(part, images.reshape(30, -1))
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(data.train.values))[3:4], data.test.values[3:4]
    )
    if path == "a.csv":
        assert data.train.schema.feature_names[:2] == ("p0", "p6")


def test_colour_planes_follow_each_other_as_in_matlab(read, assert_holds, images, y):
    colour = np.stack([images, images // 2, images // 3], axis=-1)
    train = read((flattened(colour), y), image_shape="6x5x3", image_order="columns").train
    assert_holds(train, colour.reshape(30, -1))


def test_new_flat_rows_take_the_recorded_order_and_images_keep_theirs(
    read, unlabelled, assert_holds, images, y
):
    schema, upright = read((flattened(images), y), **MATLAB).train.schema, images.reshape(30, -1)
    assert_holds(unlabelled(flattened(images), schema), upright)
    assert_holds(unlabelled(images, schema), upright)
    assert_holds(unlabelled(upright, schema, image_order="rows"), upright)
    of_stack = read((images, y)).train.schema
    assert_holds(unlabelled(flattened(images), of_stack, image_order="columns"), upright)


def test_the_order_needs_a_shape(refusal, images, y):
    assert "--image-shape" in refusal((flattened(images), y), image_order="columns")


def test_a_model_remembers_the_order(images, y):
    images = images // 4
    images[np.arange(30), y] += 190
    flat = flattened(images)
    crdask.sweep(train=(flat, y), candidate="ridge", out="run", report=False, quiet=True, **MATLAB)
    crdask.export("run", out="model")
    model = crdask.load_model("model")
    np.testing.assert_array_equal(model.predict(flat), y)
    np.testing.assert_allclose(model.predict_proba(flat), model.predict_proba(images))
    with pytest.raises(InputError, match="has all of these samples already"):
        crdask.update("model", add=(flat, y), out="updated")
