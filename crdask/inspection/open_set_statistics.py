"""How much a sample resembles each class in one view, and how much it would without some atoms.

Three statistics grow with the resemblance: the margin of a ridge regression to the classes, under
an RBF kernel and under a wide, nearly linear one, and the closeness to the class's span.
They are in closed form whatever the model's own candidates are, so no class needs a refit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from crdask.arrays import Array, Bools, Floats, Ints, batches, squared_norms
from crdask.data.sample_set import SampleSet
from crdask.methods.dictionary import Dictionary, squared_distances
from crdask.methods.kernels import median_squared_distance
from crdask.methods.linalg.cholesky import Factor
from crdask.model.folds import Fold
from crdask.model.view_model import ViewModel
from crdask.preprocessing.distortion import Distortion
from crdask.preprocessing.projection_draw import ProjectionDraw
from crdask.preprocessing.projections import LEARNED
from crdask.preprocessing.scaling import Scaling
from crdask.preprocessing.sensor import Sensor

STATISTICS = ("margin", "wide margin", "closeness")
# For the RBF kernel and the wide one: γ times the median squared distance, and the ridge penalty.
GAMMAS = (1.0, 0.1)
EPS = (0.01, 0.001)
BATCH_ROWS = 1024


def learns_phi(view: ViewModel) -> bool:
    """Return whether the `view`'s Φ was learned from the training samples.

    Such a Φ sets the known classes apart as it sets no stranger apart, so it is not used here.
    """
    return view.projections[0].setting.projection in LEARNED


@dataclass(frozen=True, eq=False)
class Space:
    """A view's dictionary of some training samples, with every Φ's measurements side by side.

    Attributes
    ----------
    view
        The model's part in this view.
    sensors, distortions
        For each Φ, what measures a sample, and the noise or quantisation that new samples get.
    scaling
        What turns the joined measurements into features.
    dictionary
        The features of the training samples that serve as atoms.
    median
        The median squared distance between atoms, which sets the kernels' widths.
    """

    view: ViewModel
    sensors: tuple[Sensor, ...]
    distortions: tuple[Distortion | None, ...]
    scaling: Scaling
    dictionary: Dictionary
    median: float

    @classmethod
    def of(cls, view: ViewModel, rows: Ints) -> "Space":
        """Return the space of a `view` whose atoms are the training samples at `rows`."""
        training = view.training
        samples = training.values[rows]
        labels = training.labels[rows]
        projections = view.projections
        setting = projections[0].setting
        if learns_phi(view):
            setting = replace(setting, projection="none", dim=None, noise=None, bits=None)
            projections = (ProjectionDraw(setting),)
            sensors: tuple[Sensor, ...] = (Sensor.fitted(projections[0], samples, labels),)
        else:
            sensors = view.sensors()
        parts = [sensor(samples) for sensor in sensors]
        by_column = setting.scale == "standard" and not setting.standardises_samples
        measurements = _joined(parts)
        scaling = Scaling.fitted(setting.scale, measurements, by_column)
        atoms = _features(scaling, measurements)
        dictionary = Dictionary.of(atoms, labels, training.n_classes, rows)
        median = median_squared_distance(dictionary)
        dictionary.memo.clear()
        distortions = tuple(map(Distortion.fitted, projections, parts))
        return cls(view, sensors, distortions, scaling, dictionary, median)

    def new_features(self, batch: SampleSet, measured: bool) -> Floats:
        """Return the features of a `batch` of new samples, which may be `measured` already."""
        values = batch.in_view(self.view.transform)
        if measured:
            return _features(self.scaling, np.asarray(values, dtype=float))
        return _features(self.scaling, _joined([sensor(values) for sensor in self.sensors]))

    def stand_in_features(self, rows: Ints) -> Floats:
        """Return the features of the training `rows`, with the noise that new samples would get."""
        samples = self.view.training.values[rows]
        parts = [
            distortion(sensor(samples), "strangers", rows) if distortion else sensor(samples)
            for sensor, distortion in zip(self.sensors, self.distortions, strict=True)
        ]
        return _features(self.scaling, _joined(parts))

    def kernels(self, features: Floats) -> list[Floats]:
        """Return each kernel's values between `features` and the atoms, as (n_samples, n_atoms)."""
        distances = squared_distances(features, self.dictionary.atoms)
        return [np.exp(distances * (-gamma / self.median)) for gamma in GAMMAS]

    def targets(self) -> Floats:
        """Return the atoms' classes in one-hot form, as (n_atoms, n_classes)."""
        return np.eye(len(self.dictionary.classes))[self.dictionary.labels]


