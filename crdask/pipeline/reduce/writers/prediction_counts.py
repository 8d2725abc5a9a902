"""What is kept of the rows of `predictions.csv` as they are written, in bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from crdask.arrays import Array, Floats, Ints
from crdask.data.random_streams import random_stream
from crdask.pipeline.reduce.results import Pick
from crdask.pipeline.reduce.writers.predictions import PredictedRows, PredictionBlock
from crdask.store.run.store import RunStore

KEPT_PROBABILITIES = 2**20
MAX_MISTAKES = 100


def kept_shares(sizes: Ints, n_classes: int) -> Floats:
    """Return the share of each label's rows to keep, given their `sizes`.

    Rare labels are kept whole, and the others keep equally many rows. In all, about
    KEPT_PROBABILITIES numbers are kept, of which each row has `n_classes`.
    """
    max_rows = KEPT_PROBABILITIES / n_classes
    ascending = np.sort(sizes)
    rows_of_rarer = ascending.cumsum() - ascending
    # The rows that each remaining label could keep, if all the rarer labels were kept whole.
    quotas = (max_rows - rows_of_rarer) / np.arange(len(sizes), 0, -1)
    quota = next(iter(quotas[quotas < ascending]), np.inf)
    return np.asarray(np.minimum(quota / np.maximum(sizes, 1), 1))


@dataclass(eq=False)
class PredictionCounts:
    """Exact counts of all predictions, with the most confident mistakes and a sample of rows.

    Attributes
    ----------
    sizes, hits, times_predicted : (n_labels,)
        How often each label is the true one, is predicted rightly, and is predicted at all.
    mistakes
        The most confident mistakes so far, with one row for a sample.
    kept
        For each block, the sample, split, true label, predicted label and probabilities of the
        rows that were drawn from it.
    """

    store: RunStore
    sizes: Ints
    hits: Any = 0
    times_predicted: Any = 0
    mistakes: pd.DataFrame | None = None
    kept: list[tuple[Array, ...]] = field(default_factory=list)

    @classmethod
    def for_picks(cls, store: RunStore, picks: Sequence[Pick]) -> "PredictionCounts":
        """Return empty counts for the test samples of `picks`, in the run in `store`."""
        return cls(store, np.sum([pick.split.test_sizes for pick in picks], axis=0))

    @cached_property
    def _kept_shares(self) -> Floats:
        return kept_shares(self.sizes, self.store.identity.n_classes)

    def add(self, block: PredictionBlock, predicted: PredictedRows) -> None:
        """Count what was `predicted` for a `block` of samples that are new to the model."""
        true = block.labels
        is_right = predicted.labels == true
        n_labels = len(self.sizes)
        self.hits += np.bincount(true[is_right], minlength=n_labels)
        self.times_predicted += np.bincount(predicted.labels, minlength=n_labels)
        draws = random_stream(0, "kept", len(self.kept)).random(len(true))
        is_kept = draws < self._kept_shares[true]
        splits = np.full(len(true), block.model.resample, dtype=np.int32)
        columns = (block.samples, splits, true, predicted.labels, predicted.probabilities)
        self.kept.append(tuple(column[is_kept] for column in columns))
        self._add_mistakes(block, predicted, np.flatnonzero(~is_right))

    def _add_mistakes(self, block: PredictionBlock, predicted: PredictedRows, wrong: Ints) -> None:
        if self.mistakes is not None and len(self.mistakes) == MAX_MISTAKES:
            least_confidence = self.mistakes["confidence"].iloc[-1]
            wrong = wrong[predicted.probabilities[wrong].max(axis=1) >= least_confidence]
            if not len(wrong):
                return
        true = block.labels[wrong]
        probabilities = predicted.probabilities[wrong]
        is_true = true[:, None] == np.arange(probabilities.shape[1])
        new = pd.DataFrame(
            {
                "resample": block.model.resample,
                "sample": block.samples[wrong],
                "true": true,
                "label": predicted.labels[wrong],
                "confidence": probabilities.max(axis=1),
                "true_probability": (probabilities * is_true).sum(axis=1),
            }
        )
        # A label that training never saw cannot be predicted, so a mistake on it tells nothing.
        table = pd.concat([self.mistakes, new[is_true.any(axis=1)]])
        order = np.lexsort([table["sample"], table["true_probability"], -table["confidence"]])
        self.mistakes = table.iloc[order].drop_duplicates("sample").head(MAX_MISTAKES)
