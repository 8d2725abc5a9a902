"""The engine that a job's flags ask for."""

from collections.abc import Iterator
from contextlib import contextmanager

from dask.system import CPU_COUNT

from crdask.config.options import SchedulerOptions
from crdask.parallel.engine import Engine
from crdask.parallel.local import LocalEngine


def local_engine(placement: SchedulerOptions | None = None) -> LocalEngine:
    """The driver's own threads, whatever scheduler the flags name."""
    placement = placement or SchedulerOptions.model_validate({})
    if placement.scheduler == "sync":
        return LocalEngine(1, synchronous=True)
    return LocalEngine(placement.workers or CPU_COUNT)


@contextmanager
def start_engine(placement: SchedulerOptions) -> Iterator[Engine]:
    local = local_engine(placement)
    if placement.scheduler in ("sync", "threads"):
        yield local
    else:
        from crdask.parallel.cluster import connect

        with connect(placement.scheduler, local.workers, placement.wait) as engine:
            yield engine
