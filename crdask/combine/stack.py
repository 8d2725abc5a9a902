"""The stack: non-negative weights that minimise the softmax log-loss."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat

from crdask.arrays import shares
from crdask.combine.base import Combiner, Member, best_single
from crdask.combine.blend import Blend, Evidence, Part, scattered
from crdask.combine.log_loss import LogLoss, minimise

NOISE = 1e-6  # scores are stored as float32, so a smaller spread than this share is rounding


class Stack(Combiner):
    """Non-negative weights and class intercepts of least log-loss; it yields probabilities.

    Each candidate is first scaled to a common spread. `penalty` is on the squared weights and
    `shrinkage` on the squared intercepts, both against the loss summed over the samples.
    """

    name: ClassVar[str] = "stack"

    penalty: PositiveFloat = 0.5
    shrinkage: PositiveFloat = 2.0

    def blends(
        self, evidence: Evidence, members: Sequence[Member], parts: Sequence[Part]
    ) -> Iterator[Blend]:
        """Each part starts from the first one's answer."""
        from crdask.solvers.blends import advantages

        centred, variances, sizes = advantages(np.ascontiguousarray(evidence.scores))
        count, labels = len(members), evidence.labels
        chances, start = np.empty(centred.shape[1:]), np.zeros(count + centred.shape[1])
        truth = np.ascontiguousarray(centred[:, labels, np.arange(len(labels))], dtype=float)
        for part in parts:
            spreads = np.sqrt(variances[part.rows].mean(axis=0))
            factors = shares(1, spreads * (spreads > NOISE * sizes[part.rows].max(axis=0)))
            ridge = np.repeat([self.penalty, self.shrinkage], [count, len(chances)])
            weights = scattered(part.weights, part.rows, len(labels))
            ridge = ridge / part.n_independent
            best = minimise(
                LogLoss(centred, truth, factors, labels, weights, ridge, chances), start
            )
            start = best if part is parts[0] else start
            mix = np.maximum(best[:count], 0) * factors
            if total := float(mix.sum()):
                yield Blend(mix / total, -best[count:] / total, sharpness=total)
            else:  # no candidate's scores say anything about the labels
                yield best_single(evidence.mistakes(), part)
