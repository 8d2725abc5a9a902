"""The damage that a run's validation and test samples undergo on one split."""

from dataclasses import replace

from crdask.data.schema import Schema
from crdask.model.validation_damage import damage_of
from crdask.preprocessing.damage import Damage
from crdask.store.run.features import training_of
from crdask.store.run.split_scores import SplitScores


def split_damage(stored: SplitScores, schema: Schema) -> Damage | None:
    """Return the damage for a `stored` split with samples of this `schema`, as `damage_of` does."""
    setting_plan, store = stored.setting_plan, stored.store
    setting = setting_plan.setting
    if not (setting.damages or setting_plan.has_copies):
        return None
    training = replace(training_of(store, stored.split.rows("train")), schema=schema)
    matrices = {setting.occluder: store.matrix(setting.occluder)} if setting.occluder else {}
    seed = store.identity.seed
    return damage_of(setting, setting_plan.has_copies, training, matrices, seed, stored.resample)


def condition_damage(stored: SplitScores, schema: Schema) -> Damage | None:
    """Return the damage of a `stored` split's test samples, if any, for those of this `schema`."""
    return split_damage(stored, schema) if stored.setting_plan.setting.damages else None
