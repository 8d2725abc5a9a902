"""Opening what earlier releases stored. Only the loaders call this module.

Each function takes a record as it was stored, and gives it in today's form, so that no other code
needs to know of older formats. Nothing here writes. `tests/store/format-*` holds runs and models of
each format.

Two things need no function here. A field that was added with a default means "as before" when it is
absent. And where a reader or a view has changed its behaviour, the stored `revision` selects the
released behaviour in that reader or view.

Each format only adds to the one before it.

- A run of format 2 has no bounds on the confidence, and does not record how its text files were
  written or what its bands were. It therefore reads new data by the rules of release 0.2.0.
- A run of format 1 also has no IDs, groups, scenes, features or choice. Its blends are learned
  again from its scores, under the metric and the choice in its summary.
- A model of format 2 has no bounds on the confidence, no rule for groups, and no such record of its
  files.
- A model of format 1 also has only one view, and no groups, IDs, metric or seed.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from crdask.arrays import Array, Ints, Texts
from crdask.data.hashing import row_hashes
from crdask.files import Folder
from crdask.splitting.sample_index import number_groups
from crdask.store.chunks import METADATA, metadata_key, read_metadata
from crdask.store.records import read_record
from crdask.views.registry import RAW

Record = dict[str, Any]


# Runs


def upgrade_plan(plan: Record) -> Record:
    """Return the record of a `plan` of any store format in today's form."""
    return plan | {
        "cells": [_upgrade_setting_plan(setting_plan) for setting_plan in plan["cells"]],
        "layout": _upgrade_schema(plan["layout"]),
        "spec": plan.get("spec") or _spec_of_flags(plan["job"]),
    }


def upgrade_choice(choice: Record) -> Record:
    """Return the record of the reducer's `choice`, of store format 2 or later, in today's form."""
    return choice | {"layout": _upgrade_schema(choice["layout"])}


def _upgrade_setting_plan(setting_plan: Record) -> Record:
    """Rename each candidate's `family`, as store format 1 has it, to `approach`."""
    candidates = [
        {"approach": candidate["family"]} | candidate if "family" in candidate else candidate
        for candidate in setting_plan["entries"]
    ]
    return setting_plan | {"entries": candidates}


def _spec_of_flags(flags: Record) -> Record:
    """Return the spec of a plan that recorded only its sweep's `flags`, as formats 1 and 2 did.

    Named views and candidates are left out, since a model takes those from the plan's settings.
    """
    is_study = flags.keys() & {"candidate", "projection", "dim", "noise", "bits", "phi"}
    views = flags.get("view", ["raw"] if is_study else ["auto"])
    labelling = ("label", "features", "label_pattern", "group", "group_pattern", "unlabelled")
    return {
        "combiner": "stack",
        "views": [None] if views == ["auto"] else [],
        "pool": None if "candidate" in flags else "default",
        "candidates": [],
        "settings": [{"scale": flags.get("scale", "auto")}],
        "reading": {flag: value for flag, value in flags.items() if flag in labelling},
    }


def _upgrade_schema(schema: Record) -> Record:
    """Give a schema of release 0.2.0 revision 0, so that new files are read by its rules."""
    return {"revision": 0} | schema


def inline_names(names: Record, kind: str) -> Texts | None:
    """Return the training samples' IDs or subjects, if the record of `names` itself lists them.

    Early stores of format 2 did so, where later ones have arrays. `kind` is "ids" or "groups".
    """
    return np.array(names[kind]) if kind in names else None


def predates_choice_record(summary: Mapping[str, Any]) -> bool:
    """Return whether `summary` is of store format 1, whose reducer stored no choice."""
    return "choices" not in summary


@dataclass(frozen=True)
class SummaryChoice:
    """What the summary of a run of store format 1 says of its chosen model.

    Such a run holds no blends. They are learned again from its scores.

    Attributes
    ----------
    reduce_options
        The options under which the run was reduced.
    setting
        The chosen setting's columns in the tables.
    method, reason
        The chosen method, and why it was chosen.
    """

    reduce_options: Record
    setting: Record
    method: str
    reason: str


