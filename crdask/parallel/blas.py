"""One BLAS thread for as long as a task runs, and no longer.

Dask supplies the parallelism, and results must not depend on the number of threads. Some libraries
have one limit for the whole process, as OpenBLAS mostly does: the last task to end gives it back.
Others have one for each thread, as MKL and OpenMP do: every task sets and restores its own.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from dask.task_spec import Task, TaskRef
from dask.typing import Key
from threadpoolctl import LibController, OpenBLASController, get_cached_controller

from crdask.parallel.accelerate import one_accelerate_thread
from crdask.views.device import chosen_device, with_device

R = TypeVar("R")
Limits = list[tuple[LibController, int]]


class _Process:
    """What this process's threads share: the limits that hold for them all, and who needs them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_holders = 0
        self._shared: Limits = []
        self._is_shared: dict[str, bool] = {}

    def limit(self, libraries: list[LibController]) -> Limits:
        """Leave each library one thread, and return the limits that were this thread's own."""
        own: Limits = []
        with self._lock:
            for library in libraries:
                if (before := library.num_threads or 1) > 1:
                    if library.filepath not in self._is_shared:
                        self._is_shared[library.filepath] = _obeys_another_thread(library)
                    owner = self._shared if self._is_shared[library.filepath] else own
                    owner.append((library, before))
                    _set_threads(library, 1)
            self._n_holders += 1
        return own

    def restore(self, own: Limits) -> None:
        with self._lock:
            self._n_holders -= 1
            while own:
                _set_threads(*own.pop())
            while self._shared and not self._n_holders:
                _set_threads(*self._shared.pop())


def _set_threads(library: LibController, n_threads: int) -> None:
    """threadpoolctl lets only one thread set OpenBLAS's limit, and silently ignores the others."""
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(n_threads)
    OpenBLASController.clear_controlling_thread()


def _obeys_another_thread(library: LibController) -> bool:
    """Found by trying, since it depends on how the library was built, and on the system."""
    other = threading.Thread(target=_set_threads, args=(library, 1))
    other.start()
    other.join()
    return bool(library.num_threads == 1)


_process = _Process()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For the calling thread. It may be nested, and used by several threads at once."""
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS can be limited only once it is loaded)

    own = _process.limit(get_cached_controller().lib_controllers)
    try:
        with one_accelerate_thread():
            yield
    finally:
        _process.restore(own)


def call_limited(function: Callable[..., R], /, *arguments: Any, **options: Any) -> R:
    with one_blas_thread():
        return function(*arguments, **options)


def limited(graph: Mapping[Key, Any]) -> dict[Key, Any]:
    """The same graph, whose tasks run with one BLAS thread and on the caller's chosen device."""
    return {key: _limited_node(node) for key, node in graph.items()}


def _limited_node(node: Any) -> Any:
    if type(node) is Task:  # its subclasses only gather their arguments
        needed = list(node.dependencies)
        whole = with_device(partial(_run_whole, node, needed), chosen_device())
        return Task(node.key, whole, *map(TaskRef, needed), _data_producer=node.data_producer)
    if type(node) is tuple and node and callable(node[0]):
        return (with_device(partial(call_limited, node[0]), chosen_device()), *node[1:])
    return node


def _run_whole(task: Task, needed: list[Key], *values: Any) -> Any:
    """Limiting its function would not do: tasks among its arguments run before that is called."""
    return call_limited(task, dict(zip(needed, values, strict=True)))
