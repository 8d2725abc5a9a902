"""The decorators that compile every kernel."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast, overload

import numba

from crdask.solvers.cache import KernelCache
from crdask.solvers.compiler import KernelCompiler, KernelDispatcher

F = TypeVar("F", bound=Callable[..., Any])

# Lets sums vectorise and multiply-adds fuse. Unlike `fastmath=True` it keeps infinities and NaN.
REORDER = {"reassoc", "contract"}


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(**options: Any) -> Callable[[F], F]: ...
def kernel(
    function: F | None = None, /, allocates: bool = True, **options: Any
) -> F | Callable[[F], F]:
    """Compile a function with Numba: no GIL, NumPy's rules for division by zero, cached on disk.

    The cache notices changes only in the kernel's own folder and in `lanes.py`, so the kernels
    that it calls and the constants that it reads must be defined there.

    Write x * x in a kernel, never x**2. Numba compiles the power once in each process, with the
    fastmath flags of the first kernel to use it, so its rounding depends on the order of compiling.

    A first job waits for its kernels. Plain loops over arrays that Python has allocated compile
    fastest: one of NumPy's functions, or an array expression, can take longer than such a kernel.

    Parameters
    ----------
    function
        The function, in the form `@kernel`.
    allocates
        False for a kernel that makes and returns no array. It then counts no references, which
        would cost an atomic operation for every slice.
    options
        Those of `numba.njit`, as in `@kernel(fastmath=REORDER)`.
    """
    settings = {
        "nopython": True,
        "nogil": True,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        # Left unset, these two are inherited from whichever caller happens to compile first.
        "fastmath": False,
        "_nrt": allocates,
    }

    def decorate(plain: F) -> F:
        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            return plain
        compiled: Any = KernelDispatcher(plain, {}, settings | options, KernelCompiler)
        with suppress(RuntimeError):  # Numba found no writable folder: compile once per process.
            compiled._cache = KernelCache(plain)
        return cast(F, compiled)

    return decorate if function is None else decorate(function)


def inner(function: F) -> F:
    """Compile a `function` of inner loops, which allocates nothing and may reorder its sums."""
    return kernel(allocates=False, fastmath=REORDER)(function)
