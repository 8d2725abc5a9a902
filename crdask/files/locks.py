"""Two ways to keep a second driver out of a folder."""

import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from crdask.errors import InputError, RunError
from crdask.files.folder import Folder

LEASE = ".lease"
RENEW_SECONDS = 1
EXPIRE_SECONDS = 6


@contextmanager
def system_lock(folder: Folder) -> Iterator[None]:
    """The system's own lock ends with its holder, so after a kill nothing has to expire."""
    descriptor = os.open(folder.location, os.O_RDONLY)
    try:
        _take_lock(folder, descriptor)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def lease(folder: Folder) -> Iterator[None]:
    """A file that its holder keeps changing, so that no clocks are compared.

    Should a stalled holder lose its lease, both write the same blocks.
    """
    _take_lease(folder)
    ended = threading.Event()
    renewing = threading.Thread(target=_renew_lease, args=(folder, ended), daemon=True)
    renewing.start()
    try:
        yield
    finally:
        ended.set()
        renewing.join()
        with suppress(RunError):
            folder.delete(LEASE)


def _take_lock(folder: Folder, descriptor: int) -> None:
    import fcntl

    for _ in range(8):  # a job that has just been killed may take a moment to let go
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.25)
    raise _occupied(folder)


def _take_lease(folder: Folder) -> None:
    ours, deadline = uuid.uuid4().bytes, time.monotonic() + EXPIRE_SECONDS
    folder.put_new(LEASE, ours)
    first = folder.get(LEASE)
    while first != ours and time.monotonic() < deadline:
        time.sleep(RENEW_SECONDS / 4)
        folder.put_new(LEASE, ours)
        if (now := folder.get(LEASE)) == ours:
            return
        if now not in (first, None):
            raise _occupied(folder)
    if first != ours:
        folder.put(LEASE, ours)


def _renew_lease(folder: Folder, ended: threading.Event) -> None:
    while not ended.wait(RENEW_SECONDS):
        with suppress(RunError):  # the job's own writes will name the cause
            folder.put(LEASE, uuid.uuid4().bytes)


def _occupied(folder: Folder) -> InputError:
    return InputError(f"another job is at work in {folder}; wait for it to end")
