"""How busy 1,000 workers would be through a job of 1,000 Φ over a million samples.

One Φ is really computed, and stands in for the rest. Every stage then runs on a real scheduler,
cut as for 1,000 threads. Calls that repeat one another are computed once and booked each time, so
the scheduler and the driver handle the whole graph, and the reducer's results have their real size.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import click
import psutil

from benchmarks.datasets import LINEAR_POOL, shifted_digits_sweep, write_shifted_digits
from benchmarks.harness import duration, print_table, python_server, scratch_folder, timed
from crdask.config.job_file import load_job
from crdask.config.options import Job
from crdask.files.local import LocalFolder
from crdask.parallel import calls
from crdask.parallel.cluster import ClusterEngine, open_cluster
from crdask.parallel.engine import Wave
from crdask.parallel.local import LocalEngine
from crdask.parallel.start import Engines
from crdask.pipeline.block_status import BlockStatus, State, read_block_status
from crdask.pipeline.reduce.job import Reducer
from crdask.pipeline.sweep import tasks
from crdask.pipeline.sweep.graph import waves_of
from crdask.pipeline.sweep.job import Sweep
from crdask.pipeline.sweep.shares import plan_shares
from crdask.report import report_files
from crdask.store.run.split_scores import SplitScores

N_PHI = 1000
N_SAMPLES = 1_000_000
N_THREADS = 1000
START_SECONDS = 120
STAGES = {
    "_check_batch": "Check and hash the test file",
    "_copy_batch": "Store the test file",
    "learn_pooled": "Learn pooled and fused weights",
    "learn_realization": "Learn each Φ's weights",
    "count_span": "Tally",
    "_predict": "Predict",
    "_draw_elsewhere": "Draw the report's sections",
}

# On the worker: what was computed, and by function the processor seconds of each call.
computed: dict[tuple[object, ...], tuple[object, float]] = {}
booked: defaultdict[str, list[float]] = defaultdict(list)
real_apply = calls._apply
real_read = SplitScores.read


def read_first_phi(self: SplitScores, role: str, _: int, block: int) -> object:
    """Stand in for `SplitScores.read`, with the first Φ's scores for every Φ."""
    return real_read(self, role, 0, block)


def apply_once(function: Callable[..., object], *arguments: object) -> object:
    """Stand in for a task's call: book its seconds, and reuse the result of an equivalent call."""
    name = getattr(getattr(function, "func", function), "__name__", "task")
    if name == "learn_realization":
        key = (name, arguments[1] == 0)
    elif name == "count_span":
        key = (name, len(arguments[1].value.labels), arguments[2])
    else:
        key = object()  # equal to no other, so the call is really computed
    if key not in computed:
        start = time.thread_time()
        computed[key] = real_apply(function, *arguments), time.thread_time() - start
    result, seconds = computed[key] if isinstance(key, tuple) else computed.pop(key)
    booked[name].append(seconds)
    if name == "learn_realization":
        return replace(deepcopy(result[0]), realization=arguments[1]), result[1]
    return result


def prepare_worker() -> None:
    SplitScores.read = read_first_phi


def forget_computed() -> None:
    computed.clear()


def take_booked() -> dict[str, list[float]]:
    """Return the seconds that the worker has booked, by function, and start afresh."""
    return {name: booked.pop(name) for name in list(booked)}


@dataclass
class StageCost:
    """A stage's processor seconds. `chain` is the longest that tasks must wait for one another."""

    tasks: int = 0
    work: float = 0
    chain: float = 0
    scheduler: float = 0
    driver: float = 0

    @property
    def seconds(self) -> float:
        """Graham's bound on any schedule that leaves no worker idle beside a task that is ready."""
        return max(self.work / N_THREADS + self.chain, self.scheduler, self.driver)

    def row(self, name: str) -> list[str]:
        times = map(duration, (self.work, self.scheduler, self.driver, self.seconds))
        busy = self.work / self.seconds
        return [name, f"{self.tasks:,}", *times, f"{busy:,.0f}"]


