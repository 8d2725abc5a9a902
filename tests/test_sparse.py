"""Sparse samples give the results of the same samples given densely, and are never made dense."""

import tracemalloc
from typing import get_args

import numpy as np
import pytest
import scipy.sparse
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file

import crdask
from crdask import thresholds
from crdask.combine import pruning
from crdask.data.csr import CSR
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.data.sparse import as_sparse
from crdask.errors import InputError
from crdask.methods.kernels import KernelName
from crdask.methods.registry import METHODS, parse_candidates
from crdask.model.view_fitting import fit_view
from crdask.preprocessing import sparse_projection
from crdask.preprocessing.projections import RANDOM, random_phi
from crdask.preprocessing.scaling import SCALINGS, choose_scaling
from crdask.store.run.store import RunStore
from crdask.views import ranks

WIDTH = thresholds.MIN_SPARSE_WIDTH + 4
POOL = ["nsc:rank=2", "ridge:eps=0.03", "lasso:eps=0.05", "nsc:kernel=laplacian,eps=0.1"]


def counts(n_rows=36, width=WIDTH, seed=0, per_row=12, vocabulary=None):
    """Word counts in three classes, each with some words of its own."""
    random, labels = np.random.RandomState(seed), np.arange(n_rows) % 3
    columns = random.randint(vocabulary or width, size=(n_rows, per_row))
    columns[:, :4] = 5 * labels[:, None] + random.randint(7, size=(n_rows, 4))
    values = random.randint(1, 6, size=columns.size).astype(float)
    rows = np.repeat(np.arange(n_rows), per_row)
    places = rows.astype(np.int32), columns.ravel().astype(np.int32)
    return scipy.sparse.csr_array((values, places), shape=(n_rows, width)), labels


def awkward(seed, **options):
    """With a repeated row, an empty one, negative values, and a full column far from zero."""
    X, y = counts(seed=seed, **options)
    X = X.toarray()
    X[:, 2] *= -1
    X[:, 30] = 50 + np.random.RandomState(seed).rand(len(X))
    X[3], X[4] = X[0], 0
    return scipy.sparse.csr_array(X), y


@pytest.fixture
def never_dense(monkeypatch):
    def refuse(rows, *_, **__):
        raise AssertionError(f"{rows.shape} sparse samples were made dense")

    monkeypatch.setattr(CSR, "__array__", refuse)


def assert_fits_alike(X, y, new, candidates=POOL, **options):
    """A dense default pool has members that need the columns, so the sparse one is named."""
    sparse = crdask.CRBoostClassifier(candidates, **options).fit(X, y)
    named = candidates or [each if "@" in each else f"{each}@raw" for each in sparse.candidates_]
    dense = crdask.CRBoostClassifier(named, **options).fit(X.toarray(), y)
    expected = dense.residuals(new.toarray())
    for form in (new, new.toarray()):
        assert_allclose(sparse.residuals(form), expected, rtol=1e-5, atol=1e-6)
    assert_allclose(sparse.predict_proba(new), dense.predict_proba(new.toarray()), atol=1e-3)
    assert sparse.scale_ == dense.scale_


@pytest.mark.parametrize("vocabulary", [None, 20])
@pytest.mark.parametrize("scale", SCALINGS)
def test_every_scaling_gives_the_dense_scores(scale, vocabulary, never_dense):
    X, y = awkward(0, vocabulary=vocabulary)
    assert_fits_alike(X, y, awkward(1)[0], scale=scale)


@pytest.mark.parametrize("scale", ["auto", "unit"])
def test_the_default_pool_and_views_give_the_dense_scores(scale, never_dense, monkeypatch):
    monkeypatch.setattr(pruning, "MAX_ERROR", -1)  # the dense pool is named, and so is not pruned
    assert_fits_alike(*counts(), counts(seed=1)[0], None, scale=scale)


