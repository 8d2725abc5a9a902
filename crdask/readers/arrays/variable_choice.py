"""One way to take samples and labels from a file's variables, and the steps that narrow to one.

`sample_search` and `label_search` list every choice that fits, drop the less likely ones with
`prefer`, and end with `only_choice`.
"""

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
    """One way to take samples from a file of named arrays.

    Attributes
    ----------
    features
        The variable that holds the samples.
    arrangement
        The axes along which it holds them.
    labels
        The variable that holds the labels, if there is one.
    label_axis
        The sample axis of `labels`, if that is a one-hot matrix.
    """

    features: Variable
    arrangement: Arrangement
    labels: Variable | None = None
    label_axis: int | None = None

    @property
    def is_cube(self) -> bool:
        """Whether the samples are the pixels of a scene."""
        return self.arrangement.n_sample_axes == 2

    @property
    def grid(self) -> Grid:
        """The lines and the columns of a cube."""
        return Grid.of(self.features, self.arrangement.axes[:2])

    @property
    def band_axis(self) -> Axis | None:
        """The axis of the features, or None if the samples are images."""
        if self.arrangement.image_shape or not self.arrangement.n_sample_axes:
            return None
        rest = self.arrangement.axes[self.arrangement.n_sample_axes :]
        return self.features.axis(max(rest, key=self.features.shape.__getitem__)) if rest else None

    @property
    def bands(self) -> Bands | None:
        """The file's description of the features, or None if the samples are images."""
        axis = self.band_axis
        if axis is None:
            return None
        return axis.bands or Bands(self.arrangement.n_features)

    def label_values(self) -> Array:
        """Return the values of `labels`. A one-hot matrix is given a row for each sample."""
        assert self.labels is not None
        return self.labels.values.T if self.label_axis == 1 else self.labels.values


def prefer(items: list[T], test: Callable[[T], object]) -> list[T]:
    """Return the `items` that pass `test`, or all of them if none does."""
    return list(filter(test, items)) or items


def candidate_variables(option: str, variables: list[Variable], request: Request) -> list[Variable]:
    """Return the variables that may hold a part's samples, or its labels.

    Parameters
    ----------
    option
        "features" for the samples, or "label" for the labels.
    variables
        The variables to search.
    request
        The part that is wanted.

    Returns
    -------
    list of Variable
        The variable that --features or --label names. Without that flag, the variables that are
        named for this part or for none.
    """
    in_part = [variable for variable in variables if variable.part == request.part]
    shared = [variable for variable in variables if variable.part is None]
    name = getattr(request, option)
    if name is None:
        return in_part + shared or variables
    # A flag of this part's own, such as --test-label, may name a variable of any part.
    scopes = [variables, in_part] if request.part_option(option) else [in_part, variables]
    for scope in scopes:
        if match := variable_named(name, scope):
            return [match]
    if len(variables) == 1 and (request.label_file or not request.part_option(option)):
        return variables
    raise InputError(
        f"{variables[0].file} has no variable {name!r}: it holds {inventory(variables)}; "
        f"choose one with {request.flag(option)}"
    )


def could_be_samples(variable: Variable) -> bool:
    """Return whether `variable` is a numeric array of two or more axes that is not empty."""
    return variable.numeric and len(variable.shape) > 1 and 0 not in variable.shape


def possible_arrangements(features: Variable, request: Request) -> list[Arrangement]:
    """Return the ways in which `features` could hold samples, as far as `request` allows.

    Samples run along the first axis or the last. An array of three axes may also be a cube of
    pixels, with its bands last or first.
    """
    shape = features.shape
    is_image = request.schema and shape == request.schema.image_shape and not features.sparse
    if is_image and not request.labelled:
        return [Arrangement(shape, tuple(range(len(shape))), n_sample_axes=0)]
    if features.is_raster:
        return [Arrangement(shape, (0, 1, 2), n_sample_axes=2)]
    rows = [Arrangement.along(0, shape)]
    columns = [Arrangement.along(len(shape) - 1, shape)]
    cubes = []
    if len(shape) == 3 and (band := _named_band_axis(features)) is not None:
        line, column = (axis for axis in range(3) if axis != band)
        cubes = [Arrangement(shape, (line, column, band), n_sample_axes=2)]
    elif len(shape) == 3:
        rows.append(Arrangement(shape, (0, 1, 2), n_sample_axes=2))
        columns.append(Arrangement(shape, (1, 2, 0), n_sample_axes=2))
    by_orientation = {"rows": rows, "columns": columns, "auto": rows + columns}
    return by_orientation[request.options.orientation] + cubes


def _named_band_axis(cube: Variable) -> int | None:
    """Return the one axis that is not x or y or, failing that, the one that is named as bands."""
    others = [i for i, axis in enumerate(cube.axes) if axis.name not in ("x", "y")]
    if len(others) > 1:
        others = [i for i in others if is_band_axis(cube.axes[i].name)]
    return others[0] if len(others) == 1 else None


def only_choice(
    choices: list[VariableChoice], variables: list[Variable], request: Request
) -> VariableChoice:
    """Return the one choice that is left, after checking that its arrays were written in full.

    Parameters
    ----------
    choices
        The choices that are left. There is at least one.
    variables
        All variables, which an error lists.
    request
        The part that is wanted.

    Returns
    -------
    VariableChoice
        The choice.

    Raises
    ------
    InputError
        If the choices differ. The message names the flag that would leave one.
    """
    first = choices[0]
    flags = []
    if any(choice.features is not first.features for choice in choices):
        flags.append(f"{request.flag('features')} NAME")
    if any(choice.labels is not first.labels for choice in choices):
        flags.append(f"{request.flag('label')} NAME")
    if flags:
        raise InputError(
            f"{first.features.file} can be read in more than one way: it holds "
            f"{inventory(variables)}; choose with {' and '.join(flags)}"
        )
    if any(choice.arrangement != first.arrangement for choice in choices):
        raise InputError(
            f"{first.features.file}: the samples of {first.features} could run along its first "
            "axis or its last; choose with --orientation rows or --orientation columns"
        )
    if first.features.name not in request.options.keep:
        check_written(first.features, first.arrangement.axes[0], is_cube=first.is_cube)
    if first.labels and first.labels.name not in request.options.keep and not first.is_cube:
        check_written(first.labels, first.label_axis or 0)
    return first
