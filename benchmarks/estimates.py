"""What `--dry-run` says beside what the same job then takes, on one thread."""

import re

import click

from benchmarks.datasets import MNIST_FLAGS, PENDIGITS_FLAGS, PINES_FLAGS, data_folder
from benchmarks.harness import print_table, run_job, scratch_folder

JOBS = {
    "cifar": "--train cifar",
    "flowers": "--train flowers",
    "pendigits": PENDIGITS_FLAGS,
    "spambase": "--train uci/spambase.csv.gz",
    "PCMAC": "--train uci/PCMAC.mat --resamples 1",
    "Yale B, whole images": "--train CroppedYale --exclude *Ambient* --view raw --resamples 1",
    "Indian Pines": f"{PINES_FLAGS} --train-per-class 0.1 --resamples 1",
    "MNIST, 400 per class": f"{MNIST_FLAGS} --train-per-class 400 --view raw",
    "MNIST, 10 Φ": f"{MNIST_FLAGS} --dim 80 --candidate nsc:rank=20 --candidate ridge",
    "MNIST, lasso": f"{MNIST_FLAGS} --train-per-class 100 --resamples 1 --dim 80 --realizations 5 "
    "--candidate lasso",
}
UNITS = {"s": 1, "min": 60, "h": 3600, "MB": 1e6, "GB": 1e9}


def quantity_after(words: str, text: str) -> float:
    """Return the quantity that follows these words in the text, in seconds or bytes."""
    match = re.search(rf"{words} ([\d.]+) ?(\w+)", text)
    assert match, text
    return float(match[1]) * UNITS[match[2]]


def row(name: str) -> list[str]:
    with scratch_folder() as folder:
        flags = [*JOBS[name].split(), "--workers=1", "--quiet", f"--out={folder / 'run'}"]
        estimate = run_job("sweep", *flags, "--dry-run", cwd=data_folder()).output
        job = run_job("sweep", *flags, cwd=data_folder())
    return [
        name,
        f"{job.seconds:.0f} s",
        f"{quantity_after('Time: about', estimate) / job.seconds:.2f}x",
        f"{job.peak_megabytes:,.0f} MB",
        f"{quantity_after('worker: at most', estimate) / job.peak_bytes:.2f}x",
    ]


@click.command(help=__doc__)
def main() -> None:
    print_table(["Job", "Time", "Its estimate", "Peak memory", "Its estimate"], map(row, JOBS))
