"""Keeping a second driver out of a folder.

A lease is two files of its holder's own. The **claim** is written once, and the **beat** changes
every second to show that the holder lives, so no clocks are compared. A writer puts down its claim
first and looks for rivals afterwards: of two that race, at least one sees the other. That needs
no conditional write, only a listing that is up to date.

A holder that stalls for six seconds while a rival waits loses the lease. If it wakes, both write.
Their blocks are the same but their tables may not be, so the first job ends with an error that asks
for a rerun.
"""

import hashlib
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crdask.errors import InputError, RunError
from crdask.files.folder import Folder

LEASE = ".lease"
BEAT = ".beat"
RENEW_SECONDS = 1
EXPIRE_SECONDS = 6
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


@contextmanager
def system_lock(folder: Folder) -> Iterator[str]:
    """Hold the operating system's lock on `folder`, and yield a name for the lock's scope.

    The lock ends with the process that holds it. Its scope is one mount on one machine: on NFS or
    Lustre another node gets the same lock at once.
    """
    descriptor = os.open(folder.location, os.O_RDONLY)
    try:
        _take_lock(folder, descriptor)
        boot = BOOT_ID.read_text("utf-8") if BOOT_ID.exists() else ""
        status = os.fstat(descriptor)
        scope = (socket.gethostname(), boot, status.st_dev, status.st_ino)
        yield hashlib.sha256(repr(scope).encode()).hexdigest()[:16]
    finally:
        os.close(descriptor)


@contextmanager
def lease(folder: Folder, scope: str | None = None) -> Iterator[None]:
    """Hold a lease on `folder` during the `with` block.

    `scope` is that of a system lock which the caller holds. The lock proves that earlier holders
    in the same scope are dead, so there is no need to wait for their leases to expire.

    Raises
    ------
    InputError
        If another job holds a lease on the folder.
    RunError
        At the end, if another job took the lease over while this one was stalled.
    """
    claim = _take_lease(folder, f"{LEASE}-{scope or uuid.uuid4().hex[:16]}")
    ended = threading.Event()
    heartbeat = threading.Thread(target=_beat_until_ended, args=(folder, claim, ended), daemon=True)
    heartbeat.start()
    try:
        yield
        if not folder.is_file(claim):
            raise RunError(
                f"another job took over {folder} while this one was stalled, so the outputs may "
                "be a mix of both; run the same command again"
            )
        ended.set()
        heartbeat.join()
    finally:
        ended.set()
        heartbeat.join(RENEW_SECONDS)  # a job that fails does not wait for storage that may be gone


def _take_lock(folder: Folder, descriptor: int) -> None:
    import fcntl

    for _ in range(8):  # a job that has just been killed may take a moment to let go
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.25)
    raise _occupied(folder)


def _take_lease(folder: Folder, prefix: str) -> str:
    """Write claims until one has no living rival, and return its name."""
    dead = _lease_files(folder, prefix)
    while True:
        dead |= _await_expiry(folder, dead)
        _remove(folder, dead)
        # A new name each time, or a rival might take a claim made again for one long unchanged.
        claim = f"{prefix}-{uuid.uuid4().hex[:12]}"
        folder.put(claim, b"")
        if _lease_files(folder) - dead == {claim}:
            return claim
        _remove(folder, {claim})
        dead.add(claim)
        time.sleep(random.SystemRandom().uniform(0, RENEW_SECONDS))


def _await_expiry(folder: Folder, dead: set[str]) -> set[str]:
    """Wait until the other leases have expired, and return the names of their files.

    A lease expires when its files stay unchanged for EXPIRE_SECONDS. A new beat shows that its
    holder lives, and raises an InputError.
    """

    def snapshot() -> set[tuple[str, bytes | None]]:
        names = _lease_files(folder) - dead
        return {(name, folder.get(name) if name.endswith(BEAT) else None) for name in names}

    files = snapshot()
    first_seen = dict.fromkeys(files, time.monotonic())
    while files:
        time.sleep(RENEW_SECONDS / 4)
        before = time.monotonic()
        files = snapshot()
        if any(beat for _, beat in files - first_seen.keys()):
            raise _occupied(folder)
        first_seen = dict.fromkeys(files, time.monotonic()) | first_seen
        if all(before - first_seen[file] > EXPIRE_SECONDS for file in files):
            break
    return {name for name, _ in files}


def _beat_until_ended(folder: Folder, claim: str, ended: threading.Event) -> None:
    """Rewrite the claim's beat until `ended` is set, and then remove both files."""
    while not ended.wait(RENEW_SECONDS):
        with suppress(RunError):  # the job's own writes will name the cause
            folder.put(claim + BEAT, uuid.uuid4().bytes)
    _remove(folder, {claim, claim + BEAT})


def _remove(folder: Folder, names: set[str]) -> None:
    """Delete these files, if that is allowed.

    Some buckets let nobody delete. Each later job then waits for what is left to expire.
    """
    with suppress(RunError):
        for name in names:
            folder.delete(name)


def _lease_files(folder: Folder, prefix: str = LEASE) -> set[str]:
    return {name for name in folder.children() if name.startswith(prefix)}


def _occupied(folder: Folder) -> InputError:
    return InputError(f"another job is at work in {folder}; wait for it to end")
