"""The connection to a dask.distributed cluster, and plain words for what can go wrong there."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, wait
from concurrent.futures import Future as ConcurrentFuture
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dask.config
from distributed import Client, KilledWorker, LocalCluster
from distributed.comm.core import CommClosedError
from distributed.worker_memory import parse_memory_limit

from crdask.compiling import at_next_compiling, report_compiling
from crdask.errors import InputError, RunError, unknown
from crdask.parallel.blas import limited, one_blas_thread
from crdask.parallel.engine import Engine, Wave
from crdask.parallel.fork_server import has_fork_server
from crdask.parallel.workers import Handle, Shared, version_mismatch_error
from crdask.version import __version__

log = logging.getLogger("crdask")

CONNECT_SECONDS = 10
PROBE_SECONDS = 5
POLL_SECONDS = 0.02
CHECK_SECONDS = 1
RETRIES = 2
COMPILING_TOPIC = "crdask-compiling"
# Workers often join after the job has started, and can only share the tasks that it was cut into.
ELASTIC_THREADS = 16
LOCAL_SETTINGS: dict[str, Any] = {
    # With one task to a process, queuing more would only hold more fitted pools at once.
    "distributed.scheduler.worker-saturation": 1.0,
    # Dask's watch on itself runs on the same cores as the work.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.system-monitor.gil.enabled": False,
    # Dask's setting has the system clear fresh pages for every array of over 128 KB.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


@dataclass
class ClusterEngine(Engine):
    """An engine that runs tasks on a dask.distributed cluster.

    Attributes
    ----------
    client
        The `Client` that is connected to the scheduler.
    patience
        The seconds for which the cluster may have no workers, or its scheduler stay silent.
    starting
        For a cluster of local processes, a future that is done once they have all started. Any
        other cluster may gain workers at any time.
    address
        The scheduler's address, for messages.
    """

    client: Any
    patience: float
    starting: ConcurrentFuture[None] | None = None
    address: str = field(init=False)
    _fruitless_retries: int = 0

    shares_interpreter = False

    def __post_init__(self) -> None:
        self.address = getattr(self.client.scheduler, "address", "the address given")

    @property
    def n_threads(self) -> int:
        """The number of threads of the workers that are connected now, and at least 1."""
        return max(sum(self._ask(self.client.nthreads).values()), 1)

    @property
    def expected_threads(self) -> int:
        """The number of threads to divide the work for, with room for workers that join later."""
        if self.starting is None:
            return max(self.n_threads, ELASTIC_THREADS)
        return self.n_threads

    def memory_per_thread(self) -> int | None:
        """Return the fewest bytes that any worker has per thread, or None if none has a limit."""
        workers = self._ask(lambda: self.client.scheduler.identity(n_workers=-1))["workers"]
        shares = [
            worker["memory_limit"] // worker["nthreads"]
            for worker in workers.values()
            if worker["memory_limit"]
        ]
        return min(shares, default=None)

    def check_ready(self) -> None:
        """Log the dashboard's link, wait for a worker, and refuse another version of crdask."""

        async def link() -> str:
            return str(self.client.dashboard_link)

        log.info(f"Dashboard: {self._ask(link)}")
        if self.starting is not None:
            self.starting.result()
        self._await_workers()
        self._check_versions()
        self.client.subscribe_topic(COMPILING_TOPIC, lambda _: report_compiling())
        self._probe(_announce_compiling)

    def watch(self, shared: Shared) -> None:
        """Ask every worker whether it sees `shared`. See `Engine.watch`."""
        for outcome in self._probe(Handle(shared).open).values():
            if isinstance(outcome, RunError):
                raise outcome

    def run(self, waves: Iterable[Wave], take: Callable[[Any], None]) -> None:
        """Submit each wave while the last is still running, so that no worker waits for one.

        See `Engine.run`.
        """
        running: set[Any] = set()
        try:
            with one_blas_thread():  # making a wave, and taking its results, may compute too
                for wave in waves:
                    graph = limited(wave.graph)
                    keys = list(wave.keys)
                    with self._reporting_lost_scheduler():
                        running.update(self.client.get(graph, keys, sync=False, retries=RETRIES))
                    n_left = len(keys) if wave.heavy else self.wave_size
                    self._collect(running, take, n_left)
                self._collect(running, take, n_left=0)
        finally:
            for future in running:
                future.release()

    def _collect(self, running: set[Any], take: Callable[[Any], None], n_left: int) -> None:
        """Hand finished results to `take` until at most `n_left` futures are still running."""
        while len(running) > n_left:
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
        """Fetch the results of finished futures, while checking that the cluster has workers.

        A result may yet be lost with its worker, and there may be no other worker to redo it.
        """
        answer = self._send(lambda: self.client.gather(futures))
        self._await(lambda: wait([answer], POLL_SECONDS).done)
        try:
            with self._reporting_lost_scheduler():
                return answer.result()
        except (RunError, InputError, KilledWorker):
            raise
        except Exception:
            self._check_versions()  # a worker that joined late may not even unpickle our tasks
            raise

    def _retry(self, running: set[Any], error: KilledWorker) -> None:
        """Run the failed tasks again, unless doing so has repeatedly brought no result.

        Dask blames a task that was on several dying workers, even if they were preempted.
        """
        if self._fruitless_retries == RETRIES:
            raise RunError(
                "one task has killed several workers, most likely by running out of memory. Run "
                "the sweep with --dry-run to see what a task needs"
            ) from error
        self._fruitless_retries += 1
        self._ask(lambda: self.client.retry([f for f in running if f.status == "error"]))

    def _await(self, poll: Callable[[], Any]) -> Any:
        """Return the first true value of `poll()`, waiting only while the cluster has workers."""
        checked = time.monotonic()
        while not (value := poll()):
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

        versions = {
            f"the worker at {address}": answer for address, answer in self._probe(version).items()
        }
        versions["the scheduler"] = self._ask(lambda: self.client.run_on_scheduler(version))
        for who, answer in versions.items():
            if answer != __version__ and not isinstance(answer, Exception):
                raise version_mismatch_error(who, answer, __version__)

    def _probe(self, function: Callable[..., Any]) -> dict[str, Any]:
        """Run a function on every worker, and return each one's result or error by its address.

        The answer is empty if any worker is slow, as a dying one is. That is harmless, because
        probes only bring bad news early: every task checks its own worker.
        """
        answer = self._send(lambda: self.client.run(function, on_error="return"))
        with self._reporting_lost_scheduler():
            return answer.result() if wait([answer], PROBE_SECONDS).done else {}

    def _ask(self, request: Callable[[], Any]) -> Any:
        """Return the scheduler's answer, or raise a RunError if it stays silent for too long.

        Dask itself would wait for ever on a scheduler that has frozen.
        """
        answer = self._send(request)
        start = time.monotonic()
        has_warned = False
        with self._reporting_lost_scheduler():
            while not wait([answer], CHECK_SECONDS).done:
                silence = time.monotonic() - start
                if self.client.status != "running":
                    raise CancelledError
                if silence > max(self.patience, PROBE_SECONDS):
                    raise RunError(f"the scheduler at {self.address} has stopped answering")
                if silence > CONNECT_SECONDS and not has_warned:
                    log.warning(f"Waiting for the scheduler at {self.address} to answer.")
                    has_warned = True
            return answer.result()

    def _send(self, request: Callable[[], Any]) -> ConcurrentFuture[Any]:
        """Make the request on the client's own event loop, where its methods do not block."""

        async def send() -> Any:
            return await request()

        with self._reporting_lost_scheduler():
            if self.client.status != "running":
                raise CancelledError
            return asyncio.run_coroutine_threadsafe(send(), self.client.loop.asyncio_loop)

    @contextmanager
    def _reporting_lost_scheduler(self) -> Iterator[None]:
        """Turn the various errors of a broken connection into one RunError."""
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
def open_cluster(
    scheduler: Any, workers: int, patience: float, preload: Sequence[str] = ()
) -> Iterator[ClusterEngine]:
    """Yield an engine on a cluster, and afterwards close what was opened here.

    The cluster may have no worker yet: `check_ready` waits for one.

    Parameters
    ----------
    scheduler
        "processes" for a new local cluster; or an address, a scheduler file, a cluster object or a
        `Client`.
    workers
        The number of processes of a new local cluster.
    patience
        The seconds to wait for a scheduler file, for workers, or for a silent scheduler.
    preload
        The modules that the processes of a new local cluster import as they start.
    """
    with ExitStack() as stack:
        is_local = scheduler == "processes"
        if is_local:
            scheduler = stack.enter_context(_empty_cluster(workers, preload))
        if isinstance(scheduler, Client):
            client = scheduler
            if client.status != "running":
                raise InputError("the Client is not connected to a scheduler")
        else:
            client = _client(scheduler, patience)
            stack.callback(_close, client)
        # The workers start last, since a new client would wait for any that were starting.
        starting = _start_workers(scheduler, workers) if is_local else None
        yield ClusterEngine(client, patience, starting)


