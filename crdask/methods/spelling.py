"""The grammar `name:key=value,key=value`, in which methods, views and combiners are spelt."""

from dataclasses import dataclass
from itertools import product

from crdask.errors import InputError, brief


@dataclass(frozen=True)
class Spec:
    """A name with one value for each of its options, as they were typed."""

    name: str
    options: dict[str, str]

    def __str__(self) -> str:
        options = ",".join(f"{key}={value}" for key, value in self.options.items())
        return f"{self.name}:{options}" if options else self.name


def expand(text: str) -> list[Spec]:
    """Return a spec for each combination of the values in `text`.

    For example, `ridge:eps=0.001,0.03` gives two. The name may be that of a user's class, as in
    `package.module:Class:key=value`.
    """
    name, _, rest = map(str.strip, text.partition(":"))
    member, _, after_member = rest.partition(":")
    if member.isidentifier():
        name = f"{name}:{member}"
        rest = after_member
    values: dict[str, list[str]] = {}
    for item in map(str.strip, rest.split(",")):
        if not item:
            continue
        key, equals, value = map(str.strip, item.partition("="))
        if equals and key not in values:
            values[key] = [value]
        elif not equals and values:
            last_key = next(reversed(values))
            values[last_key].append(item)
        else:
            raise InputError(f"cannot read {brief(text)}; write name:key=value,value,key=value")
    combinations = product(*values.values())
    return [Spec(name, dict(zip(values, chosen, strict=True))) for chosen in combinations]
