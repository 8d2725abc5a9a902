"""The `status` command, which also runs as `python -m crdask.jobs.status`."""

import json
import logging
from typing import Any

import click

from crdask import api
from crdask.config.options import SchedulerOptions
from crdask.jobs.command_line import launch
from crdask.jobs.flags import JobCommand


def _status(run: str, as_json: bool = False, **flags: Any) -> None:
    """Show how much of a sweep is done, and check what it stored.

    RUN is the folder that the sweep writes. The command counts the chunks of scores that are done,
    missing, damaged or failed, and gives the run's size on disk.
    """
    from crdask.jobs.display import show_status

    if as_json:
        logging.getLogger("crdask").setLevel(logging.WARNING)
        click.echo(json.dumps(api.status(run, **flags), indent=1))
    else:
        show_status(api.status(run, **flags))


_JSON = click.Option(["--json", "as_json"], is_flag=True, help="Print it all as JSON.")
command = JobCommand(
    "status", _status, [click.Argument(["run"]), _JSON], [SchedulerOptions], example="runs/faces"
)

if __name__ == "__main__":
    launch(command)
