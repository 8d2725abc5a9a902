"""Samples from any file of named arrays, with its IDs, its groups and its own parts."""

from collections.abc import Callable
from dataclasses import replace
from math import prod

import numpy as np

from crdask.arrays import Array, Ints, Texts
from crdask.errors import InputError
from crdask.readers import names
from crdask.readers.arrays.bands import with_feature_bands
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
    file: File, held: list[Variable], request: Request, labels: Callable[[Request], list[Variable]]
) -> Parts:
    """The part asked for and any others carried. `labels` gives what a part's label file adds."""
    if not held:
        raise InputError(f"{file} holds no arrays; save the samples as a numeric array")
    held = [_as_in_training(variable, request) for variable in held]
    lists = {part: variable for variable in held if (part := _part_listed(variable))}
    held = [variable for variable in held if variable not in lists.values()]
    variables = held + labels(request) if request.labelled else held
    reading = choose_variables(file, variables, request)
    samples = chosen_samples(reading, variables, request)
    if request.classes and reading.arrangement.grid:
        samples = _with_truth(samples, reading, lambda: held + labels(request), request)
    if lists and reading.features.part is None and (reading.labels or not reading.is_cube):
        return _listed_parts(file, samples, lists, reading)
    parts = {request.part: samples}
    for other in request.other_parts(samples.schema):
        known = held + labels(other) if other.label_file else variables
        if _carries(file, known, other, reading):
            found = choose_variables(file, known, other, like=reading)
            own = chosen_samples(found, known, other)
            is_shared = found.features is reading.features
            parts[other.part] = replace(own, cube=samples.cube) if is_shared else own
        elif unused := list(filter(could_be_samples, _of_part(held, other.part, reading))):
            note = f"Skipped {inventory(unused)}, which has no labels."
            parts["train"] = parts["train"].noting(note)
    return parts


def _as_in_training(variable: Variable, request: Request) -> Variable:
    """A model from 0.2.0 learned from some marks of absence as values, as --keep also asks."""
    is_old = request.schema is not None and not request.schema.revision
    if variable.released and (is_old or variable.name in request.options.keep):
        return variable.released
    return variable


def _with_truth(
    samples: FileSamples,
    reading: VariableChoice,
    variables: Callable[[], list[Variable]],
    request: Request,
) -> FileSamples:
    """Labels that cannot be read do not stop samples that need none."""
    try:
        found = with_true_labels(reading, variables(), request)
        samples = replace(samples, labels=true_labels(found, request))
    except InputError as error:
        return samples.noting(f"Read no true labels: {error}.")
    if found.labels is None:
        return samples
    return samples.noting(f"{found.labels.file}: the true labels are in {found.labels}.")


def _of_part(variables: list[Variable], part: Part, train: VariableChoice) -> list[Variable]:
    unused = (v for v in variables if v not in (train.features, train.labels))
    return [v for v in unused if v.part == part and prod(v.shape) > 1]


def _carries(
    file: File, variables: list[Variable], request: Request, train: VariableChoice
) -> bool:
    """Whether the training file also holds the part requested, with its labels."""
    if name := request.own("features"):
        return variable_named(name, variables) is not None
    own = _of_part(variables, request.part, train)
    label = request.own("label")
    has_labels = bool(request.label_file or (label and variable_named(label, variables)))
    if train.is_cube and train.features.part is None:
        return has_labels or bool(own)
    has_samples = any(variable.file == file and could_be_samples(variable) for variable in own)
    return has_samples and (has_labels or len(own) > 1)


def chosen_samples(
    reading: VariableChoice, variables: list[Variable], request: Request
) -> FileSamples:
    """With the IDs and groups that a file's `variables` give them. Arrays in memory have none."""
    features = reading.features
    arrangement = replace(reading.arrangement, size=request.image_size)
    if not arrangement.n_sample_axes:
        features = Variable.holding(features.file, features.name, features.values)
    others = [variable for variable in variables if variable is not reading.labels]
    samples = FileSamples(
        source=features.file.name,
        values=(rows := _rows(features, arrangement)),
        schema=arrangement.schema(features.dtype),
        ids=_per_sample("id", reading, others, request),
        subjects=_per_sample("group", reading, variables, request),
        streamed=isinstance(rows, StreamedRows),
        notes=(_describe(reading),) if variables else (),
    )
    if (bands := reading.bands) and _has_bands(reading, request):
        # --ignore may also name one of the file's other variables.
        ignored = tuple(
            name for name in request.options.ignore if not variable_named(name, variables)
        )
        options = request.options.model_copy(update={"ignore": ignored})
        samples = with_feature_bands(samples, bands, replace(request, options=options))
    if reading.is_cube:
        return scene_samples(samples, reading, request)
    y = reading.labels
    return replace(samples, labels=as_labels(reading.label_values(), y.place) if y else None)


def _has_bands(reading: VariableChoice, request: Request) -> bool:
    """Whether the features are bands: a scene's, or a matrix's that either file describes."""
    schema, axis = request.schema, reading.band_axis
    if schema and (schema.image_shape or schema.measured or schema.first_index is not None):
        return False
    return reading.is_cube or bool(axis and axis.bands) or bool(schema and schema.bands)


