"""The engines that a job's flags ask for."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Self

from dask.system import CPU_COUNT

from crdask.config.options import SchedulerOptions
from crdask.parallel.engine import Engine
from crdask.parallel.local import LocalEngine

if TYPE_CHECKING:
    from crdask.parallel.cluster import ClusterEngine


def local_engine(options: SchedulerOptions | None = None) -> LocalEngine:
    """Return an engine on the driver's own threads, whatever scheduler the `options` name."""
    options = options or SchedulerOptions.model_validate({})
    if options.scheduler == "sync":
        return LocalEngine(1, synchronous=True)
    return LocalEngine(options.workers or CPU_COUNT)


class Engines(ExitStack):
    """The engines of one job, as a context manager that afterwards closes what it opened.

    Local worker processes start as the block is entered, and nothing waits for them until `main`
    is used. Any other cluster is contacted when it is first needed.

    Parameters
    ----------
    options
        Where the work runs.
    preload
        The modules that local worker processes import as they start.

    Attributes
    ----------
    local
        The engine on the driver's own threads.
    """

    def __init__(self, options: SchedulerOptions, preload: Sequence[str] = ()) -> None:
        super().__init__()
        self.local = local_engine(options)
        self._options = options
        self._preload = preload
        self._cluster: ClusterEngine | None = None

    def __enter__(self) -> Self:
        if self._options.scheduler == "processes":
            self._opened_cluster()
        return self

    @cached_property
    def main(self) -> Engine:
        """The engine that the options name, once it has a worker."""
        if self._options.scheduler in ("sync", "threads"):
            return self.local
        cluster = self._opened_cluster()
        cluster.check_ready()
        return cluster

    def larger_cluster(self) -> Engine | None:
        """Return `main` if it is a cluster that has more threads than the driver already."""
        if self._options.scheduler in ("sync", "threads", "processes"):
            return None
        return self.main if self._opened_cluster().n_threads > self.local.n_threads else None

    def _opened_cluster(self) -> "ClusterEngine":
        from crdask.parallel.cluster import open_cluster

        if self._cluster is None:
            scheduler, patience = self._options.scheduler, self._options.wait
            opening = open_cluster(scheduler, self.local.workers, patience, self._preload)
            self._cluster = self.enter_context(opening)
        return self._cluster


@contextmanager
def start_engine(options: SchedulerOptions) -> Iterator[Engine]:
    """Yield the engine that the `options` ask for, and afterwards close what was opened for it."""
    with Engines(options) as engines:
        yield engines.main
