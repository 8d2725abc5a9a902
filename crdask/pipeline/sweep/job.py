"""The steps of a sweep, in their order."""

import logging
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

from crdask.config.options import Job
from crdask.errors import InputError, RunError
from crdask.files import Folder, open_folder
from crdask.memory import usable_memory
from crdask.outputs.run_folder import Run
from crdask.parallel.engine import Engine
from crdask.parallel.local import LocalEngine
from crdask.parallel.progress import progress_bar, stage, timed
from crdask.parallel.start import start_engine
from crdask.pipeline.block_status import BlockStatus, State, read_block_status, read_history
from crdask.pipeline.reduce.checks import check_combiners, check_named, check_positive
from crdask.pipeline.reduce.job import Reducer, Report
from crdask.pipeline.reduce.writers.output_files import check_outputs
from crdask.pipeline.resolved import Resolved
from crdask.pipeline.sweep.graph import Share, plan_shares, waves_of
from crdask.pipeline.sweep.ingest import IngestedData
from crdask.pipeline.sweep.memory_estimate import MemoryEstimate, in_time
from crdask.pipeline.sweep.planning import Planner
from crdask.pipeline.sweep.stored_views import store_features
from crdask.pipeline.sweep.tasks import Written
from crdask.pipeline.sweep.time_estimate import estimate_seconds
from crdask.readers import read_dataset
from crdask.readers.demo import demo_digits
from crdask.store.run.plan import SCORED, Plan
from crdask.store.run.scores import ScoreMetadata, write_score_metadata
from crdask.store.run.store import RunStore, stored_identity

log = logging.getLogger("crdask")


def demo_job(job: Job) -> Job:
    """Fifty digits of each class under a few Φ, in whatever respect the flags are silent."""
    given = job.model_fields_set
    demo: dict[str, Any] = {"realizations": 3}
    if not given & {"projection", "phi"}:
        demo["dim"] = (32,)
    if "folds" not in given:
        demo |= {"train_per_class": (50,), "resamples": 1}
    return job.model_copy(update={key: value for key, value in demo.items() if key not in given})


