"""Samples from a file of named arrays, with their IDs, their subjects and the file's own parts."""

from collections.abc import Callable
from dataclasses import replace
from math import prod

import numpy as np

from crdask.arrays import Array, Ints, Texts
from crdask.errors import InputError
from crdask.readers import names
from crdask.readers.arrays.bands import on_training_axis, with_feature_bands
from crdask.readers.arrays.grids import Grid, may_cover, placement
from crdask.readers.arrays.label_search import with_true_labels
from crdask.readers.arrays.pixels import scene_samples, true_labels
from crdask.readers.arrays.sample_search import choose_variables
from crdask.readers.arrays.variable_choice import (
    VariableChoice,
    could_be_samples,
)
from crdask.readers.arrays.variables import Variable, inventory, variable_named
from crdask.readers.files import File
from crdask.readers.labels import as_labels, as_text, is_vector, is_whole
from crdask.readers.names import Part
from crdask.readers.options import Request
from crdask.readers.rows import Arrangement, SparseRows, StreamedRows, split
from crdask.readers.samples import FileSamples, Parts, Rows


def read_variables(
    file: File,
    in_file: list[Variable],
    request: Request,
    label_variables: Callable[[Request], list[Variable]],
) -> Parts:
    """Read the requested part from a file of named arrays, and any other parts that it holds.

    Parameters
    ----------
    file
        The file.
    in_file
        Its variables.
    request
        The part that is wanted.
    label_variables
        A function that returns the variables which a part's label file adds.

    Returns
    -------
    dict
        The samples of each part.
    """
    if not in_file:
        raise InputError(f"{file} holds no arrays; save the samples as a numeric array")
    in_file = [_as_in_training(variable, request) for variable in in_file]
    index_lists = {part: variable for variable in in_file if (part := _part_listed(variable))}
    in_file = [variable for variable in in_file if variable not in index_lists.values()]
    variables = in_file + label_variables(request) if request.labelled else in_file
    choice = choose_variables(file, variables, request)
    samples = chosen_samples(choice, variables, request)
    if request.classes and choice.arrangement.grid:
        samples = _with_true_labels(
            samples, choice, lambda: in_file + label_variables(request), request
        )
    if index_lists and choice.features.part is None and (choice.labels or not choice.is_cube):
        return _listed_parts(file, samples, index_lists, choice)
    parts = {request.part: samples}
    for other in request.other_parts(samples.schema):
        other_variables = in_file + label_variables(other) if other.label_file else variables
        if _has_part(file, other_variables, other, choice):
            other_choice = choose_variables(file, other_variables, other, training_choice=choice)
            other_samples = chosen_samples(other_choice, other_variables, other)
            if other_choice.features is choice.features:  # two maps of one scene
                other_samples = replace(other_samples, cube=samples.cube)
            parts[other.part] = other_samples
        elif unused := list(filter(could_be_samples, _unused_in_part(in_file, other.part, choice))):
            note = f"Skipped {inventory(unused)}, which has no labels."
            parts["train"] = parts["train"].noting(note)
    return parts


def _as_in_training(variable: Variable, request: Request) -> Variable:
    """Return the variable as crdask 0.2.0 read it, if the model is that old or --keep names it.

    That version read some no-data marks as values, and its models learned from them.
    """
    is_old = request.schema is not None and not request.schema.revision
    if variable.legacy and (is_old or variable.name in request.options.keep):
        return variable.legacy
    return variable


def _with_true_labels(
    samples: FileSamples,
    choice: VariableChoice,
    variables: Callable[[], list[Variable]],
    request: Request,
) -> FileSamples:
    """Add any true labels to samples that need none. Unreadable labels only give a note."""
    try:
        labelled = with_true_labels(choice, variables(), request)
        samples = replace(samples, labels=true_labels(labelled, request))
    except InputError as error:
        return samples.noting(f"Read no true labels: {error}.")
    if labelled.labels is None:
        return samples
    return samples.noting(f"{labelled.labels.file}: the true labels are in {labelled.labels}.")


def _unused_in_part(
    variables: list[Variable], part: Part, training: VariableChoice
) -> list[Variable]:
    """Return the variables that are named for `part`, except scalars and those of training."""
    unused = (v for v in variables if v not in (training.features, training.labels))
    return [v for v in unused if v.part == part and prod(v.shape) > 1]


