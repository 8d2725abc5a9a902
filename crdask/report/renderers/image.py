"""The renderer for images."""

import io
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from PIL import Image

from crdask.arrays import Array, Floats
from crdask.data.sparse import is_sparse
from crdask.pipeline.predict.explanation_page import Case, PageContent, PageSample
from crdask.report.renderers.base import Renderer

THUMBNAIL_SIDE = 160  # pixels, at most
MAX_LOSSLESS_SIDE = 64  # up to this side a thumbnail is lossless, and its pixels show as squares
DARK_LEVEL = 32  # images that are nowhere brighter than this are not taken for bytes
IGNORED_COLOUR = np.array([204, 41, 143]) / 255  # a magenta, which few photographs have

Limits = tuple[float, float]  # the values that are drawn black and white


class ImageRenderer(Renderer):
    """Draws an image in grey or in colour."""

    has_pictures: ClassVar[bool] = True

    @property
    def shape(self) -> tuple[int, int]:
        """The height and the width of an image."""
        assert self.schema.image_shape is not None
        height, width = self.schema.image_shape[:2]
        return height, width

    def picture(self, values: Array, limits: Limits | None = None) -> Floats:
        """Return one image's `values` with levels from 0 to 1. See `Renderer.picture`.

        Of three or four channels, the first three are red, green and blue. Any other number of
        channels is averaged. `limits` are the values to draw black and white, and default to the
        image's least and greatest. A missing value counts as the lower limit, or else as 0.
        """
        pixels = np.nan_to_num(np.asarray(values, float), nan=limits[0] if limits else 0)
        pixels = pixels.reshape(*self.shape, -1)
        pixels = pixels[..., :3] if pixels.shape[2] in (3, 4) else pixels.mean(axis=2)
        black, white = limits or (pixels.min(), pixels.max())
        return np.asarray((pixels - black) / (white - black or 1)).clip(0, 1)

    def pictures(self, versions: Sequence[Array]) -> list[Floats]:
        """Return the pictures on one scale. See `Renderer.pictures`."""
        limits = float(np.nanmin(versions)), float(np.nanmax(versions))
        return [self.picture(values, limits) for values in versions]

    def case_drawing(self, content: PageContent) -> "Thumbnails":
        """Return thumbnails, with one scale for the new images and one for the training images.

        See `Renderer.case_drawing`.
        """
        new_limits = self._limits([case.sample.values for case in content.cases])
        return Thumbnails(self, new_limits, self._limits([content.reference]))

    def _limits(self, matrices: Sequence[Array]) -> Limits:
        """Return the range of these images. Bytes keep their scale, so a dark photo looks dark."""
        values = np.concatenate(
            [np.append(rows.data, 0) if is_sparse(rows) else rows.ravel() for rows in matrices]
        )
        least, greatest = float(np.nanmin(values)), float(np.nanmax(values))
        if self.schema.pixel_type == "uint8" and least >= 0 and DARK_LEVEL < greatest <= 255:
            return 0, 255
        return least, greatest


@dataclass(frozen=True)
class Thumbnails:
    """Draws the images on a page of explanations."""

    style: ClassVar[str] = "pictures"

    renderer: ImageRenderer
    new_limits: Limits
    training_limits: Limits

    @property
    def lossless(self) -> bool:
        """Whether the images are small enough to be shown pixel for pixel."""
        return max(self.renderer.shape) <= MAX_LOSSLESS_SIDE

    def __call__(self, sample: PageSample, is_new: bool = False) -> str:
        """Return `sample` as a data URL, on the new images' scale if it `is_new`."""
        return self._as_url(self.renderer.picture(sample.values, self._limits(sample, is_new)))

    def reconstructed(self, case: Case) -> str:
        """Return the reconstruction of a damaged `case` as a data URL, on its sample's scale."""
        assert case.restored is not None
        limits = self._limits(case.sample, is_new=True)
        return self._as_url(self.renderer.picture(case.restored.values, limits))

    def ignored(self, case: Case) -> str:
        """Return the sample of a damaged `case` in grey, with its ignored pixels in colour."""
        assert case.restored is not None
        picture = self.renderer.picture(case.sample.values, self._limits(case.sample, is_new=True))
        grey = np.atleast_3d(picture).mean(axis=2, keepdims=True)
        mask = case.restored.mask[..., None]
        return self._as_url((1 - mask) * grey + mask * IGNORED_COLOUR)

    def _limits(self, sample: PageSample, is_new: bool) -> Limits:
        black, white = self.new_limits if is_new else self.training_limits
        greatest = np.nan_to_num(np.asarray(sample.values, float), nan=black).max()
        if greatest <= 1 and white > DARK_LEVEL:  # an image from 0 to 1, among bytes
            return 0, 1
        return black, white

    def _as_url(self, picture: Floats) -> str:
        image = Image.fromarray(np.rint(255 * picture).astype(np.uint8))
        image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
        file_format = "png" if self.lossless else "jpeg"
        file = io.BytesIO()
        image.save(file, file_format, quality=80)
        return f"data:image/{file_format};base64,{b64encode(file.getvalue()).decode()}"
