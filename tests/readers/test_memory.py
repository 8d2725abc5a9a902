import numpy as np
import pandas as pd
import scipy.sparse
from pydantic import TypeAdapter

from crdask.data.schema import Schema
from crdask.readers import read_frame


def test_a_pair_may_hold_lists_a_sparse_matrix_or_images(read, assert_holds, X, y, images):
    assert_holds(read((X.tolist(), (y * 1.0).tolist())).train, X, y)
    assert_holds(read((scipy.sparse.coo_matrix(X), np.eye(3)[y])).train, X, y)
    assert_holds(read((images, y)).train, images.reshape(30, -1), y)


def test_data_frames_are_matched_by_name_and_lose_their_ids(read, unlabelled, assert_holds, X, y):
    frame = pd.DataFrame(X, columns=list("abcd"), index=[f"s{at}" for at in range(30)])
    data = read((frame.assign(id=range(30)), pd.Series(y)), (frame[list("dcba")], y))
    assert_holds(data.train, X, y)
    assert_holds(data.test, X, y)
    assert data.train.notes == ("Columns left out as an index or ID: id.",)
    assert unlabelled(frame, data.train.schema).ids[1] == "s1"
    assert_holds(unlabelled(X, data.train.schema), X)


def test_a_pair_that_does_not_fit_is_refused(refusal, X, y):
    assert "X is 4x30 but y has 30 labels" in refusal((X.T, y))
    assert "not an array of real numbers" in refusal(([["a", "b"]], [1]))
    assert "give a path or a pair" in refusal(X)
    assert "no label for sample 2" in refusal((X[:2], pd.Series(["a", None], dtype="string")))


def test_every_column_of_a_frame_is_read_whatever_its_type():
    frame = pd.DataFrame(
        {
            "id": [1, 2, 3],
            "n": pd.array([1, None, 3], "Int64"),
            "ok": pd.array([True, False, None], "boolean"),
            "soil": ["b", None, "a"],
            "grade": pd.Categorical([2, 1, 2]),
        }
    )
    rows, schema = read_frame(frame, None)
    expected = [
        [1, 1, 1, 0, 0, 1, 0, 1],
        [2, np.nan, 0, 1, 0, 0, 1, 0],
        [3, 3, np.nan, 0, 1, 0, 0, 1],
    ]
    np.testing.assert_array_equal(rows, expected)
    assert schema.column_names == tuple(frame)
    stored = TypeAdapter(Schema).validate_json(TypeAdapter(Schema).dump_json(schema))
    new = frame[frame.columns[::-1]].assign(grade=[2.0, 7.0, 2.0])
    np.testing.assert_array_equal(
        read_frame(new, stored)[0][:, -3:], [[1, 0, 1], [0, 0, 0], [0, 0, 1]]
    )


def test_a_frame_is_encoded_as_the_training_file_was(read, X, y):
    frame = pd.DataFrame({"id": range(30), "v": X[:, 0], "soil": ["a", "b"] * 15, "label": y})
    frame.to_csv("a.csv", index=False)
    train = read("a.csv").train
    np.testing.assert_array_equal(read_frame(frame[1:2], train.schema)[0], train.values[1:2])
    np.testing.assert_array_equal(read((frame[["v", "soil"]], y)).train.values, train.values)
