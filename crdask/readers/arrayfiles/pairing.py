"""Which of a file's variables are the samples and the labels, and which way they lie."""

from dataclasses import dataclass
from math import prod

import numpy as np

from crdask.arrays import Array, Texts
from crdask.errors import InputError
from crdask.readers import names
from crdask.readers.arrayfiles.unwritten import check_written
from crdask.readers.arrayfiles.variables import Variable
from crdask.readers.files import File
from crdask.readers.labels import as_labels, is_one_hot, is_vector, is_whole
from crdask.readers.request import Part, Request
from crdask.readers.rows import Arrangement


@dataclass(frozen=True)
class Reading:
    """One way to take samples from a file. `label_axis` is a one-hot matrix's sample axis."""

    features: Variable
    arrangement: Arrangement
    labels: Variable | None = None
    label_axis: int | None = None

    @property
    def is_cube(self) -> bool:
        return self.arrangement.n_sample_axes == 2

    def label_values(self) -> Array:
        assert self.labels is not None
        return self.labels.values.T if self.label_axis == 1 else self.labels.values


def inventory(variables: list[Variable]) -> str:
    return names.listing(map(str, variables), 20) or "no arrays"


def named(name: str, variables: list[Variable]) -> Variable | None:
    """The variable with this name, in full or without its group or its part."""
    name = name.strip("/")
    exact = [variable for variable in variables if variable.name == name]
    loose = [
        variable
        for variable in variables
        if name == variable.name.rpartition("/")[2] or names.split_part(name)[1] == role(variable)
    ]
    return exact[0] if exact else loose[0] if len(loose) == 1 else None


def role(variable: Variable) -> str:
    """A variable's name without its group and its part: `labels` for `usps/train_labels`."""
    return names.split_part(variable.name.rpartition("/")[2])[1]


def part_of(variable: Variable) -> Part | None:
    return names.split_part(variable.name)[0]


def candidates(option: str, variables: list[Variable], request: Request) -> list[Variable]:
    """The variable that --features or --label names, or else those of this part or of none."""
    own = [variable for variable in variables if part_of(variable) == request.part]
    shared = [variable for variable in variables if part_of(variable) is None]
    name = getattr(request, option)
    if name is None:
        return own + shared or variables
    for scope in [variables, own] if request.own(option) else [own, variables]:
        if found := named(name, scope):
            return [found]
    if len(variables) == 1 and (request.label_file or not request.own(option)):
        return variables
    raise InputError(
        f"{variables[0].file} has no variable {name!r}: it holds {inventory(variables)}; "
        f"choose one with {request.flag(option)}"
    )


def label_vector(file: File, variables: list[Variable], n_samples: int, request: Request) -> Texts:
    """The labels, among a label file's variables, of samples that are not in an array."""
    samples = Variable.holding(file, "the samples", np.empty((n_samples, 0)))
    rows = request.with_options(orientation="rows")
    labels = candidates("label", variables, request) if variables else []
    readings = labelled_readings([samples], labels, rows)
    if not readings:
        raise InputError(
            f"{file} holds {inventory(variables)}, but there are {n_samples:,} samples; "
            "give one label for each"
        )
    return as_labels(choose(readings, variables, request).label_values(), file.name)


def could_be_samples(variable: Variable) -> bool:
    return variable.numeric and len(variable.shape) > 1 and 0 not in variable.shape


def arrangements(features: Variable, request: Request) -> list[Arrangement]:
    """Samples first or last and, for three axes, the pixels of a cube with bands last or first."""
    shape = features.shape
    if features.scene:
        return [Arrangement(shape, (0, 1, 2), n_sample_axes=2)]
    ways = {
        "rows": [Arrangement.along(0, shape)],
        "columns": [Arrangement.along(len(shape) - 1, shape)],
    }
    if len(shape) == 3:
        ways["rows"].append(Arrangement(shape, (0, 1, 2), n_sample_axes=2))
        ways["columns"].append(Arrangement(shape, (1, 2, 0), n_sample_axes=2))
    return ways.get(request.options.orientation, ways["rows"] + ways["columns"])


def labelled_readings(
    features: list[Variable], labels: list[Variable], request: Request
) -> list[Reading]:
    """The readings whose shapes agree and whose labels look like classes."""
    fitting = [
        reading
        for samples in features
        for arrangement in arrangements(samples, request)
        for label in labels
        if label is not samples
        for reading in _fits(samples, arrangement, label)
    ]
    fitting = _by_convention(fitting)
    fitting = [reading for reading in fitting if _has_classes(reading, sole=len(labels) == 1)]
    # A one-hot matrix fits a vector of labels, and a cube's lines, but is neither's partner.
    hot = {reading.labels for reading in fitting if reading.label_axis is not None}
    return [reading for reading in fitting if reading.features not in hot] or fitting


def choose(readings: list[Reading], variables: list[Variable], request: Request) -> Reading:
    """The only reading, or the error that names the flag which would leave one."""
    first = readings[0]
    rivals = {
        "features": any(reading.features is not first.features for reading in readings),
        "label": any(reading.labels is not first.labels for reading in readings),
    }
    flags = [f"{request.flag(option)} NAME" for option, differ in rivals.items() if differ]
    if flags:
        raise InputError(
            f"{first.features.file} can be read in more than one way: it holds "
            f"{inventory(variables)}; choose with {' and '.join(flags)}"
        )
    if any(reading.arrangement != first.arrangement for reading in readings):
        raise InputError(
            f"{first.features.file}: the samples of {first.features} could run along its first "
            "axis or its last; choose with --orientation rows or --orientation columns"
        )
    if first.features.name not in request.options.keep:
        check_written(first.features, first.arrangement.axes[0], is_cube=first.is_cube)
    if first.labels and first.labels.name not in request.options.keep and not first.is_cube:
        check_written(first.labels, first.label_axis or 0)
    return first


def _fits(features: Variable, arrangement: Arrangement, labels: Variable) -> list[Reading]:
    grid = arrangement.grid
    if labels.scene and len(grid) == 1:
        return []
    if len(grid) == 2:
        is_map = labels.numeric and labels.shape in (grid, (*grid, 1)) and 1 not in grid
        return [Reading(features, arrangement, labels)] if is_map else []
    if is_vector(labels.shape):
        return [Reading(features, arrangement, labels)] if prod(labels.shape) == grid[0] else []
    if len(labels.shape) != 2 or not labels.numeric:
        return []
    return [
        Reading(features, arrangement, labels, axis)
        for axis in (0, 1)
        if labels.shape[axis] == grid[0] and labels.shape[1 - axis] <= max(grid[0], 1000)
    ]


def _by_convention(readings: list[Reading]) -> list[Reading]:
    """`X` with `y` beats all else, and a name like `labels` beats one like `subjects`."""
    roles = [(reading, role(reading.labels)) for reading in readings if reading.labels]
    standard = [r for r, label in roles if (role(r.features), label) == ("x", "y")]
    return standard or [r for r, label in roles if names.mentions_label(label)] or readings


def _has_classes(reading: Reading, *, sole: bool) -> bool:
    assert reading.labels is not None
    if reading.label_axis is not None:
        return is_one_hot(reading.label_values())
    values = reading.label_values()
    if reading.is_cube:
        return is_whole(values) and (sole or not is_one_hot(values))
    if sole or names.mentions_label(role(reading.labels)):
        return True
    discrete = is_whole(values) or not reading.labels.numeric
    return discrete and len(np.unique(values)) < values.size
