"""The standard error of a figure that is averaged over splits and realizations of Φ.

If the study were repeated on new data, the figure would differ for three reasons, whose variances
add up: other samples would be tested, other samples would be trained on, and other Φ would be
drawn. Splits of one data set share samples, so they are worth less than independent studies.

1. The test samples. Dependent samples count together as one *unit*. Each unit's deviations from
   the mean are summed over all splits and Φ, and then squared. For one split, or for one round of
   folds, that is the binomial variance.
2. The training samples. The variance between independent training sets is divided by the
   effective number of sets. Ten sets with no sample in common count as ten, but five folds overlap
   so much that they count as 1.25. `_training_term` estimates that variance.
3. Φ. This is the variance of the realizations' means, divided by their number.

`crdask.combine.uncertainty` turns the sum into an interval, and `benchmarks.intervals` measures how
often that interval covers the truth.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy

from crdask.arrays import Floats, Ints, safe_divide
from crdask.combine.uncertainty import NEGLIGIBLE, Accuracy, Difference, Estimate, GainBetweenSizes

# A classifier's accuracy varies between training sets of n samples by some multiple of σ²/n, where
# σ² is the variance of one test outcome. Before the splits are seen, that multiple is taken to be
# log-normal, with this median and this standard deviation of its logarithm.
TYPICAL_TRAINING_EFFECT = 0.25
TRAINING_EFFECT_SPREAD = 1.2


@dataclass(frozen=True, eq=False)
class WeightedSamples:
    """The samples that have one role, such as testing, in one split.

    Attributes
    ----------
    units : (n_samples,)
        Numbers from 0 up. Samples that are not independent share one, in every split.
    weights : (n_samples,)
        Each sample's weight in the split's figure. On average over the splits they sum to 1.
    strata : (n_samples,) or int
        Each sample's stratum; see `Outcomes`.
    """

    units: Ints
    weights: Floats
    strata: Ints | int = 0

    def in_stratum(self, stratum: int) -> "WeightedSamples":
        """Return the samples with no weight outside one `stratum`."""
        return WeightedSamples(self.units, self.weights * (self.strata == stratum))


@dataclass(frozen=True)
class EffectiveSize:
    """The number of independent, equally weighted samples that some units are worth (Kish, 1965).

    Attributes
    ----------
    in_one_split, in_all_splits
        That number for a typical split, and for the mean over all splits.
    """

    in_one_split: float
    in_all_splits: float

    @classmethod
    def of(cls, splits: Iterable[WeightedSamples]) -> "EffectiveSize":
        """Return the size of a typical split, and that of the mean over all `splits`."""
        totals: Floats = np.zeros(0)
        squares = []
        for samples in splits:
            by_unit = np.bincount(samples.units, samples.weights, len(totals)).astype(float)
            squares.append(by_unit @ by_unit)
            by_unit[: len(totals)] += totals
            totals = by_unit
        if not totals.any():
            return cls(0.0, 0.0)
        whole = float(totals.sum()) ** 2
        return cls(whole / (len(squares) * sum(squares)), whole / float(totals @ totals))

    @property
    def independent_splits(self) -> float:
        """The number of splits without a shared sample that these splits are worth."""
        return self.in_all_splits / self.in_one_split


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Weighted sums of one split's outcomes under each of several methods.

    An outcome is 1 for a right answer and 0 for a wrong one, averaged over Φ. Under the balanced
    metric the classes are divided into strata of like size; otherwise there is one stratum.

    Attributes
    ----------
    units : (n_units,)
        The split's units, ascending.
    by_unit : (n_methods, n_units)
        The sum of each unit's weighted outcomes.
    by_stratum : (n_methods, n_strata)
        The sum of each stratum's weighted outcomes.
    weights : (n_strata, n_units)
        The weight that each unit has in each stratum.
    """

    units: Ints
    by_unit: Floats
    by_stratum: Floats
    weights: Floats

    @classmethod
    def of(cls, values: Floats, samples: WeightedSamples, n_strata: int = 1) -> "Outcomes":
        """Return the weighted sums of some samples' outcomes.

        Parameters
        ----------
        values : (n_methods, n_samples)
            Each sample's outcome under each method.
        samples
            The samples' units, weights and strata.
        n_strata
            The number of strata, including any that these samples lack.
        """
        units, indices = np.unique(samples.units, return_inverse=True)
        rows = np.arange(len(indices))
        membership = scipy.sparse.csr_array(
            (samples.weights, (rows, indices)), shape=(len(indices), len(units))
        )
        strata = np.arange(n_strata)[:, None] == np.broadcast_to(samples.strata, indices.shape)
        by_stratum = values @ (strata * samples.weights).T
        return cls(units, values @ membership, by_stratum, strata @ membership)

    def __add__(self, other: "Outcomes") -> "Outcomes":
        """Return the sums over the samples of both, which may share units."""
        units = np.union1d(self.units, other.units)
        by_unit = np.zeros((len(self.by_unit), len(units)))
        weights = np.zeros((len(self.weights), len(units)))
        for part in (self, other):
            indices = np.searchsorted(units, part.units)
            by_unit[:, indices] += part.by_unit
            weights[:, indices] += part.weights
        return Outcomes(units, by_unit, self.by_stratum + other.by_stratum, weights)

    def of_method(self, method: int, rival: int | None = None) -> "Outcomes":
        """Return the outcomes of one method alone, or their differences from those of `rival`."""
        by_unit = self.by_unit[[method]]
        by_stratum = self.by_stratum[[method]]
        if rival is not None:
            by_unit = by_unit - self.by_unit[rival]
            by_stratum = by_stratum - self.by_stratum[rival]
        return Outcomes(self.units, by_unit, by_stratum, self.weights)


