import numpy as np
import pytest

from crdask.errors import InputError
from crdask.readers import read_dataset, read_unlabelled
from crdask.readers.options import ReadOptions


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def read():
    def read(train, test=None, *, validation=None, test_width=None, **options):
        return read_dataset(train, validation, test, ReadOptions(**options), test_width=test_width)

    return read


@pytest.fixture
def unlabelled():
    return lambda source, schema, **options: read_unlabelled(source, ReadOptions(**options), schema)


@pytest.fixture
def refusal(read):
    """The message with which reading fails."""

    def refusal(*sources, **options):
        with pytest.raises(InputError) as raised:
            read(*sources, **options)
        return str(raised.value)

    return refusal


@pytest.fixture
def assert_holds():
    def assert_holds(samples, rows, labels=None):
        assert samples.values.shape == rows.shape
        np.testing.assert_array_equal(samples.values[:], rows)
        if labels is not None:
            assert samples.labels.tolist() == [str(label) for label in labels]

    return assert_holds


@pytest.fixture
def idx_bytes():
    def idx_bytes(values):
        start = bytes([0, 0, {"uint8": 8, "float64": 14}[values.dtype.name], values.ndim])
        big_endian = values.astype(values.dtype.newbyteorder(">"))
        return start + np.array(values.shape, ">u4").tobytes() + big_endian.tobytes()

    return idx_bytes


@pytest.fixture
def X():
    return np.random.RandomState(0).normal(size=(30, 4))


@pytest.fixture
def y():
    return np.tile([0, 1, 2], 10)


@pytest.fixture
def images():
    return np.random.RandomState(1).randint(0, 256, size=(30, 6, 5)).astype(np.uint8)
