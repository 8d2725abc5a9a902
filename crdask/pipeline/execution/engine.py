"""Running task graphs on local threads, on local processes or on a dask.distributed cluster."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from dask.callbacks import Callback
from dask.local import get_sync
from dask.system import CPU_COUNT
from dask.task_spec import Task
from dask.threaded import get as get_threaded
from dask.typing import Key
from threadpoolctl import threadpool_limits

from crdask.pipeline.options import Placement
from crdask.store.run import RunStore

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Wave:
    """A graph small enough to submit at once, and the keys whose results are wanted.

    heavy : its tasks carry so much data that only one such wave should wait behind another.
    """

    graph: Mapping[Key, Any]
    keys: Sequence[Key]
    heavy: bool = False


def one_blas_thread() -> Any:
    """Dask supplies the parallelism, and results must not depend on the number of threads."""
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS can be limited only once it is loaded)

    return threadpool_limits(1)


class Engine(ABC):
    @property
    @abstractmethod
    def n_threads(self) -> int: ...

    @property
    def expected_threads(self) -> int:
        """How many threads the work is cut for."""
        return self.n_threads

    @property
    def wave_size(self) -> int:
        return max(256, 4 * self.n_threads)

    @abstractmethod
    def memory_per_thread(self) -> int | None: ...

    @abstractmethod
    def run(self, waves: Iterable[Wave], take: Callable[[Any], None]) -> None:
        """Compute the waves, handing each wanted result to `take` as it arrives."""

    def watch(self, store: RunStore) -> None:  # noqa: B027  (local workers see what we see)
        """Make sure that every worker, now and later, sees this store."""

    def each(
        self,
        function: Callable[[T], R],
        items: Iterable[T],
        take: Callable[[T, R], None],
        at_once: int | None = None,
    ) -> None:
        """Call `take(item, function(item))` for each item, in no set order.

        `at_once` is a smaller wave, for items that carry much data.
        """
        pending: dict[int, T] = {}
        name = f"{getattr(function, '__name__', 'task').strip('_')}-{uuid.uuid4().hex}"

        def waves() -> Iterator[Wave]:
            numbered = enumerate(items)
            while some := dict(islice(numbered, at_once or self.wave_size)):
                pending.update(some)
                tasks = [Task((name, n), _Call(function, n, item)) for n, item in some.items()]
                graph = {task.key: task for task in tasks}
                yield Wave(graph, list(graph), heavy=at_once is not None)

        self.run(waves(), lambda result: take(pending.pop(result.number), result.release()))

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        places = {id(item): place for place, item in enumerate(items)}
        found: dict[int, R] = {}
        self.each(function, items, lambda item, result: found.update({places[id(item)]: result}))
        return [found[places[id(item)]] for item in items]


@dataclass
class _Result:
    number: int
    value: Any

    def release(self) -> Any:
        """The value, let go of, since a local scheduler keeps results until its wave ends."""
        value, self.value = self.value, None
        return value


@dataclass(frozen=True)
class _Call:
    function: Callable[[Any], Any]
    number: int
    item: Any

    def __call__(self) -> _Result:
        return _Result(self.number, self.function(self.item))


@dataclass
class LocalEngine(Engine):
    """Threads in this process; with `synchronous`, the calling thread, for debugging."""

    workers: int
    synchronous: bool = False

    @property
    def n_threads(self) -> int:
        return self.workers

    def memory_per_thread(self) -> int:
        return usable_memory() // self.workers

    def run(self, waves: Iterable[Wave], take: Callable[[Any], None]) -> None:
        pool = ThreadPoolExecutor(self.workers, "crdask")
        try:
            with one_blas_thread():
                for wave in waves:
                    self._run_wave(wave, take, pool)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _run_wave(self, wave: Wave, take: Callable[[Any], None], pool: ThreadPoolExecutor) -> None:
        wanted = set(wave.keys)

        def finished(key: Key, result: Any, *_: Any) -> None:
            if key in wanted:
                take(result)

        options = {"callbacks": [Callback(posttask=finished)._callback], "chunksize": 1}
        if self.synchronous:
            get_sync(wave.graph, list(wave.keys), **options)
        else:
            get_threaded(wave.graph, list(wave.keys), pool=pool, **options)


def usable_memory() -> int:
    """The machine's memory, or less under a container's or a batch system's limit."""
    import psutil

    limits = cgroup_limits(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    return min([int(psutil.virtual_memory().total), *limits])


def cgroup_limits(membership: Path, root: Path) -> Iterator[int]:
    """A batch system sets its limit on one of the groups between the process's own and the root."""
    for line in membership.read_text().splitlines() if membership.is_file() else ():
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for above in (Path(group), *Path(group).parents):
            path = root / controllers / str(above).lstrip("/") / name
            if path.is_file() and (text := path.read_text().strip()).isdigit():
                yield int(text)


@contextmanager
def start_engine(placement: Placement) -> Iterator[Engine]:
    workers = placement.workers or CPU_COUNT
    if placement.scheduler == "sync":
        yield LocalEngine(1, synchronous=True)
    elif placement.scheduler == "threads":
        yield LocalEngine(workers)
    else:
        from crdask.pipeline.execution.cluster import connect

        with connect(placement.scheduler, workers, placement.wait) as engine:
            yield engine