@dataclass
class Sweep:
    """A job whose data has been read and whose plan is sound. Nothing has been written yet."""

    job: Job
    folder: Folder
    planner: Planner
    plan: Plan
    timings: dict[str, float] = field(default_factory=dict)

    @classmethod
    def prepare(cls, job: Job) -> "Sweep":
        with stage("reading and planning", job.quiet):
            sweep = cls._planned(demo_job(job) if job.train is None else job)
        for note in sweep.plan.notes:
            log.info(note)
        return sweep

    @classmethod
    def _planned(cls, job: Job) -> "Sweep":
        start = time.perf_counter()
        resolved = Resolved.of(job)
        width = len(resolved.phi) if job.measured and resolved.phi is not None else None
        if job.train is None:
            dataset = demo_digits()
        else:
            dataset = read_dataset(job.train, job.validation, job.test, job, test_width=width)
        run = open_folder(job.out or "runs")
        copies = not job.dry_run and stored_identity(run) is None
        ingested = IngestedData.of(dataset, job, run if copies else None)
        ingested = ingested.suited_to(resolved)
        check_positive(ingested.identity, job.positive)
        folder = open_folder(job.out or f"runs/{ingested.name}-{ingested.identity.fingerprint[:8]}")
        planner = Planner(resolved, ingested, RunStore.claim(folder, ingested.identity))
        check_outputs(folder, job.overwrite, job.report)
        plan = planner.plan()
        check_combiners(plan, job.combiner)
        check_named(plan, job, job.name)
        return cls(job, folder, planner, plan, {"read": time.perf_counter() - start})

    @property
    def store(self) -> RunStore:
        return self.planner.store

    def estimate(self) -> str:
        """What the sweep would take, and whether it would be refused."""
        with start_engine(self.job) as engine:
            block_status = read_block_status(self.store, self.plan, engine)
            budget = self._budget(block_status, engine)
            try:
                self._make_room(budget, engine)
            except InputError as error:
                raise InputError(f"{error}\n{budget}") from None
            with stage("timing trials", self.job.quiet):
                n_threads = engine.n_threads
                seconds = self.timings["read"] + estimate_seconds(
                    self.planner, block_status, n_threads
                )
        threads = f"{n_threads} thread{'s' * (n_threads > 1)}"
        return (
            f"{budget}\nTime: about {in_time(seconds)} on {threads}.\n"
            f"Nothing was written; the run would go to {self.folder}."
        )

    def run(self, report: Report) -> Run:
        with start_engine(self.job) as engine:
            if self.store.is_there():
                engine.watch(self.store)
            with timed(self.timings, "survey"), stage("verifying blocks", self.job.quiet):
                block_status = read_block_status(self.store, self.plan, engine)
                self._make_room(self._budget(block_status, engine), engine)
            with self.folder.locked():
                log.info(f"Run: {self.folder}")
                with timed(self.timings, "store"), stage("storing the samples", self.job.quiet):
                    self.lay_out()
                    engine.watch(self.store)
                with timed(self.timings, "compute"):
                    store_features(block_status, self.planner.views, engine, self.job.quiet)
                    blocks = self._compute(block_status, engine)
                reducer = Reducer(self.job, self.folder, report, overwrite=self.job.overwrite)
                with stage("reducing", self.job.quiet):
                    return reducer.reduce(
                        block_status, engine, blocks, self.timings, keep=not blocks["computed"]
                    )

    def _shares(self, block_status: BlockStatus, engine: Engine) -> Iterator[Share]:
        return plan_shares(block_status, self.planner, engine.expected_threads, engine.wave_size)

    def _budget(self, block_status: BlockStatus, engine: Engine) -> MemoryEstimate:
        planned, setting_plans = self._shares(block_status, engine), block_status.plan.setting_plans
        return MemoryEstimate.of(
            block_status, planned, self.planner.demands(setting_plans), self.planner.ingested.parts
        )

    def _make_room(self, budget: MemoryEstimate, engine: Engine) -> None:
        if isinstance(engine, LocalEngine) and self.job.workers is None:
            engine.workers = max(
                min(
                    engine.workers, (usable_memory() - budget.process_memory) // budget.task_memory
                ),
                1,
            )
        budget.check(engine.memory_per_thread(), self.folder.free_bytes())

    def lay_out(self) -> None:
        """Write all that tasks read, and all metadata, so that tasks write nothing but chunks."""
        store, setting_plans = self.store, self.plan.setting_plans
        store.create()
        self.planner.ingested.copy_into(store, with_cubes=self.planner.radius > 0)
        for name, values in self.planner.resolved.matrices().items():
            store.save_matrix(name, values)
        for split in {
            setting_plan.split.key: setting_plan.split for setting_plan in setting_plans
        }.values():
            store.write(
                f"splits/{split.key}", {**asdict(split.recipe), "block_rows": split.block_rows}
            )
            for resample, drawn in enumerate(self.planner.splits(split.recipe)):
                store.save_split(split.key, resample, drawn)
        for setting_plan, shapes in zip(setting_plans, self.planner.shapes, strict=True):
            for view, shape in shapes.items() if setting_plan.setting.random else ():
                store.expect_phi(
                    setting_plan.phi_name(view, shape.n_raw_features), setting_plan.n_realizations
                )
        write_score_metadata(store, list(self._described()))
        self.plan.save(store)

    def _described(self) -> Iterator[ScoreMetadata]:
        for setting_plan in self.plan.setting_plans:
            for role in SCORED:
                shape = (
                    setting_plan.n_resamples,
                    setting_plan.n_realizations,
                    max(setting_plan.split.counts[role]),
                )
                for entry in setting_plan.candidates:
                    array = setting_plan.array(self.store, entry, role)
                    yield ScoreMetadata(array, role, shape, setting_plan.attributes(entry, role))

    def _compute(self, block_status: BlockStatus, engine: Engine) -> dict[str, int]:
        before, total = block_status.counts(), Written()
        for key in block_status.keys(State.DAMAGED):
            log.warning(f"{key} is damaged and will be computed again.")
        lacking = sum(before.values()) - before["done"]
        with progress_bar(lacking, "block", self.job.quiet) as bar:

            def take(written: Written) -> None:
                total.add(written)
                bar.update(written.computed + written.failed)

            held = (
                each for each in self._shares(block_status, engine) if not each.demand.by_moments
            )
            engine.run(waves_of(held, engine.wave_size), take)
            for share in (
                each for each in self._shares(block_status, engine) if each.demand.by_moments
            ):
                bar.set_postfix_str("finding class moments")
                scanned = share.scanned(engine)
                bar.set_postfix_str("")
                engine.run(waves_of([scanned], engine.wave_size), take)
        if total.computed + total.failed != lacking:
            raise RunError(f"only {total.computed} of {lacking} blocks were written")
        if lacking:
            self._record(block_status, total)
        return {"computed": total.computed, "reused": before["done"], "failed": total.failed}

    def _record(self, block_status: BlockStatus, total: Written) -> None:
        """Bring the stored history, and the survey, up to date."""
        history = read_history(self.store)
        for place, setting_plan in enumerate(self.plan.setting_plans):
            for role in SCORED:
                lacking, states = (
                    block_status.lacking(place, role),
                    block_status.states[place][role],
                )
                for index, array in enumerate(setting_plan.arrays(self.store, role)):
                    done = lacking[..., index]
                    history["failures"].pop(array.path, None)
                    states[..., index][done] = (
                        State.FAILED if array.path in total.errors else State.DONE
                    )
                    if done.any():
                        blocks_each = (states[..., index] != State.NONE).sum() / done[..., 0].size
                        spent = total.seconds.get(array.path, 0.0)
                        history["seconds"][array.path] = float(spent / done.sum() * blocks_each)
        history["failures"] |= total.errors
        self.store.write("history", history)