def choice_in_summary(summary: Mapping[str, Any]) -> SummaryChoice:
    """Return the choice that `summary` reports, for a run that has no record of its choice."""
    chosen = summary["chosen"]
    reason = "rule" if chosen["validation"] is None else chosen.get("reason", "validation")
    options = summary["reducing"] | {"metric": summary["metric"]}
    return SummaryChoice(options, chosen["setting"], chosen["method"], reason)


# Exported models


def upgrade_model(metadata: Record) -> Record:
    """Return the `metadata` in a `model.json` of any model format in today's form.

    Its `format` is left as it was stored.
    """
    if metadata["format"] == 1:
        metadata = _upgrade_model_of_format_1(metadata)
    # Before there was a field for it, only the description of a run's model said "refitted".
    from_run = ", refitted on " in metadata["description"]
    return {"from_run": from_run} | metadata | {"layout": _upgrade_schema(metadata["layout"])}


def _upgrade_model_of_format_1(metadata: Record) -> Record:
    """Add the one view, and the combiner, metric, seed and realizations that were not recorded."""
    method = metadata["description"].partition(", ")[0]
    candidates = metadata["candidates"]
    view = {
        "spelling": RAW.spelling,
        "identity": RAW.view.identity(),
        "candidates": candidates,
        "scale": metadata["setting"]["scale"],
    }
    return metadata | {
        "combiner": "tuned" if method in candidates else method,
        "metric": "accuracy",
        "seed": 0,
        "realizations": list(range(metadata["n_fused"])),
        "views": [view],
    }


def model_groups(arrays: Mapping[str, Array]) -> Ints:
    """Return the group of each training sample, given a model's `arrays` by name.

    A model of format 1 stored no groups, so only its exact repeats are grouped.
    """
    return arrays["units"] if "units" in arrays else number_groups(row_hashes(arrays["samples"]))


# Outputs


def hashes_in_plain_journal(journal: bytes) -> set[str]:
    """Return the hashes in a `journal` of release 0.2.0, which has one SHA-256 on each line."""
    lines = journal.decode(errors="replace").split()
    return {line for line in lines if re.fullmatch("[0-9a-f]{64}", line)}


def first_inconsistency(predictions: Folder, arrays: Collection[str]) -> str | None:
    """Return the first key that shows an edit to a Zarr group of `predictions`, or None.

    Release 0.2.0 kept no journal for such a group, so its arrays must vouch for each other.
    `arrays` are the names of those that crdask writes.
    """
    if read_record(predictions, "") is None:
        return METADATA
    for name in set(arrays) & set(predictions.children()):
        if (read_metadata(predictions, name) or {}).get("attributes"):
            return metadata_key(name)
    try:
        return None if _labels_match_indices(predictions) else "label"
    except (ValueError, RuntimeError, LookupError, OSError):  # rewritten beyond recognition
        return "label"


def _labels_match_indices(predictions: Folder) -> bool:
    """Return whether each sample's label is the name of the class that its index points to."""
    import zarr
    from zarr.buffer import cpu

    def open_array(name: str) -> zarr.Array:  # type: ignore[type-arg]
        folder = predictions / name
        files = {key: cpu.Buffer.from_bytes(folder.get(key) or b"") for key in folder.sizes()}
        return zarr.open_array(files, mode="r")

    labels = open_array("label")
    indices = open_array("class_index")
    # The index of a sample with no label is -1, and its label is empty.
    names = np.array([*map(str, np.asarray(open_array("class")[:]).tolist()), ""])
    for start in range(0, indices.shape[0], indices.chunks[0]):
        rows = slice(start, start + indices.chunks[0])
        stored_labels = list(map(str, np.asarray(labels[rows]).tolist()))
        if stored_labels != names[np.asarray(indices[rows])].tolist():
            return False
    return True
