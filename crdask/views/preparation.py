"""Turning images into the numbers that a network was trained on.

This module imports transformers, and so is imported late.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import transformers
from transformers.image_utils import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from crdask.arrays import Floats
from crdask.views.weights import processor_settings

USUAL_SIDE = 224
LUMA = np.array([[0.299], [0.587], [0.114]], dtype=np.float32)  # as in Pillow's conversion to grey


class Preparation(Protocol):
    """The step that normalises images for a network."""

    @property
    def size(self) -> tuple[int, int]:
        """The height and width of the images that the network was trained on."""

    def __call__(self, images: Floats) -> Floats:
        """Return the network's input, as (n_images, n_channels, height, width) float32.

        `images` is (n_images, height, width, 1 or 3), runs from 0 to 1, and is already resized.
        """


@dataclass(frozen=True, eq=False)
class MeanAndStd:
    """The preparation of the encoder's revision 1, which only standardises each channel."""

    size: tuple[int, int]
    mean: Floats
    std: Floats

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> Self:
        """Read the `settings` of a preprocessor_config.json, whichever class they name."""
        cropped = settings.get("crop_size") if settings.get("do_center_crop", True) else None
        size = cropped or settings.get("size", USUAL_SIDE)
        side = int(min(filter(None, size.values())) if isinstance(size, dict) else size)
        mean, std = 0, 1
        if settings.get("do_normalize", True):
            mean, std = settings["image_mean"], settings["image_std"]
        return cls((side, side), np.asarray(mean, np.float32), np.asarray(std, np.float32))

    def __call__(self, images: Floats) -> Floats:
        """Standardise the images as three channels. See `Preparation.__call__`."""
        normalised = (_with_channels(images, 3) - self.mean) / self.std
        return np.ascontiguousarray(np.moveaxis(normalised, 3, 1))


@dataclass(frozen=True, eq=False)
class ModelProcessor:
    """The model's own image processor, which does all of its steps but resizing and cropping."""

    size: tuple[int, int]
    processor: Any
    n_channels: int

    @classmethod
    def of(cls, folder: Path, config: Any) -> Self:
        """Load the processor in a model's `folder`. `config` is that of its vision model."""
        settings = processor_settings(folder)
        processor = _processor(folder, settings, config.model_type)
        size = _height_and_width(processor.size)
        if processor.do_center_crop and processor.crop_size:
            crop = _height_and_width(processor.crop_size)
            # A class's default crop says nothing of a network whose file names a smaller size.
            size = min(size, crop) if "size" in settings and "crop_size" not in settings else crop
        return cls(size, processor, getattr(config, "num_channels", 3))

    def __call__(self, images: Floats) -> Floats:
        """Run the processor on the images. See `Preparation.__call__`."""
        prepared = self.processor(
            list(255 * _with_channels(images, self.n_channels)),
            do_resize=False,
            do_center_crop=False,
            do_convert_rgb=False,
            input_data_format="channels_last",
            return_tensors="np",
        )
        return np.ascontiguousarray(prepared["pixel_values"], dtype=np.float32)


def _processor(folder: Path, settings: dict[str, Any], model_type: str) -> Any:
    """Return the processor of the class that the settings name, or that the model's type implies.

    Its Pillow form is asked for, so that features do not depend on whether torchvision is there.
    """
    named = settings.get("image_processor_type") or settings.get("feature_extractor_type")
    stated = {name: value for name, value in settings.items() if value is not None}
    plain = transformers.ViTImageProcessorPil  # it rescales and normalises, and does nothing else
    if (named or model_type).lower().startswith("dinov3"):  # which has no Pillow form
        defaults = {"image_mean": IMAGENET_DEFAULT_MEAN, "image_std": IMAGENET_DEFAULT_STD}
        return plain.from_dict(defaults | stated)
    try:
        return transformers.AutoImageProcessor.from_pretrained(
            folder, backend="pil", trust_remote_code=False
        )
    except ValueError:
        if named or not {"image_mean", "image_std"} <= stated.keys():
            raise
        return plain.from_dict({"do_center_crop": "crop_size" in stated} | stated)


def _height_and_width(size: Any) -> tuple[int, int]:
    """Return a processor's size; one that gives only an edge's length is taken to be square."""
    lengths = dict(size or {})
    side = lengths.get("shortest_edge") or lengths.get("longest_edge") or USUAL_SIDE
    return int(lengths.get("height") or side), int(lengths.get("width") or side)


def _with_channels(images: Floats, n_channels: int) -> Floats:
    """Return the images in grey or in colour, without the overshoot that resizing leaves."""
    images = images.clip(0, 1)
    if n_channels == 1 and images.shape[3] == 3:
        return images @ LUMA
    return np.broadcast_to(images, (*images.shape[:3], n_channels))
