"""The `predict` command, which also runs as `python -m crdask.jobs.predict`."""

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
from crdask.outputs.terminal.lines import show


def _predict(run: str, data: str, **flags: Any) -> None:
    """Label new samples.

    MODEL is a run's folder or an exported model. DATA is a file or a folder of the same kind as
    the training data. If DATA has labels, the accuracy is printed too.
    """
    from crdask.outputs.terminal.predictions import prediction_lines

    out = flags.get("out", LabellingOptions.model_fields["out"].default)
    show(prediction_lines(api.predict(run, data, **flags), out))


command = JobCommand(
    "predict",
    _predict,
    [click.Argument(["run"], metavar="MODEL"), click.Argument(["data"])],
    [LabellingOptions, ModelSelectionOptions, SchedulerOptions, DeviceOptions, PredictReadOptions],
    example="runs/faces new-faces --out labels.csv",
)

if __name__ == "__main__":
    launch(command)
