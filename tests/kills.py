"""SIGKILLs of the driver, a worker or the scheduler, in every stage: python tests/kills.py [N]

After each, the same command runs again. Every run must end equal to an undisturbed one, byte for
byte, and no block that was whole may be written again. Processes are forked from this one, once
it has run the job, so that none pays for imports.
"""

import gc
import multiprocessing
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from itertools import count, pairwise
from pathlib import Path

from processes import PRELOADED, Cluster, Processes, wait_until
from runs import Brake, Study, block_files, block_keys
from tqdm import tqdm

from crdask import api
from crdask.files import open_folder
from crdask.files.folder import PARTIAL
from crdask.pipeline.reduce.job import Reducer
from crdask.pipeline.sweep.job import Sweep
from crdask.store.manifest import JOURNAL

N_KILLS = 1000
# Each stage's kills in one run. A kill costs all the work since the last stored block.
STAGES = {"intake": 14, "compute": 18, "reduce": 12, "report": 6}
STARTS = {"compute": (Sweep, "_compute"), "reduce": (Reducer, "reduce"), "report": (api, "_report")}
VICTIMS = {"driver": 3, "worker": 3, "scheduler": 1}
RUNS_AT_ONCE = 4  # a run spends much of its time waiting for processes to find each other
# These record the job's flags, folder and times.
UNLIKE = (
    "summary.json",
    "report.html",
    "timings.csv",
    "timings.tex",
    JOURNAL,
    "history/zarr.json",
    "plan/zarr.json",
)
DASK_SERVERS = ("distributed.cli.dask_scheduler", "distributed.cli.dask_worker")
FORKS = multiprocessing.get_context("fork")


class Driver:
    """The sweep command, which tells its stage through shared memory."""

    def __init__(self, processes: Processes, arguments: list[str], slow: dict) -> None:
        self._stage = FORKS.RawValue("b", 0)
        self.process = processes.job("sweep", *arguments, first=self._start_telling, **slow)

    def _start_telling(self) -> None:
        for stage, (owner, name) in STARTS.items():
            setattr(owner, name, self._telling(list(STAGES).index(stage), getattr(owner, name)))

    def _telling(self, number: int, function: Callable) -> Callable:
        def told(*arguments: object, **keywords: object) -> object:
            self._stage.value = number
            return function(*arguments, **keywords)

        return told

    @property
    def stage(self) -> str:
        return list(STAGES)[self._stage.value]

    def has_reached(self, number: int) -> bool:
        return self._stage.value >= number or self.process.poll() is not None


class Trial:
    """One run, on threads or on a cluster of two workers, slowed so that kills find it at work."""

    def __init__(self, processes: Processes, study: Study, clustered: bool) -> None:
        self.processes, self.study, self.clustered = processes, study, clustered
        self.out = processes.folder / "run"
        self.slow = Brake(processes.folder).environment | {"BRAKE_SECONDS": 0.03}
        if clustered:
            self.start_cluster()
        self.start_driver()

    def start_cluster(self) -> None:
        self.cluster = Cluster(self.processes)
        self.workers = [self.cluster.add_worker(**self.slow) for _ in range(2)]

    def start_driver(self) -> None:
        scheduler = self.cluster.file if self.clustered else "threads"
        arguments = self.study.arguments(self.out, scheduler=scheduler, workers=2)
        self.driver = Driver(self.processes, arguments, self.slow)

    def await_stage(self, number: int) -> float:
        wait_until(lambda: self.driver.has_reached(number), "the next stage")
        return time.monotonic()

    def await_moment(self, number: int, share: float, seconds: list[float], n_blocks: int) -> None:
        """That share of a stage: of the blocks for the one that resumes, else of its time."""
        self.await_stage(number)
        deadline = time.monotonic() + share * seconds[number]
        if list(STAGES)[number] == "compute":
            is_due = lambda: len(block_keys(self.out)) >= share * n_blocks  # noqa: E731
        else:
            is_due = lambda: time.monotonic() >= deadline  # noqa: E731
        while not (is_due() or self.driver.has_reached(number + 1)):
            time.sleep(0.01)

    def kill(self, victim: str) -> dict | None:
        """Kill it and start what it takes to go on. The whole blocks, or None if too late."""
        driver = self.driver.process
        if driver.poll() is not None:
            return None
        if victim == "worker":
            self.workers.pop(0).kill()
            whole = block_files(self.out)
            self.workers.append(self.cluster.add_worker(**self.slow))
            return whole
        if victim == "driver":
            driver.kill()
            if driver.poll() != -signal.SIGKILL:
                return None
            whole = block_files(self.out)
        else:
            self.cluster.scheduler.kill()
            if driver.wait():  # it may have had no more need of a scheduler
                assert "the scheduler at" in driver.ends(1), driver.output
            for worker in self.workers:
                worker.kill()
            whole = block_files(self.out)
            self.start_cluster()
        self.start_driver()
        return whole


