"""`python -m crdask.jobs.predict`"""

from typing import Any

import click

from crdask import api
from crdask.jobs.command_line import JobCommand, launch
from crdask.pipeline.options import Choosing, Labelling, Placement
from crdask.readers.options import ReadOptions


def predict(run: str, data: str, **flags: Any) -> None:
    """Label the samples in DATA, with the model of RUN: a run's folder or an exported model."""
    done = api.predict(run, data, **flags)
    out = flags.get("out", Labelling.model_fields["out"].default)
    click.echo(
        f"Labelled {done['samples']:,} samples ({done['computed']:,} blocks computed, "
        f"{done['reused']:,} reused): {out}"
    )


command = JobCommand(
    "predict",
    predict,
    [click.Argument(["run"]), click.Argument(["data"])],
    [Labelling, Choosing, Placement, ReadOptions],
)

if __name__ == "__main__":
    launch(command)
