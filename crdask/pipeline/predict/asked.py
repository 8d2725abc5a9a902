"""What a run's model was chosen from, without anything that the run learned or chose."""

from collections.abc import Sequence
from dataclasses import replace

from crdask.combine.registry import default_combiner, parse_combiners
from crdask.config.options import Job, ModelSelectionOptions
from crdask.model.view_fitting import in_view
from crdask.preprocessing.sensor import Setting
from crdask.store.model.metadata import StoredCandidate, StoredSpec, StoredView
from crdask.store.run.choice import SettingChoice
from crdask.store.run.plan import Plan, PlannedCandidate, SettingPlan
from crdask.store.run.store import RunStore
from crdask.views.registry import RAW

LABELLING = ("label", "features", "label_pattern", "group", "group_pattern")


def asked_of(
    store: RunStore,
    chosen: SettingChoice,
    allowed: Sequence[SettingChoice],
    options: ModelSelectionOptions,
) -> StoredSpec:
    """`allowed` are the settings that the flags left, of which the easiest could be chosen."""
    setting_plan, plan = chosen.setting_plan, Plan.load(store) if store.read("plan") else None
    # A later sweep may have left another plan, and a later `reduce` other candidates.
    plans, flags = (plan.setting_plans, plan.job) if plan else ((), {})
    planned = next((each for each in plans if each.contexts == setting_plan.contexts), None)
    job = Job.model_construct(**flags)
    combiner, entries, whole = _method(chosen, options.method)
    pooled = (
        whole
        and planned is not None
        and planned.candidates == setting_plan.candidates
        and not job.candidate
    )
    auto = pooled and list(job.views) == ["auto"] and len(_views(setting_plan, entries)) > 1
    easiest = min(each.setting_plan.hardness for each in allowed)
    setting_plans = [each.setting_plan for each in allowed if each.setting_plan.hardness == easiest]
    scale = job.scale if planned else "auto"
    settings = [as_asked(each.setting, scale, store.identity.n_classes) for each in setting_plans]
    named = [] if pooled else entries
    phi = next((each.phi for each in setting_plans if each.phi), None)
    values = {str(value) for entry in named for value in entry.identity["options"].values()}
    # Each map of a scene has its own marks for pixels with no class.
    recorded = LABELLING if setting_plan.positions else (*LABELLING, "unlabelled")
    first = (options.realization or 0,)
    return StoredSpec(
        combiner=combiner,
        views=[None] if auto else list(_views(setting_plan, entries).values()),
        pool="default" if pooled else None,
        candidates=[_candidate(setting_plan, entry) for entry in named],
        settings=sorted(dict.fromkeys(settings), key=lambda each: each.dim or float("inf")),
        realizations=chosen.realizations[: options.fuse] if options.fuse else first,
        matrices=sorted({*values, str(phi)} & set(store.folder.children("matrices"))),
        phi=phi,
        reading={key: value for key, value in flags.items() if key in recorded},
    )


def as_asked(setting: Setting, scale: str, n_classes: int) -> Setting:
    """All of Fisher's directions stay all of them, however many classes there come to be."""
    every = setting.projection == "lda" and setting.dim == n_classes - 1
    return replace(setting, scale=scale, dim=None if every else setting.dim)


def _method(chosen: SettingChoice, method: str | None) -> tuple[str, list[PlannedCandidate], bool]:
    """The combiner, the candidates that it may weigh, and whether those are whole views' pools."""
    setting_plan, combiners = chosen.setting_plan, parse_combiners(chosen.blends)
    method = method or default_combiner(combiners)
    if method not in combiners:
        own = [entry for entry in setting_plan.candidates if method in (None, entry.spelling)]
        return "tuned", own, False
    assert method is not None
    combiner = combiners[method]
    own = [setting_plan.candidates[place] for place in combiner.chooses_from(setting_plan.members)]
    return method, own, all(entry.blended for entry in own)


def _views(setting_plan: SettingPlan, entries: Sequence[PlannedCandidate]) -> dict[str, StoredView]:
    return {
        name: StoredView(spelling=name, identity=setting_plan.views[name].identity)
        if name in setting_plan.views
        else StoredView.of(RAW)
        for name in (entry.view for entry in entries)
    }


def _candidate(setting_plan: SettingPlan, entry: PlannedCandidate) -> StoredCandidate:
    spelling = entry.spelling.removesuffix(in_view("", entry.view))
    view = _views(setting_plan, [entry])[entry.view]
    return StoredCandidate(spelling=spelling, identity=entry.identity, view=view)
