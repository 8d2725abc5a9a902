"""What varies through a whole spectrum or image within a class, such as a baseline or lighting.

A part that simply came from another sample would bring that sample's baseline with it, and so a
step that no real sample has. Models fail on such steps wherever they are, and every part would seem
to matter.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from crdask.arrays import Array, Floats, Ints, batches, evenly_spaced
from crdask.data.missing_values import column_means, with_gaps_filled
from crdask.model.training_set import TrainingSet

ATOMS = (64, 400)  # the fewest and the most training samples that it is learned from
CELLS = 2**23  # of those samples, as far as that allows


@dataclass(frozen=True, eq=False)
class SharedVariation:
    """A ridge regression, on the rest of the whole, of how a part deviates from its class's mean.

    whole : the features of the spectrum or image.
    atoms, deviations : (n_atoms, n_whole), training samples less their `means`, and less their
        own class's.
    gram, products : of the atoms, and of the centred `samples`, with the atoms.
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
        known, samples = (each[:, whole.start : whole.stop] for each in (training.values, samples))
        some = evenly_spaced(len(known), int(np.clip(CELLS // len(whole), *ATOMS)))
        means = column_means(known[some])
        atoms, labels = _centred(known[some], means), training.labels[some]
        deviations = np.empty_like(atoms)
        for label in np.unique(labels):
            centre = _centred(known[training.labels == label], means).mean(axis=0)
            deviations[labels == label] = atoms[labels == label] - centre
        cuts = batches(len(samples), len(atoms))
        products = np.concatenate([_centred(samples[cut], means) @ atoms.T for cut in cuts])
        return cls(whole, means, atoms, deviations, samples, atoms @ atoms.T, products)

    def within(self, features: Ints) -> Floats:
        """(n_samples, n_features): the deviation there that each sample's other features predict.

        The penalty is an atom's mean squared length, so only strong patterns count.
        """
        own = features - self.whole.start
        atoms, penalty = self.atoms[:, own], float(self.gram.diagonal().mean()) or 1.0
        gram = self.gram - atoms @ atoms.T + penalty * np.eye(len(atoms))
        products = self.products - _centred(self.samples[:, own], self.means[own]) @ atoms.T
        factor = scipy.linalg.cho_factor(gram)
        return np.asarray(products @ scipy.linalg.cho_solve(factor, self.deviations[:, own]))


def _centred(samples: Array, means: Floats) -> Floats:
    return np.asarray(with_gaps_filled(samples, means) - means)
