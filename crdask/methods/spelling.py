"""The grammar `name:key=value,key=value`, in which several values make several specs."""

from dataclasses import dataclass
from itertools import product
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from crdask.errors import InputError, unknown

Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Spec:
    name: str
    options: dict[str, str]

    def __str__(self) -> str:
        options = ",".join(f"{key}={value}" for key, value in self.options.items())
        return f"{self.name}:{options}" if options else self.name


def expand(text: str) -> list[Spec]:
    """Every combination that `text` names: `ridge:eps=0.001,0.03` gives two."""
    name, _, rest = (part.strip() for part in text.partition(":"))
    member, _, after = rest.partition(":")
    if member.isidentifier():
        name, rest = f"{name}:{member}", after
    values: dict[str, list[str]] = {}
    for item in filter(None, map(str.strip, rest.split(","))):
        key, equals, value = (part.strip() for part in item.partition("="))
        if (equals and key in values) or not (equals or values):
            raise InputError(f"cannot read {text!r}; write name:key=value,value,key=value")
        if equals:
            values[key] = [value]
        else:
            values[next(reversed(values))].append(item)
    return [Spec(name, dict(zip(values, each, strict=True))) for each in product(*values.values())]


def validated(
    model: type[Model], options: dict[str, Any], where: str, kind: str = "option"
) -> Model:
    """Build `model`, turning its first complaint into a message that starts with `where`."""
    known = [field.alias or name for name, field in model.model_fields.items()]
    for key in options:
        if key not in known:
            raise InputError(
                f"{where}{unknown(kind, key, known) if known else 'it has no options'}"
            )
    try:
        return model(**options)
    except ValidationError as error:
        first = error.errors()[0]
        complaint = first["msg"].removeprefix("Value error, ")
        if first["loc"]:
            key = str(first["loc"][0])
            complaint = f"{key}={first['input']!r}: {complaint[0].lower()}{complaint[1:]}"
        raise InputError(where + complaint) from None
