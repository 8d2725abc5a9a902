"""What `--dry-run` says beside what the same job then takes, on one thread."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.datasets import data_folder

MNIST = "--train mnist/train-images-idx3-ubyte.gz --test mnist/t10k-images-idx3-ubyte.gz"
JOBS = {
    "cifar": "--train cifar",
    "flowers": "--train flowers",
    "pendigits": "--train libsvm/pendigits.scale --test libsvm/pendigits.scale.t",
    "spambase": "--train uci/spambase.csv.gz",
    "PCMAC": "--train uci/PCMAC.mat --resamples 1",
    "Yale B, whole images": "--train CroppedYale --exclude *Ambient* --view raw --resamples 1",
    "Indian Pines": "--train pines/Indian_pines_corrected.npy --train-per-class 0.1 --resamples 1 "
    "--label-file pines/Indian_pines_gt.npy",
    "MNIST, 400 per class": f"{MNIST} --train-per-class 400 --view raw",
    "MNIST, 10 Φ": f"{MNIST} --dim 80 --candidate nsc:rank=20 --candidate ridge",
    "MNIST, lasso": f"{MNIST} --train-per-class 100 --resamples 1 --dim 80 --realizations 5 "
    "--candidate lasso",
}
UNITS = {"s": 1, "min": 60, "h": 3600, "MB": 1e6, "GB": 1e9}


def _figure(pattern: str, text: str) -> float:
    found = re.search(rf"{pattern} ([\d.]+) ?(\w+)", text)
    assert found, text
    return float(found[1]) * UNITS[found[2]]


def row(name: str, out: Path) -> str:
    command = [sys.executable, "-m", "crdask.jobs.sweep", *JOBS[name].split()]
    command += ["--workers=1", "--quiet", f"--out={out}"]
    said = subprocess.check_output([*command, "--dry-run"], cwd=data_folder(), text=True)
    start = time.perf_counter()
    job = subprocess.Popen(command, cwd=data_folder(), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(job.pid, 0)
    seconds, memory = time.perf_counter() - start, usage.ru_maxrss * 1024
    assert status == 0, name
    return (
        f"| {name} | {seconds:.0f} s | {_figure('Time: about', said) / seconds:.2f}x "
        f"| {memory / 1e6:,.0f} MB | {_figure('worker: at most', said) / memory:.2f}x |"
    )


def report() -> str:
    with tempfile.TemporaryDirectory() as folder:
        rows = [row(name, Path(folder, str(place))) for place, name in enumerate(JOBS)]
    head = ["| Job | Time | Its estimate | Peak memory | Its estimate |", "|---|--:|--:|--:|--:|"]
    return "\n".join(head + rows)


if __name__ == "__main__":
    print(report())
