"""Samples from any file of named arrays: its own parts, index lists, cubes, IDs and groups."""

from collections.abc import Callable
from dataclasses import replace
from math import prod

import numpy as np

from crdask.arrays import Ints, Texts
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
from crdask.readers.labels import as_labels, as_text, is_vector, is_whole
from crdask.readers.request import PARTS, Part, Parts, Request
from crdask.readers.rows import Arrangement, SparseRows, StreamedRows, subset
from crdask.readers.samples import Layout, Rows, Samples


def read_variables(
    file: File,
    held: list[Variable],
    request: Request,
    label_file: Callable[[Request], list[Variable]],
) -> Parts:
    """The part asked for and, from a training file, the other parts that it carries.

    label_file : gives the variables of a part's label file, if it has one.
    """
    if not held:
        raise InputError(f"{file} holds no arrays; save the samples as a numeric array")
    lists = {part: variable for variable in held if (part := _part_listed(variable))}
    held = [variable for variable in held if variable not in lists.values()]
    variables = held + label_file(request)
    reading = _reading(file, variables, request)
    samples = _samples(reading, variables, request)
    if lists and part_of(reading.features) is None:
        return _split(samples, lists, request, matlab=file.suffix == ".mat")
    parts = {request.part: samples}
    for part in PARTS[1:] if request.part == "train" else ():
        other = request.for_part(part, samples.layout)
        if part not in request.elsewhere:
            known = held + label_file(other) if other.label_file else variables
            if _carries(file, known, other, reading):
                parts[part] = _samples(_reading(file, known, other, like=reading), known, other)
    return parts


def as_rows(features: Variable, arrangement: Arrangement) -> Rows:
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


def _part_listed(variable: Variable) -> Part | None:
    """The part whose positions this variable lists, as `trainIdx` does."""
    is_list = is_vector(variable.shape) or 0 in variable.shape
    return part_of(variable) if is_list and names.mentions_positions(role(variable)) else None


def _carries(file: File, variables: list[Variable], request: Request, train: Reading) -> bool:
    """Whether the training file also holds the part requested, with its labels."""
    if request.own("features"):
        return named(request.own("features") or "", variables) is not None
    own = [v for v in variables if part_of(v) == request.part and prod(v.shape) > 1]
    own = [variable for variable in own if variable not in (train.features, train.labels)]
    if train.is_cube and part_of(train.features) is None:
        return (
            bool(own or request.label_file)
            or named(request.own("label") or "", variables) is not None
        )
    has_samples = any(variable.file == file and could_be_samples(variable) for variable in own)
    return has_samples and (len(own) > 1 or bool(request.own("label") or request.label_file))


