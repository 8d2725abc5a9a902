"""The chosen model in each condition, and what each view adds to it."""

import pandas as pd

from crdask.outputs.answer import HOLDOUTS, ResultWording
from crdask.outputs.summary import Headline
from crdask.outputs.wording import MISSING, distinctions, percent
from crdask.report.document import Block, ReportTable, Section
from crdask.report.findings import Findings
from crdask.report.prose.literature import VIEW_DESCRIPTIONS


def conditions_section(findings: Findings) -> Section | None:
    """Return the table of each condition's chosen model, or None if `findings` has only one."""
    headlines = findings.headlines
    if len(headlines) < 2:
        return None
    balanced = findings.summary["metric"] == "balanced"
    other_metric = "Plain accuracy" if balanced else "Balanced accuracy"
    caption = (
        "Scores on the test samples, in percent except for kappa. The row in bold is the model "
        "that crdask predict uses, and that the rest of this page is about."
    )
    held_fixed = {headline["interval_for"] for headline in headlines} - {None}
    if held_fixed:
        names = {"random projection" if each == "Φ" else "training set" for each in held_fixed}
        caption += (
            f" A star means that only one {' or '.join(sorted(names))} was tried. Another could "
            "give a different score, and the interval does not allow for that."
        )
    labels = distinctions([headline["setting"] for headline in headlines])
    table = ReportTable(
        "conditions",
        caption,
        ["Condition", "Model", findings.metric.capitalize(), "95% interval", other_metric, "Kappa"],
        [
            [label, *_condition_cells(findings, headline)]
            for label, headline in zip(labels, headlines, strict=True)
        ],
        n_text_columns=2,
        bold_row=headlines.index(findings.chosen),
    )
    blocks: list[Block] = ["A model was chosen and tested separately in each condition."]
    holdouts = {headline["setting"].get("holdout") for headline in headlines}
    for name, (tested, use) in HOLDOUTS.items():
        if name in holdouts:
            blocks.append(f"Testing {tested} (--holdout {name}) gives the figure for {use}.")
    return Section("conditions", "The result in each condition", [*blocks, table])


def _condition_cells(findings: Findings, headline: Headline) -> list[str]:
    wording = ResultWording(findings.run, headline)
    interval = "–".join(percent(end, wording.digits) for end in headline["interval"])
    if headline["interval_for"]:
        interval += " *"
    is_balanced = findings.summary["metric"] == "balanced"
    other = headline["accuracy"] if is_balanced else headline["balanced_accuracy"]
    return [
        findings.name_of(headline["method"]),
        wording.score.removesuffix("%"),
        interval,
        wording.share(other).removesuffix("%"),
        wording.kappa,
    ]


def views_section(findings: Findings) -> Section | None:
    """Return the table of each view's score and share, or None if `findings` has only one view.

    It is folded away unless the user named the views.
    """
    views = [view for view in findings.summary["views"] if view["setting"] == findings.setting]
    if len(views) < 2:
        return None
    spellings = [view["view"] for view in views]
    shares = _shares_by_view(findings).reindex(spellings, fill_value=0)
    rows = [
        [view["view"], *map(findings.percent, (view["validation"], view["test"])), f"{share:.0%}"]
        for view, share in zip(views, shares, strict=True)
    ]
    chosen = findings.methods.loc[findings.chosen["method"]]
    rows.append(["The model", *map(findings.percent, chosen[["validation", "test"]]), MISSING])
    table = ReportTable(
        "views",
        f"The {findings.metric} in percent with each view alone, in validation and on the test "
        "samples. The share, which the bar draws, is how much of the model's decision comes from "
        "that view. Views that repeat each other can have small shares, though each is good alone.",
        ["View", "Validation", "Test", "Share"],
        rows,
        bold_row=len(views),
        bars=[*shares, 0],
        row_notes=[*(_view_meaning(findings, spelling) for spelling in spellings), ""],
    )
    section = Section("views", "What each view is worth", [table])
    if "view" in findings.summary["job"]:
        return section
    return section.folded("How well each way of describing a sample does by itself.")


def _shares_by_view(findings: Findings) -> "pd.Series[float]":
    """Return the mean share of the chosen model that each view has, if it has any."""
    method = findings.chosen["method"]
    for candidate in findings.setting_plan.candidates:
        if candidate.spelling == method:
            return pd.Series({candidate.view: 1.0})
    weights = findings.rows("weights")
    return weights[weights["method"] == method].groupby("view")["share"].sum() / findings.n_draws


def _view_meaning(findings: Findings, spelling: str) -> str:
    description = VIEW_DESCRIPTIONS.get(findings.setting_plan.view_identity(spelling)["name"])
    return description.meaning if description else ""
