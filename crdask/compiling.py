"""Telling a job that kernels are being compiled, which it otherwise could not know.

Nothing here imports Numba. Loading a kernel from the cache is not compiling.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_lock = threading.Lock()
_waiting: dict[object, Callable[[], object]] = {}


def at_next_compiling(key: object, action: Callable[[], object]) -> None:
    """Call `action` when a kernel is next compiled, in place of any that waits under this `key`."""
    with _lock:
        _waiting[key] = action


@contextmanager
def when_compiling(action: Callable[[], object]) -> Iterator[None]:
    """Call `action` once, as soon as any thread compiles a kernel during the `with` block."""
    key = object()
    at_next_compiling(key, action)
    try:
        yield
    finally:
        with _lock:
            _waiting.pop(key, None)


def report_compiling() -> None:
    """Call the actions that wait for a kernel to be compiled."""
    with _lock:  # held throughout, so that no action starts after its block has ended
        while _waiting:
            _waiting.pop(next(iter(_waiting)))()
