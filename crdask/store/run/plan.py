"""The plan: which blocks a sweep consists of. It is stored, and is all that the reducer needs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Literal

from pydantic import AliasChoices, Field

from crdask.arrays import batches
from crdask.combine.base import Member
from crdask.data.schema import Schema
from crdask.methods.base import Approach
from crdask.methods.registry import Candidate
from crdask.model.view_fitting import in_view
from crdask.preprocessing.sensor import Setting
from crdask.splitting.sample_index import Role
from crdask.splitting.splits import SplitRecipe
from crdask.store.chunks import ChunkedArray, unreadable
from crdask.store.records import Stored, digest, in_use, stored_as
from crdask.store.run.scenes import SceneArray
from crdask.store.run.scores import array_name, score_array
from crdask.store.run.store import RunStore
from crdask.views.registry import RAW

Scored = Literal["validation", "test"]
SCORED: tuple[Scored, ...] = ("validation", "test")
CONDITIONS = ("train_size", "noise", "bits", "holdout")


def matches(columns: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    """Whether a setting has these values, however they are typed."""
    return all(str(columns.get(key)).lower() == str(value).lower() for key, value in wanted.items())


def noise_order(noise: str) -> tuple[int, float]:
    """Noise grows along this order, in which unlike units stay apart."""
    return (1, -float(noise[:-2])) if noise.endswith("dB") else (0, float(noise))


class PlannedCandidate(Stored):
    """A candidate in a view, as the store knows it: by words, with no code."""

    spelling: str
    identity: dict[str, Any]
    approach: Approach = Field(validation_alias=AliasChoices("approach", "family"))
    blended: bool = True
    view: str = RAW.spelling

    @classmethod
    def of(cls, candidate: Candidate, view: str, blended: bool = True) -> "PlannedCandidate":
        return cls(
            spelling=in_view(candidate.spelling, view),
            identity=candidate.method.identity(),
            approach=candidate.method.approach,
            blended=blended,
            view=view,
        )

    @property
    def member(self) -> Member:
        return Member(self.spelling, self.identity["name"], self.approach, self.blended, self.view)


class SplitPlan(Stored):
    """One split recipe.

    counts : each role's number of samples, in each resample.
    holdouts : the number of refits that cross-fitting takes, in each resample.
    """

    key: str
    recipe: SplitRecipe
    counts: dict[str, tuple[int, ...]]
    holdouts: tuple[int, ...]
    block_rows: dict[Scored, int]
    cross_fitted: bool

    def blocks(self, role: Scored, resample: int) -> list[slice]:
        return list(batches(self.counts[role][resample], self.block_rows[role]))


class ViewPlan(Stored):
    """A view other than `raw`, in one setting.

    key : a hash of all that decides its features, apart from what it learns from a split.
    cubes : for a view with a window, each file's scene.
    """

    identity: dict[str, Any]
    key: str
    scale: str
    n_features: int
    cubes: dict[Role, SceneArray] = Field(default_factory=dict)


class SettingPlan(Stored):
    """One setting with its candidates, of every view.

    setting : its scale is that of `raw` or, without `raw`, of the first view.
    contexts : for each role, a hash of all but the candidate that decides the scores in `raw`.
    phi : the name under which the user's own Φ is stored.
    positions : for a scene, each file's pixels.
    shares_fit : whether cross-fitting learns the steps that read no label once for the split,
        rather than in each fold. That gives other validation scores, so it is in their key.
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

    @property
    def n_resamples(self) -> int:
        return len(self.split.counts["train"])

    @property
    def members(self) -> list[Member]:
        return [entry.member for entry in self.candidates]

    @property
    def hardness(self) -> tuple[Any, ...]:
        """Least for the condition with the largest size, least noise, most bits and `pixels`."""
        size, bits = self.split.counts["train"][0], self.setting.bits or float("inf")
        return (self.split.recipe.gap or 0, -size, noise_order(self.setting.noise or "0"), -bits)

    def by_view(self) -> dict[str, list[int]]:
        """Each view's places among the entries."""
        found: dict[str, list[int]] = {}
        for place, entry in enumerate(self.candidates):
            found.setdefault(entry.view, []).append(place)
        return found

    def setting_of(self, view: str) -> Setting:
        planned = self.views.get(view)
        return replace(self.setting, scale=planned.scale) if planned else self.setting

    def phi_name(self, view: str, n_features: int) -> str:
        width = f"_{n_features}" * (view in self.views)
        return f"{self.setting.projection}_{self.setting.dim}{width}"

    def columns(self, n_raw_features: int) -> dict[str, Any]:
        """The setting as the tables show it."""
        setting, holdout = self.setting, "pixels" if self.split.recipe.gap is None else "blocks"
        return {
            "projection": setting.projection,
            "dim": setting.dim or n_raw_features,
            "train_size": self.split.recipe.train or "all",
            "scale": setting.scale,
            "noise": setting.noise or "0",
            "bits": setting.bits or 0,
        } | ({"holdout": holdout} if self.positions else {})

    def array(self, store: RunStore, entry: PlannedCandidate, role: Scored) -> ChunkedArray:
        context = self.contexts[role]
        if entry.view != RAW.spelling:
            setting = asdict(self.setting_of(entry.view)) | {"refit": self.refit and role == "test"}
            view = self.views[entry.view].key
            context = digest([store.identity.fingerprint, self.split.key, in_use(setting), view])
        if self.shares_fit and self.split.cross_fitted and role == "validation":
            context = digest([context, "shares_fit"])
        name = array_name(context, entry.identity, role)
        return score_array(store, name, self.split.block_rows[role])

    def arrays(self, store: RunStore, role: Scored) -> list[ChunkedArray]:
        return [self.array(store, entry, role) for entry in self.candidates]

    def attributes(self, entry: PlannedCandidate, role: Scored) -> dict[str, Any]:
        """An array's key, in words."""
        planned = self.views.get(entry.view)
        return {
            "role": role,
            "candidate": entry.spelling,
            "method": entry.identity,
            "view": entry.view,
            "features": planned and planned.model_dump(mode="json"),
            "split": {"key": self.split.key, **asdict(self.split.recipe)},
            "cross_fitted": self.split.cross_fitted and role == "validation",
            "shares_fit": self.shares_fit and self.split.cross_fitted and role == "validation",
            "refit": self.refit and role == "test",
            "phi": self.phi,
            **asdict(self.setting_of(entry.view)),
        }

    def with_candidates(self, entries: Sequence[PlannedCandidate]) -> "SettingPlan":
        return self.model_copy(update={"candidates": tuple(entries)})


class Plan(Stored):
    """`job` holds the options that the sweep was given, and `schema` what its samples are."""

    name: str
    setting_plans: tuple[SettingPlan, ...] = stored_as("cells")
    job: dict[str, Any]
    sample_schema: Schema = stored_as("layout")
    notes: tuple[str, ...] = ()

    @classmethod
    def load(cls, store: RunStore) -> "Plan":
        record = store.read("plan")
        if record is None:
            raise unreadable(store.folder, "plan", "missing or damaged")
        return cls.model_validate(record)

    def save(self, store: RunStore) -> None:
        store.write("plan", self.model_dump(mode="json"))

    def scene_keys(self, store: RunStore) -> list[str]:
        arrays = [
            each for setting_plan in self.setting_plans for each in setting_plan.positions.values()
        ]
        arrays += [
            each for c in self.setting_plans for v in c.views.values() for each in v.cubes.values()
        ]
        return list(dict.fromkeys(key for each in arrays for key in each.keys(store)))
