"""A reduction as tables. Every table begins with the columns of the setting."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from crdask.arrays import Floats, Ints, safe_divide
from crdask.combine.croc import CROC, GRID, pairs_of
from crdask.outputs.csv_files import as_text
from crdask.pipeline.reduce.results import Pick, Reduction, SettingResult, SplitResult, kappa_of

Row = dict[str, Any]
Part = Callable[[SettingResult], Iterator[Row]]

SINGLE_PATHS = 10
FIGURES = ("accuracy", "balanced_accuracy", "balanced_term")


def _accuracies(validation: Floats, test: Floats) -> Row:
    """From arrays whose last axis runs over METRICS and, for a split's test, its term."""
    return {
        f"{role}_{name}": column.ravel().round(12)
        for role, found in (("validation", validation), ("test", test))
        for name, column in zip(FIGURES, np.moveaxis(found, -1, 0), strict=False)
    }


def _lambdas(split: SplitResult) -> Floats:
    """(n_realizations, n_methods): CROC's weight on its collaborative candidate, else NaN."""
    finished, members = split.finished, split.finished.setting_plan.members
    collaborative = np.array([member.approach == "collaborative" for member in members])
    found = np.full(split.test.shape[:2], np.nan)
    for place, combiner in enumerate(finished.combiners.values()):
        if isinstance(combiner, CROC):
            weights = np.array([each.blends[place].weights for each in split.validated])
            found[:, len(members) + place] = weights @ collaborative
    return found


def results(setting: SettingResult) -> Iterator[Row]:
    for split in setting.splits:
        finished, counts = split.finished, setting.setting_plan.split.counts
        yield {
            "resample": finished.resample,
            "realization": np.repeat(finished.realizations, len(setting.methods)),
            "method": setting.methods * len(finished.realizations),
            **_accuracies(split.validation, split.test),
            "lambda": _lambdas(split).ravel(),
            **{f"n_{role}": counts[role][finished.resample] for role in ("train", "validation")},
            "n_test": split.n_test,
        }


def _spread(values: Floats) -> Floats:
    return np.asarray(
        values.std(axis=0, ddof=1) if len(values) > 1 else np.full(values.shape[1:], np.nan)
    )


def _recalls(setting: SettingResult) -> tuple[Ints, Floats]:
    """The labels that are tested, and each method's accuracy on each."""
    tested = np.flatnonzero(setting.class_sizes)
    return tested, setting.class_hits[:, tested] / setting.class_sizes[tested]


def methods(setting: SettingResult) -> Iterator[Row]:
    splits, aim = setting.splits, setting.splits[0].aim
    by_split = np.array([split.terms.mean(axis=0) for split in splits])
    validation = np.mean([split.validation.mean(axis=0) for split in splits], axis=0)
    places = range(len(setting.methods))
    intervals = np.array([setting.accuracy(setting.picks(place)).interval() for place in places])
    intervals = intervals.round(10)  # the last digits depend on the order in which blocks arrive
    yield {
        "method": setting.methods,
        "kind": setting.kinds,
        **_accuracies(validation, by_split.mean(axis=0)),
        "test_worst_recall": _recalls(setting)[1].min(axis=1),
        "test_kappa": [kappa_of(setting.picks(place)) for place in places],
        "std": _spread(np.vstack([split.test[..., aim] for split in splits])),
        "split_standard_error": _spread(setting.levelled(by_split[..., aim]))
        / np.sqrt(len(splits)),
        "low": intervals[:, 0],
        "high": intervals[:, 1],
        "n_resamples": len(splits),
        "n_draws": sum(len(split.validated) for split in splits),
    }


def recalls(setting: SettingResult) -> Iterator[Row]:
    """Each method on each class. The sizes are the first split's."""
    (tested, found), names = _recalls(setting), setting.store.identity.names
    first = setting.splits[0]
    trained = setting.store.labels()[first.stored.split.rows("train")]
    by_class: Row = {
        "class": [as_text(names[label]) for label in tested],
        "class_index": tested,
        "n_train": np.bincount(trained, minlength=len(names))[tested],
        "n_test": first.test_sizes[tested],
    }
    yield {
        "method": [method for method in setting.methods for _ in tested],
        **{key: np.tile(values, len(found)) for key, values in by_class.items()},
        "test_recall": found.ravel().round(12),
    }


def paths(setting: SettingResult) -> Iterator[Row]:
    pairs = pairs_of(setting.setting_plan.members)
    spellings = np.array(setting.methods, dtype=object)[pairs].repeat(len(GRID), axis=0)
    curves = {
        "validation": [each.paths for s in setting.splits for each in s.validated],
        "test": [path / s.n_test for s in setting.splits for path in s.tally.paths],
    }
    for role, found in curves.items():
        yield {
            "split": role,
            "subspace": spellings[:, 0],
            "collaborative": spellings[:, 1],
            "lambda": np.tile(GRID, len(pairs)),
            "mean": np.mean(found, axis=0).ravel().round(12),
            "std": np.std(found, axis=0, ddof=len(found) > 1).ravel().round(12),
        }


