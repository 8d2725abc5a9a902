"""The pixels of a hyperspectral or multispectral scene."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import ClassVar

from crdask.arrays import Array, Ints
from crdask.data.kinds.base import SampleKind, Structure
from crdask.data.kinds.feature_groups import FeatureGroup, band_groups
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema


class ScenePixels(SampleKind):
    """Samples that are the pixels of one scene, with a feature for each band."""

    name: ClassVar[str] = "scene"
    structure: ClassVar[Structure] = Structure.BANDS
    is_pixels: ClassVar[bool] = True

    def default_views(self, n_training: int) -> list[str]:
        """Return each pixel's spectrum and three windows around it, whatever `n_training` is."""
        return ["raw", "window:size=3,7,15"]

    def caution(self, other: Schema, n_training: int) -> str | None:
        """Warn that a similar scene may hold the training pixels. See `SampleKind.caution`."""
        if other.scene != self.schema.scene:
            return None
        return (
            f"The model was trained on {n_training:,} pixels of a scene like this. If it is the "
            "same scene, the map will look better than the model is. For a fair figure, quote the "
            "accuracy that the sweep measured."
        )

    def sketcher(self, some_rows: Callable[[], Array]) -> None:
        """Make no search, since neighbouring pixels are always alike. See `SampleKind.sketcher`."""

    def feature_groups(self, training: SampleSet, used_columns: Ints | None) -> list[FeatureGroup]:
        """Return runs of bands. See `SampleKind.feature_groups`."""
        return band_groups(self.schema)

    def without_classes(self, classes: Collection[str]) -> Schema:
        """Return the schema without the values that the training map gave these `classes`."""
        scene = self.schema.scene
        assert scene is not None
        kept = tuple(pair for pair in scene.class_values if pair[0] not in classes)
        return replace(self.schema, scene=replace(scene, class_values=kept))
