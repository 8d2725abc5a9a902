"""How busy 1,000 workers would be through a job of 1,000 Φ over a million samples.

One Φ is really computed, and stands in for the rest. Every stage then runs on a real scheduler,
cut as for 1,000 threads. Calls that repeat one another are computed once and booked each time, so
the scheduler and the driver handle the whole graph, and the reducer's results have their real size.
"""

import logging
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import psutil
from distributed import Client

from benchmarks.measure import duration, timed
from benchmarks.shifted import LINEAR, linear_sweep, write_shifted
from crdask.config.job_file import load_job
from crdask.files.local import LocalFolder
from crdask.parallel import calls
from crdask.parallel.cluster import ClusterEngine
from crdask.parallel.engine import Wave
from crdask.parallel.local import LocalEngine
from crdask.pipeline.block_status import BlockStatus, State, read_block_status
from crdask.pipeline.reduce.job import Reducer
from crdask.pipeline.sweep import tasks
from crdask.pipeline.sweep.graph import plan_shares, waves_of
from crdask.pipeline.sweep.job import Sweep
from crdask.report import report_files
from crdask.store.run.split_scores import SplitScores
from tests.processes import Cluster, Processes

N_PHI, N_SAMPLES, N_THREADS = 1000, 1_000_000, 1000
STAGES = {
    "learn_pooled": "Learn pooled and fused weights",
    "learn_realization": "Learn each Φ's weights",
    "count_span": "Tally",
    "_predict": "Predict",
}

# On the worker: what was computed, and by function the processor seconds of each call.
computed: dict[tuple[object, ...], tuple[object, float]] = {}
booked: defaultdict[str, list[float]] = defaultdict(list)
really_apply, really_read = calls._apply, SplitScores.read


def read_first_phi(self: SplitScores, role: str, _: int, block: int) -> object:
    return really_read(self, role, 0, block)


def apply_once(function: Callable[..., object], *arguments: object) -> object:
    name = getattr(function, "__name__", "task")
    key = {
        "learn_realization": lambda: (name, arguments[1] == 0),
        "count_span": lambda: (name, len(arguments[1].value.labels), arguments[2]),
    }.get(name, object)()
    if key not in computed:
        start = time.thread_time()
        computed[key] = really_apply(function, *arguments), time.thread_time() - start
    result, seconds = computed[key] if isinstance(key, tuple) else computed.pop(key)
    booked[name].append(seconds)
    if name == "learn_realization":
        return replace(deepcopy(result[0]), realization=arguments[1]), result[1]
    return result


def prepare_worker() -> None:
    SplitScores.read = read_first_phi


def take_booked() -> dict[str, list[float]]:
    return {name: booked.pop(name) for name in list(booked)}


@dataclass
class Stage:
    """Processor seconds. `chain` is the longest that tasks must wait for one another."""

    tasks: int = 0
    work: float = 0
    chain: float = 0
    scheduler: float = 0
    driver: float = 0

    @property
    def seconds(self) -> float:
        """Graham's bound on any schedule that leaves no worker idle beside a task that is ready."""
        return max(self.work / N_THREADS + self.chain, self.scheduler, self.driver)

    def row(self, name: str) -> str:
        times = map(duration, (self.work, self.scheduler, self.driver, self.seconds))
        busy = self.work / self.seconds
        return f"| {name} | {self.tasks:,} | {' | '.join(times)} | {busy:,.0f} |"


@dataclass
class LargeCluster(ClusterEngine):
    """Books each graph to the stage whose function is in it."""

    scheduler: psutil.Process | None = None
    stages: defaultdict[str, Stage] = field(default_factory=lambda: defaultdict(Stage))

    n_threads = N_THREADS

    def run(self, waves: Iterable[Wave], take: Callable[[object], None]) -> None:
        sizes: list[int] = []
        before = sum(self.scheduler.cpu_times()[:2]), time.process_time()
        super().run((sizes.append(len(wave.graph)) or wave for wave in waves), take)
        spent = sum(self.scheduler.cpu_times()[:2]) - before[0], time.process_time() - before[1]
        (found,) = self.client.run(take_booked).values()
        other = "Predict" if found else "Score"
        stage = self.stages[next((STAGES[name] for name in STAGES if name in found), other)]
        stage.tasks += sum(sizes)
        stage.work += sum(map(sum, found.values()))
        stage.chain += sum(map(max, found.values())) + max(found.get("merge_spans", [0]))
        stage.scheduler, stage.driver = stage.scheduler + spent[0], stage.driver + spent[1]


def nothing(*_: object, **__: object) -> tasks.Written:
    return tasks.Written()


