"""Write reference.md from the commands' help and the catalogue: python docs/make_reference.py."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import click

from crdask.config.catalogue import Category, Option, catalogue
from crdask.jobs.flags import JobCommand
from crdask.jobs.group import COMMANDS

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """\
<!-- docs/make_reference.py generates this page from the options and the docstrings. -->
# Commands, flags and options

`crdask COMMAND --help` and `crdask list` print the same text as this page. Each command also runs
as `python -m crdask.jobs.COMMAND`. A flag is also a key of a sweep's job file, and a keyword of the
[Python function](python.md), where `--train-per-class` is `train_per_class`. A flag that takes no
value is switched off with `--no-`, as in `--no-report`."""
SHARED = "A command's `--help` shows exactly which of these flags it takes."
GRAMMAR = """\
A method, a view or a combiner is named with its options after a colon, as in
`ridge:eps=0.03,kernel=rbf`. The tables below give each option with its default, if it has one."""

Flag = tuple[str, str]  # how a flag is typed, and its help


def page() -> str:
    """Return the whole page, in Markdown."""
    uses = defaultdict(list)
    for command in COMMANDS.values():
        for title, flag in _flags(command):
            uses[flag].append((title, command.name))

    parts = [INTRODUCTION]
    for command in COMMANDS.values():
        parts += [f"## {command.name}", f"```console\n{command.example}\n```"]
        parts.append(_prose(command.help or ""))
        if own := [flag for _, flag in _flags(command) if len(uses[flag]) == 1]:
            parts.append(_table(["Flag", "Meaning"], own))

    parts += ["## Flags that several commands take", SHARED]
    parts += _shared_flags({flag: places for flag, places in uses.items() if len(places) > 1})
    parts += ["## Methods, views and combiners", GRAMMAR]
    for title, category in catalogue().items():
        parts += _category(title, category)
    return "\n\n".join(parts) + "\n"


def _flags(command: JobCommand) -> list[tuple[str, Flag]]:
    """Return each flag of `command`, after the title of its section in the help."""
    titles = {option: title for title, options in command.sections.items() for option in options}
    flags = []
    for option in command.params:
        if isinstance(option, click.Option) and not option.hidden:
            typed = f"{option.opts[0]} {option.metavar or ''}".strip()
            flags.append((titles.get(option, "Other"), (typed, option.help or "")))
    return flags


def _shared_flags(uses: dict[Flag, list[tuple[str, str]]]) -> list[str]:
    """Return a table for each section, given the section and the command of each use of a flag."""
    flags = defaultdict(list)
    commands = defaultdict(set)
    for flag, places in uses.items():
        titles, names = zip(*places, strict=True)
        title = statistics.mode(titles)
        flags[title].append(flag)
        commands[title].update(names)
    parts = []
    for title in flags:
        names = ", ".join(name for name in COMMANDS if name in commands[title])
        parts += [f"### {title}", _table([f"Flag of {names}", "Meaning"], flags[title])]
    return parts


def _category(title: str, category: Category) -> list[str]:
    rows = []
    shared: dict[Option, None] = {}
    for entry in category.entries:
        lines = [f"{entry.summary} {entry.details}"]
        for option in entry.options:
            if option.is_shared:
                shared[option] = None
            else:
                lines.append(f"`{option.spelling}`: {option.description}")
        rows.append((entry.name, "<br>".join(lines)))
    shared_rows = [(option.spelling, option.description) for option in shared]
    return [
        f"### {title.capitalize()}",
        _prose(category.introduction),
        _table(["Name", "Description and options"], rows),
        _table([f"Option of most {title}", "Meaning"], shared_rows),
    ]


def _table(header: list[str], rows: Iterable[tuple[str, str]]) -> str:
    lines = [f"| {' | '.join(header)} |", "|---|---|"]
    for code, text in rows:
        cells = [f"`{code}`", " ".join(_prose(text).split())]
        lines.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(lines)


def _prose(text: str) -> str:
    """Return help text as Markdown, with flags, commands and patterns set as code."""
    return re.sub(r"--[a-z][a-z-]*|crdask list|runs/<\S+>|'\^\S+'", r"`\g<0>`", text)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
