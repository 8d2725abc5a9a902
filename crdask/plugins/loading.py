"""Loading the class that a user names as `package.module:Class`, on the driver and on workers."""

import ast
import importlib
import inspect
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import cloudpickle

from crdask.plugins.shipping import pickle_by_value
from crdask.plugins.sources import Dependencies, edited_since_start, source_digest


def is_target(name: str) -> bool:
    """Return whether `name` is that of a user's class, and not of something built in."""
    return ":" in name


def import_class(target: str) -> type:
    """Import and return the class that `target` names as `package.module:Class`."""
    module, _, name = target.partition(":")
    member = getattr(importlib.import_module(module), name)
    if not inspect.isclass(member):
        raise TypeError(f"{name} is not a class")
    return member


def parse_literal(text: str) -> Any:
    """Return `text` as a Python literal, as a Boolean if it is true or false, or else unchanged."""
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    return {"true": True, "false": False}.get(text, text)


@dataclass(frozen=True)
class UserClass:
    """A user's class with its options, in a form that any worker can make an instance of.

    Attributes
    ----------
    target
        The class's name, as `package.module:Class`.
    options
        The keyword arguments of its constructor as they were typed, sorted by key.
    digest
        The `source_digest` of the class on the driver.
    pickled
        The class with its code, or None if it is installed or cannot be pickled.
    driver_pid
        The ID of the process that loaded the class.
    """

    target: str
    options: tuple[tuple[str, str], ...]
    digest: str
    pickled: bytes | None = field(repr=False)
    driver_pid: int = field(default_factory=os.getpid, repr=False)

    @classmethod
    def load(cls, target: str, options: Mapping[str, str]) -> Self:
        """Import `target`, which runs the user's code, and return it with its `options`."""
        imported = import_class(target)
        return cls(
            target=target,
            options=tuple(sorted(options.items())),
            digest=source_digest(imported),
            pickled=pickle_by_value(imported),
        )

    def identity(self) -> dict[str, Any]:
        """Return everything that decides the class's results, for use in stored keys."""
        options = {key: repr(parse_literal(value)) for key, value in self.options}
        return {"name": self.target, "revision": self.digest, "options": options}

    def instance(self) -> Any:
        """Return a new instance of the class, in the version that the driver loaded."""
        return self._resolve()(**{key: parse_literal(value) for key, value in self.options})

    def _resolve(self) -> Any:
        """Return this process's copy of the class if it is the driver's, or else the pickle's."""
        with suppress(Exception):  # a worker's own copy may be in any state
            imported = import_class(self.target)
            if source_digest(imported) == self.digest and not self._may_be_stale(imported):
                return imported
        if self.pickled is None:
            raise ImportError(f"this worker lacks {self.target} or has another version of it")
        return cloudpickle.loads(self.pickled)

    def _may_be_stale(self, imported: type) -> bool:
        """Return whether this worker outlived an edit, so cannot tell which version it loaded."""
        if self.pickled is None or self.driver_pid == os.getpid():
            return False
        sources = Dependencies.of(imported.__module__).user_modules.values()
        return any(edited_since_start(source) for source in sources if source.file)
