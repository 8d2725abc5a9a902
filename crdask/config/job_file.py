"""A sweep's options from a TOML file and flags."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from crdask.config.options import DATA_FIELDS, Job
from crdask.errors import InputError
from crdask.methods.spelling import validated


def load_job(path: str | os.PathLike[str] | None, flags: Mapping[str, Any]) -> Job:
    """The job in a TOML file, if there is one, with `flags` taking the place of its keys."""
    if path is None:
        return validated(Job, dict(flags), "")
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
    own_dir = _under(str(Path(path).parent), str(options.get("data_dir", "")))
    data_dir = os.fspath(flags.get("data_dir") or own_dir)
    for key in DATA_FIELDS:
        if isinstance(options.get(key), str):
            options[key] = _under(data_dir, options[key])
    return validated(Job, {**options, **flags, "data_dir": data_dir}, f"{path}: ", "key")


def _under(folder: str, path: str) -> str:
    if "://" in path or Path(path).expanduser().is_absolute():
        return path
    return f"{folder.rstrip('/')}/{path}" if "://" in folder else str(Path(folder, path))
