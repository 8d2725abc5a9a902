"""Building `summary.json` from a reduction. Its types are in `crdask.outputs.summary`."""

import math
import platform
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from typing import Any, cast

import numpy as np

from crdask.combine.blend import balanced_over_splits
from crdask.combine.choosing import best_of
from crdask.outputs.summary import (
    Chance,
    ChosenHeadline,
    ClassBalance,
    FewestMeasurements,
    Headline,
    MethodFigures,
    NotNew,
    PredictionFigures,
    RunResults,
    SplitChoice,
    ViewFigures,
    json_number,
    rounded,
)
from crdask.pipeline.reduce.labels.doubts import doubts_of
from crdask.pipeline.reduce.labels.size_gains import size_gains
from crdask.pipeline.reduce.labels.size_sweep import size_sweep
from crdask.pipeline.reduce.results import Pick, Reduction, SettingResult, kappa_of
from crdask.pipeline.reduce.writers.evaluation import HeadlineBasis, RunSubjects
from crdask.pipeline.reduce.writers.timings import candidate_costs
from crdask.store.run.plan import Plan
from crdask.version import __version__

LIBRARIES = ("numpy", "scipy", "numba", "dask", "zarr", "scikit-learn")
UNEVEN_RATIO = 1.5  # of the largest class to the smallest, from which classes count as uneven


def results_of(
    reduction: Reduction, plan: Plan, target: float | None, figures: PredictionFigures
) -> RunResults:
    """Return the part of the summary that is computed from the scores, with no `files` yet.

    Parameters
    ----------
    reduction
        The results, after the test scores have been tallied.
    plan
        The plan as it was reduced.
    target
        The validation accuracy for which to find the fewest measurements, if any.
    figures
        The figures of `predictions.csv`, which the chosen headline gains.
    """
    identity = reduction.store.identity
    subjects = RunSubjects(reduction.store, plan)
    headlines = [_headline(condition, subjects) for condition in reduction.conditions]
    index = [headline["setting"] for headline in headlines].index(reduction.chosen.columns)
    chosen = cast(ChosenHeadline, {**headlines[index], **figures})
    headlines[index] = chosen
    gains = list(size_gains(reduction))
    return {
        "name": plan.name,
        "metric": reduction.metric,
        "chosen": chosen,
        "headlines": headlines,
        "views": [view for condition in reduction.conditions for view in _views(condition.chosen)],
        "target_accuracy": target,
        "fewest_measurements": list(_fewest_measurements(reduction, target)) if target else [],
        **_class_balance(reduction.chosen, chosen["chance"]),
        "labels": list(identity.names),
        "n_classes": identity.n_classes,
        "seed": identity.seed,
        "fingerprint": identity.fingerprint,
        "settings": [setting.columns for setting in reduction.settings],
        "choices": [_figures(setting, setting.choice) for setting in reduction.settings],
        "methods": [
            {**_figures(reduction.chosen, method), "kind": kind}
            for method, kind in enumerate(reduction.chosen.kinds)
        ],
        "costs": list(candidate_costs(reduction)),
        "size_gains": gains,
        "size_sweep": None if gains else size_sweep(reduction, plan),
        "doubts": doubts_of(reduction.chosen),
        "versions": versions(),
        "files": {},
    }


@cache
def versions() -> dict[str, str]:
    """Return the versions of crdask, Python and the libraries on which the results depend."""
    libraries = {name: version(name) for name in LIBRARIES}
    return {"crdask": __version__, "python": platform.python_version(), **libraries}


def _headline(condition: Reduction, subjects: RunSubjects) -> Headline:
    """Return one condition's headline. Its test figures are of each split's own choice."""
    setting = condition.chosen
    picks = condition.choices_by_split
    basis = HeadlineBasis(setting, picks)
    accuracy = setting.accuracy(picks)
    gain = setting.difference(picks)
    by_split = [pick.split.terms[:, pick.method].mean(axis=0) for pick in picks]
    plain, balanced = np.mean(by_split, axis=0)
    best_phi = [
        pick.split.terms[pick.best_phi, pick.method, pick.split.metric_index] for pick in picks
    ]
    return {
        "condition": setting.condition,
        "setting": setting.columns,
        "method": setting.methods[setting.choice],
        "reason": setting.reason,
        "default": setting.methods[setting.default],
        "realization": setting.best_phi[setting.choice],
        "validation": json_number(setting.validation[setting.choice]),
        "test": rounded(accuracy.mean),
        "interval": [json_number(end) for end in accuracy.interval()],
        "interval_for": _fixed_across_draws(setting),
        "untested_classes": _untested_classes(setting),
        "not_new": _not_new(picks),
        "accuracy": json_number(plain),
        "balanced_accuracy": json_number(balanced),
        "kappa": json_number(kappa_of(picks)),
        "best_phi_test": rounded(float(np.mean(best_phi))),
        "chosen_by_split": len(picks) > 1,
        "splits": [_split_choice(pick) for pick in picks],
        "best_candidate": setting.methods[setting.best_candidate],
        "gain": {
            "mean": rounded(gain.mean),
            "interval": list(gain.interval()),
            "p_value": gain.p_value(),
        },
        "evaluation": basis.evaluation(subjects),
        "chance": basis.chance(),
        "worst_class": basis.worst_class(),
    }


