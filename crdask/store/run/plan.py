"""The plan: which blocks a sweep consists of. It is stored, and is all that the reducer needs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Literal

from pydantic import Field

from crdask.arrays import batches
from crdask.combine.base import Member
from crdask.data.schema import Schema
from crdask.methods.base import Approach
from crdask.methods.registry import Candidate
from crdask.model.validation_damage import MAX_COPIES, copied_samples
from crdask.model.view_fitting import in_view
from crdask.preprocessing import damage
from crdask.preprocessing.setting import Setting
from crdask.splitting.recipe import SplitRecipe
from crdask.splitting.sample_index import Role
from crdask.store import migrations
from crdask.store.chunks import ChunkedArray, unreadable
from crdask.store.records import Stored, digest, in_use, stored_as
from crdask.store.run.scenes import SceneArray
from crdask.store.run.scores import array_name, score_array
from crdask.store.run.store import RunStore
from crdask.store.stored_spec import StoredSpec
from crdask.views.registry import RAW

# The roles that are scored. Only some settings have "damaged" copies of validation samples.
Scored = Literal["validation", "test", "damaged"]
SCORED: tuple[Scored, ...] = ("validation", "test")
# The columns of a setting that make the task harder or easier, and so are never chosen among.
CONDITIONS = ("train_size", "noise", "bits", "occlude", "corrupt", "holdout")


def matches(columns: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    """Return whether a setting's `columns` have the `wanted` values, in any type or case."""
    return all(_comparable(columns.get(key)) == _comparable(value) for key, value in wanted.items())


def _comparable(value: object) -> float | str:
    try:
        return float(str(value))
    except ValueError:
        return str(value).lower()


def noise_order(noise: str) -> tuple[int, float]:
    """Return a key that sorts levels of `noise` from least to most: deviations, and then SNRs."""
    return (1, -float(noise[:-2])) if noise.endswith("dB") else (0, float(noise))


class PlannedCandidate(Stored):
    """A candidate in a view, described so that it can be read without importing its code.

    Attributes
    ----------
    spelling
        Its name in the tables, which includes any view other than `raw`.
    identity, approach
        Its method's name, revision and options, and how that method classifies.
    blended
        False for a baseline, which is shown but is kept out of the blend.
    view
        The spelling of its view.
    """

    spelling: str
    identity: dict[str, Any]
    approach: Approach
    blended: bool = True
    view: str = RAW.spelling

    @classmethod
    def of(cls, candidate: Candidate, view: str, blended: bool = True) -> "PlannedCandidate":
        """Return the record of a candidate.

        Parameters
        ----------
        candidate, view
            The candidate, and the spelling of the view that it sees.
        blended
            False for a baseline.
        """
        return cls(
            spelling=in_view(candidate.spelling, view),
            identity=candidate.method.identity(),
            approach=candidate.method.approach,
            blended=blended,
            view=view,
        )

    @property
    def method(self) -> str:
        """Its spelling without the view."""
        return self.spelling.removesuffix(in_view("", self.view))

    @property
    def member(self) -> Member:
        """The candidate as combiners know it."""
        return Member(self.spelling, self.identity["name"], self.approach, self.blended, self.view)


class SplitPlan(Stored):
    """One split recipe, and the sizes of its draws.

    Attributes
    ----------
    key, recipe
        The name under which the draws are stored, and what they are drawn from.
    counts
        Each role's number of samples, in each resample.
    holdouts
        The number of folds that cross-fitting holds out, in each resample.
    block_rows
        The number of samples in a block, by role.
    cross_fitted
        Whether the validation samples are training samples, scored while their fold is held out.
    """

    key: str
    recipe: SplitRecipe
    counts: dict[str, tuple[int, ...]]
    holdouts: tuple[int, ...]
    block_rows: dict[Scored, int]
    cross_fitted: bool

    def blocks(self, role: Scored, resample: int) -> list[slice]:
        """Return each block's part of the samples that have this `role` in one `resample`."""
        return list(batches(self.count(role, resample), self.block_size(role)))

    def count(self, role: Scored, resample: int) -> int:
        """Return the number of samples that have this `role` in one `resample`."""
        if role == "damaged":
            return len(copied_samples(self.counts["validation"][resample]))
        return self.counts[role][resample]

    def block_size(self, role: Scored) -> int:
        """Return the number of samples in a block of this `role`."""
        return MAX_COPIES if role == "damaged" else self.block_rows[role]


