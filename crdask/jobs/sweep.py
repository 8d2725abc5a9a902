"""The `sweep` command, which also runs as `python -m crdask.jobs.sweep`."""

from typing import Any

import click

from crdask import api
from crdask.config.job_file import load_job
from crdask.config.options import DeviceOptions, ReduceOptions, SchedulerOptions, SweepOptions
from crdask.jobs.command_line import launch
from crdask.jobs.flags import JobCommand
from crdask.methods.registry import METHODS
from crdask.readers.options import ReadOptions
from crdask.views.device import on_device
from crdask.views.registry import VIEWS


def _sweep(job: str | None = None, **flags: Any) -> None:
    """Score candidates over settings and realizations, store the residuals, and learn blends.

    JOB is a TOML file whose keys are these flags' names; a flag overrides it. A flag marked + may
    be repeated or, for numbers, given a list such as 30,56,120. The sweep covers every combination.
    With no arguments, a demo runs.
    """
    options = load_job(job, flags)
    if options.dry_run:
        from crdask.pipeline.sweep.job import Sweep

        with on_device(options.device):
            click.echo(Sweep.prepare(options).estimate())
        return
    from crdask.jobs.display import show_run

    show_run(api.sweep(job, **flags))


command = JobCommand(
    "sweep",
    _sweep,
    [click.Argument(["job"], required=False)],
    [SweepOptions, ReduceOptions, SchedulerOptions, DeviceOptions, ReadOptions],
    {"Candidates": METHODS, "Views": VIEWS},
)

if __name__ == "__main__":
    launch(command)
