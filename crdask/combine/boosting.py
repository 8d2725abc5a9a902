"""CRBoosting in the residual domain, and AdaBoost in the decision domain.

As printed, Algorithm 1 can pick a candidate whose step is clipped to zero, which ends the loop
early. Here only a candidate with ε < 0 is picked, and the best single candidate is taken if there
is none. A candidate's weight is the sum of its steps.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from crdask.arrays import Floats, Ints
from crdask.combine.base import Combiner, Member, best_single
from crdask.combine.blend import Blend, ValidationScores, ValidationSubset, in_domain


@dataclass(frozen=True, eq=False)
class Rounds:
    """The history of one run of CRBoosting.

    Attributes
    ----------
    picks, steps : (n_rounds,)
        The candidate that each round picked, and the weight that the round added to it.
    bounds : (n_rounds,)
        The bound ∏Zₜ on the error after each round, from Theorem 4.1 of the paper.
    """

    picks: Ints
    steps: Floats
    bounds: Floats

    def weights(self, n_candidates: int, after: int | None = None) -> Floats:
        """Return the weights of the `n_candidates`, `after` so many rounds or else after all."""
        sums = np.bincount(self.picks[:after], self.steps[:after], n_candidates)
        return np.asarray(sums / sums.sum())


class CRBoost(Combiner):
    """CRBoosting, which is Chi and Porikli's Algorithm 1.

    Attributes
    ----------
    rounds
        The most rounds of boosting.
    domain
        With `shares`, each sample's `scores` are first divided by their sum.
    """

    name: ClassVar[str] = "crboost"
    taylor: ClassVar[bool] = False

    rounds: int = Field(200, ge=1, le=100_000)
    domain: Literal["scores", "shares"] = "scores"

    def run(self, validation_scores: ValidationScores) -> Rounds:
        """Boost on every sample and candidate of `validation_scores`, and return the rounds."""
        return self._boost(self._margins(validation_scores), validation_scores.weights)

    def _margins(self, validation_scores: ValidationScores) -> Floats:
        from crdask.solvers.blends import margins

        scores = np.ascontiguousarray(in_domain(validation_scores.scores, self.domain))
        return margins(scores, validation_scores.labels.astype(np.int64))

    def _boost(self, margins: Floats, sample_weights: Floats) -> Rounds:
        from crdask.solvers.blends import boost

        picks, steps, log_z = boost(margins, sample_weights, self.rounds, self.taylor)
        with np.errstate(over="ignore"):
            return Rounds(picks, steps, np.exp(np.cumsum(log_z)))

    def blends(
        self,
        validation_scores: ValidationScores,
        members: Sequence[Member],
        subsets: Sequence[ValidationSubset],
    ) -> Iterator[Blend]:
        """Yield boosted weights, or the best candidate if no round helps. See `Combiner.blends`."""
        margins = self._margins(validation_scores)
        for subset in subsets:
            rounds = self._boost(margins.take(subset.rows, axis=1), subset.weights)
            if len(rounds.picks):
                yield Blend(rounds.weights(len(members)), domain=self.domain)
            else:
                yield best_single(validation_scores.mistakes(), subset)

    def progress(
        self, validation_scores: ValidationScores, members: Sequence[Member]
    ) -> list[tuple[int, float, float]]:
        """Return the learning curve of boosting the `members` on their `validation_scores`.

        Each point is a round, the validation error after it, and the bound on that error. There
        are about twenty points, closer together at first.
        """
        chosen = self.chooses_from(members)
        usable = validation_scores.of_known_classes()
        if not len(usable.labels):
            return []
        usable = usable.of_candidates(chosen)
        rounds = self.run(usable)
        if not len(rounds.picks):
            return []
        checkpoints = np.geomspace(1, len(rounds.picks), 24).round()
        curve = []
        for n_rounds in sorted(set(map(int, checkpoints))):
            blend = Blend(rounds.weights(len(chosen), n_rounds), domain=self.domain)
            error = float(usable.weights @ (blend.predict(usable.scores) != usable.labels))
            curve.append((n_rounds, error, float(rounds.bounds[n_rounds - 1])))
        return curve


class CRBoostT(CRBoost):
    """CRBoosting-T, whose steps come from a Taylor expansion (Chi and Porikli's equation 35)."""

    name: ClassVar[str] = "crboost-t"
    taylor: ClassVar[bool] = True


class AdaBoost(Combiner):
    """AdaBoost (SAMME) on the candidates' decisions, which is Chi and Porikli's baseline.

    Attributes
    ----------
    rounds
        The most rounds of boosting.
    """

    name: ClassVar[str] = "adaboost"

    rounds: int = Field(200, ge=1, le=100_000)

    def blends(
        self,
        validation_scores: ValidationScores,
        members: Sequence[Member],
        subsets: Sequence[ValidationSubset],
    ) -> Iterator[Blend]:
        """Yield a weighted vote, or the best candidate if no round helps. See `Combiner.blends`."""
        from crdask.solvers.blends import samme

        mistakes = validation_scores.mistakes()
        n_classes = validation_scores.scores.shape[2]
        for subset in subsets:
            subset_mistakes = mistakes.take(subset.rows, axis=1)
            votes = samme(subset_mistakes, subset.weights, self.rounds, n_classes)
            if votes.any():
                yield Blend(votes / votes.sum(), domain="votes")
            else:
                yield best_single(mistakes, subset)
