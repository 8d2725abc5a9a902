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
GAMMAS = (1.0, 0.1)  # over the median squared distance
EPS = (0.01, 0.001)
BATCH_ROWS = 1024


def learns_phi(view: ViewModel) -> bool:
    """Such a Φ has set each known class apart as it has no stranger, so it is not used here."""
    return view.projections[0].setting.projection in LEARNED


@dataclass(frozen=True, eq=False)
class Space:
    """A view's dictionary of some training samples, with every Φ's measurements side by side."""

    view: ViewModel
    sensors: tuple[Sensor, ...]
    distortions: tuple[Distortion | None, ...]
    scaling: Scaling
    dictionary: Dictionary
    median: float

    @classmethod
    def of(cls, view: ViewModel, rows: Ints) -> "Space":
        training, projections = view.training, view.projections
        samples, labels, setting = (
            training.values[rows],
            training.labels[rows],
            projections[0].setting,
        )
        if learns_phi(view):
            setting = replace(setting, projection="none", dim=None, noise=None, bits=None)
            projections = (ProjectionDraw(setting),)
            sensors: tuple[Sensor, ...] = (Sensor.fitted(projections[0], samples, labels),)
        else:
            sensors = view.sensors()
        parts = [sensor(samples) for sensor in sensors]
        by_column = setting.scale == "standard" and not setting.standardises_samples
        scaling = Scaling.fitted(setting.scale, measurements := _joined(parts), by_column)
        atoms = _features(scaling, measurements)
        dictionary = Dictionary.of(atoms, labels, training.n_classes, rows)
        median = median_squared_distance(dictionary)
        dictionary.memo.clear()
        distortions = tuple(map(Distortion.fitted, projections, parts))
        return cls(view, sensors, distortions, scaling, dictionary, median)

    def new_features(self, batch: SampleSet, measured: bool) -> Floats:
        values = batch.in_view(self.view.transform)
        if measured:
            return _features(self.scaling, np.asarray(values, dtype=float))
        return _features(self.scaling, _joined([sensor(values) for sensor in self.sensors]))

    def held_features(self, rows: Ints) -> Floats:
        """Of training samples that stand for new ones, and so get the sensor's noise."""
        samples = self.view.training.values[rows]
        parts = [
            distortion(sensor(samples), "strangers", rows) if distortion else sensor(samples)
            for sensor, distortion in zip(self.sensors, self.distortions, strict=True)
        ]
        return _features(self.scaling, _joined(parts))

    def kernels(self, features: Floats) -> list[Floats]:
        """Each kernel's values, (n_samples, n_atoms)."""
        distances = squared_distances(features, self.dictionary.atoms)
        return [np.exp(distances * (-gamma / self.median)) for gamma in GAMMAS]

    def targets(self) -> Floats:
        return np.eye(len(self.dictionary.classes))[self.dictionary.labels]


def _features(scaling: Scaling, measurements: Array) -> Floats:
    """Centred features keep their lengths, so that their distances owe nothing to the centre.

    A class that is left out has helped to set the centre, and so lies opposite the others.
    """
    features, factors = scaling(measurements)
    return features if scaling.centre is None else features / factors[:, None]


def _joined(parts: Sequence[Array]) -> Array:
    """Sparse samples have no Φ, and so are one part."""
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def margins(outputs: Floats) -> Floats:
    """How far each class's output is above every other class's, and above zero."""
    second, best = np.split(np.partition(outputs, -2, axis=1)[:, -2:], 2, axis=1)
    return np.asarray(outputs - np.maximum(np.where(outputs == best, second, best), 0))


@dataclass(frozen=True, eq=False)
class Spans:
    """For each class its atoms' places, and the inverse Cholesky factor of their Gram + eps·I."""

    positions: list[Ints]
    roots: list[Floats]

    @classmethod
    def of(cls, dictionary: Dictionary, gram: Floats, left: Bools | None = None) -> "Spans":
        places = [np.arange(part.start, part.stop) for part in dictionary.classes]
        if left is not None:
            places = [own[~left[own]] for own in places]
        return cls(places, [Factor.of(gram[np.ix_(own, own)], EPS[0]).root for own in places])

    def closeness(self, rbf: Floats) -> Floats:
        """−log(1 + eps − kᵀ(K + eps·I)⁻¹k) for each class, whose atoms alone make k and K."""
        pairs = zip(self.positions, self.roots, strict=True)
        inside = np.column_stack([squared_norms(rbf[:, own] @ root.T) for own, root in pairs])
        return np.asarray(-np.log(1 + EPS[0] - inside))


