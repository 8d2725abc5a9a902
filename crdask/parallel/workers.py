"""Checking that a worker runs our version and sees our files."""

import os
import socket
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from crdask import version
from crdask.errors import RunError


def worker_name() -> str:
    """Return the words by which a message names this worker."""
    return f"the worker on {socket.gethostname()} (process {os.getpid()})"


def version_mismatch_error(who: str, their_version: str | None, driver_version: str) -> RunError:
    """Return the error for a process whose crdask is not the driver's.

    Parameters
    ----------
    who
        The words that name the process.
    their_version
        Its version of crdask, or None if it has none.
    driver_version
        The driver's version.
    """
    has = f"crdask version {their_version}" if their_version else "no crdask"
    return RunError(
        f"{who} has {has} but the driver has version {driver_version}; "
        "install the same version throughout the cluster"
    )


class Shared(Protocol):
    """Something on storage that every worker must see. Its `str` names it."""

    def is_there(self) -> bool:
        """Return whether this process can see it."""


T = TypeVar("T", bound=Shared)


@dataclass(frozen=True)
class Handle(Generic[T]):
    """A reference to something shared, through which a task first checks its worker.

    Dask's own version check does not cover crdask, and workers may join at any time.
    """

    shared: T
    driver_version: str = version.__version__

    def open(self) -> T:
        """Return the shared object, or raise a RunError if this worker is not fit to use it."""
        if self.driver_version != version.__version__:
            raise version_mismatch_error(worker_name(), version.__version__, self.driver_version)
        if not self.shared.is_there():
            raise RunError(
                f"{worker_name()} cannot see {self.shared}; "
                "keep it on a file system that every worker shares, or on S3"
            )
        return self.shared
