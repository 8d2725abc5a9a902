"""A reduction as tables. Every table begins with the columns of the setting."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from crdask.arrays import Floats
from crdask.combine.croc import CROC, GRID, pairs_of
from crdask.pipeline.reduce.results import Group, Outcome, Reduction
from crdask.pipeline.reduce.validation import best_of
from crdask.store.plan import SETTING_COLUMNS
from crdask.store.tables import as_text

Row = dict[str, Any]
Part = Callable[[Group], Iterator[Row]]

SINGLE_PATHS = 10


def _accuracies(validation: Floats, test: Floats) -> Row:
    """From arrays whose last axis runs over METRICS."""
    validation, test = validation.reshape(-1, 2).round(12), test.reshape(-1, 2).round(12)
    return {
        "validation_accuracy": validation[:, 0],
        "validation_balanced_accuracy": validation[:, 1],
        "test_accuracy": test[:, 0],
        "test_balanced_accuracy": test[:, 1],
    }


def _lambdas(outcome: Outcome) -> Floats:
    """(n_realizations, n_methods): CROC's weight on its collaborative candidate, else NaN."""
    topic, members = outcome.topic, outcome.topic.cell.members
    collaborative = np.array([member.approach == "collaborative" for member in members])
    found = np.full(outcome.test.shape[:2], np.nan)
    for place, combiner in enumerate(topic.combiners.values()):
        if isinstance(combiner, CROC):
            weights = np.array([lesson.blends[place].weights for lesson in outcome.lessons])
            found[:, len(members) + place] = weights @ collaborative
    return found


def results(group: Group) -> Iterator[Row]:
    for outcome in group.outcomes:
        topic, counts = outcome.topic, group.cell.split.counts
        yield {
            "resample": topic.resample,
            "realization": np.repeat(topic.realizations, len(group.methods)),
            "method": group.methods * len(topic.realizations),
            **_accuracies(outcome.validation, outcome.test),
            "lambda": _lambdas(outcome).ravel(),
            **{f"n_{role}": sizes[topic.resample] for role, sizes in counts.items()},
        }


def _spread(values: Floats) -> Floats:
    return np.asarray(
        values.std(axis=0, ddof=1) if len(values) > 1 else np.full(values.shape[1:], np.nan)
    )


def methods(group: Group) -> Iterator[Row]:
    outcomes, entries, aim = group.outcomes, group.cell.entries, group.outcomes[0].aim
    by_split = np.array([outcome.test.mean(axis=0) for outcome in outcomes])
    validation = np.mean([outcome.validation.mean(axis=0) for outcome in outcomes], axis=0)
    places = range(len(group.methods))
    intervals = np.array([group.estimate_of(place).accuracy_interval() for place in places])
    tested = group.class_sizes > 0
    hits = np.sum([outcome.tally.class_hits for outcome in outcomes], axis=0)
    kinds = ["candidate" if place < len(entries) else "combiner" for place in places]
    yield {
        "method": group.methods,
        "kind": [kinds[place] if place in group.eligible else "baseline" for place in places],
        **_accuracies(validation, by_split.mean(axis=0)),
        "test_worst_recall": (hits[:, tested] / group.class_sizes[tested]).min(axis=1),
        "std": _spread(np.vstack([outcome.test[..., aim] for outcome in outcomes])),
        "split_standard_error": _spread(by_split[..., aim]) / np.sqrt(len(outcomes)),
        "low": intervals[:, 0],
        "high": intervals[:, 1],
        "n_resamples": len(outcomes),
        "n_draws": sum(len(outcome.lessons) for outcome in outcomes),
    }


def paths(group: Group) -> Iterator[Row]:
    pairs, counts = pairs_of(group.cell.members), group.cell.split.counts["test"]
    spellings = np.array(group.methods)[pairs].repeat(len(GRID), axis=0)
    curves = {
        "validation": [lesson.paths for o in group.outcomes for lesson in o.lessons],
        "test": [path / counts[o.topic.resample] for o in group.outcomes for path in o.tally.paths],
    }
    for split, found in curves.items():
        yield {
            "split": split,
            "subspace": spellings[:, 0],
            "collaborative": spellings[:, 1],
            "lambda": np.tile(GRID, len(pairs)),
            "mean": np.mean(found, axis=0).ravel().round(12),
            "std": np.std(found, axis=0, ddof=len(found) > 1).ravel().round(12),
        }


