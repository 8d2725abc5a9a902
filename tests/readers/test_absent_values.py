from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray
import zarr

from crdask.data.schema import Schema
from crdask.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


@pytest.fixture(params=["v2.zarr", "v3.zarr", "a.nc"])
def save(request):
    def save(data, **encoding):
        path = request.param
        if path == "a.nc":
            data.to_netcdf(path, engine="h5netcdf", encoding=encoding)
        else:
            data.to_zarr(path, zarr_format=int(path[1]), encoding=encoding)
        return path

    return save


def save_zarr(X, y, chunks, version=3, **options):
    group = zarr.open_group("a.zarr", mode="w", zarr_format=version)
    group.create_array("X", data=X, chunks=chunks, **options)
    group.create_array("y", data=y, chunks=(10,))
    return "a.zarr"


@pytest.mark.parametrize(
    "packing",
    [
        {"dtype": "i2", "scale_factor": 0.001, "add_offset": 5, "_FillValue": -32768},
        {"dtype": "u2", "scale_factor": 0.001, "add_offset": -9, "_FillValue": 0},
        {"dtype": "f4", "_FillValue": -9999.9},
        {"dtype": "f8", "missing_value": -1e30},
    ],
)
def test_packed_values_are_unpacked_and_absent_ones_are_nan(save, read, X, y, packing):
    X[7, 2] = np.nan
    data = xarray.Dataset({"X": (("sample", "band"), X), "y": ("sample", y)})
    train = read(save(data, X=packing)).train
    np.testing.assert_allclose(train.values[:], X, atol=0.0006)
    assert train.values.dtype == train.values[:].dtype
    assert train.labels.tolist() == list(map(str, y))


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        ({"valid_range": [0, 100], "scale_factor": 0.5}, [np.nan, 10, np.nan]),
        ({"valid_range": [0.0, 100.0], "scale_factor": 0.5}, [np.nan, 10, 60]),
        ({"_Unsigned": "true"}, [255, 20, 120]),
        ({"_Unsigned": "true", "valid_range": np.array([0, -6], "i1")}, [np.nan, 20, 120]),
        ({"Data_Ignore_Value": np.array([-1.0])}, [np.nan, 20, 120]),
    ],
)
def test_valid_ranges_and_unsigned_bytes_follow_the_conventions(unlabelled, attrs, expected):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("X", data=[[-1, 20, 120]] * 2, dtype="i1").attrs.update(attrs)
    np.testing.assert_array_equal(unlabelled("a.h5", Schema(3)).values[:], [expected] * 2)


def test_a_fill_value_of_zero_is_absent_as_it_is_for_xarray(save, read, y):
    X = np.arange(120, dtype="u2").reshape(30, 4) % 7
    data = xarray.Dataset({"X": (("sample", "band"), X), "y": ("sample", y)})
    train = read(save(data, X={"_FillValue": 0})).train
    np.testing.assert_array_equal(train.values[:], np.where(X > 0, X, np.nan))


def test_zeros_stay_values_with_no_fill_value_with_keep_and_for_an_earlier_model(read, unlabelled):
    X, y = np.arange(120, dtype="u2").reshape(30, 4) % 7, np.arange(30) % 3
    data = xarray.Dataset({"X": (("sample", "band"), X), "y": ("sample", y)})
    data.to_zarr("plain.zarr", zarr_format=2)
    data.to_zarr("marked.zarr", zarr_format=2, encoding={"X": {"_FillValue": 0}})
    for samples in (
        read("plain.zarr").train,
        read("marked.zarr", keep="X").train,
        unlabelled("marked.zarr", Schema(4, revision=0)),
    ):
        np.testing.assert_array_equal(samples.values[:], X)


def test_a_grids_coordinates_are_not_its_labels(save, read, assert_holds, images):
    truth = np.arange(30).reshape(6, 5) % 3
    variables = {"light": (("band", "y", "x"), images), "cover": (("y", "x"), truth)}
    data = xarray.Dataset(variables, {"x": np.arange(5), "y": np.arange(6)})
    assert_holds(read(save(data)).train, images[:, truth > 0].T, truth[truth > 0])


