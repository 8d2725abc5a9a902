"""A whole model: a recipe, weights and training samples, which a refit turns into a classifier."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from crdask.arrays import Array, Floats, Ints, batches
from crdask.combine.blend import Blend
from crdask.methods.pool import Log
from crdask.methods.registry import Candidate, parse_candidates
from crdask.model.fitting import Fitted, Realization, Training
from crdask.model.sensor import Recipe, Sensor, Setting

BATCH_CELLS = 2**22
# Its scores are each class's share of the code, from which sparsity concentration is read.
CONCENTRATION = "lasso:eps=0.02,rule=magnitude"


@dataclass(frozen=True, eq=False)
class Model:
    """With several `sensors`, one for each Φ, the scores under them are averaged."""

    setting: Setting
    sensors: tuple[Sensor, ...]
    candidates: tuple[Candidate, ...]
    blend: Blend
    training: Training

    def with_concentration(self) -> "Model":
        """The model with CONCENTRATION as a last candidate, of no weight."""
        blend = replace(self.blend, weights=np.append(self.blend.weights, 0.0))
        return replace(
            self, candidates=(*self.candidates, *parse_candidates(CONCENTRATION)), blend=blend
        )

    def concentration_only(self) -> "Model":
        return replace(
            self, candidates=tuple(parse_candidates(CONCENTRATION)), blend=Blend(np.ones(1))
        )

    def fit(self) -> "Classifier":
        log, recipe = Log(), Recipe(self.setting)
        fitted = [
            Realization(recipe, self.training, s).fit(self.candidates, log) for s in self.sensors
        ]
        log.raise_first()
        return Classifier(tuple(fitted), self.blend)


@dataclass(frozen=True, eq=False)
class Classifier:
    fitted: tuple[Fitted, ...]
    blend: Blend

    def scores(self, samples: Array, measured: bool = False, skip: Iterable[int] = ()) -> Floats:
        """(n_samples, n_candidates, n_classes); NaN for those in `skip`.

        Samples that are `measured` hold each Φ's measurements, side by side.
        """
        log = Log(skipped=frozenset(skip))
        if measured:
            parts = np.split(np.asarray(samples, dtype=float), len(self.fitted), axis=1)
            found = (
                each.score(part, None, log) for each, part in zip(self.fitted, parts, strict=True)
            )
        else:
            found = (each.score(each.sensor(samples), samples, log) for each in self.fitted)
        total = sum(found, start=np.zeros(1))
        log.raise_first()
        return total / len(self.fitted)

    def parts(self, samples: Array) -> list[slice]:
        """Cuts of the samples whose scores are small enough to hold at once."""
        width = max(len(self.blend.weights) * self.fitted[0].pool.n_classes, samples.shape[1])
        return list(batches(len(samples), int(np.clip(BATCH_CELLS // width, 64, 2048))))

    @property
    def unused(self) -> Ints:
        return np.flatnonzero(self.blend.weights == 0)