class ViewPlan(Stored):
    """A view other than `raw`, in one setting.

    Attributes
    ----------
    identity
        The view's name, revision and options.
    key
        A hash of all that decides its features, apart from what it learns from a split.
    scale, n_features
        How its features are scaled, and how many there are.
    cubes
        For a view with a window, each file's scene.
    """

    identity: dict[str, Any]
    key: str
    scale: str
    n_features: int
    cubes: dict[Role, SceneArray] = Field(default_factory=dict)


class SettingPlan(Stored):
    """One setting with its candidates, of every view.

    Attributes
    ----------
    split
        How the samples are divided.
    setting
        How they are measured. Its scale is that of `raw` or, without `raw`, of the first view.
    n_realizations
        The number of draws of Φ.
    candidates
        The candidates of all views, in the order of the scores' candidate axis.
    contexts
        For each role, a hash of all but the candidate that decides the scores in `raw`.
    phi
        The name under which the user's own Φ is stored.
    refit
        Whether the test samples are scored on the training and validation samples together.
    measured
        Whether the test file holds measurements under that Φ.
    views
        The views other than `raw`, by spelling.
    positions
        For a scene, the (line, column) of each file's pixels.
    shares_fit
        Whether cross-fitting learns the steps that read no label once for the split, rather than
        in each fold. That gives other validation scores, so it is in their key.
    has_copies
        Whether damaged copies of some validation samples are scored too.
    shows_damage
        Whether the tables have the columns `occlude` and `corrupt`, since the sweep varies damage.
    is_default_pool
        Whether the candidates include the default pool, whose stack is pruned.
    """

    split: SplitPlan
    setting: Setting
    n_realizations: int
    candidates: tuple[PlannedCandidate, ...] = stored_as("entries")
    contexts: dict[Scored, str]
    phi: str | None = None
    refit: bool = False
    measured: bool = False
    views: dict[str, ViewPlan] = Field(default_factory=dict)
    positions: dict[Role, SceneArray] = stored_as("places", default_factory=dict)
    shares_fit: bool = False
    has_copies: bool = False
    shows_damage: bool = False
    is_default_pool: bool = False

    @property
    def roles(self) -> tuple[Scored, ...]:
        """The roles whose samples are scored."""
        return (*SCORED, "damaged") if self.has_copies else SCORED

    @property
    def n_resamples(self) -> int:
        """The number of draws of the split."""
        return len(self.split.counts["train"])

    @property
    def members(self) -> list[Member]:
        """The candidates as combiners know them."""
        return [replace(each.member, is_default=self.is_default_pool) for each in self.candidates]

    @property
    def hardness(self) -> tuple[Any, ...]:
        """A key that sorts conditions from the easiest to the hardest.

        The easiest tests on scattered pixels, and has the most training samples, the least damage,
        the least noise and the most bits.
        """
        gap = self.split.recipe.gap or 0
        n_training = self.split.counts["train"][0]
        bits = self.setting.bits or float("inf")
        levels = self.setting.occlude or 0, self.setting.corrupt or 0
        return (gap, -n_training, *levels, noise_order(self.setting.noise or "0"), -bits)

    def by_view(self) -> dict[str, list[int]]:
        """Return the indices of each view's candidates, by the view's spelling."""
        indices: dict[str, list[int]] = {}
        for index, candidate in enumerate(self.candidates):
            indices.setdefault(candidate.view, []).append(index)
        return indices

    def setting_of(self, view: str) -> Setting:
        """Return the setting with the scale of `view`."""
        view_plan = self.views.get(view)
        return replace(self.setting, scale=view_plan.scale) if view_plan else self.setting

    def view_identity(self, view: str) -> dict[str, Any]:
        """Return the name, revision and options of `view`."""
        return self.views[view].identity if view in self.views else RAW.view.identity()

    def phi_name(self, view: str, n_features: int) -> str:
        """Return the name for the hashes of the random Φ of a `view` that has `n_features`."""
        name = f"{self.setting.projection}_{self.setting.dim}"
        return f"{name}_{n_features}" if view in self.views else name

    def columns(self, n_raw_features: int) -> dict[str, Any]:
        """Return the setting as the tables show it. With no projection, dim is `n_raw_features`."""
        setting = self.setting
        columns = {
            "projection": setting.projection,
            "dim": setting.dim or n_raw_features,
            "train_size": self.split.recipe.train or "all",
            "scale": setting.scale,
            "noise": setting.noise or "0",
            "bits": setting.bits or 0,
        }
        if self.shows_damage:
            columns |= {"occlude": setting.occlude or 0.0, "corrupt": setting.corrupt or 0.0}
        if self.positions:
            columns["holdout"] = "pixels" if self.split.recipe.gap is None else "blocks"
        return columns

    def array(self, store: RunStore, candidate: PlannedCandidate, role: Scored) -> ChunkedArray:
        """Return the array of one candidate's scores, which need not have been written yet.

        Parameters
        ----------
        store
            The run's store.
        candidate
            A candidate in `raw` or in one of `views`, though perhaps of an earlier sweep.
        role
            The role of the samples that are scored.
        """
        context = self.contexts["test" if role == "test" else "validation"]
        if candidate.view != RAW.spelling:
            setting = asdict(self.setting_of(candidate.view)) | {"refit": self._is_refitted(role)}
            view_key = self.views[candidate.view].key
            fingerprint = store.identity.fingerprint
            context = digest([fingerprint, self.split.key, in_use(setting), view_key])
        if self.shares_fit and self._is_cross_fitted(role):
            context = digest([context, "shares_fit"])
        if role == "damaged" or self.setting.damages:
            context = digest([context, "damage", damage.REVISION])
        name = array_name(context, candidate.identity, role)
        return score_array(store, name, self.split.block_size(role))

    def arrays(self, store: RunStore, role: Scored) -> list[ChunkedArray]:
        """Return each candidate's array in `store`, for the samples with this `role`."""
        return [self.array(store, candidate, role) for candidate in self.candidates]

    def attributes(self, candidate: PlannedCandidate, role: Scored) -> dict[str, Any]:
        """Return the attributes of the array of `candidate` and `role`: its key, spelt out."""
        view_plan = self.views.get(candidate.view)
        return {
            "role": role,
            "candidate": candidate.spelling,
            "method": candidate.identity,
            "view": candidate.view,
            "features": view_plan.model_dump(mode="json") if view_plan else None,
            "split": {"key": self.split.key, **asdict(self.split.recipe)},
            "cross_fitted": self._is_cross_fitted(role),
            "shares_fit": self.shares_fit and self._is_cross_fitted(role),
            "refit": self._is_refitted(role),
            "phi": self.phi,
            **asdict(self.setting_of(candidate.view)),
        }

    def with_candidates(self, candidates: Sequence[PlannedCandidate]) -> "SettingPlan":
        """Return the same setting with other `candidates`."""
        return self.model_copy(update={"candidates": tuple(candidates)})

    def _is_cross_fitted(self, role: Scored) -> bool:
        return self.split.cross_fitted and role != "test"

    def _is_refitted(self, role: Scored) -> bool:
        return self.refit and role == "test"


