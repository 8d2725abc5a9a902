"""Taking the names of removed classes out of the reading flags that a model's metadata records."""

import re
from collections.abc import Collection
from typing import Any

from crdask.store.model.metadata import ModelMetadata

_LISTS = ("exclude", "unlabelled")
_PATTERNS = ("label_pattern", "group_pattern")


def without_names(metadata: ModelMetadata, classes: Collection[str]) -> ModelMetadata:
    """Return the `metadata` with no recorded flag that names one of these `classes`."""
    changes: dict[str, Any] = {"reading": _cleaned(metadata.reading, classes)}
    if metadata.spec:
        reading = _cleaned(metadata.spec.reading, classes)
        changes["spec"] = metadata.spec.model_copy(update={"reading": reading})
    return metadata.model_copy(update=changes)


def _cleaned(flags: dict[str, Any], classes: Collection[str]) -> dict[str, Any]:
    cleaned: dict[str, Any] = {}
    for flag, value in flags.items():
        if flag in _LISTS:
            if kept := [each for each in value if not _names_any(str(each), classes)]:
                cleaned[flag] = kept
        elif flag in _PATTERNS:
            pattern = _without_alternatives(value, classes)
            if not _names_any(pattern, classes):
                cleaned[flag] = pattern
        else:
            cleaned[flag] = value
    return cleaned


def _without_alternatives(pattern: str, classes: Collection[str]) -> str:
    """Return a pattern such as `^(ann|bob|eve)_` without these classes among its alternatives."""
    for name in classes:
        spelt = f"(?:{re.escape(name)}|{re.escape(re.escape(name))})"
        pattern = re.sub(rf"(?<![^(|:^]){spelt}\||\|{spelt}(?![^)|$])", "", pattern)
    return pattern


def _names_any(text: str, classes: Collection[str]) -> bool:
    """Return whether a glob or a pattern has one of the names as a word.

    A number or a single letter means many things, as in `*_1.png`, so it counts only as a folder.
    """
    for name in classes:
        if name.isdigit() or len(name) == 1:
            if name in text.split("/"):
                return True
        elif re.search(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", text, re.IGNORECASE):
            return True
    return False
