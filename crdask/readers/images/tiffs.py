"""TIFF images, with one meaning whichever library decodes them.

A TIFF is turned upright. A palette gives its colours, and where 0 is white, unsigned values are
inverted. Signed and floating-point values are as stored, and every band of data is kept.
Pillow decodes the plain kinds, as it is the faster. GDAL decodes the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from crdask.arrays import Array
from crdask.readers.arrays.alpha import is_transparency
from crdask.readers.arrays.orientation import Orientation, tiff_tags
from crdask.readers.arrays.variables import Variable
from crdask.readers.files import File
from crdask.readers.formats import image_format
from crdask.readers.images import pillow

MAX_INSPECTED_IMAGES = 48  # how many are looked at to tell transparency from data

_GEO_KEYS = 34735
_GDAL_METADATA = 42112
_NO_DATA = 42113
# Values of the tags PhotometricInterpretation and SampleFormat.
_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB, _PALETTE, _CMYK = 0, 1, 2, 3, 5
_UNSIGNED, _FLOAT = 1, 3
# None, the three of fax machines, LZW, old and new JPEG, two of Deflate, and PackBits.
_PILLOW_COMPRESSIONS = (1, 2, 3, 4, 5, 6, 7, 8, 32946, 32773)


@dataclass(frozen=True, eq=False)
class Tiff:
    """A TIFF file, with the tags of its first image and its first four bytes as `signature`."""

    file: File
    tags: Any
    signature: bytes

    @classmethod
    def of(cls, picture: object) -> "Tiff | None":
        """Return `picture` with its tags if it is a TIFF file, and otherwise None."""
        if not isinstance(picture, File):
            return None
        head = picture.head(16)
        if image_format(head) != "GTiff":
            return None
        return cls(picture, tiff_tags(picture), head[:4])

    @property
    def _photometric(self) -> int:
        return int(self.tags.get(Tag.PhotometricInterpretation, _MIN_IS_BLACK))

    @property
    def _bits(self) -> int:
        return int(max(self.tags.get(Tag.BitsPerSample, (1,))))

    @property
    def _sample_format(self) -> int:
        return int(max(self.tags.get(Tag.SampleFormat, (_UNSIGNED,))))

    @property
    def n_bands(self) -> int:
        """The number of values in each pixel, with any alpha."""
        return int(self.tags.get(Tag.SamplesPerPixel, 1))

    @property
    def _n_extra(self) -> int:
        """How many bands it has beside those of its grey or its colours."""
        n_colours = {_MIN_IS_WHITE: 1, _MIN_IS_BLACK: 1, _PALETTE: 1, _CMYK: 4}
        return self.n_bands - n_colours.get(self._photometric, 3)

    @property
    def _calls_alpha(self) -> bool:
        return self._n_extra == 1 and self.tags.get(Tag.ExtraSamples) in ((1,), (2,))

    @property
    def has_alpha(self) -> bool:
        """Whether it calls the band after its grey or its red, green and blue alpha."""
        return self._calls_alpha and self._photometric in (_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB)

    @property
    def _orientation(self) -> Orientation:
        return Orientation.of(self.tags.get(Tag.Orientation))

    @property
    def size(self) -> tuple[int, ...]:
        """The upright height and width."""
        with self.file.reading("an image"):
            return self._orientation.size(self.tags[Tag.ImageLength], self.tags[Tag.ImageWidth])

    def pixels(self, *, keeps_alpha: bool) -> Array:
        """Return the upright image. `keeps_alpha` says that a band called alpha holds data."""
        drops_alpha = self._calls_alpha and not (keeps_alpha and self.has_alpha)
        has_data_bands = self._n_extra > (1 if drops_alpha else 0)
        is_picture = self._sample_format == _UNSIGNED and self._bits <= 8 and not has_data_bands
        if self._suits_pillow and (is_picture or self._is_plain_grey):
            return pillow.decoded(self.file)
        if is_picture or self._photometric == _PALETTE:
            return self._orientation.upright(self._picture())
        values = self._measurements()
        return self._orientation.upright(values[..., :-1] if drops_alpha else values)

    @property
    def _suits_pillow(self) -> bool:
        """Whether Pillow decodes this file correctly.

        It takes a thumbnail for a second page, and misreads some of the rarer arrangements of
        bytes.
        """
        is_interleaved = self.tags.get(Tag.PlanarConfiguration, 1) == 1
        is_known = self.tags.get(Tag.Compression, 1) in _PILLOW_COMPRESSIONS
        has_colours = Tag.PhotometricInterpretation in self.tags
        is_usual = is_interleaved and is_known and has_colours
        is_misread = self.signature == b"MM\0+" or (self.signature == b"MM\0*" and self._bits > 16)
        return is_usual and not is_misread and not self.tags.next

    @property
    def _is_plain_grey(self) -> bool:
        is_usual = (self._sample_format, self._bits) in ((_UNSIGNED, 16), (_FLOAT, 32))
        is_packed = _NO_DATA in self.tags or _GDAL_METADATA in self.tags
        is_grey = self.n_bands == 1 and self._photometric == _MIN_IS_BLACK
        return is_usual and is_grey and not is_packed

    def stored(self) -> Array:
        """Return the (line, column, band) numbers as GDAL decodes them."""
        from crdask.readers.arrays.formats.rasters import stored_numbers

        return stored_numbers(self.file)

    def _picture(self) -> Array:
        """Return the bytes that Pillow gives for a picture, from the numbers that GDAL gives."""
        values = self.stored()
        if self._photometric == _PALETTE:
            with self.file.reading("an image"):
                palette = np.reshape(self.tags[Tag.ColorMap], (3, -1)).T >> 8
                values = np.dstack([palette[values[..., 0]], values[..., 1:2]]).astype(np.uint8)
        elif self._photometric in (_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB):
            levels = self._black_at_zero(values.astype(np.uint16))
            values = (levels * 255 // (2**self._bits - 1)).astype(np.uint8)
        if values.shape[2] == 1:
            return values
        mode = {2: "LA", 3: "RGB", 4: "RGBA"}[values.shape[2]]
        return pillow.decoded(Image.frombytes(mode, values.shape[1::-1], values.tobytes()))

    def _measurements(self) -> Array:
        """Return every band, with its scale and offset applied, and NaN where there is no data."""
        from crdask.readers.arrays.formats.rasters import raster_with_all_bands

        return self._black_at_zero(raster_with_all_bands(self.file).values)

    def _black_at_zero(self, values: Array) -> Array:
        if self._photometric == _MIN_IS_WHITE and self._sample_format == _UNSIGNED:
            values[..., 0] = 2**self._bits - 1 - values[..., 0]
        return values

    def legacy_raster(self) -> Variable | None:
        """Return the image as GDAL gave it to crdask 0.2.0, or None if that version used Pillow."""
        is_deep = self._bits > 32 or (
            self._bits > 8 and (self.n_bands > 1 or _NO_DATA in self.tags)
        )
        has_data_bands = self._n_extra > (1 if self._calls_alpha else 0)
        is_plain = not has_data_bands and not is_deep and not self.tags.next
        if is_plain and not (self._calls_alpha and _GEO_KEYS in self.tags):
            return None
        from crdask.readers.arrays.formats.rasters import legacy_raster

        raster = legacy_raster(self.file)
        return None if is_plain and raster.shape[2] < self.n_bands else raster


def alpha_holds_data(tiffs: Sequence[Tiff | None]) -> bool:
    """Return whether the band that `tiffs` call alpha is data. None stands for another format.

    It is data if most images have such a band, and in over a quarter of those it does not look like
    transparency. Images in which the band is blank are not counted.
    """
    with_alpha = [tiff for tiff in tiffs if tiff and tiff.has_alpha]
    if 2 * len(with_alpha) <= len(tiffs):
        return False
    step = -(-len(with_alpha) // MAX_INSPECTED_IMAGES)
    images = (tiff.stored() for tiff in with_alpha[::step])
    verdicts = [is_transparency(pixels) for pixels in images if pixels[..., -1].any()]
    return 4 * verdicts.count(False) > len(verdicts)
