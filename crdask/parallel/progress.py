"""The progress bar and the stopwatch."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from tqdm import tqdm

from crdask.compiling import when_compiling

TERMINAL_SECONDS = 1
LOG_FILE_SECONDS = 3  # a log file keeps every frame
BAR_FORMAT = "{l_bar}{bar}| {n:,}/{total:,} {unit} [{elapsed} so far, {remaining} left{postfix}]"


@contextmanager
def progress_bar(total: int, unit: str, quiet: bool, name: str) -> Iterator[Any]:
    """Show a progress bar during the `with` block, and yield it for the caller to update.

    Parameters
    ----------
    total
        The number of units of work. With 0, no bar is shown.
    unit
        What the units are called, such as "samples".
    quiet
        Whether to hide the bar.
    name
        What is being done, which is shown in front of the bar.
    """
    is_hidden = quiet or not total
    bar = tqdm(
        desc=name, total=total, unit=unit, bar_format=BAR_FORMAT, disable=is_hidden, smoothing=0
    )
    with bar, _ticking(bar):
        yield bar


@contextmanager
def stage(name: str, quiet: bool) -> Iterator[None]:
    """Show the `name` and elapsed time of work that cannot be counted, unless `quiet`.

    Nothing appears until the work has taken a while.
    """
    bar_format = "{desc}: {elapsed}"
    bar = tqdm(desc=name, bar_format=bar_format, disable=quiet, delay=TERMINAL_SECONDS, leave=False)
    with bar, _ticking(bar):
        yield


@contextmanager
def _ticking(bar: Any) -> Iterator[None]:
    """Redraw the bar while a long task adds nothing to it, and say if kernels are compiled."""
    if bar.disable:
        yield
        return
    seconds = TERMINAL_SECONDS
    if not bar.fp.isatty():
        seconds = bar.mininterval = LOG_FILE_SECONDS
    bar.miniters = 0
    bar.dynamic_miniters = False
    ended = threading.Event()

    def tick() -> None:
        while not ended.wait(seconds / 4):
            bar.update(0)

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        with when_compiling(_say_compiling):
            yield
    finally:
        ended.set()
        ticker.join()


@cache  # so that it is said once
def _say_compiling() -> None:
    message = "Compiling the solvers that this job needs. Later jobs load them from a cache."
    tqdm.write(message, file=sys.stderr)


@contextmanager
def timed(timings: dict[str, float], stage: str) -> Iterator[None]:
    """Record in `timings`, under the name `stage`, the seconds that the `with` block takes."""
    start = time.perf_counter()
    yield
    timings[stage] = time.perf_counter() - start
