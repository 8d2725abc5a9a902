"""What the commands print."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import click
import pandas as pd

from crdask.jobs.command_line import printable
from crdask.pipeline.budget import in_bytes
from crdask.pipeline.results import Run, rows_of, setting_in_words

MAX_FULL_TABLES = 4
MAX_CANDIDATES = 20
MAX_NAMED = 20
WEIGHED = ("crboost", "stack")


def percent(value: float | None) -> str:
    return "-" if value is None or pd.isna(value) else f"{100 * value:.2f}"


def aligned(rows: Sequence[Sequence[str]], n_left: int = 1) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [
            cell.ljust(width) if place < n_left else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        yield "  ".join(cells).rstrip()


def show_run(run: Run) -> None:
    summary, settings = run.summary, run.summary["settings"]
    parts = [
        _methods(run, s)
        for s in (settings if len(settings) <= MAX_FULL_TABLES else [summary["chosen"]["setting"]])
    ]
    if len(settings) > 1:
        parts.append(_settings(run))
    for lines in (*parts, _answers(run), _ending(run)):
        click.echo(printable("\n" + "\n".join(lines)))


def _methods(run: Run, setting: dict[str, Any]) -> Iterator[str]:
    """Variants that nobody asked for, and the weakest of many candidates, are left out."""
    table, (validation, test) = rows_of(run.methods, setting), run.metric_columns
    first = table.iloc[0]
    yield f"{setting_in_words(setting)}: {_draws(first['n_resamples'], first['n_draws'])}"
    weak = (
        table[table["kind"] == "candidate"]
        .sort_values(validation, ascending=False)
        .index[MAX_CANDIDATES:]
    )
    names, summary = table["method"], run.summary
    unasked = names.str.endswith("weights=pooled") & (not summary["reducing"]["combiner"])
    if "candidate" not in summary["job"]:
        unasked |= names.str.startswith("tuned:") & (table["kind"] != "baseline")
    shown = table[~(table.index.isin(weak) | unasked) | (names == summary["chosen"]["method"])]
    columns = {"validation": validation, "test": test, "s.d.": "std"}
    if first["n_resamples"] > 1:
        columns["s.e."] = "split_standard_error"
    if run.summary["uneven"] or run.summary["metric"] == "balanced":
        other = (
            {"accuracy": "test_accuracy"}
            if "balanced" in test
            else {"balanced": "test_balanced_accuracy"}
        )
        columns |= other | {"worst class": "test_worst_recall"}
    weights = _mean_weights(run, setting)
    rows = [["method", *columns, *weights]]
    for _, row in shown.iterrows():
        name = row["method"] + " (baseline)" * (row["kind"] == "baseline")
        shares = [
            f"{each[row['method']]:.2f}" if row["method"] in each else ""
            for each in weights.values()
        ]
        rows.append([name, *(percent(row[column]) for column in columns.values()), *shares])
    yield from aligned(rows)
    what = "Balanced accuracy" if "balanced" in test else "Accuracy"
    hidden = len(table) - len(shown)
    legend = f"; under {' and '.join(weights)}, the mean weights" if weights else ""
    yield f"{what} in percent{legend}." + f" methods.csv has {hidden} more rows." * bool(hidden)


def _draws(n_resamples: int, n_draws: int) -> str:
    splits = f"{n_resamples} split{'s' if n_resamples > 1 else ''}"
    return splits if n_draws == n_resamples else f"{splits} x {n_draws / n_resamples:.4g} Φ"


def _mean_weights(run: Run, setting: dict[str, Any]) -> dict[str, dict[str, float]]:
    table = rows_of(run.weights, setting)
    names = list(dict.fromkeys(table.get("method", ())))
    return {
        name: table[table["method"] == name].groupby("candidate")["weight"].mean().to_dict()
        for name in [name for name in WEIGHED if name in names] or names[-1:]
    }


def _settings(run: Run) -> Iterator[str]:
    validation, test = run.metric_columns
    rows = [["setting", "best on validation", "validation", "test"]]
    for setting in run.summary["settings"]:
        table = rows_of(run.methods, setting).query("kind != 'baseline'")
        best = table.loc[table[validation].fillna(0).idxmax()]
        rows.append(
            [
                setting_in_words(setting),
                best["method"],
                percent(best[validation]),
                percent(best[test]),
            ]
        )
    yield from aligned(rows, n_left=2)


def _answers(run: Run) -> Iterator[str]:
    summary, chosen = run.summary, run.summary["chosen"]
    where = f" ({setting_in_words(chosen['setting'])})" if len(summary["settings"]) > 1 else ""
    what = "balanced accuracy" if summary["metric"] == "balanced" else "accuracy"
    low, high = map(percent, chosen["interval"])
    how = ", each split choosing for itself" if chosen["chosen_by_split"] else ""
    yield f"Validation chose {chosen['method']}{where}."
    yield f"Test {what} {percent(chosen['test'])}% (95% interval {low} to {high}){how}."
    if summary["uneven"]:
        yield (
            "The classes are uneven: always naming the majority class has accuracy "
            f"{percent(summary['majority_accuracy'])}%."
            + " To weigh classes alike, use --metric balanced."
            * (summary["metric"] != "balanced")
        )
    yield from _over_realizations(run)
    for found in summary["fewest_measurements"]:
        target = f"{100 * summary['target_accuracy']:g}%"
        verdict = (
            f"Fewest measurements to reach {target}: {found['setting']['dim']}"
            if found["reached"]
            else f"No dimension reaches {target}; the best"
        )
        yield (
            f"{verdict} ({setting_in_words(found['setting'])}; {found['method']}, validation "
            f"{percent(found['validation'])}, test {percent(found['test'])})."
        )
    if "comparison.csv" in summary["files"]:
        for _, row in run.table("comparison").iterrows():
            yield (
                f"{row['first']} minus {row['second']} ({setting_in_words(row.to_dict())}): "
                f"{100 * row['difference']:+.2f} points (95% interval {percent(row['low'])} to "
                f"{percent(row['high'])}), p = {row['p_value']:.2g}."
            )


def _over_realizations(run: Run) -> Iterator[str]:
    chosen, test = run.summary["chosen"], run.metric_columns[1]
    best, fused = (rows_of(run.table(name), chosen["setting"]) for name in ("best_phi", "fusion"))
    if len(best) and len(fused):
        accuracy = best.loc[best["method"] == chosen["method"], test].mean()
        yield f"With the Φ that validates best: {percent(accuracy)}%."
        most = fused[fused["fused"] == fused["fused"].max()]
        last = most.iloc[-1]
        yield (
            f"Fusing {last['fused']} Φ, which takes {last['measurements']:,} measurements: "
            f"{percent(most[most['method'] == last['method']][test].mean())}% ({last['method']})."
        )


def _ending(run: Run) -> Iterator[str]:
    blocks, files = run.summary["blocks"], run.summary["files"]
    failed = f", {blocks['failed']:,} failed" if blocks["failed"] else ""
    yield f"Blocks: {blocks['computed']:,} computed, {blocks['reused']:,} reused{failed}."
    main = [
        name for name in ("report.html", "results.csv", "paths.csv", "weights.csv") if name in files
    ]
    yield f"Outputs in {_short(run.path)}: {', '.join(main)}, ..."


def _short(location: str) -> str:
    return location.removeprefix(os.getcwd() + os.sep)  # noqa: PTH109


def show_status(status: dict[str, Any]) -> None:
    blocks = ", ".join(f"{count:,} {state}" for state, count in status["blocks"].items())
    lines = [
        f"{_short(status['run'])} is {'complete' if status['complete'] else 'not complete'}.",
        f"Blocks: {blocks}. Size on disk: {in_bytes(status['bytes'])}.",
        f"Candidates: {'; '.join(status['candidates'])}",
        *(f"failed: {name}: {error}" for name, error in status["failures"].items()),
    ]
    for state in ("damaged", "missing"):
        lines += [f"{state}: {key}" for key in status[state][:MAX_NAMED]]
        if len(status[state]) > MAX_NAMED:
            lines.append(f"{state}: {len(status[state]) - MAX_NAMED:,} more, which --json lists")
    if not status["complete"]:
        lines.append("Run the sweep again to compute them.")
    click.echo(printable("\n".join(lines)))
