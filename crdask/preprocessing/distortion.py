"""The noise and the quantisation that a real sensor adds to its measurements."""

import re
from dataclasses import dataclass

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.data.random_streams import random_stream
from crdask.errors import InputError
from crdask.preprocessing.projection_draw import ProjectionDraw

NOISE_PAGE = 256  # so many consecutive samples take their noise from one random stream


def noise_level(text: str) -> str | None:
    """Return the one spelling of the level of noise in `text`, or None for no noise.

    A level is a standard deviation such as `0.1`, or a signal-to-noise ratio such as `20dB`.
    Any other text raises an `InputError`.
    """
    number, in_decibels = re.subn(r"\s*db$", "", text.strip(), flags=re.IGNORECASE)
    try:
        value = float(number)
    except ValueError:
        value = np.nan
    is_valid = abs(value) <= 300 if in_decibels else 0 <= value < np.inf
    if not is_valid:
        raise InputError("noise is a standard deviation, as in 0.1, or an SNR, as in 20dB")
    if in_decibels:
        return f"{value:.12g}dB"
    return f"{value:.12g}" if value else None


@dataclass(frozen=True, eq=False)
class Distortion:
    """What a real sensor does to validation and test measurements.

    Attributes
    ----------
    draw
        Gives the number of bits, and the seed and realization that decide the noise.
    deviation
        The standard deviation of the Gaussian noise.
    bounds : (2, dim)
        The least and greatest training measurements. The quantiser divides that range evenly.
    """

    draw: ProjectionDraw
    deviation: float
    bounds: Floats

    @classmethod
    def fitted(cls, draw: ProjectionDraw, measurements: Floats) -> "Distortion | None":
        """Return the distortion for these training `measurements`, or None if `draw` has none."""
        if not draw.setting.distorts:
            return None
        bounds = np.array([measurements.min(axis=0), measurements.max(axis=0)])
        return cls.of(draw, float(np.mean(measurements**2)), bounds)

    @classmethod
    def of(cls, draw: ProjectionDraw, mean_square: float, bounds: Floats) -> "Distortion":
        """Return the distortion, given a summary of the training measurements.

        Parameters
        ----------
        draw, bounds
            As for `Distortion`.
        mean_square
            The training measurements' mean square, which is the signal of a signal-to-noise ratio.
        """
        noise = draw.setting.noise or "0"
        if not noise.endswith("dB"):
            return cls(draw, float(noise), bounds)
        decibels = float(noise.removesuffix("dB"))
        return cls(draw, float(np.sqrt(mean_square / 10 ** (decibels / 10))), bounds)

    def __call__(self, measurements: Floats, purpose: str, indices: Ints) -> Floats:
        """Return the measurements with noise added, and then quantised.

        Parameters
        ----------
        measurements : (n_samples, dim)
            The clean measurements.
        purpose
            Names the set of samples, such as one resample's test set. Each set has its own noise.
        indices : (n_samples,)
            The samples' indices within that set, so that batching does not change the noise.
        """
        if self.deviation:
            measurements = measurements + self.deviation * self._noise(purpose, indices)
        bits = self.draw.setting.bits
        if not bits:
            return measurements
        low, high = self.bounds
        step = (high - low) / 2**bits
        levels = np.clip((measurements - low) // np.where(step > 0, step, 1), 0, 2**bits - 1)
        return np.asarray(low + (levels + 0.5) * step)

    def _noise(self, purpose: str, indices: Ints) -> Floats:
        """Return standard normal noise, as (n_samples, dim)."""
        dim = self.bounds.shape[1]
        noise = np.empty((len(indices), dim))
        pages, offsets = np.divmod(indices, NOISE_PAGE)
        for page in np.unique(pages).tolist():
            names = (self.draw.setting.projection, dim, self.draw.realization, purpose, page)
            random = random_stream(self.draw.seed, "noise", *names)
            on_page = pages == page
            noise[on_page] = random.standard_normal((NOISE_PAGE, dim))[offsets[on_page]]
        return noise
