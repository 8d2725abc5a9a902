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
    """Rebuild a run's blends and report from its stored residuals.

    RUN is the folder that a sweep wrote. The training and test files are not needed.
    """
    from crdask.jobs.display import show_run

    show_run(api.reduce(run, **flags), has_named_candidates=bool(flags.get("candidate")))


command = JobCommand(
    "reduce",
    _reduce,
    [click.Argument(["run"])],
    [ReduceCommandOptions, ReduceOptions, SchedulerOptions, DeviceOptions],
    example="runs/faces --metric balanced",
)

if __name__ == "__main__":
    launch(command)
