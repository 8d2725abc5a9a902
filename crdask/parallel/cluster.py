"""The connection to a dask.distributed cluster, and plain words for what can go wrong there."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, wait
from concurrent.futures import Future as Answer
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dask.config
from distributed import Client, KilledWorker, LocalCluster
from distributed.comm.core import CommClosedError

from crdask.errors import InputError, RunError, unknown
from crdask.parallel.blas import limited, one_blas_thread
from crdask.parallel.engine import Engine, Wave
from crdask.parallel.workers import Handle, Shared, other_version
from crdask.version import __version__

log = logging.getLogger("crdask")

CONNECT_SECONDS = 10
PROBE_SECONDS = 5
POLL_SECONDS = 0.02
CHECK_SECONDS = 1
RETRIES = 2
# Workers often join after the job has started, and can only share the tasks that it was cut into.
ELASTIC_THREADS = 16
LOCAL_SETTINGS = {
    # With one task to a process, queuing more would only hold more fitted pools at once.
    "distributed.scheduler.worker-saturation": 1.0,
    # Dask's watch on itself runs on the same cores as the work.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.system-monitor.gil.enabled": False,
}


@dataclass
class ClusterEngine(Engine):
    """`patience` is how many seconds it may lack workers, or its scheduler stay silent."""

    client: Any
    patience: float
    elastic: bool = True
    address: str = field(init=False)
    _fruitless_retries: int = 0

    def __post_init__(self) -> None:
        self.address = getattr(self.client.scheduler, "address", "the address given")

    @property
    def n_threads(self) -> int:
        return max(sum(self._ask(self.client.nthreads).values()), 1)

    @property
    def expected_threads(self) -> int:
        return max(self.n_threads, ELASTIC_THREADS * self.elastic)

    def memory_per_thread(self) -> int | None:
        workers = self._ask(lambda: self.client.scheduler.identity(n_workers=-1))["workers"]
        shares = [w["memory_limit"] // w["nthreads"] for w in workers.values() if w["memory_limit"]]
        return min(shares, default=None)

    def greet(self) -> None:
        """Wait for a worker, and refuse a cluster that runs another crdask."""

        async def link() -> str:
            return str(self.client.dashboard_link)

        log.info(f"Dashboard: {self._ask(link)}")
        self._await_workers()
        self._check_versions()

    def watch(self, shared: Shared) -> None:
        for outcome in self._probe(Handle(shared).open).values():
            if isinstance(outcome, RunError):
                raise outcome

    def run(self, waves: Iterable[Wave], take: Callable[[Any], None]) -> None:
        """Submit each wave while the last is still running, so that no worker waits for one."""
        running: set[Any] = set()
        try:
            with one_blas_thread():  # making a wave, and taking its results, may compute too
                for wave in waves:
                    graph, keys = limited(wave.graph), list(wave.keys)
                    with self._explaining():
                        running.update(self.client.get(graph, keys, sync=False, retries=RETRIES))
                    self._collect(running, take, leave=len(keys) if wave.heavy else self.wave_size)
                self._collect(running, take, leave=0)
        finally:
            for future in running:
                future.release()

    def _collect(self, running: set[Any], take: Callable[[Any], None], leave: int) -> None:
        while len(running) > leave:
            ready = self._await(lambda: [future for future in running if future.done()])
            try:
                results = self._gather(ready)
            except KilledWorker as error:
                self._retry(running, error)
                continue
            self._fruitless_retries = 0
            for future, result in zip(ready, results, strict=True):
                running.remove(future)
                future.release()
                take(result)

    def _gather(self, futures: list[Any]) -> Any:
        """A result may be lost with its worker after all, and then there may be none to redo it."""
        answer = self._send(lambda: self.client.gather(futures))
        self._await(lambda: wait([answer], POLL_SECONDS).done)
        try:
            with self._explaining():
                return answer.result()
        except (RunError, InputError, KilledWorker):
            raise
        except Exception:
            self._check_versions()  # a worker that joined late may not even unpickle our tasks
            raise

    def _retry(self, running: set[Any], error: KilledWorker) -> None:
        """Dask blames a task that was on several dying workers, even if they were preempted."""
        if self._fruitless_retries == RETRIES:
            raise RunError(
                "one task has died with several workers, most likely for want of memory; "
                "see --dry-run for what a task needs"
            ) from error
        self._fruitless_retries += 1
        self._ask(lambda: self.client.retry([f for f in running if f.status == "error"]))

    def _await(self, found: Callable[[], Any]) -> Any:
        """The first true value, for as long as there are workers to bring it about."""
        checked = time.monotonic()
        while not (value := found()):
            time.sleep(POLL_SECONDS)
            if time.monotonic() - checked > CHECK_SECONDS:
                self._await_workers()
                checked = time.monotonic()
        return value

    def _await_workers(self) -> None:
        if self._ask(self.client.nthreads):
            return
        log.warning(f"The scheduler at {self.address} has no workers; waiting {self.patience:g} s.")
        deadline = time.monotonic() + self.patience
        while not self._ask(self.client.nthreads):
            if time.monotonic() >= deadline:
                raise RunError(
                    f"the scheduler at {self.address} has had no workers for {self.patience:g} s; "
                    "start some, or allow longer with --wait"
                )
            time.sleep(0.2)

    def _check_versions(self) -> None:
        def version() -> str | None:  # local, so that it travels by value to where crdask is not
            try:
                return str(__import__("crdask").__version__)
            except ImportError:
                return None

        versions = {f"the worker at {at}": found for at, found in self._probe(version).items()}
        versions["the scheduler"] = self._ask(lambda: self.client.run_on_scheduler(version))
        for who, found in versions.items():
            if found != __version__ and not isinstance(found, Exception):
                raise other_version(who, found, __version__)

    def _probe(self, function: Callable[[], Any]) -> dict[str, Any]:
        """Each worker's result or error; or none, if one is slow, as a worker that is dying is.

        Probes only bring bad news early: every task checks its own worker.
        """
        answer = self._send(lambda: self.client.run(function, on_error="return"))
        with self._explaining():
            return answer.result() if wait([answer], PROBE_SECONDS).done else {}

    def _ask(self, request: Callable[[], Any]) -> Any:
        """The scheduler's answer. Dask itself would wait for ever on one that has frozen."""
        answer, start, said = self._send(request), time.monotonic(), False
        with self._explaining():
            while not wait([answer], CHECK_SECONDS).done:
                silence = time.monotonic() - start
                if self.client.status != "running":
                    raise CancelledError
                if silence > max(self.patience, PROBE_SECONDS):
                    raise RunError(f"the scheduler at {self.address} has stopped answering")
                if silence > CONNECT_SECONDS and not said:
                    log.warning(f"Waiting for the scheduler at {self.address} to answer.")
                    said = True
            return answer.result()

    def _send(self, request: Callable[[], Any]) -> Answer[Any]:
        """Make the request on the client's own event loop, where its methods do not block."""

        async def send() -> Any:
            return await request()

        with self._explaining():
            if self.client.status != "running":
                raise CancelledError
            return asyncio.run_coroutine_threadsafe(send(), self.client.loop.asyncio_loop)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (RunError, InputError):
            raise
        except Exception as error:
            cut_off = isinstance(error, CancelledError | CommClosedError)
            if cut_off or self.client.status != "running":
                raise RunError(f"lost the scheduler at {self.address}") from error
            raise