def waves(sweep: Sweep, block_status: BlockStatus, size: int) -> Iterator[Wave]:
    return waves_of(plan_shares(block_status, sweep.planner, N_THREADS, size), size)


def one_realization(sweep: Sweep, block_status: BlockStatus) -> tuple[float, int, int]:
    """Its seconds on one core, its tasks that score, and its store operations."""
    warm_up, wave = islice(waves(sweep, block_status, 1), 2)
    LocalEngine(1).run([warm_up], nothing)
    with (
        patch.object(LocalFolder, "get", autospec=True, side_effect=LocalFolder.get) as reads,
        patch.object(LocalFolder, "put", autospec=True, side_effect=LocalFolder.put) as writes,
    ):
        seconds = timed(lambda: LocalEngine(1).run([wave], nothing))
    return seconds, len(wave.keys), reads.call_count + writes.call_count


@contextmanager
def large_cluster(folder: Path) -> Iterator[LargeCluster]:
    with Processes(folder) as processes:
        cluster, root = Cluster(processes), Path(__file__).parents[1]
        cluster.add_worker("--nthreads=8", PYTHONPATH=root)
        with Client(cluster.address, set_as_default=False) as client:
            client.run_on_scheduler(lambda: __import__("sys").path.append(str(root)))
            client.wait_for_workers(1)
            client.run(prepare_worker)
            yield LargeCluster(client, 600, scheduler=psutil.Process(cluster.scheduler.pid))


def score(sweep: Sweep, block_status: BlockStatus, engine: LargeCluster) -> None:
    with patch.multiple(
        tasks, **dict.fromkeys(("load_training", "measure", "fit", "score"), nothing)
    ):
        engine.run(islice(waves(sweep, block_status, 1), 1), nothing)
        engine.stages.clear()
        engine.run(waves(sweep, block_status, engine.wave_size), nothing)


def reduce(sweep: Sweep, block_status: BlockStatus, engine: LargeCluster) -> float:
    """The driver's seconds outside any graph. A first, short reduction loads the code."""
    reducer, scoring = Reducer(sweep.job, sweep.folder, report_files), engine.stages["Score"]
    for count in (2, N_PHI):
        for states in block_status.states[0].values():
            states[:, :count] = State.DONE
        engine.stages.clear()
        engine.client.run(lambda: __import__("benchmarks").scheduling.computed.clear())
        start = time.process_time()
        with (
            patch.object(calls, "_apply", apply_once),
            patch.object(logging.getLogger("crdask"), "disabled", True),
        ):
            reducer.reduce(block_status, engine, {}, {})
    alone = time.process_time() - start - sum(stage.driver for stage in engine.stages.values())
    engine.stages = defaultdict(Stage, {"Score": scoring} | engine.stages)
    return alone


def report() -> str:
    """The cheapest pool, which is the hardest on a scheduler; and the same with one sparse code."""
    with tempfile.TemporaryDirectory() as name:
        write_shifted(test := Path(name, "test.zarr"), N_SAMPLES)
        pools = {"Seven linear candidates": LINEAR, "With a lasso": [*LINEAR, "lasso:eps=0.02"]}
        return "\n\n".join(f"{title}:\n\n{job(test, pool)}" for title, pool in pools.items())


def job(test: Path, pool: list[str]) -> str:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        flags = linear_sweep(test=test, out=folder / "run", realizations=N_PHI, candidate=pool)
        start = time.process_time()
        sweep = Sweep.prepare(load_job(None, flags))
        block_status = read_block_status(sweep.store, sweep.plan, LocalEngine(1))
        sweep.lay_out()
        before = time.process_time() - start
        seconds, n_scoring, operations = one_realization(sweep, block_status)
        with large_cluster(folder) as engine:
            score(sweep, block_status, engine)
            after = reduce(sweep, block_status, engine)
    stages = engine.stages
    stages["Score"].work, stages["Score"].chain = N_PHI * seconds, seconds / (n_scoring - 1)
    work, total = (
        sum(getattr(each, key) for each in stages.values()) for key in ("work", "seconds")
    )
    return "\n".join(
        [
            "| Stage | Tasks | Workers' time | Scheduler's | Driver's | Estimated | Workers busy |",
            "|---|--:|--:|--:|--:|--:|--:|",
            *(stage.row(name) for name, stage in stages.items()),
            "",
            f"Over these stages {work / total:,.0f} workers are busy. The driver works alone for "
            f"{duration(before)} before them and {duration(after)} after, which leaves "
            f"{work / (total + before + after):,.0f} over the whole job. While it scores, a worker "
            f"makes {operations / seconds:.0f} store operations a second.",
        ]
    )


if __name__ == "__main__":
    from benchmarks import scheduling  # so that the worker finds this module's state by name

    print(scheduling.report())
