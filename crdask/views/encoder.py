"""The encoder view, which describes each image by the features of a pretrained network.

Revision 1 normalises by a mean and a standard deviation, and pools as a ViT or a ResNet does.
Revision 2 uses the model's own processor and pooling. A network for which the two agree, such as
the default, stays at revision 1, so that its stored features are reused.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from math import prod
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from pydantic import Field

from crdask.arrays import Array, Floats
from crdask.data.sample_set import Transform
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.methods.spelling import Spec
from crdask.validation import validated
from crdask.views.base import BatchedTransform
from crdask.views.images import ImageFrame, ImageView
from crdask.views.weights import find_model_folder, processor_digest, weights_digest

if TYPE_CHECKING:
    from crdask.views.network import FeatureExtractor, Network

BATCH_IMAGES = 16
BATCH_CELLS = 2**22

_loading = Lock()


class Encoder(ImageView):
    """The features of a pretrained vision model.

    Attributes
    ----------
    model
        The model's name on Hugging Face, or its folder.
    side
        The shorter side, in pixels, to which images are resized. By default it is the model's own.
    weights
        The hash that the model's files must have. By default it is that of the files found.
    """

    name: ClassVar[str] = "encoder"
    stored: ClassVar[bool] = True
    scale: ClassVar[str] = "centre"

    model: str = Field("facebook/dinov2-small", min_length=1)
    side: int | None = Field(None, ge=16, le=1024)
    weights: str | None = None

    @classmethod
    def of(cls, spec: Spec) -> "Encoder":
        """Load the network that `spec` names, and return its encoder.

        The encoder has the earliest revision that treats the network as it was trained.
        """
        requested = super().of(spec)
        _check_installed()
        local_folder = Path(requested.model).expanduser()
        model = str(local_folder.resolve()) if local_folder.is_dir() else requested.model
        with _as_input_error(model):
            folder = find_model_folder(model)
            weights = requested.weights or weights_digest(folder)
            processor = processor_digest(folder)
        side = requested.side or min(_extractor(model, weights, processor).preparation.size)
        view: Encoder
        if _revisions_agree(model, weights, processor, side):
            view = Encoder.model_construct(model=model, side=side, weights=weights)
        else:
            view = ProcessorEncoder.model_construct(
                model=model, side=side, weights=weights, processor=processor
            )
        return view._checked()

    @classmethod
    def restored(cls, spec: Spec, revision: int) -> "Encoder":
        """Load the network, and return the encoder of that revision. See `View.restored`."""
        _check_installed()
        view_class = Encoder if revision == Encoder.revision else ProcessorEncoder
        return validated(view_class, spec.options, f"view {spec}: ")._checked()

    def unsupported_reason(self, schema: Schema) -> str | None:
        """Refuse all but grey and RGB images. See `View.unsupported_reason`."""
        if schema.image_shape and schema.image_shape[2:] not in ((), (1,), (3,)):
            return f"it takes grey or RGB images, and these have {schema.image_shape[2]} channels"
        return super().unsupported_reason(schema)

    def n_features(self, schema: Schema) -> int:
        """Return the width of the network's pooled output. See `View.n_features`."""
        return _n_features(*self._files, self._side)

    def fit(self, training: Array, schema: Schema, random: np.random.RandomState) -> Transform:
        """Return a transform that resizes images and runs the network. See `View.fit`."""
        size = _extractor(*self._files).size_for(self._side)
        frame = replace(ImageFrame.within(schema, self._side), size=size)
        batch_size = min(BATCH_IMAGES, BATCH_CELLS // max(schema.n_features, 3 * prod(size)))
        encode = EncoderTransform(frame, *self._files)
        return BatchedTransform(encode, self.n_features(schema), batch_size)

    def _checked(self) -> "Encoder":
        """Return this view, once its network has been loaded on the chosen device and has run."""
        _extractor(*self._files)
        _n_features(*self._files, self._side)
        return self

    @property
    def _files(self) -> tuple[str, str, str | None]:
        """The model, the hash of its weights and, from revision 2, that of its processor."""
        assert self.weights, "an encoder is made by `of`"
        return self.model, self.weights, None

    @property
    def _side(self) -> int:
        assert self.side, "an encoder is made by `of`"
        return self.side


class ProcessorEncoder(Encoder):
    """An encoder that needs its model's own processor or pooling.

    Attributes
    ----------
    processor
        The hash of the processor's settings, which `weights` may not cover.
    """

    revision: ClassVar[int] = 2

    processor: str

    @property
    def _files(self) -> tuple[str, str, str | None]:
        model, weights, _ = super()._files
        return model, weights, self.processor


@dataclass(frozen=True)
class EncoderTransform:
    """The transform of an `Encoder`.

    It names its network and does not hold it, so it is small to send to a worker.
    """

    frame: ImageFrame
    model: str
    weights: str
    processor: str | None = None

    def __call__(self, rows: Array) -> Floats:
        """Return the features of the images in `rows`, as (n_images, n_features)."""
        return _extractor(self.model, self.weights, self.processor)(self.frame(rows))


def _check_installed() -> None:
    if not all(map(find_spec, ("torch", "transformers"))):
        raise InputError(
            "the encoder view needs the extra crdask[encoder]; "
            'in your clone of crdask, run pip install ".[encoder]"'
        )


def _extractor(model: str, weights: str, processor: str | None) -> "FeatureExtractor":
    """Return the steps from images to features on the chosen device, loaded once in a process."""
    with _loading:
        _check_installed()
        from crdask.views.torch_state import usable_device

        return _loaded_extractor(model, weights, processor, usable_device())


@cache
def _loaded_extractor(
    model: str, weights: str, processor: str | None, device: str
) -> "FeatureExtractor":
    from crdask.views.network import FeatureExtractor

    with _as_input_error(model):
        network = _loaded_network(model, weights, device)
        if processor is None:
            return FeatureExtractor.of_revision_1(network)
        current = processor_digest(network.folder)
        _check_unchanged(model, network.folder, "processor settings", current, processor)
        return FeatureExtractor.as_trained(network)


@cache
def _loaded_network(model: str, weights: str, device: str) -> "Network":
    folder = find_model_folder(model)
    _check_unchanged(model, folder, "weights", weights_digest(folder), weights)
    from crdask.views.network import Network

    return Network(folder, device)


def _check_unchanged(model: str, folder: Path, what: str, current: str, recorded: str) -> None:
    """Raise an `InputError` if the `current` hash of some files is not the `recorded` one."""
    if current != recorded:
        raise InputError(
            f"the encoder {model} has other {what} here ({current[:12]}, in {folder}) than those "
            f"that were recorded ({recorded[:12]}); put those back, or run the sweep again"
        )


@cache
def _revisions_agree(model: str, weights: str, processor: str, side: int) -> bool:
    with _as_input_error(model):
        return _extractor(model, weights, processor).agrees_with_revision_1(side)


@cache
def _n_features(model: str, weights: str, processor: str | None, side: int) -> int:
    """Return the number of features, found by a trial that also shows whether the model runs."""
    with _as_input_error(model):
        first, second = _extractor(model, weights, processor).try_twice(side)
    if not np.allclose(first, second, atol=1e-3 * np.abs(first).max()):
        raise InputError(f"the encoder {model} gives one image different features each time")
    return len(first)


@contextmanager
def _as_input_error(model: str) -> Iterator[None]:
    """Turn whatever torch or transformers raises into an `InputError` that names the model."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"cannot run {model} as an encoder of images: {type(error).__name__}: {reason}"
        ) from error
