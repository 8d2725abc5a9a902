import json
import shutil

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray
from click.testing import CliRunner
from synthetic import patient_table

import crdask
from crdask.combine.group_rule import GroupRule
from crdask.errors import InputError
from crdask.jobs.predict import command
from crdask.pipeline.predict import job

TRAIN = patient_table(45)
NEW = patient_table(150, seed=1, prefix="Q")
FEATURES = list("abcdef")
TRUTH = NEW.groupby("patient", sort=False)["label"].first()
RIDGE = "ridge:kernel=rbf,rule=sum,eps=1"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patients")
    TRAIN.to_csv(folder / "train.csv", index=False)
    flags = {"candidate": RIDGE, "combiner": "stack", "resamples": 1, "report": False}
    crdask.sweep(train=folder / "train.csv", out=folder / "run", **flags)
    crdask.export(folder / "run", folder / "model")
    return folder / "model"


@pytest.fixture
def predict(model, tmp_path):
    def run(table=NEW, source=model, **flags):
        table.to_csv(tmp_path / "new.csv", index=False)
        flags = {"per_group": True, "out": tmp_path / "out.csv"} | flags
        figures = crdask.predict(source, tmp_path / "new.csv", **flags)
        return pd.read_csv(tmp_path / "out.csv"), figures

    return run


def test_a_row_is_a_patient_and_follows_the_stored_rule(model, predict, tmp_path):
    rows, by_row = predict(per_group=False, probabilities=True)
    groups, figures = predict(probabilities=True)
    assert list(groups) == ["group", "n_samples", "label", "confidence", "p_ill", "p_well", "true"]
    assert groups["group"].tolist() == TRUTH.index.tolist()
    assert groups["true"].tolist() == TRUTH.tolist()

    rule = json.loads((model / "model.json").read_text())["group_rule"]
    assert rule["n_groups"] == 45
    log_odds = np.log(rows["p_ill"] / rows["p_well"]).groupby(NEW["patient"], sort=False)
    n, prior = log_odds.size(), np.log(rule["prior"][0] / rule["prior"][1])
    combined = prior + n / (1 + (n - 1) * rule["correlation"]) * (log_odds.mean() - prior)
    doubt = rule["doubt"] * (1 - 1 / n)
    expected = (1 - doubt) / (1 + np.exp(-combined)) + doubt / 2
    speaks = log_odds.agg(lambda values: values.abs().min() > 0.1).to_numpy()
    np.testing.assert_allclose(groups["p_ill"][speaks], expected[speaks], atol=1e-5)
    assert groups["n_samples"].tolist() == n.tolist()

    by_group = figures["by_group"]
    assert by_group["n"] == 150
    assert by_group["accuracy"] == (groups["label"] == groups["true"]).mean() > figures["accuracy"]
    assert figures["accuracy"] == by_row["accuracy"]
    assert not list(tmp_path.glob("*.parts"))


def test_the_run_the_export_and_python_agree_and_labels_change_nothing(model, predict):
    groups, _ = predict(probabilities=True)
    unlabelled, figures = predict(NEW.drop(columns="label"), model.parent / "run")
    pd.testing.assert_frame_equal(unlabelled, groups[list(unlabelled)])
    assert figures["by_group"] == {"n": 150}
    loaded, expected = crdask.load_model(model), groups.set_index("group").sort_index()
    labels = loaded.predict(NEW[FEATURES], groups=NEW["patient"])
    assert labels.to_dict() == expected["label"].to_dict()
    probabilities = loaded.predict_proba(NEW[FEATURES], groups=NEW["patient"])
    assert list(probabilities) == ["ill", "well"]
    np.testing.assert_allclose(probabilities, expected[["p_ill", "p_well"]], atol=1e-5)


def test_groups_are_rejected_as_wholes(predict):
    flags = {"false_accept": 0.7, "reject_concentration": 0.0}
    rows, _ = predict(per_group=False, **flags)
    by_patient = rows.groupby(NEW["patient"], sort=False)[["rejected", "concentration"]].mean()
    groups, figures = predict(**flags | {"reject_concentration": 0.3, "reject_confidence": 0.7})
    np.testing.assert_allclose(groups["concentration"], by_patient["concentration"], atol=1e-6)
    is_stranger = (by_patient["rejected"] >= 0.5).to_numpy()
    expected = is_stranger | (groups["concentration"] < 0.3) | (groups["confidence"] < 0.7)
    assert groups["rejected"].tolist() == expected.tolist()
    assert 0 < is_stranger.sum() < figures["by_group"]["rejected"] == expected.sum() < 150


