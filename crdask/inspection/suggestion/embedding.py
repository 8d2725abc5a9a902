"""Short vectors whose distances say how alike a model finds two samples."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from crdask.arrays import Array, Floats, Ints, batches, safe_divide
from crdask.combine.blend import Blend
from crdask.data.random_streams import random_stream
from crdask.data.sample_set import SampleSet
from crdask.data.sparse import Sparse, is_sparse, row_numbers, row_sums
from crdask.model.fitting import FittedPool
from crdask.model.model import Classifier
from crdask.model.view_model import ViewModel

WIDTH = 2048  # the most coordinates, over all views; folding then errs by 3% of a squared distance
N_SIGNS = 65_521  # a prime, so that the signs do not repeat in step with the folds
BATCH_ROWS = 256


@dataclass(frozen=True, eq=False)
class ViewEmbedding:
    """The coordinates that one view gives: its scaled features, folded if they are too many.

    Folding adds up the features that are a multiple of `width` apart, each with a random sign. It
    keeps distances as a random projection does, at the cost of one addition for each feature.

    Attributes
    ----------
    view, fitted
        The view, and its fit under the first Φ.
    width
        The most coordinates.
    signs : (N_SIGNS,)
        The sign of each feature, repeating.
    gain
        What the coordinates are multiplied by.
    """

    view: ViewModel
    fitted: FittedPool
    width: int
    signs: Floats
    gain: float = 1.0

    def __call__(self, features: Array) -> Floats:
        """Return the coordinates of samples that have these `features` in the view."""
        measurements = self.fitted.sensor(features)
        if is_sparse(measurements):
            coordinates = self._folded_sparse(measurements)
        else:
            coordinates = self._folded(self.fitted.scaling(measurements)[0])
        return (self.gain * coordinates).astype(np.float32)

    def of_training(self, rows: Ints) -> Floats:
        """Return the coordinates of the training samples at `rows`."""
        features = self.view.training.values
        return np.vstack([self(features[rows[part]]) for part in batches(len(rows), BATCH_ROWS)])

    def _folded(self, rows: Floats) -> Floats:
        n_features = rows.shape[1]
        if n_features <= self.width:
            return rows
        signs = np.resize(self.signs, n_features)
        folded = np.zeros((len(rows), self.width))
        for part in batches(n_features, self.width):
            folded[:, : part.stop - part.start] += rows[:, part] * signs[part]
        return folded

    def _folded_sparse(self, rows: Sparse) -> Floats:
        """Fold sparse rows at unit length.

        The model's own scaling would drop the columns that no training sample uses, in which two
        samples of a new class may be most alike.
        """
        numbers, columns, values = row_numbers(rows), rows.indices, rows.data.astype(float)
        factors = safe_divide(1, np.sqrt(row_sums(rows, values**2)))
        folded = np.zeros((len(rows), self.width))
        signed = self.signs[columns % N_SIGNS] * factors[numbers] * values
        np.add.at(folded, (numbers, columns % self.width), signed)
        return folded


@dataclass(frozen=True, eq=False)
class Embedding:
    """The coordinates of all the views that have weight in a model, side by side.

    Every view counts alike, since a blend's weights are unsteady while the labels are few.
    """

    views: tuple[ViewEmbedding, ...]

    @classmethod
    def of(cls, classifier: Classifier, rows: Ints) -> Self:
        """Scale each view of a `classifier` by the spread of its training samples at `rows`."""
        model = classifier.model
        for_clean_samples = replace(model, blend=Blend(model.blend.weights)).pruned()
        used = {each.view.spelling for each in for_clean_samples.views}
        signs = random_stream(0, "embedding").choice([-1.0, 1.0], N_SIGNS)
        views = []
        for view, fits in zip(model.views, classifier.fitted, strict=True):
            if view.view.spelling in used:
                unscaled = ViewEmbedding(view, fits[0], WIDTH // len(used), signs)
                variance = unscaled.of_training(rows).var(axis=0, dtype=float).sum()
                views.append(replace(unscaled, gain=1 / np.sqrt(len(used) * (variance or 1))))
        return cls(tuple(views))

    def __call__(self, batch: SampleSet, rows: Ints) -> Floats:
        """Return the coordinates of some `rows` of a `batch`, whose features scoring has left."""
        return np.hstack([each(batch.in_view(each.view.transform)[rows]) for each in self.views])

    def of_training(self, rows: Ints) -> Floats:
        """Return the coordinates of the training samples at `rows`."""
        return np.hstack([each.of_training(rows) for each in self.views])
