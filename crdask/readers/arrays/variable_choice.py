"""Which of a file's variables are the samples and the labels, and which way they lie."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod
from typing import TypeVar

import numpy as np

from crdask.arrays import Array, Texts
from crdask.data.class_index import ClassIndex
from crdask.data.scenes import Bands
from crdask.errors import InputError
from crdask.readers import names
from crdask.readers.arrays.alpha import KEEP_ALPHA
from crdask.readers.arrays.axes import is_band_axis, is_band_listing
from crdask.readers.arrays.bands import may_match, trained_bands
from crdask.readers.arrays.grids import Grid, may_cover
from crdask.readers.arrays.maps import is_in_colours
from crdask.readers.arrays.unwritten import check_written
from crdask.readers.arrays.variables import Axis, Variable, inventory, named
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

T = TypeVar("T")


@dataclass(frozen=True)
class VariableChoice:
    """One way to take samples from a file. `label_axis` is a one-hot matrix's sample axis."""

    features: Variable
    arrangement: Arrangement
    labels: Variable | None = None
    label_axis: int | None = None

    @property
    def is_cube(self) -> bool:
        return self.arrangement.n_sample_axes == 2

    @property
    def grid(self) -> Grid:
        """The lines and the columns of a cube."""
        return Grid.of(self.features, self.arrangement.axes[:2])

    @property
    def band_axis(self) -> Axis | None:
        """The axis of the features, unless the samples are images."""
        if self.arrangement.image_shape or not self.arrangement.n_sample_axes:
            return None
        rest = self.arrangement.axes[self.arrangement.n_sample_axes :]
        return self.features.axis(max(rest, key=self.features.shape.__getitem__)) if rest else None

    @property
    def bands(self) -> Bands | None:
        """What the file says of the features, if they are one vector for each sample."""
        axis = self.band_axis
        if axis is None:
            return None
        return axis.bands or Bands(self.arrangement.n_features)

    def label_values(self) -> Array:
        assert self.labels is not None
        return self.labels.values.T if self.label_axis == 1 else self.labels.values


def find_reading(
    file: File, variables: list[Variable], request: Request, like: VariableChoice | None = None
) -> VariableChoice:
    held = [variable for variable in variables if variable.file == file]
    features = _sample_candidates(held, request)
    if not features:
        raise InputError(
            f"{file} holds {inventory(held)} but no matrix or stack of real numbers; "
            "give the file that holds the samples"
        )
    readings = (_with_labels if request.labelled else _without_labels)(features, variables, request)
    return _choose(_likeliest(readings, request, like), variables, request)


def _sample_candidates(held: list[Variable], request: Request) -> list[Variable]:
    found = [v for v in _candidates("features", held, request) if could_be_samples(v)]
    found = [_with_alpha_settled(variable, request) for variable in found]
    found = _prefer(found, lambda v: not names.is_label(v.role))
    found = _prefer(found, lambda v: not is_band_listing(v))
    found = _prefer(found, lambda v: not is_vector(v.shape))
    if not request.labelled and not found:
        found = [v for v in held if v.numeric and len(v.shape) == 1]
        return [_as_one_sample(v) for v in _prefer(found, lambda v: not is_band_listing(v))]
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
        return _prefer(both, lambda each: each.shape[2] == count)[0]
    return (
        max(both, key=lambda each: each.shape[2]) if KEEP_ALPHA in request.options.keep else raster
    )


def _with_labels(
    features: list[Variable], variables: list[Variable], request: Request
) -> list[VariableChoice]:
    file = features[0].file
    pool = [variable for variable in variables if variable.file != file] or variables
    labels = _candidates("label", pool, request)
    if not request.label:
        labels = _without_rivals(labels, request)
    own = [variable for variable in labels if variable.part == request.part]
    for scope in (own, labels):
        if readings := _labelled_readings(features, scope, request):
            return readings
    _check_not_multi_label(labels, features)
    raise InputError(
        f"{file}: no labels fit the samples among {inventory(variables)}; labels are a vector or "
        "a one-hot matrix with one entry per sample, or a map of a cube's size; name them with "
        f"{request.flag('label')}, or their file with {request.flag('label_file')}"
    )


def _check_not_multi_label(labels: list[Variable], features: list[Variable]) -> None:
    """Name the cause if the labels fit no samples because they give some several classes."""
    for variable in labels:
        is_meant = variable not in features or names.mentions_label(variable.role)
        others = [each for each in features if each is not variable]
        lengths = {each.shape[axis] for each in others for axis in (0, -1)}
        if is_meant and variable.numeric and len(variable.shape) == 2:
            check_single_labels(variable.values, variable.place, lengths)


def _without_rivals(labels: list[Variable], request: Request) -> list[Variable]:
    """A variable called `labels` that does not fit is an error, not a reason to take another."""
    # `classes` as often lists the classes' names.
    called = [v for v in labels if names.is_label(v.role) and v.role != "classes"]
    if any(prod(variable.shape) > 1 for variable in called):
        return [v for v in labels if names.mentions_label(v.role) or not v.role]
    taken = [named(name, labels) for name in (request.options.group, request.options.id) if name]
    return [variable for variable in labels if variable not in taken]