def _has_part(
    file: File, variables: list[Variable], request: Request, training: VariableChoice
) -> bool:
    """Return whether the training file also holds the requested part, with its labels."""
    if name := request.part_option("features"):
        return variable_named(name, variables) is not None
    in_part = _unused_in_part(variables, request.part, training)
    label = request.part_option("label")
    has_labels = bool(request.label_file or (label and variable_named(label, variables)))
    if training.is_cube and training.features.part is None:
        return has_labels or bool(in_part)
    has_samples = any(variable.file == file and could_be_samples(variable) for variable in in_part)
    return has_samples and (has_labels or len(in_part) > 1)


def chosen_samples(
    choice: VariableChoice, variables: list[Variable], request: Request
) -> FileSamples:
    """Return the samples that a choice of variables describes.

    Parameters
    ----------
    choice
        The variables that hold the samples and the labels.
    variables
        The file's variables, which may give IDs and subjects. It is empty for arrays in memory.
    request
        The part that is wanted.

    Returns
    -------
    FileSamples
        The samples. Of a scene with a map, they are only the labelled pixels.
    """
    features = choice.features
    arrangement = replace(choice.arrangement, size=request.image_size)
    if not arrangement.n_sample_axes:
        features = Variable.from_array(features.file, features.name, features.values)
    others = [variable for variable in variables if variable is not choice.labels]
    rows = _as_rows(features, arrangement)
    samples = FileSamples(
        source=features.file.name,
        values=rows,
        schema=arrangement.schema(features.dtype),
        ids=_ids_or_subjects("id", choice, others, request),
        subjects=_ids_or_subjects("group", choice, variables, request),
        streamed=isinstance(rows, StreamedRows),
        notes=(_choice_note(choice, request),) if variables else (),
    )
    if (bands := choice.bands) and _has_bands(choice, request):
        # --ignore may also name one of the file's other variables.
        ignored = tuple(
            name for name in request.options.ignore if not variable_named(name, variables)
        )
        options = request.options.model_copy(update={"ignore": ignored})
        band_request = replace(request, options=options)
        resampled = None if choice.is_cube else on_training_axis(samples, bands, band_request)
        samples = resampled or with_feature_bands(samples, bands, band_request)
    if choice.is_cube:
        return scene_samples(samples, choice, request)
    y = choice.labels
    return replace(samples, labels=as_labels(choice.label_values(), y.location) if y else None)


def _has_bands(choice: VariableChoice, request: Request) -> bool:
    """Return whether the features are bands: those of a scene, or any that a file describes."""
    schema = request.schema
    axis = choice.band_axis
    if schema and (schema.image_shape or schema.measured or schema.first_index is not None):
        return False
    return choice.is_cube or bool(axis and axis.bands) or bool(schema and schema.bands)


def _as_rows(features: Variable, arrangement: Arrangement) -> Rows:
    """Return a variable's samples as rows, which stay in their file if they can."""
    file = features.file
    dtype = arrangement.dtype(features.dtype)
    if features.sparse:
        matrix = features.load() if arrangement.axes[0] == 0 else features.load().T
        return SparseRows.of(matrix, features.location, file.limit)
    if features.read_block:
        file.check_size(8 * prod(arrangement.stored_sample), f"one sample of {features}")
        return StreamedRows(features.read_block, arrangement, dtype)
    if arrangement.size:
        file.check_size(4 * prod(arrangement.grid) * arrangement.n_features, f"{features} resized")
    return arrangement.rows(features.load())


def _choice_note(choice: VariableChoice, request: Request) -> str:
    """Return the note that tells the user which variables were read, and how."""
    if choice.is_cube:
        kind = "pixels"
    elif choice.arrangement.image_shape:
        kind = "signals" if request.wants_signals or request.options.kind == "signal" else "images"
    else:
        kind = "a sample in each column" if choice.arrangement.axes[0] else "a sample in each row"
    labels = f", labelled by {choice.labels}" if choice.labels else ""
    part = choice.features.part
    what = f"its {part} part, {choice.features}," if part else choice.features
    return f"{choice.features.file}: read {what} as {kind}{labels}."


def _ids_or_subjects(
    option: str, choice: VariableChoice, variables: list[Variable], request: Request
) -> Texts | None:
    """Return each sample's ID if `option` is "id", or its subject if it is "group".

    The variable is the one that --id or --group names, which only the training part must have.
    Without the flag it is the first that has a usual name for IDs or subjects.
    """
    parts = (request.part, choice.features.part, None)
    aligned = [v for v in variables if v.part in parts and _has_entry_for_each(choice, v)]
    name = getattr(request.options, option)
    if not name:
        is_usual_name = names.is_id if option == "id" else names.is_subject
        likely = [v for v in aligned if v.role and is_usual_name(v.role) and v.dtype != object]
        is_wanted = option == "id" or not request.options.group_pattern
        return as_text(_entries(choice, likely[0])) if likely and is_wanted else None
    match = variable_named(name, aligned)
    if not match and variables and request.part == "train":
        raise InputError(
            f"{choice.features.file} has no variable {name!r} with one entry per sample: it holds "
            f"{inventory(variables)}; choose one of those"
        )
    return as_text(_entries(choice, match)) if match else None


