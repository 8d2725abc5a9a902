"""Whether a training set is held whole, is thinned, or is reduced to its class moments.

Only shapes decide: not the machine, the workers or the type that the numbers were saved in.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from crdask import thresholds
from crdask.data.schema import Schema
from crdask.methods.base import Shape
from crdask.methods.registry import Candidate
from crdask.preprocessing.projections import LEARNED
from crdask.preprocessing.sensor import Setting
from crdask.views.registry import RAW, NamedView

# Of the samples and their features together: past the first, moments serve wherever they can, and
# past the second the default pool trains on only some of the samples.


def needs_full(setting: Setting, candidates: Sequence[Candidate]) -> bool:
    """Whether the samples before projection have moments too."""
    return setting.dim is not None and any(each.method.needs_full for each in candidates)


def is_too_large(shape: Shape) -> bool:
    """Whether moments can stand in for it, and no default should count on holding it."""
    narrow = (
        shape.n_atoms >= thresholds.MIN_MOMENT_SAVING * len(shape.class_sizes) * shape.n_features
    )
    return narrow and _exceeds(shape, thresholds.MAX_HELD_CELLS)


def thinned_size(n_features: int) -> int:
    """Return how many samples of this width the default pool keeps of a set that is too large."""
    return max(
        int(thresholds.THINNED_SHARE * thresholds.MAX_HELD_CELLS) // (2 * n_features),
        thresholds.MIN_STREAMED_SAMPLES,
    )


def _exceeds(shape: Shape, limit: int) -> bool:
    cells = shape.n_atoms * (shape.n_raw_features + shape.n_features)
    return shape.n_atoms >= thresholds.MIN_STREAMED_SAMPLES and cells > limit


@dataclass(frozen=True, eq=False)
class FitRequirements:
    """What some candidates, in one view and setting, ask of a training set of this shape."""

    view: NamedView
    setting: Setting
    shape: Shape
    candidates: Sequence[Candidate]
    schema: Schema

    @property
    def large(self) -> bool:
        return not self.schema.sparse and _exceeds(self.shape, thresholds.MOMENT_CELLS)

    @property
    def by_moments(self) -> bool:
        return self.large and self.need_of_atoms() is None

    @property
    def moment_cells(self) -> int:
        """How many numbers one fit keeps of a block."""
        return max(count * width**2 for count, width in self._moments())

    def held_bytes(self, row_bytes: int) -> int:
        """Of the samples, with their measurements, their features and the dictionary."""
        return self.shape.n_atoms * (row_bytes + 3 * 8 * self.shape.n_features)

    def _moments(self) -> list[tuple[int, int]]:
        """How many there are of each kind, and how wide."""
        shape, full = self.shape, needs_full(self.setting, self.candidates)
        of_classes = len(shape.class_sizes), shape.n_features + shape.n_raw_features * full
        return [of_classes, (self.setting.projection in LEARNED, shape.n_raw_features)]

    def need_of_atoms(self) -> str | None:
        """Why moments will not do, if they will not, and the mend."""
        if self.view.spelling != RAW.spelling:
            return f"the view {self.view.spelling} needs the samples themselves; use --view raw"
        if needy := [each.spelling for each in self.candidates if each.method.needs_atoms]:
            return (
                f"{' and '.join(needy)} need{'s' * (len(needy) == 1)} the samples themselves; "
                "nsc, ridge, ls and procrc with no kernel need only class moments, so name those"
            )
        if any(
            thresholds.MIN_MOMENT_SAVING * count * width > self.shape.n_atoms
            for count, width in self._moments()
        ):
            return (
                f"the moments of {len(self.shape.class_sizes):,} classes in so many dimensions "
                "would be nearly as large; use a random projection with a smaller --dim"
            )
        return None
