"""The orientation tag of a picture, on which GDAL does not act."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from PIL import Image, JpegImagePlugin, PngImagePlugin, TiffImagePlugin, WebPImagePlugin
from PIL.ExifTags import Base as Tag

from crdask.arrays import Array
from crdask.readers.files import File

# Unlike `Image.open`, these read the header of a picture of any size.
_HEADER_READERS: dict[str, Callable[..., Image.Image]] = {
    "JPEG": JpegImagePlugin.JpegImageFile,
    "PNG": PngImagePlugin.PngImageFile,
    "WEBP": WebPImagePlugin.WebPImageFile,
}


@dataclass(frozen=True)
class Orientation:
    """The steps that make a stored picture upright: it is transposed first, and then mirrored."""

    transposes: bool = False
    reverses_lines: bool = False
    reverses_columns: bool = False

    @classmethod
    def of(cls, orientation: object) -> "Orientation":
        """Return the steps for a value of the TIFF and EXIF tag, `orientation`."""
        return cls(
            transposes=orientation in (5, 6, 7, 8),
            reverses_lines=orientation in (3, 4, 7, 8),
            reverses_columns=orientation in (2, 3, 6, 7),
        )

    def size(self, height: int, width: int) -> tuple[int, int]:
        """Return the upright size of a picture that is stored with this `height` and `width`."""
        return (width, height) if self.transposes else (height, width)

    def window(self, lines: slice, height: int, width: int) -> tuple[tuple[int, int], ...]:
        """Return the stored window that holds some lines of the upright picture.

        Parameters
        ----------
        lines
            The lines of the upright picture.
        height, width
            The size of the picture as it is stored.

        Returns
        -------
        tuple
            The start and stop of the stored lines, and those of the stored columns.
        """
        n_lines = self.size(height, width)[0]
        start, stop, _ = lines.indices(n_lines)
        span = (n_lines - stop, n_lines - start) if self.reverses_lines else (start, stop)
        return ((0, height), span) if self.transposes else (span, (0, width))

    def upright(self, stored: Array) -> Array:
        """Return a `stored` (line, column, ...) array, or a window of one, turned upright."""
        if self.transposes:
            stored = stored.swapaxes(0, 1)
        if self.reverses_lines:
            stored = stored[::-1]
        return stored[:, ::-1] if self.reverses_columns else stored


def orientation_of(file: File, driver: str) -> Orientation:
    """Return the orientation that `file` records. `driver` is GDAL's name for its format."""
    if driver == "GTiff":
        return Orientation.of(tiff_tags(file).get(Tag.Orientation))
    if driver not in _HEADER_READERS:
        return Orientation()
    with file.reading("an image"), file.open() as stream:
        # A PNG's own `getexif` would decode all of it.
        return Orientation.of(
            Image.Image.getexif(_HEADER_READERS[driver](stream)).get(Tag.Orientation)
        )


def tiff_tags(file: File) -> Any:
    """Return the tags of the first image in a TIFF `file`.

    Their attribute `next` is 0 if no other image follows.
    """
    with file.reading("an image"), file.open() as stream:
        head = stream.read(16)
        # Pillow recognises a BigTIFF only by its little-endian signature.
        header = b"II+\0" + head[4:] if b"+" in head[:4] else head[:8]
        tags = TiffImagePlugin.ImageFileDirectory_v2(header, prefix=head[:2])
        stream.seek(tags.next)
        tags.load(stream)
        return tags
