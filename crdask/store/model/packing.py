"""Fitted objects as one array of bytes, which is safe to open, as a pickle is not.

The bytes are a JSON list of nodes, followed by the numbers of the arrays. A node is an array, a
tuple, a list, or an instance of one of a fixed set of classes with its fields. It refers only to
earlier nodes, and an object that several others share is packed once. Nothing in the bytes can name
a module or a function.
"""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields, is_dataclass
from math import prod
from typing import Any

import numpy as np

from crdask.arrays import Array

LENGTH_BYTES = 8  # they come first, and give the length of the JSON
ALIGNMENT = 64  # every array starts at a multiple of this many bytes
NUMBER_KINDS = "biuf"

# In the JSON, a plain value stands for itself, and a list of one index stands for that node.
Reference = bool | int | float | str | list[int] | None


class NotPackable(Exception):
    """An object is, or holds, something of a class that may not be packed."""


class Packer:
    """Collects objects, and returns them as bytes.

    Parameters
    ----------
    classes
        The classes that may be packed. Each is a dataclass, or takes no arguments.
    known
        Objects that the reader will have already, of which only the names are packed. An array
        counts as known if it is equal to one of them.
    trimmers
        By class, a function that returns a copy of an instance without what need not be packed.
    """

    def __init__(
        self,
        classes: Collection[type],
        known: Mapping[str, object],
        trimmers: Mapping[type, Callable[[Any], Any]],
    ) -> None:
        self._classes = classes
        self._known = known
        self._trimmers = trimmers
        self._nodes: list[dict[str, Any]] = []
        self._arrays: list[tuple[int, Array]] = []
        self._n_bytes = 0
        # Each entry keeps its object alive, so that no other object can take its `id`.
        self._indices: dict[int, tuple[int, object]] = {}

    def accepts(self, value: object) -> bool:
        """Return whether `value` can be packed. This packer is left as it was."""
        try:
            Packer(self._classes, self._known, self._trimmers)._add(value)
        except NotPackable:
            return False
        return True

    def pack(self, values: Mapping[str, object]) -> Array:
        """Return the named `values` as an array of bytes, or raise `NotPackable`."""
        roots = {name: self._add(value) for name, value in values.items()}
        header = json.dumps({"roots": roots, "nodes": self._nodes}).encode()
        start = _aligned(LENGTH_BYTES + len(header))
        packed = np.zeros(start + self._n_bytes, dtype=np.uint8)
        prefix = len(header).to_bytes(LENGTH_BYTES, "little") + header
        packed[: len(prefix)] = np.frombuffer(prefix, np.uint8)
        for offset, array in self._arrays:
            content = array.ravel(_order_of(array)).view(np.uint8)
            packed[start + offset :][: len(content)] = content
        return packed

    def _add(self, value: object) -> Reference:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if id(value) not in self._indices:
            node = self._node(value)
            self._indices[id(value)] = len(self._nodes), value
            self._nodes.append(node)
        return [self._indices[id(value)][0]]

    def _node(self, value: Any) -> dict[str, Any]:
        for name, known in self._known.items():
            if value is known or _are_equal_arrays(value, known):
                return {"known": name}
        if type(value) is np.ndarray and value.dtype.kind in NUMBER_KINDS:
            return {"array": self._add_array(value)}
        if type(value) in (tuple, list):
            return {type(value).__name__: list(map(self._add, value))}
        if type(value) not in self._classes:
            raise NotPackable(type(value).__name__)
        if trim := self._trimmers.get(type(value)):
            value = trim(value)
        return {
            "class": type(value).__name__,
            "fields": {name: self._add(getattr(value, name)) for name in _field_names(type(value))},
        }

    def _add_array(self, array: Array) -> list[Any]:
        offset = self._n_bytes
        self._arrays.append((offset, array))
        self._n_bytes = _aligned(offset + array.nbytes)
        return [offset, array.dtype.str, array.shape, _order_of(array)]


class Unpacker:
    """Makes objects again from the bytes that a `Packer` gave. Their arrays are views of those.

    Bytes that no `Packer` of these `classes` gave raise a ValueError.

    Parameters
    ----------
    packed
        The bytes.
    classes
        The only classes of which instances are made.
    """

    def __init__(self, packed: Array, classes: Collection[type]) -> None:
        end = LENGTH_BYTES + int.from_bytes(packed[:LENGTH_BYTES].tobytes(), "little")
        self._header = json.loads(packed[LENGTH_BYTES:end].tobytes())
        self._numbers = packed[_aligned(end) :]
        self._classes = {each.__name__: each for each in classes}
        self._made: dict[int, Any] = {}

    def get(self, name: str, known: Mapping[str, object]) -> Any:
        """Return the value of this `name`, given the `known` objects that it refers to."""
        try:
            return self._value(self._header["roots"][name], len(self._header["nodes"]), known)
        except (AttributeError, LookupError, RecursionError, TypeError) as error:
            raise ValueError(f"{name} is not packed as it should be") from error

    def _value(self, reference: Reference, n_earlier: int, known: Mapping[str, object]) -> Any:
        if not isinstance(reference, list):
            return reference
        (index,) = reference
        if not 0 <= index < n_earlier:
            raise ValueError("a node refers to a later one")
        if index not in self._made:
            self._made[index] = self._make(index, known)
        return self._made[index]

    def _make(self, index: int, known: Mapping[str, object]) -> Any:
        def part(reference: Reference) -> Any:
            return self._value(reference, index, known)

        match self._header["nodes"][index]:
            case {"known": name}:
                return known[name]
            case {"array": description}:
                return self._array(*description)
            case {"tuple": items}:
                return tuple(map(part, items))
            case {"list": items}:
                return list(map(part, items))
            case {"class": name, "fields": given}:
                cls = self._classes[name]
                if list(given) == _field_names(cls):
                    return cls(**{field: part(value) for field, value in given.items()})
        raise ValueError(f"node {index} is of no known form")

    def _array(self, offset: int, dtype_name: str, shape: list[int], order: Any) -> Array:
        dtype = np.dtype(dtype_name)
        if dtype.kind not in NUMBER_KINDS or not dtype.isnative or offset % ALIGNMENT:
            raise ValueError(f"an array of {dtype} at {offset} cannot be read")
        content = self._numbers[offset:][: prod(shape) * dtype.itemsize]
        return content.view(dtype).reshape(shape, order=order)


def _field_names(cls: type) -> list[str]:
    """Return the fields that are packed: those that the constructor takes, except a `memo`."""
    if not is_dataclass(cls):
        return []
    return [field.name for field in fields(cls) if field.init and field.name != "memo"]


def _are_equal_arrays(first: object, second: object) -> bool:
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return False
    return first.dtype == second.dtype and np.array_equal(first, second)


def _order_of(array: Array) -> Any:
    """Return the array's order in memory, which is kept because it decides how products round."""
    return "F" if array.ndim == 2 and abs(array.strides[0]) < abs(array.strides[1]) else "C"


def _aligned(n_bytes: int) -> int:
    return n_bytes + -n_bytes % ALIGNMENT
