"""All of a model but its arrays: what it is, and what it was chosen from."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field

from crdask.arrays import Array
from crdask.combine.blend import Metric
from crdask.combine.group_rule import GroupRule
from crdask.data.class_types import ClassType, as_labels
from crdask.data.schema import Schema
from crdask.methods.registry import Candidate, MatrixSource, restored
from crdask.model.model import Model
from crdask.preprocessing.setting import Setting
from crdask.store.records import Stored, stored_as
from crdask.store.run.choice import StoredBlend
from crdask.store.stored_spec import StoredSpec
from crdask.views.registry import NamedView, restored_view

FORMAT = 3

# A model's views with their candidates, as code and not only as records.
RestoredViews = tuple[tuple[NamedView, tuple[Candidate, ...]], ...]


class ViewMetadata(Stored):
    """One of a model's views.

    Attributes
    ----------
    spelling, identity
        How the view is written, and all that decides its features.
    scale
        How its features are scaled.
    candidates
        Each candidate's identity, by its spelling. A saved model has only those with weight.
    """

    spelling: str
    identity: dict[str, Any]
    scale: str
    candidates: dict[str, dict[str, Any]]


class ModelMetadata(StoredBlend):
    """The content of `model.json`. The blend's weights run over each view's candidates in turn.

    Attributes
    ----------
    from_run
        Whether the model was made from a run, and not by an estimator or an update.
    is_relearned
        Whether its candidates and weights were then chosen again, for more rows than the run used.
    combiner
        The combiner that learned the weights, or `tuned` for a single candidate.
    realizations
        The numbers of the draws of Φ that the model uses. The scores of several are averaged.
    gap
        How many pixels apart the folds of a scene are kept, if they are.
    class_type
        The type of an estimator's labels, where their names alone would not tell it.
    sample_schema, reading
        What the training samples were, and the flags with which their file was read.
    spec
        What the model was chosen from. Model format 1 did not record it.
    group_rule
        How a group's samples make one answer. A model that did not record it has the default.
    late_samples, late_classes
        How many samples and classes were added after the views and the weights were learned.
    files
        The SHA-256 of each array's file.
    """

    format: int = FORMAT
    description: str
    from_run: bool = False
    is_relearned: bool = False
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
    spec: StoredSpec | None = stored_as("asked", default=None)
    group_rule: GroupRule = GroupRule()
    late_samples: int = 0
    late_classes: int = 0
    files: dict[str, str] = Field(default_factory=dict)

    @property
    def matrices(self) -> list[str]:
        """The names of the user's own matrices."""
        return self.spec.matrices if self.spec else []

    @property
    def is_export(self) -> bool:
        """Whether the model was exported from a run, and has not been updated since."""
        return self.from_run and not self.late_samples

    @property
    def typed_classes(self) -> Array:
        """The classes as an estimator gives them."""
        return as_labels(self.classes, self.class_type)

    def restore(self, matrices: MatrixSource, trusted: Iterable[str]) -> RestoredViews:
        """Return the views and candidates, with these `matrices` and only the `trusted` code."""
        views = []
        for view in self.views:
            named_view = restored_view(view.spelling, view.identity, trusted)
            candidates = tuple(
                restored(spelling, identity, matrices, trusted)
                for spelling, identity in view.candidates.items()
            )
            views.append((named_view, candidates))
        return tuple(views)


def fields_of(model: Model) -> dict[str, Any]:
    """Return the fields of `ModelMetadata` that say what a `model` has learned."""
    projections = model.views[0].projections
    views = [
        ViewMetadata(
            spelling=view_model.view.spelling,
            identity=view_model.view.view.identity(),
            scale=view_model.projections[0].setting.scale,
            candidates={each.spelling: each.method.identity() for each in view_model.candidates},
        )
        for view_model in model.views
    ]
    return dict(StoredBlend.of(model.blend)) | {
        "views": views,
        "setting": projections[0].setting,
        "realizations": tuple(projection.realization for projection in projections),
        "group_rule": model.group_rule,
        "gap": model.training.gap,
        "sample_schema": model.training.schema,
    }
