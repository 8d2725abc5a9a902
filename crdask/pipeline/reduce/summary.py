"""The answers in `summary.json`: the chosen models, and what it takes to repeat the run."""

import math
import platform
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from typing import Any

import numpy as np

from crdask.combine.blend import balanced_over_splits
from crdask.combine.choosing import best_of
from crdask.pipeline.block_status import read_history
from crdask.pipeline.reduce.results import Pick, Reduction, SettingResult, kappa_of
from crdask.store.run.plan import SCORED, Plan
from crdask.version import __version__

LIBRARIES = ("numpy", "scipy", "numba", "dask", "zarr", "scikit-learn")
UNEVEN = 1.5  # the largest class over the smallest


@cache
def versions() -> dict[str, str]:
    ours = {"crdask": __version__, "python": platform.python_version()}
    return ours | {name: version(name) for name in LIBRARIES}


def number(value: float) -> float | None:
    return None if np.isnan(value) else round(float(value), 12)


def _figures(setting: SettingResult, method: int) -> dict[str, Any]:
    return {
        "method": setting.methods[method],
        "validation": number(setting.validation[method]),
        "test": number(np.mean([s.terms[:, method, s.aim].mean() for s in setting.splits])),
    }


def _picked(pick: Pick) -> dict[str, Any]:
    """What one split chose for itself, and its test figure under its best Φ."""
    split, finished = pick.split, pick.split.finished
    return {
        "resample": finished.resample,
        "setting": SettingResult(finished.store.shared, [split]).columns,
        "method": finished.methods[pick.method],
        "realization": finished.realizations[pick.best_phi],
        "test": number(split.test[pick.best_phi, pick.method, split.aim]),
    }


def held_fixed(setting: SettingResult) -> str | None:
    """Name what every draw has in common, whose effect the interval therefore cannot include."""
    several_phi = any(len(split.validated) > 1 for split in setting.splits)
    if not setting.design.training_varies:
        return "training set" if several_phi else "trained model"
    return "Φ" if setting.setting_plan.setting.random and not several_phi else None


def untested_classes(setting: SettingResult) -> list[str]:
    """Return the classes that the model can name, but that no split tests."""
    identity = setting.store.identity
    sizes = setting.class_sizes[: identity.n_classes]
    return [identity.names[label] for label in np.flatnonzero(sizes == 0)]


def not_new(picks: Sequence[Pick]) -> dict[str, Any] | None:
    """Describe the test samples that share a group with training, or return None if none does.

    `count` and `of` are means over the splits, and `test_on_all` is the figure with them included.
    """
    identity = picks[0].split.stored.store.identity
    if len(identity.sources) == 1:
        return None
    counts, sizes = [], []
    for stored in (pick.split.stored for pick in picks):
        counts.append(np.count_nonzero(~stored.is_new))
        labels = stored.store.labels()[stored.split.rows("test")]
        sizes.append(np.bincount(labels, minlength=len(identity.names)))
    if not any(counts):
        return None
    totals = np.sum(sizes, axis=1, keepdims=True)
    is_balanced = picks[0].split.finished.metric == "balanced"
    weights = balanced_over_splits(np.array(sizes)) if is_balanced else 1 / totals
    hits = [
        (p.split.tally.class_hits + p.split.tally.uncounted_hits)[p.method] / len(p.split.validated)
        for p in picks
    ]
    return {
        "count": math.ceil(np.mean(counts)),
        "of": math.ceil(totals.mean()),
        "test_on_all": number((weights * hits).sum(axis=1).mean()),
    }


def headline(condition: Reduction) -> dict[str, Any]:
    """With several splits, the test figures are those of letting each split choose for itself."""
    setting, picks = condition.chosen, condition.own_choices
    alone, gain = setting.accuracy(picks), setting.difference(picks)
    plain, balanced = np.mean([p.split.terms[:, p.method].mean(axis=0) for p in picks], axis=0)
    best_phi = [p.split.terms[p.best_phi, p.method, p.split.aim] for p in picks]
    return {
        "condition": setting.condition,
        "setting": setting.columns,
        "method": setting.methods[setting.choice],
        "reason": setting.reason,
        "default": setting.methods[setting.default],
        "realization": setting.best_phi[setting.choice],
        "validation": number(setting.validation[setting.choice]),
        "test": number(alone.mean),
        "interval": [number(end) for end in alone.interval()],
        "interval_for": held_fixed(setting),
        "untested_classes": untested_classes(setting),
        "not_new": not_new(picks),
        "accuracy": number(plain),
        "balanced_accuracy": number(balanced),
        "kappa": number(kappa_of(picks)),
        "best_phi_test": number(float(np.mean(best_phi))),
        "chosen_by_split": len(picks) > 1,
        "splits": list(map(_picked, picks)),
        "best_candidate": setting.methods[setting.best_candidate],
        "gain": {"mean": number(gain.mean), "interval": gain.interval(), "p_value": gain.p_value()},
    }


