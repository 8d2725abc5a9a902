"""Dask arrays in the Python functions and the estimators."""

import pickle
import weakref
from collections import Counter

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client
from processes import Cluster
from synthetic import subspace_data
from threadpoolctl import threadpool_info, threadpool_limits

import crdask
from crdask import InputError, thresholds
from crdask.parallel import dask_chunks
from crdask.pipeline.sweep import file_passes, input_records
from crdask.readers import lazy

LINEAR = ["nsc:rank=2", "ridge:eps=0.01"]
NAMES = np.array(["ash", "birch", "cedar"])
METHODS = "predict predict_proba decision_function residuals sparsity_concentration rejected"
close = np.testing.assert_allclose


class Watched:
    """A Dask array that counts how often each chunk is made, and the most rows alive at once."""

    def __init__(self, values, chunks):
        self.counts, self.alive, self.most = Counter(), 0, 0
        whole = da.from_array(values, chunks)
        self.array = whole.map_blocks(self._made, meta=whole._meta, name=f"watched-{id(self)}")

    def _made(self, block, block_id=None):
        self.counts[block_id] += 1
        self.alive += len(block)
        self.most = max(self.most, self.alive)
        weakref.finalize(block := block.copy(), self._freed, len(block))
        return block

    def _freed(self, n_rows):
        self.alive -= n_rows

    def passes(self):
        """How often the chunks that have samples were made."""
        lengths, every = self.array.chunks[0], np.ndindex(self.array.numblocks)
        return {self.counts[at] for at in every if lengths[at[0]]}


def never():
    def refuse(*_, **__):
        raise AssertionError("computed too early")

    return dask.config.set(scheduler=refuse)


def alike(found, expected):
    assert found.dtype == expected.dtype
    if found.dtype.kind == "f":
        close(found, expected, rtol=1e-5, atol=1e-8)
    else:
        np.testing.assert_array_equal(found, expected)


@pytest.fixture(autouse=True)
def in_turn():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.fixture(scope="module")
def many():
    return subspace_data((5000, 4000, 3000), 12)


@pytest.fixture(scope="module")
def few():
    return subspace_data((50, 40, 30), 12, seed=1)


@pytest.fixture(scope="module")
def model(few):
    return crdask.CRBoostClassifier(LINEAR, views="raw").fit(few[0], NAMES[few[1]])


@pytest.mark.parametrize(
    ("flags", "n_passes"), [({"scale": "unit"}, 5), ({"projection": "pca", "dim": 5}, 7)]
)
def test_a_fit_from_moments_has_the_numbers_of_one_in_memory(many, flags, n_passes, tmp_path):
    X, y = many
    watched, flags = Watched(X, 500), {"views": "raw", "scale": "centre"} | flags
    found = crdask.CRBoostClassifier(LINEAR, **flags).fit(watched.array, da.from_array(y, 700))
    expected = crdask.CRBoostClassifier(LINEAR, **flags).fit(X, y)
    assert watched.passes() == {n_passes + 1, n_passes + 2}
    assert watched.most <= 1000
    close(found.validation_accuracy_, expected.validation_accuracy_)
    close(found.predict_proba(X[:99]), expected.predict_proba(X[:99]), atol=1e-5)
    assert len(pickle.dumps(found)) < X.nbytes / 3
    found.save(tmp_path / "model")
    close(crdask.load_model(tmp_path / "model").predict_proba(X[:9]), found.predict_proba(X[:9]))


@pytest.mark.parametrize("form", ["columns", "empty chunks", "unknown", "images", "gaps"])
def test_a_fit_takes_any_chunks(many, form):
    (X, y), groups = many, np.arange(12_000) // 3
    X = X.reshape(-1, 3, 4) if form == "images" else X
    X = np.where(X > 4, np.nan, X) if form == "gaps" else X
    cuts = {"columns": (-1, 5), "empty chunks": ((0, 7000, 0, 1, 4999), 12), "images": (5000, 2, 3)}
    given = [da.from_array(X, cuts.get(form, 5000)), *(da.from_array(v, 5000) for v in (y, groups))]
    if form == "unknown":
        given = [each[given[1] >= 0] for each in given]
    found, expected = (
        crdask.NSCClassifier(2, impute=form == "gaps").fit(*each)
        for each in (given, (X, y, groups))
    )
    assert np.isnan(given[0].shape[0]) == (form == "unknown")
    assert found.scale_ == expected.scale_
    close(found.validation_accuracy_, expected.validation_accuracy_)
    close(found.residuals(given[0]).compute(), expected.residuals(X), rtol=1e-6)
    assert found.score(*given[:2]) == expected.score(X, y)


