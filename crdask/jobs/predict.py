"""The `predict` command, which also runs as `python -m crdask.jobs.predict`."""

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
from crdask.jobs.command_line import launch
from crdask.jobs.flags import JobCommand
from crdask.phrases import counted, listing


def _predict(run: str, data: str, **flags: Any) -> None:
    """Label the samples in DATA, with the model of RUN: a run's folder or an exported model."""
    result = api.predict(run, data, **flags)
    out = flags.get("out", LabellingOptions.model_fields["out"].default)
    click.echo(
        f"Labelled {counted(result['samples'], 'sample')} ({counted(result['computed'], 'block')} "
        f"computed, {result['reused']:,} reused): {out}"
    )
    for line in _results(result):
        click.echo(line)


def _results(result: dict[str, Any]) -> Iterator[str]:
    """Yield the lines on accuracy, on samples of unknown classes and on rejection."""
    n_known = result.get("known", 0)
    n_unknown = result.get("strangers", 0)
    if n_known:
        if n_unknown:
            which = " of known classes"
        elif n_known < result["samples"]:
            which = " with true labels"
        else:
            which = ""
        yield f"Accuracy: {_share(result['correct'], n_known)} samples{which}."
    if n_repeats := result.get("in_training"):
        if n_repeats < n_known:
            others = _share(result["correct"] - result["in_training_correct"], n_known - n_repeats)
            yield f"  {n_repeats:,} of them are training samples; on the others, {others}."
        else:
            yield "  All are training samples, so this says nothing of new data."
    if n_unknown:
        labels = listing(map(repr, result["unknown_labels"]))
        yield f"Strangers: {counted(n_unknown, 'sample')} of no known class: {labels}."
    if "rejected" in result:
        yield f"Rejected: {_share(result['rejected'], result['samples'])} samples."
        if n_known:
            yield f"  Known, and both right and accepted: {_share(result['identified'], n_known)}."
        if n_unknown:
            yield f"  Strangers accepted: {_share(result['strangers_accepted'], n_unknown)}."
    elif n_unknown:
        yield "  They were given known labels; --false-accept turns strangers away."
    if "page" in result:
        yield f"Explanations: {result['page']}"


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.2%}, {part:,} of {whole:,}"


command = JobCommand(
    "predict",
    _predict,
    [click.Argument(["run"]), click.Argument(["data"])],
    [LabellingOptions, ModelSelectionOptions, SchedulerOptions, DeviceOptions, PredictReadOptions],
)

if __name__ == "__main__":
    launch(command)
