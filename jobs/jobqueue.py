"""A sweep on SLURM workers that come and go, each a small job of its own.

    python jobs/jobqueue.py study.toml --jobs 20 --cores 4 --memory 8GB

Run it from a folder that every node shares. It needs crdask's `cluster` extra.
"""

import logging
import socket
import tempfile
from pathlib import Path

import click
from dask_jobqueue import SLURMCluster

import crdask
from crdask.jobs.command_line import launch
from crdask.jobs.display import show_run

QUEUE_SECONDS = 24 * 3600


@click.command(help=__doc__)
@click.argument("job", type=click.Path(exists=True, dir_okay=False))
@click.option("--jobs", default=4, show_default=True, help="How many SLURM jobs to ask for.")
@click.option("--cores", default=1, show_default=True, help="The threads of each.")
@click.option("--memory", default="2GB", show_default=True, help="The memory of each.")
@click.option("--walltime", default="01:00:00", show_default=True)
@click.option("--queue", help="The partition.")
def main(job: str, jobs: int, **resources: object) -> None:
    with (
        tempfile.TemporaryDirectory(prefix=".crdask-", dir=Path.cwd()) as private,
        SLURMCluster(
            **resources,
            processes=1,
            security=True,  # a key for this cluster alone, since a scheduler runs what it is sent
            shared_temp_directory=private,
            scheduler_options={"host": socket.gethostname(), "dashboard_address": "127.0.0.1:0"},
            worker_extra_args=["--dashboard-address", "127.0.0.1:0"],
            silence_logs=logging.ERROR,
        ) as cluster,
    ):
        cluster.adapt(minimum_jobs=jobs, maximum_jobs=jobs)  # unlike scale, it replaces lost jobs
        show_run(crdask.sweep(job, scheduler=cluster, wait=QUEUE_SECONDS))


if __name__ == "__main__":
    launch(main)
