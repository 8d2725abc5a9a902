"""What the commands print."""

import os
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import click
import pandas as pd

from crdask.jobs.command_line import printable
from crdask.pipeline.sweep.budget import in_bytes
from crdask.store.outputs import Run, rows_of
from crdask.store.words import HOLDOUTS, reason_in_words, scene_figures, setting_in_words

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
    settings = run.summary["settings"]
    in_full = settings if len(settings) <= MAX_FULL_TABLES else [run.summary["chosen"]["setting"]]
    parts = [_methods(run, setting) for setting in in_full]
    if len(settings) > 1:
        parts.append(_settings(run))
    chosen = run.summary["chosen"]
    parts += [_headline(run, each) for each in run.summary["headlines"] if each != chosen]
    for lines in (*parts, chain(_headline(run, chosen), _answers(run)), _ending(run)):
        click.echo(printable("\n" + "\n".join(lines)))


def _methods(run: Run, setting: dict[str, Any]) -> Iterator[str]:
    table, weights = rows_of(run.methods, setting), _mean_weights(run, setting)
    first, shown = table.iloc[0], _worth_printing(run, table)
    yield f"{setting_in_words(setting)}: {_draws(first['n_resamples'], first['n_draws'])}"
    columns = _columns(run, first["n_resamples"])
    rows = [["method", *columns, *weights]]
    for _, row in shown.iterrows():
        name = row["method"]
        figures = [percent(row[column]) for column in columns.values()]
        shares = [f"{each[name]:.2f}" if name in each else "" for each in weights.values()]
        rows.append([name + " (baseline)" * (row["kind"] == "baseline"), *figures, *shares])
    yield from aligned(rows)
    what = "Balanced accuracy" if run.summary["metric"] == "balanced" else "Accuracy"
    legend = (
        f"; under {' and '.join(weights)}, each one's mean share of the blend" if weights else ""
    )
    hidden = len(table) - len(shown)
    yield f"{what} in percent{legend}." + f" methods.csv has {hidden} more rows." * bool(hidden)


def _worth_printing(run: Run, table: pd.DataFrame) -> pd.DataFrame:
    """Without the variants that nobody asked for, and the weakest of very many candidates."""
    names, summary = table["method"], run.summary
    candidates = table[table["kind"] == "candidate"]
    weak = candidates.sort_values(run.metric_columns[0], ascending=False).index[MAX_CANDIDATES:]
    unasked = names.str.endswith("weights=pooled") & (not summary["reducing"]["combiner"])
    unasked |= (
        names.str.contains("@")
        & (table["kind"] == "combiner")
        & ~names.isin(summary["reducing"]["combiner"])
    )
    if "candidate" not in summary["job"]:
        unasked |= names.str.startswith("tuned:") & (table["kind"] != "baseline")
    return table[~(table.index.isin(weak) | unasked) | (names == summary["chosen"]["method"])]


def _columns(run: Run, n_resamples: int) -> dict[str, str]:
    """Those of methods.csv that are printed, by their headings."""
    validation, test = run.metric_columns
    columns = {"validation": validation, "test": test, "s.d.": "std"}
    if n_resamples > 1:
        columns["s.e."] = "split_standard_error"
    if run.summary["metric"] == "balanced":
        columns |= {"accuracy": "test_accuracy", "worst class": "test_worst_recall"}
    elif run.summary["uneven"]:
        columns |= {"balanced": "test_balanced_accuracy", "worst class": "test_worst_recall"}
    return columns


def _draws(n_resamples: int, n_draws: int) -> str:
    splits = f"{n_resamples} split{'s' if n_resamples > 1 else ''}"
    return splits if n_draws == n_resamples else f"{splits} x {n_draws / n_resamples:.4g} Φ"


def _mean_weights(run: Run, setting: dict[str, Any]) -> dict[str, dict[str, float]]:
    table = rows_of(run.weights, setting)
    names = list(dict.fromkeys(table.get("method", ())))
    return {
        name: table[table["method"] == name].groupby("candidate")["share"].mean().to_dict()
        for name in [name for name in WEIGHED if name in names] or names[-1:]
    }


def _settings(run: Run) -> Iterator[str]:
    rows = [["setting", "chosen", "validation", "test"]]
    for setting, found in zip(run.summary["settings"], run.summary["choices"], strict=True):
        rows.append([setting_in_words(setting), found["method"], *_figures(found)])
    yield from aligned(rows, n_left=2)


def _figures(found: dict[str, Any]) -> list[str]:
    return [percent(found["validation"]), percent(found["test"])]


def _headline(run: Run, headline: dict[str, Any]) -> Iterator[str]:
    summary, setting = run.summary, headline["setting"]
    if len(summary["settings"]) > 1:
        default = ", which predict uses" * (headline == summary["chosen"])
        yield f"With {setting_in_words(setting)}{default}:"
    if len(views := [each for each in summary["views"] if each["setting"] == setting]) > 1:
        rows = [[each["view"], *_figures(each)] for each in views]
        yield from aligned([["view alone", "validation", "test"], *rows])
    what = "balanced accuracy" if summary["metric"] == "balanced" else "accuracy"
    low, high = map(percent, headline["interval"])
    how = ", each split choosing for itself" if headline["chosen_by_split"] else ""
    yield reason_in_words(headline)
    yield f"Test {what} {percent(headline['test'])}% (95% interval {low} to {high}){how}."
    if "holdout" in setting:
        yield scene_figures(headline)
        yield HOLDOUTS[setting["holdout"]]


def _answers(run: Run) -> Iterator[str]:
    summary = run.summary
    if summary["uneven"]:
        hint = (
            " To weigh classes alike, use --metric balanced."
            if summary["metric"] == "accuracy"
            else ""
        )
        yield (
            "The classes are uneven: always naming the majority class has accuracy "
            f"{percent(summary['majority_accuracy'])}%.{hint}"
        )
    yield from _over_realizations(run)
    yield from _fewest_measurements(summary)
    yield from _comparisons(run)


def _fewest_measurements(summary: dict[str, Any]) -> Iterator[str]:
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


def _comparisons(run: Run) -> Iterator[str]:
    if "comparison.csv" in run.summary["files"]:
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
