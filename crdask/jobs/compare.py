"""The `compare` command, which also runs as `python -m crdask.jobs.compare`."""

from typing import Any

import click

from crdask import api
from crdask.config.options import CompareOptions
from crdask.jobs.command_line import launch, printable
from crdask.jobs.flags import JobCommand


def _compare(runs: tuple[str, ...], **flags: Any) -> None:
    """Rank methods across several data sets.

    Each RUN is the folder that a sweep wrote for one data set. The command also tests whether the
    methods' ranks differ by more than chance would give.
    """
    from crdask.jobs.display import aligned

    comparison = api.compare(*runs, **flags)
    for warning in comparison.warnings:
        click.echo(printable(warning), err=True)
    rows = [
        [
            f"{row.mean_rank:.2f}",
            f"{100 * row.mean_score:.2f}",
            f"{comparison.names[row.method]} [{row.method}]",
        ]
        for row in comparison.ranks.itertuples()
    ]
    lines = [
        *aligned([["mean rank", "mean test", "method"], *rows]),
        "",
        comparison.verdict,
        f"Outputs in {comparison.folder}: comparison.html, ranks.csv, ranks.tex, ...",
    ]
    click.echo(printable("\n".join(lines)))


_RUNS = click.Argument(["runs"], nargs=-1, required=True, metavar="RUN...")
command = JobCommand(
    "compare", _compare, [_RUNS], [CompareOptions], example="runs/faces runs/flowers runs/signs"
)

if __name__ == "__main__":
    launch(command)
