"""A reduction as tables. Every table begins with the columns of the setting.

Each table has a function that yields its rows for one setting, in batches. A batch maps each
column's name to its values, or to one value that all the batch's rows share.

In a balanced accuracy over several splits, a class's recall is its mean over the splits that test
it. If a split lacks a class, that is the mean of the column `test_balanced_term`, and not of the
splits' own balanced accuracies.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from crdask.arrays import Floats, Ints, safe_divide
from crdask.combine.adaptive import AdaptiveBlend
from crdask.combine.croc import CROC, GRID, pairs_of
from crdask.outputs.csv_files import as_text
from crdask.pipeline.reduce.results import Pick, Reduction, SettingResult, SplitResult, kappa_of

Rows = dict[str, Any]

MAX_SINGLE_PATHS = 10
FIGURES = ("accuracy", "balanced_accuracy", "balanced_term")


def tables_of(reduction: Reduction) -> dict[str, pd.DataFrame]:
    """Return the tables of `reduction` by name. One with no rows has only the setting's columns."""
    makers: dict[str, Callable[[SettingResult], Iterator[Rows]]] = {
        "results": _results,
        "methods": _methods,
        "recalls": _recalls,
        "paths": _paths,
        "single_paths": _single_paths,
        "weights": _weights,
        "best_phi": _best_phi,
        "fusion": _fusion,
        "boosting": _boosting,
        "confusion": _confusion,
    }
    tables = {}
    for name, make_rows in makers.items():
        settings = [reduction.chosen] if name == "confusion" else reduction.settings
        frames = [_frame(setting, rows) for setting in settings for rows in make_rows(setting)]
        if frames:
            tables[name] = pd.concat(frames, ignore_index=True)
        else:
            tables[name] = pd.DataFrame(columns=list(reduction.chosen.columns))
    return tables


def _frame(setting: SettingResult, rows: Rows) -> pd.DataFrame:
    """Return rows between the setting's columns and the `view` of their candidate or method."""
    names = next(rows[key] for key in ("candidate", "subspace", "method") if key in rows)
    views = setting.views
    view = views[names] if isinstance(names, str) else [views[name] for name in names]
    return pd.DataFrame(setting.columns | rows | {"view": view})


def _accuracy_columns(validation: Floats, test: Floats) -> Rows:
    """Return a column for each figure, from arrays whose last axis has the first few FIGURES."""
    columns = {}
    for role, figures in (("validation", validation), ("test", test)):
        for name, column in zip(FIGURES, np.moveaxis(figures, -1, 0), strict=False):
            columns[f"{role}_{name}"] = column.ravel().round(12)
    return columns


def _results(setting: SettingResult) -> Iterator[Rows]:
    """Yield a row for each split, realization and method."""
    counts = setting.setting_plan.split.counts
    for split in setting.splits:
        yield {
            "resample": split.resample,
            "realization": np.repeat(split.realizations, len(setting.methods)),
            "method": setting.methods * len(split.realizations),
            **_accuracy_columns(split.validation, split.test),
            "lambda": _croc_lambdas(split).ravel(),
            "n_train": counts["train"][split.resample],
            "n_validation": counts["validation"][split.resample],
            "n_test": split.n_test,
        }


def _croc_lambdas(split: SplitResult) -> Floats:
    """Return CROC's weight on its collaborative candidate, or NaN, by realization and method."""
    members = split.completed.setting_plan.members
    is_collaborative = np.array([member.approach == "collaborative" for member in members])
    lambdas = np.full(split.test.shape[:2], np.nan)
    for index, combiner in enumerate(split.completed.combiners.values()):
        if isinstance(combiner, CROC):
            weights = np.array([result.blends[index].weights for result in split.by_realization])
            lambdas[:, len(members) + index] = weights @ is_collaborative
    return lambdas


