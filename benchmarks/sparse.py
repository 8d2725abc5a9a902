"""Peak memory and time of whole jobs on sparse files, on two threads. It reads Linux's /proc."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

from benchmarks.measure import duration, released

N_ROWS, N_VALUES, N_CLASSES = 1000, 40, 4
WIDTH = 1_000_000
RELEASED_WIDTH = 20_000  # at the full width the release needs tens of gigabytes
TARGET_MEGABYTES = 700


def write_counts(path: Path, n_features: int, n_rows: int = N_ROWS) -> None:
    """Counts in random columns. A tenth of each row's are among 50 that its class prefers."""
    random, labels = np.random.RandomState(0), np.arange(n_rows) % N_CLASSES
    columns = random.randint(n_features, size=(n_rows, N_VALUES))
    own = N_VALUES // 10
    columns[:, :own] = 50 * labels[:, None] + random.randint(50, size=(n_rows, own))
    columns[0, -1] = n_features - 1
    places = np.array([np.repeat(np.arange(n_rows), N_VALUES), columns.ravel()], dtype=np.int32)
    counts = scipy.sparse.csr_array((random.randint(1, 6, columns.size), tuple(places)))
    dump_svmlight_file(counts, labels, str(path), zero_based=False)


def measured(code: str, folder: Path, environment: dict[str, str] | None = None) -> str:
    """The cells of a table for the peak memory and the time of a new process that runs `code`."""
    script = f"import crdask\n{code}\nprint(open('/proc/self/status').read())"
    start = time.perf_counter()
    said = subprocess.check_output([sys.executable, "-c", script], cwd=folder, env=environment)
    peak = int(re.findall(rb"VmHWM:\s+(\d+)", said)[0]) * 1024 / 1e6
    return f"{peak:,.0f} MB | {duration(time.perf_counter() - start)}"


def sweep(data: str, out: str, **flags: object) -> str:
    return f"crdask.sweep(train={data!r}, out={out!r}, workers=2, quiet=True, **{flags!r})"


WIDE_JOBS = {
    "The default job": sweep("wide.svm", "run"),
    "`--dim 100 --realizations 2`": sweep("wide.svm", "projected", dim=100, realizations=2),
    "`export`": "crdask.export('run', out='model')",
    "`predict`": "crdask.predict('model', 'wide.svm', out='labels.csv', workers=2, quiet=True)",
    "`CRBoostClassifier().fit`": (
        "from sklearn.datasets import load_svmlight_file\n"
        "crdask.CRBoostClassifier().fit(*load_svmlight_file('wide.svm'))"
    ),
}


def report() -> str:
    lines = [
        f"{N_ROWS:,} rows of {N_VALUES} values; the target is {TARGET_MEGABYTES} MB.\n",
        "| Work | Features | Peak | Time | Peak of 0.1.0 | Time of 0.1.0 |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    with tempfile.TemporaryDirectory() as name, released() as environment:
        folder = Path(name)
        write_counts(folder / "narrow.svm", RELEASED_WIDTH)
        write_counts(folder / "wide.svm", WIDTH)
        measured(sweep("narrow.svm", "compiling", resamples=1), folder)
        ours = measured(sweep("narrow.svm", "ours"), folder)
        theirs = measured(sweep("narrow.svm", "theirs"), folder, environment)
        lines.append(f"| The default job | {RELEASED_WIDTH:,} | {ours} | {theirs} |")
        for work, code in WIDE_JOBS.items():
            lines.append(f"| {work} | {WIDTH:,} | {measured(code, folder)} | | |")
    return "\n".join(lines)


if __name__ == "__main__":
    print(report())
