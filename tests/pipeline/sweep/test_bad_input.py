"""Bad input gets one clear message before any work, and nothing is written or deleted."""

import numpy as np
import pytest
from synthetic import subspace_data

import crdask

X, Y = subspace_data((12, 12, 9))
GOOD = {"train": (X, Y), "candidate": "ridge", "resamples": 1, "report": False, "quiet": True}


def spoiled(value):
    samples = X.copy()
    samples[4, 2] = value
    return samples, Y


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"train": spoiled(np.nan)}, "sample 5, feature 3 is NaN"),
        ({"test": spoiled(np.inf)}, "sample 5, feature 3 is inf"),
        ({"train": (X, Y[1:])}, "32"),
        ({"test": (X[:, 1:], Y)}, "23"),
        ({"train": (X, Y * 0)}, "one class"),
        ({"train": "absent.npz"}, "absent.npz"),
        ({"train_per_class": 10}, "class '2' has 9 samples, but --train-per-class 10 needs 10"),
        ({"train": (X[:2], [0, 1])}, "no samples to test on"),
        ({"train_per_class": 2.5}, "whole number"),
        ({"realisations": 3}, "did you mean 'realizations'"),
        ({"realizations": 10**5}, "must be at most 10,000"),
        ({"resamples": 10**5}, "must be at most 10,000"),
        ({"resamples": 5000, "folds": 5}, "25,000 splits"),
        ({"resamples": 1000, "realizations": 1000, "dim": 3}, "1,000,000 fits"),
        ({"dim": 60_000}, "over the limit of 50,000"),
        ({"realizations": 0}, "greater than 0"),
        ({"projection": "gausian", "dim": 3}, "did you mean 'gaussian'"),
        ({"projection": "pca"}, "needs --dim"),
        ({"projection": "none", "dim": 3}, "takes no --dim"),
        ({"projection": "pixels", "dim": 25}, "only 24 features"),
        ({"projection": "lda", "dim": 3}, "only 2 Fisher directions"),
        ({"scale": "standardise"}, "did you mean 'standard'"),
        ({"noise": "loud"}, "noise is a standard deviation"),
        ({"candidate": "laso"}, "did you mean 'lasso'"),
        ({"candidate": ["ridge", "nsc"], "dim": 5}, "fills all 6 dimensions.*rounding noise"),
        ({"combiner": "stak"}, "did you mean 'stack'"),
        ({"combiner": "croc"}, "needs a subspace method such as nsc, and a"),
        ({"phi": np.ones((3, 5))}, "3x5 but the samples have 24 features"),
        ({"measured": True}, "needs the --phi"),
        ({"folds": 3, "test": (X, Y)}, "there is test data too"),
        ({"order": "first", "resamples": 2}, "one split"),
        ({"scheduler": "thread"}, "did you mean 'threads'"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(flags, message, tmp_path):
    with pytest.raises(crdask.InputError, match=message):
        crdask.sweep(**GOOD | flags, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_labels_that_are_measurements_are_named_as_the_cause(tmp_path):
    samples = np.random.RandomState(0).uniform(size=(50, 4))
    with pytest.raises(crdask.InputError, match="each class is one sample"):
        crdask.sweep(train=(samples, samples[:, 0]), out=tmp_path)


def test_a_folder_with_other_files_is_left_alone(tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(crdask.InputError, match=r"holds other files \(results.csv\)"):
        crdask.sweep(**GOOD, out=tmp_path)
    assert files_in(tmp_path) == {tmp_path / "results.csv": b"mine"}


@pytest.mark.parametrize(
    ("flags", "difference"),
    [
        ({"train": spoiled(1.0)}, "training samples"),
        ({"train": (X, np.roll(Y, 1))}, "training labels"),
        ({"test": (X, Y)}, "test samples"),
        ({"seed": 1}, r"seed \(0, not 1\)"),
    ],
)
def test_the_run_of_another_data_set_is_refused_naming_what_differs(flags, difference, tmp_path):
    crdask.sweep(**GOOD, out=tmp_path)
    before = files_in(tmp_path)
    with pytest.raises(crdask.InputError, match=difference):
        crdask.sweep(**GOOD | flags, out=tmp_path)
    assert files_in(tmp_path) == before
