"""From samples to measurements: imputation, Φ, and a real sensor's noise and quantisation."""

import re
from dataclasses import dataclass, replace

import numpy as np
import xxhash

from crdask import thresholds
from crdask.arrays import Array, Floats, Ints, batches
from crdask.data.missing_values import column_means, with_gaps_filled
from crdask.data.random_streams import random_stream
from crdask.data.sparse import (
    as_sparse,
    is_sparse,
    times_columns,
)
from crdask.errors import InputError
from crdask.methods.base import Shape
from crdask.preprocessing.projections import LEARNED, RANDOM, lda_phi, pca_phi, random_phi
from crdask.preprocessing.scaling import CENTRED, inverse_spreads
from crdask.preprocessing.sparse_projection import DrawnPhi, PartialPhi, by_lanczos, learned_phi

REVISION = 1  # raise it when the same setting gives other features
BATCH_CELLS = 2**18  # converted to float64 while they still fit the processor's cache
NOISE_PAGE = 256


@dataclass(frozen=True)
class Setting:
    """Everything but the split that turns samples into features."""

    scale: str = "unit"
    projection: str = "none"
    dim: int | None = None
    noise: str | None = None
    bits: int | None = None
    impute: bool = False

    @property
    def random(self) -> bool:
        return self.projection in RANDOM

    @property
    def standardises_samples(self) -> bool:
        """A user's own Φ is applied as it is, so there `standard` acts on the measurements."""
        return self.scale == "standard" and self.projection not in ("file", "none")

    @property
    def standardises_measurements(self) -> bool:
        return self.scale == "standard" and not self.standardises_samples

    @property
    def centres_samples(self) -> bool:
        """Whether Φ, if it is learned, is learned from samples that have lost their mean."""
        return self.scale in CENTRED or self.projection == "lda"

    @property
    def distorts(self) -> bool:
        return (self.noise or "0") != "0" or bool(self.bits)

    @property
    def learns_to_measure(self) -> bool:
        return self.impute or self.standardises_samples or self.projection in LEARNED

    @property
    def in_span(self) -> bool:
        """Whether sparse samples take coordinates in their whole span, however many they are."""
        return self.projection in ("none", "lda")

    def shape(self, n_raw_features: int, class_sizes: Ints, n_source_rows: int) -> Shape:
        """Of the dictionary that it makes of such samples."""
        n_features = (self.dim or n_raw_features) + (self.scale in CENTRED)
        return Shape(n_features, tuple(class_sizes.tolist()), n_source_rows, n_raw_features)

    def sparse_footprint(self, shape: Shape, n_used: int) -> int:
        """Roughly how many numbers it takes to make sparse samples into such a dictionary."""
        n_atoms, dim, by_column = shape.n_atoms, self.dim or 0, 8 * shape.n_raw_features
        if dim and self.projection not in LEARNED:
            return by_column + min(2 * dim * shape.n_raw_features, thresholds.HELD_PHI_CELLS)
        if by_lanczos(self.projection, n_atoms, n_used, dim):
            return by_column + 4 * dim * (n_used + n_atoms)
        return by_column + 4 * dim * n_used + (7 if dim else 2) * n_atoms * min(n_atoms, n_used)


def check_dimension(setting: Setting, n_features: int, n_samples: int, n_classes: int) -> None:
    limits = {
        "pixels": {"features": n_features},
        "pca": {"features": n_features, "training samples": n_samples},
        "lda": {
            "features": n_features,
            "Fisher directions (one fewer than classes)": n_classes - 1,
        },
    }
    for what, limit in limits.get(setting.projection, {}).items():
        if (setting.dim or 0) > limit:
            raise InputError(
                f"projection {setting.projection} cannot give dim {setting.dim}: "
                f"there are only {limit} {what}"
            )


@dataclass(frozen=True, eq=False)
class ProjectionDraw:
    """A setting with one realization of Φ. `phi` is the random or the user's own matrix."""

    setting: Setting
    seed: int = 0
    realization: int = 0
    phi: Floats | DrawnPhi | None = None

    @classmethod
    def drawn(
        cls,
        setting: Setting,
        seed: int,
        realization: int,
        n_features: int,
        own: Floats | None = None,
        sparse: bool = False,
    ) -> "ProjectionDraw":
        """With a random Φ if the setting has one, and otherwise with the user's `own`, if any."""
        if not (setting.random and setting.dim):
            return cls(setting, seed, realization, own)
        draw = (
            DrawnPhi
            if sparse and setting.dim * n_features > thresholds.WHOLE_PHI_CELLS
            else random_phi
        )
        phi = draw(seed, setting.projection, setting.dim, realization, n_features)
        return cls(setting, seed, realization, phi)

    def expect(self, columns: Ints) -> None:
        """Ready a Φ that is not held whole for samples that use these columns."""
        if isinstance(self.phi, DrawnPhi):
            self.phi.hold(columns)

    def phi_hash(self) -> int:
        if isinstance(self.phi, DrawnPhi):
            return self.phi.hash()
        return xxhash.xxh3_64_intdigest(np.asarray(self.phi, "<f4").data)