def test_empty_rows_mixed_labels_and_training_samples_are_counted_apart(model, predict, tmp_path):
    table = pd.concat([NEW, TRAIN[:1]], ignore_index=True)
    table.loc[table["patient"] == "Q001", FEATURES] = np.nan
    table.loc[table["patient"].eq("Q002").idxmax(), "label"] = "ill"
    groups = predict(table)[0].set_index("group")
    assert groups.loc["Q001", "n_samples"] == 0
    assert pd.isna([groups.loc["Q001", "label"], groups.loc["Q002", "true"]]).all()
    words = [model, tmp_path / "new.csv", "--per-group", "--out", tmp_path / "out.csv"]
    printed = CliRunner().invoke(command, list(map(str, words)), catch_exceptions=False).stdout
    assert f"Labelled 151 groups from {len(table)} samples" in printed
    assert "Accuracy on the groups that have true labels: " in printed
    assert "of 149 groups).\n1 of them hold training samples" in printed
    assert "Not counted: 1 group with several true labels" in printed


@pytest.mark.slow
def test_a_streamed_file_resumes_into_zarr(model, predict, tmp_path, monkeypatch):
    expected, _ = predict(probabilities=True)
    data = {
        "X": (("row", "column"), NEW[FEATURES]),
        "visit": ("row", NEW["patient"].str[1:].map(int)),
    }
    xarray.Dataset(data).to_zarr(tmp_path / "new.zarr", consolidated=False)
    flags = {"per_group": True, "group": "visit", "out": tmp_path / "out.zarr"}

    def stop(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(job, "group_columns", stop)
        crdask.predict(model, tmp_path / "new.zarr", **flags)
    figures = crdask.predict(model, tmp_path / "new.zarr", probabilities=True, **flags)
    assert (figures["computed"], figures["reused"]) == (0, 3)
    found = xarray.open_zarr(tmp_path / "out.zarr", consolidated=False)
    assert found["probabilities"].dims == ("group", "class")
    assert found["label"].to_numpy().tolist() == expected["label"].tolist()
    one = found["probabilities"].sel({"group": "7", "class": "ill"})
    assert float(one) == pytest.approx(expected.set_index("group").loc["Q007", "p_ill"], abs=1e-6)

    crdask.predict(model, tmp_path / "new.zarr", out=tmp_path / "out.zarr")
    assert "group" not in xarray.open_zarr(tmp_path / "out.zarr", consolidated=False).variables


@pytest.mark.slow
def test_processes_give_the_same_answers(predict):
    pd.testing.assert_frame_equal(predict(scheduler="processes", workers=2)[0], predict()[0])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"explain": True}, "without --per-group"),
        ({"out": "map.png"}, "no map"),
        ({"group": "none"}, "needs groups"),
        ({"group": "patience"}, "no column or variable 'patience'"),
        ({"table": NEW.drop(columns="patient")}, "which samples belong together"),
        ({"table": NEW.replace({"patient": {"Q001": ""}})}, "has no group"),
    ],
)
def test_what_cannot_be_answered_by_group_is_refused(predict, flags, message):
    with pytest.raises(InputError, match=message):
        predict(**flags)


def test_a_model_without_a_stored_rule_takes_the_default(model, tmp_path):
    shutil.copytree(model, tmp_path / "old")
    record = json.loads((model / "model.json").read_text())
    del record["group_rule"]
    (tmp_path / "old/model.json").write_text(json.dumps(record))
    assert crdask.load_model(tmp_path / "old")._classifier.model.group_rule == GroupRule()


def test_an_estimator_keeps_its_rule_when_saved_and_given_a_class(tmp_path):
    X, y = (column.to_numpy() for column in (NEW[FEATURES], NEW["patient"].str[1:].map(int)))
    groups, y = y, y % 12
    fitted = crdask.CRBoostClassifier(RIDGE).fit(X + 3 * np.eye(12, 6)[y], y, groups=groups)
    rule = fitted._classifier.model.group_rule
    assert rule.n_groups == 150
    fitted.add(X[:4] + 2, [99] * 4).save(tmp_path / "model")
    loaded = crdask.load_model(tmp_path / "model")
    kept = loaded._classifier.model.group_rule
    assert (kept.correlation, kept.prior[:12]) == (rule.correlation, rule.prior)
    expected = fitted.predict_proba(X, groups=groups)
    assert expected.index.tolist() == list(range(150))
    pd.testing.assert_frame_equal(loaded.predict_proba(da.from_array(X, 300), groups), expected)
    with pytest.raises(InputError, match="groups has shape"):
        fitted.predict(X, groups=groups[1:])
    with pytest.raises(InputError, match="no value for sample 2"):
        fitted.predict(X[:2], groups=["a", None])
