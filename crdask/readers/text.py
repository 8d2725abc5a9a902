"""A text file's characters, in the encoding that the file proves or the model recorded."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from crdask.data.schema import Dialect
from crdask.errors import InputError
from crdask.readers.files import File
from crdask.readers.options import ReadOptions, Request
from crdask.readers.samples import FileSamples

# Left to choose among all code pages, a detector takes a table's one accent for Thai or Big5.
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_WESTERN = "cp1252"
_SAMPLED_BYTES = 2**16


class Text(NamedTuple):
    """A file's text in UTF-8. `code_page` is that of the file, or None if it was Unicode."""

    utf8: bytes
    code_page: str | None
    notes: tuple[str, ...] = ()


def read_text(file: File, request: Request) -> Text:
    """Read `file` as Unicode if it is, and otherwise in the code page that `request` gives.

    That is the flag's or training's. With neither, it is Windows-1252, and a note says so.
    """
    data = file.read()
    named = request.options.encoding or request.dialect.encoding
    detected = _detect_encoding(data)
    if detected == "ascii" and not (named and b"\x1b" in data):  # ISO 2022 hides in ASCII
        return Text(data, None)
    if detected in _UNICODE and not (named and _suits_better(data, named, detected, request)):
        return Text(_in_utf8(file, data, detected), None)
    if named:
        return Text(_in_utf8(file, data, named), _code_page(named))
    text = _in_utf8(file, data, detected)
    _check_may_be_western(file, request)
    note = (
        f"{file}: the text is not Unicode, so it was read as Windows-1252. If that is wrong, give "
        "--encoding."
    )
    return Text(text, _WESTERN, (note,))


def _detect_encoding(data: bytes) -> str | None:
    """Return the name in lower case of ASCII, a Unicode encoding or Windows-1252, or None."""
    import chardet

    max_bytes = _SAMPLED_BYTES if data.isascii() else len(data)
    likely = ("ascii", *_UNICODE, _WESTERN)
    encoding = chardet.detect(data, include_encodings=likely, max_bytes=max_bytes)["encoding"]
    return encoding and encoding.lower()


def recording_encoding(training: FileSamples, options: ReadOptions) -> FileSamples:
    """Return `training` with the --encoding of `options` in its schema.

    It is recorded even if only a label file or a test file needed it.
    """
    if (code_page := _code_page(options.encoding)) is None:
        return training
    dialect = replace(training.schema.dialect or Dialect(), encoding=code_page)
    return replace(training, schema=replace(training.schema, dialect=dialect))


def _code_page(encoding: str | None) -> str | None:
    """Return a value of --encoding, unless it is Unicode, which needs no record."""
    return None if encoding is None or encoding.lower().startswith("utf") else encoding


def _in_utf8(file: File, data: bytes, encoding: str | None) -> bytes:
    try:
        return data.decode(encoding or "").removeprefix("\ufeff").encode()
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{file} is not text in {encoding or 'a usual encoding'}. If it is text, name its "
            "encoding with --encoding. If it has another format, add that format's suffix, such "
            "as .npy, to its name"
        ) from error


def _trained_words(request: Request) -> set[str]:
    """Return the model's column names, categories and classes that are not ASCII."""
    columns = request.schema.columns if request.schema else ()
    words = {word for column in columns for word in (column.name, *column.values)}
    return {word for word in words.union(request.classes) if not word.isascii()}


def _suits_better(data: bytes, code_page: str, unicode: str, request: Request) -> bool:
    """Return whether the code page gives more of the model's words than Unicode does.

    A few letters in a code page can be valid UTF-8 by chance, as `Ні` is in Windows-1251.
    """
    trained = set(re.findall(r"\w+", " ".join(_trained_words(request))))
    counts = {code_page: 0, unicode: 0}
    for encoding in counts:
        with suppress(LookupError):
            text = data[:_SAMPLED_BYTES].decode(encoding, errors="replace")
            counts[encoding] = len(trained.intersection(re.findall(r"\w+", text)))
    return counts[code_page] > counts[unicode]


def _check_may_be_western(file: File, request: Request) -> None:
    """Refuse to guess Windows-1252 for a model whose words cannot be written in it."""
    if not (request.schema and request.schema.revision):  # a model from 0.2.0 reads as it did
        return
    inputs = {word for spec in request.schema.inputs for word in (spec.name, *spec.values)}
    for word in sorted(inputs):
        if word.encode(_WESTERN, errors="replace").decode(_WESTERN) != word:
            raise InputError(
                f"{file} is not Unicode, and Windows-1252 cannot spell the training table's "
                f"{word!r}. Name the file's encoding with --encoding, or save it as UTF-8"
            )
