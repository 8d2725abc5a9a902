"""The `list` command, which also runs as `python -m crdask.jobs.list`."""

import click

from crdask.config.aliases import plain_spelling
from crdask.config.catalogue import Category, Entry, catalogue
from crdask.errors import unknown
from crdask.jobs.command_line import launch
from crdask.jobs.flags import JobCommand


def _list(name: str | None = None) -> None:
    """Show the methods, views and combiners with their options.

    With no NAME, each gets one line with its defaults. NAME may be methods, views or combiners,
    or the name of one of them, whose options are then explained.
    """
    categories = catalogue()
    entries = {entry.name: entry for category in categories.values() for entry in category.entries}
    formatter = click.get_current_context().make_formatter()
    if name is None or name in categories:
        for title in categories if name is None else [name]:
            _write_category(formatter, title, categories[title])
        formatter.write_paragraph()
        formatter.write_text(
            "Options follow a colon, as in ridge:eps=0.03,kernel=rbf. "
            "The papers' names, such as src and crc, are accepted too. "
            "For all the options of one of these, run crdask list NAME."
        )
    elif entry := entries.get(plain_spelling(name).partition(":")[0]):
        _write_entry(formatter, entry)
    else:
        raise unknown("name", name, [*categories, *entries])
    click.echo(formatter.getvalue().rstrip())


def _write_category(formatter: click.HelpFormatter, title: str, category: Category) -> None:
    with formatter.section(title.capitalize()):
        formatter.write_text(category.introduction)
        formatter.write_paragraph()
        formatter.write_dl([(entry.spelling, entry.summary) for entry in category.entries])


def _write_entry(formatter: click.HelpFormatter, entry: Entry) -> None:
    formatter.write_text(f"{entry.name}: {entry.summary}\n\n{entry.details}".strip())
    own = [option for option in entry.options if not option.is_shared]
    shared = [option for option in entry.options if option.is_shared]
    for title, options in {"Options, with their defaults": own, "Shared options": shared}.items():
        if options:
            with formatter.section(title):
                formatter.write_dl([(option.spelling, option.description) for option in options])


command = JobCommand("list", _list, [click.Argument(["name"], required=False)], [], example="ridge")

if __name__ == "__main__":
    launch(command)
