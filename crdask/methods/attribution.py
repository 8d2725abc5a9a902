"""Attributions, which say how much each atom adds to the case for its own class.

A method writes the query z as Σsⱼψⱼ, over the whole dictionary or over each class alone. The
attribution of atom j is sⱼ⟨ψⱼ, z⟩, in the space where that code is found, so the attributions of a
class sum to ⟨Ψᵢsᵢ, z⟩. Under a rule that reads only the coefficients, it is sⱼ or |sⱼ|.

Most scorers never form the code, so `Method.fit_attributor` is a fit of its own.
"""

from collections.abc import Callable

import numpy as np

from crdask.arrays import Bools, Floats, Ints
from crdask.methods.dictionary import Dictionary, Queries

# From queries, and an (n_queries, n_classes) mask of the classes that are wanted for each, to
# (n_queries, n_atoms) attributions. Those of the other classes may be left as 0.
Attributor = Callable[[Queries, Bools], Floats]
# From queries, and the indices of some of them, to the attributions of one class's atoms.
ClassAttributor = Callable[[Queries, Ints], Floats]


def for_all_classes(attribute: Callable[[Queries], Floats]) -> Attributor:
    """Return an attributor that calls `attribute` for all atoms, whichever classes are wanted."""
    return lambda queries, wanted: attribute(queries)


def class_by_class(
    dictionary: Dictionary, fit_class: Callable[[slice], ClassAttributor]
) -> Attributor:
    """Return an attributor that works only on the wanted classes, of which a query has few.

    `fit_class` is called once for each class of `dictionary` that has atoms, with their slice.
    """
    classes = dictionary.classes
    n_atoms = len(dictionary.atoms)
    attributors = {
        label: fit_class(part) for label, part in enumerate(classes) if part.stop > part.start
    }

    def attribute(queries: Queries, wanted: Bools) -> Floats:
        attributions = np.zeros((len(wanted), n_atoms))
        for label in attributors.keys() & np.flatnonzero(wanted.any(axis=0)).tolist():
            rows = np.flatnonzero(wanted[:, label])
            attributions[rows, classes[label]] = attributors[label](queries, rows)
        return attributions

    return attribute
