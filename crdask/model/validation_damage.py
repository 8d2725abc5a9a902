"""Damage to validation samples, which takes one of two forms.

Under `--occlude` or `--corrupt`, damage is the condition being studied, and every validation sample
is damaged. Otherwise a few samples may get damaged copies, from which the blend learns to handle
damaged queries.

If a scene's model has windows, and is exported from a corrupted condition, its confidence is
calibrated on clean pixels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from crdask.arrays import Array, Floats, Ints, evenly_spaced
from crdask.data.kinds import kind_of
from crdask.data.sample_set import SampleSet, Transform
from crdask.data.schema import Schema
from crdask.preprocessing.damage import Damage, MixedDamage
from crdask.preprocessing.setting import Setting
from crdask.views.registry import NamedView

MAX_COPIES = 200
MIN_VALIDATION_SAMPLES = 20  # fewer do not show what a clean sample's scores look like


def copied_samples(n_validation: int) -> Ints:
    """Return which of `n_validation` samples get a damaged copy, by their indices among them."""
    count = MAX_COPIES if n_validation >= MIN_VALIDATION_SAMPLES else 0
    return evenly_spaced(n_validation, count)


def suits_copies(schema: Schema, setting: Setting, views: Sequence[NamedView]) -> bool:
    """Return whether the default pool's blend should learn from damaged copies.

    Parameters
    ----------
    schema
        The samples must be images, since only images are covered or corrupted by accident.
    setting
        It must have no projection, noise, quantisation or damage. A study of any of those validates
        under the condition that it studies.
    views
        There must be several to choose among. An encoder withstands damage by itself, and would
        take long over the copies.
    """
    is_study = setting.projection != "none" or setting.distorts or setting.damages
    has_choice = len(views) > 1 and not any(view.view.stored for view in views)
    return kind_of(schema).can_be_occluded and has_choice and not is_study


def damage_of(
    setting: Setting,
    with_copies: bool,
    training: SampleSet,
    matrices: Mapping[str, Floats],
    seed: int,
    resample: int = 0,
) -> Damage | None:
    """Return the damage of a setting, or else that of the copies, or None if there is neither.

    Parameters
    ----------
    setting
    with_copies
        Whether the blend learns from damaged copies.
    training
        The samples as they were read, with their schema.
    matrices
        The user's own matrices by name, which include any occluder.
    seed, resample
        The job's seed, and the number of the split.
    """
    if setting.damages:
        occluder = matrices[setting.occluder] if setting.occluder else None
        damage = Damage.fitted(training.values, training.schema, seed, resample)
        return damage.at_level(setting.occlude or 0, setting.corrupt or 0, occluder)
    if with_copies:
        return MixedDamage.fitted(training.values, training.schema, seed, resample)
    return None


@dataclass(frozen=True, eq=False)
class DamagedFeatures:
    """Damaged validation samples in one view, for the folds to score.

    Attributes
    ----------
    stand_ins : (n_validation, n_features)
        Under `--occlude` or `--corrupt`, what is scored in place of each validation sample.
    copies : (n_copies, n_features)
        Otherwise, the damaged copies, which are scored as well as the clean validation samples.
    originals : (n_copies,)
        For each copy, its original's index among the validation samples. The indices ascend.
    """

    stand_ins: Array | None = None
    copies: Array | None = None
    originals: Ints | None = None

    @classmethod
    def of(cls, damaged: "DamagedSamples | None", transform: Transform) -> "DamagedFeatures":
        """Return some `damaged` samples, if there are any, as a view's `transform` sees them."""
        if damaged is None:
            return cls()
        features = transform(damaged.samples)
        if damaged.originals is None:
            return cls(stand_ins=features)
        return cls(copies=features, originals=damaged.originals)


@dataclass(frozen=True, eq=False)
class DamagedSamples:
    """Validation samples after damage: all of them, or copies of those at `originals`."""

    samples: SampleSet
    originals: Ints | None

    @classmethod
    def of(cls, damage: Damage | None, training: SampleSet, rows: Ints) -> "DamagedSamples | None":
        """Damage the samples that cross-fitting validates on, if there are any to damage.

        Parameters
        ----------
        damage
        training
            The samples as they were read, with their numbers.
        rows
            The ascending indices in `training` of the validation samples.
        """
        originals = copied_samples(len(rows)) if isinstance(damage, MixedDamage) else None
        rows = rows if originals is None else rows[originals]
        if damage is None or not len(rows):
            return None
        samples = training.take(rows)
        assert samples.numbers is not None
        return cls(damage(samples, samples.numbers), originals)
