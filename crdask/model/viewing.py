"""Fitting a view, and spelling the methods in it."""

import re

from crdask.arrays import Array
from crdask.layout import Layout
from crdask.model.streams import stream
from crdask.views.base import Transform, View
from crdask.views.registry import RAW, VIEWS


def in_view(method: str, view: str) -> str:
    return method if view == RAW.spelling else f"{method}@{view}"


def method_and_view(spelling: str) -> tuple[str, str | None]:
    """The parts of `ridge@hog`. An @ in the name of a file of weights starts no view."""
    found = re.fullmatch(rf"(.*?)@((?:{'|'.join(VIEWS)})(?::.*)?|[\w.]+:\w+(?::.*)?)", spelling)
    return (found[1], found[2]) if found else (spelling, None)


def fit_view(view: View, training: Array, layout: Layout, seed: int) -> Transform:
    """A view reads no labels, so it is fitted once on all the training samples, not by folds."""
    return view.fit(training if view.learns else training[:0], layout, stream(seed, "view"))
