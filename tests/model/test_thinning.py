"""Thinning a set that is too large for the default pool, by every route that such a set takes."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import crdask
from crdask import thresholds
from crdask.config.model_spec import spec_of
from crdask.config.options import Job
from crdask.data.schema import Schema
from crdask.splitting.recipe import SplitRecipe
from crdask.splitting.sample_index import SampleIndex
from crdask.splitting.splits import draw_split
from crdask.splitting.thinning import thin_test, thin_training

QUIET = {"report": False, "quiet": True, "resamples": 1}


def checkerboard(n_samples, seed=0):
    """A board of 3 x 4 squares, which no linear model can tell apart."""
    points = np.random.RandomState(seed).uniform(0, (3, 4), (n_samples, 2))
    return points, points.astype(int).sum(axis=1) % 2


X, Y = checkerboard(3000)
NEW, TRUTH = checkerboard(300, seed=1)


def test_common_classes_keep_their_proportions_and_a_rare_class_keeps_its_samples():
    labels = np.random.RandomState(0).permutation(np.repeat(range(3), [150_000, 50_000, 20]))
    kept = thin_training(labels, 10_000, np.random.RandomState(0))
    assert (np.diff(kept) > 0).all()
    assert 9997 <= len(kept) <= 10_000
    common, less_common, rare = np.bincount(labels[kept])
    assert common / less_common == pytest.approx(3, rel=0.02)
    assert rare == 20


def test_the_draw_is_spread_over_the_file_and_depends_on_the_seed_alone():
    labels = np.arange(10_000) % 2
    first, again, other = (thin_training(labels, 1000, np.random.RandomState(n)) for n in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert np.bincount(first // 2500).min() > 200


def test_a_thinned_test_set_gives_a_rare_class_no_more_than_its_share():
    labels = np.repeat([0, 1, 2], [99_000, 999, 1])
    kept = thin_test(labels, 1000, np.random.RandomState(0))
    assert np.bincount(labels[kept]).tolist() == [988, 10, 1]


@pytest.mark.parametrize("sizes", [{}, {"folds": 3}, {"test": 0.5}])
def test_a_thinned_split_keeps_groups_apart_and_the_test_set_that_was_asked_for(sizes):
    units = np.arange(3000) // 10 * 10
    sample_index = SampleIndex(units // 10 % 2, units, ("a", "b"), 2, {"train": 3000}, grouped=True)
    sample_index.counts.update(validation=0, test=0)
    whole, thinned = (
        draw_split(sample_index, SplitRecipe(**sizes, most=n), 0, 0) for n in (None, 500)
    )
    assert len(thinned.rows("train")) == 500
    assert len(thinned.rows("test")) == (len(whole.rows("test")) if sizes else 500)
    for role in ("train", "test"):
        assert np.isin(thinned.rows(role), whole.rows(role)).all()
    assert np.array_equal(thinned.rows("validation"), thinned.rows("train"))
    folds = pd.Series(thinned.folds[thinned.rows("train")])
    assert folds.groupby(units[thinned.rows("train")]).nunique().max() == 1


@pytest.mark.parametrize(
    ("flags", "n_samples", "n_features", "expected"),
    [
        ({}, 2_600_000, 100, None),
        ({}, 2_800_000, 100, 2**26 // 200),
        ({}, 10**8, 100, 2**26 // 200),
        ({}, 10**6, 1000, 100_000),
        ({"view": "raw", "dim": 20}, 2_800_000, 100, None),
        ({"view": "raw", "dim": 20}, 5_000_000, 100, 2**26 // 200),
        ({"view": "ranks"}, 10**8, 100, None),
        ({"candidate": "ridge"}, 10**8, 100, None),
    ],
)
def test_only_the_default_pool_is_thinned_and_only_past_the_limit(
    flags, n_samples, n_features, expected
):
    spec, sizes = spec_of(Job(**flags)), np.full(2, n_samples // 2)
    assert spec.most_samples(Schema(n_features), sizes) == expected


@pytest.mark.slow
def test_a_sweep_and_its_model_stay_nonlinear_and_read_few_samples_at_once(tmp_path, call_it_large):
    reads = call_it_large()
    run = crdask.sweep(train=(X, Y), out=tmp_path / "run", **QUIET)
    assert run.summary["chosen"]["accuracy"] > 0.88
    assert "the default methods learn from 499 samples" in " ".join(run.summary["notes"])
    crdask.export(run.path, out=tmp_path / "model")
    assert max(reads) <= 500
    assert len(np.load(tmp_path / "model/samples.npy")) == 499
    crdask.update(tmp_path / "model", add=checkerboard(20, seed=2), out=tmp_path / "updated")
    for name in ("run", "model", "updated"):
        found = crdask.predict(
            tmp_path / name, (NEW, TRUTH), out=tmp_path / f"{name}.csv", explain=True, quiet=True
        )
        assert found["accuracy"] > 0.88


def test_an_estimator_learns_the_same_nonlinear_model_from_numpy_and_from_dask(call_it_large):
    call_it_large()
    names = np.char.add("row", np.arange(len(Y)).astype(str))
    held, lazy = (
        crdask.CRBoostClassifier().fit(samples, Y, groups=np.arange(len(Y)) // 3, ids=names)
        for samples in (X, da.from_array(X, 700))
    )
    assert lazy.score(NEW, TRUTH) > 0.88
    np.testing.assert_array_equal(lazy.predict_proba(NEW), held.predict_proba(NEW))
    known = lazy._classifier.model.training
    assert known.n_samples <= thresholds.MIN_STREAMED_SAMPLES
    np.testing.assert_array_equal(known.values, X[known.numbers])
    np.testing.assert_array_equal(known.ids, names[known.numbers])
