"""Real signals, sent at seeded moments while blocks are being computed."""

import os
import random
import signal
import sys
import time
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import pytest
import xarray
from processes import Cluster, wait_until
from runs import OWN, Brake, assert_same_run, block_files, block_keys

import crdask

pytestmark = pytest.mark.slow
SEEDS = (0, 1, 2)


@pytest.fixture
def brake(tmp_path):
    return Brake(tmp_path)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"


def await_moment(driver, out, seed):
    """Some blocks are written, and under the brake many calls are still to come."""
    chance = random.Random(seed)
    n_blocks = chance.randint(1, 15)
    driver.reaches(lambda: len(block_keys(out)) >= n_blocks, f"{n_blocks} blocks")
    time.sleep(chance.uniform(0, 0.1))


def assert_resumes(rerun, out, undisturbed):
    before = block_files(out)
    assert 0 < len(before) < 36
    assert f"Chunks of scores: {36 - len(before)} computed, {len(before)} reused." in rerun().ends()
    assert before.items() <= block_files(out).items()
    assert_same_run(out, undisturbed)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_killed_driver_resumes(study, undisturbed, processes, brake, out, seed):
    driver = processes.job("sweep", *study.arguments(out), **brake.environment, BRAKE_SECONDS=0.3)
    await_moment(driver, out, seed)
    driver.kill()
    assert_resumes(lambda: processes.job("sweep", *study.arguments(out)), out, undisturbed)


def test_a_driver_killed_before_its_first_block_resumes(study, undisturbed, processes, brake, out):
    for name in ("zarr.json", "data", "splits", "plan"):
        driver = processes.job("sweep", *study.arguments(out), **brake.environment, BRAKE_SECONDS=9)
        driver.reaches((out / "residuals.zarr" / name).exists, name)
        driver.kill()
    assert study.sweep(out).summary["blocks"]["computed"] == 36
    assert_same_run(out, undisturbed)


def test_a_driver_killed_on_a_cluster_resumes_there(study, undisturbed, processes, brake, out):
    cluster = Cluster(processes)
    cluster.add_worker(**brake.environment)
    arguments = study.arguments(out, scheduler=cluster.address)
    driver = processes.job("sweep", *arguments)
    await_moment(driver, out, seed=3)
    driver.kill()
    before = block_files(out)
    brake.release()
    processes.job("sweep", *arguments).ends()
    assert before.items() <= block_files(out).items()
    assert_same_run(out, undisturbed)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_killed_worker_needs_no_rerun(study, undisturbed, processes, brake, out, seed):
    cluster = Cluster(processes)
    workers = {w.pid: w for w in (cluster.add_worker(**brake.environment) for _ in range(2))}
    driver = processes.job("sweep", *study.arguments(out, scheduler=cluster.address))
    await_moment(driver, out, seed)
    workers[brake.callers()[-1]].kill()
    before = block_files(out)
    assert len(before) < 36
    assert "Chunks of scores: 36 computed, 0 reused." in driver.ends()
    assert before.items() <= block_files(out).items()
    assert_same_run(out, undisturbed)


def test_a_task_outlives_more_preemptions_than_dask_allows(
    study, undisturbed, processes, brake, out
):
    cluster = Cluster(processes)
    driver = processes.job("sweep", *study.arguments(out, scheduler=cluster.address))
    for _ in range(5):
        worker = cluster.add_worker(**brake.environment, BRAKE_SECONDS=100)
        driver.reaches(lambda pid=worker.pid: pid in brake.callers(), "a worker to compute")
        worker.kill()
    cluster.add_worker()
    driver.ends()
    assert "marked as failed because 4 workers died" in cluster.scheduler.output
    assert_same_run(out, undisturbed)


def test_a_task_that_kills_every_worker_ends_the_sweep(study, processes, out):
    cluster = Cluster(processes)
    flags = {"candidate": "paced:Fatal", "realizations": 1, "scheduler": cluster.address}
    driver = processes.job("sweep", *study.arguments(out, **flags))
    for _ in range(30):
        worker = processes.module("dask", *cluster.worker_arguments())
        wait_until(lambda w=worker: (driver.poll(), w.poll()) != (None, None), "a death")
        if driver.poll() is not None:
            break
    assert "most likely by running out of memory" in driver.ends(1)


