"""Regularised robust coding (Yang, Zhang, Yang and Zhang 2013), with a quadratic penalty.

The method alternates between weighing each feature by its residual and solving a weighted ridge
problem. That has many local minima, since a rich model can fit a part of the occluder and then
trust it. These things are added to the paper's method:

- The model grows from a few axes under a heavy penalty to all of them under a light one.
- A feature loses weight if its neighbours do. Those are the features that vary most like it among
  the atoms, so in images they are nearby pixels, though the method knows no geometry.
- A region of one value, where the atoms are hardly ever so, has been painted over or saturated. It
  gets no weight, since a smooth model would fit it all too well.
- A strict run and a lenient one are averaged. The first withstands heavy damage, and the second
  keeps the detail of a query that has little.
- A residual that is usual for its feature among the atoms is never an outlier. Otherwise a constant
  background would set the threshold to 0, and all the features that matter would be dropped.
- A query that plain ridge represents as well as it does most atoms keeps all of its features.
"""

from typing import NamedTuple

import numpy as np

from crdask.arrays import Array, Bools, Floats, Ints, batches, evenly_spaced, squared_norms
from crdask.solvers.robust.reweighting import Schedule, reweighted_fits
from crdask.solvers.rows import as_rows, unit_rows

# The first guess at the query is this multiple of the mean atom. A fit that starts too faint
# stays so, because the dark part of an occluder gives it small residuals.
FIRST_GAIN = 2.0
FIRST_RANK = 6
FIRST_EPS = 0.1
# The first step's threshold lies this share of the way from the last step's quantile to 1.
FIRST_LENIENCY = 0.25
# The usual residuals and the neighbours are learned from at most this many atoms.
MAX_REFERENCE_ATOMS = 256
# A feature is one of its own neighbours.
N_NEIGHBOURS = 9
# Features are taken in blocks, whose neighbours are sought up to this many columns to either side.
# That reaches the next line of any usual image, and keeps the search linear in the features.
NEIGHBOUR_BLOCK = 256
NEIGHBOUR_REACH = 2048
# A feature may equal all of its neighbours if it does so in more than this share of the atoms.
USUALLY_FLAT = 0.05
# A query is taken to be undamaged if its residual is within this quantile of theirs.
UNDAMAGED_QUANTILE = 0.75
# Single precision cannot tell a smaller squared residual of a unit query from 0.
MIN_THRESHOLD = 1e-14
# This penalty already gives a coordinate of 0, and a greater one could overflow.
MAX_PENALTY = 1e20


class Strictness(NamedTuple):
    """How strictly one run judges the features.

    Attributes
    ----------
    leniency
        The share of the way from the caller's quantile to 1 at which the threshold lies.
    floor_factor
        A feature's least threshold, over its mean squared residual among the atoms.
    regional_power
        See `Schedule`.
    """

    leniency: float
    floor_factor: float
    regional_power: int


RUNS = (
    Strictness(leniency=0.0, floor_factor=1.0, regional_power=4),
    Strictness(leniency=0.3, floor_factor=2.0, regional_power=1),
)


class RRC:
    """A solver for feature weights w, and the code s of least Σⱼ wⱼ(z − Ψs)ⱼ² + eps·m‖s‖².

    Here m is the atoms' mean squared length, so scaling the atoms or a query changes no weight.
    Each step only approaches that code; stopping early is part of the method, and bounds its time.

    Parameters
    ----------
    atoms : (n, d)
        The columns of Ψ, as rows.
    axes : (rank, d)
        Their leading principal axes, uncentred and orthonormal. Ψs stays in the span of these.
    eps
        The last step's penalty, which is positive.
    quantile
        The quantile of a query's squared residuals that is the strict run's last threshold.
    n_steps
        The number of steps in each run, which is at least 2.
    """

    def __init__(
        self, atoms: Array, axes: Array, eps: float, quantile: float, n_steps: int
    ) -> None:
        atoms = as_rows(atoms, "atoms")
        self._axes = as_rows(axes, "axes", atoms.shape[1])
        self._single_axes = self._axes.astype(np.float32)
        length = np.sqrt(squared_norms(atoms).mean()) or 1.0
        scaled = _AtomsOnAxes.of(atoms / length, self._axes)
        self._to_codes = (scaled.coordinates / scaled.values).T / length
        self._shrinkage = scaled.values / (scaled.values + eps)
        self._schedules = _schedules(scaled, eps, quantile, n_steps)
        reference = atoms[evenly_spaced(len(atoms), MAX_REFERENCE_ATOMS)]
        self._neighbours = _neighbours(reference)
        self._may_be_flat = _is_flat(reference, self._neighbours).mean(axis=0) > USUALLY_FLAT
        usual = squared_norms(scaled.left_out_residuals(len(self._axes), eps))
        self._undamaged_residual = np.quantile(usual, UNDAMAGED_QUANTILE)

    def solve(self, queries: Array) -> tuple[Floats, Floats]:
        """Return the (q, n) codes of the (q, d) `queries`, and their (q, d) weights from 0 to 1."""
        units, lengths = unit_rows(as_rows(queries, "queries", self._axes.shape[1]))
        coordinates = units @ self._axes.T * self._shrinkage
        weights = np.ones_like(units)
        damaged = squared_norms(units - coordinates @ self._axes) > self._undamaged_residual
        single = units[damaged].astype(np.float32)
        usable = self._may_be_flat | ~_is_flat(single, self._neighbours)
        usable[~usable.any(axis=1)] = True
        fits = [
            reweighted_fits(self._single_axes, self._neighbours, schedule, single, usable)
            for schedule in self._schedules
        ]
        run_coordinates, run_weights = zip(*fits, strict=True)
        coordinates[damaged] = np.mean(run_coordinates, axis=0)
        weights[damaged] = np.mean(run_weights, axis=0)
        return (coordinates * lengths[:, None]) @ self._to_codes, weights


