"""Values that a process makes once and shares among its tasks."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

T = TypeVar("T")


class WorkerCache(Generic[T]):
    """A thread-safe cache of the values that a process's tasks have used most recently.

    Keep it in a module's global variable, so that each process has one. Unlike the result of a
    task, a cached value outlasts a wave, is never sent over the network, and is not lost when
    another worker dies.

    Parameters
    ----------
    size
        The number of values to keep, not counting those that are lent. With 0, the cache holds
        only lent values.
    """

    def __init__(self, size: int = 1) -> None:
        self._size = size
        self._slots: OrderedDict[Hashable, _Slot[T]] = OrderedDict()
        self._lent: dict[Hashable, T] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return the value for `key`, calling `make()` if it is neither lent nor cached.

        Threads that want the same key wait for one call of `make`; other keys do not wait. The
        oldest value is dropped before the call, so that its memory is free for the new one.
        """
        with self._lock:
            if key in self._lent:
                return self._lent[key]
            slot = self._slots.setdefault(key, _Slot())
            self._slots.move_to_end(key)
            if len(self._slots) > self._size:
                self._slots.popitem(last=False)
        return slot.get(make)

    @contextmanager
    def lending(self, key: Hashable, value: T) -> Iterator[None]:
        """Answer `get(key, ...)` with `value` inside the `with` block, and then forget it.

        This is how the driver shares a value that it already has with the tasks on its threads.
        """
        with self._lock:
            self._lent[key] = value
        try:
            yield
        finally:
            with self._lock:
                self._lent.pop(key, None)

    def clear(self) -> None:
        """Forget every value that `get` has made."""
        with self._lock:
            self._slots.clear()


class _Slot(Generic[T]):
    """Room for one value, which the first thread that needs it makes."""

    _value: T

    def __init__(self) -> None:
        self._is_filled = False
        self._lock = threading.Lock()

    def get(self, make: Callable[[], T]) -> T:
        with self._lock:
            if not self._is_filled:
                self._value = make()
                self._is_filled = True
            return self._value
