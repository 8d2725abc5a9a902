"""A model's training samples, with some added or with classes removed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from crdask.arrays import Array, Bools, Ints, Texts
from crdask.data.codes import encode_labels
from crdask.data.hashing import row_hashes
from crdask.data.row_source import SlicedRows
from crdask.data.schema import ColumnSpec, Schema
from crdask.data.sparse import as_format, is_sparse, stacked, used_columns
from crdask.model.fitting import Training
from crdask.model.known_samples import Key, are_same_rows, find_known, keys_of
from crdask.model.model import TrainingSet
from crdask.splitting.groups import SampleFile, find_groups
from crdask.views.registry import NamedView


@dataclass(frozen=True, eq=False)
class Labelled:
    """Samples whose labels are names, so that classes can come and go.

    ids, groups : "" for a sample that has none.
    features : the samples in the views whose features a model stores.
    """

    samples: Array
    schema: Schema
    labels: Texts
    rows: Ints
    ids: Texts
    groups: Texts
    positions: Ints | None
    features: dict[NamedView, Array]

    @classmethod
    def of(cls, known: TrainingSet, classes: list[str], features: dict[NamedView, Array]) -> Self:
        training, blank = known.training, np.full(len(known.units), "")
        ids, groups = (blank if each is None else each for each in (known.ids, known.groups))
        labels, schema = np.array(classes)[training.labels], known.schema
        return cls(
            training.samples, schema, labels, training.rows, ids, groups, known.positions, features
        )

    def where(self, kept: Bools) -> Self:
        """Row numbers start afresh, since their gaps would tell where the others had been."""
        return replace(
            self,
            samples=self.samples[kept],
            labels=self.labels[kept],
            rows=np.arange(kept.sum()),
            ids=self.ids[kept],
            groups=self.groups[kept],
            positions=None if self.positions is None else self.positions[kept],
            features={view: values[kept] for view, values in self.features.items()},
        )

    def without(self, classes: Collection[str]) -> Self:
        """With no trace of them: not a category that only they had, nor a wider number type."""
        rest = self.where(~np.isin(self.labels, list(classes)))
        if rest.schema.columns and not is_sparse(rest.samples):
            seen = set(compress(_features_of(rest.schema.columns), (rest.samples == 1).any(0)))
            rest = rest.encoded_by(
                [
                    replace(spec, values=tuple(v for v in spec.values if (spec.name, v) in seen))
                    for spec in rest.schema.inputs
                ]
            )
        if scene := rest.schema.scene:
            kept = tuple(pair for pair in scene.class_values if pair[0] not in classes)
            rest = replace(
                rest, schema=replace(rest.schema, scene=replace(scene, class_values=kept))
            )
        return replace(rest, samples=_narrowest(rest.samples))

    def encoded_by(self, inputs: Sequence[ColumnSpec]) -> Self:
        """With these categories for the columns of text. New ones hold zeros."""
        text = {spec.name: spec for spec in inputs if spec.kind == "text"}
        columns = tuple(text.get(spec.name, spec) for spec in self.schema.columns)
        if columns == self.schema.columns:
            return self
        old = {name: at for at, name in enumerate(_features_of(self.schema.columns))}
        padded = np.column_stack([self.samples, np.zeros(len(self.samples))])
        samples = padded.take([old.get(name, -1) for name in _features_of(columns)], axis=1)
        names = Schema.of(columns).feature_names
        schema = replace(
            self.schema, n_features=samples.shape[1], feature_names=names, columns=columns
        )
        return replace(self, samples=samples, schema=schema)

    def positions_of(self, other: Self) -> Ints:
        """Return, for each of the other's samples, its position among these, or NEW."""
        return find_known(self._keys, other._keys)

    def alike(self, other: Self) -> tuple[int, int]:
        """How many of the other's samples have the values of one here, and how many its ID."""
        values = {key.values for key in self._keys}
        same_id = np.isin(other.ids, self.ids[self.ids != ""])
        return sum(key.values in values for key in other._keys), int(same_id.sum())

    def equals(self, other: Self) -> bool:
        """Return whether the two have the same samples, labels, IDs and groups, in one order."""
        names = ("labels", "ids", "groups")
        same = all(np.array_equal(getattr(self, name), getattr(other, name)) for name in names)
        return same and are_same_rows(self.samples, other.samples)

    @cached_property
    def _keys(self) -> list[Key]:
        """A file is known by its values alone, since its path depends on where it is read from."""
        are_files = self.schema.image_shape or self.schema.spectrum_files
        ids = np.full(len(self.ids), "a file") if are_files else self.ids
        return keys_of(as_format(self.samples, self.schema.sparse), ids, self.labels)

    def followed_by(self, other: Self) -> Self:
        places = None
        if self.positions is not None and other.positions is not None:
            places = np.concatenate([self.positions, other.positions])
        return replace(
            self,
            samples=stacked([self.samples, as_format(other.samples, is_sparse(self.samples))]),
            labels=np.concatenate([self.labels, other.labels]),
            rows=np.concatenate([self.rows, self.rows.max(initial=-1) + 1 + other.rows]),
            ids=np.concatenate([self.ids, other.ids]),
            groups=np.concatenate([self.groups, other.groups]),
            positions=places,
            features={
                view: np.concatenate([values, other.features[view]])
                for view, values in self.features.items()
            },
        )

    def known(self, classes: list[str], gap: int | None, ungrouped: bool) -> TrainingSet:
        """`classes` are all of its labels, in the model's order. See `find_groups` for the rest."""
        columns = tuple(
            replace(spec, values=tuple(sorted(classes))) if spec.kind == "label" else spec
            for spec in self.schema.columns
        )
        sparse = self.schema.sparse
        n_used = len(used_columns(self.samples)) if sparse else None
        schema = replace(self.schema, columns=columns, n_used=n_used)
        labels = encode_labels(self.labels, classes)
        training = Training(self.samples, labels, self.rows, len(classes))
        ids, groups = map(_shortest, (self.ids, self.groups))
        file = SampleFile(SlicedRows(self.samples), row_hashes(self.samples), groups)
        units = find_groups([file], labels, schema, ungrouped).numbers
        gap = None if self.positions is None else gap
        return TrainingSet(training, schema, units, ids, groups, self.positions, gap)


def _features_of(columns: Sequence[ColumnSpec]) -> list[tuple[str, str | None]]:
    """Each feature's column and, for text, its category."""
    return [
        (spec.name, value)
        for spec in columns
        if spec.is_feature
        for value in (spec.values if spec.kind == "text" else [None])
    ]


def _narrowest(samples: Array) -> Array:
    """In a type that depends on these values alone, and holds them exactly."""
    values = np.asarray(samples.data) if is_sparse(samples) else samples
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (np.uint8, np.float32):
            if np.array_equal(values.astype(dtype), values, equal_nan=True):
                return samples.astype(dtype)
    return samples.astype(float)


def _shortest(texts: Texts) -> Texts | None:
    """An array of text is as wide as the longest that it ever held."""
    return np.array(texts.tolist()) if (texts != "").any() else None
