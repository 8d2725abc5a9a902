"""Small JSON records, each kept with its own hash as the attributes of a Zarr group."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from crdask.files import Folder
from crdask.store.chunks import group_metadata, metadata_key, put_if_changed, read_metadata

SEAL = "sha256"  # the field in which a record keeps the hash of its other fields


class Stored(BaseModel):
    """The base of every record, and of every part of one."""

    model_config = ConfigDict(
        frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True
    )


def stored_as(name: str, **options: Any) -> Any:
    """Declare a field whose name in the stored JSON is `name`. `options` are those of `Field`."""
    return Field(validation_alias=name, serialization_alias=name, **options)


def digest(value: Any) -> str:
    """Return the first 16 digits of the SHA-256 of `value` as JSON with sorted keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def in_use(options: dict[str, object]) -> dict[str, object]:
    """Return the `options` that are not off, so that a new option changes no stored key."""
    return {key: value for key, value in options.items() if value}


def sealed(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return `record` with its own hash as one more field."""
    return {**record, SEAL: digest(record)}


def matches_seal(record: Mapping[str, Any]) -> bool:
    """Return whether `record` has a seal, and has not changed since it was sealed."""
    fields = dict(record)
    return bool(fields.pop(SEAL, None) == digest(fields))


def write_record(folder: Folder, path: str, record: dict[str, Any]) -> None:
    """Seal a record and write it, unless it is there already.

    Parameters
    ----------
    folder, path
        The store, and the path of the Zarr group in it.
    record
        The group's attributes, which JSON must be able to hold.
    """
    put_if_changed(folder, metadata_key(path), group_metadata(sealed(record)))


def read_record(folder: Folder, path: str) -> dict[str, Any] | None:
    """Return the record at `path` in `folder`, or None if it is missing or damaged."""
    record = (read_metadata(folder, path) or {}).get("attributes")
    if not isinstance(record, dict) or not matches_seal(record):
        return None
    del record[SEAL]
    return record
