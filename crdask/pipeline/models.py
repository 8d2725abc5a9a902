"""Opening the model that a location and the choosing flags mean.

Importing Dask and pandas takes longer than a small update, so it waits until they are needed.
"""

import os
from typing import TYPE_CHECKING

from crdask.config.options import ModelSelectionOptions
from crdask.errors import InputError
from crdask.files import Folder, open_folder
from crdask.parallel.progress import stage
from crdask.pipeline.predict.selection import OpenedModel, select
from crdask.store.model.exported import METADATA_FILE, ExportedModel
from crdask.store.model.serialize import SerializedModel
from crdask.store.run.choice import Choice, lost_choice
from crdask.store.run.store import RunStore, stored_identity

if TYPE_CHECKING:
    from crdask.parallel.local import LocalEngine


def open_model(
    location: str | os.PathLike[str],
    options: ModelSelectionOptions,
    engine: "LocalEngine",
    quiet: bool = True,
) -> OpenedModel:
    """The model in an exported folder, or the one that `options` pick out of a run."""
    with stage("preparing the model", quiet):
        return _opened(location, options, engine)


def open_packed(
    location: str | os.PathLike[str], options: ModelSelectionOptions
) -> SerializedModel:
    """The same model, of which an exported one is only read."""
    if exported := _exported(open_folder(location), options):
        return exported.packed()
    from crdask.parallel.start import local_engine

    opened = open_model(location, options, local_engine(), quiet=False)
    return SerializedModel.of(opened.source.metadata, opened.model)


def _exported(folder: Folder, options: ModelSelectionOptions) -> ExportedModel | None:
    if METADATA_FILE not in folder.children():
        return None
    if asked := sorted(
        options.model_fields_set & set(ModelSelectionOptions.model_fields) - {"trust"}
    ):
        raise InputError(f"{folder} is one exported model, so there is no --{asked[0]} to choose")
    return ExportedModel.open(folder).trusting(options.trust)


def _opened(
    location: str | os.PathLike[str], options: ModelSelectionOptions, engine: "LocalEngine"
) -> OpenedModel:
    folder = open_folder(location)
    if exported := _exported(folder, options):
        return OpenedModel(exported, exported.load(engine.map))
    identity = stored_identity(folder)  # a newer format is refused before its choice is read
    if choice := Choice.load(folder):
        store = RunStore.open(open_folder(choice.run) if choice.run else folder)
        return select(store, choice, options, engine.map)
    from crdask.outputs.run_folder import Run
    from crdask.outputs.summary import read_summary
    from crdask.pipeline.reduce.decisions import choice_from_summary

    summary = read_summary(folder)
    if identity is None and summary is None:
        raise InputError(
            f"{folder} is not a run, nor a model with its {METADATA_FILE}; check the path"
        )
    if lost := lost_choice(folder, summary):
        command = f"crdask reduce {folder}"
        if identity is None and summary:  # the outputs were written apart from their run
            command = f"crdask reduce {summary['run']} --out {folder}"
        raise InputError(
            f"{folder}/{lost} is damaged or missing, and it holds the model's weights. Learn them "
            f"again from the stored scores with: {command}"
        )
    run = Run.open(location)
    return select(run.store, choice_from_summary(run, engine), options, engine.map)