@dataclass(frozen=True, eq=False)
class Sensor:
    """y ↦ Φy, with any standardising of columns folded into Φ, after empty cells take `fill`.

    factors : the standardising, where Φ is not held whole to have it folded in.
    """

    phi: Floats | DrawnPhi | PartialPhi | None = None
    fill: Floats | None = None
    factors: Floats | None = None

    @classmethod
    def fitted(cls, recipe: ProjectionDraw, samples: Array, labels: Ints) -> "Sensor":
        setting, sensor = recipe.setting, cls()
        if setting.impute:
            sensor = cls(fill=column_means(samples))
            samples = sensor.filled(samples)
        if setting.dim is None:
            return sensor
        factors = inverse_spreads(samples) if setting.standardises_samples else np.ones(1)
        if isinstance(recipe.phi, DrawnPhi):
            return replace(sensor, phi=recipe.phi, factors=factors)
        if recipe.phi is not None:
            return replace(sensor, phi=recipe.phi * factors)
        centred = setting.centres_samples
        if is_sparse(samples):
            phi = learned_phi(setting.projection, samples, labels, setting.dim, factors, centred)
            return replace(sensor, phi=phi)
        origin = samples.mean(axis=0, dtype=float) if centred else np.zeros(1)

        def prepare(rows: Array) -> Floats:
            return np.asarray((rows - origin) * factors)

        if setting.projection == "pca":
            return replace(sensor, phi=pca_phi(samples, prepare, setting.dim) * factors)
        return replace(sensor, phi=lda_phi(samples, prepare, labels, setting.dim) * factors)

    def filled(self, samples: Array) -> Floats:
        values = samples.astype(float, copy=False)
        return values if self.fill is None else with_gaps_filled(values, self.fill)

    def __call__(self, samples: Array) -> Floats:
        if self.phi is None:
            return self.filled(samples)
        if not isinstance(self.phi, np.ndarray):
            rows = self.filled(as_sparse(samples))
            return self.phi(rows if self.factors is None else times_columns(rows, self.factors))
        if is_sparse(samples):
            return np.asarray(self.filled(samples) @ self.phi.T)
        if self.fill is None and _suits_own_product(samples, self.phi):
            from crdask.solvers.products import product

            return product(samples, self.phi.T)
        measurements = np.empty((len(samples), len(self.phi)))
        for part in batches(len(samples), max(BATCH_CELLS // samples.shape[1], 256)):
            rows = np.ascontiguousarray(self.filled(samples[part]))
            np.matmul(rows, self.phi.T, measurements[part])
        return measurements


def _suits_own_product(samples: Array, phi: Floats) -> bool:
    """It takes many samples, and a Φ that stays in the processor's cache."""
    return len(samples) >= 1000 and len(phi) >= 32 and phi.size <= BATCH_CELLS


def noise_level(text: str) -> str | None:
    """One spelling for each level: a standard deviation such as `0.1`, or an SNR such as `20dB`."""
    number, in_decibels = re.subn(r"\s*db$", "", text.strip(), flags=re.IGNORECASE)
    try:
        value = float(number)
    except ValueError:
        value = np.nan
    if not (abs(value) <= 300 if in_decibels else 0 <= value < np.inf):
        raise InputError(f"noise {text!r} is neither a standard deviation (0.1) nor an SNR (20dB)")
    return f"{value:.12g}dB" if in_decibels else f"{value:.12g}" if value else None


@dataclass(frozen=True, eq=False)
class Distortion:
    """What a real sensor does to validation and test measurements.

    deviation : of the Gaussian noise; an SNR is against the training measurements' mean square.
    span : (2, dim), the training measurements' range, which the quantiser's levels divide evenly.
    """

    recipe: ProjectionDraw
    deviation: float
    span: Floats

    @classmethod
    def fitted(cls, recipe: ProjectionDraw, measurements: Floats) -> "Distortion | None":
        if not recipe.setting.distorts:
            return None
        span = np.array([measurements.min(axis=0), measurements.max(axis=0)])
        return cls.of(recipe, float(np.mean(measurements**2)), span)

    @classmethod
    def of(cls, recipe: ProjectionDraw, mean_square: float, span: Floats) -> "Distortion":
        noise = recipe.setting.noise or "0"
        deviation = float(noise.removesuffix("dB"))
        if noise.endswith("dB"):
            deviation = float(np.sqrt(mean_square / 10 ** (deviation / 10)))
        return cls(recipe, deviation, span)

    def __call__(self, measurements: Floats, purpose: str, places: Ints) -> Floats:
        """`places` number the samples within `purpose`, so that batching changes no noise."""
        if self.deviation:
            measurements = measurements + self.deviation * self._noise(purpose, places)
        if not (bits := self.recipe.setting.bits):
            return measurements
        low, step = self.span[0], (self.span[1] - self.span[0]) / 2**bits
        levels = np.clip((measurements - low) // np.where(step > 0, step, 1), 0, 2**bits - 1)
        return np.asarray(low + (levels + 0.5) * step)

    def _noise(self, purpose: str, places: Ints) -> Floats:
        recipe, dim = self.recipe, self.span.shape[1]
        noise = np.empty((len(places), dim))
        pages, lines = np.divmod(places, NOISE_PAGE)
        for page in np.unique(pages).tolist():
            names = (recipe.setting.projection, dim, recipe.realization, purpose, page)
            drawn = random_stream(recipe.seed, "noise", *names).standard_normal((NOISE_PAGE, dim))
            noise[pages == page] = drawn[lines[pages == page]]
        return noise