@pytest.mark.parametrize("whole_cells", [0, 2**22])
@pytest.mark.parametrize("scale", ["unit", "standard"])
@pytest.mark.parametrize(("projection", "dim"), [("gaussian", 9), ("pca", 6), ("lda", 2)])
def test_projections_give_the_dense_scores(
    projection, dim, scale, whole_cells, monkeypatch, never_dense
):
    monkeypatch.setattr(thresholds, "WHOLE_PHI_CELLS", whole_cells)
    options = {"projection": projection, "dim": dim, "scale": scale}
    assert_fits_alike(*awkward(0), awkward(1)[0], ["ridge:eps=0.1"], **options)


@pytest.mark.parametrize("scale", ["unit", "centre"])
def test_lanczos_finds_the_dense_principal_axes(scale, monkeypatch):
    monkeypatch.setattr(thresholds, "MAX_DIRECT_PCA_SAMPLES", 0)
    options = {"projection": "pca", "dim": 4, "scale": scale}
    assert_fits_alike(*counts(), counts(seed=1)[0], ["ridge:eps=0.1"], **options)


def test_empty_cells_are_filled_as_in_dense_samples(never_dense):
    (X, y), new = counts(), counts(seed=1)[0]
    X.data[::17] = new.data[::11] = np.nan
    assert_fits_alike(X, y, new, ["ridge"], impute=True, views="auto")


@pytest.mark.parametrize("candidate", ["ridge:omega=variance", "sklearn.naive_bayes:GaussianNB"])
def test_a_method_that_needs_the_columns_gets_them(candidate):
    assert_fits_alike(*counts(), counts(seed=1)[0], [candidate])


@pytest.mark.parametrize("held_cells", [0, 2**25])
@pytest.mark.parametrize("projection", RANDOM)
def test_a_phi_drawn_in_blocks_is_the_whole_one(projection, held_cells, monkeypatch):
    monkeypatch.setattr(sparse_projection, "BLOCK_CELLS", 2 * 41)
    monkeypatch.setattr(thresholds, "HELD_PHI_CELLS", held_cells)
    draw = 3, projection, 7, 1, 41
    drawn = sparse_projection.DrawnPhi(*draw)
    for seed in range(2):
        X = as_sparse(counts(3, 41, seed)[0])
        assert_allclose(drawn(X), X.toarray() @ random_phi(*draw).T, atol=1e-12)


@pytest.mark.parametrize("max_quantiles", [16, 1024])
def test_sparse_ranks_are_the_dense_ones(max_quantiles, monkeypatch):
    monkeypatch.setattr(ranks, "MAX_QUANTILES", max_quantiles)
    X, new = (as_sparse(awkward(seed)[0]) for seed in range(2))
    X.data[::13] = new.data[::7] = np.nan
    sparse, dense = (
        fit_view(ranks.Ranks(), X, Schema(WIDTH, n_used=n), 0)(SampleSet.bare(new))
        for n in (1, None)
    )
    assert sparse.nnz == new.nnz
    assert_array_equal(sparse.toarray(), dense)


def test_the_scaling_is_chosen_as_for_dense_samples():
    X = counts()[0]
    present = (X > 0).astype(float)
    unit = X.multiply(1 / np.sqrt(X.multiply(X).sum(axis=1))[:, None])
    found = set()
    for form in map(as_sparse, (X.power(3), present, -present, unit)):
        chosen = choose_scaling(form, WIDTH, False, "none")
        assert chosen == choose_scaling(form.toarray(), WIDTH, False, "none")
        found.add(chosen)
    assert len(found) == 4


def test_residuals_and_codes_of_every_method_are_the_dense_ones(never_dense):
    (X, y), new = counts(), counts(seed=1)[0]
    X.data += np.random.RandomState(0).rand(X.nnz)  # rounding would decide between tied neighbours
    kernels = [f"ridge:kernel={name}" for name in get_args(KernelName)]
    for candidate in parse_candidates([*METHODS, *kernels, "ridge:neighbours=9"]):
        if not candidate.method.needs_columns and candidate.spelling != "logistic":  # inexact
            expected = crdask.residuals(X.toarray(), y, new.toarray(), candidate.spelling)
            found = crdask.residuals(X, y, new, candidate.spelling)
            assert_allclose(found, expected, rtol=1e-4, atol=1e-4, err_msg=candidate.spelling)
    expected = crdask.encode(X.toarray(), new.toarray(), "ridge")
    assert_allclose(crdask.encode(X, new, "ridge"), expected, atol=1e-7)


