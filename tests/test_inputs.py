"""One model object: saved, loaded, and given what the job was given."""

import pickle

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError
from synthetic import subspace_data

import crdask
from crdask import CollaborativeClassifier, CRBoostClassifier, CROCClassifier, NSCClassifier

X, Y = subspace_data((20, 20, 20, 20), noise=0.2)
POOL = ["nsc:rank=2", "ridge"]


def by_the_job(model, data, folder, **flags):
    crdask.predict(model, data, out=folder / "labels.csv", probabilities=True, quiet=True, **flags)
    return pd.read_csv(folder / "labels.csv")


def assert_alike(model, samples, table):
    np.testing.assert_allclose(model.predict_proba(samples), table.filter(regex="^p_"), atol=1e-5)
    assert model.predict(samples).tolist() == table["label"].tolist()


@pytest.mark.parametrize(
    ("estimator", "names"),
    [
        pytest.param(CRBoostClassifier(), ["10", "2", "b", " c"], marks=pytest.mark.slow),
        (CRBoostClassifier(POOL, projection="pca", dim=12), ["10", "2", "1.1", "1.10"]),
        (NSCClassifier(), [10, 2, -1, 3]),
        (CROCClassifier(impute=True), [1.0, 2.0, 3.0, 4.0]),
        (CollaborativeClassifier(dim=12), [True, False, True, False]),
    ],
)
def test_a_saved_estimator_loads_with_its_own_labels_and_can_be_updated(estimator, names, tmp_path):
    labels = np.array(names)[Y]
    estimator.fit(X, labels).save(tmp_path)
    loaded = crdask.load_model(tmp_path)
    assert loaded.predict(X).tolist() == estimator.predict(X).tolist()
    for model in (loaded, estimator):
        model.add(X[Y == 3] + 0.1, labels[Y == 3])
    loaded.save(tmp_path)
    assert loaded.classes_[np.load(tmp_path / "labels.npy")].tolist() == [*labels, *labels[Y == 3]]
    assert loaded.classes_.tolist() == np.unique(labels).tolist()
    np.testing.assert_allclose(loaded.predict_proba(X), estimator.predict_proba(X), atol=1e-9)


def test_an_estimator_that_was_never_fitted_has_nothing_to_save(tmp_path):
    with pytest.raises(NotFittedError):
        CRBoostClassifier().save(tmp_path)


@pytest.mark.parametrize("flags", [{}, {"resize": "9x7"}])
def test_a_loaded_model_prepares_images_as_the_job_does(flags, tmp_path):
    random = np.random.RandomState(0)
    for n in range(18):
        name, size = (f"train/{n % 2}", (14, 12, 3)) if n < 12 else ("new", (20, 24, 3))
        (tmp_path / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.randint(256, size=size, dtype=np.uint8)).save(
            tmp_path / f"{name}/{n}.png"
        )
    options = {"candidate": POOL, "resamples": 1, "report": False, "quiet": True} | flags
    run = crdask.sweep(train=tmp_path / "train", out=tmp_path / "run", **options)
    crdask.load_model(run.path).save(tmp_path / "model")
    model, paths = crdask.load_model(tmp_path / "model"), sorted(tmp_path.glob("new/*"))
    table = by_the_job(run.path, tmp_path / "new", tmp_path, extrapolate=True)
    pictures = [Image.open(path).copy() for path in paths]
    for given in (tmp_path / "new", paths, tuple(map(str, paths)), pictures, np.array(pictures)):
        assert_alike(model, given, table)
    assert model.explain(paths)["id"].tolist() == list(map(str, paths))


def test_a_loaded_model_finds_its_columns_in_a_data_frame_as_the_job_does(tmp_path):
    frame = pd.DataFrame(X[:, :5]).add_prefix("x").assign(site=np.resize(["n", "s", "w"], len(X)))
    CRBoostClassifier(POOL).fit(frame, Y).save(tmp_path / "model")
    new = frame.iloc[:, ::-1].assign(note="checked")
    new.to_csv(tmp_path / "new.csv", index=False)
    table = by_the_job(tmp_path / "model", tmp_path / "new.csv", tmp_path)
    model = crdask.load_model(tmp_path / "model")
    for given in (new, tmp_path / "new.csv"):
        assert_alike(model, given, table)
    with pytest.raises(crdask.InputError, match="lacks 1 column of the training table: x2"):
        model.predict(new.drop(columns="x2"))


def test_explanations_name_samples_by_their_ids_through_every_change(tmp_path):
    frame = pd.DataFrame(X, [f"s{n}" for n in range(len(X))]).add_prefix("x")
    model = CollaborativeClassifier("lasso").fit(frame[Y < 3], Y[Y < 3])
    assert model.explain(frame[Y < 3])["sample_1"].tolist() == frame.index[Y < 3].tolist()
    model = pickle.loads(pickle.dumps(model))
    model.add(frame[Y == 3], Y[Y == 3]).remove(0).save(tmp_path)
    for each in (model, crdask.load_model(tmp_path)):
        table = each.explain(frame[Y > 0])
        assert table["sample_1"].tolist() == table["id"].tolist() == frame.index[Y > 0].tolist()
        assert table["label"].tolist() == Y[Y > 0].tolist()


def test_samples_with_no_ids_are_named_by_their_places_among_all_that_were_given(tmp_path):
    first, more = (pd.DataFrame(rows).add_prefix("x") for rows in (X[:75], X[75:]))
    CollaborativeClassifier("lasso").fit(first, Y[:75]).add(more, Y[75:]).save(tmp_path)
    table = crdask.load_model(tmp_path).explain(pd.DataFrame(X))
    assert table["sample_1"].tolist() == list(range(80))


def test_a_stranger_is_rejected_until_it_is_added(tmp_path):
    samples, classes = make_blobs(300, 30, centers=6, random_state=0)
    known, new, labels, truth = *np.split(samples, 2), *np.split(classes, 2)
    model = CRBoostClassifier(POOL).fit(known[labels < 5], labels[labels < 5])
    rejected = model.rejected(new, 0.05)
    assert rejected[truth == 5].mean() > 0.8 > 0.2 > rejected[truth < 5].mean()
    model.save(tmp_path / "model")
    table = by_the_job(tmp_path / "model", new, tmp_path, false_accept=0.05)
    assert table["rejected"].tolist() == rejected.tolist()
    model.add(known[labels == 5], labels[labels == 5])
    assert model.rejected(new[truth == 5], 0.05).mean() < 0.2
    with pytest.raises(crdask.InputError, match="less than 1"):
        model.rejected(new, 5)


def test_a_refused_change_leaves_the_model_as_it_was():
    model = CollaborativeClassifier().fit(X, Y)
    before = model.predict_proba(X)
    for change in (
        lambda: model.remove([0, 1, 2]),
        lambda: model.add(X, Y[1:]),
        lambda: model.add(X),
    ):
        with pytest.raises(crdask.InputError):
            change()
    np.testing.assert_array_equal(model.predict_proba(X), before)