def view_worth(setting: SettingResult) -> Iterator[dict[str, Any]]:
    """What each view reaches by itself: under the default combiner, or its best method if none."""
    default = setting.methods[setting.default]
    for view in dict.fromkeys(
        entry.view for entry in setting.setting_plan.candidates if entry.blended
    ):
        own = [place for place in setting.eligible if setting.views[setting.methods[place]] == view]
        blends = [
            place for place in own if setting.methods[place] in (default, f"{default}@{view}")
        ]
        yield {"view": view, **_figures(setting, best_of(setting.validation, blends or own))}


def fewest_measurements(reduction: Reduction, target: float) -> Iterator[dict[str, Any]]:
    """For each setting but its dimension, the smallest one that reaches `target` on validation."""
    series: dict[tuple[Any, ...], list[SettingResult]] = {}
    for setting in sorted(
        reduction.settings, key=lambda each: each.setting_plan.setting.dim or np.inf
    ):
        rest = {key: value for key, value in setting.columns.items() if key not in ("dim", "scale")}
        series.setdefault(tuple(rest.items()), []).append(setting)
    for settings in series.values():
        reaching = [each for each in settings if each.validation[each.choice] >= target - 1e-12]
        best = reaching[0] if reaching else replace(reduction, settings=settings).chosen
        yield {"setting": best.columns, "reached": bool(reaching), **_figures(best, best.choice)}


def class_balance(setting: SettingResult) -> dict[str, Any]:
    """Whether the classes are uneven, and what always naming the commonest one scores on test."""
    trained = np.bincount(setting.store.labels()[setting.splits[0].stored.split.rows("train")])
    tested = setting.class_sizes
    uneven = any(n.max() >= UNEVEN * n[n > 0].min() for n in (trained, tested))
    commonest = tested[: len(trained)].max()
    return {
        "uneven": uneven,
        "majority_accuracy": float(commonest / tested.sum()),
        "majority_balanced_accuracy": float((commonest > 0) / np.count_nonzero(tested)),
    }


def costs(reduction: Reduction) -> Iterator[dict[str, Any]]:
    """Processor seconds for one draw of split and Φ. Shared work is booked to its first user."""
    seconds = read_history(reduction.store)["seconds"]
    for setting in reduction.settings:
        for entry in setting.setting_plan.candidates:
            names = [
                setting.setting_plan.array(reduction.store, entry, role).path for role in SCORED
            ]
            if names[1] in seconds:
                spent = sum(seconds.get(name, 0.0) for name in names)
                yield {"setting": setting.columns, "candidate": entry.spelling, "seconds": spent}


def summary_of(reduction: Reduction, plan: Plan, target: float | None) -> dict[str, Any]:
    identity, settings = reduction.store.identity, reduction.settings
    headlines = [headline(condition) for condition in reduction.conditions]
    return {
        "name": plan.name,
        "metric": reduction.metric,
        "chosen": next(each for each in headlines if each["setting"] == reduction.chosen.columns),
        "headlines": headlines,
        "views": [
            {"setting": each.chosen.columns, **worth}
            for each in reduction.conditions
            for worth in view_worth(each.chosen)
        ],
        "target_accuracy": target,
        "fewest_measurements": list(fewest_measurements(reduction, target)) if target else [],
        **class_balance(reduction.chosen),
        "labels": identity.names,
        "n_classes": identity.n_classes,
        "seed": identity.seed,
        "fingerprint": identity.fingerprint,
        "settings": [setting.columns for setting in settings],
        "choices": [_figures(setting, setting.choice) for setting in settings],
        "methods": [
            _figures(reduction.chosen, place) | {"kind": kind}
            for place, kind in enumerate(reduction.chosen.kinds)
        ],
        "costs": list(costs(reduction)),
        "versions": versions(),
    }
