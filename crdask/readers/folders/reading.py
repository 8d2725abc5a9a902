"""Folders with a file for each sample, an image or a spectrum, and a subfolder for each class."""

from dataclasses import replace

import numpy as np

from crdask.arrays import Texts
from crdask.data.class_index import ClassIndex
from crdask.errors import InputError, unknown
from crdask.readers.contents import read_labels
from crdask.readers.files import File
from crdask.readers.folders.files import StackReader, sample_files, stack_images, stack_spectra
from crdask.readers.folders.parts import FileTree, find_parts, unwrapped
from crdask.readers.labels import as_labels, as_text
from crdask.readers.names import listing
from crdask.readers.options import Request
from crdask.readers.samples import FileSamples, Parts


def read_folder(folder: File, request: Request) -> Parts:
    """Read a folder's samples. One that holds `train`, `test` and the like gives those parts."""
    paths, stack, notes = sample_files(folder, request)
    own, to_label = find_parts(whole := FileTree(folder, paths))
    if not own:
        return {request.part: _samples(whole, stack, request, notes)}
    if request.part not in own:
        found = listing(sorted(tree.folder.base for tree in own.values()))
        raise InputError(
            f"{folder} has no {request.part} folder, only {found}; "
            "give the folder that holds the classes"
        )

    def read(asked: Request) -> FileSamples:
        tree = own[asked.part]
        took = () if asked.part == "train" else (f"{folder}: took its {tree.folder.base} folder.",)
        return _samples(tree, stack, asked, notes + took)

    parts = {request.part: read(request)}
    for other in request.other_parts(parts[request.part].schema):
        if other.part not in own:
            continue
        if _labelled_elsewhere(other) or unwrapped(own[other.part], other).has_subfolders:
            parts[other.part] = read(other)
        else:
            to_label.append(own[other.part])
    skipped = (f"Skipped {tree.folder}, which has no labels." for tree in to_label)
    return parts | {request.part: parts[request.part].noting(*skipped)}


def read_single(file: File, request: Request) -> Parts:
    """Read one image to label."""
    if request.labelled:
        raise InputError(
            f"{file} is one image; give a folder with a subfolder for each class or, "
            f"if it is a scene, its map with {request.flag('label_file')}"
        )
    return _single(file, stack_images, request)


def read_single_spectrum(file: File, request: Request) -> Parts:
    """Read one spectrum, which needs no label or has it in its name or in a label file."""
    if request.labelled and not _labelled_elsewhere(request):
        raise InputError(
            f"{file} is one spectrum; put it in a subfolder that is named for its class, "
            "and give the folder above that"
        )
    return _single(file, stack_spectra, request)


def _single(file: File, stack: StackReader, request: Request) -> Parts:
    samples = _samples(FileTree(file.parent, [file.base]), stack, request, ())
    return {request.part: replace(samples, source=file.name)}


def _samples(
    tree: FileTree, stack: StackReader, request: Request, notes: tuple[str, ...]
) -> FileSamples:
    if not _labelled_elsewhere(request) and (request.labelled or request.classes):
        inner = unwrapped(tree, request)
        # Samples to label keep the names that their paths give them, unless that hides classes.
        tree = inner if request.labelled or set(inner.tops) & set(request.classes) else tree
    folder, paths, labels = tree.folder, tree.paths, None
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
    samples = stack(folder, [folder / path for path in paths], request)
    return replace(samples, labels=labels, ids=ids, subjects=groups, notes=notes + samples.notes)


def _true_labels(
    folder: File, paths: list[str], request: Request, notes: tuple[str, ...]
) -> tuple[Texts | None, tuple[str, ...]]:
    """Subfolders may be days or cameras, so they are labels only if one is a model's class."""
    tops = as_text(np.array([path.partition("/")[0] * ("/" in path) for path in paths]))
    if request.label == "folder" or ClassIndex(request.classes).recognizes(tops).any():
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
        raise unknown("--group for a folder", source, steps)
    return as_text(np.array(["/".join(path.split("/")[steps[source]]) for path in paths]))
