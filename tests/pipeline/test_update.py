import json
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from PIL import Image
from sklearn.datasets import load_wine
from synthetic import subspace_data

import crdask
from crdask import CRBoostClassifier, InputError

POOL = ["nsc:rank=2", "ridge:eps=0.03", "ridge:kernel=rbf,rule=sum"]
QUICK = {"resamples": 1, "report": False, "quiet": True, "scheduler": "sync"}
SIZES = (12,) * 13
X, Y = subspace_data(SIZES, noise=0.5)
NEW, TRUTH = subspace_data((200,) * 13, noise=0.5, seed=1)


def exported(folder, train, choosing=None, **flags):
    crdask.sweep(train=train, out=folder / "run", **QUICK | flags)
    crdask.export(folder / "run", folder / "model", **choosing or {})
    return folder / "model"


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def card_of(model):
    return json.loads((model / "model.json").read_text())


@pytest.fixture(scope="module")
def twelve(tmp_path_factory):
    """An exported model of all the classes but the last."""
    return exported(tmp_path_factory.mktemp("twelve"), (X[Y < 12], Y[Y < 12]), candidate=POOL)


def assert_calibrated(model, samples, truth):
    """Overall, and among the less and the more confident half."""
    chances = model.predict_proba(samples)
    confidence, right = chances.max(axis=1), model.classes_[chances.argmax(axis=1)] == truth
    assert 0.5 < right.mean() < 0.95  # or calibration would be no test
    for half in np.array_split(np.argsort(confidence), 2):
        assert confidence[half].mean() == pytest.approx(right[half].mean(), abs=0.07)


def test_one_more_class_keeps_the_weights_and_stays_calibrated(twelve, tmp_path):
    before = files_in(twelve)
    done = crdask.update(twelve, add=(X[Y == 12], Y[Y == 12]), out=tmp_path)
    assert (done["samples"], done["classes"]) == (156, 13)
    assert files_in(twelve) == before
    assert card_of(tmp_path)["weights"] == card_of(twelve)["weights"]
    model, fresh = crdask.load_model(tmp_path), CRBoostClassifier(POOL).fit(X, Y)
    assert_calibrated(model, NEW, TRUTH)
    for rows in (TRUTH >= 0, TRUTH == 12):
        assert model.score(NEW[rows], TRUTH[rows]) > fresh.score(NEW[rows], TRUTH[rows]) - 0.04
    in_python = crdask.load_model(twelve).add(X[Y == 12], Y[Y == 12])
    np.testing.assert_allclose(in_python.predict_proba(NEW), model.predict_proba(NEW), atol=1e-9)


def test_small_additions_add_up_to_learning_again(twelve):
    model = crdask.load_model(twelve)
    weights = model.add(NEW[:10], TRUTH[:10] % 12).weights_
    assert weights.tolist() == card_of(twelve)["weights"]
    model.add(NEW[10:20], TRUTH[10:20] % 12)
    fresh = CRBoostClassifier(POOL).fit(
        np.vstack([X[Y < 12], NEW[:20]]), [*Y[Y < 12], *TRUTH[:20] % 12]
    )
    np.testing.assert_allclose(model.predict_proba(NEW), fresh.predict_proba(NEW), atol=1e-9)


def test_confidence_follows_a_model_that_grows_and_shrinks():
    """Confidence is as exact as the training samples' accuracy is known, so they are many."""
    samples, labels = subspace_data((40,) * 13, noise=0.5, seed=2)
    model = CRBoostClassifier(POOL).fit(X[Y < 3], Y[Y < 3]).add(samples, labels)
    assert_calibrated(model, NEW, TRUTH)
    assert_calibrated(model.remove(range(3)), NEW[TRUTH >= 3], TRUTH[TRUTH >= 3])


