"""Which of a file's bands are features, and how a later file's bands are matched to those."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import groupby

import numpy as np

from crdask.arrays import Array
from crdask.data.scenes import Bands
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.readers.arrays.axes import described_bands, wavelength_in
from crdask.readers.names import counted, listing
from crdask.readers.options import Request
from crdask.readers.rows import take_columns
from crdask.readers.samples import FileSamples

# Two wavelengths are one band's if they differ by less than this share of the usual step
# between bands, and by less than this share of the wavelength.
STEP_TOLERANCE = 0.25
WAVELENGTH_TOLERANCE = 0.02
# The factors between nanometres, micrometres and metres.
_UNIT_FACTORS = (1.0, 1e3, 1e-3, 1e6, 1e-6, 1e9, 1e-9)


def with_feature_bands(samples: FileSamples, bands: Bands, request: Request) -> FileSamples:
    """Return the samples with only the bands that are features, in the training order.

    samples : with a column for each band of their file.
    bands : what the file says of those.
    """
    bands = _without_unwanted(bands, samples.source, request)
    if request.schema is None:
        positions = bands.used
        if bands.left_out:
            samples = samples.noting(f"{samples.source}: {_what_is_left_out(bands)}.")
    else:
        positions = _matched_positions(bands, samples.source, request)
        if positions != sorted(positions):
            samples = samples.noting(f"{samples.source}: put its bands in the training order.")
    schema = replace(samples.schema, n_features=len(positions))
    if bands != Bands(bands.count):
        schema = replace(schema, bands=bands)
    return replace(samples, values=take_columns(samples.values, positions), schema=schema)


def _without_unwanted(bands: Bands, source: str, request: Request) -> Bands:
    """Leave out the bad bands that --keep does not name, and those that --ignore names."""
    left_out = set(bands.bad) - _kept(bands, request)
    for wanted in request.options.ignore:
        found = _selected(bands, wanted)
        if not found and request.schema is None:
            titles = listing(map(bands.title, range(bands.count)))
            raise InputError(
                f"{source} has no band {wanted!r} for --ignore: it has {titles}; give a band's "
                f"name, its number from 1 to {bands.count}, or a range of numbers such as 1-2"
            )
        left_out |= found
    if len(left_out) == bands.count and request.schema is None:
        raise InputError(
            f"{source}: every band is marked as bad or named by --ignore; ignore fewer, or name "
            "the bad bands to use with --keep"
        )
    return replace(bands, left_out=tuple(sorted(left_out)))


def _kept(bands: Bands, request: Request) -> set[int]:
    return {at for wanted in request.options.keep for at in _selected(bands, wanted)}


def _selected(bands: Bands, wanted: str) -> set[int]:
    """The bands that a flag means: by name or glob, by number, or by a range of either kind."""
    wanted = {"first": "1", "last": str(bands.count)}.get(wanted, wanted.strip())
    numbers = [str(at + 1) for at in range(bands.count)]
    if span := re.fullmatch(r"(\d+)(?:-(\d+))?", wanted):
        first, last = int(span[1]), int(span[2] or span[1])
        if 1 <= first <= last <= bands.count:
            return set(range(first - 1, last))
    if bands.wavelengths and (span := re.fullmatch(r"([\d.]+)(?:-([\d.]+))? ?nm", wanted)):
        return _between(bands, float(span[1]), float(span[2] or span[1]))
    return {
        at
        for at, name in enumerate(bands.names or numbers)
        if _key(name) == _key(wanted) or fnmatchcase(name, wanted)
    }


def _between(bands: Bands, low: float, high: float) -> set[int]:
    nanometres = np.array(bands.wavelengths)
    if nanometres.max() < 100:  # no imager sees such short waves, so these are micrometres
        nanometres = nanometres * 1000
    return set(np.flatnonzero((nanometres > low - 1e-3) & (nanometres < high + 1e-3)).tolist())


def _what_is_left_out(bands: Bands) -> str:
    bad = [at for at in bands.left_out if at in bands.bad]
    ignored = [at for at in bands.left_out if at not in bands.bad]
    reasons = []
    if bad:
        reasons.append(f"{counted(len(bad), 'band')} that it marks as bad ({listing(_spans(bad))})")
    if ignored:
        reasons.append(f"{counted(len(ignored), 'ignored band')} ({listing(_spans(ignored))})")
    return f"left out {' and '.join(reasons)}"


def _spans(positions: list[int]) -> list[str]:
    """Positions as the flags take them: numbers from 1, with a range for each run."""
    spans = []
    for _, run in groupby(enumerate(sorted(positions)), lambda pair: pair[1] - pair[0]):
        numbers = [at + 1 for _, at in run]
        spans.append(f"{numbers[0]}-{numbers[-1]}" if len(numbers) > 1 else str(numbers[0]))
    return spans


def trained_bands(schema: Schema) -> Bands:
    """Return the bands of the training data. A table's columns of numbers count as bands."""
    if schema.bands:
        return schema.bands
    names = schema.column_names or ()
    return described_bands(names if len(names) == schema.n_features else (), schema.n_features)


