"""What a combiner is, and how its own validation accuracy is measured."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from crdask.arrays import Ints
from crdask.combine.blend import Blend, Evidence
from crdask.methods.base import Approach


@dataclass(frozen=True)
class Member:
    """What a combiner knows of a candidate."""

    spelling: str
    name: str
    approach: Approach
    blended: bool = True
    view: str = "raw"


class Combiner(BaseModel):
    """A rule for weighting candidates, those of one `view` or of all.

    `weights=pooled` learns once from every realization.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    name: ClassVar[str]

    weights: Literal["own", "pooled"] = "own"
    view: str | None = None

    def chooses_from(self, members: Sequence[Member]) -> list[int]:
        """The members it may weight; none if it cannot work with these."""
        return [index for index in self.suited(members) if self.view in (None, members[index].view)]

    def suited(self, members: Sequence[Member]) -> list[int]:
        return [index for index, member in enumerate(members) if member.blended]

    def blend(self, evidence: Evidence, members: Sequence[Member], near: Blend | None) -> Blend:
        """Weigh the chosen members. `near` was learned on much the same samples."""
        raise NotImplementedError

    def learn(
        self, evidence: Evidence, members: Sequence[Member], near: Blend | None = None
    ) -> Blend:
        """A blend over all `members`, in which those it may not use have no weight."""
        chosen = self.chooses_from(members)
        weights = np.zeros(len(members))
        known = evidence.of_known_classes()
        if not len(known.labels):
            weights[chosen] = 1 / len(chosen)
            return Blend(weights)
        if len(chosen) < len(members):
            known = replace(known, scores=known.scores.take(chosen, axis=1))
            near = near and Blend(near.weights[chosen], near.intercepts, sharpness=near.sharpness)
        found = self.blend(known, [members[index] for index in chosen], near)
        weights[chosen] = found.weights
        return Blend(weights, found.intercepts, found.domain, found.sharpness)

    def cross_validate(self, evidence: Evidence, members: Sequence[Member]) -> "Learned":
        whole = self.learn(evidence, members)
        without = {
            fold: self.learn(evidence.where(evidence.folds != fold), members, whole)
            for fold in np.unique(evidence.folds).tolist()
        }
        return Learned(whole, without)


@dataclass(frozen=True, eq=False)
class Learned:
    """A blend, and for each validation fold the blend learned without it."""

    blend: Blend
    without: dict[int, Blend]

    def held_out_predictions(self, evidence: Evidence) -> Ints:
        predictions = np.empty_like(evidence.labels)
        for fold in np.unique(evidence.folds).tolist():
            rows = evidence.folds == fold
            predictions[rows] = self.without.get(fold, self.blend).predict(evidence.scores[rows])
        return predictions


def best_single(evidence: Evidence) -> Blend:
    """All weight on the candidate that is most often right; the first of any that tie."""
    errors = evidence.mistakes() @ evidence.weights
    return Blend.single(int(errors.round(12).argmin()), len(errors))


class Tuned(Combiner):
    """The one candidate that does best on validation, of one `family` if that is given."""

    name: ClassVar[str] = "tuned"

    family: str | None = None

    def suited(self, members: Sequence[Member]) -> list[int]:
        if self.family is None:
            return super().suited(members)
        return [index for index, member in enumerate(members) if member.name == self.family]

    def blend(self, evidence: Evidence, members: Sequence[Member], near: Blend | None) -> Blend:
        return best_single(evidence)