def table(path, secret):
    """Whose class `secret` differs with the argument in every way that a table can."""
    samples, labels = subspace_data((14, 14, 14), 6, noise=0.3)
    random = np.random.RandomState(0)
    rest = pd.DataFrame(samples.round(2)).add_prefix("x")
    rest["site"] = random.choice(["north", "south"], len(rest))
    rest["sample_id"] = [f"s{n}x" for n in random.permutation(len(rest))]
    rest["label"] = np.array(["a", "b", "c"])[labels]
    own = rest.sample(9 + 20 * secret, random_state=secret).assign(label="secret")
    own["x0"] = np.random.RandomState(secret).standard_normal(len(own)) * 1000**secret
    own["site"] = np.resize(["north", f"hidden{secret}"], len(own))
    own["sample_id"] = [f"hidden{'-' * 9 * secret}{n}y" for n in range(len(own))]
    pd.concat([own, rest] if secret else [rest, own]).to_csv(path, index=False)
    return path


def images(path, secret):
    for name, seed, count in [("a", 5, 7), ("b", 6, 7), ("secret", secret, 5 + 4 * secret)]:
        random = np.random.RandomState(seed)
        (path / name).mkdir(parents=True)
        pattern = random.uniform(0, 120, (12, 12))
        for n in range(count):
            pixels = pattern + random.uniform(0, 130, pattern.shape)
            Image.fromarray(pixels.astype(np.uint8)).save(path / name / f"{n}.png")
    return path


def sparse(path, secret):
    rows = [scipy.sparse.random(20, 5000, 0.02, random_state=n) for n in (5, 6, secret)]
    return scipy.sparse.vstack(rows).tocsr(), np.repeat(["a", "b", "secret"], 20)


LEARNED = {"candidate": POOL, "dim": [2, 3], "projection": "pca"}
RANDOM = {"candidate": POOL, "dim": 3, "realizations": 1}


@pytest.mark.parametrize(
    ("data", "flags"),
    [
        (table, {"candidate": POOL, "impute": True}),
        pytest.param(table, {}, marks=pytest.mark.slow),
        pytest.param(table, LEARNED, marks=pytest.mark.slow),
        pytest.param(table, RANDOM, marks=pytest.mark.slow),
        pytest.param(table, {"candidate": POOL, "projection": "lda"}, marks=pytest.mark.slow),
        pytest.param(images, {}, marks=pytest.mark.slow),
        pytest.param(sparse, {"candidate": POOL}, marks=pytest.mark.slow),
    ],
)
def test_models_that_differ_only_in_a_removed_class_become_the_same(data, flags, tmp_path):
    before, after = [], []
    for secret in (0, 1):
        (folder := tmp_path / str(secret)).mkdir()
        train = data(folder / ("data.csv" if data is table else "data"), secret)
        model = exported(folder, train, **flags)
        crdask.update(model, remove="secret", out=folder / "new")
        before.append(card_of(model))
        after.append(files_in(folder / "new"))
    assert before[0]["sharpness"] != before[1]["sharpness"]
    assert after[0]["model.json"].decode() == after[1]["model.json"].decode()
    assert after[0] == after[1]
    for word in ("secret", "hidden"):
        for content in after[0].values():
            assert word.encode() not in content
            assert word.encode("utf-32-le") not in content


@pytest.mark.slow
def test_removing_a_class_gives_the_model_that_never_saw_it():
    rows = Y < 4
    model = CRBoostClassifier().fit(X[rows], Y[rows]).remove(1)
    fresh = CRBoostClassifier().fit(X[rows & (Y != 1)], Y[rows & (Y != 1)])
    assert model.classes_.tolist() == [0, 2, 3]
    np.testing.assert_array_equal(model.predict_proba(NEW), fresh.predict_proba(NEW))


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_removed_class_leaves_no_wider_number_type(form, tmp_path):
    rows = np.pad(np.uint8(np.abs(X) * 40), ((0, 0), (0, 5000)))
    for name, secret in [("bytes", rows[Y == 2]), ("floats", rows[Y == 2] / 7)]:
        model = CRBoostClassifier("ridge").fit(form(rows[Y < 2]), Y[Y < 2])
        model.add(form(secret), Y[Y == 2]).remove(2).save(tmp_path / name)
    assert files_in(tmp_path / "bytes") == files_in(tmp_path / "floats")


