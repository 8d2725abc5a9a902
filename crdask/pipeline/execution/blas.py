"""The limit on the threads of BLAS."""

from typing import Any

from threadpoolctl import threadpool_limits


def one_blas_thread() -> Any:
    """Dask supplies the parallelism, and results must not depend on the number of threads."""
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS can be limited only once it is loaded)

    return threadpool_limits(1)
