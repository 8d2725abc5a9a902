"""Image gradient orientations (Tzimiropoulos, Zafeiriou and Pantic 2012).

The inner product of two images' features sums the cosines of the angles between their gradients.
Where one image shows something unrelated, those angles are uniform and the cosines cancel. So
least squares on these features is robust to occlusion, with no step that looks for it.
"""

from math import prod
from typing import ClassVar

import numpy as np
from pydantic import Field

from crdask.arrays import Array, Floats
from crdask.data.sample_set import Transform
from crdask.data.schema import Schema
from crdask.views.base import BatchedTransform, ReducibleView
from crdask.views.images import BATCH_CELLS, FramedImages, ImageFrame, ImageView, with_edges

# A gradient far shorter than this share of the image's range has no direction. The share is well
# above rounding errors, and well below one level of an 8-bit image.
FLAT = 1e-4


class Orientations(ImageView, ReducibleView):
    """The direction of the gradient at each pixel, which withstands occlusion.

    The features are the cosine and the sine of each angle.

    Attributes
    ----------
    side
        Larger images are reduced to about `side`² pixels.
    """

    name: ClassVar[str] = "orientations"
    scale: ClassVar[str] = "unit"

    side: int = Field(64, ge=4, le=256)

    def n_features(self, schema: Schema) -> int:
        """Count two features for each pixel at the working size. See `View.n_features`."""
        return 2 * prod(ImageFrame.within(schema, self.side).size)

    def fit(self, training: Array, schema: Schema, random: np.random.RandomState) -> Transform:
        """Return the transform, which learns nothing. See `View.fit`."""
        frame = ImageFrame.within(schema, self.side)
        batch_size = BATCH_CELLS // (4 * schema.n_features)
        return BatchedTransform(
            gradient_directions, self.n_features(schema), batch_size, FramedImages(frame)
        )


def gradient_directions(images: Floats) -> Floats:
    """Return the mean cosines and sines of the images' gradients, as (n_images, 2, height, width).

    A pixel has four gradients in each channel: it is compared with its left or right neighbour,
    and with the one above or below. Their unit vectors are averaged. A corrupted neighbour then
    spoils only half of them, whereas it would take over a central difference.
    """
    from crdask.solvers.images.gradients import direction_sums

    sums = direction_sums(with_edges(images, 1, 1), FLAT)
    sums /= 4 * images.shape[3]
    return sums
