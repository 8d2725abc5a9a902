"""Figures of the rows of `predictions.csv`, gathered in bounded memory as they are written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from crdask.arrays import Array, Floats, Ints
from crdask.combine.diagnostics import Curve, MeanAuc, PredictionUnits, reliability
from crdask.combine.uncertainty import Accuracy
from crdask.data.random_streams import random_stream
from crdask.data.spelling import canonical_label, label_text
from crdask.errors import unknown
from crdask.outputs.csv_files import as_text
from crdask.outputs.summary import DiagnosticFigure, PredictionFigures, json_number
from crdask.pipeline.reduce.results import Pick, SettingResult
from crdask.pipeline.reduce.writers.predictions import Predicted, PredictionBlock, rows_and_ids
from crdask.store.run.store import Identity, RunStore

KEPT_PROBABILITIES = 2**20
MOST_MISTAKES = 100
MOST_CURVES = 4
MOST_POINTS = 1000
TRUTH_VALUES = {"0": "False", "1": "True", "False": "0", "True": "1"}


def named_positive(identity: Identity, asked: str) -> int:
    """A number or a truth value may be spelt in any way, as in the file: 1, +1, 1.0 or true."""
    classes, spelt = identity.names[: identity.n_classes], canonical_label(label_text(asked))
    for name in (asked, spelt, TRUTH_VALUES.get(spelt)):
        if name in classes:
            return classes.index(name)
    raise unknown("--positive class", asked, classes)


def check_positive(identity: Identity, asked: str | None) -> None:
    if asked is not None:
        named_positive(identity, asked)


def positive_of(store: RunStore, asked: str | None) -> int | None:
    """By default the rarer of two in the training file or, if they tie, the second."""
    identity = store.identity
    if asked is not None:
        return named_positive(identity, asked)
    if identity.n_classes != 2:
        return None
    sizes = np.bincount(store.labels()[: identity.sources["train"].n_rows], minlength=2)
    return int(sizes[1] <= sizes[0])


def kept_shares(sizes: Ints, n_classes: int) -> Floats:
    """The share to keep of each label: all of the rare ones, and equally many of the rest."""
    room, ascending = KEPT_PROBABILITIES / n_classes, np.sort(sizes)
    levels = (room - (ascending.cumsum() - ascending)) / np.arange(len(sizes), 0, -1)
    level = next(iter(levels[levels < ascending]), np.inf)
    return np.asarray(np.minimum(level / np.maximum(sizes, 1), 1))


@dataclass(eq=False)
class Gathered:
    """Counts by label of all the predictions; the surest mistakes; and some whole rows."""

    store: RunStore
    sizes: Ints
    hits: Any = 0
    called: Any = 0
    mistakes: pd.DataFrame | None = None
    kept: list[tuple[Array, ...]] = field(default_factory=list)

    @classmethod
    def for_picks(cls, store: RunStore, picks: Sequence[Pick]) -> "Gathered":
        return cls(store, np.sum([pick.split.test_sizes for pick in picks], axis=0))

    @cached_property
    def _shares(self) -> Floats:
        return kept_shares(self.sizes, self.store.identity.n_classes)

    def add(self, block: PredictionBlock, predicted: Predicted) -> None:
        """Count the block's predictions for the samples that are new to the model."""
        true, right = block.labels, predicted.labels == block.labels
        self.hits = self.hits + np.bincount(true[right], minlength=len(self.sizes))
        self.called = self.called + np.bincount(predicted.labels, minlength=len(self.sizes))
        keep = random_stream(0, "kept", len(self.kept)).random(len(true)) < self._shares[true]
        splits = np.full(len(true), block.model.resample, dtype=np.int32)
        columns = (block.samples, splits, true, predicted.labels, predicted.probabilities)
        self.kept.append(tuple(column[keep] for column in columns))
        self._add_mistakes(block, predicted, np.flatnonzero(~right))

    def _add_mistakes(self, block: PredictionBlock, predicted: Predicted, wrong: Ints) -> None:
        true, probabilities = block.labels[wrong], predicted.probabilities[wrong]
        is_true = true[:, None] == np.arange(probabilities.shape[1])
        found = pd.DataFrame(
            {
                "resample": block.model.resample,
                "sample": block.samples[wrong],
                "true": true,
                "label": predicted.labels[wrong],
                "confidence": probabilities.max(axis=1),
                "true_probability": (probabilities * is_true).sum(axis=1),
            }
        )
        # A label that training never saw cannot be named, so it says nothing of that label.
        found = pd.concat([self.mistakes, found[is_true.any(axis=1)]])
        order = np.lexsort([found["sample"], found["true_probability"], -found["confidence"]])
        self.mistakes = found.iloc[order].drop_duplicates("sample").head(MOST_MISTAKES)


