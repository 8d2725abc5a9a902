"""One realization of a setting: all that is fixed before any training sample is seen."""

from dataclasses import dataclass

import numpy as np
import xxhash

from crdask import thresholds
from crdask.arrays import Floats, Ints
from crdask.preprocessing.projections import random_phi
from crdask.preprocessing.setting import Setting
from crdask.preprocessing.sparse_projection import DrawnPhi


@dataclass(frozen=True, eq=False)
class ProjectionDraw:
    """A `setting` with one realization of Φ.

    Attributes
    ----------
    seed, realization
        The job's seed and the realization's number, which decide a random Φ and any noise.
    phi : (dim, n_features)
        The random matrix or the user's own. It is None if Φ is learned, or there is none.
    """

    setting: Setting
    seed: int = 0
    realization: int = 0
    phi: Floats | DrawnPhi | None = None

    @classmethod
    def drawn(
        cls,
        setting: Setting,
        seed: int,
        realization: int,
        n_features: int,
        user_phi: Floats | None = None,
        sparse: bool = False,
    ) -> "ProjectionDraw":
        """Return a realization, with a random Φ if the setting has one.

        Parameters
        ----------
        setting, seed, realization
            As for `ProjectionDraw`.
        n_features
            The number of columns of Φ.
        user_phi : (dim, n_features)
            The user's own Φ, if there is one.
        sparse
            Whether the samples are sparse. If so, a large random Φ is not held whole.
        """
        if not (setting.random and setting.dim):
            return cls(setting, seed, realization, user_phi)
        arguments = seed, setting.projection, setting.dim, realization, n_features
        if sparse and setting.dim * n_features > thresholds.WHOLE_PHI_CELLS:
            return cls(setting, seed, realization, DrawnPhi(*arguments))
        return cls(setting, seed, realization, random_phi(*arguments))

    def expect(self, columns: Ints) -> None:
        """Draw these `columns` of Φ ahead of their use, if Φ is not held whole."""
        if isinstance(self.phi, DrawnPhi):
            self.phi.cache_columns(columns)

    def phi_hash(self) -> int:
        """Return a hash of the entries of Φ in float32."""
        if isinstance(self.phi, DrawnPhi):
            return self.phi.hash()
        return xxhash.xxh3_64_intdigest(np.asarray(self.phi, "<f4").data)
