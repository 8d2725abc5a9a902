"""Folders of images, one subfolder per class, and single images."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatchcase
from math import prod
from pathlib import PurePosixPath

import numpy as np
from natsort import natsorted, ns
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from crdask.arrays import Array, Texts
from crdask.errors import InputError, unknown
from crdask.layout import Layout
from crdask.readers.files import File, is_hidden
from crdask.readers.formats import IMAGE_SUFFIXES
from crdask.readers.labels import as_labels, as_text
from crdask.readers.names import by, counted, listing, part_named
from crdask.readers.request import Part, Parts, Request
from crdask.readers.samples import Samples

# Pillow goes by content, not by name, and would hand PostScript to Ghostscript.
_FORMATS = ("PPM", "PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")
_GREY_MODES = ("L", "I", "I;16", "I;16B", "I;16L", "F")


def read_folder(folder: File, request: Request) -> Parts:
    """A folder that holds only `train`, `test` and the like is read as those parts."""
    paths, notes = _select(folder, request.options.exclude)
    tops = {path.partition("/")[0] for path in paths}
    own = {part: top for top in tops if (part := part_named(top))}
    if {"train", "test"} <= own.keys() and (others := sorted(tops - set(own.values()))):
        raise InputError(
            f"{folder} holds {listing(others)} beside {own['train']} and {own['test']}; "
            f"--exclude that, or give {folder / own['train']} and {folder / own['test']} separately"
        )
    if len(own) < len(tops) or not all("/" in path for path in paths):
        return {request.part: _samples(folder, paths, request, notes)}
    parts: Parts = {}
    for part in _wanted(folder, own, request):
        below = [path.partition("/")[2] for path in paths if path.startswith(f"{own[part]}/")]
        asked = request.for_part(part, parts["train"].layout if "train" in parts else None)
        is_labelled = asked.label_file or any("/" in path for path in below)
        if part != request.part and not is_labelled:
            continue
        took = () if part == "train" else (f"{folder}: took its {own[part]} folder.",)
        parts[part] = _samples(folder / own[part], below, asked, notes + took)
    return parts


def read_single(file: File, request: Request) -> Samples:
    if request.labelled:
        raise InputError(
            f"{file} is one image; give a folder with a subfolder for each class or, "
            f"if it is a scene, its map with {request.flag('label_file')}"
        )
    return replace(_samples(file.parent, [file.base], request, ()), source=file.name)


def read_image(file: File) -> Array:
    """(height, width) if grey, even when saved as colour; else (height, width, 3). No alpha."""
    with _opened(file) as image:
        if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":
            raise InputError(f"{file} holds several images; save each in a file, or --exclude it")
        upright = ImageOps.exif_transpose(image)
        if upright.mode not in _GREY_MODES:
            pixels = np.asarray(upright.convert("RGBA"))[..., :3]
            return pixels[..., 0] if (pixels == pixels[..., :1]).all() else pixels
        pixels = np.asarray(upright)
        # Pillow widens 16-bit PGM to 32 bits.
        sixteen = image.mode.startswith("I;16") or (image.format, image.mode) == ("PPM", "I")
        return pixels.astype(np.uint16) if sixteen else pixels


def resized(image: Array, size: tuple[int, int]) -> Array:
    """Antialiased and unrounded, so that the result does not depend on the stored type."""
    if image.ndim > 2:
        return np.stack([resized(channel, size) for channel in np.moveaxis(image, -1, 0)], axis=-1)
    plane = Image.fromarray(image.astype(np.float32))
    return np.asarray(plane.resize(size[::-1], Image.Resampling.BILINEAR))


def _wanted(folder: File, own: dict[Part, str], request: Request) -> list[Part]:
    if request.part not in own:
        raise InputError(
            f"{folder} has no {request.part} folder, only {listing(sorted(own.values()))}; "
            "give the folder that holds the classes"
        )
    others = own.keys() - request.elsewhere - {"train"} if request.part == "train" else set()
    return [request.part, *sorted(others)]


def _select(folder: File, exclude: tuple[str, ...]) -> tuple[list[str], tuple[str, ...]]:
    """The images' relative paths in natural order, and a note of what was passed over."""
    contents = sorted(folder.contents())
    reasons = {path: _reason_to_skip(path, exclude) for path in contents}
    images = [path for path in contents if not reasons[path]]
    counts = Counter(filter(None, reasons.values()))
    skipped = ", ".join(counted(count, reason) for reason, count in sorted(counts.items()))
    if not images:
        raise InputError(
            f"{folder} holds no images{f' (only {skipped})' if skipped else ''}; "
            "give a folder with a subfolder of images for each class, or a data file"
        )
    ordered = natsorted(images, key=lambda path: path.split("/"), alg=ns.IGNORECASE)
    return ordered, (f"{folder}: skipped {skipped}.",) if skipped else ()


