"""The engine that a job's flags ask for."""

from collections.abc import Iterator
from contextlib import contextmanager

from dask.system import CPU_COUNT

from crdask.config.options import SchedulerOptions
from crdask.parallel.engine import Engine
from crdask.parallel.local import LocalEngine


def local_engine(options: SchedulerOptions | None = None) -> LocalEngine:
    """Return an engine on the driver's own threads, whatever scheduler the `options` name."""
    options = options or SchedulerOptions.model_validate({})
    if options.scheduler == "sync":
        return LocalEngine(1, synchronous=True)
    return LocalEngine(options.workers or CPU_COUNT)


@contextmanager
def start_engine(options: SchedulerOptions) -> Iterator[Engine]:
    """Yield the engine that the `options` ask for, and afterwards close what was opened for it."""
    local = local_engine(options)
    if options.scheduler in ("sync", "threads"):
        yield local
    else:
        from crdask.parallel.cluster import connect

        with connect(options.scheduler, local.workers, options.wait) as engine:
            yield engine
