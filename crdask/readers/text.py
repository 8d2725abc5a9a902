"""A text file's bytes as UTF-8."""

import chardet

from crdask.errors import InputError
from crdask.readers.files import File

# Left to choose among all code pages, a detector takes a table's one accent for Thai or Big5.
_LIKELY = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def read_text(file: File, encoding: str | None) -> tuple[bytes, tuple[str, ...]]:
    """The text and, if it was not Unicode, a note of how it was read."""
    data = file.read()
    span = 2**16 if data.isascii() else len(data)
    code = encoding or chardet.detect(data, include_encodings=_LIKELY, max_bytes=span)["encoding"]
    try:
        text = data if code == "ascii" else data.decode(code or "").removeprefix("\ufeff").encode()
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{file} is not text in {code or 'a usual encoding'}, and its name shows no other "
            "format; give it its format's suffix, or name its --encoding"
        ) from error
    note = f"{file}: not Unicode, so read as Windows-1252; name any other with --encoding."
    return text, (note,) if not encoding and "1252" in str(code) else ()
