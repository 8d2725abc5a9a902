"""Checks that other samples have the training samples' features."""

from dataclasses import replace

from crdask.errors import InputError
from crdask.layout import Layout
from crdask.readers.names import by
from crdask.readers.rows import SparseRows
from crdask.readers.samples import Samples


def check_matches(samples: Samples, layout: Layout) -> None:
    """Columns are already in the training order; what is left to differ is the shape."""
    ours, theirs = samples.layout.image_shape, layout.image_shape
    if ours and theirs and ours != theirs:
        mend = "use --resize" if ours[2:] == theirs[2:] else "make all grey or all colour"
        raise InputError(
            f"{samples.source} has {by(ours)} images but the training images are {by(theirs)}; "
            f"{mend}"
        )
    if samples.layout.n_features != layout.n_features:
        raise InputError(
            f"{samples.source} has {samples.layout.n_features:,} features per sample but "
            f"{layout.n_features:,} are expected; give it the training data's features"
        )


def padded(samples: Samples, n_features: int) -> Samples:
    """LIBSVM samples with the last features, which are zero throughout and so never written."""
    if samples.layout.first_index is None or samples.layout.n_features >= n_features:
        return samples
    assert isinstance(samples.rows, SparseRows)
    matrix = samples.rows.matrix.copy()
    matrix.resize(matrix.shape[0], n_features)
    layout = replace(samples.layout, n_features=n_features)
    return replace(samples, rows=SparseRows(matrix), layout=layout)
