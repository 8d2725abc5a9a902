"""Reducing other candidates than the last sweep's, from among all that the store holds."""

from collections.abc import Iterator, Sequence
from typing import Any

from crdask.errors import InputError
from crdask.methods.registry import parse_candidates
from crdask.methods.spelling import expand
from crdask.model.view_fitting import in_view, method_and_view
from crdask.readers import read_matrix
from crdask.store.records import digest
from crdask.store.run.plan import Plan, PlannedCandidate, SettingPlan, ViewPlan
from crdask.store.run.scores import stored_arrays
from crdask.store.run.store import RunStore
from crdask.views.registry import RAW


def with_candidates(
    store: RunStore, plan: Plan, blended: Sequence[str], baselines: Sequence[str]
) -> Plan:
    """A candidate that is spelt with no view is taken in each of the plan's, as in a sweep."""
    stored = {name: metadata["attributes"] for name, metadata in stored_arrays(store).items()}
    setting_plans = [
        _with_candidates(store, stored, setting_plan, blended, baselines)
        for setting_plan in plan.setting_plans
    ]
    found = {
        (entry.spelling, entry.view)
        for setting_plan in setting_plans
        for entry in setting_plan.candidates
    }
    for method, view in _spellings([*blended, *baselines]):
        if not any(spelling == in_view(method, view or own) for spelling, own in found):
            held = sorted({attributes["candidate"] for attributes in stored.values()})
            asked = in_view(method, view or RAW.spelling)
            raise InputError(f"the run holds no scores of {asked}; it has {'; '.join(held)}")
    setting_plans = [
        setting_plan
        for setting_plan in setting_plans
        if any(entry.blended for entry in setting_plan.candidates)
    ]
    if not setting_plans:
        raise InputError("every candidate is a baseline, which leaves nothing to blend")
    return plan.model_copy(update={"setting_plans": tuple(setting_plans)})


def _spellings(texts: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    for method, view in map(method_and_view, texts):
        yield from ((str(spec), view) for spec in expand(method))


def _with_candidates(
    store: RunStore,
    stored: dict[str, dict[str, Any]],
    setting_plan: SettingPlan,
    blended: Sequence[str],
    baselines: Sequence[str],
) -> SettingPlan:
    planned, setting_plan = (
        {e.spelling: e for e in setting_plan.candidates},
        _with_earlier_views(store, stored, setting_plan),
    )

    def named(texts: Sequence[str], in_blend: bool) -> Iterator[PlannedCandidate]:
        for method, asked in _spellings(texts):
            for view in [asked] if asked else setting_plan.by_view():
                entry = planned.get(in_view(method, view))
                entry = entry or PlannedCandidate.of(parse_candidates(method, read_matrix)[0], view)
                known = view in (RAW.spelling, *setting_plan.views)
                if known and setting_plan.array(store, entry, "test").path in stored:
                    yield entry.model_copy(update={"blended": in_blend})

    entries = [
        *(named(blended, True) if blended else setting_plan.candidates),
        *named(baselines, False),
    ]
    return setting_plan.with_candidates(
        list({digest([e.identity, e.view]): e for e in entries}.values())
    )


def _with_earlier_views(
    store: RunStore, stored: dict[str, dict[str, Any]], setting_plan: SettingPlan
) -> SettingPlan:
    """The cell, knowing too the views in which earlier sweeps scored its setting."""
    for name, attributes in stored.items():
        if attributes.get("features") and (view := attributes["view"]) not in setting_plan.views:
            views = setting_plan.views | {view: ViewPlan.model_validate(attributes["features"])}
            wider = setting_plan.model_copy(update={"views": views})
            entry = setting_plan.candidates[0].model_copy(
                update={"view": view, "identity": attributes["method"]}
            )
            if wider.array(store, entry, "test").path == name:
                setting_plan = wider
    return setting_plan
