"""The one reading of a file that its names, the flags and the training part leave."""

from collections.abc import Callable
from dataclasses import replace
from math import prod

import numpy as np

from crdask.errors import InputError
from crdask.readers import names
from crdask.readers.arrayfiles.pairing import (
    Reading,
    arrangements,
    candidates,
    choose,
    could_be_samples,
    inventory,
    labelled_readings,
    named,
    part_of,
    role,
)
from crdask.readers.arrayfiles.variables import Variable
from crdask.readers.files import File
from crdask.readers.labels import is_vector
from crdask.readers.request import Request
from crdask.readers.rows import Arrangement


def find_reading(
    file: File, variables: list[Variable], request: Request, like: Reading | None = None
) -> Reading:
    held = [variable for variable in variables if variable.file == file]
    features = _sample_candidates(held, request)
    if not features:
        raise InputError(
            f"{file} holds {inventory(held)} but no matrix or stack of real numbers; "
            "give the file that holds the samples"
        )
    if request.labelled:
        readings = _with_labels(features, variables, request)
    else:
        readings = _without_labels(features, variables, request)
    return choose(_likeliest(readings, request, like), variables, request)


def _sample_candidates(held: list[Variable], request: Request) -> list[Variable]:
    found = [v for v in candidates("features", held, request) if could_be_samples(v)]
    found = [v for v in found if not names.is_label(role(v))] or found
    found = [v for v in found if not is_vector(v.shape)] or found
    if not request.labelled and not found:
        found = [v for v in held if v.numeric and len(v.shape) == 1]
        return [Variable.holding(v.file, v.name, v.values[np.newaxis]) for v in found]
    own = [v for v in found if part_of(v) == request.part]
    # Maps named train and test share one cube.
    cubes = [v for v in found if len(v.shape) == 3 and own and own[0].shape == v.shape[:2]]
    return cubes or own or found


def _with_labels(
    features: list[Variable], variables: list[Variable], request: Request
) -> list[Reading]:
    file = features[0].file
    pool = [variable for variable in variables if variable.file != file] or variables
    labels = candidates("label", pool, request)
    if not request.label:
        labels = _without_rivals(labels, request)
    own = [variable for variable in labels if part_of(variable) == request.part]
    for scope in (own, labels):
        if readings := labelled_readings(features, scope, request):
            return readings
    raise InputError(
        f"{file}: no labels fit the samples among {inventory(variables)}; labels are a vector or "
        "a one-hot matrix with one entry per sample, or a map of a cube's size; name them with "
        f"{request.flag('label')}, or their file with {request.flag('label_file')}"
    )


def _without_rivals(labels: list[Variable], request: Request) -> list[Variable]:
    """A variable called `labels` that does not fit is an error, not a reason to take another."""
    # `classes` as often lists the classes' names.
    called = [v for v in labels if names.is_label(role(v)) and role(v) != "classes"]
    if any(prod(variable.shape) > 1 for variable in called):
        return [v for v in labels if names.mentions_label(role(v)) or not role(v)]
    taken = [named(name, labels) for name in (request.options.group, request.options.id) if name]
    return [variable for variable in labels if variable not in taken]


def _without_labels(
    features: list[Variable], variables: list[Variable], request: Request
) -> list[Reading]:
    """The readings of the training width; labels, if there happen to be some, break a tie."""
    assert request.layout is not None
    width = request.layout.n_features
    readings = [
        Reading(variable, arrangement)
        for variable in features
        for arrangement in _with_single_image(variable, request)
        if replace(arrangement, size=request.image_size).n_features == width
    ]
    if not readings:
        raise InputError(
            f"{features[0].file} holds {inventory(variables)}, but the model takes samples of "
            f"{width:,} features; give data like the training data"
        )
    shape, scene = request.layout.image_shape, request.layout.scene
    lengths = {(prod(v.shape),) for v in variables if is_vector(v.shape)}
    readings = _prefer(readings, lambda r: r.arrangement.image_shape == shape)
    readings = _prefer(readings, lambda r: r.is_cube or not scene)
    return _prefer(readings, lambda r: r.arrangement.grid in lengths)


def _with_single_image(variable: Variable, request: Request) -> list[Arrangement]:
    assert request.layout is not None
    if variable.shape == request.layout.image_shape and not variable.sparse:
        return [Arrangement(variable.shape, tuple(range(len(variable.shape))), 0)]
    return arrangements(variable, request)


def _likeliest(readings: list[Reading], request: Request, like: Reading | None) -> list[Reading]:
    """Narrow by the training part's width, names and orientation, and by `X` being in rows."""
    if layout := request.layout:
        readings = _prefer(readings, lambda r: r.arrangement.n_features == layout.n_features)
    if like:
        readings = _prefer(readings, lambda r: role(r.features) == role(like.features))
        readings = _prefer(readings, lambda r: r.arrangement.axes == like.arrangement.axes)
    if all(r.features.name == "X" and r.features.file.suffix == ".npz" for r in readings):
        readings = _prefer(readings, lambda r: r.arrangement.axes[0] == 0)
    return readings


def _prefer(readings: list[Reading], test: Callable[[Reading], bool]) -> list[Reading]:
    return list(filter(test, readings)) or readings
