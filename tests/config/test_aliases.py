"""The names that tables print, wherever a method is named."""

import re
from pathlib import Path

import numpy as np
import pytest
from runs import block_keys
from synthetic import subspace_data

import crdask
from crdask.combine.registry import COMBINERS
from crdask.config.aliases import plain_spelling
from crdask.methods.registry import METHODS, parse_candidates
from crdask.outputs.method_names import method_named, names_of

SPELLINGS = [
    *("ridge:eps=1", "ridge:eps=2@hog", "ridge:kernel=rbf", "ridge:kernel=poly", "lasso"),
    *("nsc:rank=1@window:size=7", "nsc:rank=2", "ls:omega=within", "ls:omega=variance"),
    *("tuned:family=ridge", "tuned:family=nsc", "stack", "stack@hog", "stack:weights=pooled"),
]
FLAGS = {"train": subspace_data([12] * 3, noise=0.5), "resamples": 1, "report": False}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return crdask.sweep(
        **FLAGS,
        candidate=["SRC (eps=0.1)", "crc:eps=0.1,1"],
        baseline="k-NN",
        combiner="CRBoosting",
        name={"src": "Ours"},
        out=tmp_path_factory.mktemp("named"),
    )


def test_every_printed_name_leads_back_to_its_spelling():
    for spellings in (SPELLINGS, [*METHODS, *COMBINERS]):
        for spelling, name in names_of(spellings).items():
            assert plain_spelling(name) == plain_spelling(name.lower()) == spelling
            assert (
                method_named(name, spellings) == method_named(name.upper(), spellings) == spelling
            )


@pytest.mark.parametrize("name", ["WCRC", "AWCRC", "KCRC", "KWCRC", "KAWCRC"])
def test_a_prefix_stands_for_the_options_in_the_manual(name):
    manual = (Path(__file__).parents[2] / "docs/methods.md").read_text(encoding="utf-8")
    assert plain_spelling(name) == re.search(rf"^\| {name} \|.*?`(.*?)`", manual, re.MULTILINE)[1]


@pytest.mark.parametrize(
    "name", ["WEN", "KWEN", "WLS", "GLS", "KGLS", "KSRC", "Kernel group lasso"]
)
def test_a_prefixed_name_gives_a_method_that_is_printed_under_it(name):
    (candidate,) = parse_candidates(plain_spelling(name))
    assert names_of([candidate.spelling]) == {candidate.spelling: name}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("src:eps=0.1,0.2@hog", "lasso:eps=0.1,0.2@hog"),
        ("kcrc:kernel=poly,eps=1", "ridge:kernel=poly,eps=1"),
        ("tuned:family=crc", "tuned:family=ridge"),
        ("src:Model", "src:Model"),
        ("src.models:Net:depth=2", "src.models:Net:depth=2"),
        ("ridge:omega=my (new).npy", "ridge:omega=my (new).npy"),
    ],
)
def test_options_and_views_follow_a_name_and_a_users_class_is_left_alone(text, expected):
    assert plain_spelling(text) == expected


def test_a_sweep_by_name_stores_what_a_sweep_by_spelling_does(run, tmp_path):
    plain = crdask.sweep(
        **FLAGS,
        candidate=["lasso:eps=0.1", "ridge:eps=0.1,1"],
        baseline="knn",
        combiner="crboost",
        name={"lasso:eps=0.1": "Ours"},
        out=tmp_path,
    )
    assert block_keys(run.path) == block_keys(tmp_path)
    assert run.summary["key"] == plain.summary["key"]
    assert run.summary["job"] | {"out": ""} == plain.summary["job"] | {"out": ""}


def test_a_finished_runs_methods_are_found_by_their_printed_names(run, tmp_path):
    flags = {"candidate": ["Ours", "CRC (eps=1)"], "compare": ("src", "CRC")}
    reduced = crdask.reduce(run.path, **flags, out=tmp_path / "reduced")
    assert reduced.summary["compared"] == ["lasso:eps=0.1", "ridge:eps=1"]
    assert crdask.export(run.path, tmp_path / "a", method="Ours").startswith("Ours, as asked")
    described = crdask.export(run.path, tmp_path / "b", method="crc (tuned)")
    assert described.startswith("CRC (tuned), as asked")
    ranked = crdask.compare(run.path, method=["ours", "k-NN", "Chosen model"], out=tmp_path / "c")
    assert list(ranked.scores) == ["lasso:eps=0.1", "knn", "chosen"]


def test_a_name_that_fits_several_methods_or_the_wrong_flag_is_refused(run):
    with pytest.raises(crdask.InputError, match=r"family=ridge; ridge:eps=0\.1; ridge:eps=1"):
        crdask.reduce(run.path, compare=("crc", "all"))
    with pytest.raises(crdask.InputError, match=r"both are lasso:eps=0\.1"):
        crdask.reduce(run.path, compare=("Ours", "SRC"))
    with pytest.raises(crdask.InputError, match="use --combiner crboost"):
        crdask.sweep(**FLAGS, candidate="CRBoosting")


def test_the_python_functions_take_names_too():
    X, y = FLAGS["train"]
    expected = crdask.residuals(X, y, X, ["lasso", "ridge:kernel=rbf"])
    assert np.array_equal(crdask.residuals(X, y, X, ["src", "KCRC"]), expected)
    assert np.array_equal(crdask.encode(X, X, "crc"), crdask.encode(X, X, "ridge"))
    model = crdask.CRBoostClassifier(candidates=["src", "crc"], combiner="CRBoosting").fit(X, y)
    assert model.candidates_ == ["lasso", "ridge"]