@dataclass
class LargeCluster(ClusterEngine):
    """An engine that claims 1,000 threads, and books each graph to the stage that it belongs to."""

    scheduler: psutil.Process | None = None
    stages: defaultdict[str, StageCost] = field(default_factory=lambda: defaultdict(StageCost))

    n_threads = N_THREADS

    def run(self, waves: Iterable[Wave], take: Callable[[object], None]) -> None:
        wave_sizes = []

        def counted_waves() -> Iterator[Wave]:
            for wave in waves:
                wave_sizes.append(len(wave.graph))
                yield wave

        scheduler_start = self._scheduler_seconds()
        driver_start = time.process_time()
        super().run(counted_waves(), take)
        scheduler_seconds = self._scheduler_seconds() - scheduler_start
        driver_seconds = time.process_time() - driver_start

        (by_function,) = self.client.run(take_booked).values()
        otherwise = "Predict" if by_function else "Score"
        stage = self.stages[
            next((STAGES[name] for name in STAGES if name in by_function), otherwise)
        ]
        stage.tasks += sum(wave_sizes)
        stage.work += sum(map(sum, by_function.values()))
        stage.chain += sum(map(max, by_function.values())) + max(
            by_function.get("merge_spans", [0])
        )
        stage.scheduler += scheduler_seconds
        stage.driver += driver_seconds

    @property
    def driver_seconds(self) -> float:
        """The driver's processor time in all the booked stages."""
        return sum(stage.driver for stage in self.stages.values())

    def take_stages(self) -> dict[str, StageCost]:
        """Return the stages that have been booked, and start afresh."""
        stages = dict(self.stages)
        self.stages.clear()
        return stages

    def _scheduler_seconds(self) -> float:
        times = self.scheduler.cpu_times()
        return times.user + times.system


class LargeEngines(Engines):
    """A job's engines, with a `LargeCluster` as the one that the job names."""

    def __init__(self, job: Job, cluster: LargeCluster) -> None:
        super().__init__(job)
        self.main = cluster

    def larger_cluster(self) -> LargeCluster:
        return self.main


def nothing(*_: object, **__: object) -> tasks.WriteReport:
    return tasks.WriteReport()


def waves(sweep: Sweep, block_status: BlockStatus, size: int) -> Iterator[Wave]:
    return waves_of(plan_shares(block_status, sweep.planner, N_THREADS, size), size)


def one_realization(sweep: Sweep, block_status: BlockStatus) -> tuple[float, int, int]:
    """Compute one Φ, and return its seconds on one core, its scoring tasks and store operations."""
    warm_up, wave = islice(waves(sweep, block_status, 1), 2)
    LocalEngine(1).run([warm_up], nothing)
    with (
        patch.object(LocalFolder, "get", autospec=True, side_effect=LocalFolder.get) as reads,
        patch.object(LocalFolder, "put", autospec=True, side_effect=LocalFolder.put) as writes,
    ):
        seconds = timed(lambda: LocalEngine(1).run([wave], nothing), time.process_time)
    return seconds, len(wave.keys), reads.call_count + writes.call_count


@contextmanager
def large_cluster(folder: Path) -> Iterator[LargeCluster]:
    """Start a real scheduler and one worker on loopback, and yield an engine on them."""
    file = folder / "scheduler.json"
    flags = ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
    flags.append(f"--scheduler-file={file}")
    scheduler_command = ["-m", "dask", "scheduler", "--port=0", *flags]
    worker_command = ["-m", "dask", "worker", "--no-nanny", "--nthreads=8", *flags]
    worker_command.append(f"--local-directory={folder}")
    with (
        python_server(*scheduler_command, log=folder / "scheduler.log") as scheduler,
        python_server(*worker_command, log=folder / "worker.log"),
        open_cluster(str(file), workers=1, patience=START_SECONDS) as engine,
    ):
        engine.check_ready()
        engine.client.run(prepare_worker)
        engine.client.run_on_scheduler(forget_computed)  # so that no stage pays for its imports
        yield LargeCluster(engine.client, 600, scheduler=scheduler)