@contextmanager
def _empty_cluster(workers: int, preload: Sequence[str]) -> Iterator[LocalCluster]:
    """Yield a local cluster with no process yet, whose memory will be shared by some `workers`."""
    settings = dict(LOCAL_SETTINGS)
    if has_fork_server():
        settings["distributed.worker.multiprocessing-method"] = "forkserver"
    with (
        dask.config.set(settings),
        LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            memory_limit=parse_memory_limit("auto", 1, workers, logger=log),
            preload=list(preload),
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            silence_logs=logging.ERROR,
        ) as cluster,
    ):
        # The address above keeps a worker's web server on loopback, but also asks for a dashboard
        # of its own, which takes half a second to load.
        cluster.new_spec["options"]["dashboard"] = False
        yield cluster


def _start_workers(cluster: LocalCluster, workers: int) -> ConcurrentFuture[None]:
    """Start a cluster's processes, and return a future that is done once they are all up."""

    async def start() -> None:
        cluster.scale(workers)
        await cluster

    loop: Any = cluster.loop
    return asyncio.run_coroutine_threadsafe(start(), loop.asyncio_loop)


def _client(scheduler: Any, patience: float) -> Client:
    """Return a new client of the scheduler. Dask takes TLS settings from its own configuration."""
    target = {"address": scheduler}
    if isinstance(scheduler, str) and "://" not in scheduler:
        if scheduler.endswith(".json") or Path(scheduler).is_file():
            _await_file(Path(scheduler), patience)
            target = {"scheduler_file": scheduler}
        elif not scheduler.rpartition(":")[2].isdigit():
            raise unknown(
                "scheduler", scheduler, ["threads", "processes", "sync", "tcp://HOST:PORT"]
            )
    for name in ("distributed.batched", "distributed.client"):
        logging.getLogger(name).addFilter(_is_worth_showing)
    try:
        return Client(**target, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError as error:
        cause = error.__cause__ or error
        raise RunError(f"cannot reach the scheduler at {scheduler}: {cause}") from error
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"cannot connect to the scheduler {scheduler}: {error}") from error


def _await_file(path: Path, patience: float) -> None:
    """Wait until a scheduler has written the whole of its JSON file."""
    deadline = time.monotonic() + patience
    if not path.exists():
        log.warning(f"The scheduler file {path} does not exist; waiting {patience:g} s.")
    while not path.exists() or not path.read_bytes().rstrip().endswith(b"}"):
        if time.monotonic() >= deadline:
            raise InputError(f"no scheduler has written the scheduler file {path}")
        time.sleep(0.2)


def _announce_compiling(dask_worker: Any) -> None:
    """Have a worker tell the driver when it next compiles a kernel."""
    at_next_compiling(COMPILING_TOPIC, lambda: dask_worker.log_event(COMPILING_TOPIC, None))


def _is_worth_showing(record: logging.LogRecord) -> bool:
    """Return False for the tracebacks that Dask logs when it has lost a scheduler."""
    return not (record.exc_info and record.exc_info[0] in (asyncio.CancelledError, CommClosedError))


def _close(client: Client) -> None:
    with suppress(OSError):
        client.close(timeout=2)
