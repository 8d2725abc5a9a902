"""The decorators that compile every kernel."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast, overload

import numba

from crdask.solvers.cache import KernelCache

F = TypeVar("F", bound=Callable[..., Any])

# Lets sums vectorise and multiply-adds fuse. Unlike `fastmath=True` it keeps infinities and NaN.
REORDER = {"reassoc", "contract"}


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(**options: Any) -> Callable[[F], F]: ...
def kernel(function: F | None = None, /, **options: Any) -> F | Callable[[F], F]:
    """Compile a `function` with Numba: no GIL, NumPy's rules for division by zero, cached on disk.

    Use as `@kernel`, or with the `options` of `numba.njit` as `@kernel(fastmath=REORDER)`.
    The cache notices changes only in the kernel's own folder and in `lanes.py`, so the kernels
    that it calls and the constants that it reads must be defined there.

    Write x * x in a kernel, never x**2. Numba compiles the power once in each process, with the
    fastmath flags of the first kernel to use it, so its rounding depends on the order of compiling.
    """
    # Left unset, fastmath is inherited from whichever caller happens to compile first.
    settings: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": False} | options

    def decorate(plain: F) -> F:
        compiled = numba.njit(**settings)(plain)
        with suppress(RuntimeError):  # Numba found no writable folder: compile once per process.
            compiled._cache = KernelCache(plain)
        return cast(F, compiled)

    return decorate if function is None else decorate(function)


def inner(function: F) -> F:
    """Compile a `function` that only other kernels call, and that allocates nothing.

    It counts no references, which would otherwise cost an atomic operation for every slice.
    """
    decorate = kernel(fastmath=REORDER, _nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True)
    return decorate(function)
