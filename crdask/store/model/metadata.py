"""A model in words: what it is, and what it was chosen from."""

from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import Field

from crdask.arrays import Array
from crdask.combine.blend import Metric
from crdask.data.class_types import ClassType, as_labels
from crdask.data.schema import Schema
from crdask.methods.registry import Candidate, MatrixSource, restored
from crdask.model.model import Model
from crdask.preprocessing.sensor import Setting
from crdask.store.records import Stored, stored_as
from crdask.store.run.choice import StoredBlend
from crdask.views.registry import RAW, NamedView, restored_view

FORMAT = 3

Restored = tuple[tuple[NamedView, tuple[Candidate, ...]], ...]
PoolName = Literal["default", "subspaces"]


class StoredView(Stored):
    spelling: str
    identity: dict[str, Any]

    @classmethod
    def of(cls, view: NamedView) -> Self:
        return cls(spelling=view.spelling, identity=view.view.identity())


class StoredCandidate(Stored):
    """With no `view`, it is for every view."""

    spelling: str
    identity: dict[str, Any]
    view: StoredView | None


class StoredSpec(Stored):
    """What a model was chosen from. None of it was learned, so an update can start from here.

    views : with None for `auto`.
    pool : the candidates that are made to suit the samples, beside those that are named.
    settings : with `auto` scales unsettled, and no `dim` for all of Fisher's directions.
    matrices, phi : the names of the user's own matrices, and of the Φ among them.
    reading : the flags that found the labels and the groups in the training file.
    """

    combiner: str
    views: list[StoredView | None]
    pool: PoolName | None
    candidates: list[StoredCandidate]
    settings: list[Setting]
    realizations: tuple[int, ...] = (0,)
    matrices: list[str] = Field(default_factory=list)
    phi: str | None = None
    reading: dict[str, Any] = Field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        """Of its views and its methods, which for a user's own are `package.module:Class`."""
        parts = [*self.views, *self.candidates, *(each.view for each in self.candidates)]
        return tuple(each.identity["name"] for each in parts if each)


class ViewMetadata(Stored):
    """`candidates` holds each one's identity by its spelling; in a file, only those with weight."""

    spelling: str
    identity: dict[str, Any]
    scale: str
    candidates: dict[str, dict[str, Any]]


class ModelMetadata(StoredBlend):
    """All of a model but its arrays. Its weights run over each view's candidates in turn.

    combiner : the one that learned the weights; `tuned` for a single candidate.
    realizations : the Φ that it uses, which are fused if there are several.
    gap : how far apart the folds of a scene are kept, if they are.
    class_type : that of an estimator's labels, where their names alone would not tell it.
    schema, reading : what the training samples were, and how their file was read.
    asked : None in an export from before models could be updated.
    late_samples, late_classes : how many were added after the views and the weights were learned.
    files : the SHA-256 of each array's file.
    """

    format: int = FORMAT
    description: str
    combiner: str
    metric: Metric
    seed: int
    setting: Setting
    realizations: tuple[int, ...]
    gap: int | None = None
    views: list[ViewMetadata]
    classes: list[str]
    class_type: ClassType = None
    sample_schema: Schema = stored_as("layout")
    reading: dict[str, Any]
    asked: StoredSpec | None = None
    late_samples: int = 0
    late_classes: int = 0
    files: dict[str, str] = Field(default_factory=dict)

    @property
    def matrices(self) -> list[str]:
        return self.asked.matrices if self.asked else []

    @property
    def is_export(self) -> bool:
        """Whether the model is a run's as it was exported. Only a run's model is "refitted"."""
        return ", refitted on " in self.description and not self.late_samples

    @property
    def typed_classes(self) -> Array:
        """The classes as an estimator gives them."""
        return as_labels(self.classes, self.class_type)

    def restore(self, matrices: MatrixSource, trusted: Iterable[str]) -> Restored:
        """The views with their candidates, importing only the code that is `trusted`."""
        return tuple(
            (
                restored_view(view.spelling, view.identity, trusted),
                tuple(restored(*item, matrices, trusted) for item in view.candidates.items()),
            )
            for view in self.views
        )


def fields_of(model: Model) -> dict[str, Any]:
    """The fields of a card that say what a model has learned."""
    recipes = model.views[0].recipes
    views = [
        ViewMetadata(
            **dict(StoredView.of(each.view)),
            scale=each.recipes[0].setting.scale,
            candidates={c.spelling: c.method.identity() for c in each.candidates},
        )
        for each in model.views
    ]
    return dict(StoredBlend.of(model.blend)) | {
        "views": views,
        "setting": recipes[0].setting,
        "realizations": tuple(recipe.realization for recipe in recipes),
        "gap": model.known.gap,
        "sample_schema": model.known.schema,
    }


def features_in_words(setting: Setting, realizations: tuple[int, ...], views: list[str]) -> str:
    count = len(realizations)
    features = f"{setting.dim} {setting.projection} measurements" if setting.dim else "all features"
    if count > 1:
        features = f"{count} Φ fused, each of {features}, {count * (setting.dim or 0)} in all"
    elif setting.random:
        features += f" (realization {realizations[0]})"
    if views == [RAW.spelling]:
        return f"{features}, scale {setting.scale}"
    return f"{features} of {' + '.join(views)}"


def from_format_1(metadata: dict[str, Any]) -> dict[str, Any]:
    """Its description starts with its method. It recorded no metric, seed or realization."""
    method, candidates = metadata["description"].partition(", ")[0], metadata["candidates"]
    raw = {"spelling": RAW.spelling, "identity": RAW.view.identity(), "candidates": candidates}
    return metadata | {
        "combiner": "tuned" if method in candidates else method,
        "metric": "accuracy",
        "seed": 0,
        "realizations": list(range(metadata["n_fused"])),
        "views": [raw | {"scale": metadata["setting"]["scale"]}],
    }
