"""What the run cost, and what it takes to repeat it."""

import json
from dataclasses import replace
from typing import Any

from crdask.config.options import ReduceOptions, SchedulerOptions
from crdask.report.document import Block, FoldedSection, Listing, ReportTable, Section
from crdask.report.findings import Findings
from crdask.report.paper import table_of_timings
from crdask.store.run.plan import SettingPlan

MAX_VALUE_LETTERS = 70  # a longer list in the job file takes a line for each item


def costs_section(findings: Findings) -> Section | None:
    """Return each method's processor time, or None if `findings` records none."""
    query_ms = findings.rows("timings").set_index("method")["query_ms"].dropna()
    if not query_ms.any():
        return None
    slowest_first = query_ms.sort_values(ascending=False, kind="stable")
    table = table_of_timings(findings, findings.setting, list(slowest_first.index))
    blocks: list[Block] = [
        "To fit a method is to train it, and a query is one sample to label. The bar draws the "
        "time of a query. The files timings.csv and timings.tex have the times in every setting.",
        replace(table, name="costs", bars=list(slowest_first / slowest_first.max())),
    ]
    teaser = "The time to train each method, and to label one sample with it."
    return FoldedSection("costs", "What each method costs", blocks, teaser)


def repeat_section(findings: Findings) -> Section:
    """Return the job file, the seed and the versions that repeat the run of `findings`."""
    summary = findings.summary
    job = job_file(findings)
    instructions = (
        "Save this as job.toml in the folder where the sweep was started, and run "
        "crdask sweep job.toml."
    )
    if "in memory)" in job:
        instructions += " Data that was in memory must be passed again, to crdask.sweep."
    facts = {
        "seed": summary["seed"],
        "scaling": findings.setting["scale"],
        "fingerprint of the data and seed": summary["fingerprint"],
        **summary["versions"],
    }
    blocks: list[Block] = [
        instructions,
        Listing("job", job),
        ReportTable(
            "versions",
            "The same data, seed and versions give the same splits, projections and results.",
            ["What", "Value"],
            [(key, str(value)) for key, value in facts.items()],
            n_text_columns=2,
        ),
    ]
    if summary["notes"]:
        blocks += [
            "The sweep made these notes on the data and the plan:",
            Listing("notes", "\n".join(summary["notes"])),
        ]
    teaser = "A job file with every option, the seed, and the versions of the software."
    return FoldedSection("repeat", "Repeating this run", blocks, teaser)


def job_file(findings: Findings) -> str:
    """Return the sweep of `findings` as TOML, with the candidates and combiners last reduced."""
    summary = findings.summary
    left_out = {"out", "data_dir", *SchedulerOptions.model_fields, *ReduceOptions.model_fields}
    options = {key: value for key, value in summary["job"].items() if key not in left_out}
    defaults = ReduceOptions.model_validate({}).model_dump(mode="json")
    options |= {key: value for key, value in summary["reducing"].items() if value != defaults[key]}
    options["name"] = [pair for pair in options.get("name", ()) if pair[0] in findings.names]
    first, *others = findings.run.plan.setting_plans
    if all(other.candidates == first.candidates for other in others):
        options |= _pool_options(first)
    lines = [_toml_line(key, value) for key, value in options.items() if value not in (None, [])]
    return "\n".join(lines)


def _pool_options(plan: SettingPlan) -> dict[str, list[str]]:
    """Return the options `view`, `candidate` and `baseline` that spell out a setting's pool."""
    options: dict[str, list[str]] = {
        "view": list(plan.by_view()) if plan.views else [],
        "candidate": [],
        "baseline": [],
    }
    for candidate in plan.candidates:
        spelling = candidate.spelling
        if candidate.view == "raw" and plan.views:
            spelling += "@raw"
        options["candidate" if candidate.blended else "baseline"].append(spelling)
    return options


def _toml_line(key: str, value: Any) -> str:
    """Return one option as TOML, whose strings, numbers and lists are written as JSON's are."""
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > MAX_VALUE_LETTERS:
        text = json.dumps(value, ensure_ascii=False, indent=4)
    return f"{key.replace('_', '-')} = {text}"