def test_a_sensor_keeps_its_phi_when_a_class_is_removed(tmp_path):
    rows = Y < 4
    model = exported(tmp_path, (X[rows], Y[rows]), candidate="ridge", dim=[4, 5], realizations=6)
    crdask.update(model, remove=1, out=tmp_path / "new")
    assert card_of(model)["realizations"] != [0]
    assert files_in(tmp_path / "new")["phi.npy"] == files_in(model)["phi.npy"]


def test_a_method_that_was_asked_for_is_kept(twelve, tmp_path):
    crdask.update(twelve.with_name("run"), method="nsc:rank=2", remove=[0, "1"], out=tmp_path)
    model = crdask.load_model(tmp_path)
    assert (model.candidates_, model.classes_.tolist()) == (["nsc:rank=2"], list(range(2, 12)))


def test_added_files_are_labelled_and_grouped_by_the_rules_of_training(tmp_path):
    random = np.random.RandomState(0)
    for folder, kinds in {"old": "ab", "more": "c"}.items():
        (tmp_path / folder).mkdir()
        for kind, subject, shot in product(kinds, range(4), range(3)):
            image = Image.fromarray(random.randint(256, size=(4, 4), dtype=np.uint8))
            image.save(tmp_path / folder / f"{kind}{subject}_{shot}.png")
    model = exported(tmp_path, tmp_path / "old", candidate="ridge", label_pattern="^(.)")
    model = crdask.load_model(model).add(tmp_path / "more").add(np.eye(4)[None] * 99, ["other"])
    model.save(tmp_path / "new")
    assert model.predict(tmp_path / "more").tolist() == ["c"] * 12
    assert model.classes_.tolist() == ["a", "b", "c", "other"]
    assert np.load(tmp_path / "new/units.npy").tolist() == [n - n % 3 for n in range(37)]


