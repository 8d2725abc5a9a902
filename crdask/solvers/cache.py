"""Compiled kernels on disk, in a folder that may be damaged, full, or shared by unlike nodes.

Numba's own cache keeps an index of numbered files for each function. It writes the index before
the file, without a lock, and checks nothing that it loads. So two processes that compile at once
may take the same number, after which one runs code meant for the other's types or processor; and
a save that fails leaves the new index pointing to an older source's code. Here there is no index:
a file is named after what it holds, and begins with a checksum.

A kernel's compiled code includes that of the kernels it calls, and the constants it reads. So the
checksum covers every Python file in the kernel's folder, as well as the SHARED_SOURCES.
"""

import hashlib
import pickle
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
from llvmlite import binding
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

# Any kernel's code may depend on these, as well as on the files of its own folder.
SHARED_SOURCES = ("compiled.py", "compiler.py", "lanes.py")
DIGEST_BYTES = hashlib.sha256().digest_size


class KernelCache(FunctionCache):
    """One function's cache. Numba still chooses the folder, and serializes the compiled code."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        path = Path(function.__code__.co_filename)
        try:
            # The function's own file is read afresh, in case its module is being reloaded.
            sources = _digest(path.read_bytes(), _folder_digest(path.parent), _shared_sources())
        except OSError as error:  # as in a zip file; Numba too gives up a cache with this error
            raise RuntimeError("cannot cache a kernel without its sources") from error
        files: Any = _Files(Path(self.cache_path), self._impl.filename_base, sources)
        self._cache_file = files

    def save_overload(self, sig: Any, data: Any) -> None:
        """Save the code `data` that was compiled for the signature `sig`, if the disk allows."""
        with suppress(OSError):  # full or read-only: the next process compiles again
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class _Files:
    """One function's files. Numba's `key` has the argument types and the processor compiled for."""

    folder: Path
    function: str
    sources: bytes

    def load(self, key: Any) -> Any:
        """Return the compiled code, or None if its file is absent, damaged or out of date."""
        path = self._path(key)
        try:
            content = path.read_bytes()
        except OSError:
            return None
        checksum = content[:DIGEST_BYTES]
        data = content[DIGEST_BYTES:]
        return pickle.loads(data) if checksum == self._checksum(path, data) else None

    def save(self, key: Any, compiled: Any) -> None:
        """Write the compiled code, replacing any older file in one step."""
        path = self._path(key)
        data = dumps(compiled)
        partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
        try:
            partial.write_bytes(self._checksum(path, data) + data)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        name = _digest(repr(key).encode(), _compiler()).hex()[:32]
        return self.folder / f"{self.function}.{name}.nbc"

    def _checksum(self, path: Path, data: bytes) -> bytes:
        return _digest(self.sources, path.name.encode(), data)


@cache
def _compiler() -> bytes:
    """Return the compiler's versions and the features of the real processor.

    `lanes.py` follows the real processor, even when NUMBA_CPU_NAME names another.
    """
    features = binding.get_host_cpu_features().flatten()
    return f"{numba.__version__} {llvmlite.__version__} {features}".encode()


@cache
def _folder_digest(folder: Path) -> bytes:
    """Return a digest of the Python files in a folder, without those of its subfolders."""
    paths = sorted(path for path in folder.glob("*.py") if path.is_file())
    return _digest(*(_digest(path.read_bytes()) for path in paths))


@cache
def _shared_sources() -> bytes:
    return b"".join(Path(__file__).with_name(name).read_bytes() for name in SHARED_SOURCES)


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()