def sweep(train, out, **flags):
    flags = {"candidate": "ridge", "combiner": "stack", "resamples": 1} | flags
    return crdask.sweep(train=train, out=out, quiet=True, **flags)


@pytest.mark.parametrize("first", ["sparse", "dense"])
def test_a_run_is_reused_whichever_way_its_samples_come(first, tmp_path):
    X, y = counts()
    forms = [X, X.toarray()][:: 1 if first == "sparse" else -1]
    sweep((forms[0], y), tmp_path)
    scores = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/ridge_*/c.*")}
    sweep((forms[1], y), tmp_path, candidate=["ridge", "nsc:rank=2"])
    assert scores
    assert scores == {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/ridge_*/c.*")}
    assert list(tmp_path.glob("*/nsc_test_*/c.*"))


@pytest.mark.parametrize(
    "flags", [{"view": "auto"}, pytest.param({"dim": 8, "realizations": 1}, marks=pytest.mark.slow)]
)
def test_a_million_columns_go_from_file_to_labels_in_little_memory(flags, tmp_path, never_dense):
    (X, y), (new, truth) = (counts(90, 10**6, seed) for seed in range(2))
    run, model, data = tmp_path / "run", tmp_path / "model", tmp_path / "new.npz"
    dump_svmlight_file(X, y, str(tmp_path / "train.svm"))
    sweep(str(tmp_path / "train.svm"), run, **flags)
    store = RunStore.open(crdask.files.open_folder(run))
    width = store.identity.sources["train"].n_features
    scipy.sparse.save_npz(data, new[:, :width])
    group = zarr.open_group(run / "residuals.zarr/data/train", mode="r")
    stored = tuple(group[name][:] for name in ("data", "indices", "indptr"))
    assert (scipy.sparse.csr_array(stored, tuple(group.attrs["shape"])) != X[:, :width]).nnz == 0

    tracemalloc.start()
    crdask.export(run, out=model)
    crdask.predict(model, data, out=tmp_path / "labels.zarr", quiet=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 90 * 8e6 / 5
    assert sum(path.stat().st_size for path in model.iterdir()) < 10**5
    labels = zarr.open_array(tmp_path / "labels.zarr/label")[:]
    assert_array_equal(labels, crdask.load_model(run).predict(new[:, :width]))
    assert "dim" in flags or np.mean(labels == truth) > 0.8


def test_new_samples_in_other_units_and_bad_values_are_named(tmp_path):
    (X, y), new = counts(), counts(seed=1)[0]
    sweep((X, y), tmp_path / "run", scale="centre")
    with pytest.raises(InputError, match="far outside"):
        crdask.predict(tmp_path / "run", 1000 * new, out=tmp_path / "labels.csv")
    X.data[X.indptr[6] - 1] = np.inf
    with pytest.raises(InputError, match=f"sample 6, feature {X.indices[X.indptr[6] - 1] + 1} is"):
        sweep((X, y), tmp_path / "other")


def test_what_cannot_be_held_is_refused_before_any_work(tmp_path, monkeypatch):
    X, y = counts(30_000, 2 * 10**6, per_row=6)
    with pytest.raises(InputError, match="ridge:omega=variance needs every column"):
        sweep((X, y), tmp_path, candidate="ridge:omega=variance")
    with pytest.raises(InputError, match="--projection pca"):
        sweep((X, y), tmp_path)
    assert not list(tmp_path.iterdir())

    monkeypatch.setattr(thresholds, "MAX_SPAN_CELLS", 30**2)
    sweep(counts(), tmp_path, train_per_class=8)
    with pytest.raises(InputError, match="--rows split"):
        crdask.export(tmp_path, out=tmp_path / "model")
