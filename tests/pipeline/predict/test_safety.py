"""`predict` loses nothing and misreads nothing."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray
from sklearn.datasets import load_digits, load_wine

import crdask
from crdask.methods.families.ridge import Ridge

WINE = load_wine(as_frame=True)
TABLE = WINE.data.assign(label=WINE.target_names[WINE.target])
QUICK = {"candidate": ["nsc:rank=2", "ridge"], "resamples": 1, "report": False, "quiet": True}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wine")
    named = TABLE.assign(name=[f"w{n}" for n in range(178)], cask=np.arange(178) // 2)
    named.to_csv(folder / "wine.csv", index=False)
    flags = QUICK | {"id": "name", "group": "cask", "seed": 7, "metric": "balanced"}
    return crdask.sweep(train=folder / "wine.csv", out=folder / "run", **flags).path


@pytest.fixture
def out(tmp_path):
    return tmp_path / "labels.csv"


def test_only_the_very_bytes_that_crdask_wrote_are_replaced(run, out):
    for rows in (5, 9):
        crdask.predict(run, WINE.data[:rows], out=out)
    edited = pd.read_csv(out).assign(note="mine").to_csv(index=False)
    copy = out.with_name("copy.csv")
    copy.write_text(out.read_text())
    out.write_text(edited)
    for path in (out, copy):
        with pytest.raises(crdask.InputError, match="--overwrite"):
            crdask.predict(run, WINE.data, out=path)
    assert out.read_text() == edited
    crdask.predict(run, WINE.data, out=out, overwrite=True)
    assert len(pd.read_csv(out)) == 178


def test_its_own_input_is_never_replaced(run, out):
    WINE.data.to_csv(out, index=False)
    with pytest.raises(crdask.InputError, match="is the data itself"):
        crdask.predict(run, out, out=out, overwrite=True)


@pytest.mark.parametrize("impute", [False, True])
def test_a_row_of_empty_cells_keeps_its_place_and_gets_no_label(run, out, tmp_path, impute):
    crdask.predict(run, WINE.data.to_numpy(), out=out)
    expected, holed = pd.read_csv(out), WINE.data.copy()
    holed.loc[3] = expected.loc[3] = np.nan
    holed.to_csv(tmp_path / "new.csv", index=False)
    crdask.predict(run, tmp_path / "new.csv", out=out, impute=impute)
    pd.testing.assert_frame_equal(pd.read_csv(out), expected)
    crdask.predict(run, holed.to_numpy(), out=tmp_path / "labels.zarr", impute=impute)
    found = xarray.open_zarr(tmp_path / "labels.zarr", consolidated=False)["label"]
    assert found.values.tolist() == expected["label"].fillna("").tolist()


@pytest.mark.parametrize("name", ["new.csv", "new.npy"])
def test_the_advice_for_an_empty_cell_works(run, out, tmp_path, name):
    holed = WINE.data.copy()
    holed.iloc[4, 2] = np.nan
    holed.to_csv(tmp_path / "new.csv", index=False)
    np.save(tmp_path / "new.npy", holed)
    with pytest.raises(crdask.InputError, match="--impute"):
        crdask.predict(run, tmp_path / name, out=out)
    crdask.predict(run, tmp_path / name, out=out, impute=True)
    found = pd.read_csv(out)
    crdask.predict(run, holed.fillna(WINE.data.mean()).to_numpy(), out=out)
    pd.testing.assert_frame_equal(found, pd.read_csv(out))


def test_a_file_with_no_header_loses_the_column_that_training_lost(out, tmp_path):
    table = pd.concat([WINE.target, WINE.data], axis=1)
    table.to_csv(tmp_path / "wine.csv", header=False, index=False)
    WINE.data.to_csv(tmp_path / "new.csv", header=False, index=False)
    crdask.sweep(
        train=tmp_path / "wine.csv", label="first", ignore=6, out=tmp_path / "run", **QUICK
    )
    crdask.predict(tmp_path / "run", WINE.data.drop(columns="magnesium").to_numpy(), out=out)
    expected = out.read_text()
    crdask.predict(tmp_path / "run", tmp_path / "new.csv", out=out)
    assert out.read_text() == expected


@pytest.mark.parametrize(
    ("new", "seen"),
    [
        (WINE.data * 10, "alcohol runs from 110"),
        (WINE.data / 100, "alcohol runs from 0.11"),
        (WINE.data.assign(proline=WINE.data["proline"] / 1000), "proline runs from 0.278"),
        (WINE.data.assign(hue=WINE.data["hue"] + 273), "hue runs from 273"),
        ((WINE.data - WINE.data.mean()) / WINE.data.std(), "alcohol runs from -2"),
    ],
)
def test_data_in_other_units_is_stopped_until_the_flag_is_given(run, out, new, seen):
    with pytest.raises(crdask.InputError, match=f"far outside .*{seen}.*--extrapolate"):
        crdask.predict(run, new, out=out)
    assert not list(out.parent.iterdir())
    assert crdask.predict(run, new, out=out, extrapolate=True)["samples"] == 178


def test_one_class_or_one_sample_is_not_taken_for_other_units(run, out):
    for new in (WINE.data[WINE.target == 2], WINE.data * 1.05, WINE.data[121:122]):
        assert crdask.predict(run, new, out=out)["samples"] == len(new)


@pytest.mark.parametrize(("scale", "stops"), [("unit", False), ("centre", True)])
def test_dimmer_images_are_stopped_only_if_the_model_would_notice(out, tmp_path, scale, stops):
    samples, labels = load_digits(return_X_y=True)
    crdask.sweep(train=(samples[:200], labels[:200]), scale=scale, out=tmp_path / "run", **QUICK)
    if stops:
        with pytest.raises(crdask.InputError, match="far outside"):
            crdask.predict(tmp_path / "run", samples[200:300] / 16, out=out)
    else:
        crdask.predict(tmp_path / "run", samples[200:300] / 16, out=out)
        assert np.mean(pd.read_csv(out)["label"] == labels[200:300]) > 0.85


def test_a_carriage_return_in_a_label_or_an_id_is_quoted(out, tmp_path):
    names = np.array(["a\rb", "c\r\nd", 'e"\rf'])[WINE.target]
    crdask.sweep(train=(WINE.data, names), out=tmp_path / "run", **QUICK)
    ids = [f"one\r{n}" for n in range(178)]
    crdask.predict(
        tmp_path / "run", WINE.data.assign(key=ids), id="key", out=out, probabilities=True
    )
    found = pd.read_csv(out)
    assert found["id"].tolist() == ids
    assert set(found["label"]) == set(names) == {name[2:] for name in found.columns[3:]}


def test_a_model_holds_its_groups_ids_metric_combiner_and_seed(run, tmp_path):
    crdask.export(run, tmp_path / "model", method="crboost")
    estimator = crdask.load_model(tmp_path / "model")
    assert (estimator.combiner, estimator.metric, estimator.random_state) == (
        "crboost",
        "balanced",
        7,
    )
    assert np.load(tmp_path / "model/ids.npy").tolist() == [f"w{n}" for n in range(178)]
    assert np.load(tmp_path / "model/groups.npy").tolist() == [str(n // 2) for n in range(178)]
    assert json.loads((tmp_path / "model/model.json").read_text())["format"] == 3


def test_a_method_that_has_changed_never_meets_old_weights(run, out, tmp_path, monkeypatch):
    crdask.export(run, tmp_path / "model", method="ridge")
    monkeypatch.setattr(Ridge, "revision", Ridge.revision + 1)
    for source in (tmp_path / "model", run):
        with pytest.raises(crdask.InputError, match="revision"):
            crdask.predict(
                source, WINE.data, out=out, **{"method": "ridge"} if source == run else {}
            )
