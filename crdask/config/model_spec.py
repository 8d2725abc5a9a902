"""From a job's flags to the model that they ask for. This is all that precedes reading the data."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np

from crdask.arrays import Floats
from crdask.combine.registry import parse_combiners
from crdask.config.options import Job
from crdask.errors import InputError
from crdask.methods.registry import MatrixSource, parse_candidates
from crdask.methods.weights import Given
from crdask.model.spec import ModelSpec, NamedCandidate
from crdask.model.view_fitting import method_and_view
from crdask.preprocessing.damage import as_occluder
from crdask.preprocessing.setting import Setting
from crdask.readers import read_matrix, read_picture
from crdask.store.records import digest
from crdask.views.registry import NamedView, parse_views

# The flags that find the labels and the subjects in a training file.
LABELLING_FLAGS = ("label", "features", "label_pattern", "group", "group_pattern")


def spec_of(job: Job, matrices: MatrixSource | None = None) -> ModelSpec:
    """Parse the spellings of a `job`, and return its spec.

    `matrices` gives the user's own weights by name. By default they are read from files.
    """

    def from_file(name: str) -> Floats:
        beside_the_data = Path(job.data_dir or "", name)
        return read_matrix(str(beside_the_data) if beside_the_data.exists() else name)

    phi, occluders = _own_phi(job), _occluders(job)
    candidates = [
        *_named_candidates(job.candidate, matrices or from_file, blended=True),
        *_named_candidates(job.baseline, matrices or from_file, blended=False),
    ]
    parse_combiners(job.combiner)
    views: list[NamedView | None] = []
    for spelling in job.views:
        views += [None] if spelling == "auto" else parse_views(spelling)
    recorded = (*LABELLING_FLAGS, "unlabelled")
    return ModelSpec(
        views=tuple(views),
        names_views=bool(job.view),
        candidates=tuple(candidates),
        pool=None if job.candidate else "default",
        settings=tuple(_settings(job, phi, next(iter(occluders), None))),
        combiners=tuple(job.combiner),
        metric=job.metric,
        seed=job.seed,
        phi=phi,
        phi_name=None if phi is None else digest([phi.shape, Given("phi", phi.ravel()).digest]),
        occluders=occluders,
        reading={flag: value for flag, value in job.in_words().items() if flag in recorded},
    )


def _own_phi(job: Job) -> Floats | None:
    if job.phi is None:
        return None
    given = read_matrix(job.phi) if isinstance(job.phi, str) else job.phi
    phi = np.array(given, dtype=float, ndmin=2, order="C")
    if phi.ndim != 2 or not np.isfinite(phi).all():
        raise InputError("--phi must be a matrix of finite numbers")
    return phi


def _occluders(job: Job) -> dict[str, Floats]:
    """Return the picture of --occluder, if there is one, by the name under which it is stored."""
    if job.occluder is None:
        return {}
    picture = as_occluder(read_picture(job.occluder, "--occluder"))
    return {Given("occluder", picture.ravel()).digest: picture}


def _named_candidates(
    spellings: Iterable[str], matrices: MatrixSource, blended: bool
) -> Iterator[NamedCandidate]:
    for method, view_spelling in map(method_and_view, spellings):
        views: Sequence[NamedView | None] = parse_views(view_spelling) if view_spelling else [None]
        for view, candidate in product(views, parse_candidates(method, matrices)):
            yield NamedCandidate(candidate, view, blended)


def _settings(job: Job, phi: Floats | None, occluder: str | None) -> Iterator[Setting]:
    """Yield every combination of the flags for the sensor and for damage."""
    for projection in job.projections:
        dims: Sequence[int | None] = job.dim or [None]
        if projection == "none":
            dims = [None]
        elif projection == "file":
            dims = [None if phi is None else len(phi)]
        for dim, noise, bits in product(dims, job.noise or [None], job.bits or [0]):
            sensor = Setting(job.scale, projection, dim, noise, bits or None, job.impute)
            for occlude, corrupt in product(job.occlude or [0], job.corrupt or [0]):
                damaged = replace(sensor, occlude=occlude or None, corrupt=corrupt or None)
                yield replace(damaged, occluder=occluder) if occlude else damaged
