import json
from pathlib import Path

import numpy as np
import pytest

from crdask.files import open_folder
from crdask.store import migrations
from crdask.store.model.exported import ExportedModel
from crdask.store.run.plan import Plan
from crdask.store.run.store import RunStore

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
