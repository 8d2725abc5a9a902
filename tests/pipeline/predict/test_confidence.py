"""Confidence is true for the dictionary that predicts, however it differs from the split's."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_svmlight_file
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
