"""What a local worker process loads while the driver reads the data, before it has any task."""

import gc

import scipy.optimize  # noqa: F401  (the stack's weights)

import crdask.pipeline.sweep.job
import crdask.solvers.blends  # noqa: F401


def dask_setup(worker: object) -> None:
    """Keep the libraries' objects out of all searches for cycles. Dask calls this in a `worker`."""
    gc.freeze()
