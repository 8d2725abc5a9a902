"""Folders of images, one subfolder per class, and single images."""

from collections import Counter
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

import numpy as np
from natsort import natsorted, ns

from crdask.arrays import Texts
from crdask.errors import InputError, unknown
from crdask.readers.contents import read_labels
from crdask.readers.files import File, is_hidden
from crdask.readers.formats import IMAGE_SUFFIXES, image_format
from crdask.readers.images.stacks import stacked
from crdask.readers.labels import are_classes, as_labels, as_text
from crdask.readers.names import Part, counted, listing, part_named
from crdask.readers.options import Request
from crdask.readers.samples import Parts, Samples

_UNREAD_SUFFIXES = (".heic", ".heif", ".avif", ".jxl", ".jp2", ".dcm")


def read_folder(folder: File, request: Request) -> Parts:
    """A folder that holds only `train`, `test` and the like is read as those parts."""
    paths, notes = _select(folder, request.options.exclude)
    tops = {path.partition("/")[0] for path in paths}
    own = {part: top for top in tops if (part := part_named(top))}
    if {"train", "test"} <= own.keys() and (others := sorted(tops - set(own.values()))):
        raise InputError(
            f"{folder} holds {listing(others)} beside {own['train']} and {own['test']}; "
            f"--exclude that, or give {folder / own['train']} and {folder / own['test']} separately"
        )
    if len(own) < len(tops) or not all("/" in path for path in paths):
        return {request.part: _samples(folder, paths, request, notes)}
    if request.part not in own:
        raise InputError(
            f"{folder} has no {request.part} folder, only {listing(sorted(own.values()))}; "
            "give the folder that holds the classes"
        )

    def below(part: Part) -> list[str]:
        return [path.partition("/")[2] for path in paths if path.startswith(f"{own[part]}/")]

    def read(asked: Request) -> Samples:
        took = () if asked.part == "train" else (f"{folder}: took its {own[asked.part]} folder.",)
        return _samples(folder / own[asked.part], below(asked.part), asked, notes + took)

    parts = {request.part: read(request)}
    for other in request.other_parts(parts[request.part].layout):
        if other.part in own and (_labelled_elsewhere(other) or "/" in "".join(below(other.part))):
            parts[other.part] = read(other)
    return parts


def read_single(file: File, request: Request) -> Parts:
    if request.labelled:
        raise InputError(
            f"{file} is one image; give a folder with a subfolder for each class or, "
            f"if it is a scene, its map with {request.flag('label_file')}"
        )
    samples = _samples(file.parent, [file.base], request, ())
    return {request.part: replace(samples, source=file.name)}


def _select(folder: File, exclude: tuple[str, ...]) -> tuple[list[str], tuple[str, ...]]:
    """The images' relative paths in natural order, and a note of what was passed over."""
    reasons = {path: _reason_to_skip(path, exclude) for path in sorted(folder.contents())}
    suffixes = {p: PurePosixPath(p).suffix.lower() for p, reason in reasons.items() if not reason}
    if unread := [path for path, suffix in suffixes.items() if suffix in _UNREAD_SUFFIXES]:
        raise InputError(
            f"{folder / unread[0]}: {suffixes[unread[0]]} images are not read; "
            "convert them to PNG or JPEG, or --exclude them"
        )
    others = {path for path, suffix in suffixes.items() if suffix not in IMAGE_SUFFIXES.split()}
    files = {path: file for path in others if not (file := folder / path).packing}
    found = {p for p, file in files.items() if file.is_file() and image_format(file.head(256))}
    # Among images named as such, `1.pgm.bad` and `1.jpg.orig` have been set aside.
    if len(found) <= len(suffixes) - len(others):
        found = {path for path in found if not suffixes[path]}
    reasons |= dict.fromkeys(others - found, "non-image file")
    images = [path for path, reason in reasons.items() if not reason]
    counts = Counter(filter(None, reasons.values()))
    skipped = ", ".join(counted(count, reason) for reason, count in sorted(counts.items()))
    if not images:
        raise InputError(
            f"{folder} holds no images{f' (only {skipped})' if skipped else ''}; "
            "give a folder with a subfolder of images for each class, or a data file"
        )
    ordered = natsorted(images, key=lambda path: path.split("/"), alg=ns.IGNORECASE)
    return ordered, (f"{folder}: skipped {skipped}.",) if skipped else ()


def _reason_to_skip(path: str, exclude: tuple[str, ...]) -> str | None:
    if is_hidden(path):
        return "hidden file"
    steps = path.split("/")
    spellings = {*steps, *("/".join(steps[: depth + 1]) for depth in range(len(steps)))}
    excluded = any(fnmatchcase(name, glob.rstrip("/")) for glob in exclude for name in spellings)
    return "excluded file" if excluded else None


def _samples(folder: File, paths: list[str], request: Request, notes: tuple[str, ...]) -> Samples:
    labels = None
    if request.labelled and not _labelled_elsewhere(request):
        if loose := [path for path in paths if "/" not in path]:
            raise InputError(
                f"{folder / loose[0]} is not in a class's subfolder; move or --exclude it, "
                f"list each file's label in {request.flag('label_file')}, or give --label-pattern"
            )
        labels = as_labels(np.array([path.partition("/")[0] for path in paths]), folder.name)
    elif request.classes:
        labels, notes = _true_labels(folder, paths, request, notes)
    ids, groups = np.array(paths), _groups(paths, request) if request.labelled else None
    if request.label_file:
        labels = read_labels(request, len(ids), ids)
    images = stacked(folder.name, [folder / path for path in paths], request)
    return replace(images, labels=labels, ids=ids, groups=groups, notes=notes + images.notes)


def _true_labels(
    folder: File, paths: list[str], request: Request, notes: tuple[str, ...]
) -> tuple[Texts | None, tuple[str, ...]]:
    """Subfolders may be days or cameras, so they are labels only if one is a model's class."""
    tops = as_text(np.array([path.partition("/")[0] * ("/" in path) for path in paths]))
    if request.label == "folder" or are_classes(request.classes, tops).any():
        return tops, (*notes, f"{folder}: the true labels are its subfolders' names.")
    note = (
        f"{folder}: no subfolder is a class of the model; if they are labels, give --label folder."
    )
    return None, (*notes, note) if (tops != "").any() else notes


def _labelled_elsewhere(request: Request) -> bool:
    return bool(request.label_file or request.options.label_pattern)


def _groups(paths: list[str], request: Request) -> Texts | None:
    options = request.options
    if not (options.group or options.group_pattern):
        return None
    steps = {"name": slice(-1, None), "folder": slice(-2, -1), "path": slice(None)}
    if (source := options.group or "name") not in steps:
        raise unknown("--group for images", source, steps)
    return as_text(np.array(["/".join(path.split("/")[steps[source]]) for path in paths]))
