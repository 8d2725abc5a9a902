"""Loading and running a pretrained network. This module imports torch, and so is imported late."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from crdask.arrays import Floats
from crdask.views.pooling import LastStates, Pooling, choose_pooling
from crdask.views.preparation import MeanAndStd, ModelProcessor, Preparation
from crdask.views.torch_state import preserve_random_state, run_isolated
from crdask.views.weights import PREPROCESSOR, WEIGHTS


class Network:
    """A vision model of `transformers` on one device, with the pooling that suits it.

    Parameters
    ----------
    folder
        Holds the model's configuration and weights.
    device
        Torch's name for the device on which the model runs.
    """

    def __init__(self, folder: Path, device: str) -> None:
        self.folder = folder
        self.device = device
        self.model, self.pooling = run_isolated(self._load, device)

    def _load(self) -> tuple[Any, Pooling]:
        """Return the vision model and its pooling.

        The weights are read here, so that no setting in the folder can name a pickle or code.
        """
        weights: dict[str, Any] = {}
        for path in sorted(self.folder.glob(WEIGHTS)):
            weights |= load_file(path)
        with _quiet(), preserve_random_state():
            config = transformers.AutoConfig.from_pretrained(self.folder, trust_remote_code=False)
            model, report = transformers.MODEL_MAPPING[type(config)].from_pretrained(
                None,
                config=config,
                state_dict=weights,
                dtype=torch.float32,
                attn_implementation="eager",
                output_loading_info=True,
            )
        # Weights that are missing are left random. A classifier may lack a pooler or a text tower.
        missing = sorted(report["missing_keys"])
        if hasattr(model, "vision_model"):
            model = model.vision_model
            missing = [key for key in missing if key.startswith("vision_model.")]
        needed = [key for key in missing if "pooler" not in key]
        if needed:
            raise ValueError(f"its weights lack {needed[0]}")
        return model.to(self.device).eval(), choose_pooling(model, pooler_is_trained=not missing)

    def __call__(self, planes: Floats, resized: bool, *poolings: Pooling) -> list[Floats]:
        """Run the network once, and pool its output in one or more ways.

        Parameters
        ----------
        planes : (n_images, n_channels, height, width)
            Images that a `Preparation` has prepared.
        resized
            Whether their size differs from the one that the network was trained on.
        *poolings
            The ways to pool the output.

        Returns
        -------
        list of (n_images, n_features)
            The features that each pooling gives.
        """
        # A transformer that was trained at one size runs at another only if told so.
        options = {"interpolate_pos_encoding": True} if resized else {}

        def run() -> list[Floats]:
            with torch.inference_mode():
                pixels = torch.from_numpy(planes).to(self.device)
                output = self.model(pixel_values=pixels, **options)
                return [pooling(output).cpu().numpy() for pooling in poolings]

        return run_isolated(run, self.device)


@dataclass(frozen=True, eq=False)
class FeatureExtractor:
    """A network with the steps before and after it, which together turn images into features."""

    preparation: Preparation
    network: Network
    pooling: Pooling

    @classmethod
    def as_trained(cls, network: Network) -> Self:
        """Return the extractor of revision 2, with the `network`'s own processor and pooling."""
        with _quiet():
            processor = ModelProcessor.of(network.folder, network.model.config)
        return cls(processor, network, network.pooling)

    @classmethod
    def of_revision_1(cls, network: Network) -> Self:
        """Return the extractor of revision 1, which takes any `network` for a ViT or a ResNet."""
        settings = json.loads((network.folder / PREPROCESSOR).read_bytes())
        return cls(MeanAndStd.of(settings), network, LastStates(n_leading=1))

    def __call__(self, images: Floats) -> Floats:
        """Return (n_images, n_features) for (n_images, height, width, 1 or 3) values in [0, 1]."""
        (features,) = self._pooled(images, self.pooling)
        return features

    def size_for(self, side: int) -> tuple[int, int]:
        """Return the size that has the network's own proportions and this shorter `side`."""
        height, width = self.preparation.size
        factor = side / min(height, width)
        return round(height * factor), round(width * factor)

    def try_twice(self, side: int) -> Floats:
        """Return the features of two copies of one image, to show that the network takes it.

        The image is random noise, whose shorter side has `side` pixels.
        """
        with preserve_random_state():
            return self(np.repeat(self._noise(side), 2, axis=0))

    def agrees_with_revision_1(self, side: int) -> bool:
        """Return whether revision 1 prepares and pools an image of this `side` in the same way."""
        try:
            revision_1 = self.of_revision_1(self.network)
        except (FileNotFoundError, KeyError, TypeError, ValueError):
            return False  # revision 1 finds no settings, or not all that it needs
        image = self._noise(side)
        if revision_1.preparation.size != self.preparation.size:
            return False
        if not _are_close(revision_1.preparation(image), self.preparation(image)):
            return False
        with preserve_random_state():
            return _are_close(*self._pooled(image, revision_1.pooling, self.pooling))

    def _pooled(self, images: Floats, *poolings: Pooling) -> list[Floats]:
        resized = images.shape[1:3] != self.preparation.size
        return self.network(self.preparation(images), resized, *poolings)

    def _noise(self, side: int) -> Floats:
        return np.random.RandomState(0).rand(1, *self.size_for(side), 3).astype(np.float32)


def _are_close(first: Floats, second: Floats) -> bool:
    """Return whether two arrays differ by no more than rounding."""
    if first.shape != second.shape:
        return False
    return bool(np.abs(first - second).max() <= 1e-5 * np.abs(first).max())


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide the progress bar of `transformers`, and its table of the weights that go unused."""
    logging = transformers.logging
    verbosity = logging.get_verbosity()
    had_bar = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bar:
            logging.enable_progress_bar()