def single_paths(group: Group) -> Iterator[Row]:
    """The test paths of a few single draws, for the two pairs that validate best."""
    pairs, counts = pairs_of(group.cell.members), group.cell.split.counts["test"]
    draws = [(o, place) for o in group.outcomes for place in range(len(o.lessons))]
    if len(draws) < 2:
        return
    validation = np.mean([o.lessons[place].paths for o, place in draws], axis=0).round(12)
    for pair in np.argsort(-validation.max(axis=1), kind="stable")[:2]:
        for outcome, place in draws[:: -(-len(draws) // SINGLE_PATHS)]:
            topic = outcome.topic
            yield {
                "resample": topic.resample,
                "realization": topic.realizations[place],
                "subspace": group.methods[pairs[pair, 0]],
                "collaborative": group.methods[pairs[pair, 1]],
                "lambda": GRID,
                "test_accuracy": outcome.tally.paths[place, pair] / counts[topic.resample],
            }


def weights(group: Group) -> Iterator[Row]:
    members = group.cell.members
    for outcome in group.outcomes:
        topic = outcome.topic
        for place, (method, combiner) in enumerate(topic.combiners.items()):
            used = combiner.chooses_from(members)
            found = np.array([lesson.blends[place].weights[used] for lesson in outcome.lessons])
            yield {
                "resample": topic.resample,
                "realization": np.repeat(topic.realizations, len(used)),
                "method": method,
                "candidate": [members[index].spelling for index in used] * len(found),
                "weight": found.ravel(),
            }


def best_phi(group: Group) -> Iterator[Row]:
    for outcome in group.outcomes:
        if len(outcome.lessons) > 1:
            places = np.arange(len(group.methods))
            best = [best_of(outcome.validation[:, place, outcome.aim]) for place in places]
            yield {
                "resample": outcome.topic.resample,
                "method": group.methods,
                "realization": np.array(outcome.topic.realizations)[best],
                **_accuracies(outcome.validation[best, places], outcome.test[best, places]),
            }


def fusion(group: Group) -> Iterator[Row]:
    for outcome in group.outcomes:
        names = [*group.methods[: len(group.cell.entries)], *outcome.topic.fusing]
        for fused, hits in zip(outcome.fusions, outcome.tally.fused_hits, strict=True):
            yield {
                "resample": outcome.topic.resample,
                "method": names,
                "fused": fused.count,
                "measurements": fused.count * (group.cell.setting.dim or 0),
                **_accuracies(fused.validation, hits),
            }


def boosting(group: Group) -> Iterator[Row]:
    for outcome in group.outcomes:
        for method, progress in outcome.lessons[0].progress.items():
            if progress:
                yield {
                    "resample": outcome.topic.resample,
                    "realization": outcome.topic.realizations[0],
                    "method": method,
                    **dict(
                        zip(("round", "error", "bound"), zip(*progress, strict=True), strict=True)
                    ),
                }


def confusion(group: Group) -> Iterator[Row]:
    """Only the chosen model has one. The indices are places in the summary's `labels`."""
    counts = np.sum([outcome.tally.confusion for outcome in group.outcomes], axis=0)
    true, predicted = np.nonzero(counts)
    names = np.array([as_text(name) for name in group.store.identity.names])
    if len(true):
        yield {
            "method": group.methods[group.choice],
            "true": names[true],
            "predicted": names[predicted],
            "true_index": true,
            "predicted_index": predicted,
            "count": counts[true, predicted],
        }


PARTS: tuple[Part, ...] = (
    results,
    methods,
    paths,
    single_paths,
    weights,
    best_phi,
    fusion,
    boosting,
    confusion,
)


def tables_of(reduction: Reduction) -> dict[str, pd.DataFrame]:
    """By name; a table with nothing to say has only the setting's columns."""
    tables = {}
    for part in PARTS:
        frames = [pd.DataFrame(g.columns | row) for g in reduction.groups for row in part(g)]
        table = (
            pd.concat(frames, ignore_index=True)
            if frames
            else pd.DataFrame(columns=SETTING_COLUMNS)
        )
        tables[part.__name__] = table
    return tables


def comparison(reduction: Reduction, first: str, second: str) -> pd.DataFrame:
    """The paired test of two methods, in each setting that has both."""
    rows = []
    for group in reduction.groups:
        if {first, second} <= set(group.methods):
            found = group.estimate_of(group.methods.index(first), group.methods.index(second))
            low, high = found.interval()
            test = {"difference": found.mean, "low": low, "high": high, "p_value": found.p_value()}
            rows.append(group.columns | {"first": first, "second": second} | test)
    return pd.DataFrame(rows)
