"""The `update` command, which also runs as `python -m crdask.jobs.update`."""

from typing import Any

import click

from crdask import api
from crdask.config.options import (
    DeviceOptions,
    ModelSelectionOptions,
    UpdateOptions,
    UpdateReadOptions,
)
from crdask.jobs.command_line import launch
from crdask.jobs.flags import JobCommand
from crdask.outputs.terminal.lines import show
from crdask.outputs.terminal.next_steps import USING_A_MODEL


def _update(model: str, **flags: Any) -> None:
    """Add samples, correct labels or remove classes.

    MODEL is a run's folder or an exported model. It is left as it is, and the changed model is
    written to --out.
    """
    result = api.update(model, **flags)
    size = f"{result['samples']:,} samples of {result['classes']:,} classes"
    saved = f"The new model has {size}, and is saved in {flags['out']}"
    show([f"Model: {result['description']}.", saved, USING_A_MODEL])


command = JobCommand(
    "update",
    _update,
    [click.Argument(["model"])],
    [UpdateOptions, ModelSelectionOptions, DeviceOptions, UpdateReadOptions],
    example="models/faces --add newcomers --out models/more-faces",
)

if __name__ == "__main__":
    launch(command)
