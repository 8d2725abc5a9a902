"""The base class of combiners, their cross-validation, and the simplest combiner."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from crdask.arrays import Bools, Ints
from crdask.combine.blend import Blend, ValidationScores, ValidationSubset
from crdask.methods.base import Approach


@dataclass(frozen=True)
class Member:
    """A candidate of the pool, as a combiner sees it.

    Attributes
    ----------
    spelling
        The candidate's method and options, as a user would write them.
    name
        The name of its method, which all candidates of one family share.
    approach
        Whether it is a subspace method, a collaborative one or another kind.
    blended
        Whether combiners may give it weight by default.
    view
        The view whose features it reads.
    is_default
        Whether its pool is the default one. The stack may then drop it to save time.
    """

    spelling: str
    name: str
    approach: Approach
    blended: bool = True
    view: str = "raw"
    is_default: bool = False


class Combiner(BaseModel):
    """A rule for weighting candidates.

    A subclass implements `blends`, and overrides `eligible` if it can use only some kinds of
    candidate.

    Attributes
    ----------
    weights
        Whether each draw of Φ has its `own` weights, or one `pooled` set is learned from all draws.
    view
        The one view whose candidates are used. By default, those of all views are.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    name: ClassVar[str]

    weights: Literal["own", "pooled"] = "own"
    view: str | None = None

    def chooses_from(self, members: Sequence[Member]) -> list[int]:
        """Return the indices of the `members` that may get weight, which may be none."""
        return [i for i in self.eligible(members) if self.view in (None, members[i].view)]

    def eligible(self, members: Sequence[Member]) -> list[int]:
        """Return the ascending indices of the `members` that this rule can use, in any view."""
        return [index for index, member in enumerate(members) if member.blended]

    def blends(
        self,
        validation_scores: ValidationScores,
        members: Sequence[Member],
        subsets: Sequence[ValidationSubset],
    ) -> Iterator[Blend]:
        """Learn one blend from each subset of the validation samples.

        Parameters
        ----------
        validation_scores
            The scores of the `members` alone, for samples of classes that training saw.
        members
            The candidates that `chooses_from` selected.
        subsets
            Sets of samples, none empty. They overlap, so the blends can share work.

        Yields
        ------
        Blend
            A blend of the `members` for each subset, in order.
        """
        raise NotImplementedError

    def learn(self, validation_scores: ValidationScores, members: Sequence[Member]) -> Blend:
        """Return a blend of all `members`, learned from all of their `validation_scores`.

        Members that this combiner may not use get no weight.
        """
        return next(self._learn_without([None], validation_scores, members))

    def cross_validate(
        self, validation_scores: ValidationScores, members: Sequence[Member]
    ) -> "CrossValidatedBlend":
        """Return the blend of `members` from all `validation_scores`, and one without each fold."""
        folds = np.unique(validation_scores.folds).tolist()
        blend, *fold_blends = self._learn_without([None, *folds], validation_scores, members)
        return CrossValidatedBlend(blend, dict(zip(folds, fold_blends, strict=True)))

    def _learn_without(
        self,
        folds: Sequence[int | None],
        validation_scores: ValidationScores,
        members: Sequence[Member],
    ) -> Iterator[Blend]:
        """Yield a blend of all members with each fold left out in turn; None leaves out nothing."""
        chosen = self.chooses_from(members)
        usable = validation_scores.of_known_classes().of_candidates(chosen)
        subsets = [usable.subset(usable.folds != fold) for fold in folds]
        nonempty = [subset for subset in subsets if len(subset.rows)]
        learned = self.blends(usable, [members[index] for index in chosen], nonempty)
        for subset in subsets:
            if len(subset.rows):
                blend = next(learned)
            else:  # with no sample to learn from, the weights are equal
                blend = Blend(np.full(len(chosen), 1 / len(chosen)))
            yield blend.among(np.array(chosen), len(members))


@dataclass(frozen=True, eq=False)
class CrossValidatedBlend:
    """A blend, with the blends that measure its validation accuracy without bias.

    Attributes
    ----------
    blend
        The blend learned from all validation samples.
    without
        For each validation fold, the blend learned without that fold.
    """

    blend: Blend
    without: dict[int, Blend]

    def held_out_predictions(self, validation_scores: ValidationScores) -> Ints:
        """Return a class for each sample of `validation_scores`, by the blend without its fold."""
        predictions = np.empty_like(validation_scores.labels)
        for fold in np.unique(validation_scores.folds).tolist():
            in_fold = validation_scores.folds == fold
            blend = self.without.get(fold, self.blend)
            predictions[in_fold] = blend.predict(validation_scores.scores[in_fold])
        return predictions


def best_single(mistakes: Bools, subset: ValidationSubset) -> Blend:
    """Return a blend of the one candidate that is most often right on a `subset`.

    `mistakes` is (n_candidates, n_samples). Of candidates that tie, the first is taken.
    """
    errors = mistakes.take(subset.rows, axis=1) @ subset.weights
    return Blend.single(int(errors.round(12).argmin()), len(errors))


class Tuned(Combiner):
    """The one candidate that does best in validation.

    Attributes
    ----------
    family
        The one method whose candidates are considered, such as `ridge`.
    """

    name: ClassVar[str] = "tuned"

    family: str | None = None

    def eligible(self, members: Sequence[Member]) -> list[int]:
        """Return the family's members, blended or not, if one is named. See `Combiner.eligible`."""
        if self.family is None:
            return super().eligible(members)
        return [index for index, member in enumerate(members) if member.name == self.family]

    def blends(
        self,
        validation_scores: ValidationScores,
        members: Sequence[Member],
        subsets: Sequence[ValidationSubset],
    ) -> Iterator[Blend]:
        """Yield the best single candidate on each subset. See `Combiner.blends`."""
        mistakes = validation_scores.mistakes()
        return (best_single(mistakes, subset) for subset in subsets)
