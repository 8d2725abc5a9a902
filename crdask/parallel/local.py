"""Running task graphs on the threads of this process."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from dask.callbacks import Callback
from dask.local import get_sync
from dask.threaded import get as get_threaded
from dask.typing import Key

from crdask.memory import usable_memory
from crdask.parallel.blas import limited, one_blas_thread
from crdask.parallel.engine import Engine, Wave


@dataclass
class LocalEngine(Engine):
    """An engine that runs tasks on threads of this process.

    Attributes
    ----------
    workers
        The number of threads.
    synchronous
        Whether to run every task on the calling thread instead, for debugging.
    """

    workers: int
    synchronous: bool = False

    @property
    def n_threads(self) -> int:
        """The number of threads that run tasks."""
        return self.workers

    def memory_per_thread(self) -> int:
        """Return each thread's share, in bytes, of the memory that this process may use."""
        return usable_memory() // self.workers

    def run(self, waves: Iterable[Wave], take: Callable[[Any], None]) -> None:
        """Compute the waves one after another. See `Engine.run`."""
        pool = ThreadPoolExecutor(self.workers, "crdask")
        try:
            with one_blas_thread():
                for wave in waves:
                    self._run_wave(wave, take, pool)
            pool.shutdown()  # so that the next run's threads reuse these threads' heaps
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _run_wave(self, wave: Wave, take: Callable[[Any], None], pool: ThreadPoolExecutor) -> None:
        graph = limited(wave.graph)
        wanted = set(wave.keys)

        def on_task_finished(key: Key, result: Any, *_: Any) -> None:
            if key in wanted:
                take(result)

        options = {"callbacks": [Callback(posttask=on_task_finished)._callback], "chunksize": 1}
        if self.synchronous:
            get_sync(graph, list(wave.keys), **options)
        else:
            get_threaded(graph, list(wave.keys), pool=pool, **options)
