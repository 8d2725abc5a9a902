"""What every way of running task graphs provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from dask.typing import Key

from crdask.parallel.calls import Call, Graph
from crdask.parallel.workers import Shared

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Wave:
    """A graph that is small enough to submit at once.

    Attributes
    ----------
    graph
        The tasks, by key.
    keys
        The keys whose results are wanted.
    heavy
        Whether the tasks carry so much data that only one such wave should wait behind another.
    """

    graph: Mapping[Key, Any]
    keys: Sequence[Key]
    heavy: bool = False


class Engine(ABC):
    """A way of running task graphs: on this process's threads, or on a cluster."""

    # Whether tasks run in the driver's interpreter, where only one runs Python code at a time.
    shares_interpreter = True

    @property
    @abstractmethod
    def n_threads(self) -> int:
        """The number of threads that run tasks at present."""

    @property
    def expected_threads(self) -> int:
        """The number of threads to divide the work for, counting workers that may yet join."""
        return self.n_threads

    @property
    def wave_size(self) -> int:
        """The number of tasks to put in one wave."""
        return max(256, 4 * self.n_threads)

    @abstractmethod
    def memory_per_thread(self) -> int | None:
        """Return the bytes of memory that each thread may use, or None if that is not known."""

    @abstractmethod
    def run(self, waves: Iterable[Wave], take: Callable[[Any], None]) -> None:
        """Compute the `waves`, handing each wanted result to `take` as it arrives."""

    def watch(self, shared: Shared) -> None:  # noqa: B027  (local workers see what we see)
        """Raise a RunError if a worker cannot see `shared`.

        This only reports the problem early: each task checks again when it opens its `Handle`.
        """

    def each(
        self,
        function: Callable[[T], R],
        items: Iterable[T],
        take: Callable[[T, R], None],
        at_once: int | None = None,
    ) -> None:
        """Run a function on each item in a task of its own, and hand over the results.

        Parameters
        ----------
        function
            What a worker calls with one item.
        items
            The items, which are drawn only as the waves are built.
        take
            Called in this process as `take(item, function(item))`, in no set order.
        at_once
            A smaller number of tasks for each wave, for items that carry much data.
        """
        self.each_call(((item, Call(function, item)) for item in items), take, at_once)

    def each_call(
        self,
        calls: Iterable[tuple[T, Call]],
        take: Callable[[T, Any], None],
        at_once: int | None = None,
    ) -> None:
        """Run a call for each item, and hand over the results.

        Parameters
        ----------
        calls
            Pairs of an item, which stays in this process, and its call, which may be many tasks.
        take
            Called in this process as `take(item, result)`, in no set order.
        at_once
            A smaller number of tasks for each wave, for calls that carry much data.
        """
        pending: dict[int, T] = {}
        is_heavy = at_once is not None

        def waves() -> Iterator[Wave]:
            graph = Graph()
            keys = []
            for number, (item, call) in enumerate(calls):
                pending[number] = item
                keys.append(graph.add(Call(_NumberedResult, number, call)).key)
                if len(graph.tasks) >= (at_once or self.wave_size):
                    yield Wave(graph.tasks, keys, heavy=is_heavy)
                    graph = Graph()
                    keys = []
            if keys:
                yield Wave(graph.tasks, keys, heavy=is_heavy)

        self.run(waves(), lambda result: take(pending.pop(result.number), result.release()))

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Return the result of `function` for each of the `items`, in their order."""
        calls = [(index, Call(function, item)) for index, item in enumerate(items)]
        results: dict[int, R] = {}
        self.each_call(calls, results.__setitem__)
        return [results[index] for index in range(len(calls))]


@dataclass
class _NumberedResult:
    """The result of a call, with the number that leads back to its item."""

    number: int
    value: Any

    def release(self) -> Any:
        """Return the value and drop it, since a local scheduler keeps results until a wave ends."""
        value = self.value
        self.value = None
        return value
