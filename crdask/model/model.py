"""A whole model: views, blend and training samples, which fitting turns into a classifier."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Self

import numpy as np

from crdask.arrays import Bools, Floats, Ints, batches
from crdask.combine.blend import Blend, ValidationScores
from crdask.combine.calibration import calibrated, for_whole_fit
from crdask.combine.group_rule import GroupRule, learn_group_rule
from crdask.data.sample_set import SampleSet
from crdask.data.sparse import is_sparse, used_columns
from crdask.methods.pool import CandidateStatus
from crdask.methods.registry import parse_candidates
from crdask.model.cross_fitting import Probes
from crdask.model.fitting import FittedPool
from crdask.model.mappers import Mapper
from crdask.model.training_set import TrainingSet
from crdask.model.view_model import ViewModel, mean_scores

BATCH_CELLS = 2**22
BATCH_ROWS = (64, 2048)  # the fewest and the most
# Its scores are each class's share of the code, from which sparsity concentration is read.
CONCENTRATION = "lasso:eps=0.02,rule=magnitude"


@dataclass(frozen=True, eq=False)
class Model:
    """The views, the blend and the training samples from which `fit` makes a `Classifier`.

    Attributes
    ----------
    views
    blend
        The blend, with a weight for each candidate of the first view, then the second, and so on.
    training
        The samples as they were read.
    matrices
        The user's own matrices by name, which are kept so that the model can be learned again.
    group_rule
        How the probabilities of a group's samples become one answer.
    """

    views: tuple[ViewModel, ...]
    blend: Blend
    training: TrainingSet
    matrices: dict[str, Floats] = field(default_factory=dict)
    group_rule: GroupRule = field(default_factory=GroupRule)

    @property
    def radius(self) -> int:
        """How many pixels around a pixel of a scene the model looks."""
        return max(each.view.view.radius for each in self.views)

    def expect(self, values: object) -> None:
        """Prepare each Φ for sparse `values` that will be scored in batches.

        A Φ that is too wide to hold is drawn only for the columns in use. This draws them once, and
        not for every batch. Dense values need no preparation.
        """
        if is_sparse(values):
            columns = used_columns(values)
            for view in self.views:
                for projection in view.projections:
                    projection.expect(columns)

    def pruned(self) -> Self:
        """Return the model without the candidates that have no weight, or views left empty."""
        is_used = self.blend.is_used
        if is_used.all():
            return self
        views = [
            replace(view, candidates=tuple(compress(view.candidates, is_used[columns])))
            for view, columns in _with_columns(self.views)
            if is_used[columns].any()
        ]
        blend = self.blend.restricted(np.flatnonzero(is_used))
        return replace(self, views=tuple(views), blend=blend)

    def concentration_only(self) -> Self:
        """Return the model whose one candidate is CONCENTRATION, in the view of most weight."""
        self.training.check_held("sparsity concentration")
        weights = [self.blend.weights[columns].sum() for _, columns in _with_columns(self.views)]
        heaviest = self.views[int(np.argmax(weights))]
        view = replace(heaviest, candidates=tuple(parse_candidates(CONCENTRATION)))
        return replace(self, views=(view,), blend=Blend(np.ones(1)))

    def calibrated(
        self, validation_scores: ValidationScores, probes: Probes | None, mapper: Mapper
    ) -> Self:
        """Return the model with its confidence calibrated for the fit on all training samples.

        Parameters
        ----------
        validation_scores
            The held-out scores. Any inverse temperature that the blend has already must have been
            learned from them.
        probes
            They correct for the smaller dictionaries of the folds. None unless the validation
            scores are cross-fitted.
        mapper
            Runs the views.
        """
        blend = calibrated(self.blend, validation_scores)
        group_rule = learn_group_rule(blend, validation_scores)
        if probes is not None and len(probes.rows):
            blend = for_whole_fit(blend, probes.scores, self._training_scores(probes.rows, mapper))
        return replace(self, blend=blend, group_rule=group_rule)

    def fit(self, mapper: Mapper) -> "Classifier":
        """Fit every view on all the training samples, with `mapper` running the views."""
        return Classifier(self, tuple(mapper(ViewModel.fit, self.views)))

    def _training_scores(self, rows: Ints, mapper: Mapper) -> Floats:
        """Return the scores that the whole dictionary gives some of its training samples."""

        def score(view_and_columns: tuple[ViewModel, slice]) -> Floats:
            view, columns = view_and_columns
            status = _skipping_unused(self.blend.is_used[columns])
            return mean_scores(view.fit(), view.training.values[rows], status)

        return np.concatenate(mapper(score, list(_with_columns(self.views))), axis=1)


@dataclass(frozen=True, eq=False)
class Classifier:
    """A fitted model, which scores one batch of samples. `Predictor` applies it to any number.

    Attributes
    ----------
    model
    fitted
        For each of the model's views, its fit under each Φ.
    """

    model: Model
    fitted: tuple[tuple[FittedPool, ...], ...]

    @property
    def blend(self) -> Blend:
        """The model's blend."""
        return self.model.blend

    def scores(self, batch: SampleSet, measured: bool = False, every: bool = False) -> Floats:
        """Score a batch under the model's candidates.

        Parameters
        ----------
        batch
        measured
            Whether the values are the measurements of each Φ, side by side.
        every
            Whether to score the candidates that have no weight too. Otherwise they get NaN.

        Returns
        -------
        (n_samples, n_candidates, n_classes)
        """
        is_used = self.blend.is_used
        scores = np.full((len(batch), len(is_used), self.model.training.n_classes), np.nan)
        for (view, columns), fits in zip(_with_columns(self.model.views), self.fitted, strict=True):
            if every or is_used[columns].any():
                status = CandidateStatus() if every else _skipping_unused(is_used[columns])
                features = batch.in_view(view.transform)
                scores[:, columns] = mean_scores(fits, features, status, measured)
        return scores

    @property
    def batch_size(self) -> int:
        """How many samples' features and scores are small enough to hold at once."""
        training = self.model.training
        widths = [len(self.blend.weights) * training.n_classes]
        if not training.schema.sparse:
            widths.append(training.values.shape[1])
            widths += [view.training.values.shape[1] for view in self.model.views]
        return int(np.clip(BATCH_CELLS // max(widths), *BATCH_ROWS))

    def batch_slices(self, n_samples: int) -> list[slice]:
        """Cut `n_samples` into batches."""
        return list(batches(n_samples, self.batch_size))


def _skipping_unused(is_used: Bools) -> CandidateStatus:
    return CandidateStatus(skipped=frozenset(np.flatnonzero(~is_used).tolist()))


def _with_columns(views: Iterable[ViewModel]) -> Iterator[tuple[ViewModel, slice]]:
    """Yield each view with the range of the blend's weights that belongs to its candidates."""
    start = 0
    for view in views:
        stop = start + len(view.candidates)
        yield view, slice(start, stop)
        start = stop
