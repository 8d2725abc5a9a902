"""The `sweep` command, which also runs as `python -m crdask.jobs.sweep`."""

from typing import Any

import click

from crdask import api
from crdask.config.job_file import load_job
from crdask.config.options import DeviceOptions, ReduceOptions, SchedulerOptions, SweepOptions
from crdask.jobs.command_line import launch
from crdask.jobs.flags import JobCommand
from crdask.pipeline.sweep import WORKER_SETUP
from crdask.readers.options import ReadOptions
from crdask.views.device import on_device


def _sweep(job: str | None = None, **flags: Any) -> None:
    """Train and test on labelled data, and choose the best model.

    The sweep scores many methods, stores their residuals in a folder called a run, and learns to
    blend them. If it is run again, it computes only what the run lacks. With no arguments, it runs
    a demo on handwritten digits.

    Where a flag is repeated, or given a list of numbers such as 30,56,120, the sweep covers every
    combination. JOB_FILE is a TOML file whose keys are the flags' names, and a flag overrides its
    key. For the methods, views and combiners, run crdask list.
    """
    options = load_job(job, flags)
    if options.scheduler == "processes":
        from crdask.parallel.fork_server import start_fork_server

        start_fork_server([WORKER_SETUP, "crdask.api", "crdask.report"])
    if options.dry_run:
        from crdask.pipeline.sweep.job import Sweep

        with on_device(options.device), Sweep.prepare(options) as prepared:
            click.echo(prepared.estimate())
        return
    from crdask.jobs.display import show_run

    show_run(api.sweep(job, **flags))


command = JobCommand(
    "sweep",
    _sweep,
    [click.Argument(["job"], required=False, metavar="[JOB_FILE]")],
    [SweepOptions, ReduceOptions, SchedulerOptions, DeviceOptions, ReadOptions],
    example="--train faces --out runs/faces",
)

if __name__ == "__main__":
    launch(command)
