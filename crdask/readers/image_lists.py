"""Tables that list images by their paths, with the labels beside them."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np

from crdask.arrays import Texts
from crdask.data.class_index import ClassIndex
from crdask.errors import InputError
from crdask.files.paths import is_url
from crdask.files.shell import quoted
from crdask.phrases import listing
from crdask.readers import names
from crdask.readers.annotations import LabelFile
from crdask.readers.contents import read_labels
from crdask.readers.files import File
from crdask.readers.formats import IMAGE_SUFFIXES
from crdask.readers.labels import folders_and_names
from crdask.readers.options import Request
from crdask.readers.samples import FileSamples, Origin, Parts
from crdask.readers.tables.label_columns import named_as_label
from crdask.readers.tables.label_files import (
    check_one_label_each,
    class_columns,
    labels_among,
    without_gaps,
)
from crdask.readers.tables.leaks import id_columns
from crdask.readers.tables.reading import find_part_column, in_parts
from crdask.readers.tables.table import Column, Table

MANY_MEASUREMENTS = 8  # a table with so many was made to be learned from
_OF_THE_FILE = re.compile(
    r"((image|img|file|orig(inal)?|roi|b?box) )?([wh]|width|height|size|bytes|channels|depth|dpi"
    r"|rows|col(umn)?s|[xy]( \d| ?m(in|ax))?|left|top|right|bottom|aspect( ratio)?)( px)?"
)


@dataclass(frozen=True)
class ImageList:
    """A table, its column of paths, and the folder from which those start."""

    table: Table
    paths: Column
    folder: File

    @classmethod
    def of(
        cls, table: Table, request: Request, read_with_header: Callable[[], Table]
    ) -> "ImageList | None":
        """Return the list that a table is, or None if the table's own columns are the features.

        Parameters
        ----------
        table
            Any table that was given as samples.
        request
            The flags and, for a later table, the training schema.
        read_with_header
            A function that reads the table again, with its first row as the header.
        """
        options, schema = request.options, request.schema
        if schema and (schema.columns or not schema.image_shape):
            return None
        candidates = [column for column in table.columns if _holds_paths(column)]
        if not candidates:
            return None
        # Nothing else shows that a row of words above other words is a header.
        if not table.has_header and not _is_image(candidates[0].text[0]) and options.header != "no":
            return cls.of(read_with_header(), request, read_with_header)
        named = table.select_one(request.features, "--features")
        if named and named in candidates:
            return cls(table, named, _require_folder(table, named))
        flagged = table.select_any([*options.ignore, *options.keep, None if schema else options.id])
        candidates = [column for column in candidates if column not in flagged]
        if not candidates or not (schema or _means_the_images(table, candidates[0], request)):
            return None
        if len(candidates) > 1:
            listed = listing(repr(column.name) for column in candidates)
            raise InputError(
                f"{table.file} lists images in {listed}. Choose one of these columns with "
                "--features"
            )
        return cls(table, candidates[0], _require_folder(table, candidates[0]))

    def read(self, request: Request) -> Parts:
        """Return the images as the part in `request`, or as the parts that a column names."""
        from crdask.readers.images.stacks import stacked

        table = self.table
        ids = self.paths.text
        options = request.options
        if "" in ids:
            cell = table.describe_cell(int(np.argmax(ids == "")), self.paths)
            raise InputError(f"{cell} is empty; fill it in or remove the row")
        labels = self._labels(request)
        kept = np.flatnonzero([not _is_excluded(path, options.exclude) for path in ids.tolist()])
        if not len(kept):
            raise InputError(f"{table.file}: --exclude leaves out all of its images; correct it")
        files = [_file_at(self.folder, path) for path in ids[kept].tolist()]
        samples = replace(
            stacked(table.file.name, files, request),
            ids=ids[kept],
            labels=None if labels is None else labels[kept],
            origin=Origin(kept, len(ids)),
        ).noting(*table.notes, f"{table.file}: read the images that {self.paths.name!r} lists.")
        if request.needs_subjects:
            samples = self._with_other_columns(samples, request)
        return in_parts(samples, find_part_column(table.columns), request)

    def _labels(self, request: Request) -> Texts | None:
        """Return each row's label, or None if the labels are in the paths or are not known."""
        table = self.table
        ids = self.paths.text
        if request.label_file:
            return read_labels(request, len(ids), ids)
        others = _unexplained(table, request)
        if not request.labelled:
            return _true_labels(table, others, request) if request.classes else None
        if request.options.label_pattern and not request.label:
            return None
        if not (others or request.label):
            raise InputError(
                f"{table.file} lists images, but no labels; add a column of them, give "
                f"{request.flag('label_file')}, or pick them out of the paths with --label-pattern"
            )
        labels = labels_among(table, others, request)
        check_one_label_each(table, self.paths, labels)
        return without_gaps(labels, table, ids, request)

    def _with_other_columns(self, samples: FileSamples, request: Request) -> FileSamples:
        """Add the table's columns, as a label file's are, and the subjects that --group names."""
        assert samples.ids is not None
        table = self.table
        group = request.options.group
        if request.part == "train":
            for name in request.options.ignore:
                table.select(name, "--ignore", strict=True)
        if group == "folder" and not table.find(group):
            samples = replace(samples, subjects=folders_and_names(samples.ids)[0])
        elif group:
            table.select_one(group, "--group", strict=request.part == "train")
        described = [column for column in table.columns if not _describes_the_file(column)]
        label_file = LabelFile(table.file, replace(table, columns=described))
        sample_request = label_file.hidden_from(request, lambda name: False)
        return label_file.added_to(samples, request, sample_request)


