"""The built-in views by name, and the functions that turn spellings into views."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from crdask.data.kinds import kind_of
from crdask.data.schema import Schema
from crdask.errors import InputError, unknown
from crdask.methods.spelling import Spec, expand
from crdask.plugins.loading import is_target
from crdask.views.base import Raw, ReducibleView, View
from crdask.views.components import Components
from crdask.views.encoder import Encoder
from crdask.views.hog import HOG
from crdask.views.images import Thumbnail
from crdask.views.orientations import Orientations
from crdask.views.patches import Patches
from crdask.views.ranks import Ranks
from crdask.views.signals.base import Values
from crdask.views.signals.derivative import Derivative
from crdask.views.signals.filters import Convolutions, Hydra, Shapelets
from crdask.views.signals.quantiles import Quantiles
from crdask.views.transformer import Transformer
from crdask.views.window import Window

_ALL: tuple[type[View], ...] = (
    *(Raw, Ranks, Thumbnail, HOG, Orientations, Patches, Encoder, Window),
    *(Values, Derivative, Quantiles, Convolutions, Hydra, Shapelets),
)
VIEWS = {view.name: view for view in _ALL}


@dataclass(frozen=True)
class NamedView:
    """A view under the spelling that the user gave it."""

    spelling: str
    view: View

    @property
    def identity(self) -> str:
        """The view's identity as JSON text, which does not depend on its spelling."""
        return json.dumps(self.view.identity(), sort_keys=True)


RAW = NamedView(Raw.name, Raw())


def parse_views(texts: str | Iterable[str]) -> list[NamedView]:
    """Return the views that one or more `texts` spell, in order. For `auto`, see `auto_views`.

    Naming `module:Class` imports it. Naming an encoder loads it, after a download if need be.
    """
    if isinstance(texts, str):
        texts = [texts]
    specs = [spec for text in texts for spec in expand(text)]
    return [NamedView(str(spec), _view(spec)) for spec in specs]


def auto_views(schema: Schema, n_training: int = 0) -> list[NamedView]:
    """Return the views that suit `n_training` samples of this `schema`, and need no download."""
    spellings = kind_of(schema).default_views(n_training)
    return [named for named in parse_views(spellings) if not named.view.unsupported_reason(schema)]


def restored_view(spelling: str, identity: dict[str, Any], trusted: Iterable[str]) -> NamedView:
    """Return the view that a run or a model has stored.

    Parameters
    ----------
    spelling
        What the user called the view.
    identity
        What `View.identity` gave when the view was stored.
    trusted
        The `module:Class` names that the caller allows. No other code is imported.

    Raises
    ------
    InputError
        If the view is code that is not trusted, or its revision is no longer kept.
    """
    name = identity["name"]
    if is_target(name) and name not in trusted:
        raise InputError(f"this model runs the code {name}; if you trust it, say --trust {name}")
    view = _view(Spec(name, identity["options"]), identity["revision"])
    if view.identity()["revision"] != identity["revision"]:
        raise InputError(
            f"the view {name} has changed since this model was learned; run the sweep again"
        )
    return NamedView(spelling, view)


def _view(spec: Spec, revision: int | None = None) -> View:
    """Return the view that `spec` names; `revision` is that of a stored view."""
    name, _, member = spec.name.partition(":")
    if name == "auto":
        raise InputError(f"view {spec}: auto has no options")
    if name in VIEWS and member:
        raise InputError(f"view {spec}: give {member} a value, as in {spec.name}=...")
    if is_target(spec.name):
        return Transformer.of(spec)
    if name not in VIEWS:
        raise unknown("view", name, ["auto", *VIEWS])
    view = VIEWS[name].of(spec) if revision is None else VIEWS[name].restored(spec, revision)
    if isinstance(view, ReducibleView) and view.components:
        return Components(view=view, count=view.components)
    return view
