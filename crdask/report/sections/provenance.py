"""What the run cost, and what it takes to repeat it."""

import json
from typing import Any

from crdask.config.options import ReduceOptions, SchedulerOptions
from crdask.outputs.wording import percent
from crdask.report.document import Block, Listing, ReportTable, Section
from crdask.report.findings import Findings


def costs_section(findings: Findings) -> Section | None:
    costs = findings.run.summary["costs"]
    seconds = {c["candidate"]: c["seconds"] for c in costs if c["setting"] == findings.setting}
    if not sum(seconds.values()):
        return None
    names, total = sorted(seconds, key=seconds.__getitem__, reverse=True), sum(seconds.values())
    tests = findings.methods["test"]
    table = ReportTable(
        "costs",
        "Processor time to fit each candidate and score one draw's validation and test samples. "
        "Work that several candidates share, loading their code included, is booked to the first "
        "that needs it.",
        ["Candidate", f"Test {findings.metric} (%)", "Seconds", "Share"],
        [
            (
                findings.names[name],
                percent(tests[name]),
                f"{seconds[name]:,.3f}",
                f"{seconds[name] / total:.0%}",
            )
            for name in names
        ],
        bars=[seconds[name] / seconds[names[0]] for name in names],
    )
    return Section("costs", "What each candidate costs", [table])


def job_file(findings: Findings) -> str:
    """The sweep as TOML, with the candidates and the combiners as they were last reduced."""
    summary, setting_plans = findings.run.summary, findings.run.plan.setting_plans
    elsewhere = {"out", "data_dir", *SchedulerOptions.model_fields, *ReduceOptions.model_fields}
    keys: dict[str, Any] = {k: v for k, v in summary["job"].items() if k not in elsewhere}
    defaults = ReduceOptions.model_validate({}).model_dump(mode="json")
    keys |= {key: value for key, value in summary["reducing"].items() if value != defaults[key]}
    keys["name"] = [pair for pair in keys.get("name", ()) if pair[0] in findings.names]
    if all(
        setting_plan.candidates == setting_plans[0].candidates for setting_plan in setting_plans
    ):
        keys["view"] = list(setting_plans[0].by_view()) if setting_plans[0].views else None
        for key, blended in (("candidate", True), ("baseline", False)):
            keys[key] = [
                f"{entry.spelling}@raw"
                if entry.view == "raw" and setting_plans[0].views
                else entry.spelling
                for entry in setting_plans[0].candidates
                if entry.blended == blended
            ]
    return "\n".join(_line(key, value) for key, value in keys.items() if value not in (None, []))


def _line(key: str, value: Any) -> str:
    """JSON's strings, numbers and lists are also TOML's."""
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > 70:
        text = json.dumps(value, ensure_ascii=False, indent=4)
    return f"{key.replace('_', '-')} = {text}"


def repeat_section(findings: Findings) -> Section:
    summary, job = findings.run.summary, job_file(findings)
    facts = {
        "seed": summary["seed"],
        "scaling": findings.setting["scale"],
        "fingerprint of the data and seed": summary["fingerprint"],
        **summary["versions"],
    }
    blocks: list[Block] = [
        "Save this as job.toml in the folder where the sweep was started, and run "
        "crdask sweep job.toml."
        + " Data that was in memory must be passed again, to crdask.sweep."
        * ("in memory)" in job),
        Listing("job", job),
        ReportTable(
            "versions",
            "The same data, seed and versions give the same splits, Φ and results.",
            ["What", "Value"],
            [(key, str(value)) for key, value in facts.items()],
            n_names=2,
        ),
    ]
    if summary["notes"]:
        blocks += ["What the sweep noted:", Listing("notes", "\n".join(summary["notes"]))]
    return Section("repeat", "Repeating this run", blocks)
