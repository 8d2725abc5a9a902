"""Calling torch without disturbing the program that we are part of.

Torch keeps its threads, its random state and its precision for the whole process, where the user's
own code may rely on them. This module imports torch, and so is imported late.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from socket import gethostname
from threading import Lock
from typing import Any, TypeVar

import torch

from crdask.errors import InputError
from crdask.views.device import chosen_device

R = TypeVar("R")

_setting_threads = Lock()
_using_accelerator = Lock()


def usable_device() -> str:
    """Return the chosen device or, if none was chosen, a GPU if torch sees one and else the CPU."""
    device = chosen_device()
    if device is None:
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        return str(accelerator.type) if accelerator else "cpu"
    if not torch.get_device_module(device).is_available():
        raise InputError(
            f"--device {device}: torch {torch.__version__} finds no such device on "
            f"{gethostname()}; use --device cpu, or leave it out to use a GPU wherever there is one"
        )
    return device


def run_isolated(work: Callable[[], R], device: str) -> R:
    """Return the result of `work`, which uses torch on `device` and only one core of the CPU.

    Workers' threads are the parallelism, so features do not depend on how many there are. The work
    gets a thread of its own, because torch cannot undo the limits that it sets on a thread.
    """

    def limited() -> R:
        _limit_this_thread()
        if device == "cpu":
            return work()
        # Apple's MPS can abort when two threads call it, and one batch keeps a GPU busy anyway.
        with _using_accelerator, _full_precision():
            return work()

    return _in_new_thread(limited)


def _in_new_thread(work: Callable[[], R]) -> R:
    with ThreadPoolExecutor(1, "crdask-torch") as thread:
        return thread.submit(work).result()


def _limit_this_thread() -> None:
    """Make torch use one core in this thread.

    `set_num_threads` also sets the default for later threads, so another thread resets that.
    """
    with _setting_threads:
        default = torch.get_num_threads()
        if default > 1:
            torch.set_num_threads(1)
            _in_new_thread(lambda: torch.set_num_threads(default))


@contextmanager
def _full_precision() -> Iterator[None]:
    """Switch off TF32, whose ten bits would make a GPU's features differ from the CPU's."""
    backends = torch.backends
    settings: list[tuple[Any, str, object]]
    if hasattr(backends.cudnn, "conv"):  # from torch 2.9, which objects to a mix of the two ways
        owners = (backends.cudnn.conv, backends.cuda.matmul)
        settings = [(owner, "fp32_precision", "ieee") for owner in owners]
    else:
        settings = [
            (owner, "allow_tf32", False) for owner in (backends.cudnn, backends.cuda.matmul)
        ]
    with ExitStack() as restoring:
        for owner, name, value in settings:
            restoring.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


@contextmanager
def preserve_random_state() -> Iterator[None]:
    """Restore torch's random state on the CPU afterwards, since building a network changes it."""
    state = torch.get_rng_state()
    try:
        yield
    finally:
        torch.set_rng_state(state)