def _features(scaling: Scaling, measurements: Array) -> Floats:
    """Return the scaled `measurements`. If they are centred, they keep their lengths.

    Their distances then owe nothing to the centre. That matters because a class that is left out
    has helped to set the centre, and so lies opposite the others.
    """
    features, factors = scaling(measurements)
    return features if scaling.centre is None else features / factors[:, None]


def _joined(parts: Sequence[Array]) -> Array:
    """Return the measurements side by side. Sparse samples have no Φ, and so come as one part."""
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def margins(outputs: Floats) -> Floats:
    """Return how far each class's entry in `outputs` is above all the others, and above zero."""
    second, best = np.split(np.partition(outputs, -2, axis=1)[:, -2:], 2, axis=1)
    return np.asarray(outputs - np.maximum(np.where(outputs == best, second, best), 0))


@dataclass(frozen=True, eq=False)
class Spans:
    """The span of each class's atoms under the RBF kernel.

    Attributes
    ----------
    positions
        For each class, the indices of its atoms.
    roots
        For each class, the inverse Cholesky factor of its atoms' Gram matrix plus eps·I.
    """

    positions: list[Ints]
    roots: list[Floats]

    @classmethod
    def of(cls, dictionary: Dictionary, gram: Floats, left_out: Bools | None = None) -> "Spans":
        """Factor each class's block of a Gram matrix.

        Parameters
        ----------
        dictionary
            The atoms and their classes.
        gram : (n_atoms, n_atoms)
            The RBF kernel's values between the atoms.
        left_out : (n_atoms,)
            The atoms to do without, if any.
        """
        positions = [np.arange(part.start, part.stop) for part in dictionary.classes]
        if left_out is not None:
            positions = [members[~left_out[members]] for members in positions]
        return cls(
            positions,
            [Factor.of(gram[np.ix_(members, members)], EPS[0]).root for members in positions],
        )

    def closeness(self, rbf: Floats) -> Floats:
        """Return −log(1 + eps − kᵀ(K + eps·I)⁻¹k) for each sample and class.

        k and K come from that class's atoms alone. `rbf` holds the kernel's values, (n_samples,
        n_atoms).
        """
        pairs = zip(self.positions, self.roots, strict=True)
        inside = np.column_stack(
            [squared_norms(rbf[:, members] @ root.T) for members, root in pairs]
        )
        return np.asarray(-np.log(1 + EPS[0] - inside))


@dataclass(frozen=True, eq=False)
class Resemblance:
    """The fitted statistics of one view, which can be called on new samples.

    Attributes
    ----------
    space, spans
        The view's atoms, and their classes' spans.
    solutions
        The coefficients of each kernel's ridge regression, as (n_atoms, n_classes).
    """

    space: Space
    solutions: list[Floats]
    spans: Spans

    @classmethod
    def of(cls, view: ViewModel, atoms: Ints) -> "Resemblance":
        """Fit the statistics of a `view` on the training samples whose rows are in `atoms`."""
        space = Space.of(view, atoms)
        grams = space.kernels(space.dictionary.atoms)
        targets = space.targets()
        spans = Spans.of(space.dictionary, grams[0])
        factors = map(Factor.of, grams, EPS)
        return cls(space, [factor.solve(targets) for factor in factors], spans)

    def __call__(self, batch: SampleSet, measured: bool = False) -> Floats:
        """Return the statistics of a `batch`, as (n_samples, n_classes, n_statistics)."""
        kernels = self.space.kernels(self.space.new_features(batch, measured))
        pairs = zip(kernels, self.solutions, strict=True)
        outputs = [kernel @ solution for kernel, solution in pairs]
        return np.dstack([*map(margins, outputs), self.spans.closeness(kernels[0])])


