"""Commands whose flags and help are made from the fields of a job's options."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, get_args, get_origin

import click
from click.core import ParameterSource
from pydantic import BaseModel
from pydantic.fields import FieldInfo

# What the help shows for a flag's value, where "VALUE" would say too little.
_METAVARS = {
    "candidate": "SPEC",
    "baseline": "SPEC",
    "combiner": "SPEC",
    "remove": "CLASS",
    "positive": "CLASS",
    "device": "cpu|cuda|mps",
    "compare": "A B|all",
    "name": "SPEC TEXT",
    "figure_width": "INCHES",
}
_PAIR_FLAGS = ("compare", "name")
_PATH_FLAGS = ("train", "validation", "test", "out", "phi", "data_dir", "add", "relabel")


class JobCommand(click.Command):
    """A command with a flag for each field of some classes of options.

    Parameters
    ----------
    name
        The command's name.
    action
        The function that is called with what the user typed. Its docstring opens the help.
    arguments
        The positional arguments, and any flags that are not fields.
    sections
        The classes of options. Each is a section of the help, titled by its docstring.
    glossaries
        Further sections of the help, by title. Each lists names with their classes' docstrings.
    """

    def __init__(
        self,
        name: str,
        action: Callable[..., None],
        arguments: Sequence[click.Parameter],
        sections: Sequence[type[BaseModel]],
        glossaries: Mapping[str, Mapping[str, type]] | None = None,
    ) -> None:
        self.glossaries = glossaries or {}
        self.sections = {
            _title(section): [_option(key, field) for key, field in section.model_fields.items()]
            for section in sections
        }
        self.field_options = [option for options in self.sections.values() for option in options]
        # A flag that the command never reads is still parsed, so that its refusal can say why.
        unread = {key for section in sections for key in getattr(section, "unread", ())}
        for option in self.field_options:
            option.hidden = option.name in unread
        settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
        super().__init__(name, settings, action, [*arguments, *self.field_options], action.__doc__)

    def invoke(self, ctx: click.Context) -> Any:
        """Pass on only what was typed in `ctx`, so that a job file and defaults fill the rest."""
        ctx.params = {
            name: value
            for name, value in ctx.params.items()
            if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE
        }
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the flags by section, and then the glossaries. See `Command.format_options`."""
        others = [
            parameter
            for parameter in self.get_params(ctx)
            if isinstance(parameter, click.Option) and parameter not in self.field_options
        ]
        for title, options in {**self.sections, "Other": others}.items():
            rows = [option.get_help_record(ctx) for option in options]
            with formatter.section(title):
                formatter.write_dl([row for row in rows if row])
        for title, classes in self.glossaries.items():
            with formatter.section(title):
                formatter.write_dl([(name, _first_line(cls)) for name, cls in classes.items()])


def _first_line(cls: type) -> str:
    return (cls.__doc__ or "").partition("\n")[0]


def _title(section: type[BaseModel]) -> str:
    if section.__name__ == "ReadOptions":
        return "How files are read"
    return (section.__doc__ or "").partition(".")[0]


def _option(name: str, field: FieldInfo) -> click.Option:
    """Return the flag for a field. A field whose type is a tuple gives one that may be repeated."""
    flag = name.replace("_", "-")
    help_text = field.description or ""
    if field.annotation is bool:
        return click.Option([f"--{flag}/--no-{flag}", name], help=help_text, default=None)
    if field.default not in (None, ()):
        help_text += f" [{field.default}]"
    metavar = _metavar(name, field)
    may_repeat = get_origin(field.annotation) is tuple
    return click.Option(
        [f"--{flag}", name],
        metavar=f"{metavar} +" if may_repeat else metavar,
        help=help_text,
        multiple=True,
        callback=None if may_repeat else _only_value,
        nargs=2 if name in _PAIR_FLAGS else 1,
    )


def _metavar(name: str, field: FieldInfo) -> str:
    if get_origin(field.annotation) is Literal:
        return "|".join(get_args(field.annotation))
    if name in _METAVARS:
        return _METAVARS[name]
    return "PATH" if name in _PATH_FLAGS or name.endswith("_file") else "VALUE"


def _only_value(ctx: click.Context, option: click.Parameter, values: Sequence[Any]) -> Any:
    """Return a flag's one value, and refuse several, of which Click would keep the last."""
    if len(values) > 1:
        raise click.UsageError(
            f"{option.opts[0]} takes one value, but is given {len(values)} times"
        )
    return next(iter(values), None)
