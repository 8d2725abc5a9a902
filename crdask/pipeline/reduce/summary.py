"""The answers in `summary.json`: the chosen model, and what it takes to repeat the run."""

import platform
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np

from crdask.pipeline.reduce.results import Group, Reduction
from crdask.pipeline.reduce.validation import best_of
from crdask.pipeline.survey import read_history
from crdask.store.plan import SCORED, Plan
from crdask.version import __version__

LIBRARIES = ("numpy", "scipy", "numba", "dask", "zarr", "scikit-learn")
UNEVEN = 1.5  # the largest class over the smallest


def versions() -> dict[str, str]:
    ours = {"crdask": __version__, "python": platform.python_version()}
    return ours | {name: version(name) for name in LIBRARIES}


def _number(value: float) -> float | None:
    return None if np.isnan(value) else round(float(value), 12)


def best_realization(group: Group, method: int) -> int:
    """The Φ that validates best, on average over the splits."""
    table = np.full((len(group.outcomes), group.cell.n_realizations), np.nan)
    for row, outcome in zip(table, group.outcomes, strict=True):
        row[list(outcome.topic.realizations)] = outcome.validation[:, method, outcome.aim]
    finished = list(group.outcomes[0].topic.realizations)
    return best_of(
        np.nansum(table, axis=0) / np.maximum((~np.isnan(table)).sum(axis=0), 1), finished
    )


def kappa(group: Group) -> float | None:
    counts = np.sum([outcome.tally.confusion for outcome in group.outcomes], axis=0)
    shares = counts / counts.sum()
    chance = float(shares.sum(axis=1)[: shares.shape[1]] @ shares.sum(axis=0))
    return _number((np.trace(shares) - chance) / (1 - chance)) if chance < 1 else None


def chosen_model(reduction: Reduction) -> dict[str, Any]:
    """With several splits, the test figures are those of letting each split choose for itself."""
    group, picks = reduction.chosen, list(reduction.own_choices())
    alone = group.estimate([replace(pick, rival=None) for pick in picks])
    gain = group.estimate(picks)
    return {
        "setting": group.columns,
        "method": group.methods[group.choice],
        "realization": best_realization(group, group.choice),
        "validation": _number(group.validation[group.choice]),
        "test": _number(alone.mean),
        "interval": alone.accuracy_interval(),
        "kappa": kappa(group),
        "chosen_by_split": len(picks) > 1,
        "best_candidate": group.methods[best_of(group.validation, group.candidates)],
        "gain": {
            "mean": _number(gain.mean),
            "interval": gain.interval(),
            "p_value": gain.p_value(),
        },
    }


def fewest_measurements(reduction: Reduction, target: float) -> Iterator[dict[str, Any]]:
    """For each setting but its dimension, the smallest one that reaches `target` on validation."""
    series: dict[tuple[Any, ...], list[Group]] = {}
    for group in sorted(reduction.groups, key=lambda each: each.cell.setting.dim or np.inf):
        rest = {key: value for key, value in group.columns.items() if key not in ("dim", "scale")}
        series.setdefault(tuple(rest.items()), []).append(group)
    for groups in series.values():
        reaching = [group for group in groups if group.validation[group.choice] >= target - 1e-12]
        group = (
            reaching[0] if reaching else Reduction(reduction.store, reduction.metric, groups).chosen
        )
        yield {
            "setting": group.columns,
            "reached": bool(reaching),
            "method": group.methods[group.choice],
            "validation": _number(group.validation[group.choice]),
            "test": _number(group.estimate_of(group.choice).mean),
        }


def class_balance(group: Group) -> dict[str, Any]:
    """Whether the classes are uneven, and what always naming the largest training class scores."""
    store, first = group.store, group.outcomes[0].topic
    rows = store.split(first.cell.split.key, first.resample).rows("train")
    trained, tested = np.bincount(store.labels()[rows]), group.class_sizes
    uneven = any(n.max() >= UNEVEN * n[n > 0].min() for n in (trained, tested))
    return {"uneven": uneven, "majority_accuracy": float(tested[trained.argmax()] / tested.sum())}


def costs(reduction: Reduction) -> Iterator[dict[str, Any]]:
    """Processor seconds for one draw of split and Φ. Shared work is booked to its first user."""
    seconds = read_history(reduction.store)["seconds"]
    for group in reduction.groups:
        for entry in group.cell.entries:
            names = [group.cell.array(reduction.store, entry, role).path for role in SCORED]
            if names[1] in seconds:
                spent = sum(seconds.get(name, 0.0) for name in names)
                yield {"setting": group.columns, "candidate": entry.spelling, "seconds": spent}


def summary_of(reduction: Reduction, plan: Plan, target: float | None) -> dict[str, Any]:
    identity = reduction.store.identity
    return {
        "name": plan.name,
        "metric": reduction.metric,
        "chosen": chosen_model(reduction),
        "target_accuracy": target,
        "fewest_measurements": list(fewest_measurements(reduction, target)) if target else [],
        **class_balance(reduction.chosen),
        "labels": identity.names,
        "n_classes": identity.n_classes,
        "seed": identity.seed,
        "fingerprint": identity.fingerprint,
        "settings": [group.columns for group in reduction.groups],
        "costs": list(costs(reduction)),
        "versions": versions(),
    }
