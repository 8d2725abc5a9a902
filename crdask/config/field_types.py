"""The types of options. Each takes a value from a flag, a job file or a Python call alike."""

import os
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from crdask.errors import unknown


def _as_tuple(value: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    if isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(value)
    return (value,)


def _as_label(value: Any) -> str | None:
    return None if value is None else str(value)


def _as_pairs(value: Any) -> Any:
    return tuple(value.items()) if isinstance(value, Mapping) else value


def _as_location(value: Any) -> Any:
    if isinstance(value, int | float | dict):
        raise ValueError("give a path, in quotes")
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _as_size(value: Any) -> int | float:
    number = float(str(value))
    if 0 < number < 1:
        return number
    if number >= 1 and number.is_integer():
        return int(number)
    raise ValueError("a size is a whole number of samples, or a share between 0 and 1")


def one_of(kind: str, names: tuple[str, ...]) -> AfterValidator:
    """Return a validator that accepts only these `names`. Its error calls the value a `kind`."""

    def check(name: str) -> str:
        if name not in names:
            raise unknown(kind, name, names)
        return name

    return AfterValidator(check)


# Marks a tuple for which one value, or None, may be given.
Many = BeforeValidator(_as_tuple)
# A path or a URL as text, or else an object in memory, such as an array or a Dask client.
Location = Annotated[Any, BeforeValidator(_as_location)]
# A number of samples, or their share.
Size = Annotated[int | float, BeforeValidator(_as_size)]
# A class's name, which may be given as a number.
Label = Annotated[str | None, BeforeValidator(_as_label)]
# Pairs of texts, which may be given as a dictionary.
Pairs = Annotated[tuple[tuple[str, str], ...], BeforeValidator(_as_pairs)]
Overwrite = Annotated[
    bool, Field(description="Replace outputs even if they may hold work of yours.")
]
