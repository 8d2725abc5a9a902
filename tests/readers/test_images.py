import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.readers import read_images
from crdask.readers.images.stacks import stored_size


def save(path, pixels, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


def save_folder(images, folder="faces", suffix="png"):
    """Classes s1, s2 and s10, whose natural order is not their alphabetical one."""
    labels = np.repeat(["s1", "s2", "s10"], len(images) // 3)
    for at, (image, label) in enumerate(zip(images, labels, strict=True)):
        save(f"{folder}/{label}/{at}.{suffix}", image)
    return labels


@pytest.mark.parametrize("suffix", ["pgm", "png", "TIF", "bmp"])
def test_a_folder_is_read_in_natural_order(read, assert_holds, images, suffix):
    images = np.concatenate([images, images[:6] // 2])
    labels = save_folder(images, suffix=suffix)
    train = read("faces").train
    assert_holds(train, images.reshape(36, -1), labels)
    assert (train.ids[10], train.schema.image_shape) == (f"s1/10.{suffix}", (6, 5))


@pytest.mark.parametrize("suffix", ["pgm", "png", "tiff"])
def test_sixteen_bits_are_kept(read, assert_holds, images, suffix):
    deep = images.astype(np.uint16) * 251
    save_folder(deep, suffix=suffix)
    train = read("faces").train
    assert_holds(train, deep.reshape(30, -1))
    assert train.values.dtype == np.uint16


def test_grey_and_transparent_images_may_be_among_colour_ones(read, assert_holds, images):
    colour = np.stack([images, images // 2, images // 3], axis=-1)
    colour[0] = images[0, ..., None]
    save_folder([images[0], np.dstack([colour[1], images[1]]), *colour[2:]])
    assert_holds(read("faces").train, colour.reshape(30, -1))


def test_grey_saved_as_colour_or_with_a_palette_is_grey(read, assert_holds, images):
    save_folder(np.stack([images] * 3, axis=-1))
    Image.fromarray(images[0]).quantize(256).save("faces/s1/0.png")
    assert_holds(read("faces").train, images.reshape(30, -1))


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_a_photograph_is_turned_upright(read, suffix):
    ramp = np.tile(np.arange(0, 240, 15, dtype=np.uint8), (8, 1))
    exif = Image.Exif()
    exif[0x0112] = 6
    save(f"faces/a/1.{suffix}", ramp)
    save(f"faces/b/1.{suffix}", np.rot90(ramp), exif=exif)
    rows = read("faces").train.values.astype(int)
    assert abs(rows - ramp.ravel()).max() < 5


def test_what_is_skipped_is_counted(read, images):
    save_folder(images)
    save("faces/s1/Ambient.png", images[0, :2])
    save("faces/spare/1.png", images[0])
    for path in "faces/README", "faces/s1/Thumbs.db", "faces/s1/._0.png":
        Path(path).write_text("x")
    assert read("faces", exclude=["*Ambient*", "spare"]).train.notes == (
        "faces: skipped 2 excluded files, 1 hidden file, 2 non-image files.",
    )


def framed(height, width, margin):
    """A grey middle between two white sides."""
    return np.pad(
        np.full((height, width), 9, np.uint8), [(0, 0), (margin,) * 2], constant_values=255
    )


def test_an_image_of_another_size_is_trimmed_and_scaled_but_never_stretched(read, images):
    save_folder(images)
    save("faces/s2/12.png", framed(12, 14, 8))
    train = read("faces").train
    assert (train.schema.image_shape, train.values.dtype) == ((6, 5), np.uint8)
    assert train.notes[0].startswith("faces: scaled 1 of 30 images to 6x5")
    np.testing.assert_array_equal(train.values[12], 9)
    np.testing.assert_array_equal(train.values[13], images[13].ravel())
    stretched = read("faces", resize="3x5").train.values[12].reshape(3, 5)
    assert stretched[0, 0] > 200 and stretched[0, 2] == pytest.approx(9)


@pytest.mark.parametrize(
    ("sizes", "stored"),
    [
        ([(192, 168)] * 3, (192, 168)),
        ([(1080, 1920)] * 3, (1080, 1920)),
        ([(3000, 4000)] * 3, (168, 224)),
        ([(480, 640), (600, 800), (3000, 4000)], (168, 224)),
        ([(480, 640), (640, 480), (333, 500)], (224, 224)),
        ([(30, 31), (40, 44), (900, 700)], (40, 44)),
        ([(60, 900), (64, 448), (70, 300)], (32, 224)),
    ],
)
def test_the_stored_size_follows_the_files(sizes, stored):
    assert stored_size(sizes) == stored_size(sizes[::-1]) == stored


def test_huge_photographs_are_reduced_as_they_are_read(read):
    ramp = Image.linear_gradient("L").resize((4000, 3000)).convert("RGB")
    for name in "ab":
        Path(f"photos/{name}").mkdir(parents=True)
        ramp.save(f"photos/{name}/1.jpg")
    tracemalloc.start()
    train = read("photos").train
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 4000
    expected = (np.arange(168)[:, None] + 0.5) / 168 * 256
    assert abs(train.values.reshape(2, 168, 224) - expected).max() < 3


def test_other_parts_take_the_training_size_and_colours(read, assert_holds, images):
    save_folder(images)
    save_folder([np.full((30, 20, 3), (200, 100, 0), np.uint8)] * 3, "colour")
    assert_holds(read("faces", "colour").test, np.full((3, 30), round(0.299 * 200 + 0.587 * 100)))
    rows = read("colour", "faces").test.values.reshape(30, 30, 20, 3)
    np.testing.assert_array_equal(rows[..., 0], rows[..., 2])


def test_other_parts_must_have_the_training_depth(refusal, images):
    save_folder(images)
    save_folder(images.astype(np.uint16) * 257, "deep")
    assert "deep has uint16 pixels but the training images have uint8" in refusal("faces", "deep")


def save_tiffs(stack, write=tifffile.imwrite, **options):
    for at, image in enumerate(stack):
        Path(f"chips/{at}").mkdir(parents=True)
        write(f"chips/{at}/chip.tif", image, **options)


@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((6, 5, 4), "u1", {"photometric": "rgb", "extrasamples": ["unspecified"]}),
        ((6, 5, 3), "u2", {"photometric": "rgb", "bigtiff": True}),
        ((6, 5, 13), "u2", {"photometric": "minisblack", "planarconfig": "contig"}),
        ((6, 5, 2), "f4", {"photometric": "minisblack", "planarconfig": "contig"}),
        ((6, 5), "f8", {"byteorder": ">"}),
    ],
)
def test_a_tiff_keeps_every_band_and_bit(read, assert_holds, shape, dtype, options):
    stack = (np.random.RandomState(0).rand(3, *shape) * 60000 // 1 % 60000).astype(dtype)
    save_tiffs(stack, **options)
    train = read("chips").train
    assert_holds(train, stack.reshape(3, -1))
    assert (train.schema.image_shape, train.values.dtype) == (shape, dtype)


def test_a_model_that_recorded_three_channels_of_a_tiff_still_gets_them(unlabelled, assert_holds):
    stack = np.random.RandomState(0).randint(0, 2**16, (3, 6, 5, 4), np.uint16)
    save_tiffs(stack, photometric="rgb", extrasamples=["unspecified"])
    seen = (stack[..., :3] >> 8).reshape(3, -1)
    assert_holds(unlabelled("chips", Schema(90, image_shape=(6, 5, 3))), seen)


@pytest.mark.parametrize(("mode", "ink"), [("RGBA", 0), ("LA", 0), ("RGBA", 255)])
def test_ink_on_a_transparent_canvas_is_laid_on_paper(read, assert_holds, images, mode, ink):
    strokes = np.full((*images.shape, len(mode)), ink, np.uint8)
    strokes[..., -1] = images
    save_folder(strokes)
    assert_holds(read("faces").train, (images if ink else 255 - images).reshape(30, -1))


def test_a_photograph_turned_by_xmp_has_its_upright_size(read):
    ramp = np.tile(np.arange(0, 240, 15, dtype=np.uint8), (8, 1))
    for name in "ab":
        save(f"faces/{name}/1.jpg", np.rot90(ramp), xmp=b'<rdf:Description tiff:Orientation="6"/>')
    assert abs(read("faces").train.values.astype(int) - ramp.ravel()).max() < 5


def test_images_are_known_by_content_unless_set_aside(read, unlabelled, assert_holds, images):
    save_folder(images[:6])
    save("faces/s1/scan", images[6], format="PNG")
    save("faces/s1/1.png.bad", images[7], format="PNG")
    train = read("faces").train
    assert train.ids.tolist()[:4] == ["s1/0.png", "s1/1.png", "s1/scan", "s2/2.png"]
    assert_holds(unlabelled("faces/s1/scan", train.schema), images[6].reshape(1, -1))
    for at in range(3):
        save(f"flat/subject{at}.happy", images[at], format="GIF")
    Path("flat/README").write_text("P5 is the fifth person")
    assert_holds(unlabelled("flat", train.schema), images[:3].reshape(3, -1))


def test_photographs_that_cannot_be_read_are_not_passed_over(refusal, images):
    save_folder(images)
    Path("faces/s1/a.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    assert refusal("faces").startswith("faces/s1/a.HEIC: .heic images are not read; convert")


def test_images_from_python_are_prepared_as_a_folders(read, unlabelled, assert_holds, images):
    mixed = [*images[:5], np.dstack([framed(12, 14, 8), framed(12, 20, 5), framed(12, 2, 14)])]
    labels = save_folder(mixed)
    folder = read("faces").train
    paths = [Path("faces", name) for name in folder.ids]
    opened = [Image.fromarray(image) for image in mixed]
    for given in paths, np.array(paths, str), opened, mixed:
        rows, schema = read_images(given, None)
        np.testing.assert_array_equal(rows, folder.values)
        assert schema == folder.schema
        assert_holds(read((given, labels)).train, folder.values, labels)
        assert_holds(unlabelled(given, schema), folder.values)
    assert_holds(unlabelled(images[:5], schema), folder.values[:5])
    first = np.moveaxis(mixed[5], -1, 0)[None]
    np.testing.assert_array_equal(read_images(first, schema)[0], folder.values[5:])


@pytest.mark.parametrize("given", [np.zeros((6, 5, 3)), np.zeros((4, 30)), [], "a.png"])
def test_what_is_no_list_of_images_is_refused(given):
    with pytest.raises(InputError, match=r"put it in a list|where an image should be"):
        read_images(given, Schema(90, image_shape=(6, 5, 3)))


def test_an_image_of_another_depth_is_named(refusal, images):
    save_folder([images[0].astype(np.uint16), *images[1:]])
    assert "faces/s1/0.png is 16-bit but 29 other images are 8-bit" in refusal("faces")


def test_a_folder_and_a_stack_are_resized_alike(read, refusal, assert_holds, images):
    labels = save_folder(images)
    np.savez("stack.npz", X=images.astype(float), y=labels)
    assert_holds(read("stack.npz", resize="3x4").train, read("faces", resize="3x4").train.values)
    assert "holds vectors" in refusal((images.reshape(30, -1), labels), resize="3x4")


def test_train_and_test_folders_are_parts_not_classes(read, unlabelled, assert_holds, images):
    training, test = save_folder(images[:21], "set/Train"), save_folder(images[21:], "set/test")
    data = read("set")
    assert_holds(data.train, images[:21].reshape(21, -1), training)
    assert_holds(data.test, images[21:].reshape(9, -1), test)
    assert_holds(unlabelled("set", data.train.schema), images[21:].reshape(9, -1))


def test_a_third_folder_does_not_turn_parts_into_classes(refusal, images):
    for folder in "train", "test", "spare":
        save_folder(images[:3], f"set/{folder}")
    assert refusal("set").startswith("set holds spare beside train and test, so it is not")


def test_a_flat_folder_takes_its_labels_from_a_table(read, refusal, assert_holds, images):
    for at in range(4):
        save(f"flat/im{at}.png", images[at])
    assert "flat/im0.png is not in a class's subfolder" in refusal("flat")
    Path("labels.csv").write_text("image,breed\nim3,b\nim0,a\nim2,b\nim1,a\n")
    assert_holds(read("flat", label_file="labels.csv").train, images[:4].reshape(4, -1), "aabb")
    save("flat/im4.png", images[4])
    assert "no row for 'im4'" in refusal("flat", label_file="labels.csv")


def test_images_to_label_may_be_flat_or_single(read, unlabelled, assert_holds, images):
    save_folder(images)
    schema = read("faces").train.schema
    assert unlabelled("faces/s1", schema).ids.tolist() == [f"{at}.png" for at in range(10)]
    assert_holds(unlabelled("faces/s1/3.png", schema), images[3].reshape(1, -1))


def test_subjects_come_from_file_names_or_folders(read, images):
    for at in range(12):
        save(f"scans/{'ab'[at // 6]}/visit{at // 2}/p{at // 3}_{at}.png", images[at])
    assert read("scans").train.subjects.tolist() == [f"p{at // 3}" for at in range(12)]
    by_name = read("scans", group_pattern=r"^p(\d+)").train.subjects
    assert by_name.tolist() == [str(at // 3) for at in range(12)]
    assert read("scans", group="folder").train.subjects.tolist()[1:3] == ["visit0", "visit1"]


def test_a_link_back_to_the_folder_is_not_followed(read, images):
    save_folder(images)
    Path("faces/s1/again").symlink_to("..")
    assert read("faces").train.values.shape == (30, 30)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"P5 5 6 255 abc", "is truncated or damaged"),
        (b"not an image", "is not an image"),
        (b"P5 900000 900000 255 ", "over the limit"),
    ],
)
def test_a_bad_image_is_named(refusal, images, content, cause):
    save_folder(images, suffix="pgm")
    Path("faces/s1/4.pgm").write_bytes(content)
    assert refusal("faces").startswith("faces/s1/4.pgm ")
    assert cause in refusal("faces")


def test_a_pattern_may_start_at_the_file_name(read, images):
    for at in range(4):
        save(f"set/all/obj{at // 2}__{at}.png", images[at])
    assert read("set", label_pattern=r"^obj(\d+)").train.labels.tolist() == list("0011")
