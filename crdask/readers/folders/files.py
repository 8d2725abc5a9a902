"""The choice of a folder's sample files: its images, or else its spectra."""

import re
from collections import Counter
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from natsort import natsorted, ns

from crdask.errors import InputError
from crdask.files.shell import quoted
from crdask.phrases import counted
from crdask.readers.files import File, is_hidden
from crdask.readers.formats import IMAGE_SUFFIXES, format_of, image_format
from crdask.readers.options import PATH_FIELDS, Request
from crdask.readers.samples import FileSamples

# A function that takes a folder and files in it, and reads one sample from each file.
StackReader = Callable[[File, list[File], Request], FileSamples]

_UNSUPPORTED_SUFFIXES = (".heic", ".heif", ".avif", ".jxl", ".jp2", ".dcm")
_SPECTRUM_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".asc", ".dpt", ".prn", ".xy")
_DOCUMENT = re.compile(r"(?i)(^|/)(read_?me|licen[cs]e|citation)[^/]*$")


def sample_files(folder: File, request: Request) -> tuple[list[str], StackReader, tuple[str, ...]]:
    """Find the files in `folder` that are samples of the kind that `request` wants.

    Returns
    -------
    paths
        Their relative paths, in natural order.
    stack
        The function that reads them.
    notes
        A note on the files that were skipped, if any were.
    """
    exclude = request.options.exclude
    schema = request.schema
    reasons = {path: _reason_to_skip(path, exclude) for path in sorted(folder.contents())}
    paths = [path for path, reason in reasons.items() if not reason]
    images = [] if schema and schema.spectrum_files else _image_paths(folder, paths)
    spectra = (
        [] if schema and schema.image_shape else _spectrum_paths(folder, paths, images, request)
    )
    chosen = set(images or spectra)
    other_reason = "non-image file" if images or not spectra else "other file"
    counts = Counter(
        reason or other_reason for path, reason in reasons.items() if path not in chosen
    )
    skipped = ", ".join(counted(count, reason) for reason, count in sorted(counts.items()))
    if not chosen:
        kinds = "images or spectra"
        if schema and (schema.image_shape or schema.spectrum_files):
            kinds = "images" if schema.image_shape else "spectra"
        only = f" (only {skipped})" if skipped else ""
        raise InputError(
            f"{folder} holds no {kinds}{only}; "
            f"give a folder with a subfolder of {kinds} for each class, or a data file"
        )
    ordered = natsorted(sorted(chosen), key=lambda path: path.split("/"), alg=ns.IGNORECASE)
    notes = (f"{folder}: skipped {skipped}.",) if skipped else ()
    return ordered, stack_images if images else stack_spectra, notes


def stack_images(folder: File, files: list[File], request: Request) -> FileSamples:
    """Read one sample from each image file.

    Parameters
    ----------
    folder
        The folder, which messages name.
    files
        The images in it.
    request
        The part that is wanted.

    Returns
    -------
    FileSamples
        A row for each file, without labels.
    """
    from crdask.readers.images.stacks import stacked

    return stacked(folder.name, files, request)


def stack_spectra(folder: File, files: list[File], request: Request) -> FileSamples:
    """Read one sample from each file of a spectrum. See `stack_images`."""
    from crdask.readers.spectra.stacks import stacked_spectra

    return stacked_spectra(folder, files, request)


def matches_any(path: str, globs: tuple[str, ...]) -> bool:
    """Return whether any of the `globs` matches a relative `path`, its name or a folder in it."""
    steps = path.split("/")
    spellings = {*steps, *("/".join(steps[: depth + 1]) for depth in range(len(steps)))}
    return any(fnmatchcase(name, glob.rstrip("/")) for glob in globs for name in spellings)


def _reason_to_skip(path: str, exclude: tuple[str, ...]) -> str | None:
    """Return why a file is skipped, as a noun for the note, or None if it is not."""
    if is_hidden(path):
        return "hidden file"
    return "excluded file" if matches_any(path, exclude) else None


def _suffix(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


def _image_paths(folder: File, paths: list[str]) -> list[str]:
    """Return the files that are named as images, and any others that are clearly meant as such."""
    if unsupported := [path for path in paths if _suffix(path) in _UNSUPPORTED_SUFFIXES]:
        raise InputError(
            f"{folder / unsupported[0]}: {_suffix(unsupported[0])} images are not read; "
            "convert them to PNG or JPEG, or --exclude them"
        )
    by_suffix = [path for path in paths if _suffix(path) in IMAGE_SUFFIXES.split()]
    files = {path: folder / path for path in set(paths) - set(by_suffix)}
    by_content = [
        path
        for path, file in files.items()
        if not file.packing and file.is_file() and image_format(file.head(256))
    ]
    # Among images named as such, `1.pgm.bad` and `1.jpg.orig` have been set aside.
    if len(by_content) <= len(by_suffix):
        by_content = [path for path in by_content if not _suffix(path)]
    return sorted(by_suffix + by_content)


def _spectrum_paths(
    folder: File, paths: list[str], images: list[str], request: Request
) -> list[str]:
    """Return the files of spectra, or none if the samples are the `images`.

    Images often have a text file or two beside them, and spectra a few plots.
    """
    from crdask.readers.spectra.files import NoSpectrumError, read_cells

    label_paths = [getattr(request.options, field) for field in PATH_FIELDS]
    label_files = {File.at(path).path for path in label_paths if path}
    rest = sorted(set(paths) - set(images))
    rest = [p for p in rest if not _DOCUMENT.search(p) and (folder / p).path not in label_files]
    if len(rest) <= 2 * len(images):
        return []
    suffixes = {path: (folder / path).suffix for path in rest if _suffix(path) != ".zip"}
    spectra = [path for path, suffix in suffixes.items() if suffix in _SPECTRUM_SUFFIXES]
    if 2 * len(spectra) < len(suffixes):  # an instrument may have a suffix of its own
        commonest = Counter(suffixes.values()).most_common(1)[0][0]
        spectra = [path for path, suffix in suffixes.items() if suffix == commonest]
    if not spectra or 2 * len(spectra) < len(suffixes):
        return []
    example = folder / spectra[len(spectra) // 2]
    try:
        if format_of(example) != "text":
            return []
        read_cells(example, request)
    except InputError as error:
        if images or (isinstance(error, NoSpectrumError) and len(spectra) <= 3):
            return []
        raise
    if images:
        raise InputError(
            f"{folder} holds {counted(len(images), 'image')}, such as {images[0]}, and "
            f"{len(spectra):,} files like spectra, such as {example.base}; leave out one kind, as "
            f"with --exclude {quoted('*' + PurePosixPath(images[0]).suffix)}"
        )
    return spectra