def may_match_training(bands: Bands, request: Request) -> bool:
    """Whether a later file's bands are as many as training's, or say which ones to take."""
    assert request.schema is not None
    trained = trained_bands(request.schema)
    if bands.count in (trained.count, request.schema.n_features):
        return True
    if request.schema.image_shape or request.schema.measured:
        return False
    return bands != Bands(bands.count) or bool(request.options.ignore)


def _matched_positions(bands: Bands, source: str, request: Request) -> list[int]:
    """For each feature of the training data, the position of that band in a later file."""
    schema = request.schema
    assert schema is not None
    trained = trained_bands(schema)
    positions = _by_description(bands, source, request)
    if positions is None:
        positions = _by_position(bands, trained, source)
    # A model from 0.2.0 was trained on bad bands too, as is one whose own were named by --keep.
    bad = set(bands.bad) - _kept(bands, request) if schema.revision else set()
    pairs = zip(trained.used, positions, strict=True)
    if clashes := {
        ours: theirs for ours, theirs in pairs if theirs in bad and ours not in trained.bad
    }:
        ignore = " ".join(f"--ignore {span}" for span in _spans(list(clashes)))
        keep = " ".join(f"--keep {span}" for span in _spans(list(clashes.values())))
        without = (
            "leave them out of the training table" if schema.columns else f"train with {ignore}"
        )
        raise InputError(
            f"{source} marks as bad {counted(len(clashes), 'band')} that the training data uses: "
            f"{listing(map(bands.title, clashes.values()))}; {without} or, to use them all the "
            f"same, give {keep}"
        )
    return positions


def _by_position(bands: Bands, trained: Bands, source: str) -> list[int]:
    """The file has all of the training file's bands, or only those that were used."""
    if bands.count == trained.count:
        return trained.used
    if bands.count == len(trained.used):
        return list(range(bands.count))
    if len(bands.used) == len(trained.used):
        return bands.used
    of_all = f" of the training file's {trained.count:,} bands" if trained.left_out else ""
    raise InputError(
        f"{source} has {counted(bands.count, 'band')}, but the training data has "
        f"{counted(len(trained.used), 'feature')}{of_all}, and the files do not say which bands "
        "are the same; give a file with the training bands"
    )


