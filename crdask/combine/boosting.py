"""CRBoosting in the residual domain, and AdaBoost in the decision domain."""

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
    """Each round's candidate and step, and the bound ∏Zₜ of Theorem 4.1 after it."""

    picks: Ints
    steps: Floats
    bounds: Floats

    def weights(self, n_candidates: int, after: int | None = None) -> Floats:
        sums = np.bincount(self.picks[:after], self.steps[:after], n_candidates)
        return np.asarray(sums / sums.sum())


class CRBoost(Combiner):
    """Chi and Porikli's Algorithm 1. `domain=shares` divides each sample's scores by their sum."""

    name: ClassVar[str] = "crboost"
    taylor: ClassVar[bool] = False

    rounds: int = Field(200, ge=1, le=100_000)
    domain: Literal["scores", "shares"] = "scores"

    def run(self, validation_scores: ValidationScores) -> Rounds:
        return self._boost(self._gaps(validation_scores), validation_scores.weights)

    def _gaps(self, validation_scores: ValidationScores) -> Floats:
        from crdask.solvers.blends import margins

        scores = np.ascontiguousarray(in_domain(validation_scores.scores, self.domain))
        return margins(scores, validation_scores.labels.astype(np.int64))

    def _boost(self, gaps: Floats, weights: Floats) -> Rounds:
        from crdask.solvers.blends import boost

        picks, steps, log_z = boost(gaps, weights, self.rounds, self.taylor)
        with np.errstate(over="ignore"):
            return Rounds(picks, steps, np.exp(np.cumsum(log_z)))

    def blends(
        self,
        validation_scores: ValidationScores,
        members: Sequence[Member],
        parts: Sequence[ValidationSubset],
    ) -> Iterator[Blend]:
        gaps = self._gaps(validation_scores)
        for part in parts:
            rounds = self._boost(gaps.take(part.rows, axis=1), part.weights)
            if len(rounds.picks):
                yield Blend(rounds.weights(len(members)), domain=self.domain)
            else:
                yield best_single(validation_scores.mistakes(), part)

    def progress(
        self, validation_scores: ValidationScores, members: Sequence[Member]
    ) -> list[tuple[int, float, float]]:
        """(round, validation error, bound) at about twenty rounds, closer together at first."""
        known, chosen = validation_scores.of_known_classes(), self.chooses_from(members)
        if not len(known.labels):
            return []
        known = known.of_candidates(chosen)
        rounds = self.run(known)
        if not len(rounds.picks):
            return []
        marks = np.geomspace(1, len(rounds.picks), 24).round()

        def error(after: int) -> float:
            blend = Blend(rounds.weights(len(chosen), after), domain=self.domain)
            return float(known.weights @ (blend.predict(known.scores) != known.labels))

        return [(n, error(n), float(rounds.bounds[n - 1])) for n in sorted(set(map(int, marks)))]


class CRBoostT(CRBoost):
    """CRBoosting with steps from the second-order Taylor expansion, eq. (35)."""

    name: ClassVar[str] = "crboost-t"
    taylor: ClassVar[bool] = True


class AdaBoost(Combiner):
    """SAMME on the candidates' decisions: the paper's baseline."""

    name: ClassVar[str] = "adaboost"

    rounds: int = Field(200, ge=1, le=100_000)

    def blends(
        self,
        validation_scores: ValidationScores,
        members: Sequence[Member],
        parts: Sequence[ValidationSubset],
    ) -> Iterator[Blend]:
        from crdask.solvers.blends import samme

        mistakes, n_classes = validation_scores.mistakes(), validation_scores.scores.shape[2]
        for part in parts:
            votes = samme(mistakes.take(part.rows, axis=1), part.weights, self.rounds, n_classes)
            if votes.any():
                yield Blend(votes / votes.sum(), domain="votes")
            else:
                yield best_single(mistakes, part)
