import gzip
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image, ImageOps
from rasters import CUBE, GRID, KNOWN, TRUTH, save, save_envi

from crdask.data.scenes import Scene
from crdask.data.schema import Schema
from crdask.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.fixture(autouse=True)
def _map(_in_a_folder_of_its_own):
    save("map.tif", TRUTH)


@pytest.mark.parametrize(
    ("written", "given", "interleave"),
    [
        ("a.tif", "a.tif", "pixel"),
        ("a.tif", "a.tif", "band"),
        ("a.img", "a.hdr", "bil"),
        ("a.dat", "a.dat", "bip"),
        ("a", "a.hdr", "bsq"),
    ],
)
def test_a_scene_keeps_its_places_and_georeference(read, assert_holds, written, given, interleave):
    save(written, CUBE, interleave=interleave)
    train = read(given, label_file="map.tif").train
    assert_holds(train, CUBE[KNOWN], TRUTH[KNOWN])
    np.testing.assert_array_equal(train.positions, np.argwhere(KNOWN))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(train.cube))[3:8], CUBE[3:8])
    scene = train.schema.scene
    assert (scene.height, scene.width, scene.transform) == (12, 10, GRID)
    assert rasterio.crs.CRS.from_wkt(scene.crs).to_epsg() == 32616


def test_a_packed_scene_with_no_georeference_is_read(read, assert_holds):
    tifffile.imwrite("a.tif", CUBE, photometric="minisblack", planarconfig="contig")
    Path("b.tif.gz").write_bytes(gzip.compress(Path("a.tif").read_bytes()))
    train = read("b.tif.gz", label_file="map.tif").train
    assert_holds(train, CUBE[KNOWN], TRUTH[KNOWN])
    assert train.schema.scene == Scene(12, 10)


def test_each_part_of_one_cube_has_its_own_places(read):
    top = np.arange(120).reshape(12, 10) < 55
    np.savez("a.npz", cube=CUBE, gt=TRUTH, train_mask=top)
    maps = {"label_file": save("tr.tif", TRUTH * top), "test_label_file": save("te", TRUTH * ~top)}
    for data in read("a.npz"), read(save("a.tif", CUBE), **maps):
        np.testing.assert_array_equal(data.train.positions, np.argwhere(KNOWN & top))
        np.testing.assert_array_equal(data.test.positions, np.argwhere(KNOWN & ~top))
        np.testing.assert_array_equal(data.test.cube[:], CUBE)
        assert data.test.cube is data.train.cube


@pytest.mark.parametrize(("mark", "nodata"), [(255, None), (-1, None), (65535, None), (99, 99)])
def test_unlabelled_pixels_may_have_any_usual_mark(read, assert_holds, mark, nodata):
    save("map.tif", np.where(KNOWN, TRUTH.astype("i4"), mark), nodata=nodata)
    assert_holds(read(save("a.tif", CUBE), label_file="map.tif").train, CUBE[KNOWN], TRUTH[KNOWN])


@pytest.mark.parametrize("mark", [255, -1])
def test_a_zero_beside_another_mark_is_a_class_only_when_told(read, refusal, assert_holds, mark):
    truth = np.where(KNOWN, TRUTH.astype("i2") - 1, mark)
    np.savez("a.npz", cube=CUBE, gt=truth)
    assert f"give --unlabelled {mark} if it is a class" in refusal("a.npz")
    assert_holds(read("a.npz", unlabelled=mark).train, CUBE[KNOWN], truth[KNOWN])
    assert_holds(read("a.npz", unlabelled=[mark, 0]).train, CUBE[TRUTH > 1], truth[TRUTH > 1])
    save("map.tif", truth, nodata=mark)
    assert_holds(read(save("a.tif", CUBE), label_file="map.tif").train, CUBE[KNOWN], truth[KNOWN])


def test_levels_of_grey_do_not_lose_their_brightest_class(read, refusal):
    np.savez("a.npz", cube=CUBE, gt=TRUTH * 85)
    assert "255 may be a class" in refusal("a.npz")
    assert set(read("a.npz", unlabelled=0).train.labels) == {"85", "170", "255"}
    assert len(read("a.npz", unlabelled="none").train.labels) == 120


