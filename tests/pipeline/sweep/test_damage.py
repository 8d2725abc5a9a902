"""Damaged images by every route: under the default model, and as a sweep's conditions."""

from pathlib import Path

import numpy as np
import pytest
import zarr
from PIL import Image
from runs import block_files, block_keys
from synthetic import faces, subspace_data

import crdask
from crdask.errors import InputError

X, Y = faces(10)
NEW, TRUTH = faces(10, seed=1)
QUIET = {"report": False, "quiet": True}
STUDY = QUIET | {"candidate": ["ridge", "nsc:rank=2"], "combiner": "stack", "resamples": 1}


def corrupted(images, share=0.6):
    random = np.random.RandomState(0)
    noise = random.randint(256, size=images.shape).astype(np.uint8)
    return np.where(random.rand(*images.shape) < share, noise, images)


def covered(images):
    """Black and white stripes, which no copy shows, over the lower half."""
    damaged = images.copy()
    damaged[:, 8:] = 255 * (np.arange(16) // 2 % 2)
    return damaged


DAMAGED = np.concatenate([corrupted(NEW), covered(NEW)])


@pytest.fixture(scope="module")
def model():
    return crdask.CRBoostClassifier().fit(X, Y)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("robust") / "run"
    return crdask.sweep(train=(X, Y), test=(DAMAGED, np.tile(TRUTH, 2)), out=out, **QUIET)


def test_the_default_estimator_withstands_damage_that_its_clean_weights_do_not(model):
    assert model.score(NEW, TRUTH) == 1
    damaged = np.concatenate([corrupted(NEW, 0.7), covered(NEW)])
    is_right = model.predict(damaged) == np.tile(TRUTH, 2)
    assert is_right.mean() > 0.9
    by_clean_weights = (model.residuals(damaged).swapaxes(1, 2) @ model.weights_).argmin(axis=1)
    assert np.mean(by_clean_weights == np.tile(TRUTH, 2)) < is_right.mean()


def test_a_sweep_its_export_and_the_estimator_are_one_model(run, model, tmp_path):
    crdask.export(run.path, tmp_path / "model")
    crdask.predict(
        tmp_path / "model", DAMAGED, out=tmp_path / "p.zarr", probabilities=True, quiet=True
    )
    predicted = zarr.open_array(tmp_path / "p.zarr/probabilities", mode="r")[:]
    np.testing.assert_allclose(predicted, model.predict_proba(DAMAGED), atol=2e-3)
    accuracy = np.mean(predicted.argmax(axis=1) == np.tile(TRUTH, 2))
    assert run.summary["chosen"]["test"] == pytest.approx(accuracy)


def test_a_saved_model_stays_robust_when_samples_and_classes_are_added(model, tmp_path):
    model.save(tmp_path / "model")
    more, labels = faces(1, n_people=7, seed=2)
    for added in [(more[:5], labels[:5]), (more, labels)]:  # the first extends, the second relearns
        loaded = crdask.load_model(tmp_path / "model").add(*added)
        assert loaded.score(DAMAGED, np.tile(TRUTH, 2)) > 0.9
        assert loaded._classifier.blend.seems_damaged(loaded.residuals(DAMAGED)).mean() > 0.9


def test_a_lost_block_of_copies_is_computed_again_alone(run):
    before = block_files(run.path)
    key = next(key for key in block_keys(run.path) if "_damaged_" in key)
    path = Path(run.path, "residuals.zarr", key)
    content = path.read_bytes()
    path.unlink()
    assert crdask.status(run.path)["missing"] == [key]
    again = crdask.sweep(train=(X, Y), test=(DAMAGED, np.tile(TRUTH, 2)), out=run.path, **QUIET)
    assert again.summary["blocks"]["computed"] == 1
    assert path.read_bytes() == content
    assert len(block_files(run.path)) == len(before)


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", [{"validation_per_class": 4}, {"validation_per_class": 4, "refit": True}, {}]
)
def test_copies_are_scored_however_a_sweep_validates(flags, tmp_path, monkeypatch):
    if not flags:  # then each fold is a task of its own
        monkeypatch.setattr(crdask.thresholds, "MAX_EXACT_ATOMS", 30)
    views = ["raw", "hog", "orientations"]
    test = DAMAGED, np.tile(TRUTH, 2)
    run = crdask.sweep(train=(X, Y), test=test, view=views, out=tmp_path, **QUIET, **flags)
    assert any("_damaged_" in key for key in block_keys(run.path))
    assert run.summary["chosen"]["test"] > 0.85
    assert crdask.load_model(run.path).score(*test) > 0.85


