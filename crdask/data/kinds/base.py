"""What the rest of crdask needs to know about a kind of sample."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar

from crdask.arrays import Array, Ints
from crdask.data.kinds.feature_groups import FeatureGroup, table_groups
from crdask.data.kinds.sketches import Sketcher, SparseSketcher, TableSketcher
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.data.sparse import is_sparse


class Structure(Enum):
    """How the features of a sample relate to each other.

    Attributes
    ----------
    VECTOR
        They are parts of one whole, as an image's pixels are.
    COLUMNS
        Each is a quantity of its own, so it is worth picking out those that matter.
    SEQUENCE
        They follow one another along an axis, on which a pattern may shift.
    BANDS
        They are the spectrum of one pixel of a scene, and its neighbours' are much the same.
    """

    VECTOR = auto()
    COLUMNS = auto()
    SEQUENCE = auto()
    BANDS = auto()


@dataclass(frozen=True)
class SampleKind:
    """A kind of sample, such as an image, as one schema describes it.

    Code outside the readers, the views and the renderers asks the kind, and never looks at the
    schema's shapes. The defaults here suit any vector of numbers, so a new kind needs only a
    `name`, `recognises` and `default_views`; see `register_kind`.

    Attributes
    ----------
    name
        How stored records and the report's renderers know the kind.
    structure
        How its features relate to each other, which decides the default pool.
    has_named_features
        Whether one feature means something to a user, so that it is checked and named alone.
    is_intensities
        Whether all features are intensities on one scale, which `--scale auto` takes into account.
    is_costly_to_view
        Whether a view with stored features, such as an encoder, is slow on each sample. Its work is
        then cut into small tasks.
    can_be_occluded
        Whether `geometry` is a height, a width and any channels, so that a block can cover a part.
    may_stay_sparse
        Whether wide samples that are mostly zero may be held as a sparse matrix.
    is_pixels
        Whether a three-dimensional array holds a sample for each line and column.
    most_view_features
        How many features the default views keep of a large training set, if they reduce it.
    """

    name: ClassVar[str]
    structure: ClassVar[Structure] = Structure.VECTOR
    has_named_features: ClassVar[bool] = True
    is_intensities: ClassVar[bool] = False
    is_costly_to_view: ClassVar[bool] = False
    can_be_occluded: ClassVar[bool] = False
    may_stay_sparse: ClassVar[bool] = True
    is_pixels: ClassVar[bool] = False
    most_view_features: ClassVar[int | None] = None

    schema: Schema

    @classmethod
    def recognises(cls, training: SampleSet) -> bool:
        """Return whether the `training` samples are of this kind. It must not read the labels."""
        raise NotImplementedError

    def default_views(self, n_training: int) -> list[str]:
        """Return the spellings of the views that `auto` means for `n_training` samples."""
        raise NotImplementedError

    @property
    def geometry(self) -> tuple[int, ...] | None:
        """The shape into which views fold a row, if any. It is part of their stored keys."""
        return None

    @property
    def is_one_file_each(self) -> bool:
        """Whether each sample was a file, whose ID is then a path that depends on where it lies."""
        return self.schema.spectrum_files

    def mismatch(self, source: str, other: Schema) -> str | None:
        """Return why new data from `source`, with the `other` schema, does not fit, or None."""
        if other.n_features == self.schema.n_features:
            return None
        return (
            f"{source} has {other.n_features:,} features per sample but "
            f"{self.schema.n_features:,} are expected; give it the training data's features"
        )

    def advice(self, view_names: Collection[str]) -> str | None:
        """Return a suggestion for a job that uses the views with these `view_names`, or None."""
        return None

    def caution(self, other: Schema, n_training: int) -> str | None:
        """Return a caution about labelling new data of the `other` schema, or None.

        `n_training` is the number of samples that the model learned from.
        """
        return None

    def sketcher(self, some_rows: Callable[[], Array]) -> Sketcher | None:
        """Return what the search for near copies compares, or None if there is to be no search.

        `some_rows` reads a sample of the training rows.
        """
        rows = some_rows()
        return SparseSketcher.of(rows) if is_sparse(rows) else TableSketcher.of(rows)

    def feature_groups(self, training: SampleSet, used_columns: Ints | None) -> list[FeatureGroup]:
        """Return the groups of features whose importance is measured.

        `training` holds some labelled samples. If they are sparse, `used_columns` are the columns
        in which any sample has a value.
        """
        return table_groups(self.schema, training, used_columns)

    def with_empty_padding(self, rows: Array) -> Array:
        """Return `rows` with NaN in any cells that only pad a sample to the common width."""
        return rows

    def padded_like(self, changed: Array, rows: Array) -> Array:
        """Return the `changed` copies of `rows`, each with as much padding as its original."""
        return changed

    def without_classes(self, classes: Collection[str]) -> Schema:
        """Return the schema with no trace of these `classes`."""
        return self.schema
