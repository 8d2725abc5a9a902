"""How a sweep's time grows when one size of the job grows tenfold. The data is made."""

from statistics import median

import click

import crdask
from benchmarks.datasets import near_subspaces
from benchmarks.harness import duration, print_table, scratch_folder, time_in_turns

POOL = ["nsc:rank=2,5", "ridge:eps=0.01", "lasso:eps=0.2"]
BASE = {"samples": 2000, "realizations": 2, "atoms": 5000, "classes": 100}
N_VALIDATION = 1000


class SizedSweep:
    """A sweep of given sizes, which records its reducer's seconds each time that it runs."""

    def __init__(self, sizes: dict[str, int]) -> None:
        self.sizes = sizes
        self.reducer_seconds = []
        self.data = {
            "train": near_subspaces(sizes["atoms"], sizes["classes"], seed=1),
            "validation": near_subspaces(N_VALIDATION, sizes["classes"], seed=2),
            "test": near_subspaces(sizes["samples"], sizes["classes"], seed=3),
        }

    def run(self) -> None:
        flags = {"dim": 40, "scale": "unit", "candidate": POOL, "report": False, "quiet": True}
        with scratch_folder() as out:
            run = crdask.sweep(
                realizations=self.sizes["realizations"], out=out, **self.data, **flags
            )
            self.reducer_seconds.append(run.summary["timings"]["reduce"])


@click.command(help=__doc__)
def main() -> None:
    sweeps = {"nothing": SizedSweep(BASE)}
    for name, size in BASE.items():
        sweeps[f"{name}, to {10 * size:,}"] = SizedSweep(BASE | {name: 10 * size})
    SizedSweep(BASE).run()  # loads the compiled kernels
    times = time_in_turns(*(sweep.run for sweep in sweeps.values()))
    rows = []
    for (name, sweep), seconds in zip(sweeps.items(), times, strict=True):
        share = median(sweep.reducer_seconds) / seconds
        rows.append([name, duration(seconds), f"{seconds / times[0]:.1f}x", f"{share:.0%}"])
    print_table(["Grown tenfold", "Time", "Growth", "Reducer's share"], rows)
