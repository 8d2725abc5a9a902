"""The class of sparse samples. It is apart so that SciPy's is imported only when there are some."""

from typing import Any

from scipy.sparse import csr_array

from crdask.arrays import Array


class CSR(csr_array):  # type: ignore[misc]
    """Rows with rising, distinct columns, which can be counted and picked as an array's can."""

    def __len__(self) -> int:
        return int(self.shape[0])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        dense: Array = self.toarray()
        return dense if dtype is None else dense.astype(dtype, copy=False)
