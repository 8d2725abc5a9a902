"""How samples are drawn: one renderer for each kind of sample."""

from dataclasses import replace
from math import prod

from crdask.data.kinds import kind_of
from crdask.data.schema import Schema
from crdask.report.renderers.base import Renderer
from crdask.report.renderers.image import ImageRenderer
from crdask.report.renderers.scene import SceneRenderer
from crdask.report.renderers.signal import SignalRenderer
from crdask.report.renderers.table import TableRenderer

# By the name of the kind of sample. A kind that is not listed is drawn as a table.
RENDERERS: dict[str, type[Renderer]] = {
    "table": TableRenderer,
    "image": ImageRenderer,
    "scene": SceneRenderer,
    "signal": SignalRenderer,
}


def renderer_for(schema: Schema, requested_shape: tuple[int, ...] = ()) -> Renderer:
    """Return the renderer for the samples that `schema` describes.

    If `requested_shape` has as many pixels as a sample has features, the samples are drawn as
    images of that shape.
    """
    if requested_shape and prod(requested_shape) == schema.n_features:
        return ImageRenderer(replace(schema, image_shape=requested_shape))
    # A run can be reduced in a process that has not registered the kind that its schema names.
    kind = schema.kind or kind_of(schema).name
    return RENDERERS.get(kind, TableRenderer)(schema)