@pytest.mark.parametrize("way", ["a.tif", "a.img", "mask", "alpha"])
def test_pixels_with_no_data_are_nan_and_never_samples(read, unlabelled, assert_holds, way):
    seen = np.arange(120).reshape(12, 10) >= 13
    cube, path = CUBE[..., :3], way if "." in way else "a.tif"
    if way == "mask":
        save(path, cube, change=lambda raster: raster.write_mask(seen))
    elif way == "alpha":
        save(path, np.dstack([cube, seen * 255]).astype("u1"))
    else:
        save(path, np.where(seen[..., None], cube, -9999.9).astype("f4"), nodata=-9999.9)
    train = read(path, label_file="map.tif").train
    assert_holds(train, cube[KNOWN & seen], TRUTH[KNOWN & seen])
    expected = np.where(seen[..., None], cube, np.nan)
    np.testing.assert_array_equal(train.cube[:], expected)
    assert_holds(unlabelled(path, train.schema), expected.reshape(120, 3))


def test_a_fourth_band_that_gdal_calls_alpha_is_kept(read, assert_holds):
    with rasterio.open(save("a.tif", CUBE[..., :4].astype("u1"))) as raster:
        assert raster.colorinterp[3].name == "alpha"
    assert_holds(read("a.tif", label_file="map.tif").train, CUBE[KNOWN][:, :4])


def test_a_sparse_fourth_band_is_data_and_the_model_settles_a_doubt(read, unlabelled, assert_holds):
    cube = CUBE[..., :4].astype("u1")
    cube[1:, :, 3] = 0
    train = read(save("a.tif", cube), label_file="map.tif").train
    assert_holds(train, cube[KNOWN])
    assert unlabelled("a.tif", Schema(3, scene=Scene(3, 3), revision=0)).values.shape == (120, 3)
    cube[..., 3] = 255
    assert_holds(unlabelled(save("b.tif", cube), train.schema), cube.reshape(120, 4))
    assert_holds(read("b.tif", label_file="map.tif").train, cube[KNOWN][:, :3])
    assert_holds(read("b.tif", label_file="map.tif", keep="alpha").train, cube[KNOWN])


def test_a_compressed_envi_scene_is_read_if_it_is_whole(read, refusal, assert_holds):
    save_envi("a", CUBE, "file compression = 1")
    numbers = Path("a.img").read_bytes()
    Path("a.img").write_bytes(gzip.compress(numbers))
    assert_holds(read("a.hdr", label_file="map.tif").train, CUBE[KNOWN])
    Path("b.hdr").write_text(Path("a.hdr").read_text())
    Path("b.img").write_bytes(gzip.compress(numbers[:-100]))
    assert "b.img is truncated" in refusal("b.hdr", label_file="map.tif")


