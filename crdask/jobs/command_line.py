"""Flags made from a job's fields, and one way of ending: with a message, never a traceback."""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any, Literal, NoReturn, get_args, get_origin

import click
from click.core import ParameterSource
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from crdask.errors import InputError, RunError
from crdask.files.shell import quoted

STOP_SECONDS = 3
COLLECTED_AFTER = 20_000  # new objects
_METAVARS = {
    "candidate": "SPEC",
    "baseline": "SPEC",
    "combiner": "SPEC",
    "remove": "CLASS",
    "positive": "CLASS",
    "device": "cpu|cuda|mps",
}
_PAIRS = {"compare": "A B", "name": "SPEC TEXT"}
_PATHS = ("train", "validation", "test", "out", "phi", "data_dir", "add")


def _only_value(ctx: click.Context, option: click.Parameter, values: Sequence[Any]) -> Any:
    """The callback of a `multiple` option that takes one value, of which Click keeps the last."""
    if len(values) > 1:
        raise click.UsageError(
            f"{option.opts[0]} takes one value, but is given {len(values)} times"
        )
    return next(iter(values), None)


def _option(name: str, field: FieldInfo) -> click.Option:
    flag, kind = "--" + name.replace("_", "-"), field.annotation
    text = field.description or ""
    if kind is bool:
        return click.Option([f"{flag}/--no-{flag[2:]}", name], help=text, default=None)
    metavar = (_METAVARS | _PAIRS).get(
        name, "PATH" if name in _PATHS or name.endswith("_file") else "VALUE"
    )
    if get_origin(kind) is Literal:
        metavar = "|".join(get_args(kind))
    repeats = get_origin(kind) is tuple
    if field.default not in (None, ()):
        text += f" [{field.default}]"
    return click.Option(
        [flag, name],
        metavar=metavar + " +" * repeats,
        help=text,
        multiple=True,
        callback=None if repeats else _only_value,
        nargs=1 + (name in _PAIRS),
    )


class JobCommand(click.Command):
    """A command whose flags are the fields of `sections`, each under its docstring in the help."""

    def __init__(
        self,
        name: str,
        action: Callable[..., None],
        arguments: Sequence[click.Parameter],
        sections: Sequence[type[BaseModel]],
        glossaries: Mapping[str, Mapping[str, type]] | None = None,
    ) -> None:
        self.sections = {
            _title(section): [_option(*item) for item in section.model_fields.items()]
            for section in sections
        }
        # A flag that the command never reads is still parsed, so that its refusal can say why.
        unread = {name for section in sections for name in getattr(section, "unread", ())}
        self.glossaries = glossaries or {}
        options = [option for found in self.sections.values() for option in found]
        for option in options:
            option.hidden = option.name in unread
        settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
        super().__init__(name, settings, action, [*arguments, *options], action.__doc__)

    def invoke(self, ctx: click.Context) -> Any:
        """Pass on only what was typed, so that a job file's keys and the defaults fill the rest."""
        ctx.params = {
            name: value
            for name, value in ctx.params.items()
            if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE
        }
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        grouped = [option for found in self.sections.values() for option in found]
        rest = [p for p in self.get_params(ctx) if isinstance(p, click.Option) and p not in grouped]
        sections: dict[str, Sequence[click.Parameter]] = {**self.sections, "Other": rest}
        for title, options in sections.items():
            with formatter.section(title):
                formatter.write_dl(
                    [row for option in options if (row := option.get_help_record(ctx))]
                )
        for title, classes in self.glossaries.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(n, (c.__doc__ or "").partition("\n")[0]) for n, c in classes.items()]
                )


def _title(section: type[BaseModel]) -> str:
    if section.__name__ == "ReadOptions":
        return "How files are read"
    return (section.__doc__ or "").partition(".")[0]


class _Stopped(BaseException):
    """Not a KeyboardInterrupt, which Click would turn into its own "Aborted!"."""


def _stop(number: int, frame: FrameType | None) -> NoReturn:
    """Unwind, which ends local workers and the lease; but leave anyway if that takes long."""
    again = " ".join(map(quoted, sys.orig_argv))
    message = f"Stopped. Any finished blocks are kept; to resume, run the same command:\n  {again}"
    deadline = threading.Timer(STOP_SECONDS, _leave, (message, 128 + number))
    deadline.daemon = True
    deadline.start()
    logging.disable()  # Dask reports at length on being interrupted
    raise _Stopped(message, 128 + number)


class _Console(logging.Handler):
    """Notes go to standard output and warnings to standard error, clear of the progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        stream = sys.stderr if record.levelno >= logging.WARNING else sys.stdout
        tqdm.write(printable(record.getMessage()), file=stream)
        stream.flush()


def printable(text: str) -> str:
    """With control characters escaped, since users' labels and file names reach the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def _leave(message: str, status: int) -> NoReturn:
    """Exit without waiting for running tasks. Blocks are written whole or not at all."""
    click.echo(printable(message), err=True)
    sys.stdout.flush()
    os._exit(status)


def launch(command: click.Command) -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logger = logging.getLogger("crdask")
    logger.addHandler(_Console())
    logger.setLevel(logging.INFO)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    # The libraries' million objects live until the end, and searching them for cycles, as they
    # load and again on leaving, would take a fifth of a short job.
    gc.set_threshold(COLLECTED_AFTER)
    try:
        command.main(standalone_mode=False)
        gc.freeze()
    except click.exceptions.NoArgsIsHelpError as error:
        _leave(error.format_message(), 2)
    except click.ClickException as error:
        _leave(f"error: {error.format_message()}", 2)
    except InputError as error:
        _leave(f"error: {error}", 2)
    except RunError as error:
        _leave(f"error: {error}\nAny finished blocks are kept; run the same command to resume.", 1)
    except MemoryError:
        _leave("error: out of memory; use fewer --workers. Any finished blocks are kept.", 1)
    except _Stopped as stopped:
        _leave(*stopped.args)
