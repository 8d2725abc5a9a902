"""Running a pretrained network. This module alone imports torch, and is imported late."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file

from crdask.arrays import Floats
from crdask.views.weights import PREPROCESSOR, WEIGHTS

USUAL_SIDE = 224


class Network:
    """A vision model of `transformers`, with the normalisation and size that it was trained on."""

    def __init__(self, folder: Path) -> None:
        settings = json.loads((folder / PREPROCESSOR).read_bytes())
        normalises = settings.get("do_normalize", True)
        self.mean = np.float32(settings["image_mean"] if normalises else 0)
        self.spread = np.float32(settings["image_std"] if normalises else 1)
        self.side = _side(settings)
        self.device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        self.model = _model(folder).to(self.device).eval()

    def __call__(self, images: Floats) -> Floats:
        """(n_images, n_features) for (n_images, height, width, 1 or 3) values from 0 to 1."""
        coloured = np.broadcast_to(images.clip(0, 1), (*images.shape[:3], 3))
        planes = np.ascontiguousarray(np.moveaxis((coloured - self.mean) / self.spread, 3, 1))
        # A transformer that was trained at one size runs at another only if told so.
        resized = {} if images.shape[1] == self.side else {"interpolate_pos_encoding": True}
        with _one_thread(), torch.inference_mode():
            output = self.model(pixel_values=torch.from_numpy(planes).to(self.device), **resized)
            return np.asarray(_pooled(output.last_hidden_state).cpu().numpy())


def _pooled(states: Any) -> Any:
    """The mean of a convolutional network's last maps; a transformer's first and mean tokens."""
    if states.ndim == 4:
        return states.mean(dim=(2, 3))
    return torch.cat([states[:, 0], states[:, 1:].mean(dim=1)], dim=1)


def _side(settings: dict[str, Any]) -> int:
    cropped = settings.get("crop_size") if settings.get("do_center_crop", True) else None
    size = cropped or settings.get("size", USUAL_SIDE)
    return int(min(filter(None, size.values())) if isinstance(size, dict) else size)


def _model(folder: Path) -> Any:
    """The weights are read here, so that no setting in the folder can name a pickle or code."""
    weights: dict[str, Any] = {}
    for path in sorted(folder.glob(WEIGHTS)):
        weights |= load_file(path)
    with _quiet():
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        model, report = transformers.MODEL_MAPPING[type(config)].from_pretrained(
            None,
            config=config,
            state_dict=weights,
            dtype=torch.float32,
            attn_implementation="eager",
            output_loading_info=True,
        )
    # Weights that are missing are left random. A classifier has no pooler, and none is used.
    if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise ValueError(f"its weights lack {missing[0]}")
    return getattr(model, "vision_model", model)


@contextmanager
def _quiet() -> Iterator[None]:
    """Without a progress bar, or a table of the classifier's weights that go unused."""
    logging = transformers.logging
    verbosity, had_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bar:
            logging.enable_progress_bar()


@contextmanager
def _one_thread() -> Iterator[None]:
    """Workers' threads are the parallelism, and features do not depend on how many there are."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
