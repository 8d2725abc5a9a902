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
from crdask.outputs.sentences import (
    by_subject_in_words,
    caveats_in_words,
    fewest_in_brief,
    interval_in_words,
    majority_in_words,
    reason_in_words,
    scene_figures,
    scope_in_words,
)
from crdask.outputs.settings import setting_order
from crdask.outputs.summary import (
    ChosenHeadline,
    DiagnosticFigure,
    Headline,
    MethodFigures,
    MethodRow,
    RunSummary,
    SettingColumns,
    holdouts_of,
)
from crdask.outputs.wording import (
    DIAGNOSTICS,
    MISSING,
    diagnostic,
    distinctions,
    draws_in_words,
    metric_in_words,
    percent,
    setting_in_words,
)
from crdask.pipeline.sweep.memory_estimate import format_bytes

SCREEN_LINES = 24
MAX_METHODS_BY_KIND = {"combiner": 2, "candidate": 3, "baseline": 2}
MAX_SETTINGS = 6
MAX_SIMILAR_LINES = 2
MAX_FEATURES = 3
MAX_NAMED_BLOCKS = 20
PRINTED_DIAGNOSTICS = ("auc", "sensitivity", "specificity", "precision")
MAIN_OUTPUTS = ("report.html", "predictions.csv", "importance.csv", "methods.csv")


def aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yield `rows` as the lines of a table.

    Each row has numbers and then a name, which is last so that a long one breaks no column.
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for *numbers, name in rows:
        yield "  ".join([*map(str.rjust, numbers, widths), name])


