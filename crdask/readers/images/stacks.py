"""Images of any sizes and colours as rows of one size: their own, or the training images'."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from crdask.arrays import Array
from crdask.errors import InputError
from crdask.layout import Layout
from crdask.readers.arrayfiles.variables import Variable
from crdask.readers.files import File, check_size
from crdask.readers.formats import image_format
from crdask.readers.names import by
from crdask.readers.options import Request
from crdask.readers.rows import resized
from crdask.readers.samples import Samples

Picture = File | Image.Image | Array

LONGEST_SIDE = 224  # what pretrained encoders take
HUGE_PIXELS = 2**21  # just over 1080x1920
_LUMA = (0.299, 0.587, 0.114)
# Pillow goes by content, not by name, and would hand PostScript to Ghostscript.
_FORMATS = ("PPM", "PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")
_GREY_MODES = ("L", "I", "I;16", "I;16B", "I;16L", "F")
_GEO_KEYS, _NO_DATA = 34735, 42113


def stacked(source: str, pictures: Sequence[Picture], request: Request) -> Samples:
    layout = request.layout or Layout(0)
    trained = layout.image_shape or ()
    size = request.image_size or trained[:2] or stored_size(list(map(_upright_size, pictures)))
    # A model that records no pixel type may have learned from what Pillow sees of a TIFF.
    all_bands = bool(layout.pixel_type) or not trained or trained[2:] not in ((), (3,))
    what = f"{source}: a stack of {len(pictures):,} {by(size)} images"
    images, kinds, n_fitted = [], [], 0
    for picture in pictures:
        image = _pixels(picture, size, all_bands=all_bands)
        kinds.append((image.dtype, image.shape[2:]))
        n_bytes = prod((*size, *image.shape[2:])) * (4 if request.image_size else image.itemsize)
        check_size(what, len(pictures) * n_bytes, request.options.size_limit)
        n_fitted += not request.image_size and image.shape[:2] != size
        images.append(resized(image, size) if request.image_size else _fitted(image, size))
    names = [str(p) if isinstance(p, File) else f"image {at + 1}" for at, p in enumerate(pictures)]
    _check_alike(names, [f"{dtype.itemsize * 8}-bit" for dtype, _ in kinds])
    _check_alike(
        names, [f"of {n[0]} bands" if n not in ((), (3,)) else "grey or colour" for _, n in kinds]
    )
    pixel_type = np.result_type(*{dtype for dtype, _ in kinds}).name
    if {pixel_type, layout.pixel_type} == {"uint8", "uint16"}:
        raise InputError(
            f"{source} has {pixel_type} pixels but the training images have {layout.pixel_type}; "
            "convert them"
        )
    bands = trained[2:] if trained else max(bands for _, bands in kinds)
    stack = np.array([_in_bands(image, bands) for image in images])
    note = (
        f"{source}: scaled {n_fitted:,} of {len(images):,} images to {by(size)}, trimming the "
        "edges of those in other proportions; --resize chooses a size, and stretches them to it."
    )
    own = Layout(prod(stack.shape[1:]), image_shape=stack.shape[1:], pixel_type=pixel_type)
    return Samples(source, stack.reshape(len(stack), -1), own, notes=(note,) if n_fitted else ())


def stored_size(sizes: list[tuple[int, ...]]) -> tuple[int, ...]:
    """The images' one size unless it is huge; else their median size, reduced for an encoder."""
    heights, widths = np.transpose(sizes)
    typical = np.quantile(sizes, 0.5, axis=0, method="lower")
    longest = typical.max()
    if longest > LONGEST_SIDE and (len(set(sizes)) > 1 or typical.prod() > HUGE_PIXELS):
        # A square trims upright and level photographs alike.
        if np.ptp(np.log(heights / widths)) > 0.1 and longest < 2 * typical.min():
            return (min(int(typical.min()), LONGEST_SIDE),) * 2
        typical = np.ceil(typical * LONGEST_SIDE / longest)
    return tuple(map(int, typical))


def _fitted(image: Array, size: tuple[int, ...]) -> Array:
    """The largest central part that has the proportions of `size`, at that size."""
    if (own := image.shape[:2]) == size:
        return image
    top, left = np.maximum(own - np.multiply(size, np.divide(own, size).min()), 0) / 2
    return _as_type(resized(image, size, (left, top, own[1] - left, own[0] - top)), image)


def _in_bands(image: Array, bands: tuple[int, ...]) -> Array:
    """Grey as three equal channels, or colour as its brightness."""
    if (image.shape[2:], bands) == ((), (3,)):
        return np.dstack([image] * 3)
    return _as_type(image @ _LUMA, image) if (image.shape[2:], bands) == ((3,), ()) else image


def _as_type(values: Array, like: Array) -> Array:
    return (values if like.dtype.kind == "f" else np.rint(values)).astype(like.dtype)


