"""A sweep's options from a TOML file and flags."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from crdask.config.options import DATA_FIELDS, Job
from crdask.errors import InputError
from crdask.validation import validated


def load_job(path: str | os.PathLike[str] | None, flags: Mapping[str, Any]) -> Job:
    """Return the job in the TOML file at `path`, if any, with `flags` in the place of its keys.

    Raises
    ------
    InputError
        If the file cannot be read, or an option is unknown or invalid.
    """
    if path is None:
        return validated(Job, dict(flags))
    try:
        keys = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the job file {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path} is not a job file in TOML and UTF-8: {error}") from None
    if not keys:
        raise InputError(f"the job file {path} is empty")
    options = {key.replace("-", "_"): value for key, value in keys.items()}
    if len(options) < len(keys):
        raise InputError(f"{path} gives one key twice, once with dashes and once with underscores")
    job_data_dir = _resolve(str(Path(path).parent), str(options.get("data_dir", "")))
    data_dir = os.fspath(flags.get("data_dir") or job_data_dir)
    for key in DATA_FIELDS:
        if isinstance(options.get(key), str):
            options[key] = _resolve(data_dir, options[key])
    return validated(Job, {**options, **flags, "data_dir": data_dir}, f"{path}: ", "key")


def _resolve(folder: str, path: str) -> str:
    """Return `path` as seen from `folder`. Either may be a URL."""
    if "://" in path or Path(path).expanduser().is_absolute():
        return path
    return f"{folder.rstrip('/')}/{path}" if "://" in folder else str(Path(folder, path))
