"""The `compare` command, which also runs as `python -m crdask.jobs.compare`."""

from typing import Any

import click

from crdask import api
from crdask.config.options import CompareOptions
from crdask.jobs.command_line import launch
from crdask.jobs.flags import JobCommand


def _compare(runs: tuple[str, ...], **flags: Any) -> None:
    """Rank methods across several data sets.

    Each RUN is the folder that a sweep wrote for one data set. The command also tests whether the
    methods' ranks differ by more than chance would give.
    """
    from crdask.jobs.display import show_comparison

    show_comparison(api.compare(*runs, **flags))


_RUNS = click.Argument(["runs"], nargs=-1, required=True, metavar="RUN...")
command = JobCommand(
    "compare", _compare, [_RUNS], [CompareOptions], example="runs/faces runs/flowers runs/signs"
)

if __name__ == "__main__":
    launch(command)
