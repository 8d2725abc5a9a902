"""Stored predictions against the true labels, which no task ever sees."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from crdask.arrays import Array, Bools, Texts
from crdask.outputs.predictions import NO_LABEL, Predictions


def outcomes(
    predictions: Predictions, true: Texts | None, *names: str
) -> Iterator[tuple[slice, dict[str, Array]]]:
    """Each block's rows and named columns, with masks of what became of its samples.

    A sample with no values or no true label is neither `known` nor among the `strangers`.
    """
    classes = np.array(predictions.classes)
    for rows, columns in predictions.read("class_index", "rejected", "in_training", *names):
        labelled = columns["class_index"] != NO_LABEL
        own = np.full(len(labelled), "") if true is None else np.where(labelled, true[rows], "")
        known, correct = np.isin(own, classes), own == classes[columns["class_index"]]
        strangers, none = ~known & (own != ""), np.zeros_like(labelled)
        rejected, repeats = (columns.get(name, none) for name in ("rejected", "in_training"))
        masks: dict[str, Bools] = {
            "labelled": labelled,
            "known": known,
            "correct": correct,
            "strangers": strangers,
            "in_training": repeats & known,
            "in_training_correct": repeats & correct,
            "rejected": rejected,
            "identified": correct & ~rejected,
            "strangers_accepted": strangers & ~rejected,
        }
        yield rows, columns | masks


def figures_of(predictions: Predictions, true: Texts | None) -> dict[str, Any]:
    """The counts that true labels and rejections allow, and the accuracy on the known classes."""
    names = ["rejected"] * ("rejected" in predictions.columns)
    if true is not None:
        names += ["identified", "strangers_accepted"] * bool(names)
        names += ["known", "correct", "strangers", "in_training", "in_training_correct"]
    counts: Counter[str] = Counter()
    unknown: Counter[str] = Counter()
    for rows, masks in outcomes(predictions, true) if names else ():
        counts.update({name: int(masks[name].sum()) for name in names})
        unknown.update([] if true is None else true[rows][masks["strangers"]].tolist())
    figures: dict[str, Any] = {name: counts[name] for name in names}
    if counts["known"]:
        figures["accuracy"] = counts["correct"] / counts["known"]
    if unknown:
        figures["unknown_labels"] = [label for label, _ in unknown.most_common()]
    return figures
