"""Peak memory and time of whole jobs on sparse files, on two threads."""

from pathlib import Path

import click

from benchmarks.datasets import write_sparse_counts
from benchmarks.harness import duration, print_table, run_python, scratch_folder

N_ROWS = 1000
N_VALUES = 40
NARROW = 20_000
WIDE = 1_000_000


def sweep_code(data: str, out: str, **flags: object) -> str:
    return f"crdask.sweep(train={data!r}, out={out!r}, workers=2, quiet=True, **{flags!r})"


WIDE_JOBS = {
    "The default job": sweep_code("wide.svm", "run"),
    "`--dim 100 --realizations 2`": sweep_code("wide.svm", "projected", dim=100, realizations=2),
    "`export`": "crdask.export('run', out='model')",
    "`predict`": "crdask.predict('model', 'wide.svm', out='labels.csv', workers=2, quiet=True)",
    "`CRBoostClassifier().fit`": (
        "from sklearn.datasets import load_svmlight_file\n"
        "crdask.CRBoostClassifier().fit(*load_svmlight_file('wide.svm'))"
    ),
}


def peak_and_time(code: str, folder: Path) -> list[str]:
    """Return the cells for a new process that runs `code` in the folder."""
    process = run_python("-c", f"import crdask\n{code}", cwd=folder)
    return [f"{process.peak_megabytes:,.0f} MB", duration(process.seconds)]


@click.command(help=__doc__)
def main() -> None:
    click.echo(f"{N_ROWS:,} rows of {N_VALUES} values.\n")
    with scratch_folder() as folder:
        write_sparse_counts(folder / "narrow.svm", N_ROWS, NARROW, N_VALUES)
        write_sparse_counts(folder / "wide.svm", N_ROWS, WIDE, N_VALUES)
        peak_and_time(sweep_code("narrow.svm", "compiling", resamples=1), folder)
        narrow = peak_and_time(sweep_code("narrow.svm", "narrow"), folder)
        rows = [["The default job", f"{NARROW:,}", *narrow]]
        for work, code in WIDE_JOBS.items():
            rows.append([work, f"{WIDE:,}", *peak_and_time(code, folder)])
    print_table(["Work", "Features", "Peak", "Time"], rows)