class Diagnosis:
    """Counts are exact. Curves, areas and errors are from the kept rows, weighted by label."""

    def __init__(self, gathered: Gathered, setting: SettingResult, positive: int | None) -> None:
        self.gathered, self.positive = gathered, positive
        self.names = np.array([as_text(name) for name in gathered.store.identity.names], object)
        samples, splits, self.true, self.labels, self.probabilities = (
            np.concatenate(column) for column in zip(*gathered.kept, strict=True)
        )
        gathered.kept.clear()
        weights = gathered.sizes / np.bincount(self.true, minlength=len(self.names)).clip(1)
        units = np.unique(setting.independence.units[samples], return_inverse=True)[1]
        splits = np.searchsorted([split.finished.resample for split in setting.splits], splits)
        self.tested = PredictionUnits(weights[self.true], samples, units, splits, setting.design)
        self.areas = np.full((2, len(self.names)), np.nan)
        self.auc = self._measure_areas()

    def _curve(self, label: int) -> Curve:
        return Curve.of(self.probabilities[:, label], self.true == label, self.tested.weights)

    def _measure_areas(self) -> Accuracy | None:
        """Every class's, and the positive class's or else their mean with its error."""
        mean, present = MeanAuc(self.tested), np.unique(self.true)
        for label in present[present < self.probabilities.shape[1]] if len(present) > 1 else ():
            curve = self._curve(label)
            self.areas[:, label] = curve.auc, curve.average_precision
            if self.positive in (None, label):
                mean.add(curve, self.true == label)
        return mean.estimate()

    def _shares(self, positive: int) -> Iterator[tuple[str, DiagnosticFigure]]:
        found, total = self.gathered, self.gathered.sizes.sum()
        size, hits, called = found.sizes[positive], found.hits[positive], found.called[positive]
        is_one, named, cleared = (
            self.true == positive,
            self.labels == positive,
            total - size - called + hits,
        )
        for name, part, whole, among in (
            ("sensitivity", hits, size, is_one),
            ("specificity", cleared, total - size, ~is_one),
            ("precision", hits, called, named),
            ("negative_predictive_value", cleared, total - called, ~named),
        ):
            estimate = self.tested.share(part / whole, is_one == named, among) if whole else None
            yield name, _figure(estimate, int(part), int(whole))

    @cached_property
    def figures(self) -> dict[str, DiagnosticFigure]:
        shares = () if self.positive is None else self._shares(self.positive)
        return {"auc": _figure(self.auc), **dict(shares)}

    def summary(self) -> PredictionFigures:
        """What `chosen` gains."""
        names = self.gathered.store.identity.names
        return {
            "auc": self.figures["auc"]["value"],
            "positive": None if self.positive is None else names[self.positive],
            "diagnostics": self.figures,
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        positive = "" if self.positive is None else self.names[self.positive]
        rows = [{"class": positive, "figure": name, **each} for name, each in self.figures.items()]
        return {
            "diagnostics": pd.DataFrame(rows).astype({"count": "Int64", "of": "Int64"}),
            "classes": self._classes().round(12),
            "curves": self._curves(),
            "reliability": pd.DataFrame({"class": positive} | self._reliability()).round(9),
            "mistakes": self._mistakes(),
        }

    def _classes(self) -> pd.DataFrame:
        sizes, hits, called = self.gathered.sizes, self.gathered.hits, self.gathered.called
        with np.errstate(invalid="ignore"):
            ratios = {"precision": hits / called, "recall": hits / sizes}
            ratios["f1"] = 2 * hits / (sizes + called)
        named = {"class": self.names, "class_index": np.arange(len(sizes)), "n_predictions": sizes}
        areas = dict(zip(("auc", "average_precision"), self.areas, strict=True))
        return pd.DataFrame(named | ratios | areas)[sizes + called > 0]

    def _curves(self) -> pd.DataFrame:
        """Of the positive class, or else of the few that are ranked worst."""
        worst = np.argsort(self.areas[0].round(12), kind="stable")[:MOST_CURVES].tolist()
        rates = ("sensitivity", "specificity", "precision")
        rows: list[tuple[Any, ...]] = []
        for label in worst if self.positive is None else [self.positive]:
            if not np.isnan(self.areas[0, label]):
                curve = self._curve(label)
                shown = curve.outline(MOST_POINTS)
                values = [getattr(curve, rate)[shown].round(9) for rate in rates]
                points = zip(curve.thresholds[shown], *values, strict=True)
                rows += [(self.names[label], label, *point) for point in points]
        return pd.DataFrame(rows, columns=["class", "class_index", "threshold", *rates])

    def _reliability(self) -> dict[str, Any]:
        """Of the positive class's probability, or else of the confidence."""
        if self.positive is None:
            claimed, happened = self.probabilities.max(axis=1), self.labels == self.true
        else:
            claimed, happened = self.probabilities[:, self.positive], self.true == self.positive
        return reliability(claimed, happened, self.tested.weights)

    def _mistakes(self) -> pd.DataFrame:
        assert self.gathered.mistakes is not None
        table = self.gathered.mistakes.reset_index(drop=True).sort_values("sample")
        rows, ids = rows_and_ids(self.gathered.store, table["sample"].to_numpy())
        names = {key: self.names[table[key]] for key in ("true", "label")}
        indices = {f"{key}_index": table[key] for key in names}
        table = table.assign(row=rows, id=ids, **indices, **names).sort_index()
        first = ["resample", "row", "id", "true", "label", "confidence", "true_probability"]
        return table[[*first, *indices, "sample"]]


def _figure(
    estimate: Accuracy | None, count: int | None = None, of: int | None = None
) -> DiagnosticFigure:
    value = low = high = None
    if estimate is not None:
        value = json_number(estimate.mean)
        low, high = map(json_number, estimate.interval())
    return {"value": value, "low": low, "high": high, "count": count, "of": of}
