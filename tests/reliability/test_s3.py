"""Runs, inputs and outputs on a real S3 server."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from processes import Cluster
from runs import Brake, assert_same_run, block_keys

import crdask
from crdask.files import open_folder


def test_a_run_moved_to_s3_reduces_predicts_and_exports(study, undisturbed, bucket, tmp_path):
    here, there = open_folder(undisturbed), open_folder(f"{bucket}/run #1, 5%?")
    for key in here.sizes():
        there.put(key, here.get(key))
    there.delete("results.csv")
    assert crdask.status(there.location)["complete"]
    assert_same_run(crdask.reduce(there.location).path, undisturbed)

    data = study.flags["test"]
    crdask.predict(undisturbed, data, out=tmp_path / "labels.csv", method="ridge")
    crdask.predict(there.location, data, out=f"{bucket}/labels #1?.csv", method="ridge")
    found = open_folder(bucket).get("labels #1?.csv")
    assert found == (tmp_path / "labels.csv").read_bytes()
    crdask.export(there.location, f"{bucket}/model %41", method="ridge")
    labels = crdask.load_model(f"{bucket}/model %41").predict(np.load(data)["X"])
    np.testing.assert_array_equal(labels, pd.read_csv(io.BytesIO(found))["label"])


@pytest.mark.slow
def test_a_cluster_sweeps_from_s3_to_s3_through_a_kill_and_damage(
    study, undisturbed, bucket, processes, tmp_path
):
    for name in ("train", "test"):
        open_folder(bucket).put(f"{name}.npz", Path(study.flags[name]).read_bytes())
    cluster, brake, out = Cluster(processes), Brake(tmp_path), f"{bucket}/run"
    cluster.add_worker(**brake.environment, BRAKE_SECONDS=0.3)
    remote = study.but(train=f"{bucket}/train.npz", test=f"{bucket}/test.npz")
    arguments = remote.arguments(out, scheduler=cluster.address)
    driver = processes.job("sweep", *arguments)
    driver.reaches(lambda: len(block_keys(out)) >= 6, "six blocks")
    driver.kill()
    brake.release()
    store, key = open_folder(f"{out}/residuals.zarr"), block_keys(out)[0]
    store.put(key, store.get(key)[::-1])
    said = processes.job("sweep", *arguments).ends()
    assert f"{key} is damaged" in said
    assert " 0 reused" not in said
    assert_same_run(out, undisturbed)
