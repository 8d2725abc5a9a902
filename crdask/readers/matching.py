"""Samples in the shape that the training samples have."""

from dataclasses import replace
from math import prod

from crdask.errors import InputError
from crdask.layout import Layout
from crdask.readers.names import by
from crdask.readers.rows import SparseRows
from crdask.readers.samples import Samples


def matched(samples: Samples, layout: Layout) -> Samples:
    """Columns are already in the training order; what is left to differ is the shape."""
    ours, theirs = samples.layout.image_shape, layout.image_shape
    if ours and theirs and ours != theirs:
        mend = "use --resize" if ours[2:] == theirs[2:] else "make all grey or all colour"
        raise InputError(
            f"{samples.source} has {by(ours)} images but the training images are {by(theirs)}; "
            f"{mend}"
        )
    n_features, first = samples.layout.n_features, samples.layout.first_index
    if first is not None and n_features < layout.n_features:
        # LIBSVM never writes the features at either end that are zero throughout.
        assert isinstance(samples.rows, SparseRows)
        matrix, start = samples.rows.matrix.copy(), 0 if layout.first_index == 0 else first
        matrix.resize(matrix.shape[0], layout.n_features)
        matrix.indices += first - start
        layout = Layout(layout.n_features, first_index=start)
        return replace(samples, rows=SparseRows(matrix), layout=layout)
    if n_features != layout.n_features:
        raise InputError(
            f"{samples.source} has {n_features:,} features per sample but "
            f"{layout.n_features:,} are expected; give it the training data's features"
        )
    return samples


def as_images(samples: Samples, shape: tuple[int, ...]) -> Samples:
    """Flat rows as the images that --image-shape says they are."""
    layout = samples.layout
    is_flat = not layout.scene and all(spec.kind != "text" for spec in layout.columns)
    if not is_flat or prod(shape) != layout.n_features or layout.image_shape not in (None, shape):
        held = by(layout.image_shape or (layout.n_features,)) if is_flat else "no"
        raise InputError(f"{samples.source}: a row has {held} pixels; correct --image-shape")
    return replace(samples, layout=replace(layout, image_shape=shape))
