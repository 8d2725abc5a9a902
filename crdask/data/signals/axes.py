"""The axes of signals: finding one in a table's header, and moving values onto another."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self
from unicodedata import normalize

import numpy as np

from crdask.arrays import Array, Bools, Floats, Ints
from crdask.data.signals.rows import SignalLayout
from crdask.errors import InputError

# Points closer than this share of a step are one point, written with more or fewer digits.
SAME_POINT = 0.05
# A gap of more than so many of a signal's own steps is a hole, and is not interpolated.
MAX_GAP = 1.5
# An axis may be so many times as coarse as the training axis. Beyond that, peaks are lost.
MAX_COARSENING = 4
# The factors between nanometres, micrometres and metres.
UNIT_FACTORS = (1.0, 1e3, 1e-3, 1e6, 1e-6, 1e9, 1e-9)

_NUMBER = r"(?:(?<!\w)-)?\d+(?:[.,]\d+)?(?:[eE][+-]?\d+)?"
_NUMBERED = re.compile(rf"(\D*?)({_NUMBER})(\D*|\s*cm\^?-1\)?|\s*1/cm\)?)")
_UNITS = {"nm": "nm", "um": "µm", "µm": "µm", "μm": "µm", "cm 1": "cm⁻¹", "1 cm": "cm⁻¹"}
_UNITS |= {"ppm": "ppm", "ev": "eV", "kev": "keV", "hz": "Hz", "khz": "kHz", "mz": "m/z"}
_TIME_UNITS = {"s": "s", "sec": "s", "ms": "ms", "min": "min", "h": "h"}
_SPECTRAL = r"w|wl|wn|wave ?(length|number)s?|lambda|(raman |chemical )?shift|freq(uency)?|m z"
_TEMPORAL = r"t|time ?(point|step)?|seconds?"


def layout_in_header(names: Sequence[str]) -> SignalLayout | None:
    """Return the layout that column `names` such as `400 nm`, `402 nm`, … give, or None.

    The names must differ only in a number that rises or falls throughout, and any words around it
    must be those of an axis. Bare numbers that only count the columns are no axis.
    """
    matches = [_NUMBERED.fullmatch(normalize("NFKC", name).strip()) for name in names]
    parts = [match.groups() for match in matches if match]
    if len(parts) < max(len(names), 2) or len({(start, end) for start, _, end in parts}) > 1:
        return None
    axis = np.array([float(number.replace(",", ".")) for _, number, _ in parts])
    words = f"{parts[0][0]} {parts[0][2]}"
    layout = layout_along(axis, words)
    is_bare = _words(words) in ("", "x")
    if layout is None or (is_bare and only_counts(axis)):
        return None
    return layout if is_bare or layout.unit or _mentions(words, _SPECTRAL, _TEMPORAL) else None


def layout_along(axis: Floats, title: str) -> SignalLayout | None:
    """Return the layout of signals along an `axis` with this `title`, or None if it turns back."""
    if not is_monotonic(axis):
        return None
    units = _UNITS | _TIME_UNITS
    unit = next((units[word] for word in units if _mentions(title, word)), "")
    if _mentions(title, _TEMPORAL, *_TIME_UNITS):
        is_spectrum = False
    else:  # an unnamed axis that starts at zero is most likely one of time
        is_spectrum = bool(unit or _mentions(title, _SPECTRAL) or axis.min() > 0)
    return SignalLayout(is_spectrum=is_spectrum, axis=tuple(axis.tolist()), unit=unit)


def without_numbers(name: str) -> str:
    """Return what a column's `name` shares with the others of its series, as `t1` with `t2`."""
    return re.sub(_NUMBER, "0", normalize("NFKC", name))


def is_monotonic(axis: Floats) -> bool:
    """Return whether `axis` rises throughout or falls throughout."""
    steps = np.diff(axis)
    return bool((steps > 0).all() or (steps < 0).all())


def only_counts(axis: Floats) -> bool:
    """Return whether `axis` is whole numbers that start low and go up in ones, but for gaps."""
    is_whole = (axis == np.rint(axis)).all()
    return bool(is_whole and 0 <= axis[0] < 100 and np.median(np.diff(axis)) == 1)


def is_regular(axis: Floats) -> bool:
    """Return whether most steps of `axis` are like the next, unlike those of a list of IDs."""
    return bool(np.quantile(np.abs(np.diff(np.log(np.abs(np.diff(axis))))), 0.75) <= np.log(1.25))


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.lower()))