def contents(run: Path) -> dict[str, bytes]:
    """Every block, table, figure and record, but no draft that a killed writer left."""
    folder = open_folder(run)
    keys = [key for key in folder.keys() if not key.endswith((*UNLIKE, PARTIAL))]  # noqa: SIM118
    return {key: folder.get(key) for key in keys}


@contextmanager
def new_trial(study: Study, number: int) -> Iterator[Trial]:
    with tempfile.TemporaryDirectory() as folder, Processes(folder, FORKS) as processes:
        yield Trial(processes, study, clustered=bool(number % 2))


def time_stages(study: Study, number: int) -> list[float]:
    with new_trial(study, number) as trial:
        starts = [trial.await_stage(at) for at in range(len(STAGES))]
        trial.driver.process.ends()
        return [end - start for start, end in pairwise([*starts, time.monotonic()])]


def suffer(study: Study, undisturbed: Path, seconds: list, number: int, most: int) -> Counter:
    """Run the job through up to `most` kills, and count them by stage and victim."""
    chance, kills, whole = random.Random(number), Counter[tuple[str, str]](), {}
    stages = [at for at, n_kills in enumerate(STAGES.values()) for _ in range(n_kills)]
    moments = sorted((at, chance.random()) for at in chance.sample(stages, most))
    n_blocks = len(block_keys(undisturbed))
    with new_trial(study, number) as trial:
        for at, share in moments:
            trial.await_moment(at, share, seconds[number % 2], n_blocks)
            stage, (victim,) = (
                trial.driver.stage,
                chance.choices(*zip(*VICTIMS.items(), strict=True)),
            )
            if not trial.clustered or stage == "report":
                victim = "driver"
            if (found := trial.kill(victim)) is None:
                break
            whole = found | whole
            kills[stage, victim] += 1
        trial.driver.process.ends()
        differing = {key for key, _ in contents(trial.out).items() ^ contents(undisturbed).items()}
        assert not differing, f"run {number} differs in {sorted(differing)}"
        rewritten = whole.items() - block_files(trial.out).items()
        assert not rewritten, f"run {number} wrote twice: {rewritten}"
    return kills


def report(n_kills: int = N_KILLS) -> str:
    kills, n_runs, per_run = Counter[tuple[str, str]](), 0, sum(STAGES.values())
    with tempfile.TemporaryDirectory() as name:
        study = Study.written_to(Path(name)).but(realizations=8, report=True)
        undisturbed = Path(study.sweep(Path(name, "undisturbed"), scheduler="sync").path)
        for module in (*PRELOADED, *DASK_SERVERS):
            import_module(module)
        tqdm.set_lock(threading.RLock())  # forks would share its own, and one may die holding it
        gc.freeze()  # or each fork would copy the memory that its collector walks
        with ProcessPoolExecutor(RUNS_AT_ONCE, FORKS) as pool:
            seconds = list(pool.map(partial(time_stages, study), range(RUNS_AT_ONCE)))
            while lacking := n_kills - kills.total():  # a run may end before its last kills
                size = min(per_run, -(-lacking // 2))
                shares = [min(size, lacking - done) for done in range(0, lacking, size)]
                runs = partial(suffer, study, undisturbed, seconds)
                kills = sum(pool.map(runs, count(n_runs), shares), kills)
                n_runs += len(shares)
    rows = [["Stage", *VICTIMS], ["---", *["--:"] * len(VICTIMS)]]
    rows += [[stage, *(str(kills[stage, victim]) for victim in VICTIMS)] for stage in STAGES]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows) + (
        f"\n\n{n_runs} runs went through {kills.total():,} kills. Each equals an undisturbed run, "
        "and no finished block was written twice."
    )


if __name__ == "__main__":
    print(report(*map(int, sys.argv[1:])))