@pytest.mark.parametrize(
    ("mark", "stored"),
    [("-3.4e38", np.finfo("f4").min), ("-3.40282e+38", np.finfo("f4").min), ("-999.9", -999.9001)],
)
def test_a_no_data_value_is_matched_however_it_was_rounded(unlabelled, mark, stored):
    cube = CUBE.astype("f4")
    cube[0, :2] = [[stored], [-999.8]]
    path = save_envi("a", cube, f"data ignore value = {mark}")
    rows = unlabelled(path, Schema(7, scene=Scene(3, 3))).values[:]
    assert np.flatnonzero(np.isnan(rows).any(axis=1)).tolist() == [0]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_a_photographed_scene_is_turned_upright(unlabelled, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(CUBE[..., :3].astype("u1")).save(f"a.{suffix}", exif=exif)
    Image.fromarray(CUBE[..., :3].astype("u1")).save(f"plain.{suffix}")
    schema = Schema(3, scene=Scene(3, 3))
    stored = Image.fromarray(unlabelled(f"plain.{suffix}", schema).cube[:])
    stored.getexif()[0x0112] = orientation
    upright = np.asarray(ImageOps.exif_transpose(stored))
    cube = unlabelled(f"a.{suffix}", schema).cube
    np.testing.assert_array_equal(cube[:], upright)
    np.testing.assert_array_equal(cube[1:4], upright[1:4])


def test_a_scene_keeps_its_control_points(read):
    points = ((0, 0, 10, 50, 0), (0, 10, 11, 50.1, 0), (12, 0, 10.1, 49, 5))

    def locate(raster):
        raster.gcps = [rasterio.control.GroundControlPoint(*p) for p in points], "EPSG:4326"

    path = save("a.tif", CUBE, grid=None, crs=None, change=locate)
    for truth in "map.tif", save("b.tif", TRUTH, grid=None, crs=None, change=locate):
        scene = read(path, label_file=truth).train.schema.scene
        assert (scene.control_points, scene.transform) == (points, None)
        assert rasterio.CRS.from_wkt(scene.crs).to_epsg() == 4326


def test_each_band_has_its_scale_and_offset(read, assert_holds):
    def change(raster):
        raster.scales, raster.offsets = np.arange(1, 8) / 4, [-1] * 7

    train = read(save("a.tif", CUBE, change=change), label_file="map.tif").train
    assert_holds(train, CUBE[KNOWN] * np.arange(1, 8) / 4 - 1)


@pytest.mark.parametrize(
    ("truth", "place", "cause"),
    [
        (TRUTH.T, {}, "cube (12x10x7), map (10x12x1)"),
        (TRUTH, {"grid": (20, 0, 5e5 + 40, 0, -20, 4e6)}, "up to 2.0 pixels from"),
        (TRUTH, {"grid": (10, 0, 5e5, 0, -10, 4e6)}, "up to 6.0 pixels from"),
        (TRUTH, {"crs": "EPSG:32617"}, "in another system"),
    ],
)
def test_a_map_of_other_ground_is_refused(refusal, truth, place, cause):
    assert cause in refusal(save("a.img", CUBE), label_file=save("map.tif", truth, **place))


def test_a_scene_that_is_not_whole_is_refused(refusal):
    for path in save("a.img", CUBE), save("a.tif", CUBE):
        Path(path).write_bytes(Path(path).read_bytes()[:-500])
        assert refusal(path, label_file="map.tif").startswith(f"{path} is truncated")
    Path("a.img").unlink()
    assert "ENVI header with no a.img beside it" in refusal("a.hdr", label_file="map.tif")
    tifffile.imwrite("pages.tif", np.moveaxis(CUBE, -1, 0))
    assert "holds several images" in refusal("pages.tif", label_file="map.tif")


def test_a_scene_without_its_map_asks_for_one(refusal):
    for path in save("a.img", CUBE), save("a.tif", CUBE):
        assert "--label-file" in refusal(path)


@pytest.mark.parametrize("schema", [Schema(7, scene=Scene(3, 3)), Schema(7)])
def test_every_pixel_of_any_scene_is_labelled_in_order(unlabelled, assert_holds, schema):
    samples = unlabelled(save("a.tif", CUBE), schema)
    assert_holds(samples, CUBE.reshape(120, 7))
    assert (samples.positions, samples.ids, samples.schema.scene.transform) == (None, None, GRID)
    with pytest.raises(InputError, match="7 features"):
        unlabelled(save("b.tif", CUBE[..., :5]), Schema(7, scene=Scene(3, 3)))


def test_a_scene_larger_than_memory_is_read_by_lines(read, unlabelled):
    fields = "samples = 2500\nlines = 2000\nbands = 200\ndata type = 1\ninterleave = bip\n"
    Path("a.hdr").write_text(f"ENVI\n{fields}byte order = 0\n")
    with Path("a.img").open("wb") as file:
        file.truncate(10**9)
    truth = np.zeros((2000, 2500), "u1")
    truth[999, :4] = 1, 2, 1, 2
    np.save("map.npy", truth)
    tracemalloc.start()
    train = read("a.hdr", label_file="map.npy").train
    every = unlabelled("a.hdr", train.schema)
    shapes = train.values.shape, every.values[500_000:500_010].shape, every.cube[7:9].shape
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert shapes == ((4, 200), (10, 200), (2, 2500, 200))
    assert peak < 2 * 10**8
    assert every.streamed and len(pickle.dumps(every.cube)) < 3000


def test_indian_pines_is_its_labelled_pixels_line_by_line(read, real_data, assert_holds):
    cube, truth = (real_data / f"pines/Indian_pines_{name}.npy" for name in ("corrected", "gt"))
    known = np.load(truth) > 0
    train = read(cube, label_file=str(truth)).train
    assert_holds(train, np.load(cube)[known], np.load(truth)[known])


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
def test_a_scene_may_be_given_in_memory(read, unlabelled, assert_holds, axes):
    train = read((CUBE.transpose(axes), TRUTH)).train
    assert_holds(train, CUBE[KNOWN], TRUTH[KNOWN])
    np.testing.assert_array_equal(train.positions, np.argwhere(KNOWN))
    every = unlabelled(CUBE.transpose(axes), train.schema)
    assert_holds(every, CUBE.reshape(120, 7))
    np.testing.assert_array_equal(every.cube[:], CUBE)
