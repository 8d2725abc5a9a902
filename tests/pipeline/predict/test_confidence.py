"""Confidence is true for the dictionary that predicts, however it differs from the split's."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import load_digits, load_svmlight_file
from synthetic import subspace_data

import crdask

POOL = ["nsc:eps=0.01", "ridge:eps=0.03", "ridge:kernel=rbf,gamma=3,rule=sum,eps=0.03"]
MODELS = [{}, {"method": POOL[0]}, {"method": "crboost"}, {"fuse": 3}]


def assert_calibrated(run, samples, labels, out, **flags):
    crdask.predict(run.path, samples, out=out, quiet=True, **flags)
    table = pd.read_csv(out)
    excess = table["confidence"] - (table["label"] == labels)
    bins = np.minimum((15 * table["confidence"]).astype(int), 14)
    assert abs(excess.mean()) < 0.03
    assert excess.groupby(bins).sum().abs().sum() / len(table) < 0.05


@pytest.mark.parametrize("size", [500, 50, 5])
def test_refits_on_1_10_and_100_times_the_rows_are_calibrated(size, tmp_path):
    train, new = (subspace_data([n] * 3, noise=0.8, seed=n) for n in (500, 1500))
    run = crdask.sweep(
        train=train,
        test=(new[0][:30], new[1][:30]),
        train_per_class=size,
        dim=12,
        realizations=3,
        candidate=POOL,
        combiner=["crboost", "stack"],
        report=False,
        out=tmp_path / "run",
    )
    for flags in MODELS:
        assert_calibrated(run, *new, tmp_path / "labels.csv", **flags)


@pytest.mark.slow
def test_pendigits_is_calibrated_after_a_sweep_on_five_of_each_class(real_data, tmp_path):
    samples, labels = load_svmlight_file(str(real_data / "libsvm/pendigits.scale"))
    samples, labels = samples.toarray(), labels.astype(int)
    flags = {"train_per_class": 5, "test_per_class": 20, "resamples": 1, "report": False}
    run = crdask.sweep(train=(samples[:4000], labels[:4000]), out=tmp_path / "run", **flags)
    for model in MODELS[:3]:
        assert_calibrated(run, samples[4000:], labels[4000:], tmp_path / "labels.csv", **model)


def subjects(n_subjects, n_rows, random):
    """Rows that are alike within a subject, with labels that are noise, and their subjects."""
    subject = np.repeat(np.arange(n_subjects), n_rows)
    rows = random.normal(size=(n_subjects, 20))[subject]
    return rows + 0.5 * random.normal(size=rows.shape), subject % 2, subject


@pytest.mark.parametrize("combiner", ["stack", "crboost"])
def test_confidence_is_near_chance_for_a_few_subjects_with_no_signal(combiner):
    confidences = []
    for random in map(np.random.RandomState, range(6)):
        rows, labels, subject = subjects(12, 25, random)
        model = crdask.CRBoostClassifier(POOL, combiner=combiner, views="raw")
        model.fit(rows, labels, groups=subject)
        confidences.append(model.predict_proba(subjects(100, 1, random)[0]).max(axis=1).mean())
    assert np.mean(confidences) < 0.56


def test_every_route_gives_the_same_cautious_confidence(tmp_path):
    """The last test sample is a blank frame."""
    samples, labels = load_digits(return_X_y=True)
    train, new = (samples[:100], labels[:100]), np.vstack([samples[100:300], np.zeros(64)])
    flags = {"candidate": POOL, "view": "raw", "resamples": 1, "report": False, "quiet": True}
    run = crdask.sweep(train=train, test=(new, labels[100:301]), out=tmp_path / "run", **flags)
    crdask.export(run.path, tmp_path / "model")
    crdask.predict(run.path, new, out=tmp_path / "labels.csv", quiet=True)
    predicted = pd.read_csv(tmp_path / "labels.csv")["confidence"].to_numpy()
    exported = crdask.load_model(tmp_path / "model").predict_proba(new).max(axis=1)
    fitted = crdask.CRBoostClassifier(POOL, views="raw").fit(*train).predict_proba(new).max(axis=1)
    np.testing.assert_allclose(exported, predicted, atol=1e-6)
    np.testing.assert_allclose(fitted, predicted, atol=1e-4)
    for confidence in (predicted, run.predictions["confidence"].to_numpy()):
        assert confidence[-1] < 0.15
        assert np.median(confidence) > 0.8
        assert confidence.max() < 1 - 0.5 / 101


def test_an_added_class_that_is_unlike_the_others_is_named_with_confidence():
    samples, labels = load_digits(return_X_y=True)
    model = crdask.CRBoostClassifier(POOL, views="raw").fit(samples[:200], labels[:200])
    corners = np.random.RandomState(0).uniform(0, 1, (40, 64))
    corners[:, [0, 7, 56, 63]] = 16
    model.add(corners[:15], np.full(15, 10))
    assert model.predict_proba(corners[15:])[:, 10].min() > 0.9


@pytest.mark.slow
def test_a_model_of_fifty_photographs_is_never_sure(real_data, tmp_path):
    def photographs(part, count):
        folders = sorted((real_data / "flowers" / part).iterdir())
        paths = [path for folder in folders for path in sorted(folder.iterdir())[:count]]
        return list(map(str, paths)), np.array([path.parent.name for path in paths])

    model = crdask.CRBoostClassifier().fit(*photographs("train", 10))
    paths, truth = photographs("test", 30)
    chances = model.predict_proba(paths)
    assert chances[model.classes_[chances.argmax(axis=1)] != truth].max() < 0.92
    for colour in ("black", "grey", "white"):
        Image.new("RGB", (320, 240), colour).save(tmp_path / "blank.png")
        assert model.predict_proba([str(tmp_path / "blank.png")]).max() < 0.5
