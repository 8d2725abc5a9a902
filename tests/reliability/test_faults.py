"""Each fault of the surroundings is named, and loses nothing that was finished."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from processes import TESTS, Cluster, free_ports, wait_until
from runs import Brake, assert_same_run, block_files, block_keys

import crdask
from crdask.errors import RunError
from crdask.parallel import cluster as connection

pytestmark = pytest.mark.slow
needs_namespaces = pytest.mark.usefixtures("namespaces")
SWEEP = (sys.executable, "-m", "crdask.jobs.sweep")


def with_mounts(processes, script, folder, *command):
    """Run the script, in which $0 is `folder` and "$@" the command, with mounts of its own."""
    return processes.program(
        "unshare", "--mount", "bash", "-c", script, folder, *command, PYTHONPATH=TESTS
    )


@needs_namespaces
def test_a_disk_that_fills_up_is_named_and_the_run_resumes(study, undisturbed, processes, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    brake = Brake(tmp_path)
    script = f"""
        mount -t tmpfs -o size=16m tmpfs "$0"
        BRAKE={brake.path} BRAKE_SECONDS=0.3 "$@" &
        until compgen -G "$0/run/residuals.zarr/*_test_*/c.*[0-9].0" >/dev/null; do sleep 0.05; done
        cat /dev/zero >"$0/filler" 2>/dev/null
        wait $!; status=$?
        cp -r "$0/run" kept; exit $status
    """
    sweep = with_mounts(processes, script, disk, *SWEEP, *study.arguments(disk / "run"))
    assert "the disk is full" in sweep.ends(1)
    n_kept = len(block_keys(tmp_path / "kept"))
    assert 0 < n_kept < 36
    assert study.sweep(tmp_path / "kept").summary["blocks"]["reused"] == n_kept
    assert_same_run(tmp_path / "kept", undisturbed)


@needs_namespaces
def test_a_job_too_large_for_the_disk_is_refused_before_it_starts(study, processes, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=1m tmpfs "$0"; "$@"; status=$?; ls "$0" >left; exit $status'
    sweep = with_mounts(processes, script, disk, *SWEEP, *study.arguments(disk / "run"))
    assert "but the disk has only" in sweep.ends(2)
    assert not (tmp_path / "left").read_text()


@needs_namespaces
def test_a_read_only_run_is_named_and_can_still_be_reduced_elsewhere(
    study, finished, processes, tmp_path
):
    script = 'mount --bind -o ro "$0" "$0" && exec "$@"'
    arguments = study.arguments(finished, realizations=4)
    assert "read-only" in with_mounts(processes, script, finished, *SWEEP, *arguments).ends(1)
    reduce = (sys.executable, "-m", "crdask.jobs.reduce", finished, "--out=elsewhere")
    with_mounts(processes, script, finished, *reduce).ends()
    assert crdask.open_run(tmp_path / "elsewhere").results.equals(crdask.open_run(finished).results)


@needs_namespaces
@pytest.mark.parametrize("joins_late", [False, True])
def test_a_worker_that_cannot_see_the_store_is_named(
    study, undisturbed, processes, tmp_path, joins_late
):
    cluster, brake, out = Cluster(processes), Brake(tmp_path), tmp_path / "run"
    study.sweep(out, realizations=1)
    before, arguments = block_files(out), study.arguments(out, scheduler=cluster.address)
    if joins_late:
        first = cluster.add_worker(**brake.environment, BRAKE_SECONDS=3600)
        driver = processes.job("sweep", *arguments)
        driver.reaches(brake.callers, "a task to start")
        first.kill()
    script = 'mount -t tmpfs tmpfs "$0" && exec "$@"'
    worker = (sys.executable, "-m", "dask", *cluster.worker_arguments())
    with_mounts(processes, script, out, *worker).says("Registered to")
    if not joins_late:
        driver = processes.job("sweep", *arguments)
    assert f"cannot see the store {out}/residuals.zarr" in driver.ends(1)
    assert before.items() <= block_files(out).items()
    assert_same_run(study.sweep(out).path, undisturbed)


def test_a_worker_with_another_version_is_named(study, processes, tmp_path):
    other = tmp_path / "other"
    shutil.copytree(Path(crdask.__file__).parent, other / "crdask")
    (other / "crdask/version.py").write_text('__version__ = "0.0.1"\n')
    cluster = Cluster(processes)
    command = (sys.executable, "-m", "dask", *cluster.worker_arguments())
    processes.program(*command, PYTHONPATH=other).says("Registered to")
    driver = processes.job("sweep", *study.arguments(tmp_path / "run", scheduler=cluster.address))
    expected = f"has crdask version 0.0.1 but the driver has version {crdask.__version__}"
    assert expected in driver.ends(1)
    assert not (tmp_path / "run").exists()


def test_an_unreachable_scheduler_is_named(study, processes, tmp_path):
    address = f"tcp://127.0.0.1:{free_ports(1)[0]}"
    driver = processes.job("sweep", *study.arguments(tmp_path / "run", scheduler=address))
    assert f"cannot reach the scheduler at {address}" in driver.ends(1)


@pytest.mark.parametrize("noticed", [False, True])
def test_a_scheduler_that_dies_as_the_job_connects_is_named(processes, monkeypatch, noticed):
    cluster, connected = Cluster(processes), connection._client

    def and_then_lost(*arguments):
        client = connected(*arguments)
        cluster.scheduler.kill()
        wait_until(lambda: not noticed or client.status != "running", "the client to notice")
        return client

    monkeypatch.setattr(connection, "_client", and_then_lost)
    with pytest.raises(RunError, match="lost the scheduler at"):
        connection.open_cluster(cluster.address, 1, 5).__enter__().check_ready()


def test_a_scheduler_with_no_workers_is_waited_for_aloud_and_then_named(study, processes, tmp_path):
    arguments = study.arguments(tmp_path / "run", scheduler=Cluster(processes).address, wait=1)
    said = processes.job("sweep", *arguments).ends(1)
    assert "has no workers; waiting 1 s" in said
    assert "has had no workers for 1 s" in said


def test_a_scheduler_that_freezes_is_named(study, processes, tmp_path):
    cluster, brake = Cluster(processes), Brake(tmp_path)
    cluster.add_worker(**brake.environment, BRAKE_SECONDS=3600)
    arguments = study.arguments(tmp_path / "run", scheduler=cluster.address, wait=1)
    driver = processes.job("sweep", *arguments)
    driver.reaches(brake.callers, "a task to start")
    os.kill(cluster.scheduler.pid, signal.SIGSTOP)
    assert "has stopped answering" in driver.ends(1)