def test_a_table_gains_categories_and_its_subjects_stay_together(tmp_path):
    frame = pd.read_csv(table(tmp_path / "all.csv", 0))
    frame["subject"] = frame["label"] + (frame.groupby("label").cumcount() // 2).astype(str)
    frame[frame["label"] != "secret"].to_csv(tmp_path / "old.csv", index=False)
    frame[frame["label"] == "secret"].iloc[:, ::-1].to_csv(tmp_path / "more.csv", index=False)
    model = exported(tmp_path, tmp_path / "old.csv", candidate=POOL, group="subject")
    crdask.update(model, add=tmp_path / "more.csv", out=tmp_path / "new")
    names = card_of(tmp_path / "new")["layout"]["feature_names"]
    samples, ids, units = (np.load(tmp_path / f"new/{n}.npy") for n in ("samples", "ids", "units"))
    expected = pd.get_dummies(frame, columns=["site"], prefix_sep="=")[names]
    assert "site=hidden0" in names
    np.testing.assert_allclose(samples, expected.astype(float), rtol=1e-6)
    assert ids.tolist() == frame["sample_id"].tolist()
    np.testing.assert_array_equal(pd.factorize(units)[0], pd.factorize(frame["subject"])[0])


@pytest.mark.slow
def test_the_command_replaces_a_class_and_passes_over_images_that_it_has(tmp_path):
    model = exported(tmp_path, images(tmp_path / "old", 0), candidate=POOL)
    images(tmp_path / "more", 1)
    arguments = [model, "--remove", "secret", "--add", tmp_path / "more", "--out", tmp_path / "new"]
    command = [sys.executable, "-m", "crdask.jobs.update", *arguments]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "Skipping 14 samples" in said
    assert "23 samples of 3 classes" in said
    assert (
        crdask.load_model(tmp_path / "new").predict(tmp_path / "more/secret").tolist()
        == ["secret"] * 9
    )
    with pytest.raises(InputError, match="has all of these samples already"):
        crdask.update(tmp_path / "new", add=tmp_path / "more", out=tmp_path / "again")
    (tmp_path / "more/secret").rename(tmp_path / "more/Secret")
    with pytest.raises(InputError, match="'secret' and 'Secret' differ only in how"):
        crdask.update(model, add=tmp_path / "more", out=tmp_path / "again")


def test_an_image_is_known_by_its_pixels_wherever_it_is_read_from(tmp_path):
    paths = sorted(images(tmp_path / "all", 0).glob("[ab]/*"))
    model = CRBoostClassifier("ridge").fit(paths, [path.parent.name for path in paths])
    model.add(tmp_path / "all").save(tmp_path / "model")
    assert len(np.load(tmp_path / "model/labels.npy")) == 19
    with Image.open(paths[0]) as image:
        for each in (model, crdask.load_model(tmp_path / "model")):
            assert each.predict(image).tolist() == ["a"]
        with pytest.raises(InputError, match="has all of these samples already"):
            model.add(image, ["a"])
    paths[0].rename(tmp_path / "all/b/moved.png")
    with pytest.raises(InputError, match=r"b/moved.png is 'b' here, and 'a' there.*--relabel"):
        model.add(tmp_path / "all")
    done = crdask.update(tmp_path / "model", remove="a", add=tmp_path / "all", out=tmp_path / "new")
    assert done["samples"] == 19


def test_a_row_with_an_id_is_not_added_under_a_second_label(caplog):
    ids = np.array([f"s{n}" for n in range(36)])
    model = CRBoostClassifier("ridge").fit(X[:36], Y[:36], ids=ids)
    with pytest.raises(InputError, match=r"2 of these samples under another label: s0 is '1' here"):
        model.add(X[:2], [1, 1], ids=ids[:2])
    model.add(X[:2] + 0.01, Y[:2], ids=ids[:2])
    assert "for 2 of these samples, the model already has one with the same ID" in caplog.text


def test_rows_with_no_ids_are_passed_over_only_in_a_table_that_has_grown(twelve, tmp_path, caplog):
    grown = np.vstack([X, X[:1]]), np.append(Y, Y[0])
    assert crdask.update(twelve, add=grown, out=tmp_path / "a")["samples"] == 157
    caplog.clear()
    assert crdask.update(twelve, add=(X[:3], Y[:3]), out=tmp_path / "b")["samples"] == 147
    assert "for 3 of these samples, the model already has one with the same values" in caplog.text


@pytest.mark.parametrize("change", ["grown", "shuffled", "a row dropped", "counted from 1"])
def test_a_table_saved_with_its_index_adds_only_its_new_rows(change, tmp_path):
    wine = load_wine(as_frame=True).frame.sample(frac=1, random_state=0, ignore_index=True)
    if change == "counted from 1":
        wine.index += 1
    wine[:170].to_csv(tmp_path / "old.csv")
    model = exported(tmp_path, tmp_path / "old.csv", candidate="ridge")
    if change == "a row dropped":
        wine = wine.drop(3).reset_index(drop=True)
    elif change != "grown":
        wine = wine.sample(frac=1, random_state=1).set_axis(wine.index)
    wine.to_csv(tmp_path / "new.csv")
    assert crdask.update(model, add=tmp_path / "new.csv", out=tmp_path / "new")["samples"] == 178
    with pytest.raises(InputError, match="has all of these samples already"):
        crdask.update(tmp_path / "new", add=tmp_path / "new.csv", out=tmp_path / "again")


def test_samples_that_the_sweep_left_out_as_unlabelled_are_not_added(tmp_path):
    labels = np.array(["a", "b", "todo"])[Y[Y < 3]]
    model = exported(tmp_path, (X[Y < 3], labels), candidate="ridge", unlabelled="todo")
    labels[np.argmax(labels == "todo")] = "a"
    done = crdask.update(model, add=(X[Y < 3], labels), out=tmp_path / "new")
    assert (done["samples"], done["classes"]) == (25, 2)


def test_a_label_that_was_changed_in_a_grown_table_is_named():
    model, labels = CRBoostClassifier("ridge").fit(X[:100], Y[:100]), Y.copy()
    labels[4] = (Y[4] + 1) % 13
    with pytest.raises(InputError, match=f"sample 5 is '{labels[4]}' here, and '{Y[4]}' there"):
        model.add(X, labels)


def test_rows_that_agree_by_chance_are_added(tmp_path):
    answers = np.random.RandomState(0).randint(2, size=(150, 5))
    labels = answers[:, 0]
    model = CRBoostClassifier("ridge").fit(answers[:100], labels[:100])
    model.add(answers[100:], labels[100:]).save(tmp_path)
    assert len(np.load(tmp_path / "labels.npy")) == 150


@pytest.mark.parametrize("n_known", [38, 20])
@pytest.mark.parametrize("candidate", ["ridge", "paced:Centroids"])
def test_grown_sparse_data_is_not_doubled(candidate, n_known, tmp_path):
    rows, labels = scipy.sparse.random(40, 4200, 0.01, "csr", random_state=0), np.arange(40) % 2
    model = CRBoostClassifier(candidate).fit(rows[:n_known], labels[:n_known])
    model.add(rows, labels).save(tmp_path)
    assert len(np.load(tmp_path / "labels.npy")) == 40
    with pytest.raises(InputError, match="has all of these samples already"):
        crdask.load_model(tmp_path, trust="paced:Centroids").add(rows, labels)


@pytest.mark.parametrize(("classes", "n_added"), [([2, 10], 2), ([2, 10], 12), ([False, True], 12)])
def test_a_class_named_by_text_leaves_the_old_labels_as_they_were(classes, n_added, tmp_path):
    known = np.array(classes)[Y[Y < 2]]
    model = CRBoostClassifier("ridge").fit(X[Y < 2], known)
    model.add(X[Y == 2][:n_added], ["oak"] * n_added).save(tmp_path)
    for each in (model, crdask.load_model(tmp_path)):
        assert list(map(repr, each.classes_)) == list(map(repr, [*classes, "oak"]))
        assert (each.predict(X[Y < 2]) == known).mean() == each.score(X[Y < 2], known) > 0.9
    assert model.remove("oak").classes_.dtype == known.dtype


def test_a_removed_class_is_gone_from_the_recorded_flags(tmp_path):
    data = images(tmp_path / "data", 0)
    flags = {"exclude": ["secret/0.png", "*/1.png"], "label_pattern": "^(a|secret|b)/"}
    model = exported(tmp_path, data, candidate="ridge", **flags)
    crdask.update(model, remove="secret", out=tmp_path / "new")
    assert "secret" not in (tmp_path / "new/model.json").read_text()
    assert card_of(tmp_path / "new")["reading"] == {
        "exclude": ["*/1.png"],
        "label_pattern": "^(a|b)/",
    }
    # A class that is only replaced keeps its bad image out.
    assert crdask.update(model, remove="secret", add=data, out=tmp_path / "again")["samples"] == 15
    assert card_of(tmp_path / "again")["reading"]["exclude"] == flags["exclude"]


def test_sparse_samples_in_other_units_are_refused_as_dense_ones_are():
    rows, labels = sparse(None, 0)
    model = CRBoostClassifier("ridge", scale="none").fit(rows[::2], labels[::2])
    with pytest.raises(InputError, match="far outside the training data"):
        model.add(rows[1::2] * 1000, labels[1::2])
    assert model.add(rows[1::2], labels[1::2]).score(rows, labels) == 1


def test_a_folder_that_holds_no_model_is_named(tmp_path):
    with pytest.raises(InputError, match="typo is not a run, nor a model"):
        crdask.update(tmp_path / "typo", remove=0, out=tmp_path / "new")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({}, "nothing would change"),
        ({"remove": "110"}, "unknown class '110'; did you mean"),
        ({"remove": range(11)}, "fewer than two classes"),
        ({"add": (X[:, :5], Y)}, "has 5 features per sample but 24"),
        ({"add": (X * np.nan, Y)}, "sample 1, feature 1 is NaN"),
        ({"add": (X * 1000, Y)}, "far outside the training data.*--extrapolate"),
        ({"remove": 1, "method": "stack"}, "no --method to choose"),
        ({"remove": 1, "out": None}, "--out"),
    ],
)
def test_a_bad_update_is_refused_and_writes_nothing(twelve, tmp_path, flags, message):
    with pytest.raises(InputError, match=message):
        crdask.update(twelve, **{"out": tmp_path / "new"} | flags)
    assert not (tmp_path / "new").exists()


