"""Images as Pillow decodes them: upright, in grey or colour, and without transparency."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from math import inf, prod

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from crdask.arrays import Array
from crdask.errors import InputError
from crdask.readers.files import File

HUGE_PIXELS = 2**21  # just over 1080x1920
# Pillow goes by content, not by name, and would hand PostScript to Ghostscript.
_FORMATS = ("PPM", "PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")
_GREY_MODES = ("L", "I", "I;16", "I;16B", "I;16L", "F")
_filtering = threading.RLock()


def upright_size(picture: File | Image.Image) -> tuple[int, ...]:
    """Return the upright height and width of `picture`, from its header alone."""
    with _opened(picture) as image:
        # Pillow turns a TIFF's size itself, and a PNG's own method would decode all of it.
        is_transposed = (
            image.format != "TIFF" and Image.Image.getexif(image).get(Tag.Orientation, 1) > 4
        )
        return image.size if is_transposed else image.size[::-1]


def decoded(picture: File | Image.Image, size: tuple[int, ...] = ()) -> Array:
    """Return the pixels of `picture`, of shape (height, width) or (height, width, 3).

    `size` is that to which they will be reduced, so that a huge JPEG need not be decoded in full.
    """
    with _opened(picture) as image:
        if size and isinstance(picture, File) and prod(image.size) > HUGE_PIXELS:
            image.draft(None, (2 * max(size),) * 2)
        return _opaque_pixels(image)


def _opaque_pixels(image: Image.Image) -> Array:
    """Return an image's upright pixels in grey or RGB, without transparency."""
    image.load()
    is_upright = image.getexif().get(Tag.Orientation, 1) == 1
    upright = image if is_upright else ImageOps.exif_transpose(image)
    if upright.mode == "RGB" and not upright.has_transparency_data:
        return np.asarray(upright)
    if upright.mode in _GREY_MODES:
        # Pillow widens 16-bit PGM to 32 bits.
        is_16_bit = image.mode.startswith("I;16") or (image.format, image.mode) == ("PPM", "I")
        return np.asarray(upright, np.uint16 if is_16_bit else None)
    colour = upright.convert("RGBA")
    if upright.has_transparency_data and (background := _background(np.asarray(colour))):
        colour = Image.alpha_composite(Image.new("RGBA", colour.size, background), colour)
    return np.asarray(colour)[..., :3]


def _background(pixels: Array) -> str | None:
    """Return the colour to lay a drawing on, if without alpha its ink would match its canvas."""
    colours = pixels[..., :3].reshape(-1, 3)
    alpha = pixels[..., 3].ravel()
    canvas = colours[alpha.argmin()]
    ink = colours[alpha > alpha.min()]
    is_blank = not alpha.any() and (colours == canvas).all()
    if (ink == canvas).all(axis=1).sum() <= len(ink) / 10 and not is_blank:
        return None
    return "white" if canvas.mean() < 128 else "black"


@contextmanager
def _opened(picture: File | Image.Image) -> Iterator[Image.Image]:
    """Open a picture without decoding it. Refuse one that is too large or has several frames."""
    if isinstance(picture, Image.Image):
        yield picture
        return
    with picture.reading("an image"), picture.open() as stream, ExitStack() as quiet:
        quiet.enter_context(_no_size_warning())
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
        if prod(image.size) <= (Image.MAX_IMAGE_PIXELS or inf):
            quiet.close()  # so that other threads can open images while this one is decoded
        yield image


@contextmanager
def _no_size_warning() -> Iterator[None]:
    """Silence Pillow's warning of a huge image, since --size-limit decides what is too large.

    Threads take turns, because the filters belong to the whole process. Otherwise one thread could
    restore another's filter, which would then stay for good.
    """
    with _filtering, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        yield
