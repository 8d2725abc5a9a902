import numpy as np
import pytest
import zarr

from crdask.files import open_folder
from crdask.store.chunks import ChunkedArray, Unreadable


@pytest.fixture(params=[False, True], ids=["plain", "compressed"])
def array(request, tmp_path):
    made = ChunkedArray(open_folder(tmp_path), "a", (2, 3), "float32", request.param)
    made.write_metadata({"row": 5, "column": 3})
    return made


def test_zarr_reads_what_we_write_and_a_missing_chunk_as_nan(array, tmp_path):
    array.write((0, 0), np.zeros((2, 3)))
    array.write((2, 0), np.array([[1, 2, 3]]))
    expected = [[0] * 3] * 2 + [[np.nan] * 3] * 2 + [[1, 2, 3]]
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "a", mode="r")[:], expected)
    with pytest.raises(Unreadable, match=r"a/c\.1\.0 is missing"):
        array.read((1, 0))


def test_we_read_what_zarr_writes(array, tmp_path):
    values = np.arange(15).reshape(5, 3)
    zarr.open_array(tmp_path / "a", mode="r+")[:] = values
    np.testing.assert_array_equal(array.read((1, 0)), values[2:4])


def test_every_flipped_bit_and_every_truncation_is_noticed(array, tmp_path):
    array.write((0, 0), np.arange(6).reshape(2, 3))
    path = tmp_path / array.key((0, 0))
    whole = path.read_bytes()
    number = int.from_bytes(whole)
    flipped = [(number ^ 1 << bit).to_bytes(len(whole)) for bit in range(8 * len(whole))]
    for content in (*flipped, *(whole[:size] for size in range(len(whole))), bytes(len(whole))):
        path.write_bytes(content)
        assert not array.holds((0, 0))
        with pytest.raises(Unreadable, match="is damaged"):
            array.read((0, 0))
