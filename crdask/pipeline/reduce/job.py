"""The steps of a reduction, in their order."""

import hashlib
import json
import logging
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import xxhash

from crdask.errors import InputError, RunError
from crdask.files import Folder, open_folder
from crdask.pipeline.execution.engine import Engine
from crdask.pipeline.execution.progress import stage, timed
from crdask.pipeline.execution.start import start_engine
from crdask.pipeline.options import ReduceJob, Reducing
from crdask.pipeline.reduce.candidates import with_candidates
from crdask.pipeline.reduce.decisions import choice_of
from crdask.pipeline.reduce.diagnosis import Diagnosis, Gathered, check_positive, positive_of
from crdask.pipeline.reduce.finished import (
    check_combiners,
    check_compared,
    finished_splits,
    gaps_in,
)
from crdask.pipeline.reduce.paper import check_named, paper_tables
from crdask.pipeline.reduce.predictions import COLUMNS, PREDICTIONS, csv_pieces
from crdask.pipeline.reduce.results import Reduction, SplitResult
from crdask.pipeline.reduce.stages import learn, tally
from crdask.pipeline.reduce.summary import summary_of, versions
from crdask.pipeline.reduce.tables import comparison, tables_of
from crdask.pipeline.reduce.validation import Finished
from crdask.pipeline.survey import State, Survey, take_survey
from crdask.store.choice import Choice, is_chosen
from crdask.store.outputs import SUMMARY, Run, read_summary
from crdask.store.plan import Plan
from crdask.store.records import digest
from crdask.store.run import NAMES, STORE, RunStore
from crdask.store.tables import csv_bytes

log = logging.getLogger("crdask")

Tables = dict[str, pd.DataFrame]

Report = Callable[[Run], dict[str, bytes]]
Importance = Callable[[Choice, Sequence[SplitResult], Engine], pd.DataFrame]


def _up_to_date(folder: Folder, key: str) -> dict[str, Any] | None:
    """The summary of outputs that were reduced from these very blocks and are still whole."""
    summary = read_summary(folder)
    if summary is None or summary.get("key") != key or not is_chosen(folder):
        return None
    whole = all(_hash(folder, name) == expected for name, expected in summary["files"].items())
    return summary if whole else None


def _hash(folder: Folder, name: str) -> str:
    if not folder.is_file(name):
        return ""
    with folder.open(name) as stream:
        return str(hashlib.file_digest(stream, xxhash.xxh3_64).hexdigest())  # type: ignore[call-overload]


def _is_anothers(folder: Folder, name: str, ours: bytes = ",".join(COLUMNS).encode()) -> bool:
    """Whether a file of this name is there that does not begin as ours, to its second comma."""
    if not folder.is_file(name):
        return False
    start = b",".join(ours.split(b",", 2)[:2])
    with folder.open(name) as stream:
        return not start.startswith(stream.read(len(start)))


def _left_alone(folder: Folder, name: str) -> str:
    return f"{folder}/{name} is not the reducer's, and is left as it is; move it and reduce again."


