import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import crdask
from crdask.config.model_spec import spec_of
from crdask.config.options import Job
from crdask.files import open_folder
from crdask.store import migrations
from crdask.store.model.exported import ExportedModel
from crdask.store.run.plan import Plan
from crdask.store.run.store import RunStore
from crdask.store.stored_spec import StoredSpec

HERE = Path(__file__).parent


def stored_metadata(model):
    return json.loads((HERE / model / "model.json").read_text())


@pytest.mark.parametrize(("version", "revision"), [(1, 0), (2, 0), (3, 1)])
def test_runs_and_models_keep_the_reading_rules_of_their_release(version, revision):
    folder = open_folder(HERE / f"format-{version}")
    assert Plan.load(RunStore.open(folder / "run")).sample_schema.revision == revision
    assert ExportedModel.open(folder / "model").metadata.sample_schema.revision == revision
    upgraded = migrations.upgrade_model(stored_metadata(f"format-{version}/model"))
    assert upgraded["layout"]["revision"] == revision


def test_the_description_says_where_a_model_came_from_only_if_no_field_does():
    metadata = stored_metadata("format-3/model")
    assert migrations.upgrade_model(metadata)["from_run"]
    assert not migrations.upgrade_model(metadata | {"description": "stack"})["from_run"]
    assert not migrations.upgrade_model(metadata | {"from_run": False})["from_run"]


def test_a_model_without_groups_keeps_its_exact_repeats_together():
    samples = np.array([[1.0, 2.0], [3.0, 4.0], [1.0, 2.0]])
    assert migrations.model_groups({"samples": samples}).tolist() == [0, 1, 0]
    stored = {"samples": samples, "units": np.array([0, 0, 2])}
    assert migrations.model_groups(stored).tolist() == [0, 0, 2]


@pytest.mark.parametrize(
    "flags",
    [
        {},
        {"view": ["auto"], "dim": [4]},
        {"view": ["raw", "ranks"], "scale": "unit"},
        {"candidate": ["ridge"]},
        {"baseline": ["svm"]},
        {"dim": [4]},
        {"projection": ["lda"]},
        {"noise": ["0.1"]},
        {"bits": [4]},
        {"label": "diagnosis", "group": "patient", "unlabelled": ["?"], "resamples": 2},
    ],
)
def test_an_older_plans_flags_give_all_that_an_export_takes_from_todays_spec(flags):
    job = Job.model_validate(flags)
    plan = {"cells": [], "layout": {}, "job": job.in_words()}
    migrated = StoredSpec.model_validate(migrations.upgrade_plan(plan)["spec"])
    today = StoredSpec.of(spec_of(job))
    assert migrated.pool == today.pool
    assert (migrated.views == [None]) == (today.views == [None])
    assert migrated.settings[0].scale == today.settings[0].scale
    assert json.dumps(migrated.reading) == json.dumps(today.reading)


@pytest.mark.parametrize("name", ["format-1", "format-2", "format-2-gallery"])
def test_a_model_of_an_older_run_is_chosen_from_what_its_sweep_named(name, tmp_path):
    plan = Plan.load(RunStore.open(open_folder(HERE / name / "run")))
    crdask.export(HERE / name / "run", tmp_path, method="stack")
    spec = ExportedModel.open(open_folder(tmp_path)).metadata.spec
    views = plan.job.get("view", ["raw"])
    assert [view.spelling for view in spec.views] == views
    named = [(each.spelling, each.view.spelling) for each in spec.candidates]
    assert sorted(named) == sorted(product(plan.job["candidate"], views))
    assert (spec.pool, spec.settings[0].scale) == (None, "auto")


def test_a_model_of_a_run_of_format_1_is_updated_to_what_a_fresh_fit_gives(tmp_path):
    crdask.export(HERE / "format-1/run", tmp_path, method="stack", realization=0)
    data = np.load(HERE / "format-1/data.npz")
    samples, labels = data["X"], data["y"]
    kept = labels != labels[0]
    updated = crdask.load_model(tmp_path).remove(labels[0])
    candidates = ["nsc:rank=2", "ridge:kernel=rbf,eps=0.1", "lasso"]
    fresh = crdask.CRBoostClassifier(candidates, dim=6).fit(samples[kept], labels[kept])
    np.testing.assert_allclose(updated.predict_proba(samples), fresh.predict_proba(samples))
