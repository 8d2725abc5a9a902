"""The reducer's blends and choices, in the form in which the run stores them."""

from crdask.config.options import ReduceOptions
from crdask.errors import RunError
from crdask.outputs.run_folder import Run
from crdask.outputs.summary import json_number
from crdask.parallel.engine import Engine
from crdask.pipeline.block_status import read_block_status
from crdask.pipeline.reduce.completed_blocks import completed_splits
from crdask.pipeline.reduce.results import Reduction, SettingResult
from crdask.pipeline.reduce.stages import learn
from crdask.store import migrations
from crdask.store.run.choice import Choice, SettingChoice, StoredBlend, blend_key
from crdask.store.run.plan import Plan, matches

# The sweep's options with which `predict` must read new data too.
READ_OPTIONS = ("resize", "exclude", "impute", "id", "label_pattern")


def choice_of(reduction: Reduction, plan: Plan, run: str | None) -> Choice:
    """Return the record from which `predict` and `export` build a run's models.

    Parameters
    ----------
    reduction
        What was learned from the validation scores.
    plan
        The plan as it was reduced.
    run
        The folder that holds the store, or None if the choice is saved in that same folder.
    """
    return Choice(
        run=run,
        metric=reduction.metric,
        sample_schema=plan.sample_schema,
        reading={key: value for key, value in plan.job.items() if key in READ_OPTIONS},
        settings=[_setting_choice(setting) for setting in reduction.settings],
        chosen=reduction.settings.index(reduction.chosen),
    )


def _setting_choice(setting: SettingResult) -> SettingChoice:
    """Return a setting's choice, with the blends of its first split."""
    split = setting.splits[0]
    completed = split.completed
    blends: dict[str, dict[str, StoredBlend]] = {name: {} for name in completed.combiners}
    for fusion in split.fusions:
        key = blend_key(completed.realizations[: fusion.count])
        for name, blend in zip(completed.fusion_combiners, fusion.blends, strict=True):
            blends[name][key] = StoredBlend.of(blend)
    for result in split.by_realization:
        key = blend_key([result.realization])
        for name, blend in zip(completed.combiners, result.blends, strict=True):
            blends[name][key] = StoredBlend.of(blend)
    return SettingChoice(
        setting_plan=setting.setting_plan,
        columns=setting.columns,
        resample=completed.resample,
        realizations=completed.realizations,
        method=setting.methods[setting.choice],
        reason=setting.reason,
        validation=dict(zip(setting.methods, map(json_number, setting.validation), strict=True)),
        best_phi=dict(zip(setting.methods, setting.best_phi, strict=True)),
        blends=blends,
    )


def choice_from_summary(run: Run, engine: Engine) -> Choice:
    """Return the choice of a `run` that stores none, as in store format 1. Nothing is written.

    The blends are learned again from the stored scores, by `engine`, and the summary says which
    model the run chose.
    """
    chosen = migrations.choice_in_summary(run.summary)
    options = ReduceOptions(**chosen.reduce_options)
    block_status = read_block_status(run.store, run.plan, engine)
    completed = list(completed_splits(block_status, options, []))
    if not completed:
        raise RunError(f"{run.folder} has no finished results. Run the sweep again to finish it")
    choice = choice_of(learn(run.store, completed, engine), run.plan, None)
    for index, setting in enumerate(choice.settings):
        if matches(setting.columns, chosen.setting) and chosen.method in setting.validation:
            settings = choice.settings.copy()
            settings[index] = setting.model_copy(
                update={"method": chosen.method, "reason": chosen.reason}
            )
            return choice.model_copy(update={"settings": settings, "chosen": index})
    raise RunError(f"the scores of the model that {run.folder} chose are lost; run the sweep again")
