"""Refitting a run's model on more training samples than a process should hold."""

from dataclasses import dataclass

from crdask.arrays import Ints
from crdask.combine.blend import ValidationScores
from crdask.config.options import ModelSelectionOptions, PredictJob, SchedulerOptions, UpdateJob
from crdask.errors import InputError
from crdask.memory import usable_memory
from crdask.model.model import Compared, Model, TrainingSet, ViewModel
from crdask.model.training_mode import FitRequirements
from crdask.model.without_samples import from_moments
from crdask.parallel.blas import one_blas_thread
from crdask.parallel.start import start_engine
from crdask.pipeline.moments import stored_training
from crdask.store.model.metadata import ModelMetadata
from crdask.store.run.features import StoredFeatures, positions_of, recipe_of
from crdask.store.run.plan import SettingPlan
from crdask.store.run.store import RunStore


@dataclass(frozen=True, eq=False)
class Refitted:
    """A model, with what cross-fitting on its own training samples gave."""

    model: Model
    validation_scores: ValidationScores
    compared: Compared


def uses_moments(
    demands: list[FitRequirements], options: ModelSelectionOptions, row_bytes: int
) -> bool:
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


def _need_of_flags(options: ModelSelectionOptions) -> str | None:
    if isinstance(options, UpdateJob):
        return "an update needs the samples themselves; run the sweep again on the new data"
    flags = ("explain", "false_accept", "reject_concentration") * isinstance(options, PredictJob)
    for flag in flags:
        if (value := getattr(options, flag)) is not None and value is not False:
            return f"--{flag.replace('_', '-')} needs the samples themselves; leave it out"
    return None


def refitted(
    store: RunStore,
    setting_plan: SettingPlan,
    metadata: ModelMetadata,
    rows: Ints,
    demand: FitRequirements,
    options: ModelSelectionOptions,
) -> Refitted:
    """The passes run wherever the job does."""
    view, width = demand.view, demand.shape.n_raw_features
    recipes = tuple(
        recipe_of(store, setting_plan, view, n, width, False) for n in metadata.realizations
    )
    placement = options if isinstance(options, SchedulerOptions) else None
    with (
        start_engine(placement or SchedulerOptions.model_validate({})) as engine,
        one_blas_thread(),
    ):
        engine.watch(store)
        training = stored_training(store, rows, engine)
        places = positions_of(store, setting_plan, training.rows) if metadata.gap else None
        units = store.units()[training.rows]
        known = TrainingSet(
            training, metadata.sample_schema, units, positions=places, gap=metadata.gap
        )
        transform = StoredFeatures.unlearned(
            store, setting_plan, view, metadata.sample_schema
        ).transform
        whole = ViewModel(view, transform, training, recipes, tuple(demand.candidates))
        own, known, validation_scores, compared = from_moments(whole, known, metadata.metric)
    matrices = {name: store.matrix(name) for name in metadata.matrices}
    return Refitted(Model((own,), metadata.blend, known, matrices), validation_scores, compared)