def _without_labels(
    features: list[Variable], variables: list[Variable], request: Request
) -> list[VariableChoice]:
    """The readings of the training width; labels, if there happen to be some, break a tie."""
    assert request.schema is not None
    width = request.schema.n_features
    readings = [
        VariableChoice(variable, arrangement)
        for variable in features
        for arrangement in _arrangements(variable, request)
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
    readings = _prefer(readings, lambda r: r.arrangement.image_shape == shape)
    readings = _prefer(readings, _has_described_bands)
    readings = _prefer(readings, lambda r: r.arrangement.n_features in widths)
    readings = _prefer(readings, lambda r: r.is_cube or not scene)
    return _prefer(readings, lambda r: r.arrangement.grid in lengths)


def _has_training_width(reading: VariableChoice, request: Request) -> bool:
    """Whether it has as many features as the training data, or bands among which to find those."""
    assert request.schema is not None
    if (
        replace(reading.arrangement, size=request.image_size).n_features
        == request.schema.n_features
    ):
        return True
    return reading.bands is not None and may_match(reading.bands, request)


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
        readings = _prefer(readings, _has_described_bands)
    if schema := request.schema:
        widths = schema.n_features, trained_bands(schema).count
        readings = _prefer(readings, lambda r: r.arrangement.n_features in widths)
    if like:
        readings = _prefer(readings, lambda r: r.features.role == like.features.role)
        readings = _prefer(readings, lambda r: r.arrangement.axes == like.arrangement.axes)
    if all(r.features.name == "X" and r.features.file.suffix == ".npz" for r in readings):
        readings = _prefer(readings, lambda r: r.arrangement.axes[0] == 0)
    return readings


def _prefer(found: list[T], test: Callable[[T], object]) -> list[T]:
    """Those that pass the test, unless none does."""
    return list(filter(test, found)) or found


def _candidates(option: str, variables: list[Variable], request: Request) -> list[Variable]:
    """The variable that --features or --label names, or else those of this part or of none."""
    own = [variable for variable in variables if variable.part == request.part]
    shared = [variable for variable in variables if variable.part is None]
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
    labels = _candidates("label", variables, request) if variables else []
    readings = _labelled_readings([samples], labels, rows)
    if not readings:
        _check_not_multi_label(labels, [samples])
        raise InputError(
            f"{file} holds {inventory(variables)}, but there are {n_samples:,} samples; "
            "give one label for each"
        )
    return as_labels(_choose(readings, variables, request).label_values(), file.name)


def with_true_labels(
    reading: VariableChoice, variables: list[Variable], request: Request
) -> VariableChoice:
    """With the labels, if any, that fit samples which were found without them."""
    features, arrangement = reading.features, reading.arrangement
    others = [variable for variable in variables if variable is not features]
    given = request.label or request.own("label_file")
    if given:
        labels = _candidates("label", others, request) if others else []
    else:
        parts = (features.part,) if features.part else (request.part, None)
        labels = _without_rivals([v for v in others if v.part in parts], request)
    fitting = _by_convention([r for label in labels for r in _fits(features, arrangement, label)])
    fitting = [r for r in fitting if _has_classes(r, sole=bool(given) and len(labels) == 1)]
    fitting = [r for r in fitting if given or _are_surely_labels(r, request.classes)]
    fitting = _prefer(fitting, lambda r: r.labels and r.labels.part == request.part)
    return _choose(fitting, variables, request) if fitting else reading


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


def could_be_samples(variable: Variable) -> bool:
    return variable.numeric and len(variable.shape) > 1 and 0 not in variable.shape


def _arrangements(features: Variable, request: Request) -> list[Arrangement]:
    """Samples first or last and, for three axes, the pixels of a cube with bands last or first."""
    shape = features.shape
    is_image = request.schema and shape == request.schema.image_shape and not features.sparse
    if is_image and not request.labelled:
        return [Arrangement(shape, tuple(range(len(shape))), n_sample_axes=0)]
    if features.is_raster:
        return [Arrangement(shape, (0, 1, 2), n_sample_axes=2)]
    rows, columns = [Arrangement.along(0, shape)], [Arrangement.along(len(shape) - 1, shape)]
    cubes = []
    if len(shape) == 3 and (band := _named_band_axis(features)) is not None:
        cubes = [Arrangement(shape, (*(at for at in range(3) if at != band), band), 2)]
    elif len(shape) == 3:
        rows.append(Arrangement(shape, (0, 1, 2), n_sample_axes=2))
        columns.append(Arrangement(shape, (1, 2, 0), n_sample_axes=2))
    ways = {"rows": rows, "columns": columns, "auto": rows + columns}
    return ways[request.options.orientation] + cubes


def _named_band_axis(cube: Variable) -> int | None:
    """The one axis that is not x or y or, failing that, the one that is called bands."""
    others = [at for at, axis in enumerate(cube.axes) if axis.name not in ("x", "y")]
    if len(others) > 1:
        others = [at for at in others if is_band_axis(cube.axes[at].name)]
    return others[0] if len(others) == 1 else None


def _labelled_readings(
    features: list[Variable], labels: list[Variable], request: Request
) -> list[VariableChoice]:
    """The readings whose shapes agree and whose labels look like classes."""
    fitting = [
        reading
        for samples in features
        for arrangement in _arrangements(samples, request)
        for label in labels
        if label is not samples
        for reading in _fits(samples, arrangement, label)
    ]
    fitting = _by_convention(fitting)
    fitting = [reading for reading in fitting if _has_classes(reading, sole=len(labels) == 1)]
    # A one-hot matrix fits a vector of labels, and a cube's lines, but is neither's partner.
    hot = {reading.labels for reading in fitting if reading.label_axis is not None}
    return _prefer(fitting, lambda reading: reading.features not in hot)


def _choose(
    readings: list[VariableChoice], variables: list[Variable], request: Request
) -> VariableChoice:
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
    readings = _prefer(readings, lambda r: not (r.is_cube and r.labels and is_in_colours(r.labels)))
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
