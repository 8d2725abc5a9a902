"""Turning strangers away, at a threshold set by treating each known class as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from crdask.arrays import Array, Bools, Floats, Ints
from crdask.errors import InputError
from crdask.methods.cholesky import Factor
from crdask.methods.dictionary import Dictionary
from crdask.methods.kernels import MAX_EXACT_ATOMS, Kernel, evenly
from crdask.model.cross_fitting import Mapper
from crdask.model.fitting import Fitted
from crdask.model.model import Classifier, Model, ViewModel
from crdask.views.base import Batch

EPS = 0.01


def check_rate(model: Model, rate: float) -> None:
    """Refuse a rate that the model's training samples cannot set."""
    if model.known.training.n_classes < 3:
        raise InputError("--false-accept needs a model of at least three classes")
    if (count := len(_atoms(model))) < ceil(1 / rate):
        raise InputError(
            f"--false-accept {rate:g} needs {ceil(1 / rate):,} training samples, "
            f"but the model has {count:,}; ask for a higher rate"
        )


def _atoms(model: Model) -> Ints:
    return evenly(len(model.known.units), MAX_EXACT_ATOMS)


@dataclass(frozen=True, eq=False)
class _Regression:
    """Kernel ridge from one view's features, under its first Φ, to the classes."""

    view: ViewModel
    fitted: Fitted
    dictionary: Dictionary
    kernel: Kernel
    factor: Factor
    solution: Floats

    @classmethod
    def of(cls, view: ViewModel, rows: Ints) -> "_Regression":
        fitted, training = view.fit()[0], view.training
        features, _ = fitted.scaling(fitted.sensor(training.samples[rows]))
        dictionary = Dictionary.of(features, training.labels[rows], training.n_classes)
        kernel = Kernel.fitted(dictionary, "rbf", 0.3, 2)
        factor = Factor.of(kernel(dictionary.atoms, dictionary.atoms), EPS)
        solution = factor.solve(np.eye(training.n_classes)[dictionary.labels])
        return cls(view, fitted, dictionary, kernel, factor, solution)

    def as_strangers(self) -> Floats:
        atoms, labels = self.dictionary.atoms, self.dictionary.labels
        return np.vstack(
            [
                self.kernel(atoms[labels == label], atoms)
                @ self.factor.solution_without(labels == label, self.solution)
                for label in np.unique(labels)
            ]
        )

    def __call__(self, batch: Batch, measured: bool) -> Floats:
        values: Array = self.view.transform(batch)
        first = values[:, : values.shape[1] // len(self.view.recipes)]
        features, _ = self.fitted.scaling(first if measured else self.fitted.sensor(values))
        return self.kernel(features, self.dictionary.atoms) @ self.solution


def _regressions(model: Model, mapper: Mapper) -> list[_Regression]:
    return mapper(lambda view: _Regression.of(view, _atoms(model)), model.views)


@dataclass(frozen=True, eq=False)
class Rejection:
    threshold: float

    def fit(self, classifier: Classifier, mapper: Mapper) -> "Rejector":
        return Rejector(self, classifier, _regressions(classifier.model, mapper))


@dataclass(frozen=True, eq=False)
class Rejector:
    rejection: Rejection
    classifier: Classifier
    regressions: Sequence[_Regression]

    def rejected(self, batch: Batch, scores: Floats, measured: bool = False) -> Bools:
        """`scores` are the classifier's for this batch."""
        sums = np.mean([each(batch, measured) for each in self.regressions], axis=0)
        labels = self.classifier.blend.predict(scores)
        return np.asarray(sums[np.arange(len(sums)), labels] <= self.rejection.threshold)


def learn_rejection(model: Model, rate: float, mapper: Mapper) -> Rejection:
    check_rate(model, rate)
    sums = np.mean(mapper(_Regression.as_strangers, _regressions(model, mapper)), axis=0)
    return Rejection(float(np.sort(sums.max(axis=1))[-max(int(rate * (len(sums) + 1)), 1)]))