def test_levels_are_conditions_that_reach_validation_and_reuse_the_clean_scores(tmp_path):
    clean = crdask.sweep(train=(X, Y), out=tmp_path, **STUDY)
    run = crdask.sweep(train=(X, Y), out=tmp_path, corrupt="0,0.6,0.95", **STUDY)
    assert run.summary["blocks"]["reused"] == clean.summary["blocks"]["computed"]
    table = run.table("methods").query("method == 'ridge'")
    assert list(table["corrupt"]) == [0, 0.6, 0.95]
    assert set(table["occlude"]) == {0}
    for role in ("validation_accuracy", "test_accuracy"):
        assert table[role].iloc[0] == 1
        assert table[role].iloc[2] < 0.6
    assert run.summary["chosen"]["setting"]["corrupt"] == 0
    again = crdask.sweep(train=(X, Y), out=tmp_path, corrupt=0.6, **STUDY)
    assert again.summary["blocks"]["computed"] == 0


def test_the_scores_are_those_of_images_that_the_occluder_covers(tmp_path):
    """A block of share 1 turns every image into the occluder, before Φ or any view."""
    picture = np.full((20, 30), 255, np.uint8)
    Image.fromarray(picture).save(tmp_path / "white.png")
    flags = STUDY | {"occlude": 1, "occluder": tmp_path / "white.png", "scale": "unit"}
    run = crdask.sweep(train=(X, Y), test=(NEW, TRUTH), out=tmp_path / "run", **flags)
    rows = X.reshape(60, -1) / np.linalg.norm(X.reshape(60, -1), axis=1, keepdims=True)
    expected = crdask.residuals(rows, Y, np.full((60, 256), 1 / 16), STUDY["candidate"])
    np.testing.assert_allclose(run.residuals().values, expected, rtol=1e-4)

    (tmp_path / "white.png").unlink()  # the run keeps the picture, and so does its model
    crdask.export(run.path, tmp_path / "model")
    assert list(crdask.load_model(tmp_path / "model").remove(5).classes_) == [0, 1, 2, 3, 4]


def test_tables_and_the_windows_of_a_scene_are_corrupted(tmp_path):
    data = subspace_data([30] * 3, noise=0.1)
    run = crdask.sweep(train=data, out=tmp_path / "table", corrupt=[0, 1], dim=12, **STUDY)
    assert list(run.table("methods").query("method == 'stack'")["test_accuracy"] > 0.7) == [
        True,
        False,
    ]

    truth = np.repeat([1, 2], 200).reshape(20, 20)
    np.save(tmp_path / "map.npy", truth)
    cube = np.random.RandomState(0).rand(20, 20, 6) + 2 * np.eye(6)[truth]
    np.save(tmp_path / "cube.npy", cube)
    flags = STUDY | {"view": "window:size=3", "holdout": "pixels", "corrupt": [0, 1]}
    run = crdask.sweep(
        train=tmp_path / "cube.npy",
        label_file=tmp_path / "map.npy",
        out=tmp_path / "scene",
        **flags,
    )
    assert list(run.table("methods").query("method == 'stack'")["test_accuracy"] > 0.75) == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"occlude": 30}, "for 30%, say 0.3"),
        ({"occluder": "a.png"}, "needs --occlude"),
        ({"occlude": 0.3, "occluder": "absent.png"}, "absent.png"),
        ({"occlude": 0.3, "train": (X.reshape(60, -1), Y)}, "give --image-shape"),
    ],
)
def test_damage_that_cannot_be_done_is_refused(flags, message, tmp_path):
    with pytest.raises(InputError, match=message):
        crdask.sweep(**{"train": (X, Y), "out": tmp_path / "run", **STUDY, **flags})
    assert not (tmp_path / "run").exists()


def test_predict_refuses_other_units_and_negatives_but_not_damage(tmp_path):
    images, new = X.copy(), NEW.copy()
    for each in (images, new):
        each[:, :, :8] //= 16  # a dark background
    crdask.CollaborativeClassifier(scale="centre").fit(images, Y).save(tmp_path / "model")

    def predict(data):
        return crdask.predict(tmp_path / "model", data, out=tmp_path / "labels.csv", quiet=True)

    assert predict(corrupted(new))["samples"] == 60
    for data, message in [(new / 255, "values run"), (255 - new, "negatives")]:
        with pytest.raises(InputError, match=message):
            predict(data)
