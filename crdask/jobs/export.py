"""`python -m crdask.jobs.export`"""

from typing import Any

import click

from crdask import api
from crdask.jobs.command_line import JobCommand, launch, only_value
from crdask.pipeline.options import Choosing


def export(run: str, out: str, **flags: Any) -> None:
    """Write one of RUN's models, with its Φ, as a folder that predict and Python can load."""
    click.echo(f"Model: {api.export(run, out, **flags)}.\nWritten to {out}")


_OUT = click.Option(
    ["--out"],
    required=True,
    multiple=True,
    callback=only_value,
    metavar="PATH",
    help="The folder to write.",
)
command = JobCommand("export", export, [click.Argument(["run"]), _OUT], [Choosing])

if __name__ == "__main__":
    launch(command)
