"""The names of a map's classes, and maps in colours."""

import numpy as np
import pytest
import rasterio.shutil
import xarray
from PIL import Image
from rasters import CUBE, KNOWN, TRUTH, listed, save, save_envi

from crdask.data.scenes import Scene
from crdask.data.schema import Schema
from crdask.readers.options import ReadOptions
from crdask.readers.true_labels import read_with_truth

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

NAMES = np.array(["Unclassified", "Water", "Forêt", "Corn-no till"])
COLOURS = np.array([[0, 0, 0], [0, 0, 255], [0, 160, 0], [255, 0, 0]], "u1")
HEX = np.array(["#000000", "#0000ff", "#00a000", "#ff0000"])


@pytest.fixture(autouse=True)
def _cube(_in_a_folder_of_its_own):
    np.save("cube.npy", CUBE)
    np.save("plain.npy", TRUTH)


def envi_map(stem="map", truth=TRUTH, names=NAMES, **options):
    return save_envi(stem, truth, listed("class names", names), **options)


def tagged_map(names, truth=TRUTH, **options):
    tags = {f"CLASS_{value}": name for value, name in names.items()}
    return save("map.tif", truth, change=lambda raster: raster.update_tags(**tags), **options)


def test_classes_take_the_names_that_their_map_gives(read, assert_holds):
    rasterio.shutil.copy(envi_map().replace("hdr", "img"), "converted.tif")
    maps = "map.hdr", envi_map("old", encoding="cp1252"), "converted.tif"
    for path in *maps, tagged_map(dict(enumerate(NAMES))):
        train = read("cube.npy", label_file=path).train
        assert_holds(train, CUBE[KNOWN], NAMES[TRUTH[KNOWN]])
        assert dict(train.schema.scene.class_values) == {"Water": 1, "Forêt": 2, "Corn-no till": 3}


@pytest.mark.parametrize(
    ("names", "first"), [('["background", "a", "b", "c"]', "a"), ("a,b,c", "1")]
)
def test_a_list_of_names_in_a_tag_counts_only_if_it_shows_where_it_starts(read, names, first):
    path = save("map.tif", TRUTH, change=lambda raster: raster.update_tags(class_names=names))
    assert read("cube.npy", label_file=path).train.labels[0] == first


def test_an_unnamed_zero_does_not_shift_the_names(read, assert_holds):
    train = read("cube.npy", label_file=envi_map(names=["", *NAMES[1:], ""])).train
    assert_holds(train, CUBE[KNOWN], NAMES[TRUTH[KNOWN]])


def test_netcdf_flags_name_the_classes(read):
    attrs = {"flag_values": [1, 2, 3], "flag_meanings": "water forest corn"}
    truth = xarray.DataArray(TRUTH, dims=("y", "x"), name="cover", attrs=attrs)
    truth.to_netcdf("map.nc", engine="h5netcdf")
    assert set(read("cube.npy", label_file="map.nc").train.labels) == {"water", "forest", "corn"}


def test_later_labels_go_by_their_own_names_and_else_by_their_numbers(read, assert_holds):
    renumbered = envi_map("other", (4 - TRUTH) % 4, np.char.upper(NAMES[[0, 3, 2, 1]]))
    generic = envi_map("generic", names=["Unclassified", "Class 1", "Class 2", "Class 3"])
    for later in "plain.npy", renumbered, generic:
        data = read("cube.npy", "cube.npy", label_file=envi_map(), test_label_file=later)
        assert_holds(data.test, CUBE[KNOWN], NAMES[TRUTH[KNOWN]])
        options = ReadOptions(label_file=later)
        found = read_with_truth("cube.npy", options, data.train.schema, tuple(NAMES[1:]))
        assert found.labels.tolist() == np.where(KNOWN, NAMES[TRUTH], "").ravel().tolist()
    spectra = read("cube.npy", (CUBE[KNOWN], TRUTH[KNOWN]), label_file="map.hdr").test
    assert_holds(spectra, CUBE[KNOWN], NAMES[TRUTH[KNOWN]])


def test_a_later_map_may_give_a_trained_value_to_a_new_class(read):
    later = envi_map("other", KNOWN * np.uint8(2), ["Unclassified", "unused", "Urban"])
    data = read("cube.npy", "cube.npy", label_file=envi_map(), test_label_file=later)
    assert set(data.test.labels) == {"Urban"}


