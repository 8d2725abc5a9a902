"""IDX, the format of MNIST and its relatives."""

import re
from math import prod

import numpy as np

from crdask.readers.arrayfiles.variables import Variable
from crdask.readers.files import File
from crdask.readers.names import by

_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def idx_variables(file: File) -> list[Variable]:
    with file.reading("an IDX file"):
        head = file.head()
        shape = tuple(np.frombuffer(head, ">u4", count=head[3], offset=4).tolist())
        file.check_size(prod(shape), f"its header ({by(shape)})")
        values = np.frombuffer(file.read(), _TYPES[head[2]], offset=4 + 4 * head[3]).reshape(shape)
    return [Variable.holding(file, "labels" if values.ndim == 1 else "images", values)]


def labels_beside(images: File) -> File | None:
    """`train-labels-idx1-ubyte` for `train-images-idx3-ubyte`, packed or not."""
    unpacked = images.base.removesuffix(images.packing)
    base = re.sub(r"idx\d", "idx1", unpacked.replace("images", "labels"))
    choices = [images.parent / (base + packing) for packing in (images.packing, "", ".gz")]
    return next((file for file in choices if base != unpacked and file.is_file()), None)
