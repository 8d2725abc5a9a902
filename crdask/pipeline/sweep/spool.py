"""A file's pages, kept from the pass that checks them until the run is ready to take them.

A run is named by its data's content, and every refusal comes before any write. So the pages cannot
go straight to the store. Without a spool, the file would be read, decoded and hashed twice.
"""

import os
import shutil
import tempfile
import threading
import weakref
from pathlib import Path
from typing import IO

from crdask.arrays import Array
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

    Its rows can be sliced like those of the array, from several threads at once.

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
        self.array = array
        self._directory = directory
        self._file: IO[bytes] = tempfile.TemporaryFile(prefix=".crdask", dir=directory)  # noqa: SIM115
        self._places: dict[int, tuple[int, int]] = {}  # each page's offset in the file, and size
        self._lock = threading.Lock()
        self.close = weakref.finalize(self, self._file.close)

    def add(self, first_row: int, pages: list[bytes]) -> None:
        """Keep some consecutive encoded `pages`, which start at `first_row`, in any order."""
        with self._lock:
            try:
                for number, page in enumerate(pages, first_row // self.array.page_rows):
                    self._places[number] = self._file.seek(0, os.SEEK_END), len(page)
                    self._file.write(page)
                self._file.flush()
            except OSError as error:
                raise RunError(f"cannot write in {self._directory}: {error.strerror}") from error

    def fits(self, array: PagedArray) -> bool:
        """Return whether the pages can be copied into `array` as they are.

        They cannot if the run began with the same samples in another type.
        """
        return array.chunked.chunks == self.array.chunked.chunks and array.dtype == self.dtype

    def copy_into(self, array: PagedArray) -> None:
        """Write the pages that are missing or damaged in `array`, which the spool must fit."""
        for page in array.missing_pages():
            array.chunked.folder.put(array.key(page), self._stored_page(page))

    def __getitem__(self, rows: slice, /) -> Array:
        return self.array.read_slice(rows, self._read_page)

    def _read_page(self, page: int) -> Array:
        return self.array.decode_page(page, self._stored_page(page))

    def _stored_page(self, page: int) -> bytes:
        offset, size = self._places[page]
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)
