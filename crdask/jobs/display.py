"""What the commands print. A run's results fit one screen; the rest is in its files."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import click
import pandas as pd

from crdask.jobs.command_line import printable
from crdask.outputs.csv_files import as_written
from crdask.outputs.method_names import names_of
from crdask.outputs.run_folder import Run, rows_of
from crdask.outputs.wording import (
    DIAGNOSTICS,
    MISSING,
    counted,
    diagnostic,
    distinctions,
    holdout_use_in_words,
    holdouts_of,
    interval_in_words,
    left_out_in_words,
    majority_in_words,
    percent,
    reason_in_words,
    scene_figures,
    scope_in_words,
    setting_in_words,
)
from crdask.pipeline.sweep.memory_estimate import in_bytes

SCREEN = 24  # lines
BEST_OF_KIND = {"combiner": 2, "candidate": 3, "baseline": 2}
MAX_SETTINGS = 6
MAX_ANSWERS = 2
MAX_FEATURES = 3
MAX_NAMED = 20


def aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Numbers, and then a name, which is last so that a long one breaks no column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for *numbers, name in rows:
        yield "  ".join([*map(str.rjust, numbers, widths), name])


def show_run(run: Run) -> None:
    """The answer is whole, and the two tables share what it leaves of the screen."""
    answer = ["", *_answer(run)]
    settings = list(_settings(run, min((SCREEN - len(answer)) // 2 - 2, MAX_SETTINGS)))
    methods = _methods(run, SCREEN - len(answer) - len(settings) - 3)
    click.echo(printable("\n".join([*methods, *settings, *answer])))


def _best(found: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(found, key=lambda each: -(each["validation"] or 0))


def _methods(run: Run, most: int) -> Iterator[str]:
    """The chosen method, the best few of each kind, and each view, in at most so many rows."""
    summary, chosen = run.summary, run.summary["chosen"]
    table, columns = rows_of(run.methods, chosen["setting"]).set_index("method"), _columns(run)
    names = {} if "candidate" in summary["job"] else names_of(table.index)  # shorter, if not typed
    views = [each for each in summary["views"] if each["setting"] == chosen["setting"]]
    views = views[: max(most - 2, 0)] * (min(len(views), most - 2) > 1)
    named = [
        (each["method"], names.get(each["method"], each["method"]) + _mark(each, chosen))
        for each in _best_few(summary, most - len(views))
    ]
    named += [(each["method"], f"view {each['view']} alone") for each in views]
    hidden = len(table) - len(dict(named))
    n_splits, n_draws = (int(table[key].iloc[0]) for key in ("n_resamples", "n_draws"))
    draws = counted(n_splits, "split") + f" x {n_draws / n_splits:.4g} Φ" * (n_draws > n_splits)
    yield ""
    yield f"{_metric(run).capitalize()} in percent; {setting_in_words(chosen['setting'])}; {draws}:"
    rows = [[*map(percent, table.loc[method, [*columns.values()]]), name] for method, name in named]
    more = f" ({hidden} more in methods.csv)" * bool(hidden)
    yield from aligned([[*columns, f"method{more}"], *rows])


def _columns(run: Run) -> dict[str, str]:
    """Those of methods.csv that are printed, by their headings."""
    columns = dict(zip(("validation", "test"), run.metric_columns, strict=True))
    if run.summary["metric"] == "balanced":
        columns |= {"accuracy": "test_accuracy", "worst class": "test_worst_recall"}
    elif run.summary["uneven"]:
        columns |= {"balanced": "test_balanced_accuracy", "worst class": "test_worst_recall"}
    return columns


def _best_few(summary: dict[str, Any], most: int) -> list[dict[str, Any]]:
    """By kind. If there are too many, the best of each kind stays before any second best."""
    ranked = _best([each for each in summary["methods"] if _is_asked(each, summary)])
    ranked.sort(key=lambda each: each["method"] != summary["chosen"]["method"])
    few = [
        (place, each)
        for kind, count in BEST_OF_KIND.items()
        for place, each in enumerate([each for each in ranked if each["kind"] == kind][:count])
    ]
    kept = sorted(few, key=lambda pair: (pair[0], pair[1] is not ranked[0]))[:most]
    return [pair[1] for pair in few if pair in kept]


def _mark(found: dict[str, Any], chosen: dict[str, Any]) -> str:
    baseline = " (baseline)" * (found["kind"] == "baseline")
    return " (chosen)" if found["method"] == chosen["method"] else baseline


def _is_asked(found: dict[str, Any], summary: dict[str, Any]) -> bool:
    """False of the variants of combiners that every run adds."""
    name = found["method"]
    variant = "@" in name or name.startswith("tuned") or name.endswith("weights=pooled")
    named = name in (*summary["reducing"]["combiner"], summary["chosen"]["method"])
    return found["kind"] != "combiner" or named or not variant


def _metric(run: Run) -> str:
    return "balanced accuracy" if run.summary["metric"] == "balanced" else "accuracy"


def _nearest(found: list[dict[str, Any]], summary: dict[str, Any]) -> list[dict[str, Any]]:
    """First those whose condition is most like the chosen model's."""
    usual = summary["chosen"]["condition"].items()
    return sorted(found, key=lambda each: -len(each["setting"].items() & usual))


