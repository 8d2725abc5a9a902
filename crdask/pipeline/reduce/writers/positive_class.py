"""Which class is the positive one, of which sensitivity and specificity are reported."""

import numpy as np

from crdask.data.class_index import ClassIndex
from crdask.store.run.store import Identity, RunStore


def named_positive(identity: Identity, text: str) -> int:
    """Return the index of the class of `identity` that the typed `text` names.

    The text is matched as every label is, by `ClassIndex`.
    """
    classes = identity.names[: identity.n_classes]
    return classes.index(ClassIndex(classes).require(text, "--positive class"))


def positive_of(store: RunStore, name: str | None) -> int | None:
    """Return the index of the positive class of the run in `store`, or None if it has none.

    If no `name` is given, it is the rarer of two classes in the training file or, if they tie,
    the second.
    """
    identity = store.identity
    if name is not None:
        return named_positive(identity, name)
    if identity.n_classes != 2:
        return None
    sizes = np.bincount(store.labels()[: identity.sources["train"].n_rows], minlength=2)
    return int(sizes[1] <= sizes[0])
