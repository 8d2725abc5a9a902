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


def _times(samples: Sparse, blocks: Iterable[Floats]) -> Floats:
    return np.hstack([samples @ block.T for block in blocks])


@dataclass(frozen=True, eq=False)
class PartialPhi:
    """`values` is (dim, n_columns), the entries of Φ in these ascending `columns`."""

    columns: Ints
    values: Floats

    def __call__(self, samples: Sparse) -> Floats:
        """Values in any other column count for nothing."""
        parts = batches(len(self.values), BLOCK_CELLS // max(len(self.columns), 1))
        return _times(samples[:, self.columns], (self.values[part] for part in parts))


@dataclass(eq=False)
class DrawnPhi:
    """The Φ of `random_phi`, drawn anew, some rows at a time, for columns that are not `as_format`.

    Threads may share it: each uses the part that it drew or found, whoever replaces that.
    """

    seed: int
    projection: str
    dim: int
    realization: int
    n_features: int
    held: PartialPhi | None = field(default=None, init=False)
    _hash: int | None = field(default=None, init=False)

    def __call__(self, samples: Sparse) -> Floats:
        part = self.hold(used_columns(samples))
        return _times(samples, self._blocks()) if part is None else part(samples)

    def hold(self, columns: Ints) -> PartialPhi | None:
        """Keep these columns and earlier ones, if there is room: one draw serves many calls."""
        if (part := self.held) is not None:
            if np.isin(columns, part.columns).all():
                return part
            both = np.union1d(columns, part.columns)
            columns = both if len(both) * self.dim <= thresholds.HELD_PHI_CELLS else columns
        if len(columns) * self.dim > thresholds.HELD_PHI_CELLS:
            return None
        values = np.concatenate([block[:, columns] for block in self._blocks()])
        self.held = part = PartialPhi(columns, values)
        return part

    def hash(self) -> int:
        """Of all its entries in float32, as for a Φ that is held whole."""
        if self._hash is None:
            for _ in self._blocks():
                pass
        assert self._hash is not None
        return self._hash

    def _blocks(self) -> Iterator[Floats]:
        content, size = xxhash.xxh3_64(), BLOCK_CELLS // self.n_features
        draw = self.seed, self.projection, self.dim, self.realization, self.n_features
        for block in random_rows(*draw, size):
            content.update(block.data)
            yield block
        self._hash = content.intdigest()


def by_lanczos(projection: str, n_samples: int, n_used: int, dim: int) -> bool:
    """Whether a few axes are wanted of many samples."""
    return projection == "pca" and min(n_samples, n_used) > max(
        thresholds.MAX_DIRECT_PCA_SAMPLES, 4 * dim
    )


def learned_phi(
    projection: str, samples: Sparse, labels: Ints, dim: int, factors: Floats, centred: bool
) -> Floats | PartialPhi:
    """What `pca_phi` or `lda_phi` gives for the dense samples, with the `factors` folded in."""
    used, n_features = used_columns(samples), samples.shape[1]
    if by_lanczos(projection, len(samples), len(used), dim):
        directions = _leading_directions(times_columns(samples, factors)[:, used], dim, centred)
    else:
        span = Span.fitted(samples, factors)
        rows = span(samples)
        rows -= rows.mean(axis=0) * centred
        pca = projection == "pca"
        found = pca_phi(rows, np.asarray, dim) if pca else lda_phi(rows, np.asarray, labels, dim)
        directions = span.in_columns(found, used)
    values = as_phi(directions.T, dim) if len(used) else directions
    values *= np.broadcast_to(factors, n_features)[used]
    if dim * n_features > thresholds.WHOLE_PHI_CELLS:
        return PartialPhi(used, values)
    whole = np.zeros((dim, n_features))
    whole[:, used] = values
    return whole


def _leading_directions(rows: Sparse, count: int, centred: bool) -> Floats:
    """Principal axes by Lanczos's method, which never forms the Gram matrix."""

    def centre(weights: Floats) -> Floats:
        return np.asarray(weights - weights.mean(axis=0) * centred)

    shape, columns = (len(rows),) * 2, rows.T
    gram = scipy.sparse.linalg.LinearOperator(
        shape, lambda weights: centre(rows @ (columns @ centre(weights))), dtype=float
    )
    start = np.random.RandomState(0).standard_normal(len(rows))
    values, vectors = scipy.sparse.linalg.eigsh(gram, count, v0=start, tol=1e-10)
    order = np.flatnonzero(values > 1e-13 * values.max())[::-1]
    return np.asarray(columns @ centre(vectors[:, order] / np.sqrt(values[order]))).T
