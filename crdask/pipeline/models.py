"""Opening the model that a location and the choosing flags mean."""

import os

from crdask.errors import InputError
from crdask.files import open_folder
from crdask.pipeline.execution.local import LocalEngine
from crdask.pipeline.execution.progress import stage
from crdask.pipeline.options import Choosing
from crdask.pipeline.predict.selection import Opened, select
from crdask.pipeline.reduce.decisions import choice_from_summary
from crdask.store.choice import Choice
from crdask.store.exported import CARD, Exported
from crdask.store.outputs import Run
from crdask.store.run import RunStore, stored_identity


def open_model(
    location: str | os.PathLike[str], options: Choosing, engine: LocalEngine, quiet: bool = True
) -> Opened:
    """The model in an exported folder, or the one that `options` pick out of a run."""
    with stage("preparing the model", quiet):
        return _opened(location, options, engine)


def _opened(location: str | os.PathLike[str], options: Choosing, engine: LocalEngine) -> Opened:
    folder = open_folder(location)
    if CARD in folder.children():
        if asked := sorted(options.model_fields_set & set(Choosing.model_fields) - {"trust"}):
            raise InputError(
                f"{folder} is one exported model, so there is no --{asked[0]} to choose"
            )
        exported = Exported.open(folder).trusting(options.trust)
        return Opened(exported, exported.load(engine.map))
    stored_identity(folder)  # a newer format is refused before its choice is read
    if choice := Choice.load(folder):
        store = RunStore.open(open_folder(choice.run) if choice.run else folder)
        return select(store, choice, options, engine.map)
    run = Run.open(location)
    return select(run.store, choice_from_summary(run, engine), options, engine.map, released=True)