def _settings(run: Run, most: int) -> Iterator[str]:
    """Each condition's answer or, if there is one condition, the settings that validate best."""
    summary = run.summary
    if len(found := summary["headlines"]) == 1:
        choices = zip(summary["settings"], summary["choices"], strict=True)
        found = [each | {"setting": setting} for setting, each in choices]
    if len(found) > 1:
        best = _nearest(_best(found), summary)[:most]
        pairs = zip(found, distinctions([each["setting"] for each in found]), strict=True)
        rows = [_setting_row(each, words) for each, words in pairs if each in best]
        more = f" ({len(found) - len(best)} more in methods.csv)" * (len(found) > len(best))
        headings = [*list(rows[0])[:-1], f"setting: method{more}"]
        yield ""
        yield from aligned([headings, *([*row.values()] for row in rows)])


def _setting_row(found: dict[str, Any], words: str) -> dict[str, str]:
    row = {key: percent(found[key]) for key in ("validation", "test")}
    if "interval" in found:
        row["95% interval"] = " to ".join(map(percent, found["interval"]))
        if "holdout" in found["setting"]:
            row["average"] = percent(found["balanced_accuracy"])
            row["kappa"] = MISSING if found["kappa"] is None else f"{found['kappa']:.4f}"
    name = f"{words}: {found['method']}"
    if fixed := found.get("interval_for"):
        name += f" (one {fixed})"
    return row | {"name": name}


def _answer(run: Run) -> Iterator[str]:
    summary, chosen = run.summary, run.summary["chosen"]
    yield reason_in_words(chosen)
    for headline in holdouts_of(summary):
        yield from _headline(run, headline)
    if "holdout" in chosen["setting"] and len(summary["headlines"]) == 1:
        yield scene_figures(chosen)
    yield from _over_realizations(run)
    yield from _classes(run)
    yield from _relied_on(run)
    for lines in (list(_fewest_measurements(summary)), list(_comparisons(run))):
        if len(lines) > MAX_ANSWERS:
            lines[1:] = [f"The files have {len(lines) - 1} more such lines."]
        yield from lines
    yield from _ending(run)


def _headline(run: Run, headline: dict[str, Any]) -> Iterator[str]:
    """Yield the test figure with its interval, and under it what the figure does not cover."""
    figure = f"Test {_metric(run)} {percent(headline['test'])}% ({interval_in_words(headline)})"
    if scope := scope_in_words(headline):
        yield f"{figure} {scope}."
    elif headline["chosen_by_split"]:
        yield f"{figure}, each split choosing for itself."
    else:
        yield f"{figure}."
    for sentence in filter(None, [holdout_use_in_words(headline), *left_out_in_words(headline)]):
        yield f"  {sentence}"


def _classes(run: Run) -> Iterator[str]:
    summary, chosen = run.summary, run.summary["chosen"]
    if chosen["positive"] is not None:
        shown = {name: chosen["diagnostics"][name]["value"] for name in list(DIAGNOSTICS)[:4]}
        figures = [f"{DIAGNOSTICS[name]} {diagnostic(name, shown[name])}" for name in shown]
        under = ", with the best Φ" * bool(len(_fused(run)))
        yield f"For {chosen['positive']!r}{under}: {', '.join(figures)}."
    if summary["uneven"]:
        yield majority_in_words(summary)


def _fewest_measurements(summary: dict[str, Any]) -> Iterator[str]:
    for found in _nearest(summary["fewest_measurements"], summary):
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
    """The chosen setting's first."""
    if run.has("comparison"):
        table = run.table("comparison")
        first = rows_of(table, run.summary["chosen"]["setting"])
        for _, row in pd.concat([first, table.drop(first.index)]).iterrows():
            yield (
                f"{row['first']} minus {row['second']} ({setting_in_words(row.to_dict())}): "
                f"{100 * row['difference']:+.2f} points (95% interval {percent(row['low'])} to "
                f"{percent(row['high'])}), p = {row['p_value']:.2g}."
            )


def _fused(run: Run) -> pd.DataFrame:
    """Empty if the chosen setting has one Φ."""
    return rows_of(run.table("fusion"), run.summary["chosen"]["setting"])


def _over_realizations(run: Run) -> Iterator[str]:
    if len(fused := _fused(run)):
        best, test = run.summary["chosen"]["best_phi_test"], run.term_column
        yield f"With the Φ that validates best, as in predictions.csv: {percent(best)}%."
        most = fused[fused["fused"] == fused["fused"].max()]
        last = most.iloc[-1]
        yield (
            f"Fusing {last['fused']} Φ, which takes {last['measurements']:,} measurements: "
            f"{percent(most[most['method'] == last['method']][test].mean())}% ({last['method']})."
        )


def _relied_on(run: Run) -> Iterator[str]:
    if run.has("importance"):
        clear = run.table("importance").query("log_loss_rise_low > 0 and kind != 'rest'")
        names = map(as_written, clear["feature"].head(MAX_FEATURES))
        features = "; ".join(" ".join(name.split()) for name in names)
        yield f"Relied on most: {features or 'no one feature, beyond noise'}."


def _ending(run: Run) -> Iterator[str]:
    blocks, files = run.summary["blocks"], run.summary["files"]
    failed = f", {blocks['failed']:,} failed" if blocks["failed"] else ""
    done = f"Blocks: {blocks['computed']:,} computed, {blocks['reused']:,} reused{failed}."
    yield done + " The run is unfinished." * (not run.summary["complete"])
    main = ("report.html", "predictions.csv", "importance.csv", "methods.csv")
    yield f"Outputs in {_short(run.path)}: {', '.join(n for n in main if n in files)}, ..."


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
