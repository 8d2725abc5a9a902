"""How often the 95% interval of the gain between two training sizes covers the truth.

The studies, the classifiers and the figures are those of the benchmark `intervals`. Each study is
made at both sizes, from the same data and with nested training sets.
"""

from dataclasses import replace

import click

from benchmarks.harness import print_table
from benchmarks.intervals import (
    CLASSIFIERS,
    StudyDesign,
    coverage_and_width,
    gaussians,
    run_study,
)
from crdask.combine.design import SizeResult, gain_between
from crdask.splitting.recipe import SplitRecipe

N_STUDIES = 200
SUBJECTS = gaussians([20] * 2, rows=6, row_share=0.4)
# The design at the smaller size, and the larger size.
DESIGNS = {
    "5 to 10 a class of 200, 5 splits": (StudyDesign(gaussians([200] * 3), SplitRecipe(5), 5), 10),
    "35% to 70% of 120, 5 splits": (StudyDesign(gaussians([40] * 3), SplitRecipe(0.35), 5), 0.7),
    "the same, no signal": (StudyDesign(gaussians([60] * 2, 0), SplitRecipe(0.35), 5), 0.7),
    "half to all, 5 folds of 120": (
        StudyDesign(gaussians([40] * 3), SplitRecipe(0.5, folds=5), 5),
        0.99,
    ),
    "10 to 40 a class, a test file, 5 splits": (
        StudyDesign(gaussians([200] * 3), SplitRecipe(10), 5, n_given=300),
        40,
    ),
    "35% to 70% of 40 subjects, 5 splits": (StudyDesign(SUBJECTS, SplitRecipe(0.35), 5), 0.7),
}


def gains(smaller: StudyDesign, size: int | float, seed: int) -> list:
    """Return each classifier's gain in one study, from the `smaller` design to a larger `size`."""
    larger = replace(smaller, recipe=replace(smaller.recipe, train=size))
    results = run_study(smaller, seed), run_study(larger, seed)

    def of_method(result, method):
        outcomes = [split.of_method(method) for split in result.outcomes]
        return SizeResult(result.design, result.table[method], outcomes)

    return [
        gain_between(*(of_method(result, method) for result in results))
        for method in range(len(CLASSIFIERS))
    ]


def row(name: str, n_studies: int) -> list[str]:
    by_study = [gains(*DESIGNS[name], seed) for seed in range(n_studies)]
    figures = map(coverage_and_width, zip(*by_study, strict=True))
    return [name, *(f"{coverage:.0%}, {width:.2f}x" for coverage, width in figures)]


@click.command(help=__doc__)
@click.option("--studies", default=N_STUDIES, show_default=True)
def main(studies: int) -> None:
    print_table(
        ["Design", *map(str.capitalize, CLASSIFIERS)], (row(name, studies) for name in DESIGNS)
    )
    click.echo(f"Coverage, and width over the needed width, in {studies} studies.\n")
