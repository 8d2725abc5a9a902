"""The samples that a model learns from."""

from dataclasses import dataclass, field

import numpy as np

from crdask.arrays import Array, Floats, Ints, distinct
from crdask.combine.blend import Metric, ValidationScores, validation_groups
from crdask.data.missing_values import column_means
from crdask.data.random_streams import random_stream
from crdask.data.sample_set import COLUMN, SampleSet
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.splitting.sample_index import ROLES, SampleIndex
from crdask.splitting.splits import Split, draw_folds


@dataclass(frozen=True, eq=False)
class TrainingSummary:
    """The size and the column means of a training set that is not in memory."""

    n_samples: int
    column_means: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingSet(SampleSet):
    """Labelled samples with their groups. In a view, the values are the samples' features.

    Attributes
    ----------
    labels : (n_samples,)
        Each sample's class, as an index below `n_classes`.
    groups : (n_samples,)
        Samples that share a number are copies or of one subject, and so share a fold.
    gap
        How many pixels apart the folds of a scene are kept, if they are.
    summary
        If the model was fitted from class moments, a summary of the whole training set. The samples
        here are then only some examples from that set.
    """

    labels: Ints = field(metadata=COLUMN)
    numbers: Ints = field(metadata=COLUMN)
    groups: Ints = field(metadata=COLUMN)
    n_classes: int
    gap: int | None = None
    summary: TrainingSummary | None = None

    @classmethod
    def of(cls, values: Array, labels: Ints, numbers: Ints, n_classes: int) -> "TrainingSet":
        """Return independent samples of which nothing else is known.

        Parameters
        ----------
        values : (n_samples, n_features)
        labels : (n_samples,)
            Indices below `n_classes`.
        numbers : (n_samples,)
            Each sample's row in the training data.
        n_classes
        """
        schema = Schema(values.shape[1])
        return cls(
            values, schema, labels=labels, numbers=numbers, groups=numbers, n_classes=n_classes
        )

    @property
    def n_samples(self) -> int:
        """The number of samples that the model learned from, which may be more than are held."""
        return self.summary.n_samples if self.summary else len(self)

    def column_means(self) -> Floats:
        """Return the mean of each feature over all the samples that the model learned from."""
        return self.summary.column_means if self.summary else column_means(self.values)

    def check_held(self, purpose: str) -> None:
        """Raise an `InputError` that names the `purpose`, if only some examples are held."""
        if self.summary:
            raise InputError(
                f"{purpose} needs the training samples themselves, and this model keeps only the "
                f"class moments (means and covariances) of {self.n_samples:,} samples. Train a "
                "model on fewer samples: sweep with --train-per-class, and then give --rows split"
            )

    @property
    def sample_index(self) -> SampleIndex:
        """The samples' classes, groups and positions, from which folds are dealt."""
        counts = {ROLES[0]: len(self)}
        return SampleIndex(
            self.labels, self.groups, (), self.n_classes, counts, positions=self.positions
        )

    def folded(self, seed: int, enough: int | None = None) -> Split:
        """Return all the samples as a split that validates by cross-fitting, drawn from `seed`.

        If `enough` is given, only about that many groups validate.
        """
        roles = np.full(len(self), ROLES.index("train"), dtype=np.int8)
        random = random_stream(seed, "folds", 0)
        n_rows = enough and enough * len(self) // len(distinct(self.groups))
        return Split(roles, draw_folds(self.sample_index, roles, random, self.gap, n_rows))

    def validation_scores(self, scores: Floats, split: Split, metric: Metric) -> ValidationScores:
        """Return cross-fitted scores together with their samples' labels, folds and groups.

        Parameters
        ----------
        scores : (n_validation, n_candidates, n_classes)
        split
            The split that `folded` drew.
        metric
            What the combiners aim at.
        """
        rows = split.rows("validation")
        labels, folds = self.labels[rows], split.folds[rows]
        groups = validation_groups(self.groups[rows], folds, labels, by_region=bool(self.gap))
        class_sizes = np.bincount(self.labels, minlength=self.n_classes)
        return ValidationScores(scores, labels, folds, metric, groups, class_sizes)