def strata_of(class_sizes: Ints) -> Ints:
    """Return each class's stratum, from 0 up. The `class_sizes` in one differ less than twofold."""
    halvings = np.log2(class_sizes.max() / np.maximum(class_sizes, 1)).astype(int)
    return np.unique(np.where(class_sizes > 0, halvings, 0), return_inverse=True)[1]


def _stratum_means(outcomes: Sequence[Outcomes]) -> tuple[Floats, Floats]:
    """Return each stratum's weight and mean outcome over all splits, for a single method."""
    weights = np.mean([split.weights.sum(axis=1) for split in outcomes], axis=0)
    sums = np.mean([split.by_stratum[0] for split in outcomes], axis=0)
    return weights, safe_divide(sums, weights)


def _deviations(outcomes: Sequence[Outcomes]) -> list[Outcomes]:
    """Return a single method's outcomes, less what each unit would have at its strata's means."""
    means = _stratum_means(outcomes)[1]
    return [replace(split, by_unit=split.by_unit - means @ split.weights) for split in outcomes]


@dataclass(frozen=True)
class SampleNoise:
    """The variance that a figure owes to the choice of test samples.

    Attributes
    ----------
    in_one_split, in_all_splits
        The variance of a typical split's figure, and that of the mean over the splits.
    dof
        The degrees of freedom of these estimates.
    """

    in_one_split: float
    in_all_splits: float
    dof: float

    @classmethod
    def of(cls, units: Ints, deviations: Floats, n_splits: int, dof: float) -> "SampleNoise":
        """Estimate the variances from the deviation that each unit adds to each split's figure.

        A unit's deviations are summed over the splits before they are squared, so testing a sample
        again counts for only as much as its outcome can change.

        Parameters
        ----------
        units, deviations : (n_entries,)
            One entry for each unit of each split: the unit's number, and its deviation there.
        n_splits
            The number of splits that the entries come from.
        dof
            The degrees of freedom of the estimates.
        """
        means = np.bincount(units, deviations) / n_splits
        return cls(float(deviations @ deviations) / n_splits, float(means @ means), dof)


