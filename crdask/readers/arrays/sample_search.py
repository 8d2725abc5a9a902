"""Which of a file's variables are the samples and the labels, and which way they lie."""

from dataclasses import replace
from math import prod

import numpy as np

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
    file: File, variables: list[Variable], request: Request, like: VariableChoice | None = None
) -> VariableChoice:
    held = [variable for variable in variables if variable.file == file]
    features = _sample_candidates(held, request)
    if not features:
        raise InputError(
            f"{file} holds {inventory(held)} but no matrix or stack of real numbers; "
            "give the file that holds the samples"
        )
    readings = (choices_with_labels if request.labelled else _choices_without_labels)(
        features, variables, request
    )
    return only_choice(_likeliest(readings, request, like), variables, request)


def _sample_candidates(held: list[Variable], request: Request) -> list[Variable]:
    found = [v for v in candidate_variables("features", held, request) if could_be_samples(v)]
    found = [_with_alpha_settled(variable, request) for variable in found]
    found = prefer(found, lambda v: not names.is_label(v.role))
    found = prefer(found, lambda v: not is_band_listing(v))
    found = prefer(found, lambda v: not is_vector(v.shape))
    if not request.labelled and not found:
        found = [v for v in held if v.numeric and len(v.shape) == 1]
        return [_as_one_sample(v) for v in prefer(found, lambda v: not is_band_listing(v))]
    own = [v for v in found if v.part == request.part]
    # Maps named train and test share one cube.
    cubes = [v for v in found if len(v.shape) == 3 and own and own[0].shape == v.shape[:2]]
    return cubes or own or found


def _as_one_sample(vector: Variable) -> Variable:
    sample = Variable.holding(vector.file, vector.name, vector.values[np.newaxis])
    return replace(sample, axes=(Axis(), vector.axis(0)))


def _with_alpha_settled(raster: Variable, request: Request) -> Variable:
    """Where a last band may be transparency or data, the training data or --keep says which."""
    if raster.other_alpha is None:
        return raster
    both = [raster, raster.other_alpha]
    if request.schema:
        count = trained_bands(request.schema).count
        return prefer(both, lambda each: each.shape[2] == count)[0]
    return (
        max(both, key=lambda each: each.shape[2]) if KEEP_ALPHA in request.options.keep else raster
    )


def _choices_without_labels(
    features: list[Variable], variables: list[Variable], request: Request
) -> list[VariableChoice]:
    """The readings of the training width; labels, if there happen to be some, break a tie."""
    assert request.schema is not None
    width = request.schema.n_features
    readings = [
        VariableChoice(variable, arrangement)
        for variable in features
        for arrangement in possible_arrangements(variable, request)
    ]
    readings = [reading for reading in readings if _has_training_width(reading, request)]
    if not readings:
        raise InputError(
            f"{features[0].file} holds {inventory(variables)}, but the model takes samples of "
            f"{width:,} features; give data like the training data"
        )
    shape, scene = request.schema.image_shape, request.schema.scene
    widths = width, trained_bands(request.schema).count
    lengths = {(prod(v.shape),) for v in variables if is_vector(v.shape)}
    readings = prefer(readings, lambda r: r.arrangement.image_shape == shape)
    readings = prefer(readings, _has_described_bands)
    readings = prefer(readings, lambda r: r.arrangement.n_features in widths)
    readings = prefer(readings, lambda r: r.is_cube or not scene)
    return prefer(readings, lambda r: r.arrangement.grid in lengths)


def _has_training_width(reading: VariableChoice, request: Request) -> bool:
    """Whether it has as many features as the training data, or bands among which to find those."""
    assert request.schema is not None
    if (
        replace(reading.arrangement, size=request.image_size).n_features
        == request.schema.n_features
    ):
        return True
    return reading.bands is not None and may_match_training(reading.bands, request)


def _has_described_bands(reading: VariableChoice) -> bool:
    axis = reading.band_axis
    return axis is not None and (
        is_band_axis(axis.name) or bool(axis.bands and axis.bands.wavelengths)
    )


def _likeliest(
    readings: list[VariableChoice], request: Request, like: VariableChoice | None
) -> list[VariableChoice]:
    """Narrow by the training part's width, names and orientation, and by `X` being in rows."""
    if len({reading.features for reading in readings}) == 1 and not any(
        r.is_cube for r in readings
    ):
        readings = prefer(readings, _has_described_bands)
    if schema := request.schema:
        widths = schema.n_features, trained_bands(schema).count
        readings = prefer(readings, lambda r: r.arrangement.n_features in widths)
    if like:
        readings = prefer(readings, lambda r: r.features.role == like.features.role)
        readings = prefer(readings, lambda r: r.arrangement.axes == like.arrangement.axes)
    if all(r.features.name == "X" and r.features.file.suffix == ".npz" for r in readings):
        readings = prefer(readings, lambda r: r.arrangement.axes[0] == 0)
    return readings
