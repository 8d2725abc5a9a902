"""One BLAS thread for as long as a task runs, and no longer.

Dask supplies the parallelism, and results must not depend on the number of threads. Some libraries
have one limit for the whole process, as OpenBLAS mostly does: the last task to end gives it back.
Others have one for each thread, as MKL and OpenMP do: every task sets and restores its own.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from threadpoolctl import LibController, OpenBLASController, get_cached_controller

from crdask.parallel.accelerate import one_accelerate_thread
from crdask.views.device import chosen_device, with_device

if TYPE_CHECKING:  # a loaded model limits its threads, and should not wait for Dask's import
    from dask.task_spec import Task
    from dask.typing import Key

R = TypeVar("R")
Limits = list[tuple[LibController, int]]


class _ProcessLimits:
    """The thread limits that apply to the whole process, and a count of the tasks that use them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_holders = 0
        self._shared_limits: Limits = []
        self._is_shared: dict[str, bool] = {}

    def limit(self, libraries: list[LibController]) -> Limits:
        """Limit each library to one thread, and return the limits that this thread must restore."""
        thread_limits: Limits = []
        with self._lock:
            for library in libraries:
                n_threads = library.num_threads or 1
                if n_threads <= 1:
                    continue
                if library.filepath not in self._is_shared:
                    self._is_shared[library.filepath] = _limit_is_process_wide(library)
                if self._is_shared[library.filepath]:
                    self._shared_limits.append((library, n_threads))
                else:
                    thread_limits.append((library, n_threads))
                _set_threads(library, 1)
            self._n_holders += 1
        return thread_limits

    def restore(self, thread_limits: Limits) -> None:
        """Restore this thread's limits and, if no other task is running, those of the process."""
        with self._lock:
            self._n_holders -= 1
            while thread_limits:
                _set_threads(*thread_limits.pop())
            while self._shared_limits and not self._n_holders:
                _set_threads(*self._shared_limits.pop())


def _set_threads(library: LibController, n_threads: int) -> None:
    """Set a library's number of threads, from any thread.

    Left to itself, threadpoolctl lets only one thread set OpenBLAS's limit, and silently ignores
    the others.
    """
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(n_threads)
    OpenBLASController.clear_controlling_thread()


def _limit_is_process_wide(library: LibController) -> bool:
    """Return whether a limit that one thread sets also holds for the others.

    This is found by trying, since it depends on how the library was built, and on the system.
    """
    other = threading.Thread(target=_set_threads, args=(library, 1))
    other.start()
    other.join()
    return bool(library.num_threads == 1)


_process_limits = _ProcessLimits()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit the calling thread to one BLAS thread during the `with` block.

    It may be nested, and used by several threads at once.
    """
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS can be limited only once it is loaded)

    thread_limits = _process_limits.limit(get_cached_controller().lib_controllers)
    try:
        with one_accelerate_thread():
            yield
    finally:
        _process_limits.restore(thread_limits)


def call_limited(function: Callable[..., R], /, *arguments: Any, **options: Any) -> R:
    """Return `function(*arguments, **options)`, computed with one BLAS thread.

    Parameters
    ----------
    function
        The function to call.
    *arguments, **options
        Its positional and keyword arguments.
    """
    with one_blas_thread():
        return function(*arguments, **options)


def limited(graph: Mapping["Key", Any]) -> dict["Key", Any]:
    """Return a copy of `graph` whose tasks run with one BLAS thread, on the caller's device."""
    return {key: _limited_node(node) for key, node in graph.items()}


def _limited_node(node: Any) -> Any:
    from dask.task_spec import Task, TaskRef

    if type(node) is Task:  # its subclasses only gather their arguments
        dependencies = list(node.dependencies)
        run = with_device(partial(_run_whole, node, dependencies), chosen_device())
        return Task(node.key, run, *map(TaskRef, dependencies), _data_producer=node.data_producer)
    if type(node) is tuple and node and callable(node[0]):
        return (with_device(partial(call_limited, node[0]), chosen_device()), *node[1:])
    return node


def _run_whole(task: "Task", dependencies: list["Key"], *values: Any) -> Any:
    """Run a task, and the tasks nested in its arguments, with one BLAS thread.

    Limiting only its function would miss the nested tasks, which run before that is called.
    """
    return call_limited(task, dict(zip(dependencies, values, strict=True)))
