"""Samples from any file of named arrays: its own parts, index lists, cubes, IDs and groups."""

from collections.abc import Callable
from dataclasses import replace
from math import prod

from crdask.arrays import Texts
from crdask.errors import InputError
from crdask.readers import names
from crdask.readers.arrayfiles.choosing import find_reading
from crdask.readers.arrayfiles.index_lists import part_listed, split
from crdask.readers.arrayfiles.pairing import (
    Reading,
    could_be_samples,
    inventory,
    named,
    part_of,
    role,
)
from crdask.readers.arrayfiles.pixels import in_scene
from crdask.readers.arrayfiles.variables import Variable
from crdask.readers.files import File
from crdask.readers.labels import as_labels, as_text, is_vector
from crdask.readers.request import PARTS, Part, Parts, Request
from crdask.readers.rows import Arrangement, SparseRows, StreamedRows
from crdask.readers.samples import Rows, Samples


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
    lists = {part: variable for variable in held if (part := part_listed(variable))}
    held = [variable for variable in held if variable not in lists.values()]
    variables = held + label_file(request)
    reading = find_reading(file, variables, request)
    samples = _samples(reading, variables, request)
    every_pixel = reading.is_cube and reading.labels is None
    if lists and part_of(reading.features) is None and not every_pixel:
        return split(samples, lists, request, matlab=file.suffix == ".mat")
    parts = {request.part: samples}
    if request.part != "train":
        return parts
    for part in [part for part in PARTS[1:] if part not in request.elsewhere]:
        other = request.for_part(part, samples.layout)
        known = held + label_file(other) if other.label_file else variables
        if _carries(file, known, other, reading):
            found = find_reading(file, known, other, like=reading)
            parts[part] = _samples(found, known, other)
            if found.features is reading.features:
                parts[part] = replace(parts[part], cube=samples.cube)
        elif unused := [v for v in _of_part(held, part, reading) if could_be_samples(v)]:
            note = f"Skipped {inventory(unused)}, which has no labels."
            parts["train"] = replace(parts["train"], notes=(*parts["train"].notes, note))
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


def _of_part(variables: list[Variable], part: Part, train: Reading) -> list[Variable]:
    unused = (v for v in variables if v not in (train.features, train.labels))
    return [v for v in unused if part_of(v) == part and prod(v.shape) > 1]


def _carries(file: File, variables: list[Variable], request: Request, train: Reading) -> bool:
    """Whether the training file also holds the part requested, with its labels."""
    if name := request.own("features"):
        return named(name, variables) is not None
    own = _of_part(variables, request.part, train)
    label = request.own("label")
    has_labels = bool(request.label_file or (label and named(label, variables)))
    if train.is_cube and part_of(train.features) is None:
        return has_labels or bool(own)
    has_samples = any(variable.file == file and could_be_samples(variable) for variable in own)
    return has_samples and (has_labels or len(own) > 1)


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
        layout=arrangement.layout(features.dtype),
        ids=_ids(reading, others, request),
        groups=_per_sample(request.options.group, reading, variables, request),
        streamed=isinstance(rows, StreamedRows),
        notes=(_describe(reading),),
    )
    if reading.is_cube:
        return in_scene(samples, reading, request)
    if reading.labels is None:
        return samples
    return replace(samples, labels=as_labels(reading.label_values(), reading.labels.place))


def _describe(reading: Reading) -> str:
    way = "columns" if reading.arrangement.axes[0] else "rows"
    kind = "pixels" if reading.is_cube else "images" if reading.arrangement.image_shape else way
    labels = f", labelled by {reading.labels}" if reading.labels else ""
    part = part_of(reading.features)
    what = f"its {part} part, {reading.features}," if part else reading.features
    return f"{reading.features.file}: read {what} as {kind}{labels}."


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
    """This part's variables that have one entry per sample."""
    parts = (request.part, part_of(reading.features), None)
    return [v for v in variables if part_of(v) in parts and _grid(v) == reading.arrangement.grid]


def _grid(variable: Variable) -> tuple[int, ...]:
    return (prod(variable.shape),) if is_vector(variable.shape) else variable.shape
