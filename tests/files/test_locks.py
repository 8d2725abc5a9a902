"""Real processes that race for a folder: on one disk, through mounts of their own, and on S3."""

import fcntl
import os
import shutil
import signal
import subprocess
from contextlib import ExitStack

import pytest
from processes import TESTS, Processes, wait_until

from crdask.errors import InputError
from crdask.files import open_folder

pytestmark = pytest.mark.slow
N_RIVALS = 4


@pytest.fixture
def mounts(tmp_path, processes):
    """One disk as several nodes see it: as on NFS, a lock on a folder binds one mount alone."""
    if not shutil.which("bindfs") or not os.access("/dev/fuse", os.W_OK):
        pytest.skip("this needs FUSE and `bindfs`, which .ci/services installs")
    (disk := tmp_path / "disk").mkdir()
    nodes = [tmp_path / f"node-{number}" for number in range(1, N_RIVALS)]
    for node in nodes:
        node.mkdir()
        processes.program("bindfs", "-f", "--no-allow-other", disk, node).reaches(
            node.is_mount, "a mount"
        )
        processes.callback(subprocess.run, ["fusermount", "-uz", node], check=True)
    return [disk, *nodes]


@pytest.fixture(params=["one node", "several nodes", "s3"])
def places(request, tmp_path):
    """The same folder, as each rival names it."""
    if request.param == "several nodes":
        return [f"{mount}/run" for mount in request.getfixturevalue("mounts")]
    if request.param == "s3":
        return [request.getfixturevalue("bucket")] * N_RIVALS
    return [tmp_path / "run"] * N_RIVALS


def start(processes, *arguments):
    return processes.module("rival", *arguments, PYTHONPATH=TESTS)


def test_another_node_is_kept_out_though_the_systems_lock_lets_it_in(mounts):
    with ExitStack() as stack:
        for mount in mounts:
            stack.callback(os.close, descriptor := os.open(mount, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    for first, second in (mounts[:2], mounts[1::-1], mounts[1:3]):
        held, refused = open_folder(first).locked(), pytest.raises(InputError, match="another job")
        with held, refused, open_folder(second).locked():
            pass


def test_one_rival_wins_each_race_for_a_dead_holders_lease(places, processes, tmp_path):
    """Each races for twenty folders at once, whose leases all expire at the same moment."""
    folders = [[f"{place}/{number}" for number in range(20)] for place in places]
    (tmp_path / "before").mkdir()
    with Processes(tmp_path / "before") as before:
        (before.folder / "go").touch()
        start(before, *folders[-1]).reaches(lambda: len(said(before, "won")) == 20, "its leases")
    if len(set(places)) > 1:
        folders.pop()  # that node would know the holder dead, and win before the race began
    rivals = [start(processes, *each) for each in folders]
    wait_until(lambda: len(said(processes, "ready")) == 20 * len(rivals), "the rivals")
    (tmp_path / "go").touch()
    outcomes = ("won", "refused", "failed")
    wait_until(lambda: len(said(processes, outcomes)) == 20 * len(rivals), "every outcome")
    assert not said(processes, "failed")
    assert sorted(said(processes, "won")) == sorted(map(str, range(20)))
    (tmp_path / "stop").touch()
    for rival in rivals:
        rival.ends()
    assert open_folder(places[0]).sizes() == {}


def said(processes, word):
    """The names of the folders about which the rivals have said this."""
    lines = [line for log in processes.folder.glob("*.log") for line in log.read_text().split("\n")]
    return [line.rpartition("/")[2] for line in lines if line.startswith(word)]


def test_a_holder_that_stalls_past_its_lease_learns_of_it(mounts, processes, tmp_path):
    (tmp_path / "go").touch()
    (holder := start(processes, mounts[1])).says("won")
    os.kill(holder.pid, signal.SIGSTOP)
    with open_folder(mounts[2]).locked():
        os.kill(holder.pid, signal.SIGCONT)
        (tmp_path / "stop").touch()
        holder.wait()
    assert f"another job took over {mounts[1]} while this one was stalled" in holder.output


def test_a_killed_holder_on_this_node_is_not_waited_for(processes, tmp_path, monkeypatch):
    (tmp_path / "go").touch()
    (holder := start(processes, tmp_path / "run")).says("won")
    holder.kill()
    monkeypatch.setattr("crdask.files.locks.time.sleep", lambda _: pytest.fail("it waited"))
    folder = open_folder(tmp_path / "run")
    assert folder.children()
    with folder.locked():
        pass
    assert not folder.children()


def test_a_bucket_that_forbids_deleting_can_be_locked_again(bucket, proxy, monkeypatch):
    monkeypatch.setattr("crdask.files.locks.EXPIRE_SECONDS", 0.5)
    proxy.may_delete, folder = False, open_folder(bucket)
    for _ in range(2):
        with folder.locked():
            pass
    assert len(folder.children()) == 2
