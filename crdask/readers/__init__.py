"""Users' files as samples. Importing this loads no format's library."""

from crdask.readers.dataset import read_dataset, read_unlabelled
from crdask.readers.images.listed import read_images
from crdask.readers.matrices import read_matrix
from crdask.readers.memory import read_frame

__all__ = ["read_dataset", "read_frame", "read_images", "read_matrix", "read_unlabelled"]