def test_far_samples_join_as_a_new_class_or_when_insisted_on(twelve, tmp_path):
    for label, flags in [(99, {}), (0, {"extrapolate": True})]:
        out = tmp_path / str(label)
        done = crdask.update(twelve, add=(X[:3] * 1000, [label] * 3), out=out, **flags)
        assert done["samples"] == 147


def test_neither_the_old_model_nor_other_files_are_written_over(twelve, tmp_path):
    (tmp_path / "link").symlink_to(twelve)
    for out in (twelve, twelve / "inside", tmp_path / "link"):
        with pytest.raises(InputError, match="would change the old model"):
            crdask.update(twelve, remove=0, out=out)
    with pytest.raises(InputError, match="holds other files"):
        crdask.update(twelve, remove=0, out=tmp_path)


def test_a_format_1_model_is_refused_until_its_run_is_exported_again(tmp_path):
    stored = shutil.copytree(Path(__file__).parents[1] / "store/format-1", tmp_path / "stored")
    name, *others = card_of(stored / "model")["classes"]
    with pytest.raises(InputError, match=r"format 1.*export the run again"):
        crdask.update(stored / "model", remove=name, out=tmp_path / "new")
    with pytest.raises(InputError, match="export the run again"):
        crdask.load_model(stored / "model").remove(name)
    crdask.export(stored / "run", tmp_path / "again")
    crdask.update(tmp_path / "again", remove=name, out=tmp_path / "new")
    assert card_of(tmp_path / "new")["classes"] == others


