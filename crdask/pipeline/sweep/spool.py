"""A file's pages, kept from the pass that checks them until the run is ready to take them.

A run is named by its data's content, and every refusal comes before any write. So the pages cannot
go straight to the store. Without a spool, the file would be read, decoded and hashed twice.
"""

import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import IO

from crdask.arrays import Array, batches
from crdask.errors import RunError
from crdask.files import Folder
from crdask.files.local import LocalFolder
from crdask.store.pages import PagedArray


def spool_directory(run: Folder, n_bytes: int) -> Path | None:
    """Return a directory in which to spool `n_bytes`, or None if there is no room for two copies.

    It is on the disk of `run`, if that is local, because the temporary directory may be in memory.
    """
    path = Path(run.location if isinstance(run, LocalFolder) else tempfile.gettempdir())
    directory = next(folder for folder in (path, *path.parents) if folder.is_dir())
    if os.access(directory, os.W_OK) and shutil.disk_usage(directory).free > 2 * n_bytes:
        return directory
    return None


class Spool:
    """The encoded pages of an array, in a temporary file that a killed job cannot leave behind.

    Its rows can be sliced like those of the array.

    Parameters
    ----------
    array
        The array in the store that the pages are meant for.
    directory
        Where the file is made.
    """

    def __init__(self, array: PagedArray, directory: Path) -> None:
        self.shape = array.shape
        self.dtype = array.dtype
        self._array = array
        self._directory = directory
        self._file: IO[bytes] = tempfile.TemporaryFile(prefix=".crdask", dir=directory)  # noqa: SIM115
        self._offsets = [0]  # of each page in the file, and of the file's end
        self.close = weakref.finalize(self, self._file.close)

    def append(self, rows: Array) -> None:
        """Add the next `rows`, which must fill whole pages unless they are the array's last."""
        for page in batches(len(rows), self._array.page_rows):
            try:
                self._file.write(self._array.chunked.encode(rows[page]))
                self._file.flush()
            except OSError as error:
                raise RunError(f"cannot write in {self._directory}: {error.strerror}") from error
            self._offsets.append(self._file.tell())

    def fits(self, array: PagedArray) -> bool:
        """Return whether the pages can be copied into `array` as they are.

        They cannot if the run began with the same samples in another type.
        """
        return array.chunked.chunks == self._array.chunked.chunks and array.dtype == self.dtype

    def copy_into(self, array: PagedArray) -> None:
        """Write the pages that are missing or damaged in `array`, which the spool must fit."""
        for page in array.missing_pages():
            array.chunked.folder.put(array.key(page), self._stored_page(page))

    def __getitem__(self, rows: slice, /) -> Array:
        return self._array.read_slice(rows, self._read_page)

    def _read_page(self, page: int) -> Array:
        return self._array.decode_page(page, self._stored_page(page))

    def _stored_page(self, page: int) -> bytes:
        self._file.seek(self._offsets[page])
        return self._file.read(self._offsets[page + 1] - self._offsets[page])
