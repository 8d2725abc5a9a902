"""Most benchmarks, as Markdown: CRDASK_DATA=DIR python -m benchmarks [PART]..."""

import click

from benchmarks import (
    copies,
    defaults,
    estimates,
    few_labels,
    gallery,
    growth,
    intervals,
    large,
    memory,
    moments,
    reading,
    scheduling,
    solvers,
    sparse,
    sweeps,
    thinning,
)
from benchmarks.measure import hardware, table

PARTS = {
    "defaults": lambda: table(defaults.run()),
    "large": lambda: table(large.run()),
    "solvers": lambda: table(solvers.run()),
    "sweeps": lambda: table(sweeps.run()),
    "reading": lambda: table(reading.run()),
    "copies": copies.report,
    "few-labels": few_labels.report,
    "thinning": thinning.report,
    "gallery": gallery.report,
    "growth": growth.report,
    "estimates": estimates.report,
    "intervals": intervals.report,
    "memory": memory.report,
    "moments": moments.report,
    "sparse": sparse.report,
    "scheduling": scheduling.report,
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts: tuple[str, ...]) -> None:
    click.echo(hardware())
    for name in parts or PARTS:
        click.echo(f"\n## {name}\n\n{PARTS[name]()}")


if __name__ == "__main__":
    main()