@dataclass(frozen=True, eq=False)
class Resemblance:
    """What gives the statistics of new samples. `solutions` are the two regressions'."""

    space: Space
    solutions: list[Floats]
    spans: Spans

    @classmethod
    def of(cls, view: ViewModel, atoms: Ints) -> "Resemblance":
        space = Space.of(view, atoms)
        grams, targets = space.kernels(space.dictionary.atoms), space.targets()
        spans = Spans.of(space.dictionary, grams[0])
        factors = map(Factor.of, grams, EPS)
        return cls(space, [factor.solve(targets) for factor in factors], spans)

    def __call__(self, batch: SampleSet, measured: bool = False) -> Floats:
        """(n_samples, n_classes, n_statistics)."""
        kernels = self.space.kernels(self.space.new_features(batch, measured))
        outputs = [values @ each for values, each in zip(kernels, self.solutions, strict=True)]
        return np.dstack([*map(margins, outputs), self.spans.closeness(kernels[0])])


@dataclass(frozen=True, eq=False)
class _Regression:
    """P = (K + eps·I)⁻¹ and A = PY. Without atoms F, A becomes A − P[:, F]·P[F, F]⁻¹·A[F]."""

    inverse: Floats
    solution: Floats

    @classmethod
    def of(cls, gram: Floats, eps: float, targets: Floats) -> "_Regression":
        inverse = Factor.of(gram, eps).inverse
        return cls(inverse, inverse @ targets)

    def outputs_without(self, left: Bools, values: Floats) -> Floats:
        rows = self.inverse[left]
        pull = Factor.of(rows.compress(left, axis=1)).solve(self.solution[left])
        return values @ self.solution - (values @ rows.T) @ pull


@dataclass(frozen=True, eq=False)
class HeldOutStatistics:
    """The statistics of training samples, each from a dictionary that lacks it."""

    space: Space
    spans: Spans
    fold_spans: list[tuple[Fold, Spans]]
    regressions: list[_Regression]

    @classmethod
    def of(cls, view: ViewModel, atoms: Ints, refits: Sequence[Fold]) -> "HeldOutStatistics":
        space = Space.of(view, atoms)
        dictionary, grams = space.dictionary, space.kernels(space.dictionary.atoms)
        spans = Spans.of(dictionary, grams[0])
        folds = [
            (r, Spans.of(dictionary, grams[0], r.is_excluded[dictionary.rows])) for r in refits
        ]
        regressions = [
            _Regression.of(*each, space.targets()) for each in zip(grams, EPS, strict=True)
        ]
        return cls(space, spans, folds, regressions)

    def as_strangers(self, rows: Ints) -> Floats:
        """(n_rows, n_classes, n_statistics), each without its class, whose own place is void."""
        labels, dictionary = self.space.view.training.labels[rows], self.space.dictionary
        found = np.empty((len(rows), len(dictionary.classes), len(STATISTICS)), dtype=np.float32)
        for part in batches(len(rows), BATCH_ROWS):
            kernels = self.space.kernels(self.space.held_features(rows[part]))
            found[part, :, -1] = self.spans.closeness(kernels[0])
            for label in np.unique(labels[part]):
                own = labels[part] == label
                left = dictionary.labels == label
                found[part][own, :, :-1] = self._margins(left, [each[own] for each in kernels])
        return found

    def as_known(self) -> tuple[Ints, Floats]:
        """The labels of the atoms that a fold holds, and their statistics for those classes."""
        dictionary = self.space.dictionary
        found = np.full((len(dictionary.rows), len(STATISTICS)), np.nan)
        for refit, spans in self.fold_spans:
            if (held := refit.is_scored[dictionary.rows]).any():
                kernels = self.space.kernels(self.space.held_features(dictionary.rows[held]))
                left = refit.is_excluded[dictionary.rows]
                every = np.dstack([self._margins(left, kernels), spans.closeness(kernels[0])])
                found[held] = every[np.arange(len(every)), dictionary.labels[held]]
        some = ~np.isnan(found[:, 0])
        return dictionary.labels[some], found[some]

    def _margins(self, left: Bools, kernels: Sequence[Floats]) -> Floats:
        pairs = zip(self.regressions, kernels, strict=True)
        return np.dstack([margins(each.outputs_without(left, values)) for each, values in pairs])