def _reading(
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
    own = [variable for variable in labels if part_of(variable) == request.part]
    for scope in (own, labels):
        if readings := labelled_readings(features, scope, request):
            return readings
    raise InputError(
        f"{file}: no labels fit the samples among {inventory(variables)}; labels are a vector or "
        "a one-hot matrix with one entry per sample, or a cube's map; name them with "
        f"{request.flag('label')}, or their file with {request.flag('label_file')}"
    )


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
    shape = request.layout.image_shape
    readings = [r for r in readings if r.arrangement.image_shape == shape] or readings
    lengths = {(prod(v.shape),) for v in variables if is_vector(v.shape)}
    return [reading for reading in readings if reading.arrangement.grid in lengths] or readings


def _with_single_image(variable: Variable, request: Request) -> list[Arrangement]:
    assert request.layout is not None
    if variable.shape == request.layout.image_shape and not variable.sparse:
        return [Arrangement(variable.shape, tuple(range(len(variable.shape))), 0)]
    return arrangements(variable, request)


def _likeliest(readings: list[Reading], request: Request, like: Reading | None) -> list[Reading]:
    """Narrow by the training part's width, names and orientation, and by `X` being in rows."""
    if layout := request.layout:
        readings = [
            r for r in readings if r.arrangement.n_features == layout.n_features
        ] or readings
    if like:
        readings = [r for r in readings if role(r.features) == role(like.features)] or readings
        readings = [r for r in readings if r.arrangement.axes == like.arrangement.axes] or readings
    if all(r.features.name == "X" and r.features.file.suffix == ".npz" for r in readings):
        readings = [r for r in readings if r.arrangement.axes[0] == 0] or readings
    return readings


def _samples(reading: Reading, variables: list[Variable], request: Request) -> Samples:
    features = reading.features
    arrangement = replace(reading.arrangement, size=request.image_size)
    if not arrangement.n_sample_axes:
        features = Variable.holding(features.file, features.name, features.values)
    rows = as_rows(features, arrangement)
    others = [v for v in variables if v not in (reading.features, reading.labels)]
    samples = Samples(
        source=features.file.name,
        rows=rows,
        layout=Layout(arrangement.n_features, image_shape=arrangement.image_shape),
        ids=_ids(reading, others, request),
        groups=_per_sample(request.options.group, reading, variables, request),
        streamed=isinstance(rows, StreamedRows),
        notes=(_describe(reading),),
    )
    if reading.labels is None:
        return samples
    if reading.is_cube:
        return _labelled_pixels(samples, reading.labels, arrangement.grid)
    return replace(samples, labels=as_labels(reading.label_values(), reading.labels.place))


def _describe(reading: Reading) -> str:
    way = "columns" if reading.arrangement.axes[0] else "rows"
    kind = "pixels" if reading.is_cube else "images" if reading.arrangement.image_shape else way
    labels = f", labelled by {reading.labels}" if reading.labels else ""
    return f"{reading.features.file}: read {reading.features} as {kind}{labels}."


def _labelled_pixels(cube: Samples, ground_truth: Variable, grid: tuple[int, ...]) -> Samples:
    classes = ground_truth.values.ravel()
    known = np.flatnonzero(classes > 0)
    if not len(known):
        raise InputError(f"{ground_truth.place} labels no pixel; 0 means unlabelled")
    pixels = subset(cube, known, ground_truth.file.limit)
    line, column = np.unravel_index(known, grid)
    skipped = f"Skipped {names.counted(len(classes) - len(known), 'unlabelled pixel')}."
    return replace(
        pixels,
        labels=as_labels(classes[known], ground_truth.place),
        ids=np.array([f"r{r}c{c}" for r, c in zip(line, column, strict=True)]),
        notes=(*pixels.notes, skipped),
    )


def _ids(reading: Reading, others: list[Variable], request: Request) -> Texts | None:
    if request.options.id:
        return _per_sample(request.options.id, reading, others, request)
    for variable in _aligned(reading, others, request):
        if role(variable) and names.is_id(role(variable)) and variable.dtype.kind != "O":
            return as_text(variable.values.ravel())
    return None


def _per_sample(
    name: str | None, reading: Reading, variables: list[Variable], request: Request
) -> Texts | None:
    """The variable that --id or --group names, which only the training part must have."""
    if name is None:
        return None
    if found := named(name, _aligned(reading, variables, request)):
        return as_text(found.values.ravel())
    if request.part != "train":
        return None
    raise InputError(
        f"{reading.features.file} has no variable {name!r} with one entry per sample: it holds "
        f"{inventory(variables)}; choose one of those"
    )


def _aligned(reading: Reading, variables: list[Variable], request: Request) -> list[Variable]:
    grid = reading.arrangement.grid
    return [
        variable
        for variable in variables
        if part_of(variable) in (request.part, part_of(reading.features), None)
        and (
            variable.shape == grid
            or (is_vector(variable.shape) and (prod(variable.shape),) == grid)
        )
    ]


def _split(samples: Samples, lists: dict[Part, Variable], request: Request, matlab: bool) -> Parts:
    """The parts that lists such as `trainIdx` pick; a missing one takes the rest."""
    n_rows = samples.rows.shape[0]
    listed = [v.values for v in lists.values() if not _is_mask(v, n_rows) and v.values.size]
    first = int(
        all(np.min(values) > 0 for values in listed)
        and (matlab or any(np.max(values) == n_rows for values in listed))
    )
    chosen = {part: _positions(variable, n_rows, first) for part, variable in lists.items()}
    rest = np.setdiff1d(np.arange(n_rows), np.concatenate(list(chosen.values())))
    chosen.setdefault("test" if "train" in chosen else "train", rest)
    note = f"{samples.source}: split by {inventory(list(lists.values()))}."
    samples = replace(samples, notes=(*samples.notes, note))
    limit = request.options.size_limit
    return {part: subset(samples, rows, limit) for part, rows in chosen.items() if len(rows)}


def _is_mask(variable: Variable, n_rows: int) -> bool:
    return variable.values.size == n_rows and bool(np.isin(variable.values, (0, 1)).all())


def _positions(variable: Variable, n_rows: int, first: int) -> Ints:
    values = variable.values.ravel()
    if _is_mask(variable, n_rows):
        return np.flatnonzero(values)
    in_range = is_whole(values) and ((values >= first) & (values < n_rows + first)).all()
    if not (in_range and (is_vector(variable.shape) or not values.size)):
        raise InputError(
            f"{variable.file}: {variable} is not one list of positions from {first} to "
            f"{n_rows + first - 1}; correct it or remove it"
        )
    return values.astype(np.int64) - first
