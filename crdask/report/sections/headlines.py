"""The chosen model in each condition, and what each view adds to it."""

from crdask.outputs.sentences import HOLDOUTS
from crdask.outputs.summary import Headline
from crdask.outputs.wording import MISSING, percent, setting_in_words
from crdask.report.document import Block, ReportTable, Section
from crdask.report.findings import Findings


def conditions_section(findings: Findings) -> Section | None:
    """Return the table of each condition's chosen model, or None if `findings` has only one."""
    headlines = findings.headlines
    if len(headlines) < 2:
        return None
    balanced = findings.summary["metric"] == "balanced"
    other_metric = "Plain accuracy" if balanced else "Balanced"
    caption = (
        f"Test {findings.metric} in percent. The row in bold is the one that predict uses, and "
        "that the rest of this page is about."
    )
    held_fixed = dict.fromkeys(filter(None, (headline["interval_for"] for headline in headlines)))
    if held_fixed:
        caption += f" An interval with a star is for one {' or '.join(held_fixed)}."
    table = ReportTable(
        "conditions",
        caption,
        ["Condition", "Chosen", "Test", "95% interval", other_metric, "Kappa"],
        [_condition_row(headline, balanced) for headline in headlines],
        n_text_columns=2,
        bold_row=headlines.index(findings.chosen),
    )
    blocks: list[Block] = [
        "Training size, noise, bits, occlusion, corruption and holdout are conditions, and do not "
        "compete: each has a model of its own.",
        table,
    ]
    holdouts = {headline["setting"].get("holdout") for headline in headlines}
    for name, (tested, use) in HOLDOUTS.items():
        if name in holdouts:
            blocks.append(f"Holdout {name} tests {tested}. It gives the figure for {use}.")
    return Section("conditions", "Each condition", blocks)


def _condition_row(headline: Headline, balanced: bool) -> list[str]:
    interval = "–".join(map(percent, headline["interval"]))
    if headline["interval_for"]:
        interval += " *"
    return [
        setting_in_words(headline["setting"]),
        headline["method"],
        percent(headline["test"]),
        interval,
        percent(headline["accuracy"] if balanced else headline["balanced_accuracy"]),
        MISSING if headline["kappa"] is None else f"{headline['kappa']:.3f}",
    ]


def views_section(findings: Findings) -> Section | None:
    """Return the table of each view's score and share, or None if `findings` has only one view."""
    views = [view for view in findings.summary["views"] if view["setting"] == findings.setting]
    if len(views) < 2:
        return None
    method = findings.chosen["method"]
    weights = findings.rows("weights")
    weights = weights[weights["method"] == method]
    shares = weights.groupby("view")["share"].sum() / findings.n_draws
    rows = [
        [
            view["view"],
            percent(view["validation"]),
            percent(view["test"]),
            f"{shares.get(view['view'], 0):.2f}" if len(shares) else MISSING,
        ]
        for view in views
    ]
    chosen = findings.methods.loc[method]
    chosen_row = ["the chosen model", percent(chosen["validation"]), percent(chosen["test"]), ""]
    table = ReportTable(
        "views",
        f"{findings.metric.capitalize()} in percent of the blend within each view, and the view's "
        "share of the chosen model: its candidates' weights times the spreads of their scores.",
        ["View", "Validation", "Test", "Share"],
        [*rows, chosen_row],
        bold_row=len(rows),
        bars=[*(view["test"] for view in views), chosen["test"]],
    )
    return Section("views", "What each view is worth", [table])
