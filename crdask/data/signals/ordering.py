"""The rule that tells signals from tables and flattened images, by their values alone.

A table's columns could be shuffled and nothing would be lost. A signal's could not, and that shows
in one of two ways. Its neighbouring points are much more alike than its points in general. Or each
row has been standardised, which makes sense only for one quantity, and no column has a level of its
own. Flattened images pass those tests too, but they have a seam at the end of each line.

The thresholds were set with the benchmarks' signals, tables and flattened images in view. Signals
that are mostly noise, and are not standardised, are taken for a table.
"""

import numpy as np

from crdask.arrays import Array, Floats, safe_divide
from crdask.data.missing_values import column_means, with_gaps_filled

MIN_POINTS = 15
MIN_ROWS = 4
# Neighbours are alike if they share this much of what the rest of their row does not explain.
NEIGHBOURLY = 0.5
# One quantity changes its spread gradually: by no more than this factor in a typical step.
MAX_SPREAD_STEP = 1.5
# Of a standardised row's variance, the share that may come from jumps between the columns' means.
MAX_LEVEL_JUMPS = 0.1
# At a seam, neighbours differ by at least this factor more than elsewhere.
SEAM = 1.5
# A margin varies by less than this share of what the busiest part of the lines does.
MARGIN = 0.6
MIN_LINES = 4


def are_ordered(rows: Array) -> bool:
    """Return whether `rows`, some dense training samples, look like signals of one channel."""
    if len(rows) < MIN_ROWS or rows.shape[1] < MIN_POINTS:
        return False
    with np.errstate(all="ignore"):  # values that are too large are refused later, by name
        values = with_gaps_filled(rows.astype(float), column_means(rows))
        if not 0 < values.var(axis=0).sum() < np.inf:
            return False
    units = _standardised(values)
    units = _standardised(units - units.mean(axis=1, keepdims=True) * units.any(axis=0))
    if np.median(_correlations(units, 1)) < NEIGHBOURLY and not _are_standardised_series(values):
        return False
    return _have_one_scale(values) and not _has_lines(values, units)


def _standardised(values: Floats) -> Floats:
    """Return the columns with mean 0 and variance 1, or all 0 if they are constant."""
    spreads = values.std(axis=0) * (np.ptp(values, axis=0) > 0)
    return safe_divide(values - values.mean(axis=0), spreads)


def _correlations(units: Floats, lag: int) -> Floats:
    """Return the correlation of each standardised column with the one `lag` places further on."""
    return np.asarray(np.einsum("ij,ij->j", units[:, lag:], units[:, :-lag]) / len(units))


def _have_one_scale(values: Floats) -> bool:
    spreads = values.std(axis=0)
    steps = np.abs(np.diff(np.log(spreads[spreads > 0])))
    return bool(len(steps) and np.median(steps) <= np.log(MAX_SPREAD_STEP))


def _are_standardised_series(values: Floats) -> bool:
    """Return whether every row is standardised, and the mean row is smooth but for chance.

    Standardised profiles of genes or words fail, since each of their columns has its own level.
    """
    values = (values - values.mean()) / values.std()
    has_unit_variance = np.abs(values.var(axis=1) - 1) <= 0.01
    if np.mean(has_unit_variance & (np.abs(values.mean(axis=1)) <= 0.01)) < 0.95:
        return False
    steps = np.diff(values, axis=1)
    jumps = steps.mean(axis=0) ** 2 - steps.var(axis=0, ddof=1) / len(steps)
    return bool(jumps.mean() / 2 <= MAX_LEVEL_JUMPS)


def _has_lines(values: Floats, units: Floats) -> bool:
    """Return whether the rows fold into lines, as images and interleaved channels do.

    A point is then like the one a whole line further on, as in a periodic signal. But at the end
    of each line there is a seam: a point is unlike its neighbour there, or lies in a blank margin.
    """
    n_points, differences = units.shape[1], 1 - _correlations(units, 1)
    spreads = (values - np.median(values, axis=1, keepdims=True)).std(axis=0)
    for width in range(2, n_points // MIN_LINES + 1):
        if n_points % width:
            continue
        is_seam = np.arange(1, n_points) % width == 0
        across, along = np.median(differences[is_seam]), np.median(differences[~is_seam])
        down = 1 - np.median(_correlations(units, width))
        by_place = spreads.reshape(-1, width).mean(axis=0)
        has_margins = by_place[[0, -1]].max() < MARGIN * by_place.max() and down < SEAM * along
        if has_margins or across > SEAM * max(along, down):
            return True
    return False
