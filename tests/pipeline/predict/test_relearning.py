"""A run's model, chosen again for rows that have outgrown the run's split."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from synthetic import clusters, exclusive_or, faces

import crdask
from crdask import thresholds
from crdask.config.options import ModelSelectionOptions
from crdask.errors import InputError
from crdask.model.mappers import in_turn
from crdask.model.training_set import TrainingSet
from crdask.parallel.start import local_engine
from crdask.pipeline.models import open_model
from crdask.pipeline.update import learning as update_learning

FLAGS = {"resamples": 1, "combiner": "stack", "report": False, "quiet": True}
TRAIN, NEW = exclusive_or(160, 4), exclusive_or(200, 4, seed=1)


def opened(run, **choosing):
    return open_model(run, ModelSelectionOptions(**choosing), local_engine())


def spellings(model):
    return {candidate.spelling for view in model.views for candidate in view.candidates}


def assert_a_worker_loads_the_same(found):
    loaded = found.source.load(in_turn)
    np.testing.assert_array_equal(loaded.training.numbers, found.model.training.numbers)
    for ours, theirs in zip(found.model.views, loaded.views, strict=True):
        assert ours.projections[0].setting == theirs.projections[0].setting
        np.testing.assert_array_equal(ours.training.values, theirs.training.values)
    assert spellings(loaded) == spellings(found.model)
    np.testing.assert_array_equal(loaded.blend.weights, found.model.blend.weights)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("few") / "run"
    return crdask.sweep(train=TRAIN, train_per_class=5, out=out, **FLAGS).path


def test_the_model_is_the_one_that_all_the_rows_would_give_and_says_so(run, tmp_path):
    before = crdask.open_run(run).summary
    description = crdask.export(run, tmp_path / "model")
    assert "learned again from all 160 samples" in description
    assert description.endswith("for only 10 samples")
    expected = crdask.CRBoostClassifier().fit(*TRAIN).predict_proba(NEW[0])
    found = crdask.load_model(tmp_path / "model").predict_proba(NEW[0])
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert crdask.open_run(run).summary == before
    assert crdask.export(run, tmp_path / "model") == description  # over its own earlier export


def test_another_runs_export_is_not_replaced(run, tmp_path):
    flags = FLAGS | {"train_per_class": 5, "view": "raw"}
    crdask.export(run, tmp_path / "model", method="stack@ranks")
    other = crdask.sweep(train=TRAIN, out=tmp_path / "other", **flags).path
    with pytest.raises(InputError, match="--overwrite"):
        crdask.export(other, tmp_path / "model")


@pytest.mark.parametrize("choosing", [{"rows": "split"}, {"method": "nsc:eps=0.01"}])
def test_the_splits_model_and_a_single_candidate_are_kept(run, choosing):
    assert not opened(run, **choosing).source.metadata.is_relearned


@pytest.mark.parametrize(
    "flags",
    [
        {"train_per_class": 0.6},
        {"train_per_class": 5, "candidate": ["ridge", "nsc:eps=0.1"]},
        {"train_per_class": 5, "validation": NEW, "view": "raw"},
        {"train_per_class": 5, "dim": 3, "realizations": 1},
    ],
)
def test_the_runs_weights_are_kept_if_they_still_suit_or_the_user_settled_them(tmp_path, flags):
    run = crdask.sweep(train=TRAIN, out=tmp_path / "run", **FLAGS | flags).path
    found, of_split = opened(run), opened(run, rows="split")
    assert "refitted on every row" in found.source.metadata.description
    np.testing.assert_array_equal(found.model.blend.weights, of_split.model.blend.weights)


@pytest.mark.slow
def test_a_set_too_large_for_exact_kernels_gets_the_large_pool_and_views(tmp_path, monkeypatch):
    images, people = faces(12, n_people=4)
    monkeypatch.setattr(thresholds, "MAX_EXACT_ATOMS", 40)
    run = crdask.sweep(train=(images, people), out=tmp_path / "run", **FLAGS).path
    found = opened(run)
    assert found.source.metadata.is_relearned
    assert all("kernel" not in each or "neighbours" in each for each in spellings(found.model))
    assert all("components" in view.view.spelling for view in found.model.views)
    assert_a_worker_loads_the_same(found)


def test_a_set_too_large_to_hold_is_thinned(run, monkeypatch):
    monkeypatch.setattr(thresholds, "MIN_STREAMED_SAMPLES", 60)
    monkeypatch.setattr(thresholds, "MAX_HELD_CELLS", 0)
    found = opened(run)
    assert 55 <= len(found.model.training) <= 60
    assert f"from {len(found.model.training)} of the 160" in found.source.metadata.description
    assert_a_worker_loads_the_same(found)


def test_a_well_labelled_scene_is_mapped_without_a_search_in_each_view(tmp_path, monkeypatch):
    random = np.random.RandomState(0)
    truth = 1 + np.arange(18)[:, None] // 6 + np.zeros((18, 18), int)
    np.save(tmp_path / "cube.npy", random.rand(4, 6)[truth] + 0.2 * random.randn(18, 18, 6))
    np.save(tmp_path / "map.npy", truth * (np.arange(18) < 14))
    files = {"train": tmp_path / "cube.npy", "label_file": tmp_path / "map.npy"}
    flags = FLAGS | files | {"train_per_class": 5, "holdout": "pixels"}
    run = crdask.sweep(out=tmp_path / "run", **flags).path
    monkeypatch.setattr(thresholds, "MAX_EXACT_ATOMS", 100)
    found = opened(run)
    searching = [
        view.view.spelling
        for view in found.model.views
        for candidate in view.candidates
        if "neighbours" in candidate.spelling
    ]
    assert searching in ([], ["window:size=15"])
    assert_a_worker_loads_the_same(found)
    crdask.predict(run, files["train"], out=tmp_path / "map.csv", quiet=True)
    assert (pd.read_csv(tmp_path / "map.csv")["label"] == truth.ravel()).mean() > 0.95


def test_removing_a_class_from_a_run_gives_what_removing_it_from_its_export_gives(tmp_path):
    train = clusters([20] * 3, n_features=4)
    flags = FLAGS | {"train_per_class": 5, "view": "raw"}
    run = crdask.sweep(train=train, out=tmp_path / "run", **flags).path
    crdask.export(run, tmp_path / "model")
    for name in ("run", "model"):
        crdask.update(tmp_path / name, remove=[2], out=tmp_path / f"{name}-less")
    saved = [(tmp_path / f"{name}-less/model.json").read_text() for name in ("run", "model")]
    assert saved[0] == saved[1]


def test_an_update_of_a_large_set_validates_on_only_enough_samples(monkeypatch):
    monkeypatch.setattr(thresholds, "MAX_EXACT_ATOMS", 50)
    monkeypatch.setattr(update_learning, "ENOUGH_VALIDATION", 20)
    model = crdask.CRBoostClassifier(views="raw").fit(*clusters([50] * 3, 4, noise=0.01))
    samples = clusters([5, 5], 4, noise=0.01)[0]
    assert model.predict_proba(samples).max() > 0.98
    # Twenty samples without a mistake support no more confidence than 20.5 / 21.
    assert 0.9 < model.remove([2]).predict_proba(samples).max() < 0.98


@pytest.mark.parametrize(("group_size", "n_expected"), [(1, 100), (4, 400), (50, 1000)])
def test_enough_independent_samples_validate_and_a_fit_lacks_a_fifth(group_size, n_expected):
    numbers = np.arange(1000)
    training = TrainingSet.of(np.zeros((1000, 1)), numbers // 500, numbers, 2)
    split = replace(training, groups=numbers // group_size).folded(seed=0, enough=100)
    assert len(split.rows("validation")) == pytest.approx(n_expected, rel=0.05)
    assert all(held_out.sum() <= 200 for held_out in split.holdouts())