@dataclass(frozen=True, eq=False)
class Design:
    """How much independent evidence the splits of a study hold.

    Attributes
    ----------
    tested
        The effective number of test samples.
    stratum_sizes : (n_strata,)
        The effective number of test samples in each stratum, over all splits.
    trained
        The effective number of training samples. With None, the trained models are taken as given.
    """

    tested: EffectiveSize
    stratum_sizes: Floats
    trained: EffectiveSize | None

    @classmethod
    def of(
        cls,
        tested: Callable[[], Iterable[WeightedSamples]],
        trained: Iterable[WeightedSamples] | None,
        n_strata: int = 1,
    ) -> "Design":
        """Return the design that the splits' samples make.

        Parameters
        ----------
        tested
            A function that yields each split's test samples. It is called again for each stratum,
            so that only one split need be in memory.
        trained
            Each split's training samples, or None to take the trained models as given.
        n_strata
            The number of strata among the test samples.
        """
        whole = EffectiveSize.of(tested())
        by_stratum = [whole]
        if n_strata > 1:
            by_stratum = [
                EffectiveSize.of(samples.in_stratum(stratum) for samples in tested())
                for stratum in range(n_strata)
            ]
        sizes = np.array([size.in_all_splits for size in by_stratum])
        return cls(whole, sizes, None if trained is None else EffectiveSize.of(trained))

    @property
    def training_varies(self) -> bool:
        """Whether the splits train on different samples. If not, an error is of one model."""
        return self.trained is not None and self.trained.independent_splits > 1 + 1e-9

    def accuracy(self, table: Floats, outcomes: Sequence[Outcomes]) -> Accuracy:
        """Return the mean accuracy of one method. The parameters are those of `mean`."""
        weights, means = _stratum_means(outcomes)
        return Accuracy(self.mean(table, outcomes), weights, means, self.stratum_sizes)

    def difference(self, table: Floats, outcomes: Sequence[Outcomes]) -> Difference:
        """Return the mean difference of two accuracies. The parameters are those of `mean`."""
        max_weight = self.max_weight(outcomes)
        return Difference(self.mean(table, outcomes), self.tested.in_all_splits, max_weight)

    def max_weight(self, outcomes: Sequence[Outcomes]) -> float:
        """Return the most that one independent sample adds to the mean of these `outcomes`."""
        return float(safe_divide(_stratum_means(outcomes)[0], self.stratum_sizes).max())

    def mean(self, table: Floats, outcomes: Sequence[Outcomes]) -> Estimate:
        """Return the mean of a figure, with its standard error.

        Parameters
        ----------
        table : (n_splits, n_realizations)
            The figure in each draw, or NaN where a draw is unfinished.
        outcomes
            For each split, the outcomes that the figure is the mean of, as a single method's.
        """
        return self.estimate(table, self.noise(_deviations(outcomes)))

    def noise(self, deviations: Sequence[Outcomes]) -> SampleNoise:
        """Return the variance of a figure to which each split's units add these `deviations`."""
        units = np.concatenate([split.units for split in deviations])
        by_unit = np.concatenate([split.by_unit[0] for split in deviations])
        dof = max(float(self.stratum_sizes.sum()) - 1, 1)
        return SampleNoise.of(units, by_unit * (1 + 1 / dof) ** 0.5, len(deviations), dof)

    def estimate(self, table: Floats, noise: SampleNoise) -> Estimate:
        """Return the mean of a figure, adding the effects of training and of Φ to the test `noise`.

        `table` is (n_splits, n_realizations), as in `mean`.
        """
        by_split = np.nanmean(table, axis=1)
        by_realization = np.nanmean(table, axis=0)
        terms = [(noise.in_all_splits, noise.dof)]
        if self.training_varies and noise.in_one_split > 0:
            terms.append(self._training_term(by_split, noise))
        n_realizations = len(by_realization)
        if n_realizations > 1:
            terms.append((float(by_realization.var(ddof=1)) / n_realizations, n_realizations - 1))
        return Estimate.of_terms(float(by_split.mean()), terms)

    def _training_term(self, by_split: Floats, noise: SampleNoise) -> tuple[float, float]:
        """Return the variance that the training samples add, and its degrees of freedom.

        The spread of the splits shows this variance only where their training sets differ much
        and their test sets are large. Folds of one data set show almost nothing of it. Bayes' rule
        weighs what the splits show against what is typical.
        """
        assert self.trained is not None
        n_splits = len(by_split)
        bessel = n_splits / (n_splits - 1)
        outcome_variance = noise.in_one_split * self.tested.in_one_split
        typical = TYPICAL_TRAINING_EFFECT * outcome_variance / self.trained.in_one_split
        steps = np.linspace(-8, 8, 129)
        variances = typical * np.exp(TRAINING_EFFECT_SPREAD * steps)

        # The variance between the splits' figures, for each variance between training sets.
        from_testing = bessel * max(noise.in_one_split - noise.in_all_splits, 0)
        unshared = bessel * (1 - 1 / self.trained.independent_splits)
        expected = from_testing + unshared * variances
        misfit = np.log(expected) + by_split.var(ddof=1) / expected
        log_posterior = -(steps**2 + (n_splits - 1) * misfit) / 2
        posterior = np.exp(log_posterior - log_posterior.max())
        posterior /= posterior.sum()

        # Student's distribution is matched to the posterior of the whole variance.
        totals = noise.in_all_splits + variances / self.trained.independent_splits
        total = 1 / float(posterior @ (1 / totals))
        log_variance = float(posterior @ (np.log(totals) - posterior @ np.log(totals)) ** 2)
        dof = 2 / max(log_variance, NEGLIGIBLE) + 1
        term = total - noise.in_all_splits
        return term, max(dof * (term / total) ** 2, NEGLIGIBLE)


@dataclass(frozen=True, eq=False)
class SizeResult:
    """One method's results at one training size. `table` and `outcomes` are as in `Design.mean`."""

    design: Design
    table: Floats
    outcomes: Sequence[Outcomes]


def gain_between(smaller: SizeResult, larger: SizeResult) -> Difference:
    """Return the test figure at the `larger` training size, less that at the `smaller`.

    Both have the same splits, and number their units alike. They need not test the same samples: a
    unit adds the difference of its two deviations, of which one is zero if only one size tests it.
    The smaller training sets are the ones whose draw moves the gain most.
    """
    width = max(smaller.table.shape[1], larger.table.shape[1])
    table = _filled(larger.table, width) - _filled(smaller.table, width)
    pairs = zip(_deviations(smaller.outcomes), _deviations(larger.outcomes), strict=True)
    deviations = [after + replace(before, by_unit=-before.by_unit) for before, after in pairs]
    design = replace(larger.design, trained=smaller.design.trained)
    estimate = design.estimate(table, design.noise(deviations))
    max_weight = design.max_weight(larger.outcomes)
    return GainBetweenSizes(estimate, design.tested.in_all_splits, max_weight)


def _filled(table: Floats, width: int) -> Floats:
    """Return figures for `width` realizations, with a split's mean for any that it lacks."""
    padded = np.pad(table, ((0, 0), (0, width - table.shape[1])), constant_values=np.nan)
    return np.where(np.isnan(padded), np.nanmean(table, axis=1, keepdims=True), padded)