@contextmanager
def connect(scheduler: Any, workers: int, patience: float) -> Iterator[ClusterEngine]:
    """`scheduler` is "processes", an address, a scheduler file, a cluster or a `Client`."""
    with ExitStack() as stack:
        if local := scheduler == "processes":
            stack.enter_context(dask.config.set(LOCAL_SETTINGS))
            scheduler = stack.enter_context(_local_cluster(workers))
        client = scheduler if isinstance(scheduler, Client) else _client(scheduler, patience)
        if client is not scheduler:
            stack.callback(_close, client)
        elif client.status != "running":
            raise InputError("the Client is not connected to a scheduler")
        engine = ClusterEngine(client, patience, elastic=not local)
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


def _client(scheduler: Any, patience: float) -> Client:
    """Dask takes its TLS settings from its own configuration."""
    place = {"address": scheduler}
    if isinstance(scheduler, str) and "://" not in scheduler:
        if scheduler.endswith(".json") or Path(scheduler).is_file():
            _await_file(Path(scheduler), patience)
            place = {"scheduler_file": scheduler}
        elif not scheduler.rpartition(":")[2].isdigit():
            raise unknown(
                "scheduler", scheduler, ["threads", "processes", "sync", "tcp://HOST:PORT"]
            )
    for name in ("distributed.batched", "distributed.client"):
        logging.getLogger(name).addFilter(_is_news)
    try:
        return Client(**place, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        cause = error.__cause__ or error
        raise RunError(f"cannot reach the scheduler at {scheduler}: {cause}") from error
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"cannot connect to the scheduler {scheduler}: {error}") from error


def _await_file(path: Path, patience: float) -> None:
    deadline = time.monotonic() + patience
    if not path.exists():
        log.warning(f"The scheduler file {path} does not exist; waiting {patience:g} s.")
    while not path.exists() or not path.read_bytes().rstrip().endswith(b"}"):
        if time.monotonic() >= deadline:
            raise InputError(f"no scheduler has written the scheduler file {path}")
        time.sleep(0.2)


def _is_news(record: logging.LogRecord) -> bool:
    """Dask logs a lost scheduler, and the end of its attempts to reconnect, with tracebacks."""
    return not (record.exc_info and record.exc_info[0] in (asyncio.CancelledError, CommClosedError))


def _close(client: Client) -> None:
    with suppress(OSError):
        client.close(timeout=2)
