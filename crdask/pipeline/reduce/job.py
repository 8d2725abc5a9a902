"""From a survey of the store to a folder of outputs. Nothing but the store is read."""

import json
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import xxhash

from crdask.combine.registry import combiners_for, parse_combiners
from crdask.errors import InputError, RunError, unknown
from crdask.files import Folder, open_folder
from crdask.methods.registry import parse_candidates
from crdask.methods.spelling import expand
from crdask.pipeline.execution.engine import Engine, start_engine
from crdask.pipeline.execution.progress import timed
from crdask.pipeline.execution.workers import Ticket
from crdask.pipeline.options import ReduceJob, Reducing
from crdask.pipeline.reduce.results import Reduction, reduce_topics
from crdask.pipeline.reduce.summary import summary_of, versions
from crdask.pipeline.reduce.tables import comparison, tables_of
from crdask.pipeline.reduce.validation import Topic
from crdask.pipeline.survey import State, Survey, read_history, take_survey
from crdask.readers import read_matrix
from crdask.store.outputs import SUMMARY, Run, read_summary
from crdask.store.plan import SCORED, Cell, Entry, Plan
from crdask.store.records import digest
from crdask.store.run import STORE, RunStore
from crdask.store.scores import stored_arrays
from crdask.store.tables import csv_bytes

log = logging.getLogger("crdask")

NAMED_BLOCKS = 10


def check_combiners(plan: Plan, asked: Sequence[str]) -> None:
    for spelling, combiner in parse_combiners(asked).items():
        if not any(combiner.chooses_from(cell.members) for cell in plan.cells):
            needs = (
                "a subspace and a collaborative one" if combiner.name == "croc" else "that family"
            )
            raise InputError(f"combiner {spelling} has no candidates to weigh; it needs {needs}")


def with_candidates(
    store: RunStore, plan: Plan, blended: Sequence[str], baselines: Sequence[str]
) -> Plan:
    """The plan with other candidates, from among all that any sweep has stored."""
    stored = stored_arrays(store)

    def named(cell: Cell, texts: Sequence[str], in_blend: bool) -> Iterator[Entry]:
        planned = {entry.spelling: entry for entry in cell.entries}
        for spelling in (str(spec) for text in texts for spec in expand(text)):
            entry = planned.get(spelling) or Entry.of(parse_candidates(spelling, read_matrix)[0])
            if cell.array(store, entry, "test").path in stored:
                yield entry.model_copy(update={"blended": in_blend})

    def entries(cell: Cell) -> list[Entry]:
        apart = list(named(cell, baselines, False))
        taken = [entry.identity for entry in apart]
        pool = (
            named(cell, blended, True)
            if blended
            else (e for e in cell.entries if e.identity not in taken)
        )
        return list({digest(entry.identity): entry for entry in [*pool, *apart]}.values())

    cells = [cell.with_entries(entries(cell)) for cell in plan.cells]
    found = {entry.spelling for cell in cells for entry in cell.entries}
    for spelling in (str(spec) for text in (*blended, *baselines) for spec in expand(text)):
        if spelling not in found:
            held = sorted({metadata["attributes"]["candidate"] for metadata in stored.values()})
            raise InputError(f"the run holds no scores of {spelling}; it has {'; '.join(held)}")
    cells = [cell for cell in cells if any(entry.blended for entry in cell.entries)]
    if not cells:
        raise InputError("every candidate is a baseline, which leaves nothing to blend")
    return plan.model_copy(update={"cells": tuple(cells)})


def finished_topics(
    survey: Survey, options: Reducing, warnings: list[str]
) -> Iterator[list[Topic]]:
    """For each setting, the splits and realizations of which every sound candidate is whole."""
    store, failures = survey.store, read_history(survey.store)["failures"]
    for place, cell in enumerate(survey.plan.cells):
        failed = np.any(
            [(survey.states[place][r] == State.FAILED).any(axis=(0, 1, 2)) for r in SCORED], axis=0
        )
        for entry in (cell.entries[index] for index in np.flatnonzero(failed)):
            errors = (failures.get(cell.array(store, entry, role).path) for role in SCORED)
            warnings.append(
                f"{entry.spelling} failed and is left out: {next(filter(None, errors))}"
            )
        sound = cell.with_entries([cell.entries[index] for index in np.flatnonzero(~failed)])
        lacking = np.any(
            [survey.lacking(place, r)[..., ~failed].any(axis=(2, 3)) for r in SCORED], axis=0
        )
        combiners = combiners_for(sound.members, options.combiner, cell.n_realizations)
        topics = [
            Topic(
                Ticket(store),
                sound,
                resample,
                tuple(np.flatnonzero(~gaps).tolist()),
                combiners,
                options.metric,
            )
            for resample, gaps in enumerate(lacking)
            if not gaps.all()
        ]
        if topics and any(entry.blended for entry in sound.entries):
            yield topics


def _gaps(survey: Survey, topics: list[list[Topic]]) -> Iterator[str]:
    planned = sum(cell.n_resamples * cell.n_realizations for cell in survey.plan.cells)
    if survey.count(State.MISSING, State.DAMAGED):
        finished = sum(len(topic.realizations) for setting in topics for topic in setting)
        yield (
            f"The run is unfinished: these results are from {finished:,} of its {planned:,} "
            "realizations. Run the sweep again to finish it."
        )
    for state in (State.DAMAGED, State.MISSING):
        if count := survey.count(state):
            keys = ", ".join(islice(survey.keys(state), NAMED_BLOCKS))
            yield f"{count:,} {state.name.lower()}: {keys}{', ...' if count > NAMED_BLOCKS else ''}"


