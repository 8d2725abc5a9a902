"""The steps of a reduction, in their order."""

import json
import logging
import os
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import xxhash

from crdask.config.options import ReduceJob, ReduceOptions
from crdask.errors import RunError
from crdask.files import Folder, open_folder
from crdask.outputs.csv_files import csv_bytes
from crdask.outputs.run_folder import SUMMARY, Run
from crdask.parallel.engine import Engine
from crdask.parallel.progress import stage, timed
from crdask.parallel.start import start_engine
from crdask.pipeline.block_status import BlockStatus, State, read_block_status
from crdask.pipeline.reduce.candidates import with_candidates
from crdask.pipeline.reduce.completed_blocks import (
    check_combiners,
    check_compared,
    completed_splits,
    gaps_in,
)
from crdask.pipeline.reduce.decisions import choice_of
from crdask.pipeline.reduce.diagnosis import Diagnosis, Gathered, check_positive, positive_of
from crdask.pipeline.reduce.output_files import (
    IMPORTANCE,
    check_other_folder,
    check_outputs,
    check_summary,
    left_alone,
    own_outputs,
    up_to_date,
    write_outputs,
)
from crdask.pipeline.reduce.paper import check_named, paper_tables
from crdask.pipeline.reduce.predictions import PREDICTIONS, csv_pieces
from crdask.pipeline.reduce.results import Reduction, SplitResult
from crdask.pipeline.reduce.stages import learn, tally
from crdask.pipeline.reduce.summary import summary_of, versions
from crdask.pipeline.reduce.tables import comparison, tables_of
from crdask.pipeline.reduce.validation import CompletedSplit
from crdask.store.manifest import OwnFiles, with_seal
from crdask.store.records import digest
from crdask.store.run.choice import Choice
from crdask.store.run.plan import Plan
from crdask.store.run.store import NAMES, STORE, RunStore

log = logging.getLogger("crdask")

REVISION = 2  # raise it when the same scores give other outputs

Tables = dict[str, pd.DataFrame]

Report = Callable[[Run], dict[str, bytes]]
Importance = Callable[[Choice, Sequence[SplitResult], Engine], pd.DataFrame]


