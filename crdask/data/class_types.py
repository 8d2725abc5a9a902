"""The Python type of a model's labels, which is stored beside their names as text."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from crdask.arrays import Array
from crdask.data.codes import sorted_names, typed_classes

# With None the names tell: they are integers if all are written as such, and otherwise text.
# Under "boolean" and "integer", any name that is neither stays text among labels of that type.
ClassType = Literal["text", "boolean", "integer"] | None
_TRUTH_VALUES = {"False": False, "True": True}


def as_labels(names: Sequence[str], class_type: ClassType) -> Array:
    """Return class `names` as labels of `class_type`, or as objects if their types are mixed."""
    if class_type is None:
        return typed_classes(names)
    labels = [_as_label(name, class_type) for name in names]
    return np.array(labels, dtype=object if len(set(map(type, labels))) > 1 else None)


def type_after_change(class_type: ClassType, old: Sequence[str], new: Sequence[str]) -> ClassType:
    """Return the type under which a model's classes stay the labels they were after an update.

    Parameters
    ----------
    class_type
        The type before the update.
    old, new
        The names of all the classes, before and after it.
    """
    if class_type == "integer" or (class_type is None and _are_integers(old)):
        is_mixed = not _are_integers(new) and any(_are_integers([name]) for name in new)
        return "integer" if is_mixed else None
    return class_type


def sorted_classes(names: Sequence[str], class_type: ClassType) -> list[str]:
    """Return `names` in the order of their labels of `class_type`, with any text last."""
    if class_type is None:
        return sorted_names(np.array(names))
    labels = {name: _as_label(name, class_type) for name in names}
    return sorted(names, key=lambda name: (isinstance(labels[name], str), labels[name]))


def _as_label(name: str, class_type: ClassType) -> bool | int | str:
    if class_type == "boolean" and name in _TRUTH_VALUES:
        return _TRUTH_VALUES[name]
    return int(name) if class_type != "text" and _are_integers([name]) else name


def _are_integers(names: Sequence[str]) -> bool:
    return bool(typed_classes(names).dtype.kind == "i")
