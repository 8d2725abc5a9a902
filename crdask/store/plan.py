"""The plan: which blocks a sweep consists of. It is stored, and is all that the reducer needs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from crdask.arrays import Floats, Ints, batches
from crdask.combine.base import Member
from crdask.layout import Layout
from crdask.methods.base import Approach
from crdask.methods.registry import Candidate
from crdask.model.sensor import Setting
from crdask.model.splits import Split, SplitRecipe
from crdask.store.chunks import ChunkedArray, unreadable
from crdask.store.run import RunStore
from crdask.store.scores import array_name, score_array

Scored = Literal["validation", "test"]
SCORED: tuple[Scored, ...] = ("validation", "test")
SETTING_COLUMNS = ("projection", "dim", "train_size", "scale", "noise", "bits")


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True)


class Entry(Stored):
    """A candidate as the store knows it: by words, with no code."""

    spelling: str
    identity: dict[str, Any]
    approach: Approach = Field(validation_alias=AliasChoices("approach", "family"))
    blended: bool = True

    @classmethod
    def of(cls, candidate: Candidate, blended: bool = True) -> "Entry":
        method = candidate.method
        return cls(
            spelling=candidate.spelling,
            identity=method.identity(),
            approach=method.approach,
            blended=blended,
        )

    @property
    def member(self) -> Member:
        return Member(self.spelling, self.identity["name"], self.approach, self.blended)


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


class Cell(Stored):
    """One setting with its candidates.

    contexts : for each role, a hash of all but the candidate that decides its scores.
    phi : the name under which the user's own Φ is stored.
    """

    split: SplitPlan
    setting: Setting
    n_realizations: int
    entries: tuple[Entry, ...]
    contexts: dict[Scored, str]
    phi: str | None = None
    refit: bool = False
    measured: bool = False

    @property
    def n_resamples(self) -> int:
        return len(self.split.counts["train"])

    @property
    def members(self) -> list[Member]:
        return [entry.member for entry in self.entries]

    @property
    def phi_name(self) -> str:
        return f"{self.setting.projection}_{self.setting.dim}"

    def columns(self, n_raw_features: int) -> dict[str, Any]:
        """The setting as the tables show it."""
        setting = self.setting
        return {
            "projection": setting.projection,
            "dim": setting.dim or n_raw_features,
            "train_size": self.split.recipe.train or "all",
            "scale": setting.scale,
            "noise": setting.noise or "0",
            "bits": setting.bits or 0,
        }

    def array(self, store: RunStore, entry: Entry, role: Scored) -> ChunkedArray:
        name = array_name(self.contexts[role], entry.identity, role)
        return score_array(store, name, self.split.block_rows[role])

    def arrays(self, store: RunStore, role: Scored) -> list[ChunkedArray]:
        return [self.array(store, entry, role) for entry in self.entries]

    def attributes(self, entry: Entry, role: Scored) -> dict[str, Any]:
        """An array's key, in words."""
        return {
            "role": role,
            "candidate": entry.spelling,
            "method": entry.identity,
            "split": {"key": self.split.key, **asdict(self.split.recipe)},
            "cross_fitted": self.split.cross_fitted and role == "validation",
            "refit": self.refit and role == "test",
            "phi": self.phi,
            **asdict(self.setting),
        }

    def with_entries(self, entries: Sequence[Entry]) -> "Cell":
        return self.model_copy(update={"entries": tuple(entries)})


class Plan(Stored):
    """`job` holds the options that the sweep was given, and `layout` what its features are."""

    name: str
    cells: tuple[Cell, ...]
    job: dict[str, Any]
    layout: Layout
    notes: tuple[str, ...] = ()

    @classmethod
    def load(cls, store: RunStore) -> "Plan":
        record = store.read("plan")
        if record is None:
            raise unreadable(store.folder, "plan", "missing or damaged")
        return cls.model_validate(record)

    def save(self, store: RunStore) -> None:
        store.write("plan", self.model_dump(mode="json"))


@dataclass(frozen=True)
class Draw:
    """One setting on one split, as the store holds it."""

    store: RunStore
    cell: Cell
    resample: int

    def split(self) -> Split:
        return self.store.split(self.cell.split.key, self.resample)

    def blocks(self, role: Scored) -> list[slice]:
        return self.cell.split.blocks(role, self.resample)

    @cached_property
    def arrays(self) -> dict[Scored, list[ChunkedArray]]:
        return {role: self.cell.arrays(self.store, role) for role in SCORED}

    def read(self, role: Scored, realization: int, block: int) -> Floats:
        """One block of every candidate: (n_samples, n_candidates, n_classes)."""
        rows = self.blocks(role)[block]
        index = (self.resample, realization, block, 0)
        chunks = [array.read(index)[0, 0, : rows.stop - rows.start] for array in self.arrays[role]]
        return np.stack(chunks, axis=1)

    def read_rows(self, role: Scored, realization: int, places: Ints) -> Floats:
        """The scores of the role's samples at these ascending places."""
        shape = (len(places), len(self.cell.entries), self.store.identity.n_classes)
        scores = np.empty(shape, dtype=np.float32)
        blocks, lines = np.divmod(places, self.cell.split.block_rows[role])
        for block in np.unique(blocks).tolist():
            scores[blocks == block] = self.read(role, realization, block)[lines[blocks == block]]
        return scores
