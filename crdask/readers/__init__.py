"""Readers that turn users' files into samples.

Start at `dataset.read_dataset`. Importing this package loads no format's library.
"""

from crdask.readers.contents import read_matrix
from crdask.readers.dataset import read_dataset, read_unlabelled
from crdask.readers.in_memory import read_frame, read_images, read_picture

__all__ = [
    "read_dataset",
    "read_frame",
    "read_images",
    "read_matrix",
    "read_picture",
    "read_unlabelled",
]
