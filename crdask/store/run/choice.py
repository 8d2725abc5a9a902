"""What the reducer decided: its blends, and the model that it chose in each setting."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np

from crdask.combine.blend import Blend, Domain, Metric
from crdask.combine.choosing import best_of
from crdask.combine.familiarity import ScoreRanges
from crdask.data.schema import Schema
from crdask.files import Folder
from crdask.store.chunks import METADATA
from crdask.store.records import Stored, read_record, stored_as, write_record
from crdask.store.run.plan import SettingPlan
from crdask.store.run.store import STORE

ELSEWHERE = "choice.zarr"

# Why a method was chosen: no rival beat the default; one did; or no sample could validate.
Reason = Literal["default", "validation", "rule"]


class StoredRanges(Stored):
    """The fields of `ScoreRanges`, with a number for each candidate that has weight."""

    low: list[float]
    high: list[float]
    least_lead: list[float]

    @classmethod
    def of(cls, ranges: ScoreRanges) -> Self:
        return cls(**{name: values.tolist() for name, values in vars(ranges).items()})

    @property
    def ranges(self) -> ScoreRanges:
        return ScoreRanges(**{name: np.array(values) for name, values in self})


class StoredBlend(Stored):
    """The fields of a `Blend`. Those with a default are absent from records of release 0.2.0."""

    weights: list[float]
    intercepts: list[float] | None
    domain: Domain
    inverse_temperature: float | None = stored_as("sharpness")
    reliability: float = 1.0
    score_ranges: StoredRanges | None = None

    @classmethod
    def of(cls, blend: Blend) -> "StoredBlend":
        return StoredBlend(
            weights=blend.weights.tolist(),
            intercepts=None if blend.intercepts is None else blend.intercepts.tolist(),
            domain=blend.domain,
            inverse_temperature=blend.inverse_temperature,
            reliability=blend.reliability,
            score_ranges=StoredRanges.of(blend.ranges) if blend.ranges else None,
        )

    @property
    def blend(self) -> Blend:
        intercepts = None if self.intercepts is None else np.array(self.intercepts)
        ranges = self.score_ranges.ranges if self.score_ranges else None
        return Blend(
            np.array(self.weights),
            intercepts,
            self.domain,
            self.inverse_temperature,
            self.reliability,
            ranges,
        )


def blend_key(realizations: Sequence[int]) -> str:
    """Several realizations are fused."""
    return "+".join(map(str, realizations))


class SettingChoice(Stored):
    """One setting, with the candidates that were reduced.

    resample, realizations : the first finished split, whose weights predict, and its finished Φ.
    validation, best_phi : by method, its mean over splits and Φ, and the Φ that validates best.
    blends : by combiner, and then by `blend_key`.
    """

    setting_plan: SettingPlan = stored_as("cell")
    columns: dict[str, Any]
    resample: int
    realizations: tuple[int, ...]
    method: str
    reason: Reason
    validation: dict[str, float | None]
    best_phi: dict[str, int]
    blends: dict[str, dict[str, StoredBlend]]

    def blend(self, method: str, realizations: Sequence[int]) -> Blend | None:
        """None for a fusion that the reducer did not try."""
        spellings = [entry.spelling for entry in self.setting_plan.candidates]
        if method in spellings:
            return Blend.single(spellings.index(method), len(spellings))
        stored = self.blends[method].get(blend_key(realizations))
        return stored.blend if stored else None


def best_setting(setting_plans: Sequence[SettingPlan], validation: Sequence[float | None]) -> int:
    """The place of the setting that validates best in the easiest condition.

    A tie goes to the fewest measurements or, if nothing could be validated, to the most.
    """
    figures, easiest = (
        np.array(validation, dtype=float),
        min(setting_plan.hardness for setting_plan in setting_plans),
    )
    places = [
        place
        for place, setting_plan in enumerate(setting_plans)
        if setting_plan.hardness == easiest
    ]
    blind = bool(np.isnan(figures[places]).all())
    places.sort(key=lambda place: setting_plans[place].setting.dim or np.inf, reverse=blind)
    return best_of(figures, places)


class Choice(Stored):
    """It repeats what it needs of the plan, so a later sweep that is cut short leaves it true.

    run : where the scores are, if the outputs were written elsewhere.
    reading : the flags with which new data is read as the training data was.
    chosen : the place of `predict`'s default among the settings.
    """

    run: str | None
    metric: Metric
    sample_schema: Schema = stored_as("layout")
    reading: dict[str, Any]
    settings: list[SettingChoice]
    chosen: int

    @classmethod
    def load(cls, outputs: Folder) -> Self | None:
        record = read_record(outputs, _path(outputs))
        return None if record is None else cls.model_validate(record)

    def save(self, outputs: Folder) -> None:
        write_record(outputs, _path(outputs), self.model_dump(mode="json"))


def is_chosen(outputs: Folder) -> bool:
    return read_record(outputs, _path(outputs)) is not None


def lost_choice(outputs: Folder, summary: Mapping[str, Any] | None) -> str | None:
    """Return the key of the choice record if it is damaged, or missing though it was written.

    A run that was never reduced has no choice to lose, and nor has one of format 1, which is known
    by a `summary` that lists no choices.
    """
    if is_chosen(outputs):
        return None
    key = f"{_path(outputs)}/{METADATA}"
    return key if outputs.is_file(key) or "choices" in (summary or {}) else None


def _path(outputs: Folder) -> str:
    return f"{STORE}/choice" if STORE in outputs.children() else ELSEWHERE
