"""A view's fitted scaling and candidates, as an exported model keeps them to load quickly.

They are objects of this version's classes, so another version passes over them and fits again from
the training samples. So does a candidate whose scorer holds any other class, such as a user's own.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from crdask.arrays import Array
from crdask.methods.coding import CodeScorer, LinearCoder
from crdask.methods.dictionary import Dictionary, FullSamples, QueryTransform
from crdask.methods.families.nrc import NonNegativeCoder
from crdask.methods.families.procrc import ProCRCScorer
from crdask.methods.families.ridge import KernelRidgeScorer, RidgeResiduals, SumScorer
from crdask.methods.families.subspace import FullDistance, SubspaceDistance, Subspaces
from crdask.methods.kernels import Kernel, KernelValues, Landmarks, SpanCoordinates
from crdask.methods.linalg.axes import Axes
from crdask.methods.pool import Pool
from crdask.methods.relevance import ChannelSelection
from crdask.methods.weights import Whitening
from crdask.model.fitting import FittedPool
from crdask.model.view_model import ViewModel
from crdask.preprocessing.distortion import Distortion
from crdask.preprocessing.scaling import Scaling
from crdask.preprocessing.sensor import Sensor
from crdask.store.model.packing import Packer, Unpacker
from crdask.version import __version__

# A model may come from anyone, so a class belongs here only if no values of its fields can make it
# read or write outside an array. NumPy checks shapes itself, and compiled kernels do not.
CLASSES = (
    *(FittedPool, Distortion, Scaling, Pool),
    *(Dictionary, QueryTransform, FullSamples, Whitening, ChannelSelection),
    *(Kernel, KernelValues, Landmarks, SpanCoordinates),
    *(Axes, Subspaces, SubspaceDistance, FullDistance),
    *(RidgeResiduals, SumScorer, KernelRidgeScorer),
    *(CodeScorer, LinearCoder, NonNegativeCoder, ProCRCScorer),
)


def pack_fits(view_model: ViewModel) -> Array:
    """Return the fit of a `view_model` under each Φ as bytes. It is fitted now if need be."""
    fits = view_model.fit()
    known = _known_steps(view_model, [fit.sensor for fit in fits])
    known |= _known_atoms(view_model, fits[0])
    packer = Packer(CLASSES, known, {Subspaces: Subspaces.trimmed})
    learned = []
    for fit in fits:
        pairs = zip(view_model.candidates, fit.pool.scorers, strict=True)
        parts = [candidate.method.learned(scorer) for candidate, scorer in pairs if scorer]
        learned.append([part if packer.accepts(part) else None for part in parts])
    steps = [replace(fit, pool=replace(fit.pool, scorers=())) for fit in fits]
    return packer.pack({"version": __version__, "steps": steps, "learned": learned})


def restore_fits(view_model: ViewModel, packed: Array) -> None:
    """Give a `view_model` the fits that `pack_fits` has `packed`, unless another version did."""
    with suppress(ValueError):
        view_model.fits[:] = _unpacked(view_model, Unpacker(packed, CLASSES))


def _unpacked(view_model: ViewModel, unpacker: Unpacker) -> list[FittedPool]:
    if unpacker.get("version", {}) != __version__:
        raise ValueError("another version's classes may mean something else")
    steps = unpacker.get("steps", _known_steps(view_model, view_model.sensors()))
    learned = unpacker.get("learned", _known_atoms(view_model, steps[0]))

    candidates = view_model.candidates
    missing = [index for index in range(len(candidates)) if any(p[index] is None for p in learned)]
    refitted = view_model.fit_candidates([candidates[i] for i in missing]) if missing else []
    fits = []
    for number, (fit, parts) in enumerate(zip(steps, learned, strict=True)):
        scorers = [
            None if part is None else candidate.method.scorer_of(part)
            for candidate, part in zip(candidates, parts, strict=True)
        ]
        for position, index in enumerate(missing):
            scorers[index] = refitted[number].pool.scorers[position]
        fits.append(replace(fit, pool=replace(fit.pool, scorers=tuple(scorers))))
    return fits


def _known_steps(view_model: ViewModel, sensors: Sequence[Sensor]) -> dict[str, object]:
    """Return each Φ's draw and sensor, which the model saves in files of their own."""
    known: dict[str, object] = {}
    for index, (draw, sensor) in enumerate(zip(view_model.projections, sensors, strict=True)):
        known |= {f"draw {index}": draw, f"sensor {index}": sensor}
    return known


def _known_atoms(view_model: ViewModel, steps: FittedPool) -> dict[str, object]:
    """Return the atoms if they are only the scaled features, which the model holds already."""
    training = view_model.training
    if view_model.moments or steps.sensor.phi is not None:
        return {}
    features, _ = steps.scaling(steps.sensor(training.values))
    return {"atoms": Dictionary.of(features, training.labels, training.n_classes).atoms}