def _check_compared(topics: list[list[Topic]], pair: Sequence[str]) -> None:
    methods = dict.fromkeys(method for setting in topics for method in setting[0].methods)
    for name in pair:
        if name not in methods:
            raise unknown("method", name, methods)
    if pair and not any(set(pair) <= set(setting[0].methods) for setting in topics):
        raise InputError(f"no setting has both {pair[0]} and {pair[1]}")


def _up_to_date(folder: Folder, key: str) -> dict[str, Any] | None:
    """The summary of outputs that were reduced from these very blocks and are still whole."""
    summary = read_summary(folder)
    if summary is None or summary.get("key") != key:
        return None
    whole = all(_hash(folder, name) == expected for name, expected in summary["files"].items())
    return summary if whole else None


def _hash(folder: Folder, name: str) -> str:
    return xxhash.xxh3_64_hexdigest(folder.get(name) or b"")


@dataclass(frozen=True)
class Publisher:
    """Reduces what is finished, and writes the outputs to `folder`, `summary.json` last.

    report : writes the report's files and returns their names.
    compare : two methods for a paired test, or none.
    """

    options: Reducing
    folder: Folder
    report: Callable[[Run], Sequence[str]]
    compare: Sequence[str] = ()

    def publish(
        self,
        survey: Survey,
        engine: Engine,
        blocks: dict[str, int],
        timings: dict[str, float],
        keep: bool = False,
    ) -> Run:
        """With `keep`, outputs that are already up to date are left as they are."""
        topics, warnings = self._topics(survey)
        plan = survey.plan.model_copy(
            update={"cells": tuple(setting[0].cell for setting in topics)}
        )
        record = plan.model_dump(mode="json")
        asked = self.options.model_dump(mode="json", include=set(Reducing.model_fields))
        facts = {
            "run": survey.store.folder.location.removesuffix(f"/{STORE}"),
            "complete": not survey.count(State.MISSING, State.DAMAGED),
            "blocks": blocks,
            "timings": timings,
            "notes": record["notes"],
            "warnings": warnings,
            "job": record["job"],
            "reducing": asked,
            "compared": list(self.compare),
            "key": digest(
                [record["cells"], record["notes"], asked, warnings, self.compare, versions()]
            ),
            "plan": record,
        }
        if kept := keep and _up_to_date(self.folder, str(facts["key"])):
            run = Run(self.folder, kept | facts)
        else:
            with timed(timings, "reduce"):
                reduction = reduce_topics(survey.store, topics, engine)
                summary = summary_of(reduction, plan, self.options.target_accuracy)
                run = Run(self.folder, json.loads(json.dumps(summary)) | facts)
            with timed(timings, "write"):
                self._write(run, reduction)
        self.folder.put(SUMMARY, json.dumps(run.summary, indent=1, ensure_ascii=False).encode())
        return run

    def _topics(self, survey: Survey) -> tuple[list[list[Topic]], list[str]]:
        warnings: list[str] = []
        topics = list(finished_topics(survey, self.options, warnings))
        warnings = [*dict.fromkeys(warnings), *_gaps(survey, topics)]
        if not topics:
            raise RunError(" ".join(["no realization is finished.", *warnings]))
        _check_compared(topics, self.compare)
        for warning in warnings:
            log.warning(warning)
        return topics, warnings

    def _write(self, run: Run, reduction: Reduction) -> None:
        """Write the tables and the report, and remove what is left of the last reduction."""
        folder, tables = self.folder, tables_of(reduction)
        if self.compare:
            tables["comparison"] = comparison(reduction, *self.compare)
        earlier = (read_summary(folder) or {}).get("files", {})
        for name, table in tables.items():
            folder.put(f"{name}.csv", csv_bytes(table))
        names = [f"{name}.csv" for name in tables] + list(
            self.report(run) if self.options.report else ()
        )
        for name in set(earlier) - set(names):
            inside = ".." not in name and not name.startswith("/")
            if inside and _hash(folder, name) == earlier[name]:
                folder.delete(name)
        run.summary["files"] = {name: _hash(folder, name) for name in names}


def reduce_run(
    location: str | os.PathLike[str], job: ReduceJob, report: Callable[[Run], Sequence[str]]
) -> Run:
    """Reduce a stored run again, by default as its last sweep did."""
    source = open_folder(location)
    store = RunStore.open(source)
    plan = Plan.load(store)
    asked = {key: value for key, value in plan.job.items() if key in Reducing.model_fields}
    options = Reducing(
        **asked | job.model_dump(include=job.model_fields_set & set(Reducing.model_fields))
    )
    folder = open_folder(job.out) if job.out else source
    if (
        folder != source
        and folder.holds_others_files()
        and (STORE in folder.children() or not read_summary(folder))
    ):
        raise InputError(f"{folder} holds other files; give --out a new or empty folder")
    if job.candidate or job.baseline:
        plan = with_candidates(store, plan, job.candidate, job.baseline)
    check_combiners(plan, job.combiner)
    with start_engine(job) as engine, folder.locked():
        engine.watch(store)
        survey = take_survey(store, plan, engine)
        blocks = {
            "computed": 0,
            "reused": survey.count(State.DONE),
            "failed": survey.count(State.FAILED),
        }
        return Publisher(options, folder, report, job.compare).publish(survey, engine, blocks, {})