@dataclass(frozen=True, eq=False)
class _Regression:
    """A kernel ridge regression from which atoms can be left out without a refit."""

    factor: Factor
    solution: Floats

    @classmethod
    def of(cls, gram: Floats, eps: float, targets: Floats) -> "_Regression":
        factor = Factor.of(gram, eps)
        return cls(factor, factor.solve(targets))

    def outputs_without(self, left_out: Bools, values: Floats) -> Floats:
        return values @ self.factor.solution_without(left_out, self.solution)


@dataclass(frozen=True, eq=False)
class HeldOutStatistics:
    """The statistics of training samples, each from a dictionary that lacks it."""

    space: Space
    spans: Spans
    fold_spans: list[tuple[Fold, Spans]]
    regressions: list[_Regression]

    @classmethod
    def of(cls, view: ViewModel, atoms: Ints, folds: Sequence[Fold]) -> "HeldOutStatistics":
        """Fit the statistics of one view so that classes and folds can be left out.

        Parameters
        ----------
        view
            The model's part in that view.
        atoms
            The rows of the training samples that serve as atoms.
        folds
            The folds that `as_known` leaves out in turn.
        """
        space = Space.of(view, atoms)
        dictionary = space.dictionary
        grams = space.kernels(dictionary.atoms)
        spans = Spans.of(dictionary, grams[0])
        fold_spans = [
            (fold, Spans.of(dictionary, grams[0], fold.is_excluded[dictionary.rows]))
            for fold in folds
        ]
        regressions = [
            _Regression.of(gram, eps, space.targets()) for gram, eps in zip(grams, EPS, strict=True)
        ]
        return cls(space, spans, fold_spans, regressions)

    def as_strangers(self, rows: Ints) -> Floats:
        """Return the statistics of the training `rows`, each from a dictionary without its class.

        The result is (n_rows, n_classes, n_statistics). The entries for a sample's own class mean
        nothing.
        """
        labels = self.space.view.training.labels[rows]
        dictionary = self.space.dictionary
        statistics = np.empty(
            (len(rows), len(dictionary.classes), len(STATISTICS)), dtype=np.float32
        )
        for part in batches(len(rows), BATCH_ROWS):
            kernels = self.space.kernels(self.space.stand_in_features(rows[part]))
            statistics[part, :, -1] = self.spans.closeness(kernels[0])
            for label in np.unique(labels[part]):
                in_class = labels[part] == label
                left_out = dictionary.labels == label
                class_kernels = [kernel[in_class] for kernel in kernels]
                statistics[part][in_class, :, :-1] = self._margins(left_out, class_kernels)
        return statistics

    def as_known(self) -> tuple[Ints, Floats]:
        """Return the labels of the atoms that a fold scores, and their statistics for those."""
        dictionary = self.space.dictionary
        statistics = np.full((len(dictionary.rows), len(STATISTICS)), np.nan)
        for fold, spans in self.fold_spans:
            is_scored = fold.is_scored[dictionary.rows]
            if is_scored.any():
                kernels = self.space.kernels(
                    self.space.stand_in_features(dictionary.rows[is_scored])
                )
                left_out = fold.is_excluded[dictionary.rows]
                all_classes = np.dstack(
                    [self._margins(left_out, kernels), spans.closeness(kernels[0])]
                )
                statistics[is_scored] = all_classes[
                    np.arange(len(all_classes)), dictionary.labels[is_scored]
                ]
        was_scored = ~np.isnan(statistics[:, 0])
        return dictionary.labels[was_scored], statistics[was_scored]

    def _margins(self, left_out: Bools, kernels: Sequence[Floats]) -> Floats:
        pairs = zip(self.regressions, kernels, strict=True)
        outputs = (regression.outputs_without(left_out, kernel) for regression, kernel in pairs)
        return np.dstack([margins(output) for output in outputs])
