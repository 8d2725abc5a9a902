"""A model's training samples, with some added or relabelled, or with classes removed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from crdask.arrays import Array, Bools, Ints, Texts
from crdask.data.codes import encode_labels
from crdask.data.hashing import row_hashes
from crdask.data.kinds import kind_of
from crdask.data.sample_set import COLUMN, SampleSet
from crdask.data.schema import ColumnSpec, Schema
from crdask.data.sparse import as_format, is_sparse, used_columns
from crdask.model.known_samples import Key, are_same_rows, find_known, keys_of
from crdask.model.training_set import TrainingSet
from crdask.splitting.groups import SampleFile, find_groups


@dataclass(frozen=True, eq=False, kw_only=True)
class EditableSamples(SampleSet):
    """Samples whose labels are names, so that classes can come and go.

    Every sample has an ID and a subject, which is "" if it is not known.
    """

    labels: Texts = field(metadata=COLUMN)
    ids: Texts = field(metadata=COLUMN)
    subjects: Texts = field(metadata=COLUMN)
    numbers: Ints = field(metadata=COLUMN)

    @classmethod
    def of(cls, samples: SampleSet, labels: Texts) -> Self:
        """Return `samples` that are in memory, with these `labels` by name."""
        blank = np.full(len(samples), "")
        return cls(
            samples.values,
            samples.schema,
            labels=labels,
            ids=blank if samples.ids is None else samples.ids,
            subjects=blank if samples.subjects is None else samples.subjects,
            numbers=np.arange(len(samples)) if samples.numbers is None else samples.numbers,
            positions=samples.positions,
            stored_features=samples.stored_features,
        )

    def where(self, kept: Bools) -> Self:
        """Return the `kept` samples, renumbered so that no gap shows where a removed sample was."""
        return replace(self.take(kept), numbers=np.arange(kept.sum()))

    def without(self, classes: Collection[str]) -> Self:
        """Return the samples with no trace of these `classes`.

        Any category that occurred only in those classes is dropped, and the values get the
        narrowest number type that the remaining samples need.
        """
        rest = self.where(~np.isin(self.labels, list(classes)))
        if rest.schema.columns and not is_sparse(rest.values):
            occurs = (rest.values == 1).any(axis=0)
            seen = set(compress(_features_of(rest.schema.columns), occurs))
            inputs = []
            for column in rest.schema.inputs:
                categories = tuple(each for each in column.values if (column.name, each) in seen)
                inputs.append(replace(column, values=categories))
            rest = rest.encoded_by(inputs)
        schema = kind_of(rest.schema).without_classes(classes)
        return replace(rest, values=_in_narrowest_type(rest.values), schema=schema)

    def relabelled(self, indices: Ints, labels: Texts) -> Self:
        """Return the samples with new `labels` at these `indices`. Every sample keeps its row."""
        changed = self.labels.astype(object)
        changed[indices] = labels
        emptied = set(self.labels.tolist()) - set(changed.tolist())
        schema = kind_of(self.schema).without_classes(emptied)
        return replace(self, labels=changed.astype(np.str_), schema=schema)

    def encoded_by(self, inputs: Sequence[ColumnSpec]) -> Self:
        """Return the samples with the categories of these `inputs`. New categories hold zeros."""
        text_columns = {column.name: column for column in inputs if column.kind == "text"}
        columns = tuple(text_columns.get(column.name, column) for column in self.schema.columns)
        if columns == self.schema.columns:
            return self
        old_index = {name: at for at, name in enumerate(_features_of(self.schema.columns))}
        with_zeros = np.column_stack([self.values, np.zeros(len(self))])
        values = with_zeros.take([old_index.get(name, -1) for name in _features_of(columns)], 1)
        names = Schema.of(columns).feature_names
        schema = replace(
            self.schema, n_features=values.shape[1], feature_names=names, columns=columns
        )
        return replace(self, values=values, schema=schema)

    def indices_of(self, other: Self, by_values: bool = False) -> Ints:
        """Return, for each of the `other` samples, its index among these, or NEW.

        With `by_values`, equal values alone show that two samples are the same.
        """
        if not by_values:
            return find_known(self._keys, other._keys)
        own, added = ([key._replace(id="any") for key in each._keys] for each in (self, other))
        return find_known(own, added)

    def count_alike(self, other: Self) -> tuple[int, int]:
        """Count the `other` samples whose values occur among these, and those whose ID does."""
        values = {key.values for key in self._keys}
        same_id = np.isin(other.ids, self.ids[self.ids != ""])
        return sum(key.values in values for key in other._keys), int(same_id.sum())

    def equals(self, other: Self) -> bool:
        """Return whether the `other` has the same samples, labels, IDs and subjects, in order."""
        return (
            np.array_equal(self.labels, other.labels)
            and np.array_equal(self.ids, other.ids)
            and np.array_equal(self.subjects, other.subjects)
            and are_same_rows(self.values, other.values)
        )

    def followed_by(self, other: Self) -> Self:
        """Return these samples and then the `other` ones, whose numbers go on from the last."""
        first_free = self.numbers.max(initial=-1) + 1
        return self.concat(replace(other, numbers=first_free + other.numbers))

    def as_training(self, classes: list[str], gap: int | None, ungrouped: bool) -> TrainingSet:
        """Return the samples as a model learns from them, with their groups found again.

        Parameters
        ----------
        classes
            All their labels, in the model's order.
        gap
            How far apart the folds of a scene are kept, if the pixels still have positions.
        ungrouped
            Whether to group only exact repeats, as `--group none` asks.
        """
        columns = tuple(
            replace(column, values=tuple(sorted(classes))) if column.kind == "label" else column
            for column in self.schema.columns
        )
        n_used = len(used_columns(self.values)) if self.schema.sparse else None
        schema = replace(self.schema, columns=columns, n_used=n_used)
        labels, subjects = encode_labels(self.labels, classes), _unless_blank(self.subjects)
        file = SampleFile(self.row_source, row_hashes(self.values), subjects)
        return TrainingSet(
            self.values,
            schema,
            labels=labels,
            ids=_unless_blank(self.ids),
            subjects=subjects,
            numbers=self.numbers,
            groups=find_groups([file], labels, schema, ungrouped).numbers,
            positions=self.positions,
            stored_features=self.stored_features,
            n_classes=len(classes),
            gap=None if self.positions is None else gap,
        )

    @cached_property
    def _keys(self) -> list[Key]:
        """The samples' keys. A file's path is left out, as it depends on where the file is read."""
        ids = np.full(len(self), "a file") if kind_of(self.schema).is_one_file_each else self.ids
        return keys_of(as_format(self.values, self.schema.sparse), ids, self.labels)


def _features_of(columns: Sequence[ColumnSpec]) -> list[tuple[str, str | None]]:
    """Return each feature's column and, for a column of text, its category."""
    return [
        (column.name, category)
        for column in columns
        if column.is_feature
        for category in (column.values if column.kind == "text" else [None])
    ]


def _in_narrowest_type(samples: Array) -> Array:
    """Return the samples in a type that depends on their values alone, and holds them exactly."""
    values = np.asarray(samples.data) if is_sparse(samples) else samples
    with np.errstate(invalid="ignore", over="ignore"):
        for dtype in (np.uint8, np.float32):
            if np.array_equal(values.astype(dtype), values, equal_nan=True):
                return samples.astype(dtype)
    return samples.astype(float)


def _unless_blank(texts: Texts) -> Texts | None:
    """Return the texts in a new array, or None if all are blank.

    The old array's string width would still show the length of a text that has been removed.
    """
    return np.array(texts.tolist()) if (texts != "").any() else None
