"""The data that a sweep uses when it is given none."""

from crdask.data.schema import Schema
from crdask.readers.samples import Dataset, FileSamples


def demo_digits() -> Dataset:
    """Return scikit-learn's handwritten digits, which are 1,797 images of 8x8 pixels."""
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    schema = Schema(images.shape[1], image_shape=(8, 8))
    digits = FileSamples(images, schema, labels.astype(str), source="scikit-learn's digits")
    return Dataset("digits", digits)
