import pickle
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import hdf5storage
import numpy as np
import pytest
import zarr

from crdask.arrays import batches
from crdask.data.schema import Schema
from crdask.errors import InputError


def save_hdf5(path, values):
    with h5py.File(path, "w") as file:
        file.create_dataset("X", data=values, chunks=(7, 3), compression="lzf")


WRITERS = {
    "c.npy": lambda path, values: np.save(path, np.ascontiguousarray(values)),
    "fortran.npy": lambda path, values: np.save(path, np.asfortranarray(values)),
    "big-endian.npy": lambda path, values: np.save(path, values.astype(">f8")),
    "a.h5": save_hdf5,
    "a.mat": lambda path, values: hdf5storage.savemat(path, {"X": values}),
    "a.zarr": lambda path, values: zarr.create_array(path, data=values, chunks=(7, 3)),
}


@pytest.mark.parametrize("columns", [False, True])
@pytest.mark.parametrize("path", WRITERS)
def test_any_block_is_read_whatever_the_chunks_and_orientation(unlabelled, path, columns):
    X = np.random.RandomState(0).rand(40, 9)
    WRITERS[path](path, X.T if columns else X)
    samples = unlabelled(path, Schema(9))
    rows = pickle.loads(pickle.dumps(samples.values))
    blocks = [*batches(40, 11), slice(5, 5), slice(38, 99)]
    with ThreadPoolExecutor(2) as pool:
        for block, found in zip(blocks, pool.map(rows.__getitem__, blocks), strict=True):
            np.testing.assert_array_equal(found, X[block], strict=True)
    assert samples.streamed


@pytest.mark.parametrize("shape", [(3000, 5), (900, 400)])
def test_columns_far_apart_or_in_several_reads_give_the_same_rows(unlabelled, shape):
    X = np.random.RandomState(0).rand(*shape)
    WRITERS["fortran.npy"]("a.npy", X)
    rows = unlabelled("a.npy", Schema(shape[1])).values
    for block in (slice(0, 7), slice(100, 800), slice(shape[0] - 3, shape[0])):
        np.testing.assert_array_equal(rows[block], X[block])


@pytest.mark.parametrize("path", ["c.npy", "a.h5", "a.zarr"])
def test_a_worker_that_cannot_see_the_file_gets_an_error(unlabelled, monkeypatch, X, path):
    WRITERS[path](path, X)
    sent, original = pickle.dumps(unlabelled(path, Schema(4)).values), Path(path).resolve()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    np.testing.assert_array_equal(pickle.loads(sent)[:3], X[:3])
    shutil.move(original, "moved")
    with pytest.raises(InputError, match=f"{path} does not exist here"):
        pickle.loads(sent)[:3]


@pytest.mark.parametrize("path", ["c.npy", "a.h5", "a.zarr"])
def test_a_file_replaced_by_one_of_another_shape_is_noticed(unlabelled, X, path):
    WRITERS[path](path, X)
    rows = unlabelled(path, Schema(4)).values
    shutil.move(path, "old")
    WRITERS[path](path, X[:20])
    with pytest.raises(InputError, match="changed while it was in use"):
        rows[:3]


@pytest.mark.parametrize("shape", [(10**6, 100), (100, 10**6)])
def test_reading_a_block_takes_a_blocks_memory(unlabelled, shape):
    np.lib.format.open_memmap("a.npy", "w+", np.uint8, shape)
    rows = unlabelled("a.npy", Schema(100)).values
    tracemalloc.start()
    rows[5000:6000]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6
    assert len(pickle.dumps(rows)) < 2000


def test_importing_the_readers_loads_no_formats_library():
    heavy = {"pandas", "pyarrow", "h5py", "scipy", "PIL", "zarr", "sklearn", "obstore", "rasterio"}
    check = f"import sys, crdask.readers; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
