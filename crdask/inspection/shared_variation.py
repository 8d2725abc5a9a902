"""What varies through a whole spectrum or image within a class, such as a baseline or lighting.

A part that simply came from another sample would bring that sample's baseline with it, and so a
step that no real sample has. Models fail on such steps wherever they are, and every part would seem
to matter.

So each sample keeps the share of the part that its other features predict. That prediction is
linear, so the importance of a region that is at times far brighter than the rest can be overstated.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from crdask.arrays import Array, Floats, Ints, batches, evenly_spaced
from crdask.data.missing_values import column_means, with_gaps_filled
from crdask.model.training_set import TrainingSet

# The regression learns from as many training samples as hold TARGET_VALUES, within these limits.
MIN_ATOMS = 64
MAX_ATOMS = 400
TARGET_VALUES = 2**23


@dataclass(frozen=True, eq=False)
class SharedVariation:
    """A ridge regression from the other features to a part's deviation from its class's mean.

    Attributes
    ----------
    whole
        The features of the spectrum or image.
    means : (n_whole,)
        The means of the training samples that serve as atoms.
    atoms, deviations : (n_atoms, n_whole)
        Those training samples less `means`, and less the mean of their own class.
    samples : (n_samples, n_whole)
        The samples for which deviations are predicted.
    gram : (n_atoms, n_atoms)
        The products of the atoms with each other.
    products : (n_samples, n_atoms)
        The products of the centred `samples` with the atoms.
    """

    whole: range
    means: Floats
    atoms: Floats
    deviations: Floats
    samples: Array
    gram: Floats
    products: Floats

    @classmethod
    def fitted(cls, training: TrainingSet, samples: Array, whole: range) -> "SharedVariation":
        """Compute what the regressions for all the parts of one spectrum or image have in common.

        Parameters
        ----------
        training
            The labelled samples to learn from.
        samples : (n_samples, n_features)
            The samples for which deviations will be predicted.
        whole
            The features of the spectrum or image.
        """
        training_values = training.values[:, whole.start : whole.stop]
        samples = samples[:, whole.start : whole.stop]
        rows = evenly_spaced(
            len(training_values), int(np.clip(TARGET_VALUES // len(whole), MIN_ATOMS, MAX_ATOMS))
        )
        means = column_means(training_values[rows])
        atoms = _centred(training_values[rows], means)
        labels = training.labels[rows]
        deviations = np.empty_like(atoms)
        for label in np.unique(labels):
            centre = _centred(training_values[training.labels == label], means).mean(axis=0)
            deviations[labels == label] = atoms[labels == label] - centre
        cuts = batches(len(samples), len(atoms))
        products = np.concatenate([_centred(samples[cut], means) @ atoms.T for cut in cuts])
        return cls(whole, means, atoms, deviations, samples, atoms @ atoms.T, products)

    def within(self, features: Ints) -> Floats:
        """Return the deviation in `features` that each sample's other features predict.

        The result is (n_samples, len(features)). The penalty is an atom's mean squared length, so
        only strong patterns count.
        """
        columns = features - self.whole.start
        atoms = self.atoms[:, columns]
        penalty = float(self.gram.diagonal().mean()) or 1.0
        gram = self.gram - atoms @ atoms.T + penalty * np.eye(len(atoms))
        products = self.products - _centred(self.samples[:, columns], self.means[columns]) @ atoms.T
        factor = scipy.linalg.cho_factor(gram)
        return np.asarray(products @ scipy.linalg.cho_solve(factor, self.deviations[:, columns]))


def _centred(samples: Array, means: Floats) -> Floats:
    return np.asarray(with_gaps_filled(samples, means) - means)
