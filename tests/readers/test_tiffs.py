"""A TIFF image has one meaning, however it is stored and whichever library decodes it."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from crdask.data.schema import Schema
from crdask.readers import read_images
from crdask.readers.options import ReadOptions

BYTES = np.random.RandomState(0).randint(0, 256, (8, 6, 5, 4), np.uint8)
GREY, COLOUR = BYTES[0, ..., 0], BYTES[0, ..., :3]
PALETTE = np.random.RandomState(1).randint(0, 256, (3, 256), np.uint16)
STORAGES = {
    "plain": {},
    "big-endian": {"byteorder": ">"},
    "big-endian and compressed": {"byteorder": ">", "compression": "zlib"},
    "big-endian BigTIFF": {"byteorder": ">", "bigtiff": True},
    "with a thumbnail": {"thumbnail": True},
}


def save(path, image, thumbnail=False, **options):
    with tifffile.TiffWriter(
        path, byteorder=options.pop("byteorder", "<"), bigtiff=options.pop("bigtiff", False)
    ) as file:
        file.write(image, **options)
        if thumbnail:
            file.write(image[::2, ::2], subfiletype=1, **options)
    return path


def decoded(paths, schema=None, **flags):
    rows, schema = read_images(list(paths), schema, ReadOptions(**flags))
    return rows.reshape(len(rows), *schema.image_shape)


def assert_means(image, expected, **options):
    for name, storage in STORAGES.items():
        (found,) = decoded([save("a.tif", image, **options, **storage)])
        np.testing.assert_array_equal(found, expected, err_msg=name)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"])
def test_numbers_are_read_as_they_were_written(dtype):
    if dtype.startswith("f"):
        image = (GREY / 255 - 0.5).astype(dtype)
    else:
        limits = np.iinfo(dtype)
        image = np.random.RandomState(0).randint(limits.min, limits.max, (6, 5), dtype)
    assert_means(image, image)


def test_a_palette_gives_its_colours():
    assert_means(GREY, PALETTE.T[GREY], photometric="palette", colormap=PALETTE * 257)


@pytest.mark.parametrize(
    ("image", "shown"),
    [
        (GREY, 255 - GREY),
        (GREY * np.uint16(9), 65535 - GREY * np.uint16(9)),
        (GREY > 99, 255 * (GREY <= 99)),
    ],
)
def test_where_zero_is_white_the_values_are_inverted(image, shown):
    assert_means(image, shown, photometric="miniswhite")


@pytest.mark.parametrize("orientation", range(2, 9))
def test_an_image_is_turned_upright(orientation):
    picture = Image.fromarray(COLOUR)
    picture.getexif()[0x0112] = orientation
    upright, tag = np.asarray(ImageOps.exif_transpose(picture)), [(274, "H", 1, orientation)]
    assert_means(COLOUR, upright, photometric="rgb", extratags=tag)
    deep = save("b.tif", COLOUR.astype("i2"), photometric="rgb", extratags=tag)
    np.testing.assert_array_equal(decoded([deep])[0], upright)


def test_bands_may_be_stored_apart():
    path = save("a.tif", np.moveaxis(COLOUR, -1, 0), photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(decoded([path])[0], COLOUR)


def save_all(stack, folder="set"):
    Path(folder).mkdir()
    options = {"photometric": "rgb", "extrasamples": ["unassalpha"]}
    return [save(f"{folder}/{at}.tif", image, **options) for at, image in enumerate(stack)]


def with_alpha(alpha, dtype="u1"):
    stack = BYTES.astype(dtype)
    stack[..., 3] = alpha
    return stack


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_a_fourth_band_of_data_is_kept_in_every_image(dtype):
    stack = with_alpha(BYTES[..., 3] * (BYTES[..., 0] > 200), dtype)
    stack[0, ..., 3], stack[1, ..., 3] = 0, np.iinfo(dtype).max
    paths = save_all(stack)
    np.testing.assert_array_equal(decoded(paths), stack)
    np.testing.assert_array_equal(decoded(paths[:2], read_images(paths, None)[1]), stack[:2])


@pytest.mark.parametrize("alpha", [255, 128, [0, 90, 255, 255, 255]])
def test_transparency_is_dropped_as_it_is_from_a_png(alpha):
    paths = save_all(stack := with_alpha(alpha))
    np.testing.assert_array_equal(decoded(paths), BYTES[..., :3])
    np.testing.assert_array_equal(decoded(paths, keep="alpha"), stack)
    assert_means(stack[0], COLOUR, photometric="rgb", extrasamples=["unassalpha"])
    deep = save_all(with_alpha(np.multiply(alpha, 257), "u2"), "deep")
    np.testing.assert_array_equal(decoded(deep), BYTES[..., :3])


def test_ink_in_the_alpha_band_is_laid_on_paper():
    drawing = np.dstack([np.zeros_like(COLOUR), GREY])
    assert_means(drawing, 255 - GREY, photometric="rgb", extrasamples=["unassalpha"])


def test_a_soft_mask_among_other_photographs_is_transparency():
    for name in "ab":
        Image.fromarray(COLOUR).save(f"{name}.png")
    np.testing.assert_array_equal(decoded([*save_all(BYTES[:1]), "a.png", "b.png"]), [COLOUR] * 3)


def test_a_model_from_an_earlier_version_gets_what_it_was_trained_on():
    def as_trained(paths, *shape):
        schema = Schema(int(np.prod(shape)), image_shape=shape, pixel_type="uint8", revision=0)
        return decoded(paths, schema)

    np.testing.assert_array_equal(as_trained(save_all(BYTES), 6, 5, 3), BYTES[..., :3])
    np.testing.assert_array_equal(as_trained([save("a.tif", GREY.view("i1"))], 6, 5)[0], GREY)
    white = save("b.tif", GREY, photometric="miniswhite", thumbnail=True)
    np.testing.assert_array_equal(as_trained([white], 6, 5)[0], GREY)
