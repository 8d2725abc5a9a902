"""Fitting a view, and spelling the methods in it."""

import re
from dataclasses import dataclass, replace

from crdask.arrays import Array
from crdask.data.random_streams import random_stream
from crdask.data.sample_set import SampleSet, Transform
from crdask.data.schema import Schema
from crdask.data.sparse import as_format
from crdask.views.base import View
from crdask.views.registry import RAW, VIEWS


def in_view(method: str, view: str) -> str:
    return method if view == RAW.spelling else f"{method}@{view}"


def method_and_view(spelling: str) -> tuple[str, str | None]:
    """The parts of `ridge@hog`. An @ in the name of a file of weights starts no view."""
    found = re.fullmatch(rf"(.*?)@((?:{'|'.join(VIEWS)})(?::.*)?|[\w.]+:\w+(?::.*)?)", spelling)
    return (found[1], found[2]) if found else (spelling, None)


def fit_view(view: View, training: Array, schema: Schema, seed: int) -> "InForm":
    """A view reads no labels, so it is fitted once on all the training samples, not by folds."""
    training = as_format(training if view.learns else training[:0], schema.sparse)
    return InForm(view.fit(training, schema, random_stream(seed, "view")), schema.sparse)


@dataclass(frozen=True, eq=False)
class InForm:
    """A transform that gets its samples sparse or dense, as it was fitted, however they come."""

    transform: Transform
    sparse: bool

    def __call__(self, batch: SampleSet) -> Array:
        return self.transform(replace(batch, values=as_format(batch.values, self.sparse)))