def test_columns_are_never_joined_into_a_huge_chunk(monkeypatch):
    monkeypatch.setattr(lazy, "MERGED_BYTES", 8000)
    assert lazy.in_whole_samples(da.ones((1000, 10), chunks=(-1, 1))).chunksize == (100, 10)
    assert lazy.in_whole_samples(da.ones((1000, 10), chunks=(30, 1))).chunksize == (30, 10)


def test_the_default_pool_gathers_only_the_samples_that_it_keeps(many, monkeypatch):
    for name, value in {"MIN_STREAMED_SAMPLES": 500, "MAX_HELD_CELLS": 0}.items():
        monkeypatch.setattr(thresholds, name, value)
    monkeypatch.setattr(dask_chunks, "usable_memory", lambda: 1000)
    watched = Watched(many[0], 500)
    found = crdask.CRBoostClassifier().fit(watched.array, many[1])
    assert watched.passes() == {3, 4}
    assert watched.most <= 1000
    assert any("kernel" in spelling for spelling in found.candidates_)


def test_a_model_of_moments_refuses_what_needs_the_samples(many):
    found = crdask.CRBoostClassifier(LINEAR, views="raw").fit(da.from_array(many[0], 5000), many[1])
    for method in ("rejected", "explain", "sparsity_concentration", "remove"):
        with pytest.raises(
            InputError, match=f"{method} needs .* only the class moments .*of 12,000"
        ):
            getattr(found, method)(many[0][:3])


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_matrix])
def test_a_candidate_that_needs_the_atoms_takes_them_if_they_fit(few, form):
    (X, y), pool = few, ["ridge:kernel=rbf", "nsc:rank=2"]
    watched = Watched(X, (50, 12))
    given = watched.array.map_blocks(form, meta=form(X[:0]))
    found, expected = (crdask.CRBoostClassifier(pool, views="raw").fit(v, y) for v in (given, X))
    assert watched.passes() == {1}
    close(found.predict_proba(given).compute(), expected.predict_proba(X))
    close(crdask.residuals(given, y, X, pool), crdask.residuals(X, y, X, pool), atol=1e-9)


def test_a_candidate_that_cannot_have_the_atoms_says_so_before_any_work():
    X, y = da.zeros((400_000, 10**6), chunks=(1000, -1)), np.arange(400_000) % 3
    with never():
        with pytest.raises(InputError, match=r"400,000 .* GB .* lasso needs the samples"):
            crdask.CollaborativeClassifier("lasso", dim=20).fit(X, y)
        with pytest.raises(InputError, match="lasso needs the samples"):
            crdask.residuals(X, y, X, "lasso")
        with pytest.raises(InputError, match="a code has a weight for each"):
            crdask.encode(X, X, "ridge")


@pytest.mark.parametrize("method", METHODS.split())
def test_answers_are_lazy_and_say_what_they_will_be(model, few, method):
    X, watched = few[0], Watched(few[0], ((70, 0, 1, 49), (5, 7)))
    with never():
        answer = getattr(model, method)(watched.array)
    expected = getattr(model, method)(X)
    assert answer.chunks == ((70, 0, 1, 49), *((n,) for n in expected.shape[1:]))
    assert (answer.dtype, type(answer._meta)) == (expected.dtype, np.ndarray)
    alike(answer.compute(), expected)
    assert watched.passes() == {1}
    alike(answer[71:].compute(), expected[71:])
    assert watched.counts[0, 0] == 1


@pytest.mark.parametrize("classes", [[False, True], np.array(["no", "yes"], object), [3.0, 7.0]])
def test_two_classes_of_any_type_come_back_as_they_are(few, classes):
    X, y = few[0], np.asarray(classes)[few[1] % 2]
    fitted = crdask.NSCClassifier(2).fit(X, y)
    for method in (fitted.predict, fitted.decision_function):
        answer = method(da.from_array(X, 50))
        assert (answer.shape, answer.dtype) == ((120,), method(X).dtype)
        alike(answer.compute(), method(X))


def test_a_lazy_answer_is_that_of_the_model_as_it_was(few):
    X, y = few
    fitted = crdask.NSCClassifier(2).fit(X, y)
    answer, expected = fitted.predict(da.from_array(X, 50)), fitted.predict(X)
    fitted.remove(0).add(da.from_array(X[y == 0], 20), da.full(50, 9))
    alike(answer.compute(), expected)
    assert fitted.classes_.tolist() == [1, 2, 9]


def test_a_loaded_model_answers_a_chunk_at_a_time(model, many, tmp_path):
    model.save(tmp_path / "model")
    loaded, (X, y) = crdask.load_model(tmp_path / "model"), many
    watched = Watched(X, 1000)
    assert loaded.score(watched.array, NAMES[y]) == model.score(X, NAMES[y])
    assert (watched.passes(), watched.most) == ({1}, 1000)
    pd.testing.assert_frame_equal(loaded.explain(da.from_array(X[:9], 4)), loaded.explain(X[:9]))


