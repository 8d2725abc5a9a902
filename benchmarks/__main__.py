"""Run a benchmark, and print its results as Markdown.

With no name, run those that need no more than about an hour in all. The real data sets are read
from the folder that CRDASK_DATA names.
"""

from importlib import import_module

import click

from benchmarks.harness import hardware

# Each name is that of a module whose `main` is a command.
DEFAULT_BENCHMARKS = (
    "defaults",
    "first-run",
    "large",
    "solvers",
    "sweeps",
    "reading",
    "copies",
    "few-labels",
    "robustness",
    "per-group",
    "signals",
    "thinning",
    "gallery",
    "serving",
    "growth",
    "estimates",
    "intervals",
    "size-gains",
    "memory",
    "moments",
    "sparse",
    "scheduling",
)
OTHER_BENCHMARKS = (
    "accuracy",
    "tables",
    "views",
    "strangers",
    "false-accept",
    "labelling",
    "audit",
    "survey",
    "pinned",
)


class Benchmarks(click.Group):
    """The group of all benchmarks, which imports only those that are used."""

    def list_commands(self, context):
        return sorted(DEFAULT_BENCHMARKS + OTHER_BENCHMARKS)

    def get_command(self, context, name):
        if name not in self.list_commands(context):
            return None
        return import_module(f"benchmarks.{name.replace('-', '_')}").main


@click.group(cls=Benchmarks, help=__doc__, invoke_without_command=True)
@click.pass_context
def main(context: click.Context) -> None:
    click.echo(f"{hardware()}\n")
    if context.invoked_subcommand is None:
        for name in DEFAULT_BENCHMARKS:
            click.echo(f"## {name}\n")
            context.command.get_command(context, name).main([], name, standalone_mode=False)


if __name__ == "__main__":
    main()
