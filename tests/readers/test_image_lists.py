"""Tables that list images by their paths."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from crdask.readers.added_samples import read_added
from crdask.readers.options import ReadOptions
from crdask.readers.true_labels import read_with_truth

PATHS = np.array([f"images/{at}.png" for at in range(30)])
NAMES = np.array(["ash", "oak", "elm"] * 10)
SIZES = {"Width": np.arange(30) % 7 + 30, "Roi.X1": np.arange(30) % 4}


@pytest.fixture(autouse=True)
def pixels(images, _in_a_folder_of_its_own):
    Path("data/images").mkdir(parents=True)
    for path, image in zip(PATHS, images, strict=True):
        Image.fromarray(image).save(f"data/{path}")
    return images.reshape(30, -1)


def listed(path="data/a.csv", **columns):
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


@pytest.mark.parametrize(
    "columns",
    [
        SIZES | {"label": NAMES, "Path": PATHS},
        {"photo": PATHS, "species": NAMES},
        {"file": np.char.replace(PATHS, "images/", ""), "label": NAMES, "site": ["n", "s"] * 15},
        {"file": np.char.replace(PATHS, "/", "\\")} | {n: 1 * (n == NAMES) for n in NAMES[:3]},
    ],
    ids=["sizes", "unknown names", "in a folder beside it", "a column for each class"],
)
def test_the_images_are_the_samples(read, assert_holds, pixels, columns):
    data = read(listed(**columns), "data/a.csv")
    assert data.train.schema.image_shape == (6, 5)
    assert_holds(data.train, pixels, NAMES)
    assert_holds(data.test, pixels, NAMES)


def test_its_other_columns_give_parts_and_subjects(read, assert_holds, pixels):
    subjects, split = np.arange(30) % 15, np.where(np.arange(30) % 15 < 9, "train", "test")
    path = listed(file=PATHS, label=NAMES, split=split, patient=subjects)
    for flags in {}, {"group": "patient"}:
        data = read(path, **flags)
        for part in "train", "test":
            assert_holds(getattr(data, part), pixels[split == part], NAMES[split == part])
            assert getattr(data, part).subjects.tolist() == list(map(str, subjects[split == part]))
    assert len(read(path, exclude="1?.png", unlabelled="elm", group="none").train.labels) == 8


def test_numbers_beside_the_paths_need_a_flag(read, refusal, assert_holds, pixels, X):
    path = listed(file=PATHS, mass=X[:, 0], label=NAMES)
    assert all(flag in refusal(path) for flag in ("--features file", "--id file"))
    assert_holds(read(path, features="file").train, pixels, NAMES)
    assert_holds(read(path, id="file").train, X[:, :1], NAMES)


def test_features_that_were_taken_from_images_stay_the_samples(read, assert_holds, X):
    features = np.hstack([X, X**2])
    path = listed(file=PATHS, **dict(zip("abcdefgi", features.T, strict=True)), label=NAMES)
    assert_holds(read(path).train, features, NAMES)
    elsewhere = listed(file=np.char.add("gone/", PATHS), mass=X[:, 0], label=NAMES)
    assert_holds(read(elsewhere).train, X[:, :1], NAMES)


def test_images_that_are_elsewhere_are_refused_with_a_way_on(read, refusal, assert_holds, pixels):
    path = listed("a.csv", **SIZES, label=NAMES, file=PATHS)
    assert "--label-file" in refusal(path)
    assert_holds(read("data/images", label_file=path).train, pixels, NAMES)


def test_a_list_is_predicted_and_added_as_the_model_was_trained(read, assert_holds, pixels):
    old = read(listed(file=PATHS, label=NAMES)).train
    classes, options = ("ash", "elm", "oak"), ReadOptions()
    for columns in {}, {"kind": NAMES}:
        new = read_with_truth(listed(**SIZES, file=PATHS, **columns), options, old.schema, classes)
        assert_holds(new, pixels, columns.get("kind"))
        assert (new.ids.tolist(), new.labels is None) == (PATHS.tolist(), not columns)
    blank = np.full(30, "")
    added = read_added("data/a.csv", options, old.schema, old.labels, old.ids, blank)
    assert_holds(added, pixels, NAMES)

    of_sizes = read("data/a.csv", id="file", label="kind").train
    assert_holds(read_with_truth("data/a.csv", options, of_sizes.schema, classes), of_sizes.values)
