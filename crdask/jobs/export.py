"""The `export` command, which also runs as `python -m crdask.jobs.export`."""

from typing import Any

import click

from crdask import api
from crdask.config.options import DeviceOptions, ExportOptions, ModelSelectionOptions
from crdask.jobs.command_line import launch
from crdask.jobs.flags import JobCommand


def _export(run: str, out: str | None = None, **flags: Any) -> None:
    """Write one of RUN's models, with its Φ, as a folder that predict and Python can load."""
    if out is None:
        raise click.UsageError("give the model's folder with --out")
    click.echo(f"Model: {api.export(run, out, **flags)}.\nWritten to {out}")


command = JobCommand(
    "export",
    _export,
    [click.Argument(["run"])],
    [ExportOptions, ModelSelectionOptions, DeviceOptions],
)

if __name__ == "__main__":
    launch(command)
