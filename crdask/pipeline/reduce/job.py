"""The steps of a reduction, in their order."""

import json
import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import xxhash

from crdask.errors import InputError, RunError
from crdask.files import Folder, open_folder
from crdask.pipeline.execution.engine import Engine
from crdask.pipeline.execution.progress import stage, timed
from crdask.pipeline.execution.start import start_engine
from crdask.pipeline.options import ReduceJob, Reducing
from crdask.pipeline.reduce.candidates import with_candidates
from crdask.pipeline.reduce.decisions import choice_of
from crdask.pipeline.reduce.finished import (
    check_combiners,
    check_compared,
    finished_splits,
    gaps_in,
)
from crdask.pipeline.reduce.results import Reduction
from crdask.pipeline.reduce.stages import learn, tally
from crdask.pipeline.reduce.summary import summary_of, versions
from crdask.pipeline.reduce.tables import comparison, tables_of
from crdask.pipeline.reduce.validation import Finished
from crdask.pipeline.survey import State, Survey, take_survey
from crdask.store.choice import is_chosen
from crdask.store.outputs import SUMMARY, Run, read_summary
from crdask.store.plan import Plan
from crdask.store.records import digest
from crdask.store.run import STORE, RunStore
from crdask.store.tables import csv_bytes

log = logging.getLogger("crdask")


def _up_to_date(folder: Folder, key: str) -> dict[str, Any] | None:
    """The summary of outputs that were reduced from these very blocks and are still whole."""
    summary = read_summary(folder)
    if summary is None or summary.get("key") != key or not is_chosen(folder):
        return None
    whole = all(_hash(folder, name) == expected for name, expected in summary["files"].items())
    return summary if whole else None


def _hash(folder: Folder, name: str) -> str:
    return xxhash.xxh3_64_hexdigest(folder.get(name) or b"")


@dataclass(frozen=True)
class Reducer:
    """Reduces what is finished, and writes the choice and the outputs, `summary.json` last.

    report : writes the report's files and returns their names.
    compare : two methods for a paired test, or none.
    """

    options: Reducing
    folder: Folder
    report: Callable[[Run], Sequence[str]]
    compare: Sequence[str] = ()

    def reduce(
        self,
        survey: Survey,
        engine: Engine,
        blocks: dict[str, int],
        timings: dict[str, float],
        keep: bool = False,
    ) -> Run:
        """With `keep`, outputs that are already up to date are left as they are."""
        finished, warnings = self._finished(survey)
        plan = survey.plan.model_copy(
            update={"cells": tuple(setting[0].cell for setting in finished)}
        )
        record = plan.model_dump(mode="json")
        asked = self.options.model_dump(mode="json", include=set(Reducing.model_fields))
        facts: dict[str, Any] = {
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
        if kept := keep and _up_to_date(self.folder, facts["key"]):
            run = Run(self.folder, kept | facts)
        else:
            with timed(timings, "reduce"):
                reduction = learn(survey.store, finished, engine)
                tally(reduction, engine)
                summary = summary_of(reduction, plan, self.options.target_accuracy)
                run = Run(self.folder, json.loads(json.dumps(summary)) | facts)
            with timed(timings, "write"):
                elsewhere = None if survey.store.folder == self.folder / STORE else facts["run"]
                choice_of(reduction, plan, elsewhere).save(self.folder)
                self._write(run, reduction)
        self.folder.put(SUMMARY, json.dumps(run.summary, indent=1, ensure_ascii=False).encode())
        return run

    def _finished(self, survey: Survey) -> tuple[list[list[Finished]], list[str]]:
        warnings: list[str] = []
        finished = list(finished_splits(survey, self.options, warnings))
        warnings = [*dict.fromkeys(warnings), *gaps_in(survey, finished)]
        if not finished:
            raise RunError(" ".join(["no realization is finished.", *warnings]))
        check_compared(finished, self.compare)
        for warning in warnings:
            log.warning(warning)
        return finished, warnings

    def _write(self, run: Run, reduction: Reduction) -> None:
        """Write the tables and the report, and remove what is left of the last reduction."""
        folder, tables = self.folder, tables_of(reduction)
        if self.compare:
            tables["comparison"] = comparison(reduction, *self.compare)
        earlier = (read_summary(folder) or {}).get("files", {})
        for name, table in tables.items():
            run.written[f"{name}.csv"] = csv_bytes(table)
            folder.put(f"{name}.csv", run.written[f"{name}.csv"])
        names = [*run.written, *(self.report(run) if self.options.report else ())]
        run.written.clear()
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
    with start_engine(job) as engine, folder.locked(), stage("reducing", job.quiet):
        engine.watch(store)
        if folder == source:
            store.create()
        survey = take_survey(store, plan, engine)
        blocks = {
            "computed": 0,
            "reused": survey.count(State.DONE),
            "failed": survey.count(State.FAILED),
        }
        return Reducer(options, folder, report, job.compare).reduce(survey, engine, blocks, {})
