import numpy as np
import pandas as pd
import scipy.sparse


def test_a_pair_may_hold_lists_a_sparse_matrix_or_images(read, assert_holds, X, y, images):
    assert_holds(read((X.tolist(), (y * 1.0).tolist())).train, X, y)
    assert_holds(read((scipy.sparse.coo_matrix(X), np.eye(3)[y])).train, X, y)
    assert_holds(read((images, y)).train, images.reshape(30, -1), y)


def test_data_frames_are_matched_by_name_and_lose_their_ids(read, unlabelled, assert_holds, X, y):
    frame = pd.DataFrame(X, columns=list("abcd"), index=[f"s{at}" for at in range(30)])
    data = read((frame.assign(id=range(30)), pd.Series(y)), (frame[list("dcba")], y))
    assert_holds(data.train, X, y)
    assert_holds(data.test, X, y)
    assert data.train.notes == ("Left out as an index or ID: id.",)
    assert unlabelled(frame, data.train.layout).ids[1] == "s1"
    assert_holds(unlabelled(X, data.train.layout), X)


def test_a_pair_that_does_not_fit_is_refused(refusal, X, y):
    assert "X is 4x30 but y has 30 labels" in refusal((X.T, y))
    assert "not an array of real numbers" in refusal(([["a", "b"]], [1]))
    assert "give a path or a pair" in refusal(X)
    assert "no label for sample 2" in refusal((X[:2], pd.Series(["a", None], dtype="string")))
