"""What a combiner is, and how its own validation accuracy is measured."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from crdask.arrays import Bools, Ints
from crdask.combine.blend import Blend, ValidationScores, ValidationSubset, scattered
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

    def blends(
        self,
        validation_scores: ValidationScores,
        members: Sequence[Member],
        parts: Sequence[ValidationSubset],
    ) -> Iterator[Blend]:
        """Weigh the chosen members on each part. The parts overlap, and so can share work."""
        raise NotImplementedError

    def learn(self, validation_scores: ValidationScores, members: Sequence[Member]) -> Blend:
        """A blend over all `members`, in which those it may not use have no weight."""
        return next(self._learn_without([None], validation_scores, members))

    def cross_validate(
        self, validation_scores: ValidationScores, members: Sequence[Member]
    ) -> "CrossValidatedBlend":
        folds = np.unique(validation_scores.folds).tolist()
        whole, *others = self._learn_without([None, *folds], validation_scores, members)
        return CrossValidatedBlend(whole, dict(zip(folds, others, strict=True)))

    def _learn_without(
        self,
        folds: Sequence[int | None],
        validation_scores: ValidationScores,
        members: Sequence[Member],
    ) -> Iterator[Blend]:
        chosen = self.chooses_from(members)
        known = validation_scores.of_known_classes().of_candidates(chosen)
        parts = [known.part(known.folds != fold) for fold in folds]
        filled = [part for part in parts if len(part.rows)]
        found = self.blends(known, [members[index] for index in chosen], filled)
        for part in parts:
            blend = next(found) if len(part.rows) else Blend(np.full(len(chosen), 1 / len(chosen)))
            yield replace(blend, weights=scattered(blend.weights, chosen, len(members)))


@dataclass(frozen=True, eq=False)
class CrossValidatedBlend:
    """A blend, and for each validation fold the blend learned without it."""

    blend: Blend
    without: dict[int, Blend]

    def held_out_predictions(self, validation_scores: ValidationScores) -> Ints:
        predictions = np.empty_like(validation_scores.labels)
        for fold in np.unique(validation_scores.folds).tolist():
            rows = validation_scores.folds == fold
            predictions[rows] = self.without.get(fold, self.blend).predict(
                validation_scores.scores[rows]
            )
        return predictions


def best_single(mistakes: Bools, part: ValidationSubset) -> Blend:
    """All weight on the candidate that is most often right; the first of any that tie."""
    errors = mistakes.take(part.rows, axis=1) @ part.weights
    return Blend.single(int(errors.round(12).argmin()), len(errors))


class Tuned(Combiner):
    """The one candidate that does best on validation, of one `family` if that is given."""

    name: ClassVar[str] = "tuned"

    family: str | None = None

    def suited(self, members: Sequence[Member]) -> list[int]:
        if self.family is None:
            return super().suited(members)
        return [index for index, member in enumerate(members) if member.name == self.family]

    def blends(
        self,
        validation_scores: ValidationScores,
        members: Sequence[Member],
        parts: Sequence[ValidationSubset],
    ) -> Iterator[Blend]:
        mistakes = validation_scores.mistakes()
        return (best_single(mistakes, part) for part in parts)
