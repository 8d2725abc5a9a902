"""Folders of images, one subfolder per class, and single images."""

from collections import Counter
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

import numpy as np
from natsort import natsorted, ns

from crdask.arrays import Texts
from crdask.errors import InputError, unknown
from crdask.readers.files import File, is_hidden
from crdask.readers.formats import IMAGE_SUFFIXES, image_format
from crdask.readers.images.stacks import stacked
from crdask.readers.labels import as_labels, as_text
from crdask.readers.names import counted, listing, part_named
from crdask.readers.request import Part, Parts, Request
from crdask.readers.samples import Samples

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
    parts: Parts = {}
    for part in _wanted(folder, own, request):
        below = [path.partition("/")[2] for path in paths if path.startswith(f"{own[part]}/")]
        asked = request.for_part(part, parts["train"].layout if "train" in parts else None)
        is_labelled = _labelled_elsewhere(asked) or any("/" in path for path in below)
        if part != request.part and not is_labelled:
            continue
        took = () if part == "train" else (f"{folder}: took its {own[part]} folder.",)
        parts[part] = _samples(folder / own[part], below, asked, notes + took)
    return parts


def read_single(file: File, request: Request) -> Samples:
    if request.labelled:
        raise InputError(
            f"{file} is one image; give a folder with a subfolder for each class or, "
            f"if it is a scene, its map with {request.flag('label_file')}"
        )
    return replace(_samples(file.parent, [file.base], request, ()), source=file.name)


def _wanted(folder: File, own: dict[Part, str], request: Request) -> list[Part]:
    if request.part not in own:
        raise InputError(
            f"{folder} has no {request.part} folder, only {listing(sorted(own.values()))}; "
            "give the folder that holds the classes"
        )
    others = own.keys() - request.elsewhere - {"train"} if request.part == "train" else set()
    return [request.part, *sorted(others)]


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
    found = {p for p in others if _is_image(folder / p)}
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


def _is_image(file: File) -> bool:
    return not file.packing and file.is_file() and bool(image_format(file.head(256)))


def _reason_to_skip(path: str, exclude: tuple[str, ...]) -> str | None:
    if is_hidden(path):
        return "hidden file"
    steps = path.split("/")
    spellings = {*steps, *("/".join(steps[: depth + 1]) for depth in range(len(steps)))}
    excluded = any(fnmatchcase(name, glob.rstrip("/")) for glob in exclude for name in spellings)
    return "excluded file" if excluded else None


def _samples(folder: File, paths: list[str], request: Request, notes: tuple[str, ...]) -> Samples:
    ids = np.array(paths, dtype=np.str_)
    by_folder = request.labelled and not _labelled_elsewhere(request)
    labels = _labels(folder, ids, request) if by_folder else None
    groups = _groups(paths, request) if request.labelled else None
    images = stacked(folder.name, [folder / path for path in paths], request)
    return replace(images, labels=labels, ids=ids, groups=groups, notes=notes + images.notes)


def _labelled_elsewhere(request: Request) -> bool:
    return bool(request.label_file or request.options.label_pattern)


def _labels(folder: File, paths: Texts, request: Request) -> Texts:
    if loose := [path for path in paths if "/" not in path]:
        raise InputError(
            f"{folder / loose[0]} is not in a class's subfolder; move or --exclude it, "
            f"list each file's label in {request.flag('label_file')}, or give --label-pattern"
        )
    return as_labels(np.array([path.partition("/")[0] for path in paths]), folder.name)


def _groups(paths: list[str], request: Request) -> Texts | None:
    options = request.options
    if not (options.group or options.group_pattern):
        return None
    source = options.group or "name"
    if source not in ("name", "folder", "path"):
        raise unknown("--group for images", source, ("name", "folder", "path"))
    step = {"name": slice(-1, None), "folder": slice(-2, -1), "path": slice(None)}[source]
    return as_text(np.array(["/".join(path.split("/")[step]) for path in paths]))
