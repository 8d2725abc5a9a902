"""What groups do to a whole job, by every route."""

import re
import shlex

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.sparse import random_array

import crdask
from crdask import thresholds
from crdask.config.options import Job
from crdask.data.hashing import row_hashes
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.files import open_folder
from crdask.parallel.dask_rows import DaskRows
from crdask.pipeline.sweep.job import Sweep
from crdask.splitting.groups import SampleFile, find_groups
from crdask.store.run.store import RunStore

QUICK = {"candidate": "knn", "resamples": 1, "report": False, "quiet": True}
RANDOM = np.random.RandomState(0)
ORIGINS = np.arange(320) % 80
SAMPLES = RANDOM.standard_normal((80, 30))[ORIGINS] + 0.05 * RANDOM.standard_normal((320, 30))
LABELS = ORIGINS % 2


def planned(tmp_path, **flags):
    with Sweep.prepare(Job(out=str(tmp_path / "run"), **QUICK | flags)) as sweep:
        return sweep


def test_replicates_of_noise_score_chance_unless_they_are_ungrouped(tmp_path):
    scores = {}
    for group in ("none", None):
        run = crdask.sweep(train=(SAMPLES, LABELS), group=group, out=tmp_path, **QUICK)
        scores[group] = run.summary["chosen"]["test"]
        assert run.summary["blocks"]["reused"] == 0
    assert scores["none"] > 0.9
    assert scores[None] < 0.75
    assert "Near copies: 320 samples form 80 groups" in " ".join(run.summary["notes"])
    np.testing.assert_array_equal(RunStore.open(open_folder(tmp_path)).groups(), ORIGINS)


def test_data_without_copies_has_the_same_split_with_or_without_the_search(tmp_path):
    train = SAMPLES[:80], LABELS[:80]
    plans = [
        planned(tmp_path, train=train, train_per_class=5, group=g).plan for g in ("none", None)
    ]
    assert plans[0].setting_plans == plans[1].setting_plans


def test_a_test_file_that_is_mostly_copies_is_refused_until_it_is_ungrouped(tmp_path):
    files = {"train": (SAMPLES[:60], LABELS[:60]), "test": (SAMPLES[80:160], LABELS[80:160])}
    said = "60 of the 80 test samples are not new.* 1 is a near copy of sample 1 .*group none"
    with pytest.raises(InputError, match=said):
        planned(tmp_path, **files)
    assert planned(tmp_path, **files, group="none").plan.setting_plans[0].split.counts["test"] == (
        80,
    )


def test_subjects_that_a_test_file_shares_are_counted(tmp_path):
    table = pd.DataFrame(SAMPLES[:80]).add_prefix("x").assign(label=np.arange(80) // 4 % 2)
    table["patient"] = [f"P{row // 4}" for row in range(80)]
    table[:41].to_csv(tmp_path / "train.csv", index=False)
    table[41:].to_csv(tmp_path / "test.csv", index=False)
    files = {role: str(tmp_path / f"{role}.csv") for role in ("train", "test")}
    notes = planned(tmp_path, **files, group="patient").plan.notes
    assert "3 test samples are not new to the model" in " ".join(notes)


def test_a_blank_that_chains_a_class_is_shown_and_the_steps_that_are_named_work(tmp_path):
    random = np.random.RandomState(0)
    for number in range(24):
        name = ("clear", "cyst")[number % 2]
        (folder := tmp_path / "images" / name).mkdir(parents=True, exist_ok=True)
        picture, mask = random.randint(256, size=(2, 8, 8), dtype=np.uint8)
        Image.fromarray(picture).save(folder / f"{name} ({number}).png")
        Image.fromarray(mask * (name == "cyst")).save(folder / f"{name} ({number})_mask.png")
    train = str(tmp_path / "images")
    with pytest.raises(InputError, match=r"'clear' cannot be tested.* 12 subjects") as refusal:
        planned(tmp_path, train=train)
    assert re.search(r"_mask.png' .* is identical to .*_mask.png'.* 10 more", str(refusal.value))
    (glob,) = shlex.split(re.search(r"--exclude ('.*?')", str(refusal.value))[1])
    for step in ({"exclude": glob}, {"group": "none"}):
        sweep = planned(tmp_path, train=train, **step)
        split = next(sweep.planner.splits(sweep.plan.setting_plans[0].split.recipe))
        assert sweep.planner.ingested.sample_index.class_sizes(split.rows("test")).all()


@pytest.mark.parametrize("holdout", ["pixels", "blocks"])
def test_a_count_of_an_enlarged_scenes_pixels_is_a_count_of_distinct_ones(holdout, tmp_path):
    cube = np.random.RandomState(0).standard_normal((16, 16, 5))
    truth = 1 + np.indices((16, 16))[1] // 8
    for name, values in {"cube": cube, "truth": truth}.items():
        np.save(tmp_path / f"{name}.npy", values.repeat(3, axis=0).repeat(3, axis=1))
    files = {"train": str(tmp_path / "cube.npy"), "label_file": str(tmp_path / "truth.npy")}
    sweep = planned(tmp_path, **files, train_per_class=5, holdout=holdout)
    train = next(sweep.planner.splits(sweep.plan.setting_plans[0].split.recipe)).rows("train")
    assert len(train) == len(set(sweep.planner.ingested.hashes[train])) == 10


def test_a_share_of_sparse_samples_is_checked_as_the_samples_that_it_comes_to(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(thresholds, "MAX_SPAN_CELLS", 30**2)
    train = random_array((100, 5000), density=0.01, rng=0, format="csr"), np.arange(100) % 2
    assert planned(tmp_path, train=train, train_per_class=[0.2, 5]).plan.sample_schema.sparse
    with pytest.raises(InputError, match="50 sparse training"):
        planned(tmp_path, train=train, train_per_class=[0.5, 5])


@pytest.mark.parametrize("ungrouped", [False, True])
def test_estimators_and_updates_find_the_same_groups(ungrouped, tmp_path):
    model = crdask.CRBoostClassifier(candidates="knn")
    model.fit(SAMPLES[:160], LABELS[:160], groups="none" if ungrouped else None)
    assert (model.validation_accuracy_.max() > 0.8) == ungrouped
    model.add(SAMPLES[160:], LABELS[160:]).save(tmp_path / "model")
    units = np.load(tmp_path / "model" / "units.npy")
    np.testing.assert_array_equal(units, np.arange(320) if ungrouped else ORIGINS)


def test_a_dask_array_is_searched_where_it_lies():
    reader = DaskRows(da.from_array(SAMPLES, chunks=((100, 0, 220), 30)))
    groups = find_groups([SampleFile(reader, row_hashes(SAMPLES))], LABELS, Schema(30))
    np.testing.assert_array_equal(groups.numbers, ORIGINS)
