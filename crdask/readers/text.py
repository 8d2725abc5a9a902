"""A text file's bytes as UTF-8."""

import chardet

from crdask.errors import InputError
from crdask.readers.files import File

# Left to choose among all code pages, a detector takes a table's one accent for Thai or Big5.
_LIKELY = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


def read_text(file: File, encoding: str | None) -> bytes:
    data = file.read()
    telling = 2**16 if data.isascii() else len(data)
    found = (
        encoding or chardet.detect(data, include_encodings=_LIKELY, max_bytes=telling)["encoding"]
    )
    if found is None:
        raise InputError(
            f"{file} is not text, and its name shows no other format that crdask reads; "
            "give it its format's suffix, or name its --encoding"
        )
    if found == "ascii" and not encoding:
        return data
    try:
        return data.decode(found).removeprefix("\ufeff").encode()
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{file} cannot be read as {found} text ({error}); name its --encoding"
        ) from error