def _has_entry_for_each(choice: VariableChoice, variable: Variable) -> bool:
    """Return whether a variable has one entry for each sample, or for each pixel of a cube."""
    if choice.is_cube:
        return len(variable.shape) == 2 and may_cover(choice.grid, Grid.of_map(variable))
    return is_vector(variable.shape) and (prod(variable.shape),) == choice.arrangement.grid


def _entries(choice: VariableChoice, variable: Variable) -> Array:
    """Return a variable's entry for each sample, or for each pixel of a cube."""
    if choice.is_cube:
        return placement(choice.grid, Grid.of_map(variable)).apply(variable.values).ravel()
    return variable.values.ravel()


def _part_listed(variable: Variable) -> Part | None:
    """Return the part whose samples this variable lists, as `trainIdx` and `is_test` do."""
    if not (variable.numeric and variable.part):
        return None
    if is_vector(variable.shape) or 0 in variable.shape:
        is_list = variable.role in ("", "is") or names.mentions_positions(variable.role)
    elif variable.role == "mask":
        is_list = len(variable.shape) == 2 and _is_mask(variable, prod(variable.shape))
    else:
        is_list = names.mentions_positions(variable.role)
    return variable.part if is_list else None


def _listed_parts(
    file: File, samples: FileSamples, index_lists: dict[Part, Variable], choice: VariableChoice
) -> Parts:
    """Return the parts that lists such as `trainIdx` pick. A part with no list takes the rest."""
    n_rows = samples.values.shape[0]
    if samples.cube is not None:
        index_lists = {
            part: _mask_at_pixels(mask, samples, choice) for part, mask in index_lists.items()
        }
    listed = [v.values for v in index_lists.values() if not _is_mask(v, n_rows) and v.values.size]
    has_zero = any(np.min(values) == 0 for values in listed)
    reaches_end = any(np.max(values) == n_rows for values in listed)
    counts_from_one = not has_zero and (file.suffix == ".mat" or reaches_end)
    first = 1 if counts_from_one else 0
    indices = {part: _indices(variable, n_rows, first) for part, variable in index_lists.items()}
    rest = np.setdiff1d(np.arange(n_rows), np.concatenate(list(indices.values())))
    indices.setdefault("test" if "train" in indices else "train", rest)
    return split(samples, indices, inventory(list(index_lists.values())), file.limit)


def _mask_at_pixels(mask: Variable, pixels: FileSamples, choice: VariableChoice) -> Variable:
    """Return a mask of a scene as a mask of its samples."""
    assert pixels.cube is not None and pixels.positions is not None
    if not _has_entry_for_each(choice, mask):
        raise InputError(
            f"{mask.file}: {mask} should mark a part of the scene, but does not have an entry for "
            "each pixel. Save it with the shape of the label map, or remove it from the file"
        )
    values = _entries(choice, mask).reshape(pixels.cube.shape[:2])
    return Variable.from_array(mask.file, mask.name, values[tuple(pixels.positions.T)])


def _is_mask(variable: Variable, n_rows: int) -> bool:
    return variable.values.size == n_rows and bool(np.isin(variable.values, (0, 1)).all())


def _indices(variable: Variable, n_rows: int, first: int) -> Ints:
    """Return the indices from 0 that a mask gives, or a list that counts from `first`."""
    values = variable.values.ravel()
    if _is_mask(variable, n_rows):
        return np.flatnonzero(values)
    if values.size and not is_vector(variable.shape):
        raise InputError(
            f"{variable.file}: {variable} holds several splits of the samples, and only one can "
            "be read. Save a single split in it, or remove it from the file and draw splits with "
            "--resamples"
        )
    if not (is_whole(values) and ((values >= first) & (values < n_rows + first)).all()):
        raise InputError(
            f"{variable.file}: {variable} should list samples by their positions, from {first} to "
            f"{n_rows + first - 1}, but holds other values. Correct it, or remove it from the file"
        )
    return values.astype(np.int64) - first
