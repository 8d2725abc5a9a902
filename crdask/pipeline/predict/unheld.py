"""Refitting a run's model on more training samples than a process should hold."""

from dataclasses import dataclass

from crdask.arrays import Ints
from crdask.combine.blend import Evidence
from crdask.config.options import Choosing, Placement, PredictJob, UpdateJob
from crdask.errors import InputError
from crdask.memory import usable_memory
from crdask.model.model import Compared, Model, TrainingSet, ViewModel
from crdask.model.training_mode import Demand
from crdask.model.without_samples import from_moments
from crdask.parallel.blas import one_blas_thread
from crdask.parallel.start import start_engine
from crdask.pipeline.moments import stored_training
from crdask.store.model.metadata import Card
from crdask.store.run.features import Features, places_of, recipe_of
from crdask.store.run.plan import Cell
from crdask.store.run.store import RunStore


@dataclass(frozen=True, eq=False)
class Refitted:
    """A model, with what cross-fitting on its own training samples gave."""

    model: Model
    evidence: Evidence
    compared: Compared


def uses_moments(demands: list[Demand], options: Choosing, row_bytes: int) -> bool:
    """Whether moments will do for each view's demand. If not, the samples must fit in memory."""
    if not (large := [demand for demand in demands if demand.large]):
        return False
    needs = [_need_of_flags(options), *(demand.need_of_atoms() for demand in demands)]
    if (need := next(filter(None, needs), None)) is None:
        return True
    size = sum(demand.held_bytes(row_bytes) for demand in large)
    if size > usable_memory():
        raise InputError(
            f"{large[0].shape.n_atoms:,} training samples take about {size / 1e9:,.1f} GB, more "
            f"than there is, and {need}, or refit on fewer with --rows split"
        )
    return False


def _need_of_flags(options: Choosing) -> str | None:
    if isinstance(options, UpdateJob):
        return "an update needs the samples themselves; run the sweep again on the new data"
    flags = ("explain", "false_accept", "reject_concentration") * isinstance(options, PredictJob)
    for flag in flags:
        if (value := getattr(options, flag)) is not None and value is not False:
            return f"--{flag.replace('_', '-')} needs the samples themselves; leave it out"
    return None


def refitted(
    store: RunStore, cell: Cell, card: Card, rows: Ints, demand: Demand, options: Choosing
) -> Refitted:
    """The passes run wherever the job does."""
    view, width = demand.view, demand.shape.n_raw_features
    recipes = tuple(recipe_of(store, cell, view, n, width, False) for n in card.realizations)
    placement = options if isinstance(options, Placement) else None
    with start_engine(placement or Placement.model_validate({})) as engine, one_blas_thread():
        engine.watch(store)
        training = stored_training(store, rows, engine)
        places = places_of(store, cell, training.rows) if card.gap else None
        units = store.units()[training.rows]
        known = TrainingSet(training, card.layout, units, places=places, gap=card.gap)
        transform = Features.unlearned(store, cell, view, card.layout).transform
        whole = ViewModel(view, transform, training, recipes, tuple(demand.candidates))
        own, known, evidence, compared = from_moments(whole, known, card.metric)
    matrices = {name: store.matrix(name) for name in card.matrices}
    return Refitted(Model((own,), card.blend, known, matrices), evidence, compared)