def _reason_to_skip(path: str, exclude: tuple[str, ...]) -> str | None:
    if is_hidden(path):
        return "hidden file"
    if PurePosixPath(path).suffix.lower() not in IMAGE_SUFFIXES:
        return "non-image file"
    steps = path.split("/")
    spellings = {*steps, *("/".join(steps[: depth + 1]) for depth in range(len(steps)))}
    excluded = any(fnmatchcase(name, glob.rstrip("/")) for glob in exclude for name in spellings)
    return "excluded image" if excluded else None


def _samples(folder: File, paths: list[str], request: Request, notes: tuple[str, ...]) -> Samples:
    ids = np.array(paths, dtype=np.str_)
    labels = _labels(folder, ids, request) if request.labelled and not request.label_file else None
    groups = _groups(paths, request) if request.labelled else None
    stack = _stack(folder, paths, request)
    layout = Layout(prod(stack.shape[1:]), image_shape=stack.shape[1:])
    return Samples(
        folder.name, stack.reshape(len(paths), -1), layout, labels, ids, groups, notes=notes
    )


def _labels(folder: File, paths: Texts, request: Request) -> Texts:
    if loose := [path for path in paths if "/" not in path]:
        raise InputError(
            f"{folder / loose[0]} is not in a class's subfolder; move or --exclude it, "
            f"or list each file's label in {request.flag('label_file')}"
        )
    return as_labels(np.array([path.partition("/")[0] for path in paths]), folder.name)


def _groups(paths: list[str], request: Request) -> Texts | None:
    options = request.options
    if not (options.group or options.group_pattern):
        return None
    source = options.group or "name"
    if source not in ("name", "folder", "path"):
        raise unknown("--group for images", source, ("name", "folder", "path"))
    step = {"name": slice(-1, None), "folder": slice(-2, -1), "path": slice(None)}[source]
    return as_text(np.array(["/".join(path.split("/")[step]) for path in paths]))


@contextmanager
def _opened(file: File) -> Iterator[Image.Image]:
    file.check_is_data()
    with file.reading("an image"), file.raw() as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        try:
            image = Image.open(stream, formats=_FORMATS)
        except Image.DecompressionBombError as error:
            raise InputError(f"{file} claims a size over the limit: {error}") from error
        except UnidentifiedImageError as error:
            raise ValueError("no image header") from error
        file.check_size(image.height * image.width * len(image.getbands()))
        yield image


def _stack(folder: File, paths: list[str], request: Request) -> Array:
    """(image, height, width[, 3]). Grey images among colour ones get three equal channels."""
    files = [folder / path for path in paths]
    size = request.image_size or _common_size(files)
    what = f"a stack of {len(files):,} {by(size)} images"
    folder.check_size(len(files) * prod(size) * (4 if request.image_size else 1), what)
    images, depths = [], []
    for file in files:
        image = read_image(file)
        depths.append(f"{image.itemsize * 8}-bit")
        images.append(resized(image, size) if request.image_size else image)
        folder.check_size(len(files) * images[-1].nbytes, what)
    _check_alike(files, depths, "convert it, or use --exclude")
    trained = request.layout.image_shape if request.layout else None
    if any(image.ndim == 3 for image in images) or (trained and trained[2:] == (3,)):
        images = [np.dstack([image] * 3) if image.ndim == 2 else image for image in images]
    return np.array(images)


def _common_size(files: list[File]) -> tuple[int, int]:
    """From the headers alone, so that a folder is refused before it is decoded."""
    sizes = [_upright_size(file) for file in files]
    _check_alike(files, [by(size) for size in sizes], "use --exclude or --resize")
    return sizes[0]


def _upright_size(file: File) -> tuple[int, int]:
    with _opened(file) as image:
        # Pillow turns a TIFF's size itself, and decodes a whole PNG to look for late EXIF data.
        has_exif = "exif" in image.info and image.format != "TIFF"
        turned = has_exif and image.getexif().get(ExifTags.Base.Orientation, 1) > 4
        return image.size if turned else image.size[::-1]


def _check_alike(files: list[File], kinds: list[str], mend: str) -> None:
    usual, count = Counter(kinds).most_common(1)[0]
    odd = [(file, kind) for file, kind in zip(files, kinds, strict=True) if kind != usual]
    if odd:
        more = f" ({len(odd) - 1:,} more differ)" if len(odd) > 1 else ""
        raise InputError(
            f"{odd[0][0]} is {odd[0][1]} but {count:,} other images are {usual}{more}; {mend}"
        )
