"""A pretrained network's description of each image."""

from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from pydantic import Field

from crdask.arrays import Array, Floats
from crdask.errors import InputError
from crdask.layout import Layout
from crdask.methods.spelling import Spec
from crdask.views.base import InSteps, Transform
from crdask.views.images import Frame, ImageView
from crdask.views.weights import digest, located

if TYPE_CHECKING:
    from crdask.views.network import Network

BATCH_IMAGES = 16
BATCH_CELLS = 2**22

_loading = Lock()


class Encoder(ImageView):
    """The features of a pretrained vision model, given by its name on Hugging Face or its folder.

    `of` fills in `side`, the model's own unless given, and `weights`, their hash.
    """

    name: ClassVar[str] = "encoder"
    stored: ClassVar[bool] = True
    scale: ClassVar[str] = "centre"

    model: str = Field("facebook/dinov2-small", min_length=1)
    side: int | None = Field(None, ge=16, le=1024)
    weights: str | None = None

    @classmethod
    def of(cls, spec: Spec) -> Self:
        view = super().of(spec)
        _check_installed()
        folder = Path(view.model).expanduser()
        model = str(folder.resolve()) if folder.is_dir() else view.model
        weights = view.weights or digest(located(model))
        side = view.side or _network(model, weights).side
        _width(model, weights, side)
        return view.model_copy(update={"model": model, "side": side, "weights": weights})

    def objection(self, layout: Layout) -> str | None:
        if layout.image_shape and layout.image_shape[2:] not in ((), (1,), (3,)):
            return f"it takes grey or RGB images, and these have {layout.image_shape[2]} channels"
        return super().objection(layout)

    def n_features(self, layout: Layout) -> int:
        return _width(*self._resolved)

    def fit(self, training: Array, layout: Layout, random: np.random.RandomState) -> Transform:
        model, weights, side = self._resolved
        frame = replace(Frame.within(layout, side), size=(side, side))
        step = min(BATCH_IMAGES, BATCH_CELLS // max(layout.n_features, 3 * side**2))
        return InSteps(Encoding(frame, model, weights), self.n_features(layout), step)

    @property
    def _resolved(self) -> tuple[str, str, int]:
        assert self.weights and self.side, "an encoder is made by `of`"
        return self.model, self.weights, self.side


@dataclass(frozen=True)
class Encoding:
    """It names its network and does not hold it, so it is small to send."""

    frame: Frame
    model: str
    weights: str

    def __call__(self, rows: Array) -> Floats:
        return _network(self.model, self.weights)(self.frame(rows))


def _check_installed() -> None:
    if not all(map(find_spec, ("torch", "transformers"))):
        raise InputError(
            "the encoder view needs the extra crdask[encoder]; "
            'in your clone of crdask, run pip install ".[encoder]"'
        )


def _network(model: str, weights: str) -> "Network":
    with _loading:
        return _loaded(model, weights)


@cache
def _loaded(model: str, weights: str) -> "Network":
    _check_installed()
    folder = located(model)
    if (found := digest(folder)) != weights:
        raise InputError(
            f"the encoder {model} has other weights here ({found[:12]}, in {folder}) than those "
            f"that were recorded ({weights[:12]}); put those back, or run the sweep again"
        )
    from crdask.views.network import Network

    try:
        return Network(folder)
    except Exception as error:
        raise _unusable(model, error) from error


@cache
def _width(model: str, weights: str, side: int) -> int:
    """Found by trial, which also shows at once whether the model takes such images."""
    network = _network(model, weights)
    ramp = np.linspace(0, 1, 3 * side**2, dtype=np.float32).reshape(side, side, 3)
    try:
        first, second = network(np.stack([ramp, ramp]))
    except Exception as error:
        raise _unusable(model, error) from error
    if not np.allclose(first, second, atol=1e-3 * np.abs(first).max()):
        raise InputError(f"the encoder {model} gives one image different features each time")
    return len(first)


def _unusable(model: str, error: Exception) -> InputError:
    reason = str(error).strip().partition("\n")[0]
    return InputError(
        f"cannot run {model} as an encoder of images: {type(error).__name__}: {reason}"
    )
