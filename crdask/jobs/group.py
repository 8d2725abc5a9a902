"""The `crdask` command, which has every other command as a subcommand."""

from importlib import import_module

import click

from crdask.jobs.flags import HELP_SETTINGS, JobCommand
from crdask.version import __version__

# In the order in which a new user meets them.
_NAMES = "sweep predict export update suggest audit reduce compare status list"
COMMANDS: dict[str, JobCommand] = {
    name: import_module(f"crdask.jobs.{name}").command for name in _NAMES.split()
}


class _Group(click.Group):
    """A group whose help starts with an example, and lists the commands in their own order."""

    def format_usage(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the example before the usage. See `Command.format_usage`."""
        formatter.write(f"Example: {COMMANDS['sweep'].example}\n")
        formatter.write(f"         {COMMANDS['predict'].example}\n\n")
        super().format_usage(ctx, formatter)

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the commands' names, unsorted. See `Group.list_commands`."""
        return list(COMMANDS)


crdask_command = _Group(
    "crdask",
    list(COMMANDS.values()),
    help="Build a classifier from a few labelled samples, by collaborative representations.",
    epilog="For a command's flags, run crdask COMMAND --help.",
    context_settings=HELP_SETTINGS,
)
click.version_option(__version__)(crdask_command)
