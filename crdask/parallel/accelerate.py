"""Limiting the threads of Apple's Accelerate, which threadpoolctl cannot do.

Accelerate is the BLAS of NumPy's and SciPy's wheels from macOS 14. From macOS 15 it has a switch
for each calling thread. Before that it obeys only VECLIB_MAXIMUM_THREADS, which the command line
sets before NumPy is loaded.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

LIBRARY = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
SINGLE_THREADED = 1  # BLAS_THREADING_SINGLE_THREADED in Apple's headers


@cache
def _switchable_accelerate() -> ctypes.CDLL | None:
    """Return the library, or None on a system that lacks it or its switch."""
    try:
        library = ctypes.CDLL(LIBRARY)
    except OSError:
        return None
    return library if hasattr(library, "BLASSetThreading") else None


@contextmanager
def one_accelerate_thread() -> Iterator[None]:
    """Keep Accelerate's work on the calling thread, and then restore that thread's setting."""
    library = _switchable_accelerate()
    if library is None:
        yield
        return
    before = library.BLASGetThreading()
    library.BLASSetThreading(SINGLE_THREADED)
    try:
        yield
    finally:
        library.BLASSetThreading(before)
