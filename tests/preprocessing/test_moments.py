"""Fits from class moments, against fits on the samples themselves."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from synthetic import subspace_data

from crdask.combine.blend import Blend
from crdask.data.row_source import SlicedRows
from crdask.data.sample_set import SampleSet
from crdask.methods.pool import CandidateStatus
from crdask.methods.registry import METHODS, matrices_in, parse_candidates
from crdask.model.cross_fitting import cross_fit
from crdask.model.fit_moments import count_passes, learn_moments
from crdask.model.fitting import SampleFitter
from crdask.model.folds import Fold
from crdask.model.mappers import in_turn
from crdask.model.model import Model
from crdask.model.training_set import TrainingSet
from crdask.model.view_model import ViewedSamples
from crdask.parallel.dask_rows import DaskRows
from crdask.preprocessing.moments import Moments, Spread, merge
from crdask.preprocessing.projection_draw import ProjectionDraw
from crdask.preprocessing.setting import Setting
from crdask.views.registry import RAW

PLAIN = ["nsc:rank=2", "nsc:eps=0.1", "ridge", "ridge:rule=sum,eps=0.5"]
OTHERS = [
    "ridge:rule=regularised,eps=3",
    "ls",
    "ls:rule=sum",
    "procrc:g=0.1",
    "nsc:rank=2,omega=covariance",
    "ridge:omega=variance",
    "ridge:omega=within,rule=sum",
    "ridge:omega=own",
    "ridge:residual=full",
    "nsc:rank=3,residual=full",
]


class Blocks(SlicedRows):
    """Samples in uneven blocks, which count their passes."""

    def __init__(self, samples, cuts=(1, 40, 41, 200)):
        super().__init__(samples)
        self.cuts, self.passes = cuts, 0

    def map_reduce(self, summarise, merge, marks):
        self.passes += 1
        return merge(*map(summarise, *(np.split(x, self.cuts) for x in (self.matrix, marks))))


def data(sizes=(150, 120, 3, 90)):
    X, y = subspace_data(sizes, n_features=10, noise=0.2)
    X = X * np.geomspace(0.1, 10, 10) + 3
    X[:, 4] = 0.7
    return X, y


def both_ways(X, y, setting, spellings=PLAIN, samples=None):
    """Scores under two Φ, of the whole and without some samples: from moments, and from atoms."""
    width = (setting.dim or X.shape[1]) + (setting.scale in ("centre", "standard"))
    pool = parse_candidates(spellings, matrices_in({"own": np.arange(1.0, width + 1)}))
    own = np.random.RandomState(1).rand(6, X.shape[1]) if setting.projection == "file" else None
    recipes = [ProjectionDraw.drawn(setting, 0, number, X.shape[1], own) for number in range(2)]
    rows, queries, log = np.arange(len(y)), X[::7] + 0.1, CandidateStatus()
    left_out = [None, (rows % 5 == 0) & (np.bincount(y)[y] > 3)]
    scanned = TrainingSet.of(samples or Blocks(X), y, rows, y.max() + 1)
    found = [
        fit.fit(pool, log) for own in learn_moments(scanned, recipes, pool, left_out) for fit in own
    ]
    held = TrainingSet.of(X, y, rows, y.max() + 1)
    out = np.flatnonzero(left_out[1])
    folds = [None, Fold(0, len(y), out, out, out)]
    expected = [SampleFitter.of(r, held).fit(pool, log, fold) for r in recipes for fold in folds]
    if samples is None:
        assert scanned.values.passes == count_passes(setting, pool)
    noise = "test/0", np.arange(len(queries))
    scores = [
        np.array([each.score(each.sensor(queries), queries, log, noise) for each in fits])
        for fits in (found, expected)
    ]
    log.raise_first()
    return scores


@pytest.mark.parametrize("scale", ["none", "unit", "zero-mean", "centre", "standard"])
@pytest.mark.parametrize(
    ("projection", "dim"), [("none", None), ("gaussian", 6), ("file", 6), ("pca", 6), ("lda", 3)]
)
def test_moments_give_the_scores_of_the_samples(scale, projection, dim):
    found, expected = both_ways(*data(), Setting(scale, projection, dim))
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("scale", ["unit", "zero-mean", "standard"])
def test_so_they_do_for_every_option_that_needs_no_atoms(scale):
    found, expected = both_ways(*data(), Setting(scale, "gaussian", 6), OTHERS)
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    "setting",
    [
        Setting("unit", "gaussian", 6, noise="10dB", impute=True),
        Setting("standard", "lda", 3, noise="0.1", bits=4, impute=True),
        Setting("centre", impute=True),
    ],
)
def test_gaps_noise_and_bits_are_learned_by_each_fit(setting):
    X, y = data()
    X[np.random.RandomState(0).rand(*X.shape) < 0.1] = np.nan
    X[:, 4] = np.nan if setting.dim else 0
    found, expected = both_ways(X, y, setting, [*PLAIN, "ridge:residual=full"])
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-9)


def test_classes_that_lie_exactly_in_subspaces_keep_their_rank():
    X, y = subspace_data([400, 300, 200], n_features=12, noise=0, rank=2)
    found, expected = both_ways(X, y, Setting("unit"), ["nsc:rank=5", "ls", *PLAIN])
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_large_mean_costs_no_digits():
    rows = np.random.RandomState(0).standard_normal((300, 4)).round(3) * 1000
    parts = [{0: Moments.of(x), 1: Spread.of(x)} for x in np.split(rows + 1e12, [7, 150])]
    whole = merge(*parts)
    np.testing.assert_allclose(whole[0].root.T @ whole[0].root, 299 * np.cov(rows.T), rtol=1e-5)
    np.testing.assert_allclose(whole[1].variances, rows.var(axis=0), rtol=1e-7)


def test_a_dask_array_in_any_chunks_is_scanned_and_indexed():
    X, y = data()
    samples = DaskRows(da.from_array(X, chunks=((5, 0, *[20] * 17, 18), (4, 6))))
    found, expected = both_ways(X, y, Setting("centre", "pca", 5), samples=samples)
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-9)
    np.testing.assert_array_equal(samples.take(np.flatnonzero(y == 2)), X[y == 2])
    assert samples.take(np.arange(0)).shape == (0, 10)


def test_all_other_methods_and_options_need_the_atoms():
    plain = {name for name in METHODS if not parse_candidates(name)[0].method.needs_atoms}
    assert plain == {"nsc", "ridge", "ls", "procrc"}
    options = ["kernel=rbf", "neighbours=5", "omega=forest", "omega=between", "rule=magnitude"]
    pool = parse_candidates(
        f"ridge:{each}" for each in [*options, "adaptive=1", "tikhonov=confidence"]
    )
    assert all(each.method.needs_atoms for each in pool)


def test_a_model_of_a_dask_array_has_the_evidence_and_confidence_of_one_in_memory():
    X, y = data((200, 120, 90))
    pool, rows = tuple(parse_candidates(PLAIN)), np.arange(len(y))
    recipes = tuple(
        ProjectionDraw.drawn(Setting("centre", "gaussian", 6), 0, n, 10) for n in range(2)
    )

    def model(samples):
        training = replace(TrainingSet.of(samples, y, rows, 3), groups=rows // 2)
        view = ViewedSamples.of(RAW, training, 0).model(recipes, pool)
        fitted = cross_fit([view], training, "accuracy", in_turn)
        whole = Model(fitted.views, Blend(np.full(4, 0.25)), fitted.training)
        scores = fitted.validation_scores
        return whole.calibrated(scores, fitted.probes, in_turn), scores

    held, expected = model(X)
    lazy, found = model(DaskRows(da.from_array(X, 150)))
    np.testing.assert_allclose(found.scores, expected.scores, rtol=1e-6)
    assert lazy.blend.inverse_temperature == pytest.approx(held.blend.inverse_temperature, rel=1e-5)
    np.testing.assert_allclose(lazy.training.column_means(), X.mean(axis=0))
    scores = (each.fit(in_turn).scores(SampleSet.bare(X)) for each in (lazy, held))
    np.testing.assert_allclose(*scores, rtol=1e-7, atol=1e-9)