def test_stacks_of_images_are_prepared_as_in_memory(tmp_path):
    random, y = np.random.RandomState(0), np.arange(30) % 2
    X, larger = (random.randint(256, size=(30, 3, n, n)).astype(np.uint8) for n in (8, 12))
    fitted = crdask.NSCClassifier(2).fit(da.from_array(X, (7, 1, 5, 8)), y)
    alike(fitted.residuals(X), crdask.NSCClassifier(2).fit(X, y).residuals(X))
    fitted.save(tmp_path / "model")
    for images in (X, larger, larger[:, 0]):
        alike(fitted.residuals(da.from_array(images, 7)).compute(), fitted.residuals(images))
        for name, data in {"lazy": da.from_array(images, 7), "held": images}.items():
            out = tmp_path / f"{name}.csv"
            crdask.predict(tmp_path / "model", data, out=out, extrapolate=True, overwrite=True)
        assert (tmp_path / "lazy.csv").read_text() == (tmp_path / "held.csv").read_text()


@pytest.mark.slow
def test_a_scenes_windows_reach_across_chunks(tmp_path):
    truth = 1 + np.arange(24 * 20).reshape(24, 20) // 160
    cube = np.random.RandomState(0).standard_normal((24, 20, 6)) + np.eye(6)[truth]
    flags = {"view": "window", "candidate": "ridge", "train_per_class": 20, "quiet": True}
    run = crdask.sweep(train=(da.from_array(cube, 5), truth), out=tmp_path / "run", **flags)
    loaded = crdask.load_model(run.path)
    for given in (cube, cube.transpose(2, 0, 1)):
        with never():
            answer = loaded.residuals(da.from_array(given, 5))
        assert answer.chunks[0] == (100, 100, 100, 100, 80)
        alike(answer.compute(), loaded.residuals(cube))
    for name, data in {"lazy": da.from_array(cube, 5), "held": cube}.items():
        crdask.predict(run.path, data, out=tmp_path / f"{name}.csv")
    assert (tmp_path / "lazy.csv").read_text() == (tmp_path / "held.csv").read_text()


def test_a_wrong_shape_or_type_is_refused_at_once(model, few):
    X = da.from_array(few[0], 50)
    wrong = {"11 features": X[:, 1:], "(?i)complex": X * 1j, "unknown": X[:, X[0] > 0]}
    for words, given in (wrong | {"one row for each sample": X[0]}).items():
        with never():
            with pytest.raises(ValueError, match=words):
                model.predict(given)
            with pytest.raises(InputError, match=words):
                crdask.residuals(*few, given, "ridge")


def test_a_bad_value_is_named_by_its_place_when_it_is_computed(model, many):
    values, y = many[0].copy(), many[1]
    values[7002, 4] = np.nan
    X = da.from_array(values, (1000, 3))
    answer = model.predict(X)
    assert len(answer[:7000].compute()) == 7000
    for work in (
        answer.compute,
        model.predict(da.ma.masked_invalid(X)).compute,
        lambda: crdask.NSCClassifier(2).fit(X, y),
        lambda: crdask.CollaborativeClassifier("lasso").fit(X, y),
    ):
        with pytest.raises(InputError, match="X: sample 7003, feature 5 is NaN"):
            work()
    with pytest.raises(InputError, match=r"X.blocks\[7\]: sample 3, feature 5 is NaN"):
        model.predict(X[da.from_array(y, 1000) >= 0]).compute()
    with pytest.raises(InputError, match=r"X\[7002, 4\] is NaN"):
        crdask.residuals(*many, X, "ridge").compute()
    with pytest.raises(InputError, match=r"X_train\[7002, 4\] is NaN"):
        crdask.residuals(X, y, many[0][:1], "ridge")


def test_residuals_reduce_the_atoms_to_moments_in_one_lazy_pass(many, few):
    (X, y), pool = many, [*LINEAR, "ls", "procrc", "ridge:rule=sum", "nsc:omega=covariance,eps=0.1"]
    atoms, queries = Watched(X, 500), Watched(few[0], 30)
    with never():
        scores = crdask.residuals(atoms.array, y, queries.array, pool)
    expected = crdask.residuals(X, y, few[0], pool)
    close(scores.compute(), expected, rtol=1e-7)
    assert (atoms.passes(), atoms.most, queries.passes(), queries.most) == ({1}, 500, {1}, 30)
    close(crdask.residuals(da.from_array(X, 5000), da.from_array(y), few[0], pool), expected)


