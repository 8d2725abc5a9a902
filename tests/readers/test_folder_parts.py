"""Folders as archives unpack them: parts under longer names, and folders that only wrap others."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from crdask.errors import InputError
from crdask.readers.dataset import read_part, read_unlabelled
from crdask.readers.options import ReadOptions, Request


def fill(*folders):
    """Put two images in each folder."""
    random = np.random.RandomState(0)
    for folder in folders:
        Path(folder).mkdir(parents=True)
        for name in "x.png", "y.png":
            Image.fromarray(random.randint(0, 256, (4, 3), np.uint8)).save(Path(folder, name))


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("leaf_train/leaf_train", "leaf_test/leaf_test"),
        ("leaf_train", "leaf_test"),
        ("Leaf Training Data", "leaf testing"),
        ("train_2019", "test_2020"),
        ("train/train", "test/test"),
        ("train/images", "test/images"),
        ("leaves/v2/training_set/training_set", "leaves/v2/test_set/test_set"),
    ],
)
def test_parts_are_found_under_longer_names_and_wrappers(read, train, test):
    fill(*(f"all/{train}/{name}" for name in "ab"), *(f"all/{test}/{name}" for name in "ab"))
    Path(f"all/{test}/b/y.png").unlink()
    outer = (
        f"all/{part}".rpartition("/")[0] if "/" in part else f"all/{part}" for part in (train, test)
    )
    for data in read("all"), read(*outer):
        assert data.train.labels.tolist() == [*"aabb"]
        assert data.test.labels.tolist() == [*"aab"]
    new = read_unlabelled("all", ReadOptions(), data.train.schema, ("a", "b"))
    assert (new.labels.tolist(), new.ids[0]) == ([*"aab"], "a/x.png")


def test_folders_with_no_labels_are_skipped_and_named(read):
    fill("all/seg_train/seg_train/a", "all/seg_train/seg_train/b")
    fill("all/seg_test/seg_test", "all/seg_pred/seg_pred")
    data = read("all")
    assert data.test is None
    assert sum(note.startswith("Skipped all/seg_") for note in data.train.notes) == 2


@pytest.mark.parametrize(
    "classes",
    [
        ["freight_train", "test_tube"],
        ["bullet_train", "freight_train"],
        ["bus", "train"],
        ["gene_TR", "gene_TS"],
    ],
)
def test_classes_are_not_taken_for_parts(read, classes):
    fill(*(f"all/{name}" for name in classes))
    assert read("all").train.labels.tolist() == np.repeat(classes, 2).tolist()


def test_one_class_with_subfolders_is_not_unwrapped(read):
    fill("all/all/ann", "all/all/bo", "new/cy/monday", "new/cy/friday", "cy/cy/monday")
    data = read("all", "new")
    assert (set(data.train.labels), set(data.test.labels)) == ({"ann", "bo"}, {"cy"})
    adding = Request(ReadOptions(), "train", data.train.schema)
    assert set(read_part("new", adding).labels) == {"cy"}
    with pytest.raises(InputError, match="cy/cy could be a class, or hold the classes"):
        read_part("cy", adding)
    Path("cy").rename("more")
    assert set(read_part("more", adding).labels) == {"cy"}
    assert set(read_part("all/all", adding).labels) == {"ann", "bo"}
