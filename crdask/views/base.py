"""What a view is, and the view that changes nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from crdask.arrays import Array, batches
from crdask.data.sample_set import SampleSet, Transform
from crdask.data.schema import Schema
from crdask.methods.spelling import Spec, validated


@dataclass(frozen=True, eq=False)
class BatchedTransform:
    """A transform that describes `batch_size` rows at a time, and so bounds its working memory."""

    function: Callable[[Array], Array]
    n_features: int
    batch_size: int

    def __call__(self, batch: SampleSet) -> Array:
        features = np.empty((len(batch.values), self.n_features), dtype=np.float32)
        for part in batches(len(features), self.batch_size):
            features[part] = self.function(batch.values[part]).reshape(-1, self.n_features)
        return features


class View(BaseModel):
    """A view with its options. The first line of a subclass's docstring is its help text."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    name: ClassVar[str]
    revision: ClassVar[int] = 1  # raise it when the view's features change
    learns: ClassVar[bool] = False  # `fit` reads the training samples
    stored: ClassVar[bool] = False  # costly, or needs the cube: computed once for a run
    keeps_zeros: ClassVar[bool] = False  # it takes sparse samples, and gives sparse features
    scale: ClassVar[str] = "auto"  # what `--scale auto` means for these features

    @classmethod
    def of(cls, spec: Spec) -> Self:
        return validated(cls, spec.options, f"view {spec}: ")

    @classmethod
    def restored(cls, spec: Spec, revision: int) -> "View":
        """Return the view with these stored options, in that revision if it is still kept."""
        return cls.of(spec)

    @property
    def radius(self) -> int:
        """How many pixels away in a scene a value can still change a pixel's features."""
        return 0

    def unsupported_reason(self, schema: Schema) -> str | None:
        """Why the view makes no sense for such samples, if it does not."""
        return None

    def n_features(self, schema: Schema) -> int | None:
        """None if only fitting can tell."""
        return schema.n_features

    def identity(self) -> dict[str, Any]:
        """All that decides the features. An option that is off is left out, so more can come."""
        options = self.model_dump(exclude_none=True)
        return {"name": self.name, "revision": self.revision, "options": options}

    def fit(self, training: Array, schema: Schema, random: np.random.RandomState) -> Transform:
        """A function from a batch to (n_samples, n_features) float32.

        It can be pickled and shared by threads, and a sample's features owe nothing to the rest
        of its batch. `training` is empty unless the view learns.
        """
        raise NotImplementedError


class Raw(View):
    """The samples as they are."""

    name: ClassVar[str] = "raw"
    keeps_zeros: ClassVar[bool] = True

    def fit(self, training: Array, schema: Schema, random: np.random.RandomState) -> Transform:
        return _as_read


def _as_read(batch: SampleSet) -> Array:
    """In their own type: float32 would round them."""
    return batch.values
