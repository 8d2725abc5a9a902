"""The progress bar and the stopwatch."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

LOG_FILE_SECONDS = 30  # a log file keeps every frame


def progress_bar(total: int, unit: str, quiet: bool, name: str | None = None) -> Any:
    bar = tqdm(desc=name, total=total, unit=unit, disable=quiet or not total, smoothing=0)
    if not bar.disable and not bar.fp.isatty():
        bar.mininterval = LOG_FILE_SECONDS
    return bar


@contextmanager
def timed(timings: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timings[stage] = time.perf_counter() - start