@pytest.mark.parametrize("seed", SEEDS[:2])
def test_a_killed_scheduler_is_named_and_the_run_resumes(
    study, undisturbed, processes, brake, out, seed
):
    cluster = Cluster(processes)
    worker = cluster.add_worker(**brake.environment)
    arguments = study.arguments(out, scheduler=cluster.file)
    driver = processes.job("sweep", *arguments)
    await_moment(driver, out, seed)
    cluster.scheduler.kill()
    assert f"error: lost the scheduler at {cluster.address}" in driver.ends(1)
    worker.kill()
    Cluster(processes).add_worker()
    assert_resumes(lambda: processes.job("sweep", *arguments), out, undisturbed)


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize(
    ("number", "scheduler"),
    [
        (signal.SIGINT, "threads"),
        (signal.SIGTERM, "threads"),
        (signal.SIGINT, "sync"),
        (signal.SIGINT, "processes"),
        (signal.SIGTERM, "processes"),
        (signal.SIGTERM, "cluster"),
    ],
)
def test_a_signal_stops_the_job_without_waiting_for_its_tasks(
    study, undisturbed, processes, brake, out, number, scheduler
):
    endless = {**brake.environment, "BRAKE_SECONDS": 3600}
    if scheduler == "cluster":
        (cluster := Cluster(processes)).add_worker(**endless)
        scheduler = cluster.address
    study.sweep(out, realizations=1)
    arguments = study.arguments(out, scheduler=scheduler, workers=1)
    driver = processes.job("sweep", *arguments, **endless)
    driver.reaches(brake.callers, "a task to start")
    children = psutil.Process(driver.pid).children(recursive=True)
    # A terminal sends Ctrl-C to the whole group, and `kill` sends SIGTERM to one process.
    (os.killpg if number == signal.SIGINT else os.kill)(driver.pid, number)
    said = driver.ends(128 + number)
    assert f"To resume, run the same command:\n  {sys.executable} -m crdask.jobs.sweep --" in said
    assert said.rstrip().endswith(f"--out={out}")
    wait_until(lambda: all(map(is_gone, children)), "the local workers to end")
    assert_resumes(lambda: processes.job("sweep", *study.arguments(out)), out, undisturbed)


def test_local_workers_end_with_a_killed_driver(study, processes, brake, out):
    arguments = study.arguments(out, scheduler="processes", workers=1)
    driver = processes.job("sweep", *arguments, **brake.environment, BRAKE_SECONDS=3600)
    driver.reaches(brake.callers, "a task to start")
    os.kill(driver.pid, signal.SIGKILL)
    worker = brake.callers()[0]
    wait_until(lambda: not psutil.pid_exists(worker) or is_gone(psutil.Process(worker)), "its end")


@pytest.mark.parametrize("name", ["labels.csv", "labels.zarr"])
def test_a_killed_prediction_resumes(study, undisturbed, processes, brake, tmp_path, name):
    data, out = study.flags["test"], tmp_path / name
    arguments = (undisturbed, data, f"--out={out}", f"--method={OWN}", f"--trust={OWN}")
    driver = processes.job("predict", *arguments, **brake.environment, BRAKE_SECONDS=0.5)
    stamps = lambda: list(tmp_path.glob("labels*/stamp/c.*[0-9]"))  # noqa: E731
    driver.reaches(lambda: len(stamps()) >= 3, "three blocks")
    driver.kill()
    n_done = len(stamps())
    assert not out.is_file()
    assert not (out / "label").exists()
    said = processes.job("predict", *arguments).ends()
    assert f"Reused {n_done} of 19 chunks of labels" in said
    crdask.predict(undisturbed, data, out=tmp_path / "whole.csv", method=OWN, trust=OWN)
    found = pd.read_csv(out) if out.is_file() else xarray.open_zarr(out, consolidated=False)
    np.testing.assert_array_equal(found["label"], pd.read_csv(tmp_path / "whole.csv")["label"])


def test_a_second_sweep_on_a_run_in_progress_is_refused(study, undisturbed, processes, brake, out):
    first = processes.job("sweep", *study.arguments(out), **brake.environment, BRAKE_SECONDS=2)
    first.reaches(brake.callers, "a task to start")
    second = processes.job("sweep", *study.arguments(out, candidate="ridge:eps=1"))
    assert f"error: another job is at work in {out}" in second.ends(2)
    brake.release()
    first.ends()
    assert_same_run(out, undisturbed)
