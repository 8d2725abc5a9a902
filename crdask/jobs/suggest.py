"""The `suggest` command, which also runs as `python -m crdask.jobs.suggest`."""

from typing import Any

import click

from crdask import api
from crdask.config.options import (
    DeviceOptions,
    ModelSelectionOptions,
    SchedulerOptions,
    SuggestOptions,
    SuggestReadOptions,
)
from crdask.files.shell import flag_words
from crdask.jobs.command_line import launch
from crdask.jobs.flags import JobCommand
from crdask.outputs.terminal.lines import show
from crdask.outputs.terminal.next_steps import update_command
from crdask.phrases import counted


def _suggest(model: str, data: str, **flags: Any) -> None:
    """Pick the samples that are most worth labelling next.

    MODEL is a run's folder or an exported model, and DATA is a file or a folder of unlabelled
    samples. The command writes a CSV file to fill in, and a page that shows the samples.
    """
    result = api.suggest(model, data, **flags)
    out = flags.get("out", SuggestOptions.model_fields["out"].default)
    total = counted(result["samples"], "sample")
    lines = [f"Suggested {len(result['rows']):,} of {total} to label next."]
    if n_unfamiliar := result["unfamiliar"]:
        lines.append(
            f"Unlike any labelled sample: {n_unfamiliar:,} of the suggestions. They may belong to "
            "a new class."
        )
    page = out[: -len(".csv")] + ".html"
    lines.append(f"See them in {page}, fill in the column 'label' of {out}, and run:")
    # `update` needs these flags too, to open the same model and the same data.
    shared = SuggestReadOptions.model_fields | ModelSelectionOptions.model_fields
    words = flag_words({name: flags[name] for name in flags if name in shared})
    show([*lines, update_command(model, *words, "--add", data, "--label-file", out)])


command = JobCommand(
    "suggest",
    _suggest,
    [click.Argument(["model"]), click.Argument(["data"])],
    [SuggestOptions, ModelSelectionOptions, SchedulerOptions, DeviceOptions, SuggestReadOptions],
    example="models/faces new-faces --count 20 --out next.csv",
)

if __name__ == "__main__":
    launch(command)
