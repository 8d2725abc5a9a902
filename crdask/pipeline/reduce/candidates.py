"""Reducing other candidates than the last sweep's, from among all that the store holds."""

from collections.abc import Iterator, Sequence
from typing import Any

from crdask.config.aliases import plain_spelling
from crdask.errors import InputError
from crdask.methods.registry import METHODS, parse_candidates
from crdask.methods.spelling import expand
from crdask.model.view_fitting import in_view, method_and_view
from crdask.outputs.method_names import Pairs, find_method
from crdask.readers import read_matrix
from crdask.store.records import digest
from crdask.store.run.plan import Plan, PlannedCandidate, SettingPlan, ViewPlan
from crdask.store.run.scores import stored_arrays
from crdask.store.run.store import RunStore
from crdask.views.registry import RAW

StoredArrays = dict[str, dict[str, Any]]  # the attributes of each array of scores, by its path


def with_candidates(
    store: RunStore, plan: Plan, blended: Sequence[str], baselines: Sequence[str], names: Pairs = ()
) -> Plan:
    """Return the plan with other candidates, whose scores the store must already hold.

    Parameters
    ----------
    store, plan
        The run's store, and the plan of its last sweep.
    blended, baselines
        The spellings of `--candidate` and `--baseline`. One with no view is taken in each of the
        plan's views, as in a sweep. If `blended` is empty, the plan's candidates stay.
    names
        The user's names for candidates. These and the field's names may stand for spellings.
    """
    names = list(names)
    blended = [_spelling_of(text, plan, names) for text in blended]
    baselines = [_spelling_of(text, plan, names) for text in baselines]
    arrays = {path: metadata["attributes"] for path, metadata in stored_arrays(store).items()}
    settings = [
        _setting_with_candidates(store, arrays, setting, blended, baselines)
        for setting in plan.setting_plans
    ]
    _check_all_found([*blended, *baselines], settings, arrays)
    settings = [setting for setting in settings if _has_blended(setting)]
    if not settings:
        raise InputError(
            "every candidate is a baseline, which leaves nothing to blend. Name at least one "
            "method with --candidate"
        )
    return plan.model_copy(update={"setting_plans": tuple(settings)})


def _spelling_of(text: str, plan: Plan, names: Pairs) -> str:
    """Return the spelling of the planned candidate that the tables call `text`, or else its own."""
    planned = [member.spelling for setting in plan.setting_plans for member in setting.members]
    spelling = plain_spelling(text)
    if spelling == text and text.partition(":")[0] in METHODS:
        return text  # it may be that of an earlier sweep's candidate
    return find_method(text, planned, names) or spelling


def _has_blended(setting: SettingPlan) -> bool:
    return any(candidate.blended for candidate in setting.candidates)


def _check_all_found(
    spellings: Sequence[str], settings: Sequence[SettingPlan], arrays: StoredArrays
) -> None:
    """Refuse a spelling whose scores were found in no setting."""
    candidates = [candidate for setting in settings for candidate in setting.candidates]
    for method, view in _expanded(spellings):
        if not any(c.spelling == in_view(method, view or c.view) for c in candidates):
            stored = sorted({attributes["candidate"] for attributes in arrays.values()})
            wanted = in_view(method, view or RAW.spelling)
            raise InputError(
                f"the run holds no scores of {wanted}; it has {'; '.join(stored)}. To add a "
                "candidate, run the sweep again with it"
            )


def _expanded(spellings: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Yield each single method that the spellings stand for, with its view if it names one."""
    for method, view in map(method_and_view, spellings):
        for spec in expand(method):
            yield str(spec), view


def _setting_with_candidates(
    store: RunStore,
    arrays: StoredArrays,
    setting: SettingPlan,
    blended: Sequence[str],
    baselines: Sequence[str],
) -> SettingPlan:
    """Return one setting's plan with those of the wanted candidates that it has scores of."""
    planned = {candidate.spelling: candidate for candidate in setting.candidates}
    setting = _with_earlier_views(store, arrays, setting)

    def stored_among(spellings: Sequence[str], is_blended: bool) -> Iterator[PlannedCandidate]:
        for method, named_view in _expanded(spellings):
            for view in [named_view] if named_view else setting.by_view():
                candidate = planned.get(in_view(method, view))
                if candidate is None:
                    candidate = PlannedCandidate.of(parse_candidates(method, read_matrix)[0], view)
                has_view = view == RAW.spelling or view in setting.views
                if has_view and setting.array(store, candidate, "test").path in arrays:
                    yield candidate.model_copy(update={"blended": is_blended})

    candidates = list(stored_among(blended, is_blended=True) if blended else setting.candidates)
    candidates += stored_among(baselines, is_blended=False)
    # A candidate that is also named as a baseline becomes a baseline.
    distinct = {digest([candidate.identity, candidate.view]): candidate for candidate in candidates}
    setting = setting.with_candidates(list(distinct.values()))
    # A candidate of another sweep may never have scored the damaged copies.
    has_copies = all(array.path in arrays for array in setting.arrays(store, "damaged"))
    return setting.model_copy(update={"has_copies": setting.has_copies and has_copies})


def _with_earlier_views(store: RunStore, arrays: StoredArrays, setting: SettingPlan) -> SettingPlan:
    """Return a setting's plan, extended by the views in which earlier sweeps scored it."""
    for path, attributes in arrays.items():
        if not attributes.get("features") or attributes["view"] in setting.views:
            continue
        view = attributes["view"]
        views = setting.views | {view: ViewPlan.model_validate(attributes["features"])}
        extended = setting.model_copy(update={"views": views})
        candidate = setting.candidates[0].model_copy(
            update={"view": view, "identity": attributes["method"]}
        )
        if extended.array(store, candidate, "test").path == path:
            setting = extended
    return setting
