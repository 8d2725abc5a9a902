"""Which of a file's variables are the samples and the labels, and which way they lie."""

from math import prod

import numpy as np

from crdask.arrays import Texts
from crdask.data.class_index import ClassIndex
from crdask.errors import InputError
from crdask.readers import names
from crdask.readers.arrays.grids import Grid, may_cover
from crdask.readers.arrays.maps import is_in_colours
from crdask.readers.arrays.variable_choice import (
    VariableChoice,
    candidate_variables,
    only_choice,
    possible_arrangements,
    prefer,
)
from crdask.readers.arrays.variables import Variable, inventory, variable_named
from crdask.readers.files import File
from crdask.readers.labels import (
    as_labels,
    as_text,
    check_single_labels,
    is_one_hot,
    is_vector,
    is_whole,
)
from crdask.readers.options import Request
from crdask.readers.rows import Arrangement


def choices_with_labels(
    features: list[Variable], variables: list[Variable], request: Request
) -> list[VariableChoice]:
    file = features[0].file
    pool = [variable for variable in variables if variable.file != file] or variables
    labels = candidate_variables("label", pool, request)
    if not request.label:
        labels = _without_rivals(labels, request)
    own = [variable for variable in labels if variable.part == request.part]
    for scope in (own, labels):
        if readings := _labelled_choices(features, scope, request):
            return readings
    _check_not_multi_label(labels, features)
    raise InputError(
        f"{file}: no labels fit the samples among {inventory(variables)}; labels are a vector or "
        "a one-hot matrix with one entry per sample, or a map of a cube's size; name them with "
        f"{request.flag('label')}, or their file with {request.flag('label_file')}"
    )


def label_vector(file: File, variables: list[Variable], n_samples: int, request: Request) -> Texts:
    """The labels, among a label file's variables, of samples that are not in an array."""
    samples = Variable.holding(file, "the samples", np.empty((n_samples, 0)))
    rows = request.with_options(orientation="rows")
    labels = candidate_variables("label", variables, request) if variables else []
    readings = _labelled_choices([samples], labels, rows)
    if not readings:
        _check_not_multi_label(labels, [samples])
        raise InputError(
            f"{file} holds {inventory(variables)}, but there are {n_samples:,} samples; "
            "give one label for each"
        )
    return as_labels(only_choice(readings, variables, request).label_values(), file.name)


def with_true_labels(
    reading: VariableChoice, variables: list[Variable], request: Request
) -> VariableChoice:
    """With the labels, if any, that fit samples which were found without them."""
    features, arrangement = reading.features, reading.arrangement
    others = [variable for variable in variables if variable is not features]
    given = request.label or request.own("label_file")
    if given:
        labels = candidate_variables("label", others, request) if others else []
    else:
        parts = (features.part,) if features.part else (request.part, None)
        labels = _without_rivals([v for v in others if v.part in parts], request)
    fitting = _by_convention([r for label in labels for r in _fits(features, arrangement, label)])
    fitting = [r for r in fitting if _has_classes(r, sole=bool(given) and len(labels) == 1)]
    fitting = [r for r in fitting if given or _are_surely_labels(r, request.classes)]
    fitting = prefer(fitting, lambda r: r.labels and r.labels.part == request.part)
    return only_choice(fitting, variables, request) if fitting else reading


def _labelled_choices(
    features: list[Variable], labels: list[Variable], request: Request
) -> list[VariableChoice]:
    """The readings whose shapes agree and whose labels look like classes."""
    fitting = [
        reading
        for samples in features
        for arrangement in possible_arrangements(samples, request)
        for label in labels
        if label is not samples
        for reading in _fits(samples, arrangement, label)
    ]
    fitting = _by_convention(fitting)
    fitting = [reading for reading in fitting if _has_classes(reading, sole=len(labels) == 1)]
    # A one-hot matrix fits a vector of labels, and a cube's lines, but is neither's partner.
    hot = {reading.labels for reading in fitting if reading.label_axis is not None}
    return prefer(fitting, lambda reading: reading.features not in hot)


