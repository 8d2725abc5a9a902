"""Whether a training set is held whole, is thinned, or is reduced to its class moments.

Only shapes decide: not the machine, the workers or the type that the numbers were saved in.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from crdask import thresholds
from crdask.arrays import Ints
from crdask.data.kinds import kind_of
from crdask.data.schema import Schema
from crdask.methods.base import Shape
from crdask.methods.registry import Candidate
from crdask.preprocessing.projections import LEARNED
from crdask.preprocessing.setting import Setting
from crdask.views.registry import RAW, NamedView

EXAMPLE_CELLS = 2**22
EXAMPLE_ROWS = (16, 2048)  # the fewest and the most


def needs_full(setting: Setting, candidates: Sequence[Candidate]) -> bool:
    """Return whether the `setting` projects, and `candidates` need the unprojected samples too."""
    return setting.dim is not None and any(each.method.needs_full for each in candidates)


def is_too_large(shape: Shape) -> bool:
    """Return whether a set of this `shape` is too large to hold and far exceeds its moments."""
    n_moment_rows = len(shape.class_sizes) * shape.n_features
    is_narrow = shape.n_atoms >= thresholds.MIN_MOMENT_SAVING * n_moment_rows
    return is_narrow and _exceeds(shape, thresholds.MAX_HELD_CELLS)


def can_hold(schema: Schema, class_sizes: Ints) -> bool:
    """Return whether the `auto` views suit a training set of this `schema` and `class_sizes`."""
    if schema.sparse:
        return True
    shape = Shape.of(schema.n_features, class_sizes)
    n_viewed = min(shape.n_features, kind_of(schema).most_view_features or shape.n_features)
    return not (is_too_large(shape) and is_too_large(replace(shape, n_features=n_viewed)))


def thinned_size(n_features: int) -> int:
    """Return how many samples of `n_features` the default pool keeps of a set that is too large."""
    n_cells = int(thresholds.THINNED_SHARE * thresholds.MAX_HELD_CELLS)
    return max(n_cells // (2 * n_features), thresholds.MIN_STREAMED_SAMPLES)


def example_count(n_features: int) -> int:
    """Return how many samples of `n_features` are enough to show the range of a set's values."""
    return int(np.clip(EXAMPLE_CELLS // n_features, *EXAMPLE_ROWS))


def _exceeds(shape: Shape, most_cells: int) -> bool:
    n_cells = shape.n_atoms * (shape.n_raw_features + shape.n_features)
    return shape.n_atoms >= thresholds.MIN_STREAMED_SAMPLES and n_cells > most_cells


@dataclass(frozen=True, eq=False)
class FitRequirements:
    """What some candidates, in one view and setting, need of a training set of this shape."""

    view: NamedView
    setting: Setting
    shape: Shape
    candidates: Sequence[Candidate]
    schema: Schema

    @property
    def is_large(self) -> bool:
        """Whether the set is so large that class moments should replace it if they can."""
        return not self.schema.sparse and _exceeds(self.shape, thresholds.MOMENT_CELLS)

    @property
    def by_moments(self) -> bool:
        """Whether a sweep fits these candidates from class moments."""
        return self.is_large and self.why_samples_are_needed() is None

    @property
    def moment_cells(self) -> int:
        """How many numbers are in the moments that one fit computes from a block of samples."""
        return max(count * width**2 for count, width in self._moment_shapes())

    def held_bytes(self, row_bytes: int) -> int:
        """Return the memory for samples of `row_bytes`, their measurements, features and atoms."""
        return self.shape.n_atoms * (row_bytes + 3 * 8 * self.shape.n_features)

    def why_samples_are_needed(self) -> str | None:
        """Return why this fit needs the samples themselves, with a way out; or None."""
        if self.view.spelling != RAW.spelling:
            return f"the view {self.view.spelling} needs the samples themselves; use --view raw"
        if self.setting.damages:
            return "--occlude and --corrupt need the samples themselves; leave them out"
        if spellings := [each.spelling for each in self.candidates if each.method.needs_atoms]:
            verb = "needs" if len(spellings) == 1 else "need"
            return (
                f"{' and '.join(spellings)} {verb} the samples themselves; name only methods that "
                "can learn from a summary of each class, which are nsc, ridge, ls and procrc "
                "with no kernel"
            )
        n_moment_rows = max(count * width for count, width in self._moment_shapes())
        if thresholds.MIN_MOMENT_SAVING * n_moment_rows > self.shape.n_atoms:
            return (
                f"a summary of {len(self.shape.class_sizes):,} classes in so many dimensions "
                "would be nearly as large as the samples; use a random projection with a smaller "
                "--dim"
            )
        return None

    def _moment_shapes(self) -> list[tuple[int, int]]:
        """Return the number and the width of the moments of the classes, and of a learned Φ."""
        width = self.shape.n_features
        if needs_full(self.setting, self.candidates):
            width += self.shape.n_raw_features
        shapes = [(len(self.shape.class_sizes), width)]
        if self.setting.projection in LEARNED:
            shapes.append((1, self.shape.n_raw_features))
        return shapes


def why_samples_are_needed(requirements: Iterable[FitRequirements]) -> str | None:
    """Return why a model with these `requirements` cannot be fitted from moments, or None."""
    reasons = (each.why_samples_are_needed() for each in requirements)
    return next(filter(None, reasons), None)
