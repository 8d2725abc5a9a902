"""What the samples are. A reader says it, and the run and the model keep it."""

from dataclasses import dataclass

from crdask.scenes import Scene


@dataclass(frozen=True)
class Layout:
    """What the features are, so that views suit them and other files can be matched to them.

    image_shape : (height, width) or (height, width, channels), of which a row is the C order.
    scene : where the samples are the pixels of one, and the features its bands.
    `label_column` is a table's, and `first_index` says whether a LIBSVM file counts from 0 or 1.
    """

    n_features: int
    feature_names: tuple[str, ...] | None = None
    image_shape: tuple[int, ...] | None = None
    label_column: str | None = None
    first_index: int | None = None
    scene: Scene | None = None
