"""The `audit` command, which also runs as `python -m crdask.jobs.audit`."""

from typing import Any

import click

from crdask import api
from crdask.config.options import AuditOptions, DeviceOptions, ModelSelectionOptions
from crdask.files.shell import flag_words
from crdask.jobs.command_line import launch
from crdask.jobs.flags import JobCommand
from crdask.outputs.audit_sentences import doubts_in_words, unchecked_in_words
from crdask.outputs.terminal.lines import show
from crdask.outputs.terminal.next_steps import update_command


def _audit(model: str, **flags: Any) -> None:
    """Find training labels that are probably wrong.

    MODEL is a run's folder or an exported model. The command writes a CSV file with each label's
    probability of being wrong, and a page that shows the most doubtful samples.
    """
    result = api.audit(model, **flags)
    out = flags.get("out", AuditOptions.model_fields["out"].default)
    verdict = doubts_in_words(result["doubtful"], result["expected_wrong"])
    lines = [f"Of {result['samples']:,} training labels, {verdict}"]
    if unchecked := unchecked_in_words(result["unchecked"], result["unchecked_classes"]):
        lines.append(unchecked)
    page = out[: -len(".csv")] + ".html"
    lines.append(
        f"See the most doubtful in {page}. To correct any, fill in the column "
        f"'corrected' of {out}, and run:"
    )
    choosing = {name: flags[name] for name in flags if name in ModelSelectionOptions.model_fields}
    show([*lines, update_command(model, *flag_words(choosing), "--relabel", out)])


command = JobCommand(
    "audit",
    _audit,
    [click.Argument(["model"])],
    [AuditOptions, ModelSelectionOptions, DeviceOptions],
    example="runs/faces --out doubts.csv",
)

if __name__ == "__main__":
    launch(command)
