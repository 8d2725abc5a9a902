"""What a task is given in place of a store, so that it checks its worker before it trusts one."""

import os
import socket
from dataclasses import dataclass

from crdask import version
from crdask.errors import RunError
from crdask.store.run import RunStore


def worker_name() -> str:
    return f"the worker on {socket.gethostname()} (process {os.getpid()})"


def check_version(driver: str) -> None:
    """Dask's own version check does not cover crdask, and workers may join at any time."""
    if driver != version.__version__:
        raise RunError(
            f"{worker_name()} has crdask version {version.__version__} but the driver has "
            f"{driver}; install the same version throughout the cluster"
        )


@dataclass(frozen=True)
class Ticket:
    store: RunStore
    driver_version: str = version.__version__

    def open(self) -> RunStore:
        check_version(self.driver_version)
        if not self.store.is_there():
            raise RunError(
                f"{worker_name()} cannot see the store {self.store.folder}; "
                "put --out on a file system that every worker shares, or on S3"
            )
        return self.store
