from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file


@pytest.mark.parametrize("zero_based", [False, True])
def test_a_test_file_may_lack_the_first_and_last_features(read, assert_holds, X, y, zero_based):
    X = X.round(6)
    X[20:, [0, -1]] = 0
    dump_svmlight_file(X[:20], y[:20], "a.scale", zero_based=zero_based)
    dump_svmlight_file(X[20:], y[20:], "a.scale.t", zero_based=zero_based)
    data = read("a.scale", "a.scale.t")
    assert_holds(data.train, X[:20], y[:20])
    assert_holds(data.test, X[20:], y[20:])


def test_the_training_file_may_be_the_narrower(read, unlabelled, assert_holds):
    Path("a").write_text("+1 1:2\n-1 2:3 # a remark\n")
    Path("b").write_text("1 1:4 3:5\n")
    data = read("a", "b")
    assert_holds(data.train, np.array([[2, 0, 0], [0, 3, 0]]), [1, -1])
    assert_holds(data.test, np.array([[4, 0, 5]]), [1])
    assert_holds(unlabelled("b", read("a").train.schema), np.array([[4, 0]]))


def test_samples_to_label_need_no_label(read, unlabelled, assert_holds):
    Path("a").write_text("1 1:2\n2 3:3\n", encoding="utf-16")
    Path("b").write_text("1:4 2:5\n")
    assert_holds(unlabelled("b", read("a").train.schema), np.array([[4, 5, 0]]))


def test_a_bad_line_is_named(refusal):
    Path("a").write_text("1 1:2\n" * 6 + "2 2:x\n" + "1 1:2\n")
    assert refusal("a").startswith("a, line 7 is not in LIBSVM's format")


def test_an_enormous_index_is_refused(refusal):
    Path("a").write_text("1 1:2\n2 2000000000:1\n")
    assert "over the size limit" in refusal("a")


def test_feature_0_may_occur_only_in_the_test_file(read, refusal, assert_holds, X, y):
    X = X.round(6)
    X[:20, 0] = 0
    dump_svmlight_file(X[:20], y[:20], "a", zero_based=True)
    dump_svmlight_file(X[20:], y[20:], "b", zero_based=True)
    data = read("a", "b", validation="a")
    assert_holds(data.train, X[:20])
    assert_holds(data.validation, X[:20])
    assert_holds(data.test, X[20:])
    dump_svmlight_file(X[20:], y[20:], "a", zero_based=False)
    assert "the same first index" in refusal("a", "b")


def test_images_may_lack_their_last_pixels(read):
    Path("a").write_text("1 1:2\n2 5:3\n")
    assert read("a", image_shape="2x3").train.values.shape == (2, 6)
