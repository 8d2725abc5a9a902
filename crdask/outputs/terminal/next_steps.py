"""The command that a user is told to run next. It has no placeholder, so it works as typed."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from crdask.files import open_folder
from crdask.files.shell import command_line, flag_words
from crdask.outputs.terminal.lines import INDENT, short_path

USING_A_MODEL = "`crdask predict` labels new samples with it, and `crdask.load_model` opens it."


def command_to_run(job: str, *words: str) -> str:
    """Return the indented line that runs a `job` with these `words`, quoted for the shell."""
    return INDENT + command_line(job, words)


def unused_name(location: str, ending: str) -> str:
    """Return a name that nothing in the working directory has: that of `location`, and `ending`."""
    stem = f"{open_folder(location).name.lstrip('-') or 'crdask'}-{ending}"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if not Path(name).exists())


def update_command(model: str, *words: str) -> str:
    """Return the line that updates a `model` with these `words`, and saves it under a new name."""
    return command_to_run("update", model, *words, "--out", unused_name(model, "updated"))


def export_step(run: str, own_classes: Iterable[str]) -> Iterator[str]:
    """Yield the lines that lead from a `run` to its use. Its model may need some `own_classes`."""
    yield "Next, give this run and new samples to `crdask predict`, or save the model on its own:"
    trust = flag_words({"trust": sorted(set(own_classes))})
    yield command_to_run("export", short_path(run), "--out", unused_name(run, "model"), *trust)
