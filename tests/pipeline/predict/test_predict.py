import h5py
import numpy as np
import pandas as pd
import pytest
import xarray
import zarr
from PIL import Image
from synthetic import subspace_data, unit

import crdask
from crdask.preprocessing.projections import random_phi

NAMES = np.array(["007", "NA", "=1+1", "naïve, too"])
POOL = ["nsc:rank=3", "ridge:eps=0.1"]
TRAIN = subspace_data([30] * 4)
NEW, TRUTH = subspace_data([150] * 4, seed=1)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return crdask.sweep(
        train=(TRAIN[0], NAMES[TRAIN[1]]),
        test=(NEW, NAMES[TRUTH]),
        train_per_class=15,
        resamples=1,
        scale="unit",
        dim=[6, 14],
        realizations=3,
        candidate=POOL,
        report=False,
        out=tmp_path_factory.mktemp("run"),
    )


@pytest.fixture
def predicted(run, tmp_path):
    def predict(data=NEW, source=run.path, **flags):
        crdask.predict(source, data, out=tmp_path / "labels.csv", **flags)
        table = pd.read_csv(tmp_path / "labels.csv", dtype={"label": str}, keep_default_na=False)
        return table.assign(label=table["label"].str.removeprefix("'"))

    return predict


def ridge_scores(realization):
    phi = random_phi(0, "gaussian", 14, realization, 24).T
    return crdask.residuals(unit(TRAIN[0] @ phi), TRAIN[1], unit(NEW @ phi), POOL[1])[:, 0]


def test_the_default_is_the_reducers_choice_on_one_phi_and_says_so(run, predicted, caplog):
    chosen = run.summary["chosen"]
    with caplog.at_level("INFO", "crdask"):
        default = predicted()
    assert (
        f"Model: {run.method_names[chosen['method']]}, the default, on 14 Gaussian measurements "
        f"(--realization {chosen['realization']}), with --scale unit, refitted on every row"
    ) in caplog.text
    named = predicted(method=chosen["method"], setting="dim=14", realization=chosen["realization"])
    assert default.equals(named)
    assert list(default) == ["label", "confidence"]


def test_the_model_is_refitted_on_every_training_row(predicted):
    found = predicted(method=POOL[1], setting="dim=14", realization=2)
    np.testing.assert_array_equal(found["label"], NAMES[ridge_scores(2).argmin(axis=1)])


def test_fusion_averages_the_scores_of_several_phi(predicted):
    found = predicted(method=POOL[1], setting="dim=14", fuse=3)
    expected = sum(map(ridge_scores, range(3))).argmin(axis=1)
    np.testing.assert_array_equal(found["label"], NAMES[expected])


@pytest.mark.parametrize("method", ["croc", "crboost", "stack", "stack:weights=pooled", "adaboost"])
def test_on_the_splits_rows_it_repeats_the_sweeps_accuracy(run, predicted, method):
    found = predicted(method=method, setting="dim=6", realization=1, rows="split")
    row = run.results.query("dim == 6 and realization == 1 and method == @method")
    assert np.mean(found["label"] == NAMES[TRUTH]) == pytest.approx(row["test_accuracy"].item())


def test_probabilities_sum_to_one_and_give_the_confidence_and_the_rejections(predicted):
    found = predicted(probabilities=True, reject_confidence=0.7)
    chances = found[[f"p_{name}" for name in NAMES]].to_numpy()
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-6)
    np.testing.assert_array_equal(found["label"], NAMES[chances.argmax(axis=1)])
    np.testing.assert_array_equal(found["confidence"], chances.max(axis=1))
    np.testing.assert_array_equal(found["rejected"], found["confidence"] < 0.7)
    assert 0 < found["rejected"].mean() < 1


def test_sparsity_concentration_rejects_samples_of_no_class(predicted):
    strangers = np.random.RandomState(0).standard_normal((100, 24))
    found = predicted(np.vstack([TRAIN[0][:100], strangers]), reject_concentration=0.8)
    assert not found["rejected"][:100].any()
    assert found["rejected"][100:].mean() > 0.9


def test_a_label_that_looks_like_a_formula_stays_text(predicted, tmp_path):
    predicted()
    cells = {line.rpartition(",")[0] for line in (tmp_path / "labels.csv").open(encoding="utf-8")}
    assert cells == {"label", "007", "NA", "'=1+1", '"naïve, too"'}