def _rows(features: Variable, arrangement: Arrangement) -> Rows:
    file, dtype = features.file, arrangement.dtype(features.dtype)
    if features.sparse:
        matrix = features.load() if arrangement.axes[0] == 0 else features.load().T
        return SparseRows.of(matrix, features.place, file.limit)
    if features.read_block:
        file.check_size(8 * prod(arrangement.stored_sample), f"one sample of {features}")
        return StreamedRows(features.read_block, arrangement, dtype)
    if arrangement.size:
        file.check_size(4 * prod(arrangement.grid) * arrangement.n_features, f"{features} resized")
    return arrangement.rows(features.load())


def _describe(reading: VariableChoice) -> str:
    way = "columns" if reading.arrangement.axes[0] else "rows"
    kind = "pixels" if reading.is_cube else "images" if reading.arrangement.image_shape else way
    labels = f", labelled by {reading.labels}" if reading.labels else ""
    part = reading.features.part
    what = f"its {part} part, {reading.features}," if part else reading.features
    return f"{reading.features.file}: read {what} as {kind}{labels}."


def _per_sample(
    option: str, reading: VariableChoice, variables: list[Variable], request: Request
) -> Texts | None:
    """The variable that --id or --group names, which only training must have, or one so called."""
    parts = (request.part, reading.features.part, None)
    aligned = [v for v in variables if v.part in parts and _has_entry_for_each(reading, v)]
    if not (name := getattr(request.options, option)):
        is_called = names.is_id if option == "id" else names.is_subject
        likely = [v for v in aligned if v.role and is_called(v.role) and v.dtype != object]
        is_wanted = option == "id" or not request.options.group_pattern
        return as_text(_entries(reading, likely[0])) if likely and is_wanted else None
    if not (found := variable_named(name, aligned)) and variables and request.part == "train":
        raise InputError(
            f"{reading.features.file} has no variable {name!r} with one entry per sample: it holds "
            f"{inventory(variables)}; choose one of those"
        )
    return as_text(_entries(reading, found)) if found else None


def _has_entry_for_each(reading: VariableChoice, variable: Variable) -> bool:
    if reading.is_cube:
        return len(variable.shape) == 2 and may_cover(reading.grid, Grid.of_map(variable))
    return is_vector(variable.shape) and (prod(variable.shape),) == reading.arrangement.grid


def _entries(reading: VariableChoice, variable: Variable) -> Array:
    """A variable's entry for each sample, or for each pixel of a cube."""
    if reading.is_cube:
        return placement(reading.grid, Grid.of_map(variable)).apply(variable.values).ravel()
    return variable.values.ravel()


def _part_listed(variable: Variable) -> Part | None:
    """The part whose positions this variable gives, as `trainIdx` and `is_test` do."""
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
    file: File, samples: FileSamples, lists: dict[Part, Variable], reading: VariableChoice
) -> Parts:
    """The parts that lists such as `trainIdx` pick; a missing one takes the rest."""
    n_rows = samples.values.shape[0]
    if samples.cube is not None:
        lists = {part: _at_places(mask, samples, reading) for part, mask in lists.items()}
    listed = [v.values for v in lists.values() if not _is_mask(v, n_rows) and v.values.size]
    has_zero = any(np.min(values) == 0 for values in listed)
    reaches_end = any(np.max(values) == n_rows for values in listed)
    first = int(not has_zero and (file.suffix == ".mat" or reaches_end))
    chosen = {part: _positions(variable, n_rows, first) for part, variable in lists.items()}
    rest = np.setdiff1d(np.arange(n_rows), np.concatenate(list(chosen.values())))
    chosen.setdefault("test" if "train" in chosen else "train", rest)
    return split(samples, chosen, inventory(list(lists.values())), file.limit)


def _at_places(mask: Variable, pixels: FileSamples, reading: VariableChoice) -> Variable:
    """A mask of a scene as a mask of its samples."""
    assert pixels.cube is not None and pixels.positions is not None
    if not _has_entry_for_each(reading, mask):
        raise InputError(f"{mask.file}: {mask} is not a mask of the map; make it one, or remove it")
    values = _entries(reading, mask).reshape(pixels.cube.shape[:2])
    return Variable.holding(mask.file, mask.name, values[tuple(pixels.positions.T)])


def _is_mask(variable: Variable, n_rows: int) -> bool:
    return variable.values.size == n_rows and bool(np.isin(variable.values, (0, 1)).all())


def _positions(variable: Variable, n_rows: int, first: int) -> Ints:
    values = variable.values.ravel()
    if _is_mask(variable, n_rows):
        return np.flatnonzero(values)
    if values.size and not is_vector(variable.shape):
        raise InputError(f"{variable.file}: {variable} holds several splits; keep one, or none")
    if not (is_whole(values) and ((values >= first) & (values < n_rows + first)).all()):
        raise InputError(
            f"{variable.file}: {variable} is not a list of positions from {first} to "
            f"{n_rows + first - 1}; correct it or remove it"
        )
    return values.astype(np.int64) - first