def _is_image(path: str) -> bool:
    return path.lower().endswith(tuple(IMAGE_SUFFIXES.split()))


def _holds_paths(column: Column) -> bool:
    """Return whether nearly all of a column's first cells end as an image's name does."""
    if column.parsed:
        return False
    cells = [str(cell).strip() for cell in column.cells[:50].to_pylist() if cell]
    return sum(map(_is_image, cells)) >= max(0.9 * (len(cells) - 1), 1)


def _describes_the_file(column: Column) -> bool:
    """Return whether a column gives an image's size or a box in it."""
    is_called_so = _OF_THE_FILE.fullmatch(" ".join(names.words(column.name)))
    return bool(column.is_numeric and is_called_so) and column.name.lower() != "y"


def _unexplained(table: Table, request: Request) -> list[Column]:
    """Return the columns that may be labels or features: not paths, sizes, IDs or parts."""
    options = request.options
    explained = table.select_any([*options.ignore, options.id, options.group])
    explained |= set(id_columns(table.columns))
    if part_column := find_part_column(table.columns):
        explained.add(part_column)
    explained -= set(named_as_label(table.columns))
    columns = [column for column in table.columns if column not in explained]
    return [
        column for column in columns if not (_holds_paths(column) or _describes_the_file(column))
    ]


def _means_the_images(table: Table, paths: Column, request: Request) -> bool:
    """Return whether a training table has nothing of its own to learn from, or stop in doubt."""
    others = _unexplained(table, request)
    labels = table.select(request.label) if request.label else []
    if not (labels or request.label_file or request.options.label_pattern):
        labels = named_as_label(others) or class_columns(others)
        if not labels and len(others) == 1:
            labels = others
    others = [column for column in others if column not in labels]
    numbers = [column for column in others if column.parsed]
    if sum(len(column.counts) > 3 for column in numbers) >= MANY_MEASUREMENTS:
        return False
    if _folder(table, paths) is None:
        return not others
    if numbers:
        name = quoted(paths.name)
        raise InputError(
            f"{table.file} lists images in {paths.name!r}, and also has numbers in "
            f"{listing(repr(column.name) for column in numbers)}. To learn from the images, "
            f"with this table as their --label-file, give --features {name}. To learn from the "
            f"table's own columns, give --id {name}"
        )
    return True


def _file_at(folder: File, path: str) -> File:
    return File.at(path, folder.limit) if is_url(path) else folder / path.replace("\\", "/")


def _folder(table: Table, paths: Column) -> File | None:
    """Return the table's folder if the images are there, or else the one nearby that has them."""
    home = table.file.parent
    tried = [
        path for path in paths.text[:5].tolist() if path and (is_url(path) or "://" not in path)
    ]

    def has_images(folder: File) -> bool:
        return any(_file_at(folder, path).is_file() for path in tried)

    nearby = [home / table.file.base.partition(".")[0], home / "images", home.parent]
    if not table.file.remote:
        nearby.append(File.at(".", home.limit))
    if has_images(home):
        return home
    by_path = {folder.path: folder for folder in nearby if has_images(folder)}
    return by_path.popitem()[1] if len(by_path) == 1 else None


def _require_folder(table: Table, paths: Column) -> File:
    if (folder := _folder(table, paths)) is None:
        raise InputError(
            f"{table.file} lists images in {paths.name!r}, but {str(paths.text[0])!r} is not "
            "beside it. To learn from the images, give their folder as the data, with this table "
            "as the --label-file. To learn from the table's own columns, give --id "
            f"{quoted(paths.name)}"
        )
    return folder


def _is_excluded(path: str, globs: tuple[str, ...]) -> bool:
    """Return whether a glob matches the whole path, or any step of it."""
    spellings = [path, *re.split(r"[/\\]", path)]
    return any(fnmatchcase(name, glob.rstrip("/")) for glob in globs for name in spellings)


def _true_labels(table: Table, columns: list[Column], request: Request) -> Texts | None:
    """Return the labels of samples that need none, if a flag, a name or the classes show them."""
    if request.label:
        return labels_among(table, columns, request)
    with suppress(InputError):
        labels = labels_among(table, columns, request) if columns else np.array([""])
        is_class = ClassIndex(request.classes).recognizes(labels)
        if is_class.any() and (named_as_label(columns) or is_class.mean() > 0.5):
            return labels
    return None
