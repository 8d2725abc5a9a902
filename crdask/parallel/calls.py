"""Nested function calls as Dask tasks."""

import pickle
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any

from dask.task_spec import Task
from dask.typing import Key

from crdask.parallel.trees import reduce_in_tree


class SharedArgument:
    """An argument of many calls, which is pickled once and passed on by a scheduler as bytes.

    As a task of its own it would draw all those calls to the one worker that held it. The called
    function receives the value itself.
    """

    def __init__(self, value: Any) -> None:
        self.value = value

    @cached_property
    def value(self) -> Any:
        """The argument itself, which a worker unpickles when it is first used."""
        return pickle.loads(self._pickled)

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps(self.value)

    def __getstate__(self) -> dict[str, bytes]:
        return {"_pickled": self._pickled}


class Call:
    """A call `function(*arguments)` that is to be made later, by a task.

    An argument that is itself a `Call` is replaced by its result, and a `SharedArgument` by its
    value.
    """

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function = function
        self.arguments = arguments
        self.inner_calls = [argument for argument in arguments if isinstance(argument, Call)]

    @property
    def name(self) -> str:
        """The name of the first function that this call's task runs."""
        if len(self.inner_calls) == 1:
            return self.inner_calls[0].name
        return getattr(self.function, "__name__", "task").strip("_")


def merged(calls: Sequence[Call], merge: Callable[..., Any], *leading: Any) -> Call:
    """Return one call that merges the results of many calls in a tree.

    Parameters
    ----------
    calls
        The leaves of the tree, of which there must be at least one.
    merge
        Called as `merge(*leading, *results)`, always with neighbouring results in their order.
    *leading
        The arguments that come before the results in every call of `merge`.
    """
    return reduce_in_tree(calls, lambda group: Call(merge, *leading, *group))


def _apply(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the function, with each `SharedArgument` replaced by its value."""
    values = (
        argument.value if isinstance(argument, SharedArgument) else argument
        for argument in arguments
    )
    return function(*values)


@dataclass
class Graph:
    """A Dask graph that is built from calls.

    Each call becomes a task, except that an only inner call runs in the task of its outer call.
    """

    tasks: dict[Key, Task] = field(default_factory=dict)
    _token: str = field(default_factory=lambda: uuid.uuid4().hex)
    _numbers: "count[int]" = field(default_factory=count)

    def add(self, call: Call) -> Task:
        """Add the tasks of `call` and of its inner calls, and return the outermost task."""
        task = self._task(call)
        self.tasks[task.key] = task
        return task

    def _task(self, call: Call) -> Task:
        """Return the call's task, and add to the graph the other tasks that it depends on."""

        def as_task_argument(argument: Any) -> Any:
            if not isinstance(argument, Call):
                return argument
            if len(call.inner_calls) == 1:
                return self._task(argument)
            return self.add(argument).ref()

        key = (f"{call.name}-{self._token}", next(self._numbers))
        return Task(key, _apply, call.function, *map(as_task_argument, call.arguments))
