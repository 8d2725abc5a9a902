"""`python -m crdask.jobs.predict`"""

from collections.abc import Iterator
from typing import Any

import click

from crdask import api
from crdask.config.options import (
    DeviceOptions,
    LabellingOptions,
    ModelSelectionOptions,
    PredictReadOptions,
    SchedulerOptions,
)
from crdask.jobs.command_line import JobCommand, launch
from crdask.readers.names import counted, listing


def predict(run: str, data: str, **flags: Any) -> None:
    """Label the samples in DATA, with the model of RUN: a run's folder or an exported model."""
    done = api.predict(run, data, **flags)
    out = flags.get("out", LabellingOptions.model_fields["out"].default)
    click.echo(
        f"Labelled {counted(done['samples'], 'sample')} ({counted(done['computed'], 'block')} "
        f"computed, {done['reused']:,} reused): {out}"
    )
    for line in _results(done):
        click.echo(line)


def _results(done: dict[str, Any]) -> Iterator[str]:
    known, strangers = done.get("known", 0), done.get("strangers", 0)
    if known:
        which = " of known classes" * bool(strangers)
        which = which or " with true labels" * (known < done["samples"])
        yield f"Accuracy: {_share(done['correct'], known)} samples{which}."
    if repeats := done.get("in_training"):
        others = done["correct"] - done["in_training_correct"], known - repeats
        yield (
            f"  {repeats:,} of them are training samples; on the others, {_share(*others)}."
            if repeats < known
            else "  All are training samples, so this says nothing of new data."
        )
    if strangers:
        labels = listing(map(repr, done["unknown_labels"]))
        yield f"Strangers: {counted(strangers, 'sample')} of no known class: {labels}."
    if "rejected" in done:
        yield f"Rejected: {_share(done['rejected'], done['samples'])} samples."
        if known:
            yield f"  Known, and both right and accepted: {_share(done['identified'], known)}."
        if strangers:
            yield f"  Strangers accepted: {_share(done['strangers_accepted'], strangers)}."
    elif strangers:
        yield "  They were given known labels; --false-accept turns strangers away."
    if "page" in done:
        yield f"Explanations: {done['page']}"


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.2%}, {part:,} of {whole:,}"


command = JobCommand(
    "predict",
    predict,
    [click.Argument(["run"]), click.Argument(["data"])],
    [LabellingOptions, ModelSelectionOptions, SchedulerOptions, DeviceOptions, PredictReadOptions],
)

if __name__ == "__main__":
    launch(command)
