"""The real data sets, from the folder that CRDASK_DATA names."""

import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crdask.arrays import Array, Floats, Ints
from crdask.readers import read_dataset
from crdask.readers.options import ReadOptions
from crdask.readers.samples import FileSamples


class Labelled(NamedTuple):
    """Samples in rows, and their classes as numbers from 0."""

    samples: Array
    labels: Ints


def data_folder() -> Path:
    folder = os.environ.get("CRDASK_DATA")
    if not folder:
        raise SystemExit("Set CRDASK_DATA to the folder that holds mnist/ and CroppedYale/.")
    return Path(folder).resolve()


@cache
def mnist() -> tuple[Labelled, Labelled]:
    """The 60,000 training and 10,000 test images, in their files' order."""
    train, test = (
        data_folder() / f"mnist/{part}-images-idx3-ubyte.gz" for part in ("train", "t10k")
    )
    dataset = read_dataset(str(train), None, str(test), ReadOptions())
    assert dataset.test is not None
    return _labelled(dataset.train), _labelled(dataset.test)


@cache
def yale_b() -> Labelled:
    """The 2,414 faces of Extended Yale B, at full size."""
    options = ReadOptions(exclude=("*Ambient*",))
    return _labelled(read_dataset(str(data_folder() / "CroppedYale"), None, None, options).train)


def _labelled(part: FileSamples) -> Labelled:
    assert part.labels is not None
    return Labelled(part.values[:], np.unique(part.labels, return_inverse=True)[1])


def gaussian_features(samples: Array, dim: int) -> Floats:
    """Unit-length features. Samples of one width always meet the same Φ."""
    features = samples @ np.random.RandomState(0).standard_normal((samples.shape[1], dim))
    return np.asarray(features / np.linalg.norm(features, axis=1, keepdims=True))


def first_per_class(labels: Ints, count: int) -> Ints:
    """The indices of each class's first samples, class by class."""
    return np.concatenate([np.flatnonzero(labels == label)[:count] for label in np.unique(labels)])
