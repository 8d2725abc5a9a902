"""Run Chi and Porikli's experiments, and print their figures beside ours.

    python jobs/paper.py --data-dir DIR [JOB]...

Jobs on one data set share a store, so nothing is computed twice, and a second call resumes.

The paper states neither its splits nor its penalties, so the job files hold our choices. On MNIST,
training on the first images of each class gives the paper's NSC figure to the digit. Its
percentages for Extended Yale B fit 59 images of each person, so the first 59 by file name are used.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import pandas as pd
from natsort import natsorted

import crdask
from crdask.config.job_file import load_job
from crdask.jobs.command_line import launch
from crdask.jobs.display import aligned
from crdask.outputs.run_folder import Run, rows_of
from crdask.outputs.wording import percent, setting_in_words

JOBS = {
    path.stem: path
    for path in natsorted(Path(__file__).parent.glob("*.toml"))
    if path.stem.startswith(("figure", "table"))
}


@dataclass(frozen=True)
class Mix:
    """CROC on one pair at the paper's own λ, so that we pick nothing."""

    subspace: str
    collaborative: str
    at: float

    def __str__(self) -> str:
        return f"{self.subspace} + {self.collaborative} at {self.at}"


@dataclass(frozen=True)
class Published:
    """The paper's test accuracies in percent for one setting; None for a row that is ours only."""

    setting: dict[str, Any]
    figures: dict[str | Mix, float | None]


RIDGE = "ridge:eps=0.001"
LASSO = "lasso:eps=0.002"
FACE_LASSO = "lasso:eps=0.02"
FULL_NSC = "nsc:residual=full"
FULL_RIDGE = f"{RIDGE},residual=full"
FULL_LASSO = f"{FACE_LASSO},residual=full"
TABLE_2 = ("nsc", RIDGE, Mix("nsc", RIDGE, 0.1), LASSO, Mix("nsc", LASSO, 0.1))
TABLES_4_AND_5 = (RIDGE, LASSO, "nsc:rank=10", "nsc:rank=20", "crboost", "crboost-t", "stack")


def row(methods: tuple[str | Mix, ...], *figures: float | None, **setting: Any) -> Published:
    """Return one setting's published accuracies, which are given in the order of `methods`."""
    return Published(setting, dict(zip(methods, figures, strict=True)))


def table_3(*lambdas: float) -> tuple[str | Mix, ...]:
    """Return the methods of Table 3, with the paper's λ for each of its four CROC pairs."""
    return (
        *("nsc", RIDGE, Mix("nsc", RIDGE, lambdas[0])),
        *(FACE_LASSO, Mix("nsc", FACE_LASSO, lambdas[1])),
        *(FULL_NSC, FULL_RIDGE, Mix(FULL_NSC, FULL_RIDGE, lambdas[2])),
        *(FULL_LASSO, Mix(FULL_NSC, FULL_LASSO, lambdas[3])),
    )


PAPER = {
    "table2": [
        row(TABLE_2, 83.82, 80.78, 85.64, 83.14, 86.34, projection="pca"),
        row(TABLE_2, 75.56, 74.72, 79.46, 76.02, 79.82, projection="gaussian"),
    ],
    "table3-full": [row(("nsc", "ls", Mix("nsc", "ls", 0.8)), 97.46, 99.73, 99.73)],
    "table3": [
        row(
            table_3(0.1, 0.1, 0.2, 0.3),
            *(96.10, 89.11, 96.55, 96.55, 97.19, 97.46, 91.20, 97.64, 96.73, 97.82),
            dim=100,
        ),
        row(
            table_3(0.2, 0.6, 0.2, 0.2),
            *(97.01, 97.19, 97.73, 97.55, 98.19, 97.46, 97.82, 98.19, 97.82, 98.28),
            dim=300,
        ),
    ],
    "table4": [
        row(TABLES_4_AND_5, 73.18, 73.48, 76.38, 76.94, 78.46, None, None, train_size=30),
        row(TABLES_4_AND_5, 77.18, 78.24, 79.78, 81.04, 81.64, None, None, train_size=50),
    ],
    "table5": [row(TABLES_4_AND_5, 79.44, 82.82, 82.46, 84.30, 85.84, 86.04, None)],
    "table6": [
        row(
            (
                *(RIDGE, LASSO, "nsc", "crboost", "crboost-t"),
                *("crboost:domain=shares", "crboost-t:domain=shares", "croc", "stack"),
            ),
            *(59.14, 65.65, 72.85, 75.07, 75.85, None, None, None, None),
        )
    ],
}


def path_of(run: Run, setting: dict[str, Any], split: str, *pair: str) -> pd.DataFrame:
    """Return the accuracies along one CROC pair's path, indexed by λ."""
    wanted = setting | {"split": split, "subspace": pair[0], "collaborative": pair[1]}
    return rows_of(run.paths, wanted).set_index("lambda")


