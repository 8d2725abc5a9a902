"""The options that turn a view's features into a dictionary: scaling, projection and noise."""

from dataclasses import dataclass

from crdask import thresholds
from crdask.arrays import Ints
from crdask.errors import InputError
from crdask.methods.base import Shape
from crdask.preprocessing.projections import LEARNED, RANDOM
from crdask.preprocessing.scaling import CENTRED
from crdask.preprocessing.sparse_projection import uses_lanczos


@dataclass(frozen=True)
class Setting:
    """One choice of everything that happens to a sample, apart from its split and its view.

    The names of the fields are hashed into stored keys.

    Attributes
    ----------
    scale
        One of `scaling.SCALINGS`.
    projection
        How Φ is made: one of `projections.PROJECTIONS`.
    dim
        The number of measurements, which are the rows of Φ, or None if there is no Φ.
    noise
        The noise on validation and test measurements, as `distortion.noise_level` spells it.
    bits
        The number of bits to which those measurements are quantised.
    impute
        Whether a missing value takes its column's training mean.
    occlude, corrupt
        The share of each validation and test sample that a block covers, and that becomes noise.
    occluder
        The name under which the block's content is stored, if the user gave it.
    """

    scale: str = "unit"
    projection: str = "none"
    dim: int | None = None
    noise: str | None = None
    bits: int | None = None
    impute: bool = False
    occlude: float | None = None
    corrupt: float | None = None
    occluder: str | None = None

    @property
    def random(self) -> bool:
        """Whether Φ is drawn at random, so that realizations differ."""
        return self.projection in RANDOM

    @property
    def standardises_samples(self) -> bool:
        """Whether columns are standardised before Φ is applied."""
        return self.scale == "standard" and self.projection not in ("file", "none")

    @property
    def standardises_measurements(self) -> bool:
        """Whether columns are standardised last, because there is no Φ or it is the user's own."""
        return self.scale == "standard" and not self.standardises_samples

    @property
    def centres_samples(self) -> bool:
        """Whether Φ, if it is learned, is learned from samples less their mean."""
        return self.scale in CENTRED or self.projection == "lda"

    @property
    def distorts(self) -> bool:
        """Whether measurements get noise or are quantised."""
        return (self.noise or "0") != "0" or bool(self.bits)

    @property
    def damages(self) -> bool:
        """Whether validation and test samples are covered or corrupted before any view."""
        return bool(self.occlude or self.corrupt)

    @property
    def learns_to_measure(self) -> bool:
        """Whether the `Sensor` depends on the training samples, and so differs between folds."""
        return self.impute or self.standardises_samples or self.projection in LEARNED

    @property
    def in_span(self) -> bool:
        """Whether sparse samples take coordinates in their whole `Span`, however many they are."""
        return self.projection in ("none", "lda")

    def shape(self, n_raw_features: int, class_sizes: Ints, n_source_rows: int) -> Shape:
        """Return the shape of the dictionary that this setting makes.

        Parameters
        ----------
        n_raw_features
            The number of features before Φ is applied.
        class_sizes : (n_classes,)
            The number of training samples in each class.
        n_source_rows
            The number of rows in the training data that the samples are drawn from.
        """
        n_features = self.dim or n_raw_features
        if self.scale in CENTRED:
            n_features += 1  # the constant coordinate that `Scaling` adds
        return Shape(n_features, tuple(class_sizes.tolist()), n_source_rows, n_raw_features)

    def sparse_footprint(self, shape: Shape, n_used: int) -> int:
        """Return roughly how many numbers are held while sparse samples become a dictionary.

        The dictionary has this `shape`, and the samples have values in `n_used` columns.
        """
        n_atoms = shape.n_atoms
        dim = self.dim or 0
        column_cells = 8 * shape.n_raw_features
        if dim and self.projection not in LEARNED:
            return column_cells + min(2 * dim * shape.n_raw_features, thresholds.HELD_PHI_CELLS)
        if uses_lanczos(self.projection, n_atoms, n_used, dim):
            return column_cells + 4 * dim * (n_used + n_atoms)
        span_cells = n_atoms * min(n_atoms, n_used)
        n_span_copies = 7 if dim else 2
        return column_cells + 4 * dim * n_used + n_span_copies * span_cells


def check_dimension(setting: Setting, n_features: int, n_samples: int, n_classes: int) -> None:
    """Raise an `InputError` if the projection cannot give as many measurements as are asked for.

    Parameters
    ----------
    setting
        Names the projection and the number of measurements.
    n_features, n_samples, n_classes
        The size of the training set.
    """
    limits = {
        "pixels": {"features": n_features},
        "pca": {"features": n_features, "training samples": n_samples},
        "lda": {
            "features": n_features,
            "Fisher directions (one fewer than classes)": n_classes - 1,
        },
    }
    for noun, limit in limits.get(setting.projection, {}).items():
        if (setting.dim or 0) > limit:
            raise InputError(
                f"projection {setting.projection} cannot give dim {setting.dim}: there are only "
                f"{limit} {noun}. Give a --dim of at most {limit}"
            )