def show_run(run: Run) -> None:
    """Print the results of `run`: a table of methods, a table of settings and the answer.

    The answer is always whole, and the two tables share the lines that it leaves of the screen.
    """
    answer = ["", *_answer(run)]
    free_lines = SCREEN_LINES - len(answer)
    settings = list(_settings_table(run.summary, min(free_lines // 2 - 2, MAX_SETTINGS)))
    methods = _methods_table(run, free_lines - len(settings) - 3)
    click.echo(printable("\n".join([*methods, *settings, *answer])))


def _methods_table(run: Run, max_rows: int) -> Iterator[str]:
    """Yield the table of the chosen method, the best few of each kind, and each view alone."""
    summary = run.summary
    setting = summary["chosen"]["setting"]
    table = rows_of(run.methods, setting).set_index("method")
    # Candidates that the user typed are shown as typed. The default ones have shorter names.
    names = {} if "candidate" in summary["job"] else names_of(table.index)
    views = [view for view in summary["views"] if view["setting"] == setting]
    views = views[: max(max_rows - 2, 0)]
    if len(views) < 2:
        views = []

    shown = []
    for row in _best_methods(summary, max_rows - len(views)):
        method = row["method"]
        name = names.get(method, method)
        if method == summary["chosen"]["method"]:
            name += " (chosen)"
        elif row["kind"] == "baseline":
            name += " (baseline)"
        shown.append((method, name))
    shown += [(view["method"], f"view {view['view']} alone") for view in views]

    columns = _printed_columns(run)
    n_hidden = len(table) - len({method for method, _ in shown})
    rows = [[*columns, f"method{_more_in_file(n_hidden)}"]]
    for method, name in shown:
        rows.append([*map(percent, table.loc[method, list(columns.values())]), name])
    metric = metric_in_words(summary["metric"]).capitalize()
    draws = draws_in_words(int(table["n_resamples"].iloc[0]), int(table["n_draws"].iloc[0]))
    yield ""
    yield f"{metric} in percent; {setting_in_words(setting)}; {draws}:"
    yield from aligned(rows)


def _more_in_file(n_hidden: int) -> str:
    return f" ({n_hidden} more in methods.csv)" if n_hidden else ""


def _printed_columns(run: Run) -> dict[str, str]:
    """Return the columns of `methods.csv` that are printed, by their headings."""
    validation, test = run.metric_columns
    columns = {"validation": validation, "test": test}
    if run.summary["metric"] == "balanced":
        columns |= {"accuracy": "test_accuracy", "worst class": "test_worst_recall"}
    elif run.summary["uneven"]:
        columns |= {"balanced": "test_balanced_accuracy", "worst class": "test_worst_recall"}
    return columns


def _best_methods(summary: RunSummary, max_rows: int) -> list[MethodRow]:
    """Return the best few methods of each kind, grouped by kind.

    If there are too many, the chosen method stays, and then the best of each kind before any
    second best.
    """
    chosen = summary["chosen"]["method"]
    ranked = [row for row in summary["methods"] if not _is_automatic_variant(row, summary)]
    ranked.sort(key=lambda row: (row["method"] != chosen, -(row["validation"] or 0)))
    rows = []
    priority = {}
    for kind, count in MAX_METHODS_BY_KIND.items():
        of_kind = [row for row in ranked if row["kind"] == kind]
        for rank, row in enumerate(of_kind[:count]):
            rows.append(row)
            priority[row["method"]] = (rank, row["method"] != chosen)
    kept = sorted(priority, key=priority.__getitem__)[:max_rows]
    return [row for row in rows if row["method"] in kept]


def _is_automatic_variant(row: MethodRow, summary: RunSummary) -> bool:
    """Return whether this is a combiner's variant that was neither asked for nor chosen."""
    name = row["method"]
    is_wanted = name in summary["reducing"]["combiner"] or name == summary["chosen"]["method"]
    is_variant = "@" in name or name.startswith("tuned") or name.endswith("weights=pooled")
    return row["kind"] == "combiner" and is_variant and not is_wanted


def _likeness(setting: SettingColumns, summary: RunSummary) -> int:
    """Return how many values of the chosen model's condition `setting` shares."""
    return len(setting.items() & summary["chosen"]["condition"].items())


def _settings_table(summary: RunSummary, max_rows: int) -> Iterator[str]:
    """Yield the table of each condition's headline or, with one condition, of the best settings."""
    results: Sequence[MethodFigures]
    if len(summary["headlines"]) > 1:
        results = summary["headlines"]
        settings = [headline["setting"] for headline in summary["headlines"]]
        orders = [headline["condition"] for headline in summary["headlines"]]
        figures = [_headline_figures(headline) for headline in summary["headlines"]]
        fixed = [headline["interval_for"] for headline in summary["headlines"]]
    else:
        results = summary["choices"]
        settings = orders = summary["settings"]
        figures = [_method_figures(choice) for choice in results]
        fixed = [None for _ in results]
    if len(results) == 1:
        return

    def rank(index: int) -> tuple[int, float]:
        return -_likeness(settings[index], summary), -(results[index]["validation"] or 0)

    ranked = sorted(range(len(results)), key=rank)
    shown = ranked[:max_rows]
    if len(summary["headlines"]) > 1 and len(shown) > 1:
        shown[-1] = ranked[-1]  # without the hardest condition, the table would flatter the model
    shown.sort(key=lambda index: setting_order(orders[index]))
    phrases = distinctions(settings)
    rows = [[*figures[0], f"setting: method{_more_in_file(len(results) - len(shown))}"]]
    for index in shown:
        name = f"{phrases[index]}: {results[index]['method']}"
        if fixed[index]:
            name += f" (one {fixed[index]})"
        rows.append([*figures[index].values(), name])
    yield ""
    yield from aligned(rows)


def _method_figures(result: MethodFigures) -> dict[str, str]:
    return {"validation": percent(result["validation"]), "test": percent(result["test"])}


def _headline_figures(headline: Headline) -> dict[str, str]:
    figures = _method_figures(headline)
    figures["95% interval"] = " to ".join(map(percent, headline["interval"]))
    if "holdout" in headline["setting"]:
        figures["average"] = percent(headline["balanced_accuracy"])
        figures["kappa"] = MISSING if headline["kappa"] is None else f"{headline['kappa']:.4f}"
    return figures


def _answer(run: Run) -> Iterator[str]:
    """Yield the lines under the tables: which model was chosen, and how well it tests."""
    summary = run.summary
    chosen = summary["chosen"]
    yield reason_in_words(chosen)
    for headline in holdouts_of(summary):
        yield from _test_figure(summary, headline)
    if "holdout" in chosen["setting"] and len(summary["headlines"]) == 1:
        yield scene_figures(chosen)
    yield from _over_realizations(run)
    if chosen["positive"] is not None:
        yield _positive_class(run)
    if "by_group" in chosen:
        yield from _by_subject(chosen)
    if summary["uneven"]:
        yield majority_in_words(summary)
    if run.has("importance"):
        yield _relied_on(run)
    yield from _abridged(_fewest_measurements(summary))
    yield from _abridged(list(_comparisons(run)))
    yield from _blocks_and_outputs(run)


def _abridged(lines: list[str]) -> list[str]:
    if len(lines) <= MAX_SIMILAR_LINES:
        return lines
    return [lines[0], f"The files have {len(lines) - 1} more such lines."]


def _test_figure(summary: RunSummary, headline: Headline) -> Iterator[str]:
    """Yield the test figure with its interval, and under it what the figure does not cover."""
    metric = metric_in_words(summary["metric"])
    figure = f"Test {metric} {percent(headline['test'])}% ({interval_in_words(headline)})"
    if scope := scope_in_words(headline):
        yield f"{figure} {scope}."
    elif headline["chosen_by_split"]:
        yield f"{figure}, each split choosing for itself."
    else:
        yield f"{figure}."
    for sentence in caveats_in_words(headline):
        yield f"  {sentence}"


def _fusions(run: Run) -> pd.DataFrame:
    """Return the chosen setting's rows of `fusion.csv`. There are none if it has one Φ."""
    return rows_of(run.table("fusion"), run.summary["chosen"]["setting"])


def _over_realizations(run: Run) -> Iterator[str]:
    """Yield the figures of the best Φ and of all Φ fused, if there are several."""
    fusions = _fusions(run)
    if fusions.empty:
        return
    best = percent(run.summary["chosen"]["best_phi_test"])
    yield f"With the Φ that validates best, as in predictions.csv: {best}%."
    of_all_phi = fusions[fusions["fused"] == fusions["fused"].max()]
    last = of_all_phi.iloc[-1]
    test = of_all_phi.loc[of_all_phi["method"] == last["method"], run.term_column].mean()
    yield (
        f"Fusing {last['fused']} Φ, which takes {last['measurements']:,} measurements: "
        f"{percent(test)}% ({last['method']})."
    )


def _positive_class(run: Run) -> str:
    chosen = run.summary["chosen"]
    which_phi = "" if _fusions(run).empty else ", with the best Φ"
    return f"For {chosen['positive']!r}{which_phi}: {_diagnostics(chosen['diagnostics'])}."


def _by_subject(chosen: ChosenHeadline) -> Iterator[str]:
    yield by_subject_in_words(chosen)
    if chosen["positive"] is not None:
        yield f"  For {chosen['positive']!r}: {_diagnostics(chosen['by_group']['diagnostics'])}."


def _diagnostics(figures: dict[str, DiagnosticFigure]) -> str:
    return ", ".join(
        f"{DIAGNOSTICS[name]} {diagnostic(name, figures[name]['value'])}"
        for name in PRINTED_DIAGNOSTICS
    )


def _relied_on(run: Run) -> str:
    significant = run.table("importance").query("log_loss_rise_low > 0 and kind != 'rest'")
    names = map(as_written, significant["feature"].head(MAX_FEATURES))
    features = "; ".join(" ".join(name.split()) for name in names)
    return f"Relied on most: {features or 'no one feature, beyond noise'}."


def _fewest_measurements(summary: RunSummary) -> list[str]:
    """Return the lines on the target accuracy, starting with the chosen model's condition."""
    nearest_first = sorted(
        summary["fewest_measurements"], key=lambda fewest: -_likeness(fewest["setting"], summary)
    )
    return [fewest_in_brief(summary, fewest) for fewest in nearest_first]


def _comparisons(run: Run) -> Iterator[str]:
    """Yield a line on the paired tests of each setting, starting with the chosen setting."""
    if not run.has("comparison"):
        return
    summary = run.summary
    chosen = summary["chosen"]["setting"]
    for setting in sorted(summary["settings"], key=lambda setting: setting != chosen):
        tests = rows_of(run.table("comparison"), setting)
        if tests.empty:
            continue
        row, where = tests.iloc[0], setting_in_words(setting)
        if len(tests) == 1:
            yield (
                f"{row['first']} minus {row['second']} ({where}): "
                f"{100 * row['difference']:+.2f} points (95% interval {percent(row['low'])} to "
                f"{percent(row['high'])}), p = {row['p_value']:.2g}."
            )
        else:
            leads = tests.loc[tests["significant"], "difference"]
            yield (
                f"{row['first']} against {len(tests)} others ({where}): better than "
                f"{(leads > 0).sum()} and worse than {(leads < 0).sum()}, with Holm's correction."
            )


def _blocks_and_outputs(run: Run) -> Iterator[str]:
    blocks = run.summary["blocks"]
    failed = f", {blocks['failed']:,} failed" if blocks["failed"] else ""
    unfinished = "" if run.summary["complete"] else " The run is unfinished."
    yield (
        f"Blocks: {blocks['computed']:,} computed, {blocks['reused']:,} reused{failed}.{unfinished}"
    )
    names = [name for name in MAIN_OUTPUTS if name in run.summary["files"]]
    yield f"Outputs in {_relative(run.path)}: {', '.join(names)}, ..."


def _relative(location: str) -> str:
    """Return `location` without the working directory, if it lies under that."""
    return location.removeprefix(os.getcwd() + os.sep)  # noqa: PTH109


def show_status(status: dict[str, Any]) -> None:
    """Print a `status` that `run_status` has returned."""
    blocks = ", ".join(f"{count:,} {state}" for state, count in status["blocks"].items())
    lines = [
        f"{_relative(status['run'])} is {'complete' if status['complete'] else 'not complete'}.",
        f"Blocks: {blocks}. Size on disk: {format_bytes(status['bytes'])}.",
        f"Candidates: {'; '.join(status['candidates'])}",
        *(f"failed: {name}: {error}" for name, error in status["failures"].items()),
    ]
    for state in ("damaged", "missing"):
        lines += [f"{state}: {key}" for key in status[state][:MAX_NAMED_BLOCKS]]
        n_unnamed = len(status[state]) - MAX_NAMED_BLOCKS
        if n_unnamed > 0:
            lines.append(f"{state}: {n_unnamed:,} more, which --json lists")
    if not status["complete"]:
        lines.append("Run the sweep again to compute them.")
    click.echo(printable("\n".join(lines)))