@pytest.mark.parametrize("name", ["new.npy", "new.h5", "new.zarr"])
def test_streamed_files_give_the_same_labels_whatever_their_chunks(predicted, tmp_path, name):
    np.save(tmp_path / "new.npy", np.asfortranarray(NEW))
    with h5py.File(tmp_path / "new.h5", "w") as file:
        file.create_dataset("X", data=NEW, chunks=(600, 1))
    zarr.create_array(tmp_path / "new.zarr", data=NEW, chunks=(77, 5))
    assert predicted(tmp_path / name).equals(predicted())


def test_zarr_output_opens_in_xarray_and_recomputes_only_changed_samples(run, predicted, tmp_path):
    out, changed = tmp_path / "labels.zarr", NEW.copy()
    changed[-1] += 1
    assert crdask.predict(run.path, changed, out=out, probabilities=True)["computed"] == 3
    done = crdask.predict(run.path, NEW, out=out, probabilities=True)
    assert done == {"samples": 600, "computed": 1, "reused": 2}
    found = xarray.open_zarr(out, consolidated=False)
    assert found["label"].values.tolist() == predicted()["label"].tolist()
    assert found["probabilities"].dims == ("sample", "class")


def test_images_are_read_as_in_training_and_named_by_file(tmp_path):
    random = np.random.RandomState(0)
    patterns = {name: random.randint(200, size=(9, 7)) for name in ("ann", "bo")}
    (tmp_path / "new").mkdir()
    for name, pattern in patterns.items():
        (tmp_path / "faces" / name).mkdir(parents=True)
        for number in range(6):
            image = Image.fromarray(np.uint8(pattern + random.randint(50, size=(9, 7))))
            image.save(tmp_path / f"faces/{name}/{number}.png")
        image.resize((14, 18)).save(tmp_path / f"new/{name}.png")
    flags = {"resize": "6x5", "resamples": 1, "candidate": "ridge", "report": False}
    crdask.sweep(train=tmp_path / "faces", out=tmp_path / "run", **flags)
    crdask.predict(tmp_path / "run", tmp_path / "new", out=tmp_path / "labels.csv")
    found = pd.read_csv(tmp_path / "labels.csv")
    assert found[["id", "label"]].to_numpy().tolist() == [["ann.png", "ann"], ["bo.png", "bo"]]
    chances = crdask.load_model(tmp_path / "run").predict_proba(sorted(tmp_path.glob("new/*")))
    np.testing.assert_allclose(chances.max(axis=1), found["confidence"], rtol=1e-6)


@pytest.mark.parametrize("flags", [{}, {"method": "stack", "fuse": 2}])
def test_an_export_predicts_alike_loads_as_an_estimator_and_holds_no_pickle(
    run, predicted, tmp_path, flags
):
    model, expected = tmp_path / "model", predicted(**flags)
    crdask.export(run.path, model, **flags)
    assert predicted(source=model).equals(expected)
    estimator = crdask.load_model(model)
    assert estimator.predict(NEW).tolist() == expected["label"].tolist()
    np.testing.assert_allclose(estimator.predict_proba(NEW).max(1), expected["confidence"], 1e-6)
    assert {path.suffix for path in model.iterdir()} == {".json", ".npy"}
    arrays = {path.stem: np.load(path, allow_pickle=False) for path in model.glob("*.npy")}
    assert predicted(NEW @ arrays["phi"].T, model, measured=True).equals(expected)


def test_a_damaged_export_is_refused(run, predicted, tmp_path):
    crdask.export(run.path, tmp_path / "model")
    np.save(tmp_path / "model/phi.npy", np.eye(14, 24))
    with pytest.raises(crdask.InputError, match=r"phi\.npy is missing or damaged"):
        predicted(source=tmp_path / "model")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"data": NEW[:, :14]}, "24"),
        ({"method": "stak"}, "did you mean 'stack'"),
        ({"setting": "dim=7"}, "no setting with"),
        ({"fuse": 4}, "3 finished realizations"),
    ],
)
def test_bad_input_is_refused(predicted, flags, message):
    with pytest.raises(crdask.InputError, match=message):
        predicted(**flags)


def test_other_files_are_never_overwritten(run, predicted, tmp_path):
    (tmp_path / "labels.csv").write_text("my,own\n")
    with pytest.raises(crdask.InputError, match="--overwrite"):
        predicted()
    with pytest.raises(crdask.InputError, match="holds other files"):
        crdask.export(run.path, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my,own\n"]
