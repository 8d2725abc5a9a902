"""Sums of squares over runs of columns."""

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.solvers.compiled import inner


def segment_energies(rows: Floats, weights: Floats, starts: Ints, stops: Ints) -> Floats:
    """Return Σⱼ weightⱼ·xⱼ² over each segment of each row x.

    Parameters
    ----------
    rows : (n_rows, n_columns)
    weights : (n_columns,)
    starts, stops : (n_segments,)
        Segment i is the columns starts[i]:stops[i].

    Returns
    -------
    (n_rows, n_segments)
    """
    energies = np.empty((len(rows), len(starts)))
    _fill_energies(rows, weights, starts, stops, energies)
    return energies


@inner
def _fill_energies(
    rows: Floats, weights: Floats, starts: Ints, stops: Ints, energies: Floats
) -> None:
    for row in range(len(rows)):
        for segment in range(len(starts)):
            values = rows[row, starts[segment] : stops[segment]]
            factors = weights[starts[segment] : stops[segment]]
            total = 0.0
            for column in range(len(values)):
                total += factors[column] * (values[column] * values[column])
            energies[row, segment] = total
