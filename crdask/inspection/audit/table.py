"""The table of an audit, as the command writes it and as an estimator returns it."""

import numpy as np

from crdask.arrays import Array
from crdask.inspection.audit.auditor import Audit
from crdask.model.training_set import TrainingSet


def audit_columns(audit: Audit, training: TrainingSet, classes: Array) -> dict[str, Array]:
    """Return the columns by name, each with an entry for each sample in the model's order.

    Parameters
    ----------
    audit, training
        The verdicts, and the samples that they are about.
    classes : (n_classes,)
        The classes, as the table is to name them.
    """
    ids = training.ids_or_places
    return {
        "row": training.numbers.astype(int),
        "id": np.full(len(training), "") if ids is None else ids,
        "label": classes[training.labels],
        "suggested": classes[audit.suggested],
        "error_probability": audit.error_probability,
    }
