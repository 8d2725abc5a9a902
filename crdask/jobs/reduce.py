"""The `reduce` command, which also runs as `python -m crdask.jobs.reduce`."""

from typing import Any

import click

from crdask import api
from crdask.config.options import (
    DeviceOptions,
    ReduceCommandOptions,
    ReduceOptions,
    SchedulerOptions,
)
from crdask.jobs.command_line import launch
from crdask.jobs.flags import JobCommand


def _reduce(run: str, **flags: Any) -> None:
    """Learn weights and write the tables and the report again, from RUN's store alone."""
    from crdask.jobs.display import show_run

    show_run(api.reduce(run, **flags))


command = JobCommand(
    "reduce",
    _reduce,
    [click.Argument(["run"])],
    [ReduceCommandOptions, ReduceOptions, SchedulerOptions, DeviceOptions],
)

if __name__ == "__main__":
    launch(command)
