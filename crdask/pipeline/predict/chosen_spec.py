"""The part of a sweep's spec that one of its models was chosen from.

It holds nothing that the run learned or chose, so an update can learn the model again from it.
"""

from collections.abc import Sequence
from dataclasses import replace

from crdask.combine.registry import default_combiner, parse_combiners
from crdask.config.options import ModelSelectionOptions
from crdask.preprocessing.setting import Setting
from crdask.store.run.choice import SettingChoice
from crdask.store.run.plan import Plan, PlannedCandidate, SettingPlan
from crdask.store.run.store import RunStore
from crdask.store.stored_spec import StoredCandidate, StoredSpec, StoredView


def spec_of_choice(
    store: RunStore,
    chosen: SettingChoice,
    allowed: Sequence[SettingChoice],
    options: ModelSelectionOptions,
) -> StoredSpec:
    """Narrow the sweep's spec to the method, the settings and the Φ that the options allow.

    Parameters
    ----------
    store
    chosen
        The model's setting.
    allowed
        The settings that match the options. The spec keeps those with the easiest condition (see
        `SettingPlan.hardness`), since any of them could have been chosen.
    options
    """
    setting_plan = chosen.setting_plan
    combiner, candidates, has_whole_views = _method(chosen, options.method)
    views = _views(setting_plan, candidates)

    # A later sweep may have left another plan, and a later `reduce` other candidates.
    plan = Plan.load(store) if store.read("plan") else None
    scale, is_pooled, is_auto = "auto", False, False
    if plan and (planned := _same_setting(plan, setting_plan)):
        scale = plan.spec.settings[0].scale
        is_unchanged = has_whole_views and planned.candidates == setting_plan.candidates
        is_pooled = is_unchanged and plan.spec.pool is not None
        is_auto = is_pooled and plan.spec.views == [None] and len(views) > 1
    reading = dict(plan.spec.reading) if plan else {}
    if setting_plan.positions:  # each map of a scene has its own marks for pixels with no class
        reading.pop("unlabelled", None)

    least_hardness = min(each.setting_plan.hardness for each in allowed)
    easiest = [
        each.setting_plan for each in allowed if each.setting_plan.hardness == least_hardness
    ]
    settings = [_as_asked(each.setting, scale, store.identity.n_classes) for each in easiest]
    phi = next((each.phi for each in easiest if each.phi), None)
    named = [] if is_pooled else candidates
    option_values = {str(value) for each in named for value in each.identity["options"].values()}
    names = {*option_values, str(phi), *(str(setting.occluder) for setting in settings)}
    realizations = (options.realization or 0,)
    return StoredSpec(
        combiner=combiner,
        views=[None] if is_auto else list(views.values()),
        pool="default" if is_pooled else None,
        candidates=[
            StoredCandidate(spelling=each.method, identity=each.identity, view=views[each.view])
            for each in named
        ],
        settings=sorted(dict.fromkeys(settings), key=lambda setting: setting.dim or float("inf")),
        realizations=chosen.realizations[: options.fuse] if options.fuse else realizations,
        matrices=sorted(names & set(store.folder.children("matrices"))),
        phi=phi,
        reading=reading,
    )


def _same_setting(plan: Plan, setting_plan: SettingPlan) -> SettingPlan | None:
    return next(
        (each for each in plan.setting_plans if each.contexts == setting_plan.contexts), None
    )


def _as_asked(setting: Setting, scale: str, n_classes: int) -> Setting:
    """Return the setting as the user asked for it, before the data settled its scale and `dim`.

    An `lda` projection onto all of Fisher's directions loses its `dim`, so that it still takes all
    of them if the number of classes changes.
    """
    has_every_direction = setting.projection == "lda" and setting.dim == n_classes - 1
    return replace(setting, scale=scale, dim=None if has_every_direction else setting.dim)


def _method(chosen: SettingChoice, method: str | None) -> tuple[str, list[PlannedCandidate], bool]:
    """Return the combiner, the candidates that it may weigh, and whether they are whole pools."""
    setting_plan, combiners = chosen.setting_plan, parse_combiners(chosen.blends)
    method = method or default_combiner(combiners)
    if method is None or method not in combiners:
        candidates = [each for each in setting_plan.candidates if method in (None, each.spelling)]
        return "tuned", candidates, False
    columns = combiners[method].chooses_from(setting_plan.members)
    candidates = [setting_plan.candidates[column] for column in columns]
    return method, candidates, all(candidate.blended for candidate in candidates)


def _views(
    setting_plan: SettingPlan, candidates: Sequence[PlannedCandidate]
) -> dict[str, StoredView]:
    return {
        each.view: StoredView(spelling=each.view, identity=setting_plan.view_identity(each.view))
        for each in candidates
    }
