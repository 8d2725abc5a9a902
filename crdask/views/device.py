"""The device on which encoders run.

A device says where work is done, as the number of workers does. It is no part of a view, a stored
key or a model, so it is chosen for a block of code, and travels with the tasks that are sent from
that block. This module does not import torch.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Literal, TypeVar, get_args

from crdask.errors import unknown

R = TypeVar("R")
Device = Literal["cpu", "cuda", "mps"]
DEVICES: tuple[str, ...] = get_args(Device)

_chosen: ContextVar[Device | None] = ContextVar("crdask_device", default=None)


@contextmanager
def on_device(device: Device | None) -> Iterator[None]:
    """Run the calling thread's encoders on `device`; with None, on a GPU if torch sees one."""
    if device is not None and device not in DEVICES:
        raise unknown("device", str(device), DEVICES)
    token = _chosen.set(device)
    try:
        yield
    finally:
        _chosen.reset(token)


def chosen_device() -> Device | None:
    """Return the device of the innermost `on_device` block of this thread, if there is one."""
    return _chosen.get()


def with_device(function: Callable[..., R], device: Device | None) -> Callable[..., R]:
    """Return `function` in a form that uses `device` in whichever thread or process calls it."""
    return partial(_call_on, device, function)


def _call_on(device: Device | None, function: Callable[..., R], /, *arguments: Any) -> R:
    with on_device(device):
        return function(*arguments)
