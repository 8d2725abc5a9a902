"""The connection to a dask.distributed cluster, and plain words for what can go wrong there."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from concurrent.futures import wait as wait_for
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import dask.config
from distributed import Client, Future, KilledWorker, LocalCluster, WorkerPlugin

from crdask.errors import InputError, RunError, unknown
from crdask.pipeline.engine import Engine, Wave, one_blas_thread
from crdask.pipeline.tickets import Ticket
from crdask.store.run import RunStore
from crdask.version import __version__

log = logging.getLogger("crdask")

CONNECT_SECONDS = 10
RETRIES = 2
POLL_SECONDS = 2


class OneBlasThread(WorkerPlugin):
    """Only workers under a nanny limit their BLAS threads by themselves."""

    name = "crdask-one-blas-thread"
    idempotent = True

    def setup(self, worker: Any) -> None:
        one_blas_thread()


@dataclass
class ClusterEngine(Engine):
    client: Any
    wait: float
    address: str = field(init=False)

    def __post_init__(self) -> None:
        self.address = self.client.scheduler.address

    @property
    def n_threads(self) -> int:
        with self._explaining():
            return max(sum(self.client.nthreads().values()), 1)

    def memory_per_thread(self) -> int | None:
        workers = self.client.scheduler_info(n_workers=-1)["workers"].values()
        shares = [w["memory_limit"] // w["nthreads"] for w in workers if w["memory_limit"]]
        return min(shares, default=None)

    def greet(self) -> None:
        """Wait for a worker, and refuse a cluster that runs another crdask."""
        self._await_workers()

        def version() -> str:  # local, so that it travels by value to a worker without crdask
            try:
                return str(__import__("crdask").__version__)
            except ImportError:
                return "none"

        with self._explaining():
            versions = {"the scheduler": self.client.run_on_scheduler(version)}
            versions |= {
                f"worker {at}": v for at, v in self.client.run(version, on_error="ignore").items()
            }
            for who, found in versions.items():
                if found != __version__ and (who != "the scheduler" or found == "none"):
                    raise RunError(
                        f"{who} has crdask version {found} but this is {__version__}; "
                        "install the same version throughout the cluster"
                    )
            self.client.register_plugin(OneBlasThread())

    def watch(self, store: RunStore) -> None:
        with self._explaining():
            outcomes = self.client.run(Ticket(store).open, on_error="return")
        for outcome in outcomes.values():
            if isinstance(outcome, RunError):
                raise outcome

    def run(self, waves: Iterable[Wave], take: Callable[[Any], None]) -> None:
        """Submit each wave while the last is still running, so that no worker waits for one."""
        finished: SimpleQueue[Future[Any]] = SimpleQueue()
        running: dict[Any, Future[Any]] = {}
        try:
            with self._explaining():
                for wave in waves:
                    for future in self.client.get(
                        wave.graph, list(wave.keys), sync=False, retries=RETRIES
                    ):
                        running[future.key] = future
                        future.add_done_callback(finished.put)
                    self._collect(finished, running, take, leave=self.wave_size)
                self._collect(finished, running, take, leave=0)
        finally:
            for future in running.values():
                future.release()

    def _collect(
        self,
        finished: "SimpleQueue[Future[Any]]",
        running: "dict[Any, Future[Any]]",
        take: Callable[[Any], None],
        leave: int,
    ) -> None:
        while len(running) > leave:
            try:
                ready = [finished.get(timeout=POLL_SECONDS)]
            except Empty:
                self._await_workers()
                continue
            ready += [finished.get() for _ in range(finished.qsize())]
            for future, result in zip(ready, self._gather(ready), strict=True):
                running.pop(future.key).release()
                take(result)

    def _gather(self, futures: "list[Future[Any]]") -> list[Any]:
        """A result may be lost with its worker after all, and then there may be none to redo it."""
        gathering = asyncio.run_coroutine_threadsafe(
            self._gathered(futures), self.client.loop.asyncio_loop
        )
        while not wait_for([gathering], timeout=POLL_SECONDS).done:
            self._await_workers()
        return gathering.result()

    async def _gathered(self, futures: "list[Future[Any]]") -> list[Any]:
        return list(await self.client.gather(futures, asynchronous=True))

    def _await_workers(self) -> None:
        deadline, said = time.monotonic() + self.wait, False
        while True:
            with self._explaining():
                if self.client.status != "running":
                    raise CancelledError
                if self.client.nthreads():
                    return
            if time.monotonic() >= deadline:
                raise RunError(
                    f"the scheduler at {self.address} has had no workers for {self.wait:g} s; "
                    "start some, or allow longer with --wait"
                )
            if not said:
                log.warning(
                    f"The scheduler at {self.address} has no workers; waiting {self.wait:g} s."
                )
                said = True
            time.sleep(0.2)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise RunError(
                "one task has died with several workers, most likely for want of memory; "
                "see --dry-run for what a task needs"
            ) from error
        except (CancelledError, OSError) as error:
            raise RunError(f"lost the scheduler at {self.address}") from error
        except Exception as error:
            if self.client.status == "running" or isinstance(error, RunError):
                raise
            raise RunError(f"lost the scheduler at {self.address}") from error


@contextmanager
def connect(scheduler: Any, workers: int, wait: float) -> Iterator[ClusterEngine]:
    """`scheduler` is "processes", an address, a scheduler file, a cluster or a `Client`."""
    with ExitStack() as stack:
        if scheduler == "processes":
            # With one task to a process, queuing more would only hold more fitted pools at once.
            stack.enter_context(dask.config.set({"distributed.scheduler.worker-saturation": 1.0}))
            scheduler = stack.enter_context(_local_cluster(workers))
        client = scheduler if isinstance(scheduler, Client) else _client(scheduler, wait)
        if client is not scheduler:
            stack.callback(_close, client)
        log.info(f"Dashboard: {client.dashboard_link}")
        engine = ClusterEngine(client, wait)
        engine.greet()
        yield engine


def _local_cluster(workers: int) -> LocalCluster:
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        silence_logs=logging.ERROR,
    )


def _client(scheduler: Any, wait: float) -> Client:
    """Dask takes its TLS settings from its own configuration."""
    place = {"address": scheduler}
    if isinstance(scheduler, str) and "://" not in scheduler:
        if scheduler.endswith(".json") or Path(scheduler).is_file():
            _await_file(Path(scheduler), wait)
            place = {"scheduler_file": scheduler}
        elif not scheduler.rpartition(":")[2].isdigit():
            raise unknown(
                "scheduler", scheduler, ["threads", "processes", "sync", "tcp://HOST:PORT"]
            )
    try:
        return Client(**place, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        cause = error.__cause__ or error
        raise RunError(f"cannot reach the scheduler at {scheduler}: {cause}") from error
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"cannot connect to the scheduler {scheduler}: {error}") from error


def _await_file(path: Path, wait: float) -> None:
    deadline = time.monotonic() + wait
    if not path.exists():
        log.warning(f"The scheduler file {path} does not exist; waiting {wait:g} s.")
    while not path.exists() or not path.read_bytes().rstrip().endswith(b"}"):
        if time.monotonic() >= deadline:
            raise InputError(f"no scheduler has written the scheduler file {path}")
        time.sleep(0.2)


def _close(client: Client) -> None:
    with suppress(OSError):
        client.close(timeout=2)
