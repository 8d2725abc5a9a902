"""The sweep over several training sizes that would show whether more labels help."""

import math
from typing import Any

import numpy as np

from crdask.arrays import Ints, distinct
from crdask.config.options import IN_MEMORY, Job, SchedulerOptions
from crdask.files.shell import command_line, flag_words
from crdask.outputs.summary import SizeSweep
from crdask.pipeline.reduce.results import Reduction, SettingResult
from crdask.store.run.plan import Plan

# The smaller sizes, as parts of the run's own. The last serves if the others are too small.
FRACTIONS = (0.25, 0.5)
LAST_FRACTION = 0.8
LARGEST_SHARE = 0.99  # a share of 1 would mean one sample
LEFT_OUT = ("out", "data_dir", "train_per_class", "name", "report", *SchedulerOptions.model_fields)


def size_sweep(reduction: Reduction, plan: Plan) -> SizeSweep | None:
    """Return the sweep of the `plan` with more sizes, or None if its samples allow only one.

    The `reduction` says how many samples there are.
    """
    setting = reduction.chosen
    sizes = _sizes(reduction)
    if len(sizes) < 2:
        return None
    options: dict[str, Any] = {"train_per_class": sizes}
    recipe = setting.setting_plan.split.recipe
    if recipe.order == "random" and not recipe.folds:  # by default, sizes get different numbers
        options["resamples"] = len(setting.setting_plan.split.counts["train"])
    options["out"] = f"runs/{plan.name}-{reduction.store.identity.fingerprint[:8]}-sizes"

    kept = set(Job.model_fields) - set(LEFT_OUT)
    job = {key: value for key, value in plan.job.items() if key in kept}
    if IN_MEMORY in job.values():
        return {"options": options, "command": None}
    flags = job | options | {"train_per_class": ",".join(map(str, sizes))}
    return {"options": options, "command": command_line("sweep", flag_words(flags))}


def _sizes(reduction: Reduction) -> list[int | float]:
    """Return ascending values of --train-per-class, of which the last is about the run's own."""
    setting = reduction.chosen
    split_plan = setting.setting_plan.split
    own = split_plan.recipe.train or _share_trained_on(setting)
    if own == 1:
        return [1, 2] if _has_room_for_two(setting) else []

    # PCA needs as many samples as directions, and groups make a drawn size inexact.
    settings = [each.setting_plan.setting for each in reduction.settings]
    n_directions = max((each.dim or 0 for each in settings if each.projection == "pca"), default=0)
    n_train = min(split_plan.counts["train"])
    least = max(1.2 * n_directions, reduction.store.identity.n_classes) / n_train
    fractions = [fraction for fraction in FRACTIONS if fraction >= least]
    if not fractions and least <= LAST_FRACTION:
        fractions = [LAST_FRACTION]
    if isinstance(own, int):
        return sorted({*(math.ceil(fraction * own) for fraction in fractions), own})
    if own == LARGEST_SHARE:  # it stands for all the samples
        return [*fractions, own]
    return [*(float(f"{fraction * own:.2g}") for fraction in fractions), own]


def _share_trained_on(setting: SettingResult) -> float:
    """Return the share of each class that trains, in a run that trains on whatever is left."""
    recipe, in_file = setting.setting_plan.split.recipe, _sizes_in_file(setting)
    has_counts = isinstance(recipe.validation, int) or isinstance(recipe.test, int)
    shares = []
    for result in setting.splits:
        split = result.stored.split
        trained, available = _class_sizes(setting, split.rows("train")), in_file
        if recipe.folds:
            available = in_file - _class_sizes(setting, split.rows("test"))
        if has_counts:  # the smallest class must still have those counts to spare
            shares.append(math.floor(100 * (trained / available.clip(1)).min()) / 100)
        else:
            shares.append(float(f"{trained.sum() / available.sum():.2g}"))
    return min(max(min(shares), 1e-6), LARGEST_SHARE)


def _has_room_for_two(setting: SettingResult) -> bool:
    """Return whether every class could train on two samples, and keep one more than it must."""
    recipe = setting.setting_plan.split.recipe
    room = float(_sizes_in_file(setting).min())
    if recipe.folds:
        room *= 1 - 1 / recipe.folds
    others = [size for size in (recipe.validation, recipe.test) if size]
    return room - sum(size if isinstance(size, int) else size * room for size in others) >= 3


def _sizes_in_file(setting: SettingResult) -> Ints:
    """Return how many samples of each class in the training file take part in the splits."""
    sizes = _class_sizes(setting, np.arange(setting.store.identity.sources["train"].n_rows))
    limit = setting.setting_plan.split.recipe.limit
    return sizes if limit is None else np.minimum(sizes, limit)


def _class_sizes(setting: SettingResult, rows: Ints) -> Ints:
    """Return how many of these `rows` each class has, counting copies of a sample once."""
    store = setting.store
    labels, n_classes = store.labels()[rows], store.identity.n_classes
    if not store.identity.grouped:
        labels = distinct(store.groups()[rows].astype(np.int64) * n_classes + labels) % n_classes
    return np.bincount(labels, minlength=n_classes)
