import re
from pathlib import Path

import pytest

from crdask.combine.registry import COMBINERS
from crdask.errors import InputError
from crdask.methods.registry import METHODS
from crdask.outputs.method_names import checked_names, names_of, paper_rows, standing_for

UNASKED = [{"combiner": []}]


@pytest.mark.parametrize("name", ["NSC", "SRC", "WCRC", "WEN", "AWCRC", "KCRC", "KWCRC", "KAWCRC"])
def test_a_spelling_has_the_acronym_that_the_manual_gives_it(name):
    manual = (Path(__file__).parents[2] / "docs/methods.md").read_text(encoding="utf-8")
    spelling = re.search(rf"^\| {name} \|.*?`(.*?)`", manual, re.MULTILINE)[1]
    assert names_of([spelling]) == {spelling: name}


def test_every_method_and_combiner_has_a_name_of_its_own():
    names = names_of([*METHODS, *COMBINERS])
    assert len(set(names.values())) == len(names)
    assert all(name != spelling for spelling, name in names.items())


def test_namesakes_gain_only_the_options_and_views_that_differ():
    expected = {
        "ridge:rule=sum,eps=1": "CRC (eps=1)",
        "ridge:rule=sum,eps=2@hog": "CRC (eps=2, hog)",
        "ridge:kernel=rbf,eps=1": "KCRC (rbf)",
        "ridge:kernel=poly,eps=1": "KCRC (poly)",
        "tuned:family=ridge": "CRC family (tuned)",
        "nsc:kernel=rbf,rank=1": "KNSC (rank=1)",
        "nsc:kernel=rbf,rank=2": "KNSC (rank=2)",
        "tuned:family=nsc": "KNSC (tuned)",
        "lasso:eps=0.2@window:size=7": "SRC",
        "stack": "Stack",
        "stack@raw": "Stack (raw)",
        "stack:weights=pooled": "Stack (pooled)",
        "sklearn.svm:SVC:kernel=rbf": "SVC",
    }
    assert names_of(expected) == expected


def test_names_that_would_still_be_shared_fall_back_to_spellings():
    names = names_of(["a:Tree", "b:Tree", "ridge", "lasso", "nsc"], [("ridge", "SRC")])
    assert list(names.values()) == ["a:Tree", "b:Tree", "SRC", "lasso", "NSC"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([("ridg", "A")], "unknown method 'ridg'; did you mean 'ridge'"),
        ([("ridge", " ")], "blank"),
        ([("ridge", "A"), ("ridge", "B")], "both 'A' and 'B'"),
        ([("ridge", "A"), ("nsc", "A")], "ridge and nsc are both named 'A'"),
    ],
)
def test_a_name_that_cannot_be_meant_is_refused(given, message):
    checked_names([("ridge", "A"), ("nsc", "B"), ("ridge", "A")], ["ridge", "nsc"])
    with pytest.raises(InputError, match=message):
        checked_names(given, ["ridge", "nsc"])


def test_a_paper_shows_tuned_families_lone_methods_baselines_and_plain_combiners():
    kinds = {
        "svm": "baseline",
        **dict.fromkeys(["nsc:rank=1", "nsc:rank=2", "ridge", "ridge:kernel=rbf"], "candidate"),
        **dict.fromkeys(["tuned:family=nsc", "tuned:family=ridge"], "combiner"),
        **dict.fromkeys(["stack@raw", "stack", "stack:weights=pooled"], "combiner"),
    }
    usual = ["tuned:family=nsc", "ridge", "ridge:kernel=rbf", "svm", "stack"]
    assert paper_rows(kinds, UNASKED) == usual
    asked = {"combiner": ["stack:weights=pooled"], "name": [["nsc:rank=2", "Ours"]]}
    assert set(paper_rows(kinds, [asked])) == {*usual, "stack:weights=pooled", "nsc:rank=2"}


def test_a_familys_only_member_stands_for_it():
    assert standing_for("tuned:family=nsc", ["nsc:rank=1", "ridge"]) == "nsc:rank=1"
    assert standing_for("tuned:family=nsc", ["nsc:rank=1", "nsc:rank=2"]) is None
    assert standing_for("nsc", ["nsc:rank=1"]) is None