@pytest.mark.slow
def test_a_scene_gains_pixels_but_its_windows_lose_no_class(tmp_path):
    stored = shutil.copytree(Path(__file__).parents[1] / "store/format-2", tmp_path / "stored")
    crdask.export(stored / "run", tmp_path / "model")
    before, cube, truth = (
        card_of(tmp_path / "model"),
        *(np.load(stored / f"{n}.npy") for n in ("cube", "truth")),
    )
    with pytest.raises(InputError, match="windows average each pixel"):
        crdask.update(tmp_path / "model", remove=before["classes"][0], out=tmp_path / "new")
    model = crdask.load_model(tmp_path / "model").add(cube[::-1] + 9, (truth[::-1] == 1) * 9)
    assert model.classes_.tolist() == [*map(int, before["classes"]), 9]
    assert (model.predict(cube + 9)[truth.ravel() == 1] == 9).mean() > 0.9


def test_the_users_weights_for_features_carry_over_but_not_those_for_samples(tmp_path):
    rows = Y < 3
    matrices = {"noise": np.linspace(1, 2, 24), "costs": np.linspace(1, 2, 36)}
    options = {"matrices": matrices, "scale": "unit"}
    pool = ["ridge", "ridge:omega=noise"]
    CRBoostClassifier(pool, **options).fit(X[rows], Y[rows]).save(tmp_path)
    fresh = CRBoostClassifier(pool, **options).fit(X[Y < 2], Y[Y < 2])
    found = crdask.load_model(tmp_path).remove(2).residuals(NEW)
    np.testing.assert_array_equal(found, fresh.residuals(NEW))
    with pytest.raises(InputError, match="your own weight for each training sample"):
        CRBoostClassifier("ridge:tikhonov=costs", **options).fit(X[rows], Y[rows]).remove(2)
