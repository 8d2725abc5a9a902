"""What a task is given in place of a store, so that it checks its worker before it trusts one."""

import os
import socket
from dataclasses import dataclass

from crdask import version
from crdask.errors import RunError
from crdask.store.run import RunStore


def worker_name() -> str:
    return f"the worker on {socket.gethostname()} (process {os.getpid()})"


def other_version(who: str, found: str | None, driver: str) -> RunError:
    has = f"crdask version {found}" if found else "no crdask"
    return RunError(
        f"{who} has {has} but the driver has version {driver}; "
        "install the same version throughout the cluster"
    )


def check_version(driver: str) -> None:
    """Dask's own version check does not cover crdask, and workers may join at any time."""
    if driver != version.__version__:
        raise other_version(worker_name(), version.__version__, driver)


def out_of_sight(place: str) -> RunError:
    return RunError(
        f"{worker_name()} cannot see {place}; "
        "keep it on a file system that every worker shares, or on S3"
    )


@dataclass(frozen=True)
class Ticket:
    store: RunStore
    driver_version: str = version.__version__

    def open(self) -> RunStore:
        check_version(self.driver_version)
        if not self.store.is_there():
            raise out_of_sight(f"the store {self.store.folder}")
        return self.store