def single_paths(setting: SettingResult) -> Iterator[Row]:
    """The test paths of a few single draws, for the two pairs that validate best."""
    pairs = pairs_of(setting.setting_plan.members)
    draws = [(s, place) for s in setting.splits for place in range(len(s.validated))]
    if len(draws) < 2:
        return
    validation = np.mean([s.validated[place].paths for s, place in draws], axis=0).round(12)
    for pair in np.argsort(-validation.max(axis=1), kind="stable")[:2]:
        for split, place in draws[:: -(-len(draws) // SINGLE_PATHS)]:
            finished = split.finished
            yield {
                "resample": finished.resample,
                "realization": finished.realizations[place],
                "subspace": setting.methods[pairs[pair, 0]],
                "collaborative": setting.methods[pairs[pair, 1]],
                "lambda": GRID,
                "test_accuracy": split.tally.paths[place, pair] / split.n_test,
            }


def weights(setting: SettingResult) -> Iterator[Row]:
    members = setting.setting_plan.members
    for split in setting.splits:
        finished = split.finished
        for place, (method, combiner) in enumerate(finished.combiners.items()):
            used = combiner.chooses_from(members)
            found = np.array([each.blends[place].weights[used] for each in split.validated])
            by_votes = np.array(
                [[each.blends[place].domain != "scores"] for each in split.validated]
            )
            pulls = found * np.where(by_votes, 1, [each.spreads[used] for each in split.validated])
            yield {
                "resample": finished.resample,
                "realization": np.repeat(finished.realizations, len(used)),
                "method": method,
                "candidate": [members[index].spelling for index in used] * len(found),
                "weight": found.ravel(),
                "share": safe_divide(pulls, pulls.sum(axis=1, keepdims=True)).ravel(),
            }


def best_phi(setting: SettingResult) -> Iterator[Row]:
    for split in setting.splits:
        if len(split.validated) > 1:
            places = list(range(len(setting.methods)))
            best = [Pick(split, place).best_phi for place in places]
            yield {
                "resample": split.finished.resample,
                "method": setting.methods,
                "realization": np.array(split.finished.realizations)[best],
                **_accuracies(split.validation[best, places], split.test[best, places]),
            }


def fusion(setting: SettingResult) -> Iterator[Row]:
    for split in setting.splits:
        names = [*setting.methods[: len(setting.setting_plan.candidates)], *split.finished.fusing]
        for fused, hits in zip(split.fusions, split.tally.fused_hits, strict=True):
            yield {
                "resample": split.finished.resample,
                "method": names,
                "fused": fused.count,
                "measurements": fused.count * (setting.setting_plan.setting.dim or 0),
                **_accuracies(fused.validation, hits),
            }


def boosting(setting: SettingResult) -> Iterator[Row]:
    for split in setting.splits:
        for method, progress in split.validated[0].progress.items():
            if progress:
                yield {
                    "resample": split.finished.resample,
                    "realization": split.finished.realizations[0],
                    "method": method,
                    **dict(
                        zip(("round", "error", "bound"), zip(*progress, strict=True), strict=True)
                    ),
                }


def confusion(setting: SettingResult) -> Iterator[Row]:
    """Of the chosen model. The indices are places in the summary's `labels`."""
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


PARTS: tuple[Part, ...] = (
    results,
    methods,
    recalls,
    paths,
    single_paths,
    weights,
    best_phi,
    fusion,
    boosting,
    confusion,
)


def _with_view(setting: SettingResult, row: Row) -> Row:
    """With the `view` of the row's candidate or, if it has none, of its method."""
    names = next(row[key] for key in ("candidate", "subspace", "method") if key in row)
    views = setting.views
    return row | {"view": views[names] if isinstance(names, str) else [views[n] for n in names]}


def tables_of(reduction: Reduction) -> dict[str, pd.DataFrame]:
    """By name; a table with nothing to say has only the setting's columns."""
    tables = {}
    for part in PARTS:
        settings = [reduction.chosen] if part is confusion else reduction.settings
        frames = [pd.DataFrame(s.columns | _with_view(s, row)) for s in settings for row in part(s)]
        table = (
            pd.concat(frames, ignore_index=True)
            if frames
            else pd.DataFrame(columns=list(reduction.chosen.columns))
        )
        tables[part.__name__] = table
    return tables


def comparison(reduction: Reduction, first: str, second: str) -> pd.DataFrame:
    """The paired test of two methods, in each setting that has both."""
    rows = []
    for setting in reduction.settings:
        if {first, second} <= set(setting.methods):
            picks = setting.picks(setting.methods.index(first), setting.methods.index(second))
            found = setting.difference(picks)
            low, high = found.interval()
            test = {"difference": found.mean, "low": low, "high": high, "p_value": found.p_value()}
            rows.append(setting.columns | {"first": first, "second": second} | test)
    return pd.DataFrame(rows)
