"""Damaged images as the training images of their class reconstruct them.

Regularised robust coding over the training images of all classes finds the damaged pixels. The
images of one class are then fitted to the other pixels. The result therefore shows the class that
the model named, whichever candidates named it, and never a mixture of classes.
"""

from dataclasses import dataclass
from math import ceil, prod, sqrt
from typing import NamedTuple, Self

import numpy as np

from crdask.arrays import Array, Floats, Ints, evenly_spaced, safe_divide, squared_norms
from crdask.methods.dictionary import Dictionary, Queries
from crdask.methods.families.robust import RRCMethod
from crdask.model.model import Model
from crdask.model.training_set import TrainingSet
from crdask.model.view_model import members_of

# These bound the cost, whatever the size of the images and of the training set.
MAX_FEATURES = 4096
MAX_ATOMS = 1000
MAX_CLASS_IMAGES = 100
PENALTY = 1e-3  # on the squared code of one class's images, each of unit length
RRC = RRCMethod.model_validate({})  # with its default options
# The methods that set a query's damaged features aside.
ROBUST_METHODS = ("rrc", "robust-src")


class Reconstruction(NamedTuple):
    """Images as their classes reconstruct them.

    Attributes
    ----------
    images : (n_images, height, width) or (n_images, height, width, n_channels)
        In the units of the images that were given.
    masks : (n_images, height, width)
        How far each pixel was ignored, from 0 if it is sound to 1 if it is surely damaged.
    """

    images: Floats
    masks: Floats

    @property
    def ignored_shares(self) -> Floats:
        """The share of each image's pixels that were more ignored than not."""
        return np.asarray((self.masks > 0.5).mean(axis=(1, 2)))


def ignores_damage(model: Model) -> bool:
    """Return whether a `model` gives weight to a method that sets damaged features aside."""
    pairs = zip(members_of(model.views), model.blend.is_used, strict=True)
    return any(is_used and member.name in ROBUST_METHODS for member, is_used in pairs)


@dataclass(frozen=True, eq=False)
class Reconstructor:
    """What reconstructs images from a model's training images.

    Attributes
    ----------
    training
        The images as they were read.
    shape
        The height, the width and any channels of an image.
    step
        Only every so many lines and columns are judged. They are picked and not averaged, since
        an average would spread one corrupted pixel over its sound neighbours.
    dictionary
        Those pixels of some training images from every class, at unit length.
    """

    training: TrainingSet
    shape: tuple[int, ...]
    step: int
    dictionary: Dictionary

    @classmethod
    def of(cls, training: TrainingSet, shape: tuple[int, ...]) -> Self:
        """Prepare to reconstruct from `training` images of this `shape`."""
        step = ceil(sqrt(prod(shape) / MAX_FEATURES))
        by_class = np.argsort(training.labels, kind="stable")
        rows = by_class[evenly_spaced(len(by_class), MAX_ATOMS)]
        pixels = np.array([_picked(training.values[row], shape, step).ravel() for row in rows])
        atoms = safe_divide(pixels, _lengths(pixels))
        dictionary = Dictionary.of(atoms, training.labels[rows], training.n_classes)
        RRC.coder(dictionary)  # fitted now, so that threads may share it
        return cls(training, shape, step, dictionary)

    def __call__(self, values: Array, classes: Ints) -> Reconstruction:
        """Reconstruct some images.

        Parameters
        ----------
        values : (n_images, n_features)
        classes : (n_images,)
            The index of the class that is to reconstruct each.
        """
        picked = np.array([_picked(row, self.shape, self.step) for row in values])
        queries = Queries.of(picked.reshape(len(picked), -1))
        damage = RRC.restore(self.dictionary, queries).damage.reshape(picked.shape)
        masks = damage.max(axis=3)  # a pixel is damaged if any of its channels is
        images = np.empty((len(values), prod(self.shape)), np.float32)
        for label in np.unique(classes):
            rows = np.flatnonzero(classes == label)
            images[rows] = self._fitted(label, picked[rows], masks[rows])
        lines, columns = (np.arange(length) // self.step for length in self.shape[:2])
        whole_masks = masks.astype(np.float32)[:, lines][:, :, columns]
        return Reconstruction(images.reshape(-1, *self.shape), whole_masks)

    def _fitted(self, label: int, picked: Floats, masks: Floats) -> Floats:
        """Return the sums of one class's images that best fit the pixels outside the `masks`."""
        members = np.flatnonzero(self.training.labels == label)
        members = members[evenly_spaced(len(members), MAX_CLASS_IMAGES)]
        images = np.nan_to_num(self.training.values[members]).astype(np.float32)
        atoms = np.array([_picked(image, self.shape, self.step).ravel() for image in images])
        lengths = _lengths(atoms)
        atoms = safe_divide(atoms, lengths)
        codes = np.empty((len(picked), len(atoms)))
        for row, (query, mask) in enumerate(zip(picked, masks, strict=True)):
            weighted = atoms * np.repeat(1 - mask, query.shape[2])
            gram = weighted @ atoms.T + PENALTY * np.eye(len(atoms))
            codes[row] = np.linalg.solve(gram, weighted @ query.ravel())
        return np.asarray(safe_divide(codes, lengths.T).astype(np.float32) @ images)


def _picked(values: Array, shape: tuple[int, ...], step: int) -> Floats:
    """Return every `step`-th line and column of one image, as (lines, columns, channels)."""
    pixels: Floats = values.reshape(*shape[:2], -1)[::step, ::step].astype(float)
    return np.nan_to_num(pixels)


def _lengths(rows: Floats) -> Floats:
    return np.sqrt(squared_norms(rows))[:, None]
