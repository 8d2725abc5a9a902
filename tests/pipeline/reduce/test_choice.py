"""The reducer chooses once, and everything after it reads that choice."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_wine
from synthetic import subspace_data

import crdask
from crdask.jobs.display import show_run
from crdask.outputs.answer import ResultWording

TRAIN = subspace_data([30] * 4)
TEST = subspace_data([40] * 4, seed=1)
STUDY = {"train": TRAIN, "test": TEST, "candidate": ["nsc:rank=1,3", "ridge:eps=0.1"]}


def sweep(out, **flags):
    return crdask.sweep(**STUDY | {"report": False, "quiet": True} | flags, out=out)


def labels_of(run, tmp_path, **flags):
    crdask.predict(run, TEST[0], out=tmp_path / "labels.csv", probabilities=True, **flags)
    return (tmp_path / "labels.csv").read_text()


def test_a_lucky_candidate_does_not_displace_the_stack(tmp_path):
    run = sweep(
        tmp_path,
        train=load_wine(return_X_y=True),
        test=None,
        candidate=(),
        resamples=1,
        view="raw",
        train_per_class=10,
    )
    validation = run.methods.set_index("method")["validation_accuracy"]
    assert validation.idxmax() != "stack"
    assert (run.summary["chosen"]["method"], run.summary["chosen"]["reason"]) == (
        "stack",
        "default",
    )


def test_a_method_that_really_is_better_is_chosen(tmp_path, capsys):
    """Two classes on one line through the origin: no weights can help a subspace there."""
    random = np.random.RandomState(0)
    labels = np.arange(400) % 2
    samples = random.standard_normal((400, 3)) * np.where(labels, 3, 0.3)[:, None]
    run = sweep(
        tmp_path,
        train=(samples[:200], labels[:200]),
        test=(samples[200:], labels[200:]),
        candidate=["ridge@raw", "nsc:rank=1@raw", "knn@ranks"],
        combiner="stack@raw",
        scale="unit",
    )
    chosen, tests = run.summary["chosen"], run.methods.set_index("method")["test_accuracy"]
    assert (chosen["method"], chosen["reason"]) == ("knn@ranks", "validation")
    assert chosen["test"] > tests["stack@raw"] + 0.1
    show_run(run)
    said = capsys.readouterr().out
    assert "Model: k-NN. In validation it was clearly better than the default, Stack." in said


def test_a_job_with_no_stack_defaults_to_its_last_combiner(tmp_path):
    for combiners in (["crboost", "croc"], ["croc", "crboost"]):
        assert sweep(tmp_path, combiner=combiners).summary["chosen"]["method"] == combiners[-1]


def test_with_nothing_to_validate_it_says_so_and_takes_the_even_blend(tmp_path, capsys):
    run = sweep(tmp_path, train_per_class=1, candidate=(), dim=[6, 20], realizations=1)
    chosen = run.summary["chosen"]
    assert (chosen["method"], chosen["reason"], chosen["setting"]["dim"]) == ("stack", "rule", 20)
    show_run(run)
    said = capsys.readouterr().out
    assert "too few samples for validation, so a fixed rule chose it" in said
    assert "in validation" not in said
    assert "could not be calibrated" in crdask.export(tmp_path, tmp_path / "model", rows="split")


def test_each_condition_has_its_own_headline_and_the_easiest_is_the_default(tmp_path, capsys):
    flags = {"train_per_class": [7, 3], "noise": ["5dB", 0], "dim": [6, 12], "realizations": 1}
    run = sweep(tmp_path / "all", **flags)
    headlines = run.summary["headlines"]
    assert len(headlines) == 4
    assert run.summary["chosen"]["condition"] == {"train_size": 7, "noise": "0", "bits": 0}
    show_run(run)
    said = capsys.readouterr().out
    for each in run.summary["headlines"]:
        wording = ResultWording(run, each)
        assert re.search(f"{wording.score} +{wording.share(each['interval'][0])} to ", said)
    alone = sweep(tmp_path / "all", **flags | {"train_per_class": 3, "noise": "5dB"})
    assert {key: alone.summary["chosen"][key] for key in headlines[-1]} in headlines


@pytest.mark.slow
def test_a_large_study_stays_short_and_shows_the_chosen_condition(tmp_path, capsys):
    flags = {"train_per_class": [3, 4, 7], "noise": [0, 0.1, 0.2], "dim": 6, "realizations": 2}
    pool = {"candidate": ["ridge", "nsc:rank=1,2"], "baseline": "knn", "combiner": "stack"}
    run = sweep(tmp_path, target_accuracy=0.01, **flags, **pool)
    show_run(crdask.reduce(run.path, compare=("stack", "ridge"), positive=0, quiet=True))
    said = capsys.readouterr().out
    assert len(said.splitlines()) <= 48
    for words in (
        "the chosen model",
        "k-NN: a baseline",
        "is 6 Gaussian measurements, training on 7",
    ):
        assert words in said


def test_the_majority_accuracy_is_that_of_the_commonest_test_class(tmp_path):
    run = sweep(
        tmp_path, train=load_wine(return_X_y=True), test=None, train_per_class=7, resamples=1
    )
    assert run.summary["majority_accuracy"] == pytest.approx((71 - 7) / (178 - 21))


def test_no_table_or_summary_decides_what_predict_and_export_do(tmp_path):
    run = tmp_path / "run"
    sweep(run, dim=[6, 12], realizations=2)
    before = [labels_of(run, tmp_path, **flags) for flags in ({}, {"method": "croc"})]
    crdask.export(run, tmp_path / "first")
    (run / "methods.csv").write_text("method,validation_accuracy\nnsc:rank=1,1.0\n")
    assert labels_of(run, tmp_path) == before[0]
    for path in [*run.glob("*.csv"), run / "summary.json"]:
        path.unlink()
    assert [labels_of(run, tmp_path, **flags) for flags in ({}, {"method": "croc"})] == before
    crdask.export(run, tmp_path / "second")
    cards = [(tmp_path / name / "model.json").read_text() for name in ("first", "second")]
    assert cards[0] == cards[1]


def test_the_exported_weights_are_the_reducers_and_need_no_stored_score(tmp_path):
    run = sweep(tmp_path / "run", train_per_class=10, resamples=1)
    for array in (tmp_path / "run/residuals.zarr").glob("*_validation_*"):
        shutil.rmtree(array)
    crdask.export(run.path, tmp_path / "model", method="crboost")
    weights = run.weights.query("method == 'crboost' and weight > 0")["weight"]
    card = json.loads((tmp_path / "model/model.json").read_text())
    np.testing.assert_allclose(card["weights"], weights)


def test_outputs_written_elsewhere_hold_their_own_choice(tmp_path):
    sweep(tmp_path / "run")
    crdask.reduce(tmp_path / "run", combiner="croc", out=tmp_path / "other", report=False)
    crdask.reduce(tmp_path / "run", combiner="tuned", out=tmp_path / "other", report=False)
    assert crdask.export(tmp_path / "other", tmp_path / "model").startswith("Best single, the")
    assert crdask.export(tmp_path / "run", tmp_path / "model").startswith("Stack, the default")


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("{}")])
def test_a_lost_choice_is_reported_until_the_run_is_reduced_again(tmp_path, damage):
    run = sweep(tmp_path / "run", resamples=1).path
    expected = labels_of(run, tmp_path)
    damage(tmp_path / "run/residuals.zarr/choice/zarr.json")
    status = crdask.status(run)
    assert (status["complete"], status["damaged"]) == (False, ["choice/zarr.json"])
    with pytest.raises(crdask.InputError, match=r"choice/zarr\.json is damaged.*crdask reduce"):
        labels_of(run, tmp_path)
    crdask.reduce(run)
    assert crdask.status(run)["complete"]
    assert labels_of(run, tmp_path) == expected


def test_a_lost_choice_of_outputs_written_elsewhere_names_their_run(tmp_path):
    run, other = sweep(tmp_path / "run", resamples=1).path, tmp_path / "other"
    crdask.reduce(run, out=other)
    (other / "choice.zarr/zarr.json").write_text("")
    with pytest.raises(crdask.InputError, match=re.escape(f"crdask reduce {run} --out {other}")):
        labels_of(other, tmp_path)
    crdask.reduce(run, out=other)
    assert labels_of(other, tmp_path) == labels_of(run, tmp_path)


def test_the_report_never_compares_a_model_with_itself(tmp_path):
    run = sweep(tmp_path, combiner="tuned", report=True)
    page = run.folder.get("report.html").decode()
    assert "On the test samples, the model" not in page
    assert "right on exactly the same test samples" in page
    with pytest.raises(crdask.InputError, match="two different methods"):
        crdask.reduce(tmp_path, compare=("tuned", "tuned"))