def _check_alike(names: list[str], kinds: list[str]) -> None:
    usual, count = Counter(kinds).most_common(1)[0]
    if odd := [(name, kind) for name, kind in zip(names, kinds, strict=True) if kind != usual]:
        more = f" ({len(odd) - 1:,} more differ)" if len(odd) > 1 else ""
        raise InputError(
            f"{odd[0][0]} is {odd[0][1]} but {count:,} other images are {usual}{more}; "
            "convert it, or use --exclude"
        )


def _upright_size(picture: Picture) -> tuple[int, ...]:
    """From the header alone."""
    if isinstance(picture, np.ndarray):
        return picture.shape[:2]
    if raster := _raster(picture):
        return raster.shape[:2]
    with _opened(picture) as image:
        # Pillow turns a TIFF's size itself, and a PNG's own method would decode all of it.
        turned = image.format != "TIFF" and Image.Image.getexif(image).get(Tag.Orientation, 1) > 4
        return image.size if turned else image.size[::-1]


def _pixels(picture: Picture, size: tuple[int, ...], *, all_bands: bool) -> Array:
    """(height, width) if grey, even when saved as colour; else (height, width, bands).

    size : what it will be reduced to, so that a huge JPEG need not be decoded in full.
    all_bands : otherwise a TIFF gives what Pillow sees, at most three bands of 8 bits.
    """
    if isinstance(picture, np.ndarray):
        pixels = picture
    elif all_bands and (raster := _raster(picture)):
        pixels = raster.values
    else:
        with _opened(picture) as image:
            if isinstance(picture, File) and prod(image.size) > HUGE_PIXELS:
                image.draft(None, (2 * max(size),) * 2)
            pixels = _decoded(image)
    is_grey = pixels.shape[2:] in ((1,), (3,)) and (pixels == pixels[..., :1]).all()
    return pixels[..., 0] if is_grey or pixels.shape[2:] == (1,) else pixels


def _decoded(image: Image.Image) -> Array:
    upright = ImageOps.exif_transpose(image)
    if upright.mode in _GREY_MODES:
        # Pillow widens 16-bit PGM to 32 bits.
        sixteen = image.mode.startswith("I;16") or (image.format, image.mode) == ("PPM", "I")
        return np.asarray(upright, np.uint16 if sixteen else None)
    colour = upright.convert("RGBA")
    if upright.has_transparency_data and (paper := _paper(np.asarray(colour))):
        colour = Image.alpha_composite(Image.new("RGBA", colour.size, paper), colour)
    return np.asarray(colour)[..., :3]


def _paper(pixels: Array) -> str | None:
    """What to lay a drawing on, if without alpha its ink would have the colour of its canvas."""
    colours, alpha = pixels[..., :3].reshape(-1, 3), pixels[..., 3].ravel()
    canvas, ink = colours[alpha.argmin()], colours[alpha > alpha.min()]
    is_blank = not alpha.any() and (colours == canvas).all()
    if (ink == canvas).all(axis=1).sum() <= len(ink) / 10 and not is_blank:
        return None
    return "white" if canvas.mean() < 128 else "black"


def _raster(picture: Picture) -> Variable | None:
    """A TIFF of which Pillow would lose a band, eight bits or the mark of no data."""
    if not isinstance(picture, File) or image_format(head := picture.head(16)) != "GTiff":
        return None
    with picture.reading("an image"), picture.open() as stream:
        tags = TiffImagePlugin.ImageFileDirectory_v2(head if b"+" in head[:4] else head[:8])
        stream.seek(tags.next)
        tags.load(stream)
        n_bands, bits = tags.get(Tag.SamplesPerPixel, 1), max(tags.get(Tag.BitsPerSample, (1,)))
        colours = tags.get(Tag.PhotometricInterpretation, 1)
    n_extra = n_bands - {0: 1, 1: 1, 3: 1, 5: 4}.get(colours, 3)  # grey, palette, CMYK; or RGB
    has_alpha = n_extra == 1 and tags.get(Tag.ExtraSamples) in ((1,), (2,))
    is_deep = bits > 32 or (bits > 8 and (n_bands > 1 or _NO_DATA in tags))
    is_plain = n_extra <= has_alpha and not is_deep and not tags.next
    if is_plain and not (has_alpha and _GEO_KEYS in tags):
        return None
    from crdask.readers.arrayfiles.rasters import raster_variables

    (raster,) = raster_variables(picture)
    return None if is_plain and raster.shape[2] < n_bands else raster


@contextmanager
def _opened(picture: File | Image.Image) -> Iterator[Image.Image]:
    if isinstance(picture, Image.Image):
        yield picture
        return
    with picture.reading("an image"), picture.open() as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        try:
            image = Image.open(stream, formats=_FORMATS)
        except Image.DecompressionBombError as error:
            raise InputError(f"{picture} claims a size over the limit: {error}") from error
        except UnidentifiedImageError as error:
            picture.check_is_data()
            raise ValueError("no image header") from error
        picture.check_size(image.height * image.width * len(image.getbands()))
        if getattr(image, "is_animated", False) and image.format != "MPO":
            raise InputError(
                f"{picture} holds several images; save each in a file, or --exclude it"
            )
        yield image
