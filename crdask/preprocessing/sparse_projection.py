"""Φ for sparse samples, held only in the columns that they use."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import scipy
import xxhash

from crdask import thresholds
from crdask.arrays import Floats, Ints, batches
from crdask.data.sparse import Sparse, times_columns, used_columns
from crdask.preprocessing.projections import as_phi, lda_phi, pca_phi, random_rows
from crdask.preprocessing.sparse_embedding import Span

BLOCK_CELLS = 2**20


def _project(samples: Sparse, blocks: Iterable[Floats]) -> Floats:
    """Return the samples' measurements under a Φ that comes in `blocks` of rows."""
    return np.hstack([samples @ block.T for block in blocks])


@dataclass(frozen=True, eq=False)
class PartialPhi:
    """Some of the columns of a Φ.

    Attributes
    ----------
    columns : (n_columns,)
        The columns' ascending indices.
    values : (dim, n_columns)
        The entries of Φ in those columns.
    """

    columns: Ints
    values: Floats

    def __call__(self, samples: Sparse) -> Floats:
        """Return the measurements of `samples`, whose values in any other column are ignored."""
        parts = batches(len(self.values), BLOCK_CELLS // max(len(self.columns), 1))
        return _project(samples[:, self.columns], (self.values[part] for part in parts))


@dataclass(eq=False)
class DrawnPhi:
    """The Φ that `random_phi` gives for the same arguments, when it is too large to hold whole.

    The columns that samples use are `cached` if there is room. Otherwise Φ is drawn anew for each
    call, a few rows at a time. Threads may share it: each uses the cache that it made or found,
    even if another replaces that.
    """

    seed: int
    projection: str
    dim: int
    realization: int
    n_features: int
    cached: PartialPhi | None = field(default=None, init=False)
    _hash: int | None = field(default=None, init=False)

    def __call__(self, samples: Sparse) -> Floats:
        """Return the measurements of `samples`, as (n_samples, dim)."""
        part = self.cache_columns(used_columns(samples))
        return _project(samples, self._blocks()) if part is None else part(samples)

    def cache_columns(self, columns: Ints) -> PartialPhi | None:
        """Keep these `columns` of Φ and return them, or return None if they are too many.

        Earlier columns are kept too if there is room, so that one draw serves many calls.
        """
        part = self.cached  # read once, since another thread may replace it
        if part is not None:
            if np.isin(columns, part.columns).all():
                return part
            both = np.union1d(columns, part.columns)
            if len(both) * self.dim <= thresholds.HELD_PHI_CELLS:
                columns = both
        if len(columns) * self.dim > thresholds.HELD_PHI_CELLS:
            return None
        values = np.concatenate([block[:, columns] for block in self._blocks()])
        self.cached = part = PartialPhi(columns, values)
        return part

    def hash(self) -> int:
        """Return a hash of all the entries in float32, as for a Φ that is held whole."""
        if self._hash is None:
            for _ in self._blocks():
                pass
        assert self._hash is not None
        return self._hash

    def _blocks(self) -> Iterator[Floats]:
        """Yield all of Φ, a few rows at a time, and note its hash on the way."""
        content = xxhash.xxh3_64()
        size = BLOCK_CELLS // self.n_features
        draw = self.seed, self.projection, self.dim, self.realization, self.n_features
        for block in random_rows(*draw, size):
            content.update(block.data)
            yield block
        self._hash = content.intdigest()


def uses_lanczos(projection: str, n_samples: int, n_used: int, dim: int) -> bool:
    """Return whether Lanczos's method learns Φ, as it does for a few axes of many sparse samples.

    Parameters
    ----------
    projection, dim
        Those of the setting.
    n_samples, n_used
        The number of training samples, and of the columns in which they have values.
    """
    max_direct_rank = max(thresholds.MAX_DIRECT_PCA_SAMPLES, 4 * dim)
    return projection == "pca" and min(n_samples, n_used) > max_direct_rank


def learn_sparse_phi(
    projection: str, samples: Sparse, labels: Ints, dim: int, factors: Floats, centred: bool
) -> Floats | PartialPhi:
    """Return the Φ that `pca_phi` or `lda_phi` would give if the samples were dense.

    Parameters
    ----------
    projection
        "pca" or "lda".
    samples : sparse (n_samples, n_features)
        The training samples.
    labels : (n_samples,)
        Their classes.
    dim
        The number of rows of Φ.
    factors : (n_features,) or (1,)
        What each column is multiplied by first. They are folded into Φ.
    centred
        Whether Φ is learned from the samples less their mean.

    Returns
    -------
    (dim, n_features) or PartialPhi
        Φ, or only its used columns if the whole would be large.
    """
    used = used_columns(samples)
    n_features = samples.shape[1]
    if uses_lanczos(projection, len(samples), len(used), dim):
        directions = _leading_directions(times_columns(samples, factors)[:, used], dim, centred)
    else:
        span = Span.fitted(samples, factors)
        rows = span(samples)
        if centred:
            rows -= rows.mean(axis=0)
        if projection == "pca":
            phi_in_span = pca_phi(rows, np.asarray, dim)
        else:
            phi_in_span = lda_phi(rows, np.asarray, labels, dim)
        directions = span.in_columns(phi_in_span, used)
    values = as_phi(directions.T, dim) if len(used) else directions
    values *= np.broadcast_to(factors, n_features)[used]
    if dim * n_features > thresholds.WHOLE_PHI_CELLS:
        return PartialPhi(used, values)
    whole = np.zeros((dim, n_features))
    whole[:, used] = values
    return whole


def _leading_directions(rows: Sparse, count: int, centred: bool) -> Floats:
    """Return principal axes as rows, by Lanczos's method, which never forms the Gram matrix."""

    def centre(weights: Floats) -> Floats:
        return np.asarray(weights - weights.mean(axis=0)) if centred else weights

    shape = len(rows), len(rows)
    columns = rows.T
    gram = scipy.sparse.linalg.LinearOperator(
        shape, lambda weights: centre(rows @ (columns @ centre(weights))), dtype=float
    )
    start = np.random.RandomState(0).standard_normal(len(rows))
    values, vectors = scipy.sparse.linalg.eigsh(gram, count, v0=start, tol=1e-10)
    order = np.flatnonzero(values > 1e-13 * values.max())[::-1]
    return np.asarray(columns @ centre(vectors[:, order] / np.sqrt(values[order]))).T