@dataclass(frozen=True)
class Reducer:
    """Reduces what is finished, and writes the choice and the outputs, `summary.json` last.

    report : makes the report's files, by name.
    compare : two methods for a paired test, or none.
    importance : measures what the chosen model relies on, from the chosen setting's splits.
    overwrite : whether the user's files may be replaced. `check_outputs` refuses a job before any
        work; a file that is found to be the user's only now is left alone.
    """

    options: ReduceOptions
    folder: Folder
    report: Report
    compare: Sequence[str] = ()
    importance: Importance | None = None
    overwrite: bool = False

    def reduce(
        self,
        block_status: BlockStatus,
        engine: Engine,
        blocks: dict[str, int],
        timings: dict[str, float],
        keep: bool = False,
    ) -> Run:
        """With `keep`, outputs that are already up to date are left as they are."""
        own = own_outputs(self.folder, self.overwrite)
        finished, warnings = self._finished(block_status)
        if not (predicts := own.may_replace(PREDICTIONS)):
            warnings.append(left_alone(self.folder, PREDICTIONS))
        for warning in warnings:
            log.warning(warning)
        plan = block_status.plan.model_copy(
            update={"setting_plans": tuple(setting[0].setting_plan for setting in finished)}
        )
        record = plan.model_dump(mode="json")
        asked = self.options.model_dump(mode="json", include=set(ReduceOptions.model_fields))
        groups = xxhash.xxh3_64_hexdigest(block_status.store.units().tobytes())
        inputs = REVISION, record["cells"], record["notes"], block_status.store.read(NAMES), groups
        facts: dict[str, Any] = {
            "run": block_status.store.folder.parent.location,
            "complete": not block_status.count(State.MISSING, State.DAMAGED),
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
        if kept := keep and up_to_date(own, facts["key"]):
            run = Run(self.folder, kept | facts)
        else:
            with timed(timings, "reduce"):
                reduction = learn(block_status.store, finished, engine)
                tally(reduction, engine)
                elsewhere = (
                    None if block_status.store.folder == self.folder / STORE else facts["run"]
                )
                choice = choice_of(reduction, plan, elsewhere)
                measured = self._measured(choice, reduction, engine)
                summary = summary_of(reduction, plan, self.options.target_accuracy)
                diagnostics = self._predict(reduction, engine, summary, own if predicts else None)
                run = Run(self.folder, json.loads(json.dumps(summary)) | facts, measured)
            with timed(timings, "write"):
                choice.save(self.folder)
                self._write(run, reduction, diagnostics, own)
        check_summary(self.folder, self.overwrite)
        self.folder.put(SUMMARY, with_seal(run.summary))
        return run

    def _finished(self, block_status: BlockStatus) -> tuple[list[list[CompletedSplit]], list[str]]:
        warnings: list[str] = []
        finished = list(completed_splits(block_status, self.options, warnings))
        warnings = [*dict.fromkeys(warnings), *gaps_in(block_status, finished)]
        if not finished:
            raise RunError(" ".join(["no realization is finished.", *warnings]))
        check_compared(finished, self.compare)
        return finished, warnings

    def _measured(self, choice: Choice, reduction: Reduction, engine: Engine) -> dict[str, bytes]:
        """Before any output is written, so that a refusal or a stop leaves the last ones whole."""
        if self.importance is None:
            return {}
        table = self.importance(choice, reduction.chosen.splits, engine)
        return {IMPORTANCE: csv_bytes(table)}

    def _predict(
        self, reduction: Reduction, engine: Engine, summary: dict[str, Any], own: OwnFiles | None
    ) -> Tables:
        """Predict the test samples, add their figures to `summary`, and return their tables.

        The predictions are written among the `own` files, if those are given.
        """
        store, picks = reduction.store, reduction.chosen_condition.own_choices
        gathered = Gathered.for_picks(store, picks)
        pieces = csv_pieces(picks, engine, gathered.add)
        summary["files"] = {}
        if own:
            summary["files"][PREDICTIONS] = own.write_pieces(PREDICTIONS, pieces)
        else:
            deque(pieces, maxlen=0)
        diagnosis = Diagnosis(gathered, reduction.chosen, positive_of(store, self.options.positive))
        summary["chosen"] |= diagnosis.summary()
        return diagnosis.tables()

    def _write(self, run: Run, reduction: Reduction, diagnostics: Tables, own: OwnFiles) -> None:
        """Write the tables and the report, and remove what is left of the last reduction."""
        tables = tables_of(reduction) | diagnostics
        tables |= paper_tables(tables, run.summary)
        if self.compare:
            tables["comparison"] = comparison(reduction, *self.compare)
        run.written |= {f"{name}.csv": csv_bytes(table) for name, table in tables.items()}
        hashes = run.summary["files"] | write_outputs(own, run.written)
        if self.options.report:
            hashes |= write_outputs(own, self.report(run))
        for name in set(run.written) - set(hashes):
            run.table(name.removesuffix(".csv"))  # kept in memory, since the file is the user's
        run.written.clear()
        own.keep_only(hashes)
        run.summary["files"] = hashes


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
    asked = {key: value for key, value in plan.job.items() if key in ReduceOptions.model_fields}
    options = ReduceOptions(
        **asked | job.model_dump(include=job.model_fields_set & set(ReduceOptions.model_fields))
    )
    folder = open_folder(job.out) if job.out else source
    if folder != source:
        check_other_folder(folder, job.overwrite)
    check_outputs(folder, job.overwrite, options.report, job.importance, job.compare)
    if job.candidate or job.baseline:
        plan = with_candidates(store, plan, job.candidate, job.baseline)
    check_combiners(plan, job.combiner)
    check_positive(store.identity, options.positive)
    check_named(plan, options, job.name)
    with start_engine(job) as engine, folder.locked(), stage("reducing", job.quiet):
        engine.watch(store)
        if folder == source:
            store.create()
        block_status = read_block_status(store, plan, engine)
        blocks = {
            "computed": 0,
            "reused": block_status.count(State.DONE),
            "failed": block_status.count(State.FAILED),
        }
        reducer = Reducer(options, folder, report, job.compare, importance, job.overwrite)
        return reducer.reduce(block_status, engine, blocks, {})
