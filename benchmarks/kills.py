"""A hundred SIGKILLs of the driver, a worker or the scheduler, at seeded moments.

After each, the same command runs again. A run that gets finished must equal an undisturbed one,
byte for byte, and no block that was whole may be written again.
"""

import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from processes import Cluster, Processes
from runs import Brake, Study, assert_same_run, block_files

N_KILLS = 100


class Ordeal:
    """One run on a cluster of two workers, slowed so that kills find it at work."""

    def __init__(self, processes: Processes, study: Study, out: Path) -> None:
        self.processes, self.study, self.out = processes, study, out
        self.slow = Brake(processes.folder).environment | {"BRAKE_SECONDS": 0.05}
        self.start_cluster()
        self.start_driver()

    def start_cluster(self) -> None:
        self.cluster = Cluster(self.processes)
        self.workers = [self.cluster.add_worker(**self.slow) for _ in range(2)]

    def start_driver(self) -> None:
        arguments = self.study.arguments(self.out, scheduler=self.cluster.file)
        self.driver = self.processes.job("sweep", *arguments)

    def kill(self, victim: str) -> dict:
        """Kill it, start what it takes to go on, and return the blocks that were whole."""
        if victim == "worker":
            self.workers.pop(0).kill()
            whole = block_files(self.out)
            self.workers.append(self.cluster.add_worker(**self.slow))
            return whole
        if victim == "driver":
            self.driver.kill()
            whole = block_files(self.out)
        else:
            self.cluster.scheduler.kill()
            self.driver.wait()
            for worker in self.workers:
                worker.kill()
            whole = block_files(self.out)
            self.start_cluster()
        self.start_driver()
        return whole


def report() -> str:
    chance, kills, n_runs = random.Random(0), Counter[str](), 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        study = Study.written_to(folder).but(realizations=60)
        undisturbed = study.sweep(folder / "undisturbed").path
        while kills.total() < N_KILLS:
            with Processes(folder) as processes:
                ordeal, whole = Ordeal(processes, study, folder / f"run-{n_runs}"), {}
                while kills.total() < N_KILLS:
                    time.sleep(chance.uniform(0, 2))
                    if ordeal.driver.poll() is not None:
                        break
                    victim = chance.choice(["driver", "worker", "scheduler"])
                    whole = ordeal.kill(victim) | whole
                    kills[victim] += 1
                ordeal.driver.ends()
                assert_same_run(ordeal.out, undisturbed)
                rewritten = whole.items() - block_files(ordeal.out).items()
                assert not rewritten, f"written twice: {rewritten}"
            n_runs += 1
    victims = ", ".join(f"{count} of a {victim}" for victim, count in sorted(kills.items()))
    return (
        f"{n_runs} runs survived {kills.total()} kills ({victims}). Each equals an undisturbed "
        "run, and no finished block was written twice."
    )


if __name__ == "__main__":
    print(report())