class Plan(Stored):
    """All that the last sweep of a run set out to compute.

    Attributes
    ----------
    name
        The name of the data set.
    setting_plans
        Each setting, with its split and its candidates.
    job, spec
        The options that the sweep was given, and the model that they ask for.
    sample_schema
        What its samples are.
    notes
        What the planner had to tell the user, which the reducer repeats.
    """

    name: str
    setting_plans: tuple[SettingPlan, ...] = stored_as("cells")
    job: dict[str, Any]
    spec: StoredSpec
    sample_schema: Schema = stored_as("layout")
    notes: tuple[str, ...] = ()

    @classmethod
    def load(cls, store: RunStore) -> "Plan":
        """Return the plan in `store`, of any format, or raise `Unreadable`."""
        record = store.read("plan")
        if record is None:
            raise unreadable(store.folder, "plan", "missing or damaged")
        return cls.from_record(record)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Plan":
        """Return the plan that `record` holds, from a store or a summary of any format."""
        return cls.model_validate(migrations.upgrade_plan(record))

    def save(self, store: RunStore) -> None:
        """Write the plan into `store`, in the place of any earlier one."""
        store.write("plan", self.model_dump(mode="json"))

    def scene_keys(self, store: RunStore) -> list[str]:
        """Return the key in `store` of every page of the plan's positions and cubes, once each."""
        arrays: list[SceneArray] = []
        for setting_plan in self.setting_plans:
            arrays += setting_plan.positions.values()
        for setting_plan in self.setting_plans:
            for view_plan in setting_plan.views.values():
                arrays += view_plan.cubes.values()
        return list(dict.fromkeys(key for array in arrays for key in array.open(store).page_keys()))
