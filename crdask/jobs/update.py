"""`python -m crdask.jobs.update`"""

from typing import Any

import click

from crdask import api
from crdask.config.options import (
    DeviceOptions,
    ModelSelectionOptions,
    UpdateOptions,
    UpdateReadOptions,
)
from crdask.jobs.command_line import JobCommand, launch


def update(model: str, **flags: Any) -> None:
    """Write a copy of MODEL, exported or a run's, with samples added or classes removed."""
    done = api.update(model, **flags)
    click.echo(
        f"Model: {done['description']}.\n"
        f"Written to {flags['out']}: {done['samples']:,} samples of {done['classes']:,} classes."
    )


command = JobCommand(
    "update",
    update,
    [click.Argument(["model"])],
    [UpdateOptions, ModelSelectionOptions, DeviceOptions, UpdateReadOptions],
)

if __name__ == "__main__":
    launch(command)
