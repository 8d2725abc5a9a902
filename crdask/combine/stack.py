"""The stack: non-negative weights of least softmax log-loss, shrunk towards equal weights.

A few validation samples can mislead it in three ways, and each has a remedy here that fades as the
evidence grows. docs/combiners.md states the whole objective.

- They favour a lucky candidate: see `_doubt` and `_common_scale`.
- They reward a candidate for preferring large classes: see `_size_bonus`.
- They make the classes that they happen to cover look common: see `_coverage_offsets`.
"""

from collections.abc import Iterator, Sequence
from typing import ClassVar

import numpy as np
from pydantic import PositiveFloat

from crdask.arrays import Floats
from crdask.combine.base import Combiner, Member, best_single
from crdask.combine.blend import Blend, ValidationScores, ValidationSubset, scattered
from crdask.combine.log_loss import LogLoss, minimise

NOISE = 1e-6  # scores are stored as float32, so a smaller spread than this share is rounding
SAMPLES_PER_WEIGHT = 7  # with so many independent samples for each weight, the doubt is a half
ENOUGH_SAMPLES = 200  # nor does it take more than this, since a large pool's members are alike
PRIOR_WEIGHT = 2.0  # the sum of the equal weights, on scores of unit spread, under full doubt
TIE_BREAK = 1e-3  # the share of those weights that is left if the evidence rejects every candidate
TELLING_SIZE = 20  # from about this mean size of a class, a small class is taken to be a rare one
PSEUDO_COUNT = 2.0  # added to each class's count to estimate how common the class is
UNSEEN_COUNT = 0.01  # stands for a count of zero, whose logarithm is not finite


class Stack(Combiner):
    """Non-negative weights and class intercepts of least log-loss; it yields probabilities.

    Each candidate is first scaled to a common spread. `penalty` is on the weights' squared distance
    from equal weights and `shrinkage` on the squared intercepts, both against the loss summed over
    the independent samples.
    """

    name: ClassVar[str] = "stack"

    penalty: PositiveFloat = 0.5
    shrinkage: PositiveFloat = 2.0

    def blends(
        self,
        validation_scores: ValidationScores,
        members: Sequence[Member],
        parts: Sequence[ValidationSubset],
    ) -> Iterator[Blend]:
        """Yield a blend for each part. The search for each starts from the first one's answer."""
        from crdask.solvers.blends import advantages

        centred, variances, sizes = advantages(np.ascontiguousarray(validation_scores.scores))
        count, n_classes, n_samples = centred.shape
        labels = validation_scores.labels
        # The bonuses read no label, so all parts can share them.
        bonuses = np.outer(np.sqrt(variances.mean(axis=0)), _size_bonus(validation_scores))
        centred += bonuses[..., None].astype(centred.dtype)
        truth = np.ascontiguousarray(centred[:, labels, np.arange(n_samples)], dtype=float)
        chances, start = np.empty((n_classes, n_samples)), np.zeros(count + n_classes)
        for part in parts:
            spreads = np.sqrt(variances[part.rows].mean(axis=0))
            spreads[spreads <= NOISE * sizes[part.rows].max(axis=0)] = 0
            if not spreads.any():  # every candidate gives all classes the same score
                yield best_single(validation_scores.mistakes(), part)
                continue
            n_varying = int(np.count_nonzero(spreads))
            doubt = _doubt(part.n_independent, n_varying)
            factors = _common_scale(spreads, sizes[part.rows].mean(axis=0), doubt)
            equal = (spreads > 0) * doubt * PRIOR_WEIGHT / n_varying
            offsets = _coverage_offsets(validation_scores, part)
            ridge = np.repeat([self.penalty / (1 - doubt), self.shrinkage], [count, n_classes])
            loss = LogLoss(
                validation_scores=centred,
                truth=truth,
                factors=factors,
                labels=labels,
                weights=scattered(part.weights, part.rows, n_samples),
                ridge=ridge / part.n_independent,
                centre=np.concatenate([equal, offsets]),
                chances=chances,
            )
            best = minimise(loss, start)
            if part is parts[0]:
                start = best
            mix = np.maximum(best[:count], 0) * factors
            if not mix.any():
                mix = TIE_BREAK * equal * factors
            intercepts = best[count:] - offsets + mix @ bonuses
            total = float(mix.sum())
            yield Blend(mix / total, -intercepts / total, inverse_temperature=total)


def _doubt(n_independent: int, n_weights: int) -> float:
    """Return how far to shrink towards equal weights: 1 with no evidence, and 0 in the limit."""
    needed = min(SAMPLES_PER_WEIGHT * n_weights, ENOUGH_SAMPLES)
    return needed / (needed + n_independent)


def _common_scale(spreads: Floats, sizes: Floats, doubt: float) -> Floats:
    """Return the factor that brings each candidate's scores to unit spread; 0 for a constant one.

    Some candidates, such as a narrow kernel, give nearly equal scores to most samples and very
    unequal ones to a few. A small validation set lacks those few, and its factor would let them
    overrule every other candidate. So a spread that is small beside the size of the scores is
    raised towards the pool's median, as far as the evidence is in `doubt`.
    """
    varying = np.flatnonzero(spreads)
    contrasts = spreads[varying] / sizes[varying]
    raised = spreads[varying] * np.maximum(np.median(contrasts) / contrasts, 1) ** doubt
    return scattered(1 / raised, varying, len(spreads))


def _size_bonus(validation_scores: ValidationScores) -> Floats:
    """Return what each class is owed for having few training samples, in units of the spread.

    A class's squared distance to any query is too large by a term in 1 / its size, as that of the
    mean of so many samples is. Intercepts cannot learn this for the smallest classes, since those
    have no sample to spare for validation. The bonus fades where the typical class is large: there
    a small class is truly rare, and should be named less often.
    """
    if validation_scores.class_sizes is None:
        return np.zeros(validation_scores.scores.shape[2])
    bonus = 1 / np.maximum(validation_scores.class_sizes, 1)
    fading = 1 + (validation_scores.class_sizes.mean() / TELLING_SIZE) ** 2
    return np.asarray((bonus - bonus.min()) / fading)


def _coverage_offsets(validation_scores: ValidationScores, part: ValidationSubset) -> Floats:
    """Return the log of each class's share of the part over its expected share of the queries.

    The offsets are added to the logits while the stack learns, and not afterwards. A class with no
    validation sample thus drops out of the loss, instead of being learned as one that never occurs.
    """
    counts = validation_scores.groups_in_each_class(part.rows)
    if (
        validation_scores.metric == "balanced"
    ):  # the samples' weights have made the covered classes equal
        counts = np.minimum(counts, 1)
    offsets = np.log((counts + UNSEEN_COUNT) / (counts + PSEUDO_COUNT))
    return np.asarray(offsets - offsets.mean())
