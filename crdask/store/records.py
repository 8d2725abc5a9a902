"""Small JSON records, each kept with its hash as the attributes of a Zarr group."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from crdask.files import Folder
from crdask.store.chunks import METADATA, group_metadata, read_metadata


class Stored(BaseModel):
    """A part of a record."""

    model_config = ConfigDict(
        frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True
    )


def stored_as(name: str, **options: Any) -> Any:
    """Declare a field whose name in the stored JSON is `name`. `options` are those of `Field`."""
    return Field(validation_alias=name, serialization_alias=name, **options)


def digest(value: Any, length: int = 16) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def in_use(options: dict[str, object]) -> dict[str, object]:
    """Without the options that are off, so that a new option changes no stored key."""
    return {key: value for key, value in options.items() if value}


def sealed(record: dict[str, Any]) -> bytes:
    return group_metadata({**record, "sha256": digest(record)})


def write_record(folder: Folder, path: str, record: dict[str, Any]) -> None:
    key, content = f"{path}/{METADATA}".lstrip("/"), sealed(record)
    if folder.get(key) != content:
        folder.put(key, content)


def read_record(folder: Folder, path: str) -> dict[str, Any] | None:
    """The record, or None if it is missing or damaged."""
    record = (read_metadata(folder, path) or {}).get("attributes")
    if not isinstance(record, dict) or record.pop("sha256", None) != digest(record):
        return None
    return record
