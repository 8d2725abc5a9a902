"""Checking that a worker runs our version and sees our files."""

import os
import socket
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from crdask import version
from crdask.errors import RunError


def worker_name() -> str:
    return f"the worker on {socket.gethostname()} (process {os.getpid()})"


def other_version(who: str, found: str | None, driver: str) -> RunError:
    has = f"crdask version {found}" if found else "no crdask"
    return RunError(
        f"{who} has {has} but the driver has version {driver}; "
        "install the same version throughout the cluster"
    )


class Shared(Protocol):
    """Something on storage that every worker must see. Its `str` names it."""

    def is_there(self) -> bool: ...


T = TypeVar("T", bound=Shared)


@dataclass(frozen=True)
class Handle(Generic[T]):
    """What a task is given in place of something shared, so that it first checks its worker.

    Dask's own version check does not cover crdask, and workers may join at any time.
    """

    shared: T
    driver_version: str = version.__version__

    def open(self) -> T:
        if self.driver_version != version.__version__:
            raise other_version(worker_name(), version.__version__, self.driver_version)
        if not self.shared.is_there():
            raise RunError(
                f"{worker_name()} cannot see {self.shared}; "
                "keep it on a file system that every worker shares, or on S3"
            )
        return self.shared