def _methods(setting: SettingResult) -> Iterator[Rows]:
    """Yield a row for each method, with its means over splits and realizations."""
    splits = setting.splits
    metric = splits[0].metric_index
    by_split = np.array([split.terms.mean(axis=0) for split in splits])
    by_draw = np.vstack([split.test[..., metric] for split in splits])
    validation = np.mean([split.validation.mean(axis=0) for split in splits], axis=0)
    picks_by_method = [setting.picks(method) for method in range(len(setting.methods))]
    intervals = np.array([setting.accuracy(picks).interval() for picks in picks_by_method])
    intervals = intervals.round(10)  # the last digits depend on the order in which blocks arrive
    _, recalls = _class_recalls(setting)
    split_spread = _standard_deviation(setting.levelled(by_split[..., metric]))
    yield {
        "method": setting.methods,
        "kind": setting.kinds,
        **_accuracy_columns(validation, by_split.mean(axis=0)),
        "test_worst_recall": recalls.min(axis=1),
        "test_kappa": [kappa_of(picks) for picks in picks_by_method],
        "std": _standard_deviation(by_draw),
        "split_standard_error": split_spread / np.sqrt(len(splits)),
        "low": intervals[:, 0],
        "high": intervals[:, 1],
        "n_resamples": len(splits),
        "n_draws": len(by_draw),
    }


def _standard_deviation(values: Floats) -> Floats:
    """Return the sample standard deviation along the first axis, or NaN if that has one entry."""
    if len(values) == 1:
        return np.full(values.shape[1:], np.nan)
    return np.asarray(values.std(axis=0, ddof=1))


def _class_recalls(setting: SettingResult) -> tuple[Ints, Floats]:
    """Return the labels that are tested, and the (n_methods, n_tested) accuracies on them."""
    tested = np.flatnonzero(setting.class_sizes)
    return tested, setting.class_hits[:, tested] / setting.class_sizes[tested]


def _recalls(setting: SettingResult) -> Iterator[Rows]:
    """Yield a row for each method and tested class. The sizes are those of the first split."""
    tested, recalls = _class_recalls(setting)
    names = setting.store.identity.names
    first_split = setting.splits[0]
    train_labels = setting.store.labels()[first_split.stored.split.rows("train")]
    by_class: Rows = {
        "class": [as_text(names[label]) for label in tested],
        "class_index": tested,
        "n_train": np.bincount(train_labels, minlength=len(names))[tested],
        "n_test": first_split.test_sizes[tested],
    }
    yield {
        "method": [method for method in setting.methods for _ in tested],
        **{key: np.tile(values, len(recalls)) for key, values in by_class.items()},
        "test_recall": recalls.ravel().round(12),
    }


def _paths(setting: SettingResult) -> Iterator[Rows]:
    """Yield the mean accuracy along the CROC path of each pair, in validation and in test."""
    pairs = pairs_of(setting.setting_plan.members)
    spellings = np.array(setting.methods, dtype=object)[pairs].repeat(len(GRID), axis=0)
    splits = setting.splits
    paths_by_role = {
        "validation": [result.paths for split in splits for result in split.by_realization],
        "test": [counts / split.n_test for split in splits for counts in split.tally.paths],
    }
    for role, paths in paths_by_role.items():
        ddof = 1 if len(paths) > 1 else 0
        yield {
            "split": role,
            "subspace": spellings[:, 0],
            "collaborative": spellings[:, 1],
            "lambda": np.tile(GRID, len(pairs)),
            "mean": np.mean(paths, axis=0).ravel().round(12),
            "std": np.std(paths, axis=0, ddof=ddof).ravel().round(12),
        }


def _single_paths(setting: SettingResult) -> Iterator[Rows]:
    """Yield the test paths of a few single draws, for the two pairs that validate best."""
    pairs = pairs_of(setting.setting_plan.members)
    draws = [(split, index) for split in setting.splits for index in range(len(split.realizations))]
    if len(draws) < 2:
        return
    validation_paths = [split.by_realization[index].paths for split, index in draws]
    peaks = np.mean(validation_paths, axis=0).round(12).max(axis=1)
    step = math.ceil(len(draws) / MAX_SINGLE_PATHS)
    for pair in np.argsort(-peaks, kind="stable")[:2]:
        for split, index in draws[::step]:
            yield {
                "resample": split.resample,
                "realization": split.realizations[index],
                "subspace": setting.methods[pairs[pair, 0]],
                "collaborative": setting.methods[pairs[pair, 1]],
                "lambda": GRID,
                "test_accuracy": split.tally.paths[index, pair] / split.n_test,
            }


