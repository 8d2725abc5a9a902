"""Turning samples into measurements: filling missing values, and multiplying by Φ."""

from dataclasses import dataclass, replace

import numpy as np

from crdask.arrays import Array, Floats, Ints, batches
from crdask.data.missing_values import column_means, with_gaps_filled
from crdask.data.sparse import as_sparse, is_sparse, times_columns
from crdask.preprocessing.projection_draw import ProjectionDraw
from crdask.preprocessing.projections import lda_phi, pca_phi
from crdask.preprocessing.scaling import inverse_spreads
from crdask.preprocessing.sparse_projection import DrawnPhi, PartialPhi, learn_sparse_phi
from crdask.timing import SENSOR, booked_to

REVISION = 1  # raise it when the same setting gives other features
BATCH_CELLS = 2**18  # samples are converted to float64 in batches that fit the processor's cache
MIN_COMPILED_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Sensor:
    """The map y ↦ Φy from a sample to its measurements, after its missing values are filled.

    Attributes
    ----------
    phi : (dim, n_features)
        Φ, with any standardising of columns folded in. With None, samples are not projected.
    fill : (n_features,)
        The value that a missing cell takes in each column, if the setting imputes.
    factors : (n_features,) or (1,)
        The factors that standardise the columns, if Φ is a `DrawnPhi` and so cannot hold them.
    """

    phi: Floats | DrawnPhi | PartialPhi | None = None
    fill: Floats | None = None
    factors: Floats | None = None

    @classmethod
    def fitted(cls, draw: ProjectionDraw, samples: Array, labels: Ints) -> "Sensor":
        """Return the sensor that a realization gives for a training set.

        Parameters
        ----------
        draw
            The setting, with its Φ unless that is to be learned.
        samples : (n_samples, n_features)
            The training samples, dense or sparse.
        labels : (n_samples,)
            Their classes, which only the projection `lda` reads.
        """
        setting = draw.setting
        sensor = cls()
        if setting.impute:
            sensor = cls(fill=column_means(samples))
            samples = sensor.filled(samples)
        if setting.dim is None:
            return sensor
        factors = inverse_spreads(samples) if setting.standardises_samples else np.ones(1)
        if isinstance(draw.phi, DrawnPhi):
            return replace(sensor, phi=draw.phi, factors=factors)
        if draw.phi is not None:
            return replace(sensor, phi=draw.phi * factors)
        learn = learn_sparse_phi if is_sparse(samples) else _learn_dense_phi
        centred = setting.centres_samples
        phi = learn(setting.projection, samples, labels, setting.dim, factors, centred)
        return replace(sensor, phi=phi)

    def filled(self, samples: Array) -> Floats:
        """Return the `samples` as float64, with missing values filled if the sensor imputes."""
        values = samples.astype(float, copy=False)
        return values if self.fill is None else with_gaps_filled(values, self.fill)

    def works_row_by_row(self, samples: Array) -> bool:
        """Return whether the compiled product measures these `samples`.

        It suits many dense samples, and a Φ that is tall enough yet fits the processor's cache.
        Unlike BLAS, it rounds each row in the same way whatever rows are beside it.
        """
        if self.fill is not None or is_sparse(samples) or not isinstance(self.phi, np.ndarray):
            return False
        is_large = len(samples) >= MIN_COMPILED_ROWS and len(self.phi) >= 32
        return is_large and self.phi.size <= BATCH_CELLS

    @booked_to(SENSOR)
    def __call__(self, samples: Array) -> Floats:
        """Return the measurements of `samples`, as (n_samples, dim).

        With no Φ they are the filled samples themselves, and sparse samples stay sparse.
        """
        if self.phi is None:
            return self.filled(samples)
        if not isinstance(self.phi, np.ndarray):
            rows = self.filled(as_sparse(samples))
            return self.phi(rows if self.factors is None else times_columns(rows, self.factors))
        if is_sparse(samples):
            return np.asarray(self.filled(samples) @ self.phi.T)
        if self.works_row_by_row(samples):
            from crdask.solvers.products import product

            return product(samples, self.phi.T)
        measurements = np.empty((len(samples), len(self.phi)))
        for part in batches(len(samples), max(BATCH_CELLS // samples.shape[1], 256)):
            rows = np.ascontiguousarray(self.filled(samples[part]))
            np.matmul(rows, self.phi.T, out=measurements[part])
        return measurements


def _learn_dense_phi(
    projection: str, samples: Array, labels: Ints, dim: int, factors: Floats, centred: bool
) -> Floats:
    """Return the Φ of `pca` or `lda`. The parameters are those of `learn_sparse_phi`."""
    origin = samples.mean(axis=0, dtype=float) if centred else np.zeros(1)

    def prepare(rows: Array) -> Floats:
        return np.asarray((rows - origin) * factors)

    if projection == "pca":
        return pca_phi(samples, prepare, dim) * factors
    return lda_phi(samples, prepare, labels, dim) * factors
