"""Laying out text for a terminal."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence

import click

INDENT = "  "  # starts a line of a table or a command, which is never wrapped


def printable(text: str) -> str:
    """Return `text` with its control characters escaped, since users' labels reach the terminal."""
    return "".join(
        char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text
    )


def show(lines: Iterable[str]) -> None:
    """Print `lines`. In a terminal, long sentences are wrapped between words."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    for line in map(printable, lines):
        if width and not line.startswith(INDENT):
            line = textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False)
        click.echo(line)


def aligned(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yield `rows` as the lines of a table.

    Each row has numbers and then a name, which is last so that a long one breaks no column.
    """
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for *numbers, name in rows:
        yield (INDENT + "  ".join([*map(str.rjust, numbers, widths), name])).rstrip()


def short_path(location: str) -> str:
    """Return `location` without the working directory, unless it would then look like a flag."""
    relative = location.removeprefix(os.getcwd() + os.sep)  # noqa: PTH109
    return location if relative.startswith("-") else relative
