"""Fitting a view, and spelling the methods in it."""

import re
from dataclasses import dataclass

from crdask.arrays import Array
from crdask.data.random_streams import random_stream
from crdask.data.sample_set import SampleSet, Transform
from crdask.data.schema import Schema
from crdask.data.sparse import as_format
from crdask.timing import VIEW, booked_to
from crdask.views.base import Learned, View
from crdask.views.registry import RAW, VIEWS


def in_view(method: str, view: str) -> str:
    """Return the spelling of a `method` in a `view`, such as `ridge@hog`. `raw` is not spelt."""
    return method if view == RAW.spelling else f"{method}@{view}"


def method_and_view(spelling: str) -> tuple[str, str | None]:
    """Return the two parts of a `spelling` such as `ridge@hog`, with None if it has no view.

    An @ in the name of a file of weights starts no view.
    """
    match = re.fullmatch(rf"(.*?)@((?:{'|'.join(VIEWS)})(?::.*)?|[\w.]+:\w+(?::.*)?)", spelling)
    return (match[1], match[2]) if match else (spelling, None)


@dataclass(frozen=True, eq=False)
class FittedView:
    """A view's fitted transform, whose input is made `sparse` or dense to match its training."""

    transform: Transform
    sparse: bool

    @booked_to(VIEW)
    def __call__(self, batch: SampleSet) -> Array:
        """Return the features of a `batch`, whose values may be in either form."""
        values = as_format(batch.values, self.sparse)
        return self.transform(batch if values is batch.values else batch.with_values(values))


@booked_to(VIEW)
def fit_view(
    view: View, training: Array, schema: Schema, seed: int, learned: Learned | None = None
) -> FittedView:
    """Fit a view. It reads no labels, so this is done once for all the folds.

    Parameters
    ----------
    view
    training : (n_samples, n_features)
        The samples as they were read. They are ignored if the view learns nothing.
    schema
    seed
        The job's seed.
    learned
        What the view has learned from these samples before, if that was kept.
    """
    training = as_format(training if view.learns else training[:0], schema.sparse)
    random = random_stream(seed, "view")
    if learned:
        return FittedView(view.transform_of(learned, training, schema, random), schema.sparse)
    return FittedView(view.fit(training, schema, random), schema.sparse)
