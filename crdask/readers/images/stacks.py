"""Images of any sizes and colours as rows of one size: their own, or the training images'."""

from collections import Counter
from collections.abc import Sequence
from math import prod

import numpy as np
from PIL import Image

from crdask.arrays import Array
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.readers.arrays.alpha import KEEP_ALPHA
from crdask.readers.files import File, check_size
from crdask.readers.images import pillow
from crdask.readers.images.pillow import HUGE_PIXELS
from crdask.readers.images.tiffs import Tiff, alpha_holds_data
from crdask.readers.names import by
from crdask.readers.options import Request
from crdask.readers.rows import resized
from crdask.readers.samples import FileSamples

Picture = File | Image.Image | Array

LONGEST_SIDE = 224  # what pretrained encoders take
_LUMA = (0.299, 0.587, 0.114)


def stacked(source: str, pictures: Sequence[Picture], request: Request) -> FileSamples:
    schema = request.schema or Schema(0)
    trained = schema.image_shape or ()
    tiffs = [Tiff.of(picture) for picture in pictures]
    keeps_alpha = _keeps_alpha(tiffs, request)
    size = request.image_size or trained[:2] or stored_size(list(map(_size, pictures, tiffs)))
    what = f"{source}: a stack of {len(pictures):,} {by(size)} images"
    images, kinds, n_fitted = [], [], 0
    for picture, tiff in zip(pictures, tiffs, strict=True):
        pixels = _tiff_pixels(tiff, schema, keeps_alpha) if tiff else _pixels(picture, size)
        image = _without_equal_channels(pixels)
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
    if {pixel_type, schema.pixel_type} == {"uint8", "uint16"}:
        raise InputError(
            f"{source} has {pixel_type} pixels but the training images have {schema.pixel_type}; "
            "convert them"
        )
    bands = trained[2:] if trained else max(bands for _, bands in kinds)
    stack = np.array([_in_bands(image, bands) for image in images])
    notes = []
    if n_fitted:
        notes.append(
            f"{source}: scaled {n_fitted:,} of {len(images):,} images to {by(size)}, trimming the "
            "edges of those in other proportions; --resize chooses a size, and stretches them "
            "to it."
        )
    if not trained and any(tiff and tiff.has_alpha for tiff in tiffs):
        verdict = "data" if keeps_alpha else f"transparency; --keep {KEEP_ALPHA} reads it as data"
        notes.append(f"{source}: took the band that its TIFFs call alpha for {verdict}.")
    own = Schema(prod(stack.shape[1:]), image_shape=stack.shape[1:], pixel_type=pixel_type)
    return FileSamples(stack.reshape(len(stack), -1), own, source=source, notes=tuple(notes))


def _keeps_alpha(tiffs: list[Tiff | None], request: Request) -> bool:
    """Whether a band called alpha is data. One answer holds for all images, and for later ones."""
    if request.schema and request.schema.image_shape:
        return request.schema.image_shape[2:] in ((2,), (4,))
    return KEEP_ALPHA in request.options.keep or alpha_holds_data(tiffs)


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


def _size(picture: Picture, tiff: Tiff | None) -> tuple[int, ...]:
    """The upright height and width, from the header alone."""
    if isinstance(picture, np.ndarray):
        return picture.shape[:2]
    return tiff.size if tiff else pillow.upright_size(picture)


def _pixels(picture: Picture, size: tuple[int, ...]) -> Array:
    return picture if isinstance(picture, np.ndarray) else pillow.decoded(picture, size)


def _tiff_pixels(tiff: Tiff, schema: Schema, keeps_alpha: bool) -> Array:
    """A model from an earlier version gets what that version made of a TIFF."""
    trained = schema.image_shape
    # A model that records no pixel type may have learned from what Pillow sees of a TIFF.
    is_picture = trained and not schema.pixel_type and trained[2:] in ((), (3,))
    if is_picture and (tiff.n_bands > 3 or not schema.revision):
        return pillow.decoded(tiff.file)
    if schema.revision:
        return tiff.pixels(keeps_alpha=keeps_alpha)
    raster = tiff.released_raster()
    return raster.values if raster else pillow.decoded(tiff.file)


def _without_equal_channels(pixels: Array) -> Array:
    """(height, width) if grey, even when saved as colour; else (height, width, bands)."""
    is_grey = pixels.shape[2:] in ((1,), (3,)) and (pixels == pixels[..., :1]).all()
    return pixels[..., 0] if is_grey or pixels.shape[2:] == (1,) else pixels
