"""Learning a model from samples in memory, by the same steps that a sweep takes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from crdask.arrays import Bools, Floats
from crdask.combine.blend import Evidence, Metric
from crdask.errors import InputError, unknown
from crdask.methods.pool import Log
from crdask.methods.registry import Candidate
from crdask.model.census import ROLES, Census, row_hashes, units_of
from crdask.model.fitting import Realization, Training
from crdask.model.projections import PROJECTIONS, random_phi
from crdask.model.scaling import SCALINGS, choose_scaling
from crdask.model.sensor import Recipe, Setting, check_dimension
from crdask.model.splits import UNUSED, Split, draw_folds
from crdask.model.streams import stream

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]


def recipe_for(
    training: Training, scale: str, projection: str | None, dim: int | None, seed: int
) -> Recipe:
    """The first realization of the setting that a sweep would make of these options."""
    n_samples, n_features = training.samples.shape
    projection = projection or ("gaussian" if dim else "none")
    projections = [name for name in PROJECTIONS if name != "file"]
    for kind, name, known in (("scale", scale, SCALINGS), ("projection", projection, projections)):
        if name not in known:
            raise unknown(kind, name, known)
    if projection == "lda":
        dim = dim or min(training.n_classes - 1, n_features)
    if (projection == "none") != (dim is None) or (dim is not None and dim < 1):
        raise InputError(f"projection {projection} cannot have dim={dim}")
    if scale == "auto":
        scale, _ = choose_scaling(training.samples, dim or n_features, False, projection)
    setting = Setting(scale, projection, dim)
    check_dimension(setting, n_features, n_samples, training.n_classes)
    phi = random_phi(seed, projection, dim, 0, n_features) if dim and setting.random else None
    return Recipe(setting, seed, 0, phi)


def cross_fitted_evidence(
    realization: Realization,
    candidates: Sequence[Candidate],
    metric: Metric,
    groups: Any,
    mapper: Mapper,
) -> Evidence:
    """Validation scores for the training samples, each from a fit that never saw it."""
    training = realization.training
    count = len(training.labels)
    units = units_of(row_hashes(training.samples), groups)
    census = Census(training.labels, units, (), training.n_classes, {"train": count})
    roles = np.full(count, ROLES.index("train"))
    split = Split(roles, draw_folds(census, roles, stream(realization.recipe.seed, "folds", 0)))

    def held_out(held: Bools) -> Floats:
        log = Log()
        scores = realization.cross_fit(candidates, log, held)
        log.raise_first()
        return scores

    rows, holdouts = np.flatnonzero(split.folds != UNUSED), split.holdouts()
    scores = np.empty((len(rows), len(candidates), training.n_classes), dtype=np.float32)
    for held, found in zip(holdouts, mapper(held_out, holdouts), strict=True):
        scores[held[rows]] = found
    return Evidence(scores, training.labels[rows], split.folds[rows], metric)
