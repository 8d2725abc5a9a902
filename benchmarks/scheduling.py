"""How many workers one scheduler could keep busy, on 1,000 Φ over a million samples.

One Φ is really computed, for its seconds and its store operations. Then the whole graph, cut as
for 1,000 threads, runs on a real scheduler with the arithmetic left out.
"""

import pickle
import tempfile
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import psutil
from distributed import Client

from benchmarks.measure import timed
from benchmarks.shifted import linear_sweep, write_shifted
from crdask.files.local import LocalFolder
from crdask.pipeline.execution.cluster import ClusterEngine
from crdask.pipeline.execution.engine import Wave
from crdask.pipeline.execution.local import LocalEngine
from crdask.pipeline.job_file import load_job
from crdask.pipeline.survey import Survey, take_survey
from crdask.pipeline.sweep import tasks
from crdask.pipeline.sweep.graph import plan_shares, waves_of
from crdask.pipeline.sweep.job import Sweep
from tests.processes import Cluster, Processes

N_PHI, N_SAMPLES, N_THREADS = 1000, 1_000_000, 1000


class LargeCluster(ClusterEngine):
    n_threads = N_THREADS


def nothing(*_: object, **__: object) -> tasks.Written:
    return tasks.Written()


def waves(sweep: Sweep, survey: Survey, size: int) -> Iterator[Wave]:
    return waves_of(plan_shares(survey, sweep.planner, N_THREADS, size), size)


def one_realization(sweep: Sweep, survey: Survey) -> tuple[float, int, int]:
    """Its seconds on one core, its reads and its writes."""
    warm_up, wave = islice(waves(sweep, survey, 1), 2)
    LocalEngine(1).run([warm_up], nothing)
    with (
        patch.object(LocalFolder, "get", autospec=True, side_effect=LocalFolder.get) as reads,
        patch.object(LocalFolder, "put", autospec=True, side_effect=LocalFolder.put) as writes,
    ):
        seconds = timed(lambda: LocalEngine(1).run([wave], nothing))
    return seconds, reads.call_count, writes.call_count


def scheduled(sweep: Sweep, survey: Survey, folder: Path) -> tuple[list[Wave], float, float]:
    """The waves, and the processor seconds of the scheduler and of the driver."""
    idle = dict.fromkeys(("load_training", "measure", "fit", "score"), nothing)
    with Processes(folder) as processes, patch.multiple(tasks, **idle):
        cluster, root = Cluster(processes), Path(__file__).parents[1]
        cluster.add_worker("--nthreads=8", PYTHONPATH=root)
        with Client(cluster.address, set_as_default=False) as client:
            client.run_on_scheduler(lambda: __import__("sys").path.append(str(root)))
            engine, scheduler = LargeCluster(client, 60), psutil.Process(cluster.scheduler.pid)
            engine.run(islice(waves(sweep, survey, 1), 1), nothing)
            before = sum(scheduler.cpu_times()[:2]), time.process_time()
            engine.run(built := list(waves(sweep, survey, engine.wave_size)), nothing)
            return (
                built,
                sum(scheduler.cpu_times()[:2]) - before[0],
                time.process_time() - before[1],
            )


def report() -> str:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_shifted(folder / "test.zarr", N_SAMPLES)
        flags = linear_sweep(test=folder / "test.zarr", out=folder / "run", realizations=N_PHI)
        sweep = Sweep.prepare(load_job(None, flags))
        survey = take_survey(sweep.store, sweep.plan, LocalEngine(1))
        sweep.lay_out()
        seconds, reads, writes = one_realization(sweep, survey)
        built, scheduler, driver = scheduled(sweep, survey, folder)
    n_tasks = sum(len(wave.graph) for wave in built)
    largest = max(len(pickle.dumps(wave.graph)) for wave in built)
    facts = {
        "Graph": f"{n_tasks:,} tasks in {len(built)} waves, the largest {largest / 1e6:.1f} MB",
        "Arithmetic, from one Φ": f"{N_PHI * seconds / n_tasks:.1f} s a task",
        "Scheduler's processor time": f"{1000 * scheduler / n_tasks:.2f} ms a task",
        "Driver's processor time": f"{1000 * driver / n_tasks:.2f} ms a task",
        "Store operations": f"{reads:,} reads and {writes:,} writes for each Φ, "
        f"or {(reads + writes) / seconds:.0f} a second for each worker",
        "Workers kept busy, an estimate": f"{N_PHI * seconds / max(scheduler, driver):,.0f}",
    }
    return "\n".join(
        ["| What | Measured |", "|---|---|", *(f"| {k} | {v} |" for k, v in facts.items())]
    )


if __name__ == "__main__":
    print(report())
