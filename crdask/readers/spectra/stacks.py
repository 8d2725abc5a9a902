"""Samples from files that hold one spectrum each."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import mode
from typing import TypeVar

import numpy as np

from crdask.arrays import Floats
from crdask.data.schema import Dialect, Schema
from crdask.data.signals.axes import Resampling, extent, layout_along
from crdask.data.spelling import label_text
from crdask.errors import InputError
from crdask.phrases import counted
from crdask.readers.files import File
from crdask.readers.options import MARK_NAMES, Request
from crdask.readers.samples import FileSamples
from crdask.readers.spectra.axes import model_axis, training_axis, without_ignored
from crdask.readers.spectra.files import FEWEST_POINTS, NoSpectrumError, Spectrum, read_cells

T = TypeVar("T", bound=str)

# A file of more bytes than this for each of the model's features is a table of many samples.
_MAX_BYTES_PER_POINT = 1000


def stacked_spectra(source: File, files: list[File], request: Request) -> FileSamples:
    """Read one row from each file of a spectrum.

    Parameters
    ----------
    source
        The folder, which messages name.
    files
        The spectra's files.
    request
        The part that is wanted, with any training schema.

    Returns
    -------
    FileSamples
        The spectra. Their features are the points of the training axis, named by their
        coordinates.
    """
    first = read_cells(files[0], request)
    source.check_size(8 * len(files) * len(first.lines), counted(len(files), "file"))
    with ThreadPoolExecutor() as pool:
        texts = [first, *pool.map(partial(read_cells, request=request), files[1:])]
    dialect = Dialect(
        encoding=_commonest([text.dialect.encoding for text in texts]),
        separator=_commonest([text.dialect.separator for text in texts]),
        decimal=MARK_NAMES.get(request.options.decimal)
        or _commonest([text.dialect.decimal for text in texts]),
    )
    if dialect.decimal is None and request.schema is None:
        for text in texts:
            text.check_points_are_decimal()
    spectra = [text.parsed(dialect.decimal or request.dialect.decimal, request) for text in texts]
    axis, notes = _feature_axis(source, spectra, request)
    if request.schema:
        n_points = request.schema.n_features
    elif axis is None:
        n_points = mode(len(spectrum.values) for spectrum in spectra)
    else:
        n_points = len(axis)

    rows = np.empty((len(spectra), n_points))
    n_interpolated = 0
    for row, spectrum in zip(rows, spectra, strict=True):
        if axis is None or spectrum.axis is None:
            row[:] = _by_position(spectrum, spectra[0], n_points)
        else:
            resampling = Resampling.between(spectrum.axis, axis, spectrum.file)
            row[:] = resampling(spectrum.values)
            n_interpolated += resampling.interpolates
    if n_interpolated:
        notes.append(
            f"{source}: interpolated {n_interpolated:,} of {counted(len(files), 'file')} linearly, "
            "since their points lie between those of the training axis."
        )
    names = None if axis is None else tuple(map(label_text, axis))
    layout = None if axis is None else layout_along(axis, first.axis_title)
    schema = Schema(n_points, names, dialect=dialect, spectrum_files=True, signal=layout)
    return FileSamples(rows, schema, source=source.name, notes=tuple(notes))


def is_one_spectrum(file: File, request: Request) -> bool:
    """Return whether a text `file` is one spectrum for the model in `request`, not a table."""
    schema = request.schema
    if schema is None or schema.transposed or schema.n_features <= FEWEST_POINTS:
        return False
    if request.options.orientation != "auto":
        return False
    if not (schema.spectrum_files or (schema.revision and model_axis(schema) is not None)):
        return False
    max_bytes = _MAX_BYTES_PER_POINT * schema.n_features + 2**16
    if len(file.head(max_bytes)) == max_bytes:
        return False
    try:
        text = read_cells(file, request)
    except NoSpectrumError:
        return False
    # Lines as long as a spectrum are the rows of a table.
    return len(set(text.lines)) > 1


def _commonest(values: list[T | None]) -> T | None:
    present = [value for value in values if value is not None]
    return mode(present) if present else None


def _feature_axis(
    source: File, spectra: list[Spectrum], request: Request
) -> tuple[Floats | None, list[str]]:
    """Return the axis that the features lie on, if there is one, and what to say of it."""
    if request.schema:
        return model_axis(request.schema), []
    if (axis := training_axis(spectra)) is None:
        return None, [f"{source}: read each file as one spectrum, with no axis."]
    notes = [f"{source}: read each file as one spectrum, from {extent(axis)}."]
    if any(len(spectrum.values) > len(axis) for spectrum in spectra):
        notes.append(f"{source}: left out the points that not every spectrum has.")
    return without_ignored(axis, request.options.ignore, source.name), notes


def _by_position(spectrum: Spectrum, first: Spectrum, n_points: int) -> Floats:
    """Return the values of a spectrum that cannot be placed on an axis, if they are as many."""
    if len(spectrum.values) != n_points:
        raise InputError(
            f"{spectrum.file} has {len(spectrum.values):,} values but the training spectra have "
            f"{n_points:,}, and no axis says how they match; correct it, or --exclude it"
        )
    if spectrum.axis is None or first.axis is None:
        return spectrum.values
    if not np.allclose(spectrum.axis, first.axis, rtol=1e-3):
        raise InputError(
            f"{spectrum.file} and {first.file} have different axes, and the training spectra had "
            "no axis to match them to. Train on spectra that are saved with their axis"
        )
    return spectrum.values
