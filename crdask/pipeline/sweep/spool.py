"""A file's pages, kept from the pass that checks them until the run is ready to take them.

A run is named by its data's content, and every refusal comes before any write. So the pages
cannot go straight to the store, and without this the file would be read, decoded and hashed twice.
"""

import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import IO, Any

import numpy as np

from crdask.arrays import Array, batches
from crdask.errors import RunError
from crdask.files import Folder
from crdask.files.local import LocalFolder
from crdask.store.chunks import ChunkedArray


def place_beside(run: Folder, n_bytes: int) -> Path | None:
    """On the run's own disk, as /tmp may be memory; None if that lacks room for two copies."""
    path = Path(run.location if isinstance(run, LocalFolder) else tempfile.gettempdir())
    place = next(each for each in (path, *path.parents) if each.is_dir())
    roomy = os.access(place, os.W_OK) and shutil.disk_usage(place).free > 2 * n_bytes
    return place if roomy else None


class Spool:
    """Rows, as the very chunks of `array`, in a file with no name, which no kill leaves behind."""

    def __init__(self, array: ChunkedArray, n_rows: int, place: Path) -> None:
        self.array, self.shape = array, (n_rows, array.chunks[1])
        self.dtype: np.dtype[Any] = np.dtype(array.dtype)
        self._file: IO[bytes] = tempfile.TemporaryFile(prefix=".crdask", dir=place)  # noqa: SIM115
        self._place, self._edges = place, [0]
        self.close = weakref.finalize(self, self._file.close)

    def append(self, rows: Array) -> None:
        """Whole pages, but for the file's last."""
        for page in batches(len(rows), self.array.chunks[0]):
            try:
                self._file.write(self.array.encoded(rows[page]))
                self._file.flush()
            except OSError as error:
                raise RunError(f"cannot write in {self._place}: {error.strerror}") from error
            self._edges.append(self._file.tell())

    def fits(self, array: ChunkedArray) -> bool:
        """A run that began with the same samples in another type has other pages."""
        return (array.chunks, array.dtype) == (self.array.chunks, self.array.dtype)

    def chunk(self, page: int) -> bytes:
        self._file.seek(self._edges[page])
        return self._file.read(self._edges[page + 1] - self._edges[page])

    def __getitem__(self, rows: slice, /) -> Array:
        (start, stop, _), size = rows.indices(self.shape[0]), self.array.chunks[0]
        pages = range(start // size, -(-stop // size))
        found = np.concatenate([self.array.decoded((page, 0), self.chunk(page)) for page in pages])
        return found[start % size :][: stop - start]