@pytest.mark.parametrize(
    ("chunks", "options", "lost"),
    [
        ((10, 4), {}, "X/c/1/0"),
        ((10, 2), {}, "X/c/0/1"),
        ((30, 1), {}, "X/c/0/2"),
        ((5, 4), {"shards": (10, 4)}, "X/c/1/0"),
        ((10, 4), {"version": 2}, "X/1.0"),
        ((10, 4), {}, "y/c/1"),
    ],
)
def test_a_lost_zarr_chunk_is_refused(read, refusal, assert_holds, X, y, chunks, options, lost):
    assert_holds(read(save_zarr(X, y, chunks, **options)).train, X, y)
    Path("a.zarr", lost).unlink()
    assert refusal("a.zarr").startswith(f"a.zarr: {lost[0]} lacks 1 of its ")
    assert read("a.zarr", keep=lost[0]).train.values.shape == (30, 4)


@pytest.mark.parametrize("chunks", [(10, 2), (30, 2)])
def test_chunks_that_zarr_left_out_for_being_blank_are_zeros(read, assert_holds, X, y, chunks):
    X[:, :2], X[3, 3] = 0, 0
    X[25, 0] = chunks[0] == 10
    path = save_zarr(X, np.sort(y), chunks)
    assert not Path(path, "y/c/0").exists() and not Path(path, "X/c/0/0").exists()
    assert_holds(read(path).train, X, np.sort(y))


@pytest.mark.parametrize("fill", [np.nan, -9999])
def test_a_fill_value_that_is_a_mark_is_missing_wherever_it_is(read, X, y, fill):
    X[0, 0] = fill
    Path(save_zarr(X, y, (10, 4), fill_value=fill), "X/c/1/0").unlink()
    with h5py.File("a.h5", "w") as file:
        file["y"] = y
        file.create_dataset("X", (30, 4), "f8", fillvalue=fill)[:20] = X[:20]
    for path in "a.zarr", "a.h5":
        assert np.isnan(read(path).train.values[:]).sum() == 41


@pytest.mark.parametrize(
    ("n_written", "cause"),
    [(0, "3 of its 3"), (20, "1 of its 3"), (25, "its last"), (29, "its last")],
)
@pytest.mark.parametrize("path", ["a.zarr", "a.h5"])
def test_samples_never_written_are_refused(unlabelled, X, path, n_written, cause):
    zarr.create_array("a.zarr", shape=(30, 4), chunks=(10, 4), dtype="f8")[:n_written] = X[
        :n_written
    ]
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("X", (30, 4), "f8", chunks=(10, 4))[:n_written] = X[:n_written]
    with pytest.raises(InputError, match=f"lacks {cause}"):
        unlabelled(path, Schema(4))


def save_parts(X, y, n_mapped=2):
    Path("set").mkdir()
    whole = h5py.VirtualLayout((30, 4), "f8")
    for at in range(n_mapped):
        with h5py.File(f"set/part{at}.h5", "w") as file:
            file["X"] = X[15 * at : 15 * at + 15]
        whole[15 * at : 15 * at + 15] = h5py.VirtualSource(f"part{at}.h5", "X", (15, 4))
    with h5py.File("set/a.h5", "w") as file:
        file["y"] = y
        file.create_virtual_dataset("X", whole)
    return "set/a.h5"


def test_a_virtual_dataset_needs_its_sources(read, assert_holds, X, y):
    train = read(save_parts(X, y)).train
    assert_holds(train, X, y)
    Path("set/part1.h5").unlink()
    for attempt in lambda: train.values[:], lambda: read("set/a.h5"):
        with pytest.raises(InputError, match=r"X leads to X in part1\.h5, which cannot be found"):
            attempt()


def test_a_virtual_dataset_must_be_mapped_throughout(refusal, X, y):
    assert "has no source" in refusal(save_parts(X, y, n_mapped=1))


def test_a_link_needs_the_file_that_it_leads_to(read, refusal, assert_holds, X, y):
    with h5py.File("raw.h5", "w") as raw, h5py.File("a.h5", "w") as file:
        raw["day/one/X"] = X
        file["y"], file["spectra"] = y, h5py.ExternalLink("raw.h5", "day/one")
    assert_holds(read("a.h5").train, X, y)
    Path("raw.h5").unlink()
    assert "spectra leads to day/one in raw.h5, which cannot be found" in refusal("a.h5")


def test_a_lost_chunk_of_counts_that_are_mostly_zero_is_refused(refusal):
    counts = np.random.RandomState(0).poisson(0.15, (200, 6))
    Path(save_zarr(counts, np.arange(200) % 2, (100, 3)), "X/c/1/1").unlink()
    assert "lacks 1 of its 4 chunks" in refusal("a.zarr")
