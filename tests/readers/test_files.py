import gzip
import io
import pickle
import tracemalloc
import zipfile
from pathlib import Path

import h5py
import numcodecs
import numpy as np
import pandas as pd
import pytest
import scipy.io
import zarr
from pydantic import ValidationError

from crdask.readers.options import ReadOptions

NAMES = ["a.npz", "a.npy", "a.mat", "a.h5", "a.parquet", "a.xlsx", "a.csv.gz", "a-idx2-ubyte"]


def write(path, X, y, idx_bytes):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(label=y)
    if path == "a.h5":
        with h5py.File(path, "w") as file:
            file.update(X=X, y=y)
        return
    {
        "a.npz": lambda: np.savez(path, X=X, y=y),
        "a.npy": lambda: np.save(path, X),
        "a.mat": lambda: scipy.io.savemat(path, {"y": y, "X": X}),
        "a.parquet": lambda: frame.to_parquet(path),
        "a.xlsx": lambda: frame.to_excel(path),
        "a.csv.gz": lambda: frame.to_csv(path),
        "a-idx2-ubyte": lambda: Path(path).write_bytes(idx_bytes(X)),
    }[path]()


@pytest.mark.parametrize("path", [*NAMES, "a.csv"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d\nsize 9\n", "is a Git LFS"),
        (b"\n<!DOCTYPE html>\n<html><title>404</title></html>", "is an HTML"),
    ],
)
def test_a_failed_download_is_named_for_what_it_is(refusal, path, content, cause):
    Path(path).write_bytes(content)
    assert refusal(path).startswith(f"{path} {cause}")


@pytest.mark.parametrize("path", NAMES)
@pytest.mark.parametrize("kept", [0.03, 0.6, 0.98])
def test_a_truncated_file_is_named(refusal, idx_bytes, X, y, path, kept):
    write(path, X, y, idx_bytes)
    whole = Path(path).read_bytes()
    Path(path).write_bytes(whole[: int(len(whole) * kept)])
    assert refusal(path).startswith(f"{path} is truncated")


def test_what_is_absent_or_unsupported_is_named(refusal):
    Path("empty").mkdir()
    Path("a.xls").write_text("x")
    Path("a.bin").write_bytes(bytes(range(256)))
    assert refusal("nowhere.csv").startswith("nowhere.csv does not exist")
    assert refusal("empty").startswith("empty is an empty folder")
    assert refusal("a.xls").endswith("save it as .xlsx or .csv")
    assert refusal("a.bin").startswith("a.bin is not text")
    assert "only paths and s3:// URLs" in refusal("ftp://127.0.0.1/a.csv")


@pytest.mark.parametrize(
    ("path", "content", "name"),
    [
        ("a.tsf", b"@relation a\n@data\nT1:1,2,3\n", "a .tsf file"),
        ("a.rds", gzip.compress(b"X\n\0\0\0\3", mtime=0), "an R data file"),
        ("a.bin", (640).to_bytes(8, "little") + b'{"X":{"dtype":"F32"}}', "a safetensors file"),
        ("a.csv", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "an old Excel"),
        ("a.nc", b"CDF\x01\0\0\0\0", "NetCDF-3"),
        ("a.asc", b"ncols 2\nnrows 2\n1 2\n3 4\n", "a raster other than"),
        ("a.txt", b"##TITLE=ethanol\n400 1 2\n402 3 4\n", "an instrument's own file"),
    ],
)
def test_a_format_that_is_not_read_is_named_whatever_it_is_called(refusal, path, content, name):
    Path(path).write_bytes(content)
    assert refusal(path).startswith(f"{path} is {name}")


@pytest.mark.parametrize("compressed", [False, True])
def test_the_limit_holds_inside_a_matlab_structure(read, refusal, y, compressed):
    inner = {"X": np.zeros((30, 10_000)), "y": y}
    scipy.io.savemat("a.mat", {"db": {"inner": inner}}, do_compression=compressed)
    assert "claims 3 MB, over the size limit of 2 MB" in refusal("a.mat", size_limit=2)
    assert read("a.mat", size_limit=3).train.values.shape == (30, 10_000)


class Trap:
    def __reduce__(self):
        return Path("sprung").touch, ()


def test_nothing_is_unpickled(refusal, X):
    traps = np.array([Trap()] * 30)
    np.savez("a.npz", X=X, y=traps)
    np.save("a.npy", traps)
    Path("a.dat").write_bytes(pickle.dumps(traps))
    group = zarr.open_group("a.zarr", mode="w", zarr_format=2)
    group.create_array(
        "X", shape=(30, 4), dtype="f8", filters=[numcodecs.Pickle()], compressors=None
    )
    Path("a.zarr/X/0.0").write_bytes(pickle.dumps(traps))
    for path in "a.npz", "a.npy", "a.dat", "a.zarr":
        assert "pickle" in refusal(path)
    assert not Path("sprung").exists()


def test_a_header_that_claims_too_much_is_refused(refusal):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.writestr("X.npy", header.getvalue())
    Path("a-ubyte").write_bytes(b"\0\0\x08\x03" + b"\x7f\xff\xff\xff" * 3)
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("X", (10**9, 4), "u1", chunks=True)
        file.create_dataset("y", (10**9,), "u1", chunks=True)
    zarr.create_array("a.zarr", shape=(10**6, 10**6), chunks=(10**6, 10**6), dtype="u1")
    scipy.io.savemat("a.mat", {"X": np.zeros((3, 7))})
    shapes = (np.array(shape, "i4").tobytes() for shape in [(3, 7), (10**6, 10**6)])
    Path("a.mat").write_bytes(Path("a.mat").read_bytes().replace(*shapes))
    for path in "a.npz", "a-ubyte", "a.h5", "a.zarr", "a.mat":
        assert "over the size limit of 4,000 MB; if that is right, raise" in refusal(path)


@pytest.mark.parametrize("path", ["a.csv.gz", "a.csv.zip", "a.npz"])
def test_an_archive_past_the_limit_is_refused_without_being_held(refusal, path):
    rows = b"0,0\n" * 2_500_000
    Path("a.csv.gz").write_bytes(gzip.compress(rows, 1))
    with zipfile.ZipFile("a.csv.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a.csv", rows)
    np.savez_compressed("a.npz", X=np.zeros((9000, 1000), "u1"))
    refusal(path, size_limit=8)  # Imports take memory too.
    tracemalloc.start()
    message = refusal(path, size_limit=8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "size limit of 8 MB" in message
    assert peak < 2 * 10**6


@pytest.mark.parametrize("flags", [{"resize": "big"}, {"resize": "0x4"}, {"group_pattern": "("}])
def test_a_malformed_flag_is_refused(flags):
    with pytest.raises(ValidationError):
        ReadOptions(**flags)
