"""The true labels of samples that need none."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.io import savemat

from crdask.data.scenes import Scene
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.readers.options import ReadOptions
from crdask.readers.true_labels import read_with_truth

DIGITS, PEOPLE = ("0", "1", "2"), ("ann", "bo", "NA")
FLAT, FACES = Schema(4), Schema(30, image_shape=(6, 5))


@pytest.fixture
def truth(unlabelled):
    """Also holds that the samples are those which are read with no thought of labels."""

    def truth(source, schema=FLAT, classes=DIGITS, trained_pattern=None, **options):
        found = read_with_truth(source, ReadOptions(**options), schema, classes, trained_pattern)
        np.testing.assert_array_equal(found.values[:], unlabelled(source, schema).values[:])
        return None if found.labels is None else found.labels.tolist()

    return truth


def text(values):
    return list(map(str, values))


@pytest.fixture
def folder(images):
    def folder(*paths):
        for path, image in zip(paths, images, strict=False):
            Path("new", path).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(Path("new", path))
        return "new"

    return folder


@pytest.fixture
def table(read, X, y):
    """A training table's layout, and the table."""
    frame = pd.DataFrame(X, columns=list("abcd")).assign(who=np.array(["ann", "bo", "cy"])[y])
    frame.to_csv("train.csv", index=False)
    return read("train.csv").train.schema, frame


def test_subfolders_are_labels_if_one_is_a_class(truth, folder):
    new = folder("Ann/1.png", "bo/left/1.png", "loose.png", "todo/1.png", "zed/1.png")
    assert truth(new, FACES, PEOPLE) == ["ann", "bo", "", "todo", "zed"]
    assert truth(new, FACES, PEOPLE, unlabelled="todo") == ["ann", "bo", "", "", "zed"]
    assert truth(new, FACES, PEOPLE, label="none") is None


def test_other_subfolders_are_labels_only_when_asked(truth, folder):
    new = folder("monday/1.png", "tuesday/1.png")
    assert truth(new, FACES, PEOPLE) is None
    assert truth(new, FACES, PEOPLE, label="folder") == ["monday", "tuesday"]


def test_a_pattern_picks_labels_from_the_names_that_it_matches(truth, folder):
    new = folder("day/ann_1.png", "day/scan.png", "day/zed_1.png")
    assert truth(new, FACES, PEOPLE, label_pattern="^([a-z]+)_") == ["ann", "", "zed"]
    assert truth(new, FACES, PEOPLE, trained_pattern="^([a-z]+)_") == ["ann", "", "zed"]
    assert truth(new, FACES, PEOPLE, trained_pattern=r"_(\d)") is None
    with pytest.raises(InputError, match="--label-pattern matches no sample"):
        truth(new, FACES, PEOPLE, label_pattern="^(x)")


def test_a_label_file_is_joined_by_id_and_may_list_only_some(truth, folder):
    new = folder("ann/1.png", "ann/2.png", "ann/3.png")
    Path("some.csv").write_text("file,who,note\n3.png,bo,x\n9.png,ann,x\n1.png,zed,x\n")
    assert truth(new, FACES, PEOPLE, label_file="some.csv", label="who") == ["zed", "", "bo"]
    Path("other.csv").write_text("file,label\nbo/3.png,bo\nbo/9.png,ann\nbo/1.png,bo\n")
    with pytest.raises(InputError, match="has no row for"):
        truth(new, FACES, PEOPLE, label_file="other.csv")


def test_a_label_column_may_have_gaps_and_new_labels(truth, table):
    schema, frame = table
    frame[:6].assign(who=["ann", "", "?", "NA", "zed", "BO "]).to_csv("new.csv", index=False)
    assert truth("new.csv", schema, PEOPLE) == ["ann", "", "", "NA", "zed", "bo"]
    assert truth("new.csv", schema, PEOPLE[:2]) == ["ann", "", "", "", "zed", "bo"]
    assert truth(frame[:2], schema, PEOPLE) == ["ann", "bo"]
    assert truth(frame.assign(who=None), schema, PEOPLE) is None
    assert truth(frame.drop(columns="who"), schema, PEOPLE) is None


def test_a_column_of_another_name_counts_if_named_or_if_it_holds_classes(truth, table):
    schema, frame = table
    assert truth(frame[:2].rename(columns={"who": "label"}), schema, PEOPLE) == ["ann", "bo"]
    other = frame[:2].rename(columns={"who": "checked"}).assign(label="tube 4")
    assert truth(other, schema, PEOPLE) is None
    assert truth(other, schema, PEOPLE, label="checked") == ["ann", "bo"]


