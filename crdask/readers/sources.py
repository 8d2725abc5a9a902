"""From a path, a URL or arrays in memory to the parts that they hold."""

import os
from dataclasses import replace
from functools import partial
from typing import Any

from crdask.readers.arrayfiles.containers import read_variables
from crdask.readers.contents import array_variables, tables
from crdask.readers.files import File
from crdask.readers.formats import format_of
from crdask.readers.label_files import label_variables, read_labels
from crdask.readers.memory import read_memory
from crdask.readers.request import Parts, Request
from crdask.readers.samples import Samples


def read_source(source: Any, request: Request) -> Parts:
    """The part asked for, if the source has it, and perhaps others."""
    if not isinstance(source, str | os.PathLike):
        return read_memory(source, request)
    file = File.at(os.fspath(source), request.options.size_limit)
    kind = format_of(file)
    if kind == "folder" or (kind == "image" and not _is_scene(file, request)):
        return _read_images(file, kind, request)
    if (variables := array_variables(file, kind)) is not None:
        return read_variables(file, variables, request, partial(label_variables, kind, variables))
    if kind == "libsvm":
        from crdask.readers.libsvm import read_libsvm

        return {request.part: _with_label_file(read_libsvm(file, request), request)}
    return _read_tables(file, kind, request)


def _is_scene(image: File, request: Request) -> bool:
    """Whether one image's pixels are the samples, or it is itself one."""
    layout = request.layout
    if request.labelled or layout is None or layout.image_shape:
        return bool(request.label_file)
    # A model saved before scenes were recorded knows only its number of bands.
    return bool(layout.scene) or any(
        cube.shape[2] == layout.n_features for cube in array_variables(image, "image") or ()
    )


def _read_images(file: File, kind: str, request: Request) -> Parts:
    from crdask.readers.images.folders import read_folder, read_single

    if kind == "image":
        return {request.part: read_single(file, request)}
    return {
        part: _with_label_file(samples, request.for_part(part, None))
        for part, samples in read_folder(file, request).items()
    }


def _read_tables(file: File, kind: str, request: Request) -> Parts:
    from crdask.readers.tables.reading import read_table

    found = tables(file, kind, request)
    parts: Parts = {}
    for part in [request.part, *sorted(found.keys() - request.elsewhere - {request.part})]:
        asked = request.for_part(part, parts["train"].layout if parts else None)
        outside = partial(read_labels, asked) if asked.label_file else None
        parts |= read_table(found[part], asked, outside)
    return parts


def _with_label_file(samples: Samples, request: Request) -> Samples:
    if not request.label_file:
        return samples
    return replace(samples, labels=read_labels(request, samples.rows.shape[0], samples.ids))
