"""What a sample is: a row of a table, an image, a scene's pixel, a signal, or of another kind."""

from dataclasses import replace
from typing import TypeVar

from crdask.data.kinds.base import SampleKind
from crdask.data.kinds.image import Images
from crdask.data.kinds.scene import ScenePixels
from crdask.data.kinds.signal import Signals
from crdask.data.kinds.table import TableRows
from crdask.data.sample_set import SampleSet
from crdask.data.schema import AskedKind, Schema
from crdask.errors import InputError

__all__ = ["KINDS", "SampleKind", "kind_of", "register_kind", "with_kind"]

S = TypeVar("S", bound=SampleSet)

# The kinds that a schema's shapes do not imply, by name.
KINDS: dict[str, type[SampleKind]] = {}


def register_kind(kind: type[SampleKind]) -> type[SampleKind]:
    """Register a `kind` of sample and return it, so that this can be used as a class decorator.

    From then on, the kind's `recognises` is asked about any training data whose kind is not given.
    """
    KINDS[kind.name] = kind
    return kind


def with_kind(training: S, asked: AskedKind | None = None) -> S:
    """Return the `training` samples with their kind in their schema. No value is changed.

    The kind is the one that the user `asked` for, or else the first registered kind that recognises
    the samples. Failing that, they are signals if their file or their values show it.
    """
    schema = training.schema
    if asked == TableRows.name:
        return replace(training, schema=replace(schema, kind=asked))
    if asked is None:
        for name, kind in KINDS.items():
            if kind.recognises(training):
                return replace(training, schema=replace(schema, kind=name))
    if asked or schema.signal or Signals.recognises(training):
        return replace(training, schema=Signals.described(schema))
    return training


def kind_of(schema: Schema) -> SampleKind:
    """Return the kind that `schema` names or, if it names none, the one that its shapes imply."""
    if schema.kind == TableRows.name:
        return TableRows(schema)
    if schema.kind is not None:
        if schema.kind not in KINDS:
            raise InputError(
                f"these samples are of the kind {schema.kind!r}, which is not registered in this "
                "process; import the code that registers it"
            )
        return KINDS[schema.kind](schema)
    if schema.signal is not None:
        return Signals(schema)
    if schema.scene is not None:
        return ScenePixels(schema)
    if schema.image_shape is not None:
        return Images(schema)
    return TableRows(schema)