def take_in(job: Job, engine: LargeCluster) -> tuple[Sweep, BlockStatus, float]:
    """Read and store the samples. Return the driver's seconds outside any graph, too."""
    start = time.process_time()
    with patch.object(calls, "_apply", apply_once):
        sweep = Sweep.planned(job, LargeEngines(job, engine))
        block_status = read_block_status(sweep.store, sweep.plan, LocalEngine(1))
        sweep.lay_out()
    return sweep, block_status, time.process_time() - start - engine.driver_seconds


def score(sweep: Sweep, block_status: BlockStatus, engine: LargeCluster) -> None:
    """Run the whole scoring graph with tasks that do nothing, to cost the scheduler and driver."""
    with patch.multiple(tasks, **dict.fromkeys(("load_view", "measure", "fit", "score"), nothing)):
        engine.run(islice(waves(sweep, block_status, 1), 1), nothing)
        engine.stages.clear()
        engine.run(waves(sweep, block_status, engine.wave_size), nothing)


def reduce(sweep: Sweep, block_status: BlockStatus, engine: LargeCluster) -> float:
    """Run the reducer, and return the driver's seconds outside any graph.

    A first, short reduction loads the code.
    """
    reducer = Reducer(sweep.job, sweep.folder, report_files)
    for count in (2, N_PHI):
        for states in block_status.states[0].values():
            states[:, :count] = State.DONE
        engine.stages.clear()
        engine.client.run(forget_computed)
        start = time.process_time()
        with (
            patch.object(calls, "_apply", apply_once),
            patch.object(logging.getLogger("crdask"), "disabled", True),
        ):
            reducer.reduce(block_status, engine, {}, {})
    return time.process_time() - start - engine.driver_seconds


def estimate(test: Path, pool: list[str]) -> None:
    """Print the cost of each stage of a sweep of this pool, and how many workers it keeps busy."""
    with scratch_folder() as folder:
        flags = shifted_digits_sweep(
            test=test, out=folder / "run", realizations=N_PHI, candidate=pool
        )
        with large_cluster(folder) as engine:
            sweep, block_status, before = take_in(load_job(None, flags), engine)
            stages = engine.take_stages()
            seconds, n_scoring, operations = one_realization(sweep, block_status)
            score(sweep, block_status, engine)
            stages |= engine.take_stages()
            after = reduce(sweep, block_status, engine)
            stages |= engine.take_stages()
    stages["Score"].work = N_PHI * seconds
    stages["Score"].chain = seconds / (n_scoring - 1)
    work = sum(stage.work for stage in stages.values())
    total = sum(stage.seconds for stage in stages.values())
    columns = [
        "Stage",
        "Tasks",
        "Workers' time",
        "Scheduler's",
        "Driver's",
        "Estimated",
        "Workers busy",
    ]
    print_table(columns, (stage.row(name) for name, stage in stages.items()))
    click.echo(
        f"Over these stages {work / total:,.0f} workers are busy. The driver works alone for "
        f"{duration(before)} before them and {duration(after)} after, which leaves "
        f"{work / (total + before + after):,.0f} over the whole job. While it scores, a worker "
        f"makes {operations / seconds:.0f} store operations a second.\n"
    )


@click.command(help=__doc__)
def main() -> None:
    # The cheapest pool is the hardest on a scheduler.
    pools = {
        "Seven linear candidates": LINEAR_POOL,
        "With a lasso": [*LINEAR_POOL, "lasso:eps=0.02"],
    }
    with scratch_folder() as folder:
        test = folder / "test.zarr"
        write_shifted_digits(test, N_SAMPLES)
        for title, pool in pools.items():
            click.echo(f"{title}:\n")
            estimate(test, pool)
