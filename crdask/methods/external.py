"""Candidates that users write themselves, named as `package.module:Class`."""

import ast
import importlib
import inspect
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import cloudpickle
import numpy as np
from pydantic import Field

from crdask.arrays import Floats, Ints
from crdask.errors import InputError
from crdask.methods.base import Method, Scorer
from crdask.methods.dictionary import Dictionary, Queries
from crdask.methods.families.baselines import ClassifierScorer
from crdask.plugins.shipping import by_value
from crdask.plugins.sources import Code, edited_since_start, source_digest


class UserCandidate(Protocol):
    """What a user's class provides. Its options arrive as keyword arguments to `__init__`."""

    def fit(self, dictionary: Floats, labels: Ints) -> object:
        """Learn from (n_atoms, n_features) rows, sorted by `labels`, which count from 0."""

    def score(self, queries: Floats) -> Floats:
        """Return (n_queries, n_classes) scores; the least wins. Threads may call it at once."""


def is_target(name: str) -> bool:
    return ":" in name


def import_class(target: str) -> type:
    module, _, name = target.partition(":")
    found = getattr(importlib.import_module(module), name)
    if not inspect.isclass(found):
        raise TypeError(f"{name} is not a class")
    return found


def literal(text: str) -> Any:
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    return {"true": True, "false": False}.get(text, text)


@dataclass(frozen=True, eq=False)
class UserScorer:
    candidate: UserCandidate

    def __call__(self, queries: Queries) -> Floats:
        return np.asarray(self.candidate.score(queries.features.copy()), dtype=float)


class External(Method):
    """A user's own class, or any scikit-learn classifier."""

    name: ClassVar[str] = "external"
    by_column: ClassVar[bool] = True

    target: str
    options: tuple[tuple[str, str], ...]
    source: str
    code: bytes | None = Field(repr=False)
    driver: int = Field(default_factory=os.getpid, repr=False)

    @classmethod
    def imported(cls, target: str, options: dict[str, str]) -> Self:
        try:
            found = import_class(target)
            method = cls(
                target=target,
                options=tuple(sorted(options.items())),
                source=source_digest(found),
                code=by_value(found),
            )
            instance = method.instance()
        except Exception as error:
            raise InputError(f"cannot load {target}: {type(error).__name__}: {error}") from error
        if not hasattr(instance, "fit") or not any(
            hasattr(instance, m) for m in ("score", "predict")
        ):
            raise InputError(f"{target} needs fit(dictionary, labels) and score(queries)")
        return method

    def identity(self) -> dict[str, Any]:
        options = {key: repr(literal(value)) for key, value in self.options}
        return {"name": self.target, "revision": self.source, "options": options}

    def fit(self, dictionary: Dictionary) -> Scorer:
        instance = self.instance()
        is_classifier = hasattr(instance, "predict") and hasattr(instance, "get_params")
        if is_classifier and instance.get_params().get("random_state", 0) is None:
            instance.set_params(random_state=0)
        # A copy, since other candidates share the atoms and this code may change them.
        instance.fit(dictionary.atoms.copy(), dictionary.labels)
        return ClassifierScorer(instance) if is_classifier else UserScorer(instance)

    def instance(self) -> Any:
        return self._class()(**{key: literal(value) for key, value in self.options})

    def _in_doubt(self, found: type) -> bool:
        """A worker that outlives an edit cannot tell which state of the file it has loaded."""
        if self.code is None or self.driver == os.getpid():
            return False
        own = Code.of(found.__module__).own.values()
        return any(edited_since_start(source) for source in own if source.file)

    def _class(self) -> Any:
        with suppress(Exception):  # a worker's own copy may be in any state
            found = import_class(self.target)
            if source_digest(found) == self.source and not self._in_doubt(found):
                return found
        if self.code is None:
            raise ImportError(f"this worker lacks {self.target} or has another version of it")
        return cloudpickle.loads(self.code)