def _fits(features: Variable, arrangement: Arrangement, labels: Variable) -> list[VariableChoice]:
    """With a map of its grid, a vector of its length, or a matrix that may be one-hot."""
    grid, shape = arrangement.grid, labels.shape
    axes: list[int | None] = []
    if len(grid) == 2:
        axes = [None] if _is_map_of(VariableChoice(features, arrangement), labels) else []
    elif is_vector(shape):
        axes = [None] if prod(shape) == grid[0] and not labels.is_raster else []
    elif len(shape) == 2 and labels.numeric:
        axes = [at for at in (0, 1) if shape[at] == grid[0] and shape[1 - at] <= max(grid[0], 1000)]
    return [VariableChoice(features, arrangement, labels, axis) for axis in axes]


def _is_map_of(cube: VariableChoice, labels: Variable) -> bool:
    shape = labels.shape
    if not labels.numeric or 1 in cube.grid.shape or len(shape) not in (2, 3):
        return False
    # Beside its cube, a picture in colours is a preview of the scene.
    is_picture = is_in_colours(labels) and labels.file != cube.features.file
    is_flat = (
        sum(length > 1 for length in shape) == 2 == sum(n > 1 for n in Grid.of_map(labels).shape)
    )
    return (is_picture or is_flat) and may_cover(cube.grid, Grid.of_map(labels))


def _by_convention(readings: list[VariableChoice]) -> list[VariableChoice]:
    """`X` with `y` beats all else, and a name like `labels` beats one like `subjects`."""
    readings = prefer(readings, lambda r: not (r.is_cube and r.labels and is_in_colours(r.labels)))
    roles = [(reading, reading.labels.role) for reading in readings if reading.labels]
    standard = [r for r, label in roles if (r.features.role, label) == ("x", "y")]
    return standard or [r for r, label in roles if names.mentions_label(label)] or readings


def _has_classes(reading: VariableChoice, *, sole: bool) -> bool:
    assert reading.labels is not None
    if reading.label_axis is not None:
        return is_one_hot(reading.label_values())
    values = reading.label_values()
    if reading.is_cube:
        return is_whole(values) and (sole or not is_one_hot(values))
    if sole or names.mentions_label(reading.labels.role):
        return True
    discrete = is_whole(values) or not reading.labels.numeric
    return discrete and len(np.unique(values)) < values.size


def _are_surely_labels(reading: VariableChoice, classes: tuple[str, ...]) -> bool:
    """They are called so, or they repeat and are all classes of the model."""
    assert reading.labels is not None
    role = reading.labels.role
    if role != "classes" and (names.mentions_label(role) or not role):
        return True
    if reading.label_axis is not None or names.is_id(role):
        return reading.label_axis is not None
    labels = as_text(reading.label_values().ravel())
    known = ClassIndex(classes).recognizes(labels[labels != "0"] if reading.is_cube else labels)
    return bool(known.all()) and len(known) < len(labels)


def _without_rivals(labels: list[Variable], request: Request) -> list[Variable]:
    """A variable called `labels` that does not fit is an error, not a reason to take another."""
    # `classes` as often lists the classes' names.
    called = [v for v in labels if names.is_label(v.role) and v.role != "classes"]
    if any(prod(variable.shape) > 1 for variable in called):
        return [v for v in labels if names.mentions_label(v.role) or not v.role]
    taken = [
        variable_named(name, labels) for name in (request.options.group, request.options.id) if name
    ]
    return [variable for variable in labels if variable not in taken]


def _check_not_multi_label(labels: list[Variable], features: list[Variable]) -> None:
    """Name the cause if the labels fit no samples because they give some several classes."""
    for variable in labels:
        is_meant = variable not in features or names.mentions_label(variable.role)
        others = [each for each in features if each is not variable]
        lengths = {each.shape[axis] for each in others for axis in (0, -1)}
        if is_meant and variable.numeric and len(variable.shape) == 2:
            check_single_labels(variable.values, variable.place, lengths)
