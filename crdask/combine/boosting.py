"""CRBoosting in the residual domain, and AdaBoost in the decision domain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from crdask.arrays import Floats, Ints
from crdask.combine.base import Combiner, Member, best_single
from crdask.combine.blend import Blend, Evidence, in_domain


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

    def run(self, evidence: Evidence) -> Rounds:
        from crdask.solvers.blends import boost, margins

        scores = np.ascontiguousarray(in_domain(evidence.scores, self.domain))
        gaps = margins(scores, evidence.labels.astype(np.int64))
        picks, steps, log_z = boost(gaps, evidence.weights, self.rounds, self.taylor)
        with np.errstate(over="ignore"):
            return Rounds(picks, steps, np.exp(np.cumsum(log_z)))

    def blend(self, evidence: Evidence, members: Sequence[Member], near: Blend | None) -> Blend:
        rounds = self.run(evidence)
        if not len(rounds.picks):
            return best_single(evidence)
        return Blend(rounds.weights(len(members)), domain=self.domain)

    def progress(
        self, evidence: Evidence, members: Sequence[Member]
    ) -> list[tuple[int, float, float]]:
        """(round, validation error, bound) at about twenty rounds, closer together at first."""
        known, chosen = evidence.of_known_classes(), self.chooses_from(members)
        if not len(known.labels):
            return []
        known = replace(known, scores=known.scores[:, chosen])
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

    def blend(self, evidence: Evidence, members: Sequence[Member], near: Blend | None) -> Blend:
        from crdask.solvers.blends import samme

        votes = samme(evidence.mistakes(), evidence.weights, self.rounds, evidence.scores.shape[2])
        return Blend(votes / votes.sum(), domain="votes") if votes.any() else best_single(evidence)
