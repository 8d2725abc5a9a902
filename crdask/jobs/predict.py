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
    """Label new samples.

    MODEL is a run's folder or an exported model. DATA is a file or a folder of the same kind as
    the training data. If DATA has labels, the accuracy is printed too.
    """
    result = api.predict(run, data, **flags)
    out = flags.get("out", LabellingOptions.model_fields["out"].default)
    labelled = counted(result["samples"], "sample")
    if "by_group" in result:
        labelled = f"{counted(result['by_group']['n'], 'group')} from {labelled}"
        lines = _results_by_group(result)
    else:
        lines = _results(result, result["samples"], "sample")
    blocks = f"{counted(result['computed'], 'block')} computed, {result['reused']:,} reused"
    click.echo(f"Labelled {labelled} ({blocks}): {out}")
    if n_damaged := result.get("damaged"):
        click.echo(
            f"Seemed damaged: {_share(n_damaged, result['samples'])} samples. They are covered, "
            "corrupted or otherwise unfamiliar, and got the weights for damage."
        )
    for line in lines:
        click.echo(line)


def _results_by_group(result: dict[str, Any]) -> Iterator[str]:
    by_group = result["by_group"]
    yield from _results(by_group, by_group["n"], "group")
    if n_mixed := by_group.get("mixed"):
        yield (
            f"Not counted: {counted(n_mixed, 'group')} with several true labels. If different "
            "groups share a name, tell them apart with --group or --group-pattern."
        )
    if result.get("known"):
        yield f"Each sample alone: {_share(result['correct'], result['known'])}."


def _results(result: dict[str, Any], n_rows: int, noun: str) -> Iterator[str]:
    """Yield the lines on accuracy, on unknown classes and on rejection, of samples or groups."""
    n_known = result.get("known", 0)
    n_unknown = result.get("strangers", 0)
    if n_known:
        if n_unknown:
            which = " of known classes"
        elif n_known < n_rows:
            which = " with true labels"
        else:
            which = ""
        yield f"Accuracy: {_share(result['correct'], n_known)} {noun}s{which}."
    if n_repeats := result.get("in_training"):
        verb = "are" if noun == "sample" else "hold"
        if n_repeats < n_known:
            others = _share(result["correct"] - result["in_training_correct"], n_known - n_repeats)
            yield f"  {n_repeats:,} of them {verb} training samples; on the others, {others}."
        else:
            yield f"  All {verb} training samples, so this says nothing of new data."
    if n_unknown:
        labels = listing(map(repr, result["unknown_labels"]))
        yield f"Strangers: {counted(n_unknown, noun)} of no known class: {labels}."
    if "rejected" in result:
        yield f"Rejected: {_share(result['rejected'], n_rows)} {noun}s."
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
    [click.Argument(["run"], metavar="MODEL"), click.Argument(["data"])],
    [LabellingOptions, ModelSelectionOptions, SchedulerOptions, DeviceOptions, PredictReadOptions],
    example="runs/faces new-faces --out labels.csv",
)

if __name__ == "__main__":
    launch(command)
