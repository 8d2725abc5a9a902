"""One answer for each group, from the stored predictions of its samples.

Under `--false-accept`, a group is accepted only if most of its samples are. At worst, that doubles
the share of strangers that are accepted.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np

from crdask.arrays import Array, Floats, Ints, Texts, safe_divide
from crdask.combine.group_rule import GroupEvidence, GroupRule
from crdask.config.options import LabellingOptions, PredictJob
from crdask.data.codes import codes_of, firsts
from crdask.outputs.predictions import NO_LABEL, Predictions


@dataclass(frozen=True, eq=False)
class NewGroups:
    """The groups of the new data, in the order of their first samples.

    Attributes
    ----------
    names : (n_groups,)
    numbers : (n_samples,)
        Each sample's index among the names.
    labels : (n_groups,)
        Each group's true label, if the data has labels. It is "" if none of the group's samples
        has one, or if they have several.
    n_mixed
        The number of groups whose samples have several labels.
    """

    names: Texts
    numbers: Ints
    labels: Texts | None = None
    n_mixed: int = 0

    @classmethod
    def of(cls, groups: Texts, true_labels: Texts | None) -> Self:
        """Return the distinct `groups` of some samples, which may have `true_labels`."""
        first_samples, numbers = codes_of(firsts(codes_of(groups)[1]))
        names = groups[first_samples]
        if true_labels is None:
            return cls(names, numbers)
        is_labelled = true_labels != ""
        labelled, known = numbers[is_labelled], true_labels[is_labelled]
        labels = np.zeros(len(names), true_labels.dtype)
        labels[labelled] = known
        mixed = np.unique(labelled[labels[labelled] != known])
        labels[mixed] = ""
        return cls(names, numbers, labels, len(mixed))


def for_samples(job: PredictJob) -> PredictJob:
    """Return the job that labels the samples behind a `job` with --per-group.

    Only strangers are rejected one by one. Confidence and concentration are judged by group.
    """
    changes = {"probabilities": True, "reject_confidence": None}
    concentration = None if job.reject_concentration is None else 0.0
    return job.model_copy(update=changes | {"reject_concentration": concentration})


def group_columns(
    predictions: Predictions, groups: NewGroups, rule: GroupRule, options: LabellingOptions
) -> dict[str, Array]:
    """Return every column that the output may have, with an entry for each group.

    The predictions are read a block at a time, so only sums over the groups are held.

    Parameters
    ----------
    predictions
        The predictions for the samples, which must include their probabilities.
    groups, rule
        Which samples belong together, and how their evidence adds up.
    options
        They say which groups to reject.
    """
    n_groups = len(groups.names)
    evidence = GroupEvidence.empty(n_groups, len(predictions.classes))
    sums: dict[str, Floats] = defaultdict(lambda: np.zeros(n_groups))
    for rows, block in predictions.read(*predictions.columns):
        has_values = block.pop("class_index") != NO_LABEL
        numbers = groups.numbers[rows][has_values]
        evidence.add(numbers, block.pop("probabilities")[has_values])
        np.add.at(sums["n_samples"], numbers, 1)
        for name, values in block.items():
            np.add.at(sums[name], numbers, values[has_values].astype(float))

    sizes = sums["n_samples"]
    is_empty = sizes == 0
    probabilities = np.where(is_empty[:, None], np.nan, rule.probabilities(evidence))
    confidence = probabilities.max(axis=1)
    concentration = np.where(is_empty, np.nan, safe_divide(sums["concentration"], sizes))
    is_rejected = 2 * sums["rejected"] >= sizes
    is_rejected |= confidence < (options.reject_confidence or 0)
    is_rejected |= concentration < (options.reject_concentration or 0)
    return {
        "n_samples": sizes,
        "class_index": np.where(is_empty, NO_LABEL, probabilities.argmax(axis=1)),
        "confidence": confidence,
        "probabilities": probabilities,
        "concentration": concentration,
        "rejected": is_rejected,
        "in_training": sums["in_training"] > 0,
    }
