"""The progress bar and the stopwatch."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

TERMINAL_SECONDS = 1
LOG_FILE_SECONDS = 3  # a log file keeps every frame


@contextmanager
def progress_bar(total: int, unit: str, quiet: bool, name: str | None = None) -> Iterator[Any]:
    bar = tqdm(desc=name, total=total, unit=unit, disable=quiet or not total, smoothing=0)
    with bar, _ticking(bar):
        yield bar


@contextmanager
def stage(name: str, quiet: bool) -> Iterator[None]:
    """For work that cannot be counted: its name and its time, once it has taken a while."""
    form = "{desc}: {elapsed}"
    bar = tqdm(desc=name, bar_format=form, disable=quiet, delay=TERMINAL_SECONDS, leave=False)
    with bar, _ticking(bar):
        yield


@contextmanager
def _ticking(bar: Any) -> Iterator[None]:
    """Redraw the bar while a long task adds nothing to it."""
    if bar.disable:
        yield
        return
    seconds, ended = TERMINAL_SECONDS, threading.Event()
    if not bar.fp.isatty():
        seconds = bar.mininterval = LOG_FILE_SECONDS
    bar.miniters, bar.dynamic_miniters = 0, False

    def tick() -> None:
        while not ended.wait(seconds / 4):
            bar.update(0)

    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        ended.set()
        ticker.join()


@contextmanager
def timed(timings: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timings[stage] = time.perf_counter() - start
