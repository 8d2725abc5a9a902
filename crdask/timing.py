"""Measuring processor time, and booking it to the candidates that needed the work.

A task opens a `Ledger`, and the code that it calls says with `booked_to` which users it is working
for. A user is a candidate, or a step that all the candidates of a view need. A result that several
candidates share is timed once, and is booked to them all together. So the ledger gives the cost of
each candidate as if it had run alone, and of any set of them. Without a ledger, nothing is timed.
Importing modules and compiling or loading Numba's kernels are booked to no one.
"""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from time import thread_time
from types import ModuleType
from typing import Any, Self, TypeVar, cast

T = TypeVar("T")

# The steps that all the candidates of one view need: its features, and their measuring and scaling.
VIEW = "view"
SENSOR = "sensor"

User = int | str  # a candidate's index in its pool, or VIEW or SENSOR
Seconds = dict[frozenset[User], float]  # by the users who all needed that work


@dataclass(eq=False)
class _Charge:
    """The time of one piece of work, without that of the shared `parts` that it used."""

    users: set[User]
    seconds: float = 0.0
    parts: list["_Charge"] = field(default_factory=list)

    def add_users(self, users: set[User]) -> None:
        if not users <= self.users:
            self.users |= users
            for part in self.parts:
                part.add_users(users)


class _Running(threading.local):
    ledger: "Ledger | None" = None


_running = _Running()


class Ledger:
    """The processor time that one thread spends inside a `with` block.

    Parameters
    ----------
    earlier
        The seconds of earlier steps, to which this block's are added.
    """

    def __init__(self, earlier: Seconds | None = None) -> None:
        self._charges = [_Charge(set(users), spent) for users, spent in (earlier or {}).items()]
        self._open = [_Charge(set())]
        self._since = 0.0
        self._outer: Ledger | None = None

    def __enter__(self) -> Self:
        _watch_loading()
        self._outer, _running.ledger = _running.ledger, self
        return self

    def __exit__(self, *_: object) -> None:
        _running.ledger = self._outer

    @property
    def seconds(self) -> Seconds:
        """The time so far, by the set of users who needed it."""
        seconds: Any = Counter()
        for charge in self._charges:
            if charge.users:
                seconds[frozenset(charge.users)] += charge.seconds
        return dict(seconds)

    def _start(self, users: set[User]) -> _Charge:
        self._settle()
        is_inside_unbooked = len(self._open) > 1 and not self._open[-1].users
        self._open.append(_Charge(set() if is_inside_unbooked else users))
        return self._open[-1]

    def _stop(self) -> None:
        self._settle()
        self._charges.append(self._open.pop())

    def _settle(self) -> None:
        now = thread_time()
        self._open[-1].seconds += now - self._since
        self._since = now


@contextmanager
def booked_to(*users: User) -> Iterator[None]:
    """Book the time of a `with` block to these `users`.

    With no users it is booked to no one, whatever the code inside it says.
    """
    ledger = _running.ledger
    if ledger is None:
        yield
        return
    ledger._start(set(users))
    try:
        yield
    finally:
        ledger._stop()


def memoized(memo: dict[Hashable, Any], key: Hashable, build: Callable[[], T]) -> T:
    """Return a shared result, and book the time that it took to its present users too.

    Parameters
    ----------
    memo, key
        Where the result is kept.
    build
        Makes the result, if the memo lacks it.
    """
    ledger = _running.ledger
    if key not in memo:
        if ledger is None:
            memo[key] = build()
        else:
            with booked_to(*ledger._open[-1].users):
                memo[key] = build()
                memo[key, _Charge] = ledger._open[-1]
    if ledger is not None and (charge := memo.get((key, _Charge))):
        current = ledger._open[-1]
        current.parts.append(charge)
        charge.add_users(current.users)
    return cast(T, memo[key])


# Loading code. A method imports its libraries and kernels when it first needs them, so that no
# command waits for those of the others. That happens in the middle of a fit.


class _UnbookedLoader(SourceFileLoader):
    """Python's loader of source files, whose time is booked to no one."""

    def exec_module(self, module: ModuleType) -> None:
        with booked_to():
            super().exec_module(module)
            if module.__name__ == "numba":
                _watch_compiler()


class _UnbookedFinder:
    """Finds what `PathFinder` finds, but only Numba and the modules that timed work imports."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if _running.ledger is None and name != "numba":
            return None
        with booked_to():
            spec = PathFinder.find_spec(name, path, target)
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = _UnbookedLoader(spec.loader.name, spec.loader.path)
        return spec


_watching_lock = threading.Lock()
_compiler_is_watched = threading.Event()


def _watch_loading() -> None:
    """Watch imports from now on, and Numba's compiler from when anything imports Numba."""
    with _watching_lock:
        if _UnbookedFinder not in sys.meta_path and PathFinder in sys.meta_path:
            sys.meta_path.insert(sys.meta_path.index(PathFinder), _UnbookedFinder)
    if "numba" in sys.modules and not _compiler_is_watched.is_set():
        _watch_compiler()


def _watch_compiler() -> None:
    event = import_module("numba").core.event  # this waits for any thread that is importing it
    # Numba would search for its extensions at the first call of a kernel, outside its lock.
    import_module("numba.core.entrypoints").init_all()

    class CompilerListener(event.Listener):  # type: ignore[misc, name-defined]
        """Numba holds its compiler's lock while it compiles a kernel, or loads one from disk."""

        def on_start(self, _: object) -> None:
            if _running.ledger is not None:
                _running.ledger._start(set())

        def on_end(self, _: object) -> None:
            if _running.ledger is not None:
                _running.ledger._stop()

    with _watching_lock:
        if not _compiler_is_watched.is_set():
            event.register("numba:compiler_lock", CompilerListener())
            _compiler_is_watched.set()