class _AtomsOnAxes(NamedTuple):
    """Atoms whose mean squared length is 1, with their principal axes.

    Attributes
    ----------
    atoms : (n, d)
    axes : (rank, d)
    coordinates : (n, rank)
        The atoms on the axes.
    values : (rank,)
        The axes' eigenvalues.
    """

    atoms: Floats
    axes: Floats
    coordinates: Floats
    values: Floats

    @classmethod
    def of(cls, atoms: Floats, axes: Floats) -> "_AtomsOnAxes":
        """Project the `atoms` on their `axes`."""
        coordinates = atoms @ axes.T
        return cls(atoms, axes, coordinates, squared_norms(coordinates.T))

    def left_out_residuals(self, rank: int, eps: float) -> Floats:
        """Return some atoms' residuals under ridge on the first `rank` axes, with penalty `eps`.

        Each is divided by 1 less its leverage, as if that atom had been left out of the fit.
        """
        some = evenly_spaced(len(self.atoms), MAX_REFERENCE_ATOMS)
        coordinates = self.coordinates[some, :rank]
        values = self.values[:rank]
        leverages = coordinates**2 @ (1 / (values + eps))
        residuals = self.atoms[some] - (coordinates * values / (values + eps)) @ self.axes[:rank]
        return np.asarray(residuals / np.maximum(1 - leverages, 1e-9)[:, None])


def _schedules(scaled: _AtomsOnAxes, eps: float, quantile: float, n_steps: int) -> list[Schedule]:
    """Return the schedule of each run. The parameters after the atoms are those of `RRC`."""
    rank = len(scaled.axes)
    remaining = np.linspace(1, 0, n_steps)
    ranks = np.rint(rank ** (1 - remaining) * min(FIRST_RANK, rank) ** remaining).astype(np.int64)
    step_eps = eps ** (1 - remaining) * max(FIRST_EPS, eps) ** remaining
    penalties = np.minimum(np.outer(step_eps, 1 / scaled.values), MAX_PENALTY)

    # A step weighs the residuals of the step before it, and the first those of the mean atom.
    usual = [scaled.atoms.var(axis=0)]
    for earlier_rank, earlier_eps in zip(ranks[:-1], step_eps[:-1], strict=True):
        usual.append(np.mean(scaled.left_out_residuals(earlier_rank, earlier_eps) ** 2, axis=0))

    def schedule(run: Strictness) -> Schedule:
        above = (1 - quantile) * (1 - run.leniency) * (1 - FIRST_LENIENCY * remaining**2)
        return Schedule(
            start=(FIRST_GAIN * scaled.atoms.mean(axis=0)).astype(np.float32),
            ranks=ranks,
            penalties=penalties.astype(np.float32),
            quantiles=1 - above,
            floors=np.maximum(run.floor_factor * np.array(usual), MIN_THRESHOLD).astype(np.float32),
            regional_power=run.regional_power,
        )

    return [schedule(run) for run in RUNS]


def _neighbours(atoms: Floats) -> Ints:
    """Return the features most correlated with each among the `atoms`, as (n_neighbours, d).

    A feature stands in for any of its neighbours that is not positively correlated with it.
    """
    columns, _ = unit_rows((atoms - atoms.mean(axis=0)).T)
    n_features = len(columns)
    count = min(N_NEIGHBOURS, n_features)
    neighbours = np.empty((count, n_features), np.uint32)
    for block in batches(n_features, NEIGHBOUR_BLOCK):
        first = max(block.start - NEIGHBOUR_REACH, 0)
        own = np.arange(block.start, block.stop)[:, None] - first
        correlations = columns[block] @ columns[first : block.stop + NEIGHBOUR_REACH].T
        np.put_along_axis(correlations, own, np.inf, axis=1)
        closest = np.argpartition(correlations, -count, axis=1)[:, -count:]
        is_correlated = np.take_along_axis(correlations, closest, axis=1) > 0
        neighbours[:, block] = first + np.sort(np.where(is_correlated, closest, own), axis=1).T
    return neighbours


def _is_flat(rows: Floats, neighbours: Ints) -> Bools:
    """Return whether each feature of the `rows` equals all of its `neighbours`."""
    is_flat = np.ones(rows.shape, bool)
    for indices in neighbours:
        is_flat &= rows.take(indices, axis=1) == rows
    return is_flat
