"""The class of sparse samples, in a module of its own so that SciPy loads only when it is used."""

from typing import Any

from scipy.sparse import csr_array

from crdask.arrays import Array


class CSR(csr_array):  # type: ignore[misc]
    """A sparse matrix that works with `len` and `np.asarray`. A row's columns strictly ascend."""

    def __len__(self) -> int:
        return int(self.shape[0])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        dense: Array = self.toarray()
        return dense if dtype is None else dense.astype(dtype, copy=False)
