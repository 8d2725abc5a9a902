"""As many digits as are wanted: MNIST's test images, each moved by up to two pixels, in Zarr."""

from pathlib import Path

import numpy as np
import zarr

from benchmarks.datasets import data_folder, mnist

LINEAR = ["nsc:rank=10,20,30,40", "ridge:eps=0.001,0.03,1"]


def write_shifted(path: Path, n_samples: int) -> np.ndarray:
    """`n_samples` is a multiple of 10,000. Returns the labels, which are stored too."""
    images, labels = mnist()[1]
    group, random = zarr.create_group(path), np.random.RandomState(0)
    samples = group.create_array("X", shape=(n_samples, 784), chunks=(2000, 784), dtype="uint8")
    for start in range(0, n_samples, len(images)):
        moved = np.roll(images.reshape(-1, 28, 28), random.randint(-2, 3, 2), axis=(1, 2))
        samples[start : start + len(images)] = moved.reshape(images.shape)
    every_label = np.resize(labels.astype(np.uint8), n_samples)
    group.create_array("y", data=every_label)
    return every_label


def linear_sweep(**flags: object) -> dict[str, object]:
    """The keywords of a sweep of seven linear candidates on 1,000 digits, in 80 dimensions."""
    train = str(data_folder() / "mnist/train-images-idx3-ubyte.gz")
    sizes = {"train_per_class": 100, "validation_per_class": 100, "resamples": 1, "dim": 80}
    # The shifted digits are near copies of each other, and are meant to count singly.
    return {"train": train, **sizes, "candidate": LINEAR, "group": "none", "quiet": True, **flags}
