"""Images, each flattened into one row."""

from collections.abc import Callable, Collection
from typing import ClassVar

from crdask import thresholds
from crdask.arrays import Array, Ints
from crdask.data.kinds.base import SampleKind
from crdask.data.kinds.feature_groups import FeatureGroup, image_regions
from crdask.data.kinds.sketches import ImageSketcher, Sketcher
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.phrases import shape_text

MAX_RAW_FEATURES = 64 * 64 * 3  # a larger image is reduced to a thumbnail
VIEWS = [
    "hog",
    "patches",
    # This ignores where things are, which suits textures and photographs that are not aligned.
    "patches:grid=1,filters=384",
    "orientations:side=48",  # for damaged images, and for faces in any light
]
# Past the exact limit every view is held at a few hundred features, which loses next to nothing.
VIEWS_OF_MANY = [
    "thumbnail:components=128",
    "hog:components=256",
    "patches:components=256",
    "patches:grid=1,filters=256,components=128",
]


class Images(SampleKind):
    """Samples that are images of one shape, which the schema's `image_shape` gives."""

    name: ClassVar[str] = "image"
    has_named_features: ClassVar[bool] = False
    is_intensities: ClassVar[bool] = True
    is_costly_to_view: ClassVar[bool] = True
    can_be_occluded: ClassVar[bool] = True
    may_stay_sparse: ClassVar[bool] = False
    most_view_features: ClassVar[int | None] = 256

    @property
    def geometry(self) -> tuple[int, ...]:
        """The height, the width and, for colour, the number of channels."""
        assert self.schema.image_shape is not None
        return self.schema.image_shape

    @property
    def is_one_file_each(self) -> bool:
        """Always true, since images usually come from files."""
        return True

    def default_views(self, n_training: int) -> list[str]:
        """Return the pixels, gradients and patches, reduced if `n_training` is large."""
        if n_training > thresholds.MAX_EXACT_ATOMS:
            return VIEWS_OF_MANY
        return ["raw" if self.schema.n_features <= MAX_RAW_FEATURES else "thumbnail", *VIEWS]

    def mismatch(self, source: str, other: Schema) -> str | None:
        """Refuse images of another shape too. See `SampleKind.mismatch`."""
        if not other.image_shape or other.image_shape == self.geometry:
            return super().mismatch(source, other)
        same_channels = other.image_shape[2:] == self.geometry[2:]
        hint = "use --resize" if same_channels else "make all grey or all colour"
        found, trained = shape_text(other.image_shape), shape_text(self.geometry)
        return f"{source} has {found} images but the training images are {trained}; {hint}"

    def advice(self, view_names: Collection[str]) -> str | None:
        """Suggest an encoder for photographs in colour, unless it is among the `view_names`."""
        if self.geometry[2:] != (3,) or "encoder" in view_names:
            return None
        return (
            "On photographs a pretrained encoder is often far better: add --view auto --view "
            "encoder, with the extra crdask[encoder]."
        )

    def sketcher(self, some_rows: Callable[[], Array]) -> Sketcher:
        """Compare the images' low frequencies. See `SampleKind.sketcher`."""
        return ImageSketcher(self.geometry)

    def feature_groups(self, training: SampleSet, used_columns: Ints | None) -> list[FeatureGroup]:
        """Return a grid of regions. See `SampleKind.feature_groups`."""
        return image_regions(self.geometry)
