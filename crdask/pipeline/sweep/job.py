"""The steps of a sweep, in their order."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from dask.system import CPU_COUNT

from crdask.combine.rehearsal import rehearsing
from crdask.config.model_spec import spec_of
from crdask.config.options import Job
from crdask.errors import InputError, RunError
from crdask.files import Folder, open_folder
from crdask.memory import usable_memory
from crdask.outputs.method_names import checked_names, names_in_words
from crdask.outputs.run_folder import Run
from crdask.parallel.engine import Engine
from crdask.parallel.local import LocalEngine
from crdask.parallel.progress import progress_bar, stage, timed
from crdask.parallel.start import Engines
from crdask.phrases import counted
from crdask.pipeline.block_status import BlockStatus, State, read_block_status
from crdask.pipeline.reduce.checks import check_combiners, check_positive, planned_methods
from crdask.pipeline.reduce.head_start import HeadStart
from crdask.pipeline.reduce.job import Reducer, Report
from crdask.pipeline.reduce.writers.output_files import check_outputs
from crdask.pipeline.sweep import WORKER_SETUP
from crdask.pipeline.sweep.cost_log import CostLog
from crdask.pipeline.sweep.graph import waves_of
from crdask.pipeline.sweep.ingest import IngestedData
from crdask.pipeline.sweep.memory_estimate import MemoryEstimate
from crdask.pipeline.sweep.planning import Planner
from crdask.pipeline.sweep.shares import Share, plan_shares
from crdask.pipeline.sweep.stored_views import store_features
from crdask.pipeline.sweep.tasks import WriteReport
from crdask.pipeline.sweep.time_estimate import estimate_seconds, format_duration
from crdask.readers import read_dataset
from crdask.readers.demo import demo_digits
from crdask.store.run.plan import Plan
from crdask.store.run.scores import ScoreMetadata, write_score_metadata
from crdask.store.run.store import RunStore, stored_identity

log = logging.getLogger("crdask")


def demo_job(job: Job) -> Job:
    """Return the `job` with the demo's defaults for any flags that the user did not give.

    The demo trains on fifty digits of each class, under three draws of a random Φ.
    """
    given = job.model_fields_set
    demo: dict[str, Any] = {"realizations": 3}
    if not given & {"projection", "phi"}:
        demo["dim"] = (32,)
    if "folds" not in given:
        demo |= {"train_per_class": (50,), "resamples": 1}
    return job.model_copy(update={key: value for key, value in demo.items() if key not in given})


@dataclass
class Sweep:
    """A job whose data has been read and whose plan is sound. Nothing has been written yet.

    Attributes
    ----------
    job, engines, planner, plan
    folder
        Where the run goes.
    timings
        The seconds that each step has taken so far.
    """

    job: Job
    engines: Engines
    folder: Folder
    planner: Planner
    plan: Plan
    timings: dict[str, float] = field(default_factory=dict)

    @classmethod
    @contextmanager
    def prepare(cls, job: Job) -> Iterator["Sweep"]:
        """Read a `job`'s data, plan the sweep, tell the user what was found, and yield the sweep.

        Any local worker processes start while the data is read, and end with the `with` block.
        """
        with Engines(job, preload=[WORKER_SETUP]) as engines:
            with stage("reading the data", job.quiet):
                sweep = cls.planned(demo_job(job) if job.train is None else job, engines)
            for note in sweep.plan.notes:
                log.info(note)
            if job.candidate or job.baseline:
                methods = planned_methods(sweep.plan, job.combiner)
                log.info(names_in_words(methods, sweep.job.name))
            yield sweep

    @classmethod
    def planned(cls, job: Job, engines: Engines) -> "Sweep":
        """Read a `job`'s data with its `engines`, and return the sweep."""
        start = time.perf_counter()
        spec = spec_of(job)
        if job.train is None:
            dataset = demo_digits()
        else:
            test_width = len(spec.phi) if job.measured and spec.phi is not None else None
            dataset = read_dataset(job.train, job.validation, job.test, job, test_width=test_width)
        destination = open_folder(job.out or "runs")
        will_copy = not job.dry_run and stored_identity(destination) is None
        ingested = IngestedData.of(dataset, job, engines, destination if will_copy else None)
        ingested = ingested.in_working_schema(job, spec)
        check_positive(ingested.identity, job.positive)

        folder = open_folder(job.out or f"runs/{ingested.name}-{ingested.identity.fingerprint[:8]}")
        planner = Planner(job, spec, ingested, RunStore.claim(folder, ingested.identity))
        check_outputs(folder, job.overwrite, job.report)
        plan = planner.plan()
        check_combiners(plan, job.combiner)
        names = checked_names(job.name, planned_methods(plan, job.combiner))
        job = job.model_copy(update={"name": names})
        plan = plan.model_copy(update={"job": job.in_words()})
        return cls(job, engines, folder, planner, plan, {"read": time.perf_counter() - start})

    @property
    def store(self) -> RunStore:
        """The run's store, which need not exist yet."""
        return self.planner.store

    def estimate(self) -> str:
        """Return what the sweep would take, or refuse it as `run` would."""
        engine = self.engines.main
        block_status = read_block_status(self.store, self.plan, engine)
        estimate = self._memory_estimate(block_status, engine)
        try:
            self._make_room(estimate, engine)
        except InputError as error:
            raise InputError(f"{error}\n{estimate}") from None
        with stage("estimating the time", self.job.quiet):
            n_threads = engine.n_threads
            seconds = estimate_seconds(self.planner, block_status, n_threads)
        duration = format_duration(self.timings["read"] + seconds)
        return (
            f"{estimate}\nTime: about {duration} on {counted(n_threads, 'thread')}.\n"
            f"Nothing was written; the run would go to {self.folder}."
        )

    def run(self, report: Report, load_report: Callable[[], object]) -> Run:
        """Compute the blocks that the run lacks, reduce them, and have `report` draw the result.

        `load_report` imports what `report` needs. It is called while the blocks are computed.
        """
        engine, quiet = self.engines.main, self.job.quiet
        if self.store.is_there():
            engine.watch(self.store)
        with timed(self.timings, "survey"), stage("checking the stored scores", quiet):
            block_status = read_block_status(self.store, self.plan, engine)
            self._make_room(self._memory_estimate(block_status, engine), engine)
        with self.folder.locked(), self._rehearsing(engine):
            log.info(f"The run is saved in {self.folder}")
            with timed(self.timings, "store"), stage("storing the samples", quiet):
                self.lay_out()
                engine.watch(self.store)
            head_start = None
            if engine.shares_interpreter and engine.n_threads > 1:
                head_start = HeadStart(self.store, self.plan, self.job)
            with timed(self.timings, "compute"), ThreadPoolExecutor(1) as background:
                if self.job.report and engine.n_threads > 1 and block_status.count(State.MISSING):
                    background.submit(load_report)
                cost_log = CostLog(self.store, self.plan, self.planner.views)
                store_features(block_status, self.planner.views, engine, cost_log, quiet)
                blocks = self._compute(block_status, engine, cost_log, head_start)
            reducer = Reducer(
                self.job, self.folder, report, overwrite=self.job.overwrite, head_start=head_start
            )
            with stage("choosing the model", quiet):
                return reducer.reduce(
                    block_status, engine, blocks, self.timings, keep=not blocks["computed"]
                )

    def _rehearsing(self, engine: Engine) -> AbstractContextManager[None]:
        """Return a context that lends a core to the combiners' kernels, if others are compiled."""
        if engine.shares_interpreter and min(engine.n_threads, CPU_COUNT) > 1:
            return rehearsing(self.job.combiner)
        return nullcontext()

    def lay_out(self) -> None:
        """Write all that tasks read, and all metadata, so that tasks write nothing but chunks."""
        store, planner, setting_plans = self.store, self.planner, self.plan.setting_plans
        store.create()
        planner.ingested.copy_into(store, self.engines, with_cubes=planner.radius > 0)
        for name, values in planner.spec.matrices().items():
            store.save_matrix(name, values)
        split_plans = {each.split.key: each.split for each in setting_plans}
        for key, split_plan in split_plans.items():
            record = asdict(split_plan.recipe) | {"block_rows": split_plan.block_rows}
            store.write(f"splits/{key}", record)
            for resample, split in enumerate(planner.splits(split_plan.recipe)):
                store.save_split(key, resample, split)
        for setting_plan, shapes in zip(setting_plans, planner.shapes, strict=True):
            if setting_plan.setting.random:
                for view, shape in shapes.items():
                    name = setting_plan.phi_name(view, shape.n_raw_features)
                    store.expect_phi(name, setting_plan.n_realizations)
        write_score_metadata(store, list(self._score_metadata()))
        self.plan.save(store)

    def _score_metadata(self) -> Iterator[ScoreMetadata]:
        for setting_plan in self.plan.setting_plans:
            for role in setting_plan.roles:
                resamples = range(setting_plan.n_resamples)
                n_samples = max(setting_plan.split.count(role, each) for each in resamples)
                shape = setting_plan.n_resamples, setting_plan.n_realizations, n_samples
                for candidate in setting_plan.candidates:
                    array = setting_plan.array(self.store, candidate, role)
                    attributes = setting_plan.attributes(candidate, role)
                    yield ScoreMetadata(array, role, shape, attributes)

    def _shares(self, block_status: BlockStatus, engine: Engine) -> Iterator[Share]:
        return plan_shares(block_status, self.planner, engine.expected_threads, engine.wave_size)

    def _memory_estimate(self, block_status: BlockStatus, engine: Engine) -> MemoryEstimate:
        return MemoryEstimate.of(block_status, self._shares(block_status, engine), self.planner)

    def _make_room(self, estimate: MemoryEstimate, engine: Engine) -> None:
        """Use fewer threads if that lets the tasks fit, and otherwise refuse the sweep."""
        if isinstance(engine, LocalEngine) and self.job.workers is None:
            n_fitting = (usable_memory() - estimate.process_memory) // estimate.task_memory
            engine.workers = max(min(engine.workers, n_fitting), 1)
        estimate.check(engine.memory_per_thread(), self.folder.free_bytes())

    def _compute(
        self,
        block_status: BlockStatus,
        engine: Engine,
        cost_log: CostLog,
        head_start: HeadStart | None,
    ) -> dict[str, int]:
        """Compute the missing blocks, and return how many were computed, reused and failed."""
        counts, total = block_status.counts(), WriteReport()
        for key in block_status.keys(State.DAMAGED):
            log.warning(f"The chunk of scores {key} is damaged and will be computed again.")
        n_missing = sum(counts.values()) - counts["done"]
        with progress_bar(n_missing, "chunks", self.job.quiet, "scoring") as bar:

            def receive(report: WriteReport) -> None:
                cost_log.add(report.costs)
                total.add(replace(report, costs={}))
                bar.update(report.computed + report.failed)

            shares = self._shares(block_status, engine)
            from_samples = (share for share in shares if not share.requirements.by_moments)
            engine.run(waves_of(from_samples, engine.wave_size, head_start), receive)
            for share in self._shares(block_status, engine):
                if share.requirements.by_moments:
                    bar.set_postfix_str("summarising the classes")
                    with_moments = share.with_moments(engine)
                    bar.set_postfix_str("")
                    engine.run(waves_of([with_moments], engine.wave_size), receive)
        if total.computed + total.failed != n_missing:
            raise RunError(f"only {total.computed} of {n_missing} chunks of scores were written")
        if n_missing:
            self._record(block_status, total, cost_log)
        return {"computed": total.computed, "reused": counts["done"], "failed": total.failed}

    def _record(self, block_status: BlockStatus, total: WriteReport, cost_log: CostLog) -> None:
        """Bring the stored times and failures, and the blocks' status, up to date."""
        history = cost_log.history
        for index, setting_plan in enumerate(self.plan.setting_plans):
            for role in setting_plan.roles:
                missing = block_status.lacking(index, role)
                for column, array in enumerate(setting_plan.arrays(self.store, role)):
                    states = block_status.states[index][role][..., column]
                    is_new = missing[..., column]
                    history["failures"].pop(array.path, None)
                    states[is_new] = State.FAILED if array.path in total.errors else State.DONE
        history["failures"] |= total.errors
        cost_log.save()
