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
    """A graph small enough to submit at once, and the keys whose results are wanted.

    heavy : its tasks carry so much data that only one such wave should wait behind another.
    """

    graph: Mapping[Key, Any]
    keys: Sequence[Key]
    heavy: bool = False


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

    def watch(self, shared: Shared) -> None:  # noqa: B027  (local workers see what we see)
        """Make sure that every worker, now and later, sees this."""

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
        self.each_call(((item, Call(function, item)) for item in items), take, at_once)

    def each_call(
        self,
        calls: Iterable[tuple[T, Call]],
        take: Callable[[T, Any], None],
        at_once: int | None = None,
    ) -> None:
        """The same for items that each come with a call of their own, which may be many tasks."""
        pending: dict[int, T] = {}

        def waves() -> Iterator[Wave]:
            graph, keys = Graph(), []
            for number, (item, call) in enumerate(calls):
                pending[number] = item
                keys.append(graph.add(Call(_Result, number, call)).key)
                if len(graph.tasks) >= (at_once or self.wave_size):
                    yield Wave(graph.tasks, keys, heavy=at_once is not None)
                    graph, keys = Graph(), []
            if keys:
                yield Wave(graph.tasks, keys, heavy=at_once is not None)

        self.run(waves(), lambda result: take(pending.pop(result.number), result.release()))

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        listed, found = list(items), dict[int, R]()
        self.each(function, listed, lambda item, result: found.update({id(item): result}))
        return [found[id(item)] for item in listed]


@dataclass
class _Result:
    number: int
    value: Any

    def release(self) -> Any:
        """The value, let go of, since a local scheduler keeps results until its wave ends."""
        value, self.value = self.value, None
        return value