def ours(run: Run, setting: dict[str, Any], method: str | Mix) -> tuple[float, float]:
    """Return our mean test accuracy in percent, and its standard deviation over the draws."""
    if isinstance(method, Mix):
        point = path_of(run, setting, "test", method.subspace, method.collaborative).loc[method.at]
        return 100 * point["mean"], 100 * point["std"] or float("nan")
    result = rows_of(run.methods, setting | {"method": method}).iloc[0]
    return 100 * result["test_accuracy"], 100 * result["std"]


def heading(run: Run, setting: dict[str, Any]) -> str:
    first = rows_of(run.methods, setting).iloc[0]
    count = first["n_draws"]
    draws = "draws" if count > 1 else "draw"
    return f"{setting_in_words(first.to_dict())}: {count} {draws}"


def beside_the_paper(run: Run, published: Published) -> Iterator[str]:
    """Yield the lines of a table of the paper's accuracies and ours, for one setting."""
    yield heading(run, published.setting)
    rows = [["method", "paper", "ours", "s.d.", "difference", "at the oracle λ"]]
    for method, theirs in published.figures.items():
        mean, spread = ours(run, published.setting, method)
        paper = f"{theirs:.2f}" if theirs else "-"
        difference = f"{mean - theirs:+.2f}" if theirs else ""
        oracle = ""
        if isinstance(method, Mix):
            pair = method.subspace, method.collaborative
            oracle = percent(path_of(run, published.setting, "test", *pair)["mean"].max())
        rows.append([str(method), paper, f"{mean:.2f}", percent(spread / 100), difference, oracle])
    has_oracle = any(cells[-1] for cells in rows[1:])
    if not has_oracle:
        rows = [cells[:-1] for cells in rows]
    yield from aligned(rows)


def peaks(run: Run, setting: dict[str, Any]) -> Iterator[str]:
    """Yield the lines of a table of each CROC path's ends and peak, for one setting.

    The paper prints no numbers for its figures, so ours stand alone.
    """
    yield heading(run, setting)
    rows = [["path", "λ = 0", "λ = 1", "validation's λ", "test there", "s.d.", "oracle λ"]]
    pairs = rows_of(run.paths, setting)[["subspace", "collaborative"]].drop_duplicates()
    for pair in pairs.to_numpy():
        test = path_of(run, setting, "test", *pair)
        chosen = path_of(run, setting, "validation", *pair)["mean"].idxmax()
        there = [percent(test.loc[chosen, "mean"]), percent(test.loc[chosen, "std"] or None)]
        ends = [percent(test.loc[end, "mean"]) for end in (0, 1)]
        oracle = test["mean"].idxmax()
        rows.append([" + ".join(pair), *ends, f"{chosen:.2f}", *there, f"{oracle:.2f}"])
    yield from aligned(rows)


def run_job(name: str, data_dir: Path, out: Path, **flags: Any) -> Run:
    """Sweep into the data set's store, and write this job's own tables and report beside it."""
    train = Path(load_job(JOBS[name], {"data_dir": data_dir}).train)
    store = out / "stores" / Path(train.relative_to(data_dir).parts[0]).stem
    crdask.sweep(JOBS[name], data_dir=data_dir, out=store, report=False, **flags)
    return crdask.reduce(store, out=out / name, report=True, **flags)


def missing_files(name: str, data_dir: Path) -> list[str]:
    job = load_job(JOBS[name], {"data_dir": data_dir})
    return [path for path in (job.train, job.test) if path and not Path(path).exists()]


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(JOBS)), metavar="[JOB]...")
@click.option(
    "--data-dir",
    required=True,
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="The folder that holds mnist/, CroppedYale/ and AR_DAT.mat, or some of them.",
)
@click.option(
    "--out", default="runs/paper", type=Path, show_default=True, help="Where the runs go."
)
@click.option("--workers", type=int, help="How many threads; all usable cores by default.")
def main(names: tuple[str, ...], data_dir: Path, out: Path, workers: int | None) -> None:
    logging.getLogger("crdask").setLevel(logging.WARNING)
    for name in names or JOBS:
        if missing := missing_files(name, data_dir):
            click.echo(f"Skipped {name}: there is no {missing[0]}.\n")
            continue
        run = run_job(name, data_dir, out, workers=workers)
        tables = [beside_the_paper(run, published) for published in PAPER.get(name, ())]
        for lines in tables or [peaks(run, setting) for setting in run.summary["settings"]]:
            click.echo(f"{name}, " + "\n".join(lines) + "\n")
        click.echo(f"Report: {out / name / 'report.html'}\n")


if __name__ == "__main__":
    launch(main)
