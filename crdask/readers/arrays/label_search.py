"""The search among variables for the labels that fit some samples."""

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
    """Return every pairing of samples with labels that fit them.

    Parameters
    ----------
    features
        The variables that may hold the samples.
    variables
        All variables. If a label file gave any, only those are searched for labels.
    request
        The part that is wanted.

    Returns
    -------
    list of VariableChoice
        At least one choice. Labels that are named for this part come before any others.

    Raises
    ------
    InputError
        If no labels fit.
    """
    file = features[0].file
    pool = [variable for variable in variables if variable.file != file] or variables
    labels = candidate_variables("label", pool, request)
    if not request.label:
        labels = _without_non_labels(labels, request)
    in_part = [variable for variable in labels if variable.part == request.part]
    for scope in (in_part, labels):
        if choices := _labelled_choices(features, scope, request):
            return choices
    _check_not_multi_label(labels, features)
    raise InputError(
        f"{file}: no labels fit the samples among {inventory(variables)}. Labels are a vector or "
        "a one-hot matrix with one entry per sample or, for a scene, a map of its height and "
        f"width. Name them with {request.flag('label')}, or give their file with "
        f"{request.flag('label_file')}"
    )


def label_vector(file: File, variables: list[Variable], n_samples: int, request: Request) -> Texts:
    """Return the labels, among a label file's variables, of samples that are not in an array.

    Parameters
    ----------
    file
        The label file.
    variables
        Its variables.
    n_samples
        The number of labels that are needed.
    request
        The part that is wanted.

    Returns
    -------
    ndarray of shape (n_samples,) :: The label of each sample.
    """
    samples = Variable.from_array(file, "the samples", np.empty((n_samples, 0)))
    rows_request = request.with_options(orientation="rows")
    labels = candidate_variables("label", variables, request) if variables else []
    choices = _labelled_choices([samples], labels, rows_request)
    if not choices:
        _check_not_multi_label(labels, [samples])
        raise InputError(
            f"{file} holds {inventory(variables)}, but there are {n_samples:,} samples; "
            "give one label for each"
        )
    return as_labels(only_choice(choices, variables, request).label_values(), file.name)


def with_true_labels(
    choice: VariableChoice, variables: list[Variable], request: Request
) -> VariableChoice:
    """Add any labels that fit samples which were chosen without them.

    Parameters
    ----------
    choice
        The choice of samples to label.
    variables
        The variables that may hold their true labels.
    request
        The part that is wanted, with the model's classes.

    Returns
    -------
    VariableChoice
        The choice with its labels, or unchanged if none fit.
    """
    features = choice.features
    others = [variable for variable in variables if variable is not features]
    is_named = request.label or request.part_option("label_file")
    if is_named:
        labels = candidate_variables("label", others, request) if others else []
    else:
        parts = (features.part,) if features.part else (request.part, None)
        labels = _without_non_labels([v for v in others if v.part in parts], request)
    fitting = []
    for label in labels:
        fitting += _matching_choices(features, choice.arrangement, label)
    fitting = _by_convention(fitting)
    fitting = [c for c in fitting if _has_classes(c, sole=bool(is_named) and len(labels) == 1)]
    fitting = [c for c in fitting if is_named or _are_surely_labels(c, request.classes)]
    fitting = prefer(fitting, lambda c: c.labels and c.labels.part == request.part)
    return only_choice(fitting, variables, request) if fitting else choice


def _labelled_choices(
    features: list[Variable], labels: list[Variable], request: Request
) -> list[VariableChoice]:
    """Return the choices whose shapes agree and whose labels look like classes."""
    fitting = []
    for samples in features:
        for arrangement in possible_arrangements(samples, request):
            for label in labels:
                if label is not samples:
                    fitting += _matching_choices(samples, arrangement, label)
    fitting = _by_convention(fitting)
    fitting = [choice for choice in fitting if _has_classes(choice, sole=len(labels) == 1)]
    # A one-hot matrix fits a vector of labels, and a cube's lines, but is neither's partner.
    one_hot = {choice.labels for choice in fitting if choice.label_axis is not None}
    return prefer(fitting, lambda choice: choice.features not in one_hot)