@dataclass(frozen=True)
class Reducer:
    """Reduces what is finished, and writes the choice and the outputs, `summary.json` last.

    report : makes the report's files, by name.
    compare : two methods for a paired test, or none.
    importance : measures what the chosen model relies on, from the chosen setting's splits.
    """

    options: Reducing
    folder: Folder
    report: Report
    compare: Sequence[str] = ()
    importance: Importance | None = None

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
        inputs = record["cells"], record["notes"], survey.store.read(NAMES)
        facts: dict[str, Any] = {
            "run": survey.store.folder.parent.location,
            "complete": not survey.count(State.MISSING, State.DAMAGED),
            "blocks": blocks,
            "timings": timings,
            "notes": record["notes"],
            "warnings": warnings,
            "job": record["job"],
            "reducing": asked,
            "compared": list(self.compare),
            "key": digest([*inputs, asked, warnings, self.compare, versions()]),
            "plan": record,
        }
        if kept := keep and _up_to_date(self.folder, facts["key"]):
            run = Run(self.folder, kept | facts)
        else:
            with timed(timings, "reduce"):
                reduction = learn(survey.store, finished, engine)
                tally(reduction, engine)
                elsewhere = None if survey.store.folder == self.folder / STORE else facts["run"]
                choice = choice_of(reduction, plan, elsewhere)
                measured = self._measured(choice, reduction, engine)
                summary = summary_of(reduction, plan, self.options.target_accuracy)
                diagnostics = self._predict(reduction, engine, summary)
                run = Run(self.folder, json.loads(json.dumps(summary)) | facts, measured)
            with timed(timings, "write"):
                choice.save(self.folder)
                self._write(run, reduction, diagnostics)
        self.folder.put(SUMMARY, json.dumps(run.summary, indent=1, ensure_ascii=False).encode())
        return run

    def _finished(self, survey: Survey) -> tuple[list[list[Finished]], list[str]]:
        warnings: list[str] = []
        finished = list(finished_splits(survey, self.options, warnings))
        warnings = [*dict.fromkeys(warnings), *gaps_in(survey, finished)]
        if not finished:
            raise RunError(" ".join(["no realization is finished.", *warnings]))
        check_compared(finished, self.compare)
        if _is_anothers(self.folder, PREDICTIONS):
            warnings.append(_left_alone(self.folder, PREDICTIONS))
        for warning in warnings:
            log.warning(warning)
        return finished, warnings

    def _measured(self, choice: Choice, reduction: Reduction, engine: Engine) -> dict[str, bytes]:
        """Before any output is written, so that a refusal or a stop leaves the last ones whole."""
        if self.importance is None:
            return {}
        table = self.importance(choice, reduction.chosen.splits, engine)
        return {"importance.csv": csv_bytes(table)}

    def _predict(self, reduction: Reduction, engine: Engine, summary: dict[str, Any]) -> Tables:
        """Write the predictions, add their figures to `summary`, and return their tables."""
        store, picks = reduction.store, reduction.chosen_condition.own_choices
        gathered, whole = Gathered.for_picks(store, picks), xxhash.xxh3_64()

        def pieces() -> Iterator[bytes]:
            for piece in csv_pieces(picks, engine, gathered.add):
                whole.update(piece)
                yield piece

        if left := _is_anothers(self.folder, PREDICTIONS):
            deque(pieces(), maxlen=0)
        else:
            self.folder.put(PREDICTIONS, pieces())
        diagnosis = Diagnosis(gathered, positive_of(store, self.options.positive))
        summary["chosen"] |= diagnosis.summary()
        summary["files"] = {} if left else {PREDICTIONS: whole.hexdigest()}
        return diagnosis.tables()

    def _write(self, run: Run, reduction: Reduction, diagnostics: Tables) -> None:
        """Write the tables and the report, and remove what is left of the last reduction."""
        folder, tables = self.folder, tables_of(reduction) | diagnostics
        tables |= paper_tables(tables, run.summary)
        if self.compare:
            tables["comparison"] = comparison(reduction, *self.compare)
        earlier = (read_summary(folder) or {}).get("files", {})
        run.written |= {f"{name}.csv": csv_bytes(table) for name, table in tables.items()}
        hashes = run.summary["files"] | dict(self._put(run.written, earlier))
        if self.options.report:
            hashes |= dict(self._put(self.report(run), earlier))
        run.written.clear()
        for name in set(earlier) - set(hashes):
            inside = ".." not in name and not name.startswith("/")
            if inside and _hash(folder, name) == earlier[name]:
                folder.delete(name)
        run.summary["files"] = hashes

    def _put(self, files: dict[str, bytes], earlier: dict[str, str]) -> Iterator[tuple[str, str]]:
        """Write and hash those whose place no user's file has taken since the `earlier` ones."""
        for name, content in files.items():
            if earlier and name not in earlier and _is_anothers(self.folder, name, content):
                log.warning(_left_alone(self.folder, name))
            else:
                self.folder.put(name, content)
                yield name, xxhash.xxh3_64_hexdigest(content)


def reduce_run(
    location: str | os.PathLike[str],
    job: ReduceJob,
    report: Report,
    importance: Importance | None = None,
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
    check_positive(store.identity, options.positive)
    check_named(plan, options, job.name)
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
        reducer = Reducer(options, folder, report, job.compare, importance)
        return reducer.reduce(survey, engine, blocks, {})
