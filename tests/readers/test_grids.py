"""A map is laid on its scene by what the two files say."""

import numpy as np
import pytest
import rasterio
import rasterio.shutil
import xarray
from click.testing import CliRunner
from rasterio.rio.main import main_group
from rasters import CUBE, KNOWN, TRUTH, save

from crdask.readers.options import ReadOptions
from crdask.readers.true_labels import read_with_truth

pytestmark = pytest.mark.filterwarnings(
    "ignore::rasterio.errors.NotGeoreferencedWarning", "ignore:Consolidated metadata"
)

PLACES = {"y": 4e6 - 10 - 20 * np.arange(12), "x": 5e5 + 10 + 20 * np.arange(10)}
SCENE = xarray.Dataset({"cube": (("y", "x", "band"), CUBE), "gt": (("y", "x"), TRUTH)}, PLACES)
BACKWARDS = slice(None, None, -1)


def netcdf(path, data):
    data.to_netcdf(path, engine="h5netcdf")
    return path


def by_gdal(path, values, **place):
    rasterio.shutil.copy(save("draft.tif", values, **place), path, driver="netCDF", FORMAT="NC4")
    return path


def assert_paired(samples, cube=CUBE, truth=TRUTH):
    """Each labelled pixel has its own label, in whatever order the pixels come."""
    expected = zip(map(tuple, cube[truth > 0].tolist()), map(str, truth[truth > 0]), strict=True)
    found = zip(map(tuple, samples.values[:].tolist()), samples.labels.tolist(), strict=True)
    assert sorted(pair for pair in found if pair[1]) == sorted(expected)


@pytest.mark.parametrize(
    "place", [{}, {"grid": None, "crs": None}, {"grid": (20, 3, 5e5, 3, -20, 4e6)}]
)
def test_a_netcdf_map_that_gdal_wrote_is_not_upside_down(read, assert_holds, place):
    np.save("cube.npy", CUBE)
    for cube in save("cube.tif", CUBE, **place), "cube.npy":
        train = read(cube, label_file=by_gdal("map.nc", TRUTH, **place)).train
        assert_holds(train, CUBE[KNOWN], TRUTH[KNOWN])


@pytest.mark.parametrize(
    "stored",
    [
        lambda data: data.isel(y=BACKWARDS),
        lambda data: data.isel(x=BACKWARDS).transpose("x", ..., "y"),
        lambda data: data.transpose(..., "y", "x").rename(y="northing", x="easting"),
    ],
)
def test_either_file_may_be_stored_in_any_direction(read, stored):
    cube, truth = save("cube.tif", CUBE), save("map.tif", TRUTH)
    assert_paired(read(cube, label_file=netcdf("map.nc", stored(SCENE["gt"]))).train)
    train = read(netcdf("cube.nc", stored(SCENE["cube"])), label_file=truth).train
    assert_paired(train)
    stored(SCENE["cube"]).to_zarr("cube.zarr")
    options, classes = ReadOptions(label_file=truth), ("1", "2", "3")
    assert_paired(read_with_truth("cube.zarr", options, train.schema, classes))
    # The georeference takes each pixel back to its place.
    centres = np.vstack([train.positions[:, ::-1].T + 0.5, np.ones(len(train.positions))])
    x, y = np.reshape(train.schema.scene.transform, (2, 3)) @ centres
    lines, columns = np.array([(4e6 - y) / 20, (x - 5e5) / 20], int)
    np.testing.assert_array_equal(train.values[:], CUBE[lines, columns])


def test_a_geotiff_map_may_start_in_the_south(read):
    truth = save("map.tif", TRUTH[::-1], grid=(20, 0, 5e5, 0, 20, 4e6 - 240))
    assert_paired(read(save("cube.tif", CUBE), label_file=truth).train)


@pytest.mark.parametrize("names", [("y", "x"), ("along", "across")])
def test_a_square_scene_is_paired_by_the_names_of_its_dimensions(read, names):
    cube, truth = CUBE[:7, :7], TRUTH[:7, :7]
    top = np.indices((7, 7))[0] < 4
    data = xarray.Dataset(
        {
            "cube": (("level", *names), np.moveaxis(cube, -1, 0)),
            "gt": (names[::-1], truth.T),
            "train_mask": (names[::-1], top.T.astype("u1")),
        }
    )
    assert_paired(read(netcdf("a.nc", data)).train, cube, truth * top)


def test_uneven_coordinates_are_matched_by_value(read, refusal):
    data = SCENE.assign_coords(y=np.arange(12.0) ** 2)
    shuffled = data["gt"].isel(y=np.random.RandomState(0).permutation(12))
    cube = netcdf("cube.nc", data["cube"])
    assert_paired(read(cube, label_file=netcdf("map.nc", shuffled)).train)
    elsewhere = netcdf("other.nc", shuffled.assign_coords(y=shuffled.y + 0.5))
    assert "other.nc has another georeference" in refusal(cube, label_file=elsewhere)


def test_coordinates_that_only_count_pixels_leave_it_to_the_shape(read):
    counted = SCENE["gt"].assign_coords(y=np.arange(12), x=np.arange(10))
    assert_paired(read(save("cube.tif", CUBE), label_file=netcdf("map.nc", counted)).train)


def test_a_map_may_cover_part_of_its_scene_or_more_than_it(read):
    window = {"grid": (20, 0, 5e5 + 40, 0, -20, 4e6 - 60)}
    part = np.s_[3:9, 2:7]
    smaller = read(save("cube.tif", CUBE), label_file=save("a.tif", TRUTH[part], **window))
    larger = read(save("b.tif", CUBE[part], **window), label_file=save("map.tif", TRUTH))
    for data in smaller, larger:
        assert_paired(data.train, CUBE[part], TRUTH[part])


def test_a_map_with_one_time_is_a_map(read):
    truth = netcdf("map.nc", SCENE["gt"].isel(y=BACKWARDS).expand_dims("time"))
    assert_paired(read(save("cube.tif", CUBE), label_file=truth).train)


def test_a_netcdf_map_of_other_ground_is_refused(refusal):
    cube = save("cube.tif", CUBE)
    shifted = netcdf("map.nc", SCENE["gt"].assign_coords(x=PLACES["x"] + 50))
    assert "up to 2.5 pixels from" in refusal(cube, label_file=shifted)
    assert "another system" in refusal(cube, label_file=by_gdal("a.nc", TRUTH, crs="EPSG:32617"))


@pytest.mark.parametrize("suffix", ["img", "nc"])
def test_the_command_that_a_refusal_gives_brings_a_map_onto_the_grid(read, refusal, suffix):
    finer = np.kron(TRUTH, np.ones((2, 2), "u1")), (10, 0, 5e5, 0, -10, 4e6)
    save("cube.img", CUBE), save("map.img", *finer), by_gdal("map.nc", finer[0], grid=finer[1])
    command = refusal("cube.hdr", label_file=f"map.{suffix}").split("`")[1]
    assert CliRunner().invoke(main_group, command.split()[1:]).exit_code == 0
    assert_paired(read("cube.hdr", label_file="new.tif").train)


def test_a_stack_of_images_with_coordinates_is_no_scene(read, assert_holds, images, y):
    variables = {"X": (("sample", "y", "x"), images), "labels": ("sample", y)}
    data = xarray.Dataset(variables, {"y": 5.0 * np.arange(6), "x": 5.0 * np.arange(5)})
    train = read(netcdf("a.nc", data)).train
    assert_holds(train, images.reshape(30, -1), y)
    assert train.schema.scene is None