def _matching_choices(
    features: Variable, arrangement: Arrangement, labels: Variable
) -> list[VariableChoice]:
    """Return the ways in which `labels` fits the samples by its shape.

    It may be a map of their grid, a vector of their length, or a matrix that could be one-hot.
    """
    grid, shape = arrangement.grid, labels.shape
    axes: list[int | None] = []
    if len(grid) == 2:
        axes = [None] if _is_map_of(VariableChoice(features, arrangement), labels) else []
    elif is_vector(shape):
        axes = [None] if prod(shape) == grid[0] and not labels.is_raster else []
    elif len(shape) == 2 and labels.numeric:
        axes = [
            axis
            for axis in (0, 1)
            if shape[axis] == grid[0] and shape[1 - axis] <= max(grid[0], 1000)
        ]
    return [VariableChoice(features, arrangement, labels, axis) for axis in axes]


def _is_map_of(cube: VariableChoice, labels: Variable) -> bool:
    """Return whether `labels` could be a map of the cube, in one band or in colours."""
    shape = labels.shape
    if not labels.numeric or 1 in cube.grid.shape or len(shape) not in (2, 3):
        return False
    # Beside its cube, a picture in colours is a preview of the scene.
    is_picture = is_in_colours(labels) and labels.file != cube.features.file
    grid = Grid.of_map(labels)
    is_flat = sum(length > 1 for length in shape) == 2 and all(length > 1 for length in grid.shape)
    return (is_picture or is_flat) and may_cover(cube.grid, grid)


def _by_convention(choices: list[VariableChoice]) -> list[VariableChoice]:
    """Narrow the choices by name: `X` with `y` wins, and a name like `labels` beats `subjects`."""
    choices = prefer(choices, lambda c: not (c.is_cube and c.labels and is_in_colours(c.labels)))
    roles = [(choice, choice.labels.role) for choice in choices if choice.labels]
    standard = [c for c, role in roles if (c.features.role, role) == ("x", "y")]
    return standard or [c for c, role in roles if names.mentions_label(role)] or choices


def _has_classes(choice: VariableChoice, *, sole: bool) -> bool:
    """Return whether a choice's labels look like classes.

    The test is lenient if they are the `sole` variable that could be the labels.
    """
    assert choice.labels is not None
    if choice.label_axis is not None:
        return is_one_hot(choice.label_values())
    values = choice.label_values()
    if choice.is_cube:
        return is_whole(values) and (sole or not is_one_hot(values))
    if sole or names.mentions_label(choice.labels.role):
        return True
    is_discrete = is_whole(values) or not choice.labels.numeric
    return is_discrete and len(np.unique(values)) < values.size


def _are_surely_labels(choice: VariableChoice, classes: tuple[str, ...]) -> bool:
    """Return whether labels are named as such, or else repeat and are all classes of the model."""
    assert choice.labels is not None
    role = choice.labels.role
    if role != "classes" and (names.mentions_label(role) or not role):
        return True
    if choice.label_axis is not None or names.is_id(role):
        return choice.label_axis is not None
    labels = as_text(choice.label_values().ravel())
    is_class = ClassIndex(classes).recognizes(labels[labels != "0"] if choice.is_cube else labels)
    return bool(is_class.all()) and len(is_class) < len(labels)


def _without_non_labels(labels: list[Variable], request: Request) -> list[Variable]:
    """Drop the variables that are not meant as labels.

    If a variable is named like `labels`, only such variables are kept: one that does not fit is an
    error, not a reason to take another. Otherwise those that --group and --id name are dropped.
    """
    # `classes` as often lists the classes' names.
    named_labels = [v for v in labels if names.is_label(v.role) and v.role != "classes"]
    if any(prod(variable.shape) > 1 for variable in named_labels):
        return [v for v in labels if names.mentions_label(v.role) or not v.role]
    subjects_and_ids = [
        variable_named(name, labels) for name in (request.options.group, request.options.id) if name
    ]
    return [variable for variable in labels if variable not in subjects_and_ids]


def _check_not_multi_label(labels: list[Variable], features: list[Variable]) -> None:
    """Refuse labels that fit no samples because they give some samples several classes."""
    for variable in labels:
        is_meant = variable not in features or names.mentions_label(variable.role)
        others = [samples for samples in features if samples is not variable]
        lengths = {samples.shape[axis] for samples in others for axis in (0, -1)}
        if is_meant and variable.numeric and len(variable.shape) == 2:
            check_single_labels(variable.values, variable.location, lengths)
