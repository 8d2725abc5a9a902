"""The search among a file's variables for the one that holds the samples."""

from dataclasses import replace
from math import prod

import numpy as np

from crdask.data.kinds import kind_of
from crdask.errors import InputError
from crdask.readers import names
from crdask.readers.arrays.alpha import KEEP_ALPHA
from crdask.readers.arrays.axes import is_band_axis, is_band_listing
from crdask.readers.arrays.bands import may_match_training, trained_bands
from crdask.readers.arrays.label_search import choices_with_labels
from crdask.readers.arrays.variable_choice import (
    VariableChoice,
    candidate_variables,
    could_be_samples,
    only_choice,
    possible_arrangements,
    prefer,
)
from crdask.readers.arrays.variables import Axis, Variable, inventory
from crdask.readers.files import File
from crdask.readers.labels import (
    is_vector,
)
from crdask.readers.options import Request


def choose_variables(
    file: File,
    variables: list[Variable],
    request: Request,
    training_choice: VariableChoice | None = None,
) -> VariableChoice:
    """Decide which variables hold a part's samples and labels, and along which axis.

    Parameters
    ----------
    file
        The samples' file.
    variables
        Its variables, and those of the part's label file.
    request
        The part that is wanted.
    training_choice
        The choice that was made for the training part of the same file, which breaks ties.

    Returns
    -------
    VariableChoice
        The one choice that fits.

    Raises
    ------
    InputError
        If none fits, or several do.
    """
    in_file = [variable for variable in variables if variable.file == file]
    features = _sample_candidates(in_file, request)
    if not features:
        raise InputError(
            f"{file} holds {inventory(in_file)} but no matrix or stack of real numbers; "
            "give the file that holds the samples"
        )
    if request.labelled:
        choices = choices_with_labels(features, variables, request)
    else:
        choices = _choices_without_labels(features, variables, request)
    return only_choice(_most_likely(choices, request, training_choice), variables, request)


def _sample_candidates(in_file: list[Variable], request: Request) -> list[Variable]:
    """Return the variables that may hold the samples. One sample to label may be a bare vector."""
    candidates = [
        v for v in candidate_variables("features", in_file, request) if could_be_samples(v)
    ]
    candidates = [_with_alpha_settled(variable, request) for variable in candidates]
    candidates = prefer(candidates, lambda v: not names.is_label(v.role))
    candidates = prefer(candidates, lambda v: not is_band_listing(v))
    candidates = prefer(candidates, lambda v: not is_vector(v.shape))
    if not request.labelled and not candidates:
        candidates = [v for v in in_file if v.numeric and len(v.shape) == 1]
        return [_as_one_sample(v) for v in prefer(candidates, lambda v: not is_band_listing(v))]
    in_part = [v for v in candidates if v.part == request.part]
    # Maps named train and test share one cube.
    cubes = [
        v for v in candidates if len(v.shape) == 3 and in_part and in_part[0].shape == v.shape[:2]
    ]
    return cubes or in_part or candidates


def _as_one_sample(vector: Variable) -> Variable:
    sample = Variable.from_array(vector.file, vector.name, vector.values[np.newaxis])
    return replace(sample, axes=(Axis(), vector.axis(0)))


def _with_alpha_settled(raster: Variable, request: Request) -> Variable:
    """Return a raster with or without its doubtful last band, as training or --keep decides."""
    if raster.other_alpha is None:
        return raster
    variants = [raster, raster.other_alpha]
    if request.schema:
        count = trained_bands(request.schema).count
        return prefer(variants, lambda variant: variant.shape[2] == count)[0]
    if KEEP_ALPHA in request.options.keep:
        return max(variants, key=lambda variant: variant.shape[2])
    return raster


def _choices_without_labels(
    features: list[Variable], variables: list[Variable], request: Request
) -> list[VariableChoice]:
    """Return the choices of the training width. Labels, if there happen to be any, break a tie."""
    assert request.schema is not None
    width = request.schema.n_features
    choices = [
        VariableChoice(variable, arrangement)
        for variable in features
        for arrangement in possible_arrangements(variable, request)
    ]
    if request.schema.signal and request.schema.signal.lengths_vary:
        return prefer([c for c in choices if not c.is_cube], lambda c: c.arrangement.axes[0] == 0)
    choices = [choice for choice in choices if _has_training_width(choice, request)]
    if not choices:
        raise InputError(
            f"{features[0].file} holds {inventory(variables)}, but the model takes samples of "
            f"{width:,} features; give data like the training data"
        )
    shape = request.schema.image_shape
    if request.schema.signal and request.schema.signal.n_channels > 1:
        shape = kind_of(request.schema).geometry
    scene = request.schema.scene
    widths = width, trained_bands(request.schema).count
    lengths = {(prod(v.shape),) for v in variables if is_vector(v.shape)}
    choices = prefer(choices, lambda c: c.arrangement.image_shape == shape)
    choices = prefer(choices, _has_described_bands)
    choices = prefer(choices, lambda c: c.arrangement.n_features in widths)
    choices = prefer(choices, lambda c: c.is_cube or not scene)
    return prefer(choices, lambda c: c.arrangement.grid in lengths)


def _has_training_width(choice: VariableChoice, request: Request) -> bool:
    """Return whether a choice has the training data's width, or bands that may include its own."""
    assert request.schema is not None
    resized = replace(choice.arrangement, size=request.image_size)
    if resized.n_features == request.schema.n_features:
        return True
    return choice.bands is not None and may_match_training(choice.bands, request)


def _has_described_bands(choice: VariableChoice) -> bool:
    """Return whether the file names the features' axis as bands, or gives its wavelengths."""
    axis = choice.band_axis
    if axis is None:
        return False
    return is_band_axis(axis.name) or bool(axis.bands and axis.bands.wavelengths)


def _most_likely(
    choices: list[VariableChoice], request: Request, training_choice: VariableChoice | None
) -> list[VariableChoice]:
    """Narrow the choices by the training part's width, names and orientation.

    In a .npz file, a variable named `X` is taken to have its samples in rows.
    """
    is_one_variable = len({c.features for c in choices}) == 1
    if is_one_variable and not any(c.is_cube for c in choices):
        choices = prefer(choices, _has_described_bands)
    if schema := request.schema:
        widths = schema.n_features, trained_bands(schema).count
        choices = prefer(choices, lambda c: c.arrangement.n_features in widths)
    if training_choice:
        choices = prefer(choices, lambda c: c.features.role == training_choice.features.role)
        choices = prefer(choices, lambda c: c.arrangement.axes == training_choice.arrangement.axes)
    if all(c.features.name == "X" and c.features.file.suffix == ".npz" for c in choices):
        choices = prefer(choices, lambda c: c.arrangement.axes[0] == 0)
    return choices