def test_a_model_with_numbered_classes_goes_on_getting_numbers():
    schema, options = Schema(7, scene=Scene(12, 10), revision=0), ReadOptions(label_file=envi_map())
    found = read_with_truth("cube.npy", options, schema, ("1", "2", "3"))
    assert found.labels[KNOWN.ravel()].tolist() == list(map(str, TRUTH[KNOWN]))


def test_two_values_with_one_name_stay_two_classes(read):
    train = read("cube.npy", label_file=tagged_map({1: "corn", 2: "Corn"})).train
    assert set(train.labels) == {"corn (1)", "Corn (2)", "3"}


def test_a_named_zero_is_a_class_beside_a_no_data_value_and_otherwise_in_doubt(read, refusal):
    names = dict(enumerate("abcd"))
    assert len(read("cube.npy", label_file=tagged_map(names, nodata=255)).train.labels) == 120
    assert "0, which it calls 'a', may be" in refusal("cube.npy", label_file=tagged_map(names))
    for flag, classes in ("none", "abcd"), ("0", "bcd"):
        train = read("cube.npy", label_file="map.tif", unlabelled=flag).train
        assert set(train.labels) == set(classes)


def test_a_class_is_left_unlabelled_by_its_name(read):
    train = read("cube.npy", label_file=envi_map(), unlabelled="Water").train
    assert set(train.labels) == set(NAMES[2:])


def picture(pixels, path="map.png"):
    Image.fromarray(pixels).save(path)
    return path


def test_each_colour_is_a_class_and_black_or_clear_is_none(read, assert_holds):
    np.save("colours.npy", COLOURS[TRUTH])
    clear = picture(np.dstack([COLOURS[TRUTH], KNOWN * np.uint8(255)]), "clear.png")
    for path in picture(COLOURS[TRUTH]), "colours.npy", clear:
        data = read("cube.npy", "cube.npy", label_file=path, test_label_file="map.png")
        assert_holds(data.train, CUBE[KNOWN], HEX[TRUTH[KNOWN]])
        assert_holds(data.test, CUBE[KNOWN], HEX[TRUTH[KNOWN]])
    grey = picture(np.dstack([TRUTH] * 3))
    assert_holds(read("cube.npy", label_file=grey).train, CUBE[KNOWN], TRUTH[KNOWN])


def test_without_black_the_unlabelled_colour_must_be_named(read, refusal, assert_holds):
    path = picture(np.where(KNOWN[..., None], COLOURS[TRUTH], 255).astype("u1"))
    assert "as in --unlabelled '#ffffff'" in refusal("cube.npy", label_file=path)
    train = read("cube.npy", label_file=path, unlabelled="#FFFFFF").train
    assert_holds(train, CUBE[KNOWN], HEX[TRUTH[KNOWN]])
    assert len(read("cube.npy", label_file=path, unlabelled="none").train.labels) == 120
    assert "has no colour #eeeeee" in refusal("cube.npy", label_file=path, unlabelled="#eeeeee")


def test_a_palette_whose_black_is_not_zero_asks_which_is_unlabelled(read, refusal, assert_holds):
    drawn = Image.fromarray(3 - TRUTH)
    drawn.putpalette(COLOURS[::-1].tobytes())
    drawn.save("drawn.png")
    assert "0 is #ff0000 and 3 is black" in refusal("cube.npy", label_file="drawn.png")
    train = read("cube.npy", label_file="drawn.png", unlabelled=3).train
    assert_holds(train, CUBE[KNOWN], 3 - TRUTH[KNOWN])
    drawn.putpalette(COLOURS.tobytes())
    drawn.save("usual.png")
    assert set(read("cube.npy", label_file="usual.png").train.labels) == {"1", "2", "3"}


def test_colours_that_cannot_be_classes_are_refused_with_that_cause(refusal):
    path = picture(COLOURS[TRUTH])
    assert "JPEG compression" in refusal("cube.npy", label_file=picture(COLOURS[TRUTH], "a.jpg"))
    for first, second in (path, "plain.npy"), ("plain.npy", path):
        assert "colours" in refusal(
            "cube.npy", "cube.npy", label_file=first, test_label_file=second
        )