def _weights(setting: SettingResult) -> Iterator[Rows]:
    """Yield each candidate's weight in each blend, and its share of the blend.

    A share is proportional to the weight times the spread of the candidate's scores or, if the
    blend does not add scores, to the weight alone. An adaptive blend has both for damaged queries
    too.
    """
    members = setting.setting_plan.members
    for split in setting.splits:
        for index, (method, combiner) in enumerate(setting.combiners.items()):
            used = combiner.chooses_from(members)
            blends = [result.blends[index] for result in split.by_realization]
            weights = np.array([blend.weights[used] for blend in blends])
            spreads = [result.spreads[used] for result in split.by_realization]
            adds_scores = np.array([[blend.domain == "scores"] for blend in blends])
            influence = weights * np.where(adds_scores, spreads, 1)
            yield {
                "resample": split.resample,
                "realization": np.repeat(split.realizations, len(used)),
                "method": method,
                "candidate": [members[member].spelling for member in used] * len(blends),
                "weight": weights.ravel(),
                "share": _shares(influence).ravel(),
                **_damaged_weights(split, index, used),
            }


def _damaged_weights(split: SplitResult, index: int, used: list[int]) -> Rows:
    """Return the weights for damaged queries of the combiner at `index`, if it has any."""
    result, *_ = split.by_realization  # a setting with damaged copies has no other
    blend = result.blends[index]
    if not isinstance(blend, AdaptiveBlend):
        return {}
    assert result.damaged_spreads is not None
    weights = blend.damaged.weights[used]
    shares = _shares(weights * result.damaged_spreads[used])
    return {"damaged_weight": weights, "damaged_share": shares}


def _shares(influence: Floats) -> Floats:
    return safe_divide(influence, influence.sum(axis=-1, keepdims=True))


def _best_phi(setting: SettingResult) -> Iterator[Rows]:
    """Yield each method's figures under its best Φ, for the splits that have several."""
    methods = list(range(len(setting.methods)))
    for split in setting.splits:
        if len(split.realizations) > 1:
            best = [Pick(split, method).best_phi for method in methods]
            yield {
                "resample": split.resample,
                "method": setting.methods,
                "realization": np.array(split.realizations)[best],
                **_accuracy_columns(split.validation[best, methods], split.test[best, methods]),
            }


def _fusion(setting: SettingResult) -> Iterator[Rows]:
    """Yield the figures of the mean scores of more and more realizations."""
    plan = setting.setting_plan
    for split in setting.splits:
        names = [*setting.methods[: len(plan.candidates)], *split.completed.fusion_combiners]
        for fusion, hits in zip(split.fusions, split.tally.fused_hits, strict=True):
            yield {
                "resample": split.resample,
                "method": names,
                "fused": fusion.count,
                "measurements": fusion.count * (plan.setting.dim or 0),
                **_accuracy_columns(fusion.validation, hits),
            }


def _boosting(setting: SettingResult) -> Iterator[Rows]:
    """Yield the rounds of each boosting combiner, under each split's first realization."""
    for split in setting.splits:
        first = split.by_realization[0]
        for method, progress in first.progress.items():
            if progress:
                rounds, errors, bounds = zip(*progress, strict=True)
                yield {
                    "resample": split.resample,
                    "realization": first.realization,
                    "method": method,
                    "round": rounds,
                    "error": errors,
                    "bound": bounds,
                }


def _confusion(setting: SettingResult) -> Iterator[Rows]:
    """Yield the chosen method's confusion counts. The indices are into the summary's `labels`."""
    counts = setting.confusion
    true, predicted = np.nonzero(counts)
    names = np.array([as_text(name) for name in setting.store.identity.names])
    yield {
        "method": setting.methods[setting.choice],
        "true": names[true],
        "predicted": names[predicted],
        "true_index": true,
        "predicted_index": predicted,
        "count": counts[true, predicted],
    }
