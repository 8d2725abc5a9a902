from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from crdask.errors import InputError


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
    assert (train.ids[10], train.layout.image_shape) == (f"s1/10.{suffix}", (6, 5))


@pytest.mark.parametrize("suffix", ["pgm", "png", "tiff"])
def test_sixteen_bits_are_kept(read, assert_holds, images, suffix):
    deep = images.astype(np.uint16) * 251
    save_folder(deep, suffix=suffix)
    train = read("faces").train
    assert_holds(train, deep.reshape(30, -1))
    assert train.rows.dtype == np.uint16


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
    rows = read("faces").train.rows.astype(int)
    assert abs(rows - ramp.ravel()).max() < 5


def test_what_is_skipped_is_counted(read, images):
    save_folder(images)
    save("faces/s1/Ambient.png", images[0, :2])
    save("faces/spare/1.png", images[0])
    for path in "faces/README", "faces/s1/Thumbs.db", "faces/s1/._0.png":
        Path(path).write_text("x")
    assert read("faces", exclude=["*Ambient*", "spare"]).train.notes == (
        "faces: skipped 2 excluded images, 1 hidden file, 2 non-image files.",
    )


def test_an_image_of_another_size_is_named(read, refusal, images):
    save_folder(images)
    save("faces/s2/12.png", np.full((12, 20), 9, np.uint8))
    assert refusal("faces") == (
        "faces/s2/12.png is 12x20 but 29 other images are 6x5; use --exclude or --resize"
    )
    train = read("faces", resize="3x2").train
    assert train.layout.image_shape == (3, 2)
    np.testing.assert_allclose(train.rows[12], 9)


def test_an_image_of_another_depth_is_named(refusal, images):
    save_folder([images[0].astype(np.uint16), *images[1:]])
    assert "faces/s1/0.png is 16-bit but 29 other images are 8-bit" in refusal("faces")


def test_a_folder_and_a_stack_are_resized_alike(read, refusal, assert_holds, images):
    labels = save_folder(images)
    np.savez("stack.npz", X=images.astype(float), y=labels)
    assert_holds(read("stack.npz", resize="3x4").train, read("faces", resize="3x4").train.rows)
    assert "holds vectors" in refusal((images.reshape(30, -1), labels), resize="3x4")


def test_train_and_test_folders_are_parts_not_classes(read, unlabelled, assert_holds, images):
    training, test = save_folder(images[:21], "set/Train"), save_folder(images[21:], "set/test")
    data = read("set")
    assert_holds(data.train, images[:21].reshape(21, -1), training)
    assert_holds(data.test, images[21:].reshape(9, -1), test)
    assert_holds(unlabelled("set", data.train.layout), images[21:].reshape(9, -1))


def test_a_third_folder_does_not_turn_parts_into_classes(refusal, images):
    for folder in "train", "test", "spare":
        save_folder(images[:3], f"set/{folder}")
    assert refusal("set").startswith("set holds spare beside train and test; --exclude")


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
    layout = read("faces").train.layout
    assert unlabelled("faces/s1", layout).ids.tolist() == [f"{at}.png" for at in range(10)]
    assert_holds(unlabelled("faces/s1/3.png", layout), images[3].reshape(1, -1))
    save("wide.png", images[0].T)
    with pytest.raises(InputError, match=r"wide\.png has 5x6 images but .* 6x5; use --resize"):
        unlabelled("wide.png", layout)


def test_subjects_come_from_file_names_or_folders(read, images):
    for at in range(12):
        save(f"scans/{'ab'[at // 6]}/visit{at // 2}/p{at // 3}_{at}.png", images[at])
    assert "--group-pattern '^(.+)_'" in read("scans").train.notes[0]
    by_name = read("scans", group_pattern=r"^p(\d+)").train.groups
    assert by_name.tolist() == [str(at // 3) for at in range(12)]
    assert read("scans", group="folder").train.groups.tolist()[1:3] == ["visit0", "visit1"]


def test_a_link_back_to_the_folder_is_not_followed(read, images):
    save_folder(images)
    Path("faces/s1/again").symlink_to("..")
    assert read("faces").train.rows.shape == (30, 30)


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
