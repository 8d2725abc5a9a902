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
    """An argument of many calls. It is pickled once, and a scheduler passes it on as bytes.

    As a task of its own it would draw all those calls to the one worker that held it.
    """

    def __init__(self, value: Any) -> None:
        self.value = value

    @cached_property
    def value(self) -> Any:
        return pickle.loads(self._pickled)

    @cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps(self.value)

    def __getstate__(self) -> dict[str, bytes]:
        return {"_pickled": self._pickled}


class Call:
    """`function(*arguments)`, with other calls' results and packed values in their places."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments
        self.inner = [each for each in arguments if isinstance(each, Call)]

    @property
    def name(self) -> str:
        """That of the first function which its task runs."""
        if len(self.inner) == 1:
            return self.inner[0].name
        return getattr(self.function, "__name__", "task").strip("_")


def merged(calls: Sequence[Call], merge: Callable[..., Any], *first: Any) -> Call:
    """A tree of `merge(*first, *results)`, which always gets neighbours, in their order."""
    return reduce_in_tree(calls, lambda group: Call(merge, *first, *group))


def _apply(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(
        *(each.value if isinstance(each, SharedArgument) else each for each in arguments)
    )


@dataclass
class Graph:
    """Each call is a task, except that an only inner call runs in the task of its outer one."""

    tasks: dict[Key, Task] = field(default_factory=dict)
    _token: str = field(default_factory=lambda: uuid.uuid4().hex)
    _numbers: "count[int]" = field(default_factory=count)

    def add(self, call: Call) -> Task:
        task = self._task(call)
        self.tasks[task.key] = task
        return task

    def _task(self, call: Call) -> Task:
        def argument(each: Any) -> Any:
            if not isinstance(each, Call):
                return each
            return self._task(each) if len(call.inner) == 1 else self.add(each).ref()

        key = (f"{call.name}-{self._token}", next(self._numbers))
        return Task(key, _apply, call.function, *map(argument, call.arguments))
