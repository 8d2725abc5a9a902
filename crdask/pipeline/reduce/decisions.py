"""The reducer's blends and choices, in the form in which the run keeps them."""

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

READING = ("resize", "exclude", "impute", "id", "label_pattern")


def choice_of(reduction: Reduction, plan: Plan, run: str | None) -> Choice:
    return Choice(
        run=run,
        metric=reduction.metric,
        sample_schema=plan.sample_schema,
        reading={key: value for key, value in plan.job.items() if key in READING},
        settings=[_setting_choice(setting) for setting in reduction.settings],
        chosen=reduction.settings.index(reduction.chosen),
    )


def _setting_choice(setting: SettingResult) -> SettingChoice:
    first = setting.splits[0]
    finished = first.finished
    blends: dict[str, dict[str, StoredBlend]] = {name: {} for name in finished.combiners}
    for fusion in first.fusions:
        for name, blend in zip(finished.fusing, fusion.blends, strict=True):
            blends[name][blend_key(finished.realizations[: fusion.count])] = StoredBlend.of(blend)
    for realization, validated in zip(finished.realizations, first.validated, strict=True):
        for name, blend in zip(finished.combiners, validated.blends, strict=True):
            blends[name][blend_key([realization])] = StoredBlend.of(blend)
    return SettingChoice(
        setting_plan=setting.setting_plan,
        columns=setting.columns,
        resample=finished.resample,
        realizations=finished.realizations,
        method=setting.methods[setting.choice],
        reason=setting.reason,
        validation=dict(zip(setting.methods, map(json_number, setting.validation), strict=True)),
        best_phi=dict(zip(setting.methods, setting.best_phi, strict=True)),
        blends=blends,
    )


def choice_from_summary(run: Run, engine: Engine) -> Choice:
    """For a run that holds no choice, as in store format 1. Nothing is written.

    Its stored scores give the blends again, and its summary says which model it chose.
    """
    chosen = migrations.choice_in_summary(run.summary)
    options = ReduceOptions(**chosen.reduce_options)
    finished = list(completed_splits(read_block_status(run.store, run.plan, engine), options, []))
    if not finished:
        raise RunError(f"{run.folder} has no finished realization; run the sweep again")
    choice = choice_of(learn(run.store, finished, engine), run.plan, None)
    for place, setting in enumerate(choice.settings):
        if matches(setting.columns, chosen.setting) and chosen.method in setting.validation:
            settings = choice.settings.copy()
            settings[place] = setting.model_copy(
                update={"method": chosen.method, "reason": chosen.reason}
            )
            return choice.model_copy(update={"settings": settings, "chosen": place})
    raise RunError(f"the scores of the model that {run.folder} chose are lost; run the sweep again")