@pytest.mark.parametrize("candidate", ["ridge", "omp:atoms=3"])
def test_codes_are_found_a_chunk_at_a_time(few, many, candidate):
    (X, y), new = few, many[0][:200]
    atoms, queries = Watched(X, 50), Watched(new, 40)
    found = crdask.encode(atoms.array, queries.array, candidate, da.from_array(y))
    expected = crdask.encode(X, new, candidate, y)
    assert type(found) is type(expected)
    assert abs(found - expected).max() < 1e-9
    assert (atoms.passes(), queries.passes(), queries.most) == ({1}, {1}, 40)


@pytest.mark.slow
def test_the_jobs_read_a_span_at_a_time(many, tmp_path, monkeypatch):
    monkeypatch.setattr(input_records, "PAGE_BYTES", 300 * 12 * 8)
    monkeypatch.setattr(file_passes, "BATCH_PAGES", 1)
    X, y = (each[:6000] for each in many)
    train, test, new = Watched(X[:3000], 250), Watched(X[3000:], 250), Watched(X, 250)
    flags = {"candidate": LINEAR, "view": "raw", "scheduler": "sync", "quiet": True}
    parts = {"train": (train.array, da.from_array(y[:3000])), "test": (test.array, y[3000:])}
    found = crdask.sweep(**parts, out=tmp_path / "lazy", **flags)
    parts = {"train": (X[:3000], y[:3000]), "test": (X[3000:], y[3000:])}
    expected = crdask.sweep(**parts, out=tmp_path / "held", **flags)
    np.testing.assert_array_equal(found.residuals("test"), expected.residuals("test"))
    assert train.passes() == test.passes() == {1}
    for name, data in {"lazy": new.array, "held": X}.items():
        crdask.predict(found.path, (data, y), out=tmp_path / f"{name}.csv", scheduler="sync")
    assert (tmp_path / "lazy.csv").read_text() == (tmp_path / "held.csv").read_text()
    assert new.passes() == {1, 2}  # some rows are first compared with the training data
    assert max(train.most, test.most, new.most) <= 750


def test_a_job_never_rounds_chunks_to_the_type_that_their_array_claims(few, tmp_path):
    X = da.from_array(few[0], 50).map_blocks(np.negative, dtype=int)
    with pytest.raises(InputError, match="says that it holds int64, but a chunk holds float64"):
        crdask.sweep(train=(X, few[1]), out=tmp_path / "run")


def test_the_model_is_in_one_task_of_the_graph(model, many):
    answer = model.predict(da.random.default_rng(0).random((400, 12), chunks=(10, 12)))
    graph, size = dict(dask.optimize(answer)[0].dask), len(pickle.dumps(model))
    assert sum(len(cloudpickle.dumps(task)) > size / 2 for task in graph.values()) == 1


def blas_threads(_):
    return np.array([max(each["num_threads"] for each in threadpool_info())])


def test_each_chunk_has_one_blas_thread():
    with threadpool_limits(3), dask.config.set(scheduler="threads"):
        found = dask_chunks.mapped(
            blas_threads, da.ones((4, 2), chunks=(1, 2)), "X", np.empty(0, int)
        )
        assert found.compute().tolist() == [1] * 4
        assert blas_threads(None) == 3


@pytest.mark.slow
def test_it_all_works_on_workers_in_other_processes(model, many, few, processes, tmp_path):
    (X, y), cluster = many, Cluster(processes)
    for _ in range(2):
        cluster.add_worker("--nthreads=1")
    with Client(cluster.address) as client, dask.config.set(scheduler=client):
        client.wait_for_workers(2)
        spread = da.from_array(X, (600, 6)).persist()
        for method in METHODS.split():
            answer = getattr(model, method)
            alike(answer(spread[:1300]).compute(), answer(X[:1300]))
        found, expected = (crdask.NSCClassifier(2, dim=6).fit(each, y) for each in (spread, X))
        close(found.residuals(spread).compute(), expected.residuals(X), rtol=1e-6)
        assert found.score(spread, y) == expected.score(X, y)
        scores = crdask.residuals(spread, y, spread[:9], LINEAR)
        close(scores.compute(), crdask.residuals(X, y, X[:9], LINEAR))
        with pytest.raises(InputError, match="X: sample 1, feature 1 is inf"):
            model.predict(spread[:9] + np.inf).compute()
        flags = {"candidate": LINEAR, "view": "raw", "scheduler": client, "quiet": True}
        run = crdask.sweep(train=few, test=(spread, y), out=tmp_path / "run", **flags)
        done = crdask.predict(run.path, spread, out=tmp_path / "labels.csv", scheduler=client)
        assert done["samples"] == len(X)
