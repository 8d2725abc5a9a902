"""Taking locations apart and putting them together, on Windows as on other systems.

A **location** is an absolute local path or an s3:// URL. A **key** is a path inside a folder, and
has forward slashes on every system. A location shows by its form which rules it follows, so the
rules of Windows can be tested anywhere.
"""

import re
from pathlib import PurePath, PurePosixPath, PureWindowsPath

# The file managers of Windows leave these in folders that are merely looked at.
_WINDOWS_LITTER = ("desktop.ini", "thumbs.db")


def scheme_of(text: str) -> str:
    """Return the scheme if `text` is a URL, or "" for a path, even one typed as C://data."""
    match = re.match(r"([a-z][a-z0-9+.-]+)://", text, flags=re.IGNORECASE)
    return match[1].lower() if match else ""


def is_url(location: str) -> bool:
    """Return whether the location is on S3."""
    return location.startswith("s3://")


def path_type(location: str) -> type[PurePath]:
    """Return the kind of path that a location is: Windows's if it begins with a drive or share."""
    if not location.startswith("/") and PureWindowsPath(location).drive:
        return PureWindowsPath
    return PurePosixPath


def joined(path: str, key: str, kind: type[PurePath]) -> str:
    """Return the path of a file or folder inside a folder.

    Parameters
    ----------
    path
        The folder, as an s3:// URL or a local path.
    key
        The path inside the folder, with forward slashes.
    kind
        The class whose rules a local path follows; see `path_type`.
    """
    if is_url(path):  # pathlib would drop one of the scheme's slashes
        return f"{path.rstrip('/')}/{key}".rstrip("/")
    return str(kind(path, key))


def parent_of(path: str, kind: type[PurePath]) -> str:
    """Return the folder that holds `path`, which is a URL or a local path of this `kind`.

    A bucket, like a drive, is its own parent.
    """
    if is_url(path):
        bucket, *steps = path.removeprefix("s3://").rstrip("/").split("/")
        return "s3://" + "/".join([bucket, *steps[:-1]])
    return str(kind(path).parent)


def stays_inside(key: str) -> bool:
    """Return whether a key that was read from a file stays inside its folder on any system."""
    path = PureWindowsPath(key)  # which takes both kinds of slash for separators
    return not path.anchor and ".." not in path.parts


def is_hidden_name(name: str) -> bool:
    """Return whether a file or folder of this name is one that its user does not see."""
    return name.startswith(".") or name.lower() in _WINDOWS_LITTER