def _figures(setting: SettingResult, method: int) -> MethodFigures:
    by_split = [split.terms[:, method, split.metric_index].mean() for split in setting.splits]
    return {
        "method": setting.methods[method],
        "validation": json_number(setting.validation[method]),
        "test": rounded(np.mean(by_split)),
    }


def _split_choice(pick: Pick) -> SplitChoice:
    split = pick.split
    completed = split.completed
    return {
        "resample": completed.resample,
        "setting": SettingResult(completed.store.shared, [split]).columns,
        "method": completed.methods[pick.method],
        "realization": completed.realizations[pick.best_phi],
        "test": rounded(split.test[pick.best_phi, pick.method, split.metric_index]),
    }


def _fixed_across_draws(setting: SettingResult) -> str | None:
    """Name what every draw has in common, whose effect the interval therefore cannot include."""
    several_phi = any(len(split.by_realization) > 1 for split in setting.splits)
    if not setting.design.training_varies:
        return "training set" if several_phi else "trained model"
    return "Φ" if setting.setting_plan.setting.random and not several_phi else None


def _untested_classes(setting: SettingResult) -> list[str]:
    """Return the classes that the model can predict, but that no split tests."""
    identity = setting.store.identity
    sizes = setting.class_sizes[: identity.n_classes]
    return [identity.names[label] for label in np.flatnonzero(sizes == 0)]


def _not_new(picks: Sequence[Pick]) -> NotNew | None:
    """Describe the test samples that share a group with training, or return None if none does."""
    identity = picks[0].split.stored.store.identity
    if len(identity.sources) == 1:
        return None
    counts = []
    sizes = []
    for pick in picks:
        stored = pick.split.stored
        counts.append(np.count_nonzero(~stored.is_new))
        labels = stored.store.labels()[stored.split.rows("test")]
        sizes.append(np.bincount(labels, minlength=len(identity.names)))
    if not any(counts):
        return None
    totals = np.sum(sizes, axis=1, keepdims=True)
    is_balanced = picks[0].split.completed.metric == "balanced"
    weights = balanced_over_splits(np.array(sizes)) if is_balanced else 1 / totals
    hits = []
    for pick in picks:
        all_hits = pick.split.tally.class_hits + pick.split.tally.uncounted_hits
        hits.append(all_hits[pick.method] / len(pick.split.by_realization))
    return {
        "count": math.ceil(np.mean(counts)),
        "of": math.ceil(totals.mean()),
        "test_on_all": rounded((weights * hits).sum(axis=1).mean()),
    }


def _views(setting: SettingResult) -> Iterator[ViewFigures]:
    """Yield each view's figures under the default combiner or, failing that, its best method."""
    names = setting.methods
    default = names[setting.default]
    candidates = setting.setting_plan.candidates
    for view in dict.fromkeys(candidate.view for candidate in candidates if candidate.blended):
        in_view = [method for method in setting.eligible if setting.views[names[method]] == view]
        blends = [method for method in in_view if names[method] in (default, f"{default}@{view}")]
        best = best_of(setting.validation, blends or in_view)
        yield {"setting": setting.columns, "view": view, **_figures(setting, best)}


def _fewest_measurements(reduction: Reduction, target: float) -> Iterator[FewestMeasurements]:
    """Yield, of settings that differ only in dimension, the smallest that reaches `target`."""

    def dimension(setting: SettingResult) -> float:
        return setting.setting_plan.setting.dim or np.inf

    def reaches_target(setting: SettingResult) -> bool:
        return bool(setting.validation[setting.choice] >= target - 1e-12)

    series: dict[tuple[Any, ...], list[SettingResult]] = {}
    for setting in sorted(reduction.settings, key=dimension):
        rest = {key: value for key, value in setting.columns.items() if key not in ("dim", "scale")}
        series.setdefault(tuple(rest.items()), []).append(setting)
    for settings in series.values():
        reaching = list(filter(reaches_target, settings))
        best = reaching[0] if reaching else replace(reduction, settings=settings).chosen
        yield {"setting": best.columns, "reached": bool(reaching), **_figures(best, best.choice)}


def _class_balance(setting: SettingResult, chance: Chance) -> ClassBalance:
    train_rows = setting.splits[0].stored.split.rows("train")
    train_sizes = np.bincount(setting.store.labels()[train_rows])
    test_sizes = setting.class_sizes
    uneven = any(
        sizes.max() >= UNEVEN_RATIO * sizes[sizes > 0].min() for sizes in (train_sizes, test_sizes)
    )
    return {
        "uneven": uneven,
        "majority_accuracy": chance["accuracy"],
        "majority_balanced_accuracy": chance["balanced_accuracy"],
    }
