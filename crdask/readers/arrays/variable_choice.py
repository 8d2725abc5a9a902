"""Which of a file's variables are the samples and the labels, and which way they lie."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from crdask.arrays import Array
from crdask.data.scenes import Bands
from crdask.errors import InputError
from crdask.readers.arrays.axes import is_band_axis
from crdask.readers.arrays.grids import Grid
from crdask.readers.arrays.unwritten import check_written
from crdask.readers.arrays.variables import Axis, Variable, inventory, variable_named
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


def prefer(found: list[T], test: Callable[[T], object]) -> list[T]:
    """Those that pass the test, unless none does."""
    return list(filter(test, found)) or found


def candidate_variables(option: str, variables: list[Variable], request: Request) -> list[Variable]:
    """The variable that --features or --label names, or else those of this part or of none."""
    own = [variable for variable in variables if variable.part == request.part]
    shared = [variable for variable in variables if variable.part is None]
    name = getattr(request, option)
    if name is None:
        return own + shared or variables
    for scope in [variables, own] if request.own(option) else [own, variables]:
        if found := variable_named(name, scope):
            return [found]
    if len(variables) == 1 and (request.label_file or not request.own(option)):
        return variables
    raise InputError(
        f"{variables[0].file} has no variable {name!r}: it holds {inventory(variables)}; "
        f"choose one with {request.flag(option)}"
    )


def could_be_samples(variable: Variable) -> bool:
    return variable.numeric and len(variable.shape) > 1 and 0 not in variable.shape


def possible_arrangements(features: Variable, request: Request) -> list[Arrangement]:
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


def only_choice(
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