def _mentions(text: str, *patterns: str) -> bool:
    return any(re.search(rf"\b({pattern})\b", _words(text)) for pattern in patterns)


@dataclass(frozen=True, eq=False)
class Resampling:
    """Linear interpolation from a file's axis onto the training axis.

    Attributes
    ----------
    below, above : (n_training_points,)
        The file's points on either side of each training point. They are one where it has that one.
    shares : (n_training_points,)
        The weight of the point above.
    """

    below: Ints
    above: Ints
    shares: Floats

    @classmethod
    def between(cls, points: Floats, axis: Floats, source: object) -> Self:
        """Return the interpolation from some distinct points, in any order, onto an axis.

        Parameters
        ----------
        points
            The file's axis. It must extend to within a step of the ends of `axis`.
        axis
            The training axis.
        source
            The file, for error messages.

        Raises
        ------
        InputError
            If the points do not cover the axis, have a hole in it, or are far coarser.
        """
        order = np.argsort(points)
        points, steps = points[order], steps_of(axis)
        above = np.searchsorted(points, axis).clip(1, len(points) - 1)
        below = above - 1
        gaps = points[above] - points[below]
        shares = ((axis - points[below]) / gaps).clip(0, 1)
        nearest = np.where(shares < 0.5, below, above)
        is_same = abs(points[nearest] - axis) <= SAME_POINT * steps
        if is_same.all():
            return cls(order[nearest], order[nearest], np.zeros(len(axis)))
        if not covered(axis, points, 1 - SAME_POINT).all():
            raise InputError(
                f"{source} runs from {extent(points)}, but the training spectra from "
                f"{extent(axis)}; save it over that range and in that unit, or train with "
                "--ignore for the part that it lacks"
            )
        own_steps = np.maximum(steps_of(points)[below], steps_of(points)[above])
        widest = np.clip(
            MAX_GAP * own_steps, MAX_GAP * steps, (MAX_COARSENING + SAME_POINT) * steps
        )
        if (is_hole := ~is_same & (gaps > widest)).any():
            at = is_hole.argmax()
            raise InputError(
                f"{source} has no point between {points[below[at]]:g} and {points[above[at]]:g}, "
                f"where the training spectra have one every {steps[at]:g}; save it at their "
                "resolution"
            )
        is_exact = points[nearest] == axis
        below, above = np.where(is_exact, nearest, below), np.where(is_exact, nearest, above)
        return cls(order[below], order[above], shares)

    @property
    def interpolates(self) -> bool:
        """Whether any training point is not one of the file's."""
        return bool((self.below != self.above).any())

    def __call__(self, values: Array) -> Array:
        """Return `values`, whose last axis is the file's, on the training axis."""
        below = values[..., self.below]
        if not self.interpolates:
            return below
        return np.asarray(below + self.shares * (values[..., self.above].astype(float) - below))

    def on_needed_points(self) -> tuple[Ints, Self]:
        """Return the file's points that are used, and the same interpolation from those alone."""
        needed = np.union1d(self.below, self.above)
        below, above = np.searchsorted(needed, [self.below, self.above])
        return needed, replace(self, below=below, above=above)

    def note(self, source: object) -> str:
        """Return the sentence that tells the user that the file `source` was interpolated."""
        return (
            f"{source}: interpolated linearly onto the training axis, from which its own differs."
        )


def in_unit_of(axis: Floats, points: Floats) -> Floats:
    """Return `points` in the unit of `axis`, if one is in nanometres and one in micrometres."""
    scaled = [points * factor for factor in UNIT_FACTORS]
    return next((each for each in scaled if covered(axis, each, 1 - SAME_POINT).all()), points)


def extent(axis: Floats) -> str:
    """Return the range of `axis` as text, such as "400 to 2500"."""
    return f"{axis.min():g} to {axis.max():g}"


def steps_of(axis: Floats) -> Floats:
    """Return the distance of each point of `axis` from its nearest neighbour."""
    order = np.argsort(axis)
    gaps = np.diff(axis[order])
    steps = np.empty(len(axis))
    steps[order] = np.minimum(np.r_[np.inf, gaps], np.r_[gaps, np.inf])
    return steps


def covered(axis: Floats, points: Floats, margin: float) -> Bools:
    """Return which points of an axis lie in the range of some other points.

    Parameters
    ----------
    axis, points
        Coordinates, in any order.
    margin
        How many of the axis's steps beyond that range still count as within it.
    """
    slack = margin * steps_of(axis)
    return np.asarray((axis >= points.min() - slack) & (axis <= points.max() + slack))