def test_a_table_with_no_header_has_its_labels_where_training_had(truth, read, X, y):
    np.savetxt("rows.csv", np.column_stack([y, X]), delimiter=",")
    assert truth("rows.csv", read("rows.csv", label="first").train.schema) == text(y)


def test_a_label_variable_is_found_by_its_name_or_its_values(truth, X, y):
    gaps = np.where(y == 1, np.nan, y + 5)
    savemat("named.mat", {"fea": X.T, "gnd": gaps})
    assert truth("named.mat") == [["5", "", "7"][label] for label in y]
    np.savez("hot.npz", X=X, Y=np.eye(3)[y])
    np.savez("digit.npz", X=X, digit=y, batch=y + 2)
    assert truth("hot.npz") == truth("digit.npz") == text(y)
    assert truth("digit.npz", label="batch") == text(y + 2)


def test_other_variables_are_not_taken_for_labels(truth, X, y):
    np.savez("others.npz", X=X[:3], classes=[0, 1, 2], ids=[1, 1, 2], day=[2, 2, 9])
    np.savez("parts.npz", X_train=X, y_train=y, X_test=X + 1)
    assert truth("others.npz") is truth("parts.npz") is None


def test_a_files_test_part_brings_its_own_labels(truth, X, y):
    np.savez("parts.npz", X_train=X, y_train=y, X_test=X + 1, y_test=y[::-1])
    np.savez("lists.npz", X=X, y=y, train_idx=np.arange(25), test_idx=[29, 27, 25])
    assert truth("parts.npz") == text(y[::-1])
    assert truth("lists.npz") == text(y[[29, 27, 25]])


def test_labels_that_cannot_be_read_stop_nothing_unless_their_file_is_named(truth, X, y):
    np.savez("two.npz", X=X, fine_labels=y, coarse_labels=y // 2)
    found = read_with_truth("two.npz", ReadOptions(), FLAT, DIGITS)
    assert found.labels is None
    assert "choose with --label" in found.notes[-1]
    np.save("blank.npy", y * np.nan)
    found = read_with_truth(X, ReadOptions(label_file="blank.npy"), FLAT, DIGITS)
    assert "no true label in blank.npy" in found.notes[-1]
    np.save("short.npy", y[:7])
    with pytest.raises(InputError, match="a label for each of the 30 samples"):
        truth("two.npz", label_file="short.npy")


def test_labels_come_by_position_from_a_list_or_a_pair(truth, X, y):
    Path("y.txt").write_text("\n".join(["1.0", "", *text(y[2:])]))
    assert truth(X, label_file="y.txt") == ["1", "", *text(y[2:])]
    assert truth((X, y)) == text(y)
    assert truth((X[:3], pd.Series([2, None, 9], dtype="Int64"))) == ["2", "", "9"]
    assert truth((X[:2], pd.Series(["ann", None], dtype="string")), classes=PEOPLE) == ["ann", ""]


def test_idx_images_bring_the_labels_beside_them(truth, images, y, idx_bytes):
    Path("t10k-images-idx3-ubyte").write_bytes(idx_bytes(images))
    assert truth("t10k-images-idx3-ubyte", FACES) is None
    Path("t10k-labels-idx1-ubyte").write_bytes(idx_bytes(y.astype(np.uint8)))
    assert truth("t10k-images-idx3-ubyte", FACES) == text(y)


@pytest.mark.parametrize(
    ("starts", "options", "expected"),
    [
        (["+1", "", "7"], {}, ["1", "", "7"]),
        (["", "", ""], {}, None),
        (["0", "0", "0"], {}, None),
        (["0", "0", "0"], {"label": "first"}, ["0", "0", "0"]),
    ],
)
def test_libsvm_labels_count_unless_they_are_placeholders(truth, starts, options, expected):
    Path("new.t").write_text("".join(f"{start} 1:2 4:1\n" for start in starts))
    assert truth("new.t", Schema(4, first_index=1), **options) == expected


def test_a_scenes_map_labels_some_of_its_pixels(truth):
    cube, schema = np.random.RandomState(0).rand(2, 3, 4), Schema(4, scene=Scene(9, 9))
    marks = np.array([[0, 1, 2], [9, 0, 1]])
    np.save("map.npy", marks)
    savemat("both.mat", {"cube": cube, "gt": marks})
    for source, options in (
        (cube, {"label_file": "map.npy"}),
        ("both.mat", {}),
        ((cube, marks), {}),
    ):
        assert truth(source, schema, ("1", "2"), **options) == ["", "1", "2", "9", "", "1"]
    assert truth("both.mat", schema) == text(marks.ravel())
    with pytest.raises(InputError, match="give a 2x2 map"):
        truth(cube[:, :2], schema, label_file="map.npy")
