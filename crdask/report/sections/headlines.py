"""The answer in each condition, and what each view adds to it."""

from crdask.outputs.sentences import HOLDOUTS
from crdask.outputs.summary import Headline
from crdask.outputs.wording import MISSING, percent, setting_in_words
from crdask.report.document import Block, ReportTable, Section
from crdask.report.findings import Findings


def conditions_section(findings: Findings) -> Section | None:
    headlines = findings.run.summary["headlines"]
    if len(headlines) < 2:
        return None

    def row(each: Headline) -> list[str]:
        return [
            setting_in_words(each["setting"]),
            each["method"],
            percent(each["test"]),
            "–".join(map(percent, each["interval"])) + (" *" if each["interval_for"] else ""),
            percent(each["accuracy" if balanced else "balanced_accuracy"]),
            MISSING if each["kappa"] is None else f"{each['kappa']:.3f}",
        ]

    balanced = findings.run.summary["metric"] == "balanced"
    other = "Plain accuracy" if balanced else "Balanced"
    fixed = dict.fromkeys(each["interval_for"] for each in headlines if each["interval_for"])
    footnote = f" An interval with a star is for one {' or '.join(fixed)}." if fixed else ""
    table = ReportTable(
        "conditions",
        f"Test {findings.metric} in percent. The row in bold is the one that predict uses, and "
        f"that the rest of this page is about.{footnote}",
        ["Condition", "Chosen", "Test", "95% interval", other, "Kappa"],
        [row(each) for each in headlines],
        n_names=2,
        marked=headlines.index(findings.chosen),
    )
    holdouts = {each["setting"].get("holdout") for each in headlines}
    blocks: list[Block] = [
        "Training size, noise, bits and holdout are conditions, and do not compete: each has a "
        "model of its own.",
        table,
        *(
            f"Holdout {name} tests {tested}. It gives the figure for {use}."
            for name, (tested, use) in HOLDOUTS.items()
            if name in holdouts
        ),
    ]
    return Section("conditions", "Each condition", blocks)


def views_section(findings: Findings) -> Section | None:
    views = [each for each in findings.run.summary["views"] if each["setting"] == findings.setting]
    if len(views) < 2:
        return None
    chosen, weights = findings.methods.loc[findings.chosen["method"]], findings.rows("weights")
    weights = weights[weights["method"] == findings.chosen["method"]]
    shares = weights.groupby("view")["share"].sum() / findings.n_draws
    rows = [
        [
            each["view"],
            percent(each["validation"]),
            percent(each["test"]),
            f"{shares.get(each['view'], 0):.2f}" if len(shares) else MISSING,
        ]
        for each in views
    ]
    whole = ["the chosen model", percent(chosen["validation"]), percent(chosen["test"]), ""]
    table = ReportTable(
        "views",
        f"{findings.metric.capitalize()} in percent of the blend within each view, and the view's "
        "share of the chosen model: its candidates' weights times the spreads of their scores.",
        ["View", "Validation", "Test", "Share"],
        [*rows, whole],
        marked=len(rows),
        bars=[*(each["test"] for each in views), chosen["test"]],
    )
    return Section("views", "What each view is worth", [table])
