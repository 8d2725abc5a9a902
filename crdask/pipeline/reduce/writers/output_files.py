"""The reducer's files in its folder: which it may replace, and which are the user's."""

import logging
from collections.abc import Mapping, Sequence

from crdask.errors import InputError
from crdask.files import Folder
from crdask.outputs.summary import SUMMARY, RunSummary, read_summary
from crdask.pipeline.reduce.writers.predictions import COLUMNS, PREDICTIONS
from crdask.store.manifest import JOURNAL, OwnFiles, content_hash, is_edited, would_lose
from crdask.store.run.choice import is_chosen
from crdask.store.run.store import STORE

log = logging.getLogger("crdask")

IMPORTANCE = "importance.csv"
COMPARISON = "comparison.csv"


def own_outputs(folder: Folder, overwrite: bool) -> OwnFiles:
    """Return the folder's outputs. Before there was a journal, the summary alone listed them."""
    summary = read_summary(folder)
    return OwnFiles(folder, overwrite, summary.get("files", {}) if summary else {})


def check_outputs(
    folder: Folder,
    overwrite: bool,
    report: bool,
    importance: bool = False,
    compare: Sequence[str] = (),
) -> None:
    """Refuse a job that would replace an output that the user has edited.

    The last three parameters are the job's flags, which say what it writes beside its tables.
    """
    optional = {IMPORTANCE: importance, COMPARISON: bool(compare)}
    optional[PREDICTIONS] = _begins_as_predictions(folder)

    def is_written(name: str) -> bool:
        return optional.get(name, report or name.endswith(".csv"))

    own = own_outputs(folder, overwrite)
    own.check(filter(is_written, sorted(own.hashes)))
    check_summary(folder, overwrite)


def _begins_as_predictions(folder: Folder) -> bool:
    """Users give their own files this name too. One with other columns is no edited output."""
    if not folder.is_file(PREDICTIONS):
        return False
    with folder.open(PREDICTIONS) as stream:
        return COLUMNS[1].encode() in stream.read(100)


def check_summary(folder: Folder, overwrite: bool) -> None:
    """Refuse to replace a `summary.json` that is not as crdask wrote it."""
    if not overwrite and folder.get(SUMMARY) and _unedited_summary(folder) is None:
        raise would_lose(f"{folder / SUMMARY} exists, and is not as crdask wrote it")


def _unedited_summary(folder: Folder) -> RunSummary | None:
    summary = read_summary(folder)
    return None if summary is None or is_edited(folder.get(SUMMARY) or b"{}") else summary


def check_other_folder(folder: Folder, overwrite: bool) -> None:
    """Refuse a `reduce --out` that holds a run, or other files and no reducer's outputs."""
    if STORE in folder.children():
        raise InputError(f"{folder} holds another run; give --out a new or empty folder")
    was_reduced_into = folder.is_file(JOURNAL) or read_summary(folder) or is_chosen(folder)
    if (others := folder.holds_others_files()) and not (was_reduced_into or overwrite):
        raise InputError(
            f"{folder} holds other files ({others[0]}); give --out a new or empty folder, or "
            "write among them with --overwrite"
        )


def up_to_date(own: OwnFiles, key: str) -> RunSummary | None:
    """Return the summary, if the outputs were reduced from these very blocks and are whole."""
    summary = _unedited_summary(own.folder)
    if summary is None or summary.get("key") != key:
        return None
    whole = all(own.has_hash(*each) for each in summary["files"].items())
    return summary if whole and is_chosen(own.folder) else None


def left_alone(folder: Folder, name: str) -> str:
    """Return the warning for a file of the user's that has an output's name."""
    return (
        f"{folder / name} was not written by crdask, so it was not replaced; move it and reduce "
        "again, or replace it with --overwrite."
    )


def write_outputs(own: OwnFiles, files: Mapping[str, bytes]) -> dict[str, str]:
    """Write the files whose place no file of the user's has taken, and return their hashes."""
    free = {}
    for name, content in files.items():
        if own.may_replace(name) or own.has_hash(name, content_hash(content)):
            free[name] = content
        else:
            log.warning(left_alone(own.folder, name))
    return own.write(free)
