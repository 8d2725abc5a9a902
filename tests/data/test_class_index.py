"""One rule matches typed text to a class, in every command."""

import numpy as np
import pandas as pd
import pytest
from synthetic import subspace_data

import crdask
from crdask import InputError
from crdask.data.class_index import ClassIndex

CLASSES = ["oak", "Red Fir", "elm", "Elm", "1", "2.50", "a", "True"]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("OAK", "oak"),
        (b" oak ", "oak"),
        ("redfir.", "Red Fir"),
        ("elm", "elm"),
        ("Elm", "Elm"),
        ("Elm ", "Elm"),
        ("ELM", None),
        (1.0, "1"),
        ("+1", "1"),
        ("01", None),
        (2.5, "2.50"),
        ("A", None),
        ("TRUE", "True"),
        ("ash", None),
        (None, None),
    ],
)
def test_a_label_names_one_class_or_none(typed, expected):
    assert ClassIndex(CLASSES).match(typed) == expected


def test_a_match_by_value_ignores_printing_but_not_case():
    index = ClassIndex(CLASSES)
    assert [index.match_value(label) for label in ("1.0", 2.5, "OAK")] == ["1", "2.50", None]
    assert ClassIndex(["1.0", "+1"]).match_value(1) is None


def test_labels_of_no_class_are_kept_in_canonical_form():
    index, labels = ClassIndex(CLASSES), np.array(["OAK", "7.0", "", "ELM", "OAK"])
    assert index.respell(labels).tolist() == ["oak", "7", "", "ELM", "oak"]
    assert index.recognizes(labels).tolist() == [False, False, True]


def test_only_an_option_may_write_a_truth_value_as_a_number():
    assert ClassIndex(["False", "True"]).require("1.0") == "True"
    assert ClassIndex(["0", "1"]).require("false") == "0"
    assert ClassIndex(["1", "True"]).require(1) == "1"
    assert ClassIndex(["False", "True"]).match("1") is None


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    """A folder with a run and a model, whose classes are ash, elm, Elm and oak."""
    folder = tmp_path_factory.mktemp("trees")
    samples, codes = subspace_data([8] * 4)
    data = samples, np.array(["ash", "elm", "Elm", "oak"])[codes]
    flags = {"resamples": 1, "report": False, "quiet": True, "scheduler": "sync"}
    crdask.sweep(train=data, out=folder / "run", candidate="ridge", keep="label", **flags)
    crdask.export(folder / "run", folder / "model")
    return folder


def new_samples(*labels):
    return subspace_data([len(labels)] * 4, seed=1)[0][: len(labels)], np.array(labels)


@pytest.mark.parametrize(
    ("marks", "expected"),
    [
        ([], ["oak", "Elm", "elm", "ELM", "TODO"]),
        (["todo", "Oak", "Elm"], ["", "", "elm", "", ""]),
        (["ELM"], ["oak", "Elm", "elm", "", "TODO"]),
    ],
)
def test_predict_matches_true_labels_and_marks(trees, tmp_path, marks, expected):
    data = new_samples("OAK", "Elm", "elm", "ELM", "TODO")
    crdask.predict(trees / "model", data, out=tmp_path / "out.csv", unlabelled=marks, quiet=True)
    assert pd.read_csv(tmp_path / "out.csv", keep_default_na=False)["true"].tolist() == expected


def test_an_added_label_is_never_merged_into_a_class_that_is_typed_differently(trees, tmp_path):
    data = new_samples("OAK", "OAK", "OAK")
    with pytest.raises(InputError, match="'oak' and 'OAK' differ only in how they are typed"):
        crdask.update(trees / "model", add=data, out=tmp_path, keep="nothing")
    assert crdask.update(trees / "model", add=data, out=tmp_path, keep="label")["classes"] == 5


@pytest.mark.parametrize(("typed", "expected"), [("OAK", "oak"), ("Elm", "Elm")])
def test_positive_takes_a_class_however_it_is_typed(trees, tmp_path, typed, expected):
    run = crdask.reduce(trees / "run", positive=typed, out=tmp_path, report=False, quiet=True)
    assert run.summary["chosen"]["positive"] == expected


def test_positive_never_guesses_between_two_classes(trees, tmp_path):
    with pytest.raises(InputError, match="--positive class 'ELM' could be 'Elm' or 'elm'"):
        crdask.reduce(trees / "run", positive="ELM", out=tmp_path)


def test_remove_takes_a_class_however_it_is_typed(trees, tmp_path):
    crdask.update(trees / "model", remove=["OAK", "Elm"], out=tmp_path)
    assert crdask.load_model(tmp_path).classes_.tolist() == ["ash", "elm"]


def test_remove_never_guesses_between_two_classes(trees, tmp_path):
    with pytest.raises(InputError, match="class 'ELM' could be 'Elm' or 'elm'"):
        crdask.update(trees / "model", remove=["ELM"], out=tmp_path)
