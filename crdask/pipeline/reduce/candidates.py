"""Reducing other candidates than the last sweep's, from among all that the store holds."""

from collections.abc import Iterator, Sequence
from typing import Any

from crdask.errors import InputError
from crdask.methods.registry import parse_candidates
from crdask.methods.spelling import expand
from crdask.model.view_fitting import in_view, method_and_view
from crdask.readers import read_matrix
from crdask.store.records import digest
from crdask.store.run.plan import Cell, Entry, Plan, ViewPlan
from crdask.store.run.scores import stored_arrays
from crdask.store.run.store import RunStore
from crdask.views.registry import RAW


def with_candidates(
    store: RunStore, plan: Plan, blended: Sequence[str], baselines: Sequence[str]
) -> Plan:
    """A candidate that is spelt with no view is taken in each of the plan's, as in a sweep."""
    stored = {name: metadata["attributes"] for name, metadata in stored_arrays(store).items()}
    cells = [_with_candidates(store, stored, cell, blended, baselines) for cell in plan.cells]
    found = {(entry.spelling, entry.view) for cell in cells for entry in cell.entries}
    for method, view in _spellings([*blended, *baselines]):
        if not any(spelling == in_view(method, view or own) for spelling, own in found):
            held = sorted({attributes["candidate"] for attributes in stored.values()})
            asked = in_view(method, view or RAW.spelling)
            raise InputError(f"the run holds no scores of {asked}; it has {'; '.join(held)}")
    cells = [cell for cell in cells if any(entry.blended for entry in cell.entries)]
    if not cells:
        raise InputError("every candidate is a baseline, which leaves nothing to blend")
    return plan.model_copy(update={"cells": tuple(cells)})


def _spellings(texts: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    for method, view in map(method_and_view, texts):
        yield from ((str(spec), view) for spec in expand(method))


def _with_candidates(
    store: RunStore,
    stored: dict[str, dict[str, Any]],
    cell: Cell,
    blended: Sequence[str],
    baselines: Sequence[str],
) -> Cell:
    planned, cell = {e.spelling: e for e in cell.entries}, _with_earlier_views(store, stored, cell)

    def named(texts: Sequence[str], in_blend: bool) -> Iterator[Entry]:
        for method, asked in _spellings(texts):
            for view in [asked] if asked else cell.by_view():
                entry = planned.get(in_view(method, view))
                entry = entry or Entry.of(parse_candidates(method, read_matrix)[0], view)
                known = view in (RAW.spelling, *cell.views)
                if known and cell.array(store, entry, "test").path in stored:
                    yield entry.model_copy(update={"blended": in_blend})

    entries = [*(named(blended, True) if blended else cell.entries), *named(baselines, False)]
    return cell.with_entries(list({digest([e.identity, e.view]): e for e in entries}.values()))


def _with_earlier_views(store: RunStore, stored: dict[str, dict[str, Any]], cell: Cell) -> Cell:
    """The cell, knowing too the views in which earlier sweeps scored its setting."""
    for name, attributes in stored.items():
        if attributes.get("features") and (view := attributes["view"]) not in cell.views:
            views = cell.views | {view: ViewPlan.model_validate(attributes["features"])}
            wider = cell.model_copy(update={"views": views})
            entry = cell.entries[0].model_copy(
                update={"view": view, "identity": attributes["method"]}
            )
            if wider.array(store, entry, "test").path == name:
                cell = wider
    return cell
