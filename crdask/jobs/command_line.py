"""Running a command in a terminal, so that it ends with a message and never with a traceback."""

import gc
import logging
import os
import signal
import sys
import threading
from types import FrameType
from typing import NoReturn

import click

from crdask.errors import InputError, RunError
from crdask.files.shell import quoted
from crdask.outputs.terminal.lines import printable

STOP_SECONDS = 3  # allowed for stopping cleanly after a signal
GC_THRESHOLD = 20_000  # new objects between two collections


class _Stopped(BaseException):
    """A signal to stop. Click would turn a KeyboardInterrupt into its own "Aborted!"."""


def _stop(number: int, frame: FrameType | None) -> NoReturn:
    """Unwind on a signal, which ends local workers and the lease, or exit if that is slow."""
    typed = " ".join(map(quoted, sys.orig_argv))
    status = 128 + number
    message = f"Stopped. Finished work is kept. To resume, run the same command:\n  {typed}"
    deadline = threading.Timer(STOP_SECONDS, _leave, (message, status))
    deadline.daemon = True
    deadline.start()
    logging.disable()  # Dask reports at length on being interrupted
    raise _Stopped(message, status)


class _Console(logging.Handler):
    """A handler that sends notes to standard output and warnings to standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print the record through tqdm, which draws the progress bar again below it."""
        from tqdm import tqdm

        stream = sys.stderr if record.levelno >= logging.WARNING else sys.stdout
        tqdm.write(printable(record.getMessage()), file=stream)
        stream.flush()


def _leave(message: str, status: int) -> NoReturn:
    """Exit without waiting for running tasks. Blocks are written whole or not at all."""
    click.echo(printable(message), err=True)
    sys.stdout.flush()
    os._exit(status)


def launch(command: click.Command) -> None:
    """Run `command` with this process's arguments, and turn a failure into a message.

    The exit status is 2 for bad input, 1 for a failure while running, and 128 plus the signal's
    number after a stop.
    """
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logger = logging.getLogger("crdask")
    logger.addHandler(_Console())
    logger.setLevel(logging.INFO)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    # The libraries' million objects live until the end, and searching them for cycles, as they
    # load and again on leaving, would take a fifth of a short job.
    gc.set_threshold(GC_THRESHOLD)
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
        _leave(f"error: {error}\nFinished work is kept. To resume, run the same command.", 1)
    except MemoryError:
        _leave("error: out of memory; use fewer --workers. Finished work is kept.", 1)
    except _Stopped as stopped:
        _leave(*stopped.args)