def _by_description(bands: Bands, source: str, request: Request) -> list[int] | None:
    """The positions that wavelengths or names give, or None if the files have none in common."""
    schema = request.schema
    assert schema is not None
    trained = trained_bands(schema)
    if request.options.match_bands == "position":
        return None
    if trained.wavelengths and bands.wavelengths:
        found = _by_wavelength(bands, trained)
    elif _have_comparable_names(bands, trained, is_table=schema.bands is None):
        own = {_key(name): at for at, name in enumerate(bands.names)}
        found = [own.get(_key(trained.names[at]), -1) for at in trained.used]
    else:
        return None
    if missing := [ours for ours, theirs in zip(trained.used, found, strict=True) if theirs < 0]:
        hint = "give a file with the training bands"
        if bands.count in (trained.count, len(trained.used)):
            hint += " or, if these are the same bands in the same order, --match-bands position"
        raise InputError(
            f"{source} lacks {counted(len(missing), 'band')} of the training data: "
            f"{listing(map(trained.title, missing), 4)}. It has "
            f"{listing(map(bands.title, range(bands.count)), 4)}; {hint}"
        )
    return found


def _by_wavelength(bands: Bands, trained: Bands) -> list[int]:
    """The band at each of the training wavelengths, or −1. Files may differ in their unit."""
    wanted = np.array(trained.wavelengths)[trained.used]
    steps = np.diff(np.unique(trained.wavelengths))
    step = np.median(steps) if len(steps) else np.inf
    tolerance = min(STEP_TOLERANCE * step, WAVELENGTH_TOLERANCE * abs(wanted).max())
    attempts = []
    for factor in _UNIT_FACTORS:
        own = np.array(bands.wavelengths) * factor
        attempts.append(_nearest(own, wanted, tolerance))
        # Where two spectrometers overlap, two wavelengths may have the same nearest band.
        if bands.count == trained.count:
            is_near = abs(own[trained.used] - wanted) <= tolerance
            attempts.append(np.where(is_near, trained.used, -1))
    found: list[int] = max(attempts, key=lambda each: np.count_nonzero(each >= 0)).tolist()
    return found


def _nearest(own: Array, wanted: Array, tolerance: float) -> Array:
    """The position of the nearest to each wanted wavelength, or −1 if it is far or is taken."""
    order = np.argsort(own)
    midpoints = (own[order][1:] + own[order][:-1]) / 2
    nearest = order[np.searchsorted(midpoints, wanted)]
    nearest[abs(own[nearest] - wanted) > tolerance] = -1
    is_first = np.isin(np.arange(len(nearest)), np.unique(nearest, return_index=True)[1])
    return np.where(is_first, nearest, -1)


def _have_comparable_names(bands: Bands, trained: Bands, *, is_table: bool) -> bool:
    """Names such as `Band 1`, `Band 2` only count the bands, and a table's may be anything."""
    keys = [list(map(_key, each.names)) for each in (bands, trained)]
    if not all(keys) or any(len(set(each)) < len(each) for each in keys):
        return False
    are_counts = [_are_counts(each) for each in keys]
    if all(are_counts):
        return False
    if set(keys[0]) & set(keys[1]) or all(key.isdigit() for each in keys for key in each):
        return True
    return not (is_table or any(are_counts))


def _are_counts(keys: list[str]) -> bool:
    return any(keys == [str(at + first) for at in range(len(keys))] for first in (0, 1))


def _key(name: str) -> str:
    """A name without case, spacing, leading zeros or the word band: `B02` is `b2`."""
    name = re.sub(r"[\s_]", "", name.casefold())
    name = re.sub(r"^(band|layer|channel|feature|[xv])(?=\d+$)", "", name)
    return re.sub(r"(?<![\d.])0+(?=\d)", "", name)


def band_columns(source: str, header: Sequence[str], request: Request) -> list[int] | None:
    """Return the position in a table's header of each training band, or None if it names none."""
    assert request.schema is not None
    trained = trained_bands(request.schema)
    places = [at for at, name in enumerate(header) if wavelength_in(name) is not None]
    bands = described_bands([header[at] for at in places], len(places))
    if not (trained.wavelengths and bands.wavelengths):
        places, bands = list(range(len(header))), Bands(len(header), tuple(header))
        keys = set(map(_key, trained.names))
        if _are_counts(list(map(_key, trained.names))) or keys.isdisjoint(map(_key, header)):
            return None
    found = _by_description(bands, source, request)
    return None if found is None else [places[at] for at in found]
