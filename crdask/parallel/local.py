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
            pool.shutdown()  # so that the next run's threads take over these ones' heaps
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _run_wave(self, wave: Wave, take: Callable[[Any], None], pool: ThreadPoolExecutor) -> None:
        graph, wanted = limited(wave.graph), set(wave.keys)

        def finished(key: Key, result: Any, *_: Any) -> None:
            if key in wanted:
                take(result)

        options = {"callbacks": [Callback(posttask=finished)._callback], "chunksize": 1}
        if self.synchronous:
            get_sync(graph, list(wave.keys), **options)
        else:
            get_threaded(graph, list(wave.keys), pool=pool, **options)
