"""Accuracy and confidence of the default model when it has few training samples."""

from collections.abc import Callable, Iterator

import click
import numpy as np
from sklearn.metrics import log_loss

import crdask
from benchmarks import datasets
from benchmarks.datasets import Labelled, TrainAndTest
from benchmarks.harness import calibration_error, print_table
from crdask.arrays import Floats, Ints

DRAWS = 10
PHOTOGRAPH_DRAWS = 5
MAX_TEST = 500
TABLES = ("satimage", "segment", "vowel")

# Each design gives the number of training samples of each class, from the number of classes.
ClassSizes = Callable[[int, np.random.RandomState], Ints]
DESIGNS: dict[str, ClassSizes] = {
    "1 of each class": lambda n, random: np.full(n, 1),
    "1, but 3 of two classes": lambda n, random: np.where(random.permutation(n) < 2, 3, 1),
    "1 to 8": lambda n, random: random.randint(1, 9, n),
    "10": lambda n, random: np.full(n, 10),
}


def draw(data: Labelled, design: ClassSizes, seed: int) -> TrainAndTest:
    """Draw both sets. For one seed, a larger design holds a smaller one's training samples."""
    labels = data.labels
    random = np.random.RandomState(seed)
    order = random.permutation(len(labels))
    test, rest = np.split(order, [min(MAX_TEST, len(labels) // 2)])
    sizes = design(int(labels.max()) + 1, random)
    train = [rest[labels[rest] == label][:size] for label, size in enumerate(sizes)]
    return data.take(np.concatenate(train)), data.take(test)


def figures(probabilities: Floats, labels: Ints) -> list[float]:
    """Return the accuracy, the mean confidence and the calibration error, then the log-loss."""
    shares = [
        np.mean(probabilities.argmax(axis=1) == labels),
        probabilities.max(axis=1).mean(),
        calibration_error(probabilities, labels),
    ]
    return [*(100 * float(share) for share in shares), log_loss(labels, probabilities)]


def row(data: str, training: str, draws: list[list[float]]) -> list[str]:
    *percentages, loss = np.mean(draws, axis=0)
    return [data, training, *(f"{figure:.1f}" for figure in percentages), f"{loss:.2f}"]


def table_rows(name: str, table: Labelled) -> Iterator[list[str]]:
    """Yield a row for each design."""
    for training, design in DESIGNS.items():
        draws = []
        for seed in range(DRAWS):
            train, test = draw(table, design, seed)
            model = crdask.CRBoostClassifier().fit(*train)
            draws.append(figures(model.predict_proba(test.samples), test.labels))
        yield row(name, training, draws)


def subjects_row() -> list[str]:
    """Return the row for made data whose labels are noise.

    The samples of one subject are alike, and the test subjects are new.
    """
    subject = np.repeat(np.arange(12), 25)
    draws = []
    for random in map(np.random.RandomState, range(DRAWS)):
        rows = random.normal(size=(12, 20))[subject] + 0.5 * random.normal(size=(len(subject), 20))
        model = crdask.CRBoostClassifier().fit(rows, subject % 2, groups=subject)
        new = random.normal(size=(MAX_TEST, 20)) + 0.5 * random.normal(size=(MAX_TEST, 20))
        draws.append(figures(model.predict_proba(new), np.arange(MAX_TEST) % 2))
    return row("made, with no signal", "12 subjects of 25 rows", draws)


def flower_results() -> tuple[list[str], str]:
    """Return the table's row for the flowers, and a sentence on their worst cases."""
    flowers = datasets.flowers()
    blanks = np.array([np.full_like(flowers.samples[0], shade) for shade in (0, 255)])
    draws = []
    surest_mistake = surest_blank = 0.0
    for seed in range(PHOTOGRAPH_DRAWS):
        train, test = draw(flowers, DESIGNS["10"], seed)
        model = crdask.CRBoostClassifier().fit(*train)
        probabilities = model.predict_proba(test.samples)
        draws.append(figures(probabilities, test.labels))
        is_wrong = probabilities.argmax(axis=1) != test.labels
        surest_mistake = max(surest_mistake, probabilities[is_wrong].max())
        surest_blank = max(surest_blank, model.predict_proba(blanks).max())
    return row("flowers", "10", draws), (
        f"On the flowers, the highest confidence in any draw is {surest_mistake:.1%} for a "
        f"mistake, and {surest_blank:.1%} for a black or a white frame."
    )


@click.command(help=__doc__)
def main() -> None:
    rows = list(table_rows("digits", datasets.small_digits()))
    for name in TABLES:
        rows += table_rows(name, datasets.uci_table(name))
    rows.append(subjects_row())
    flower_row, worst_cases = flower_results()
    columns = [
        "Data",
        "Training samples",
        "Accuracy",
        "Confidence",
        "Calibration error",
        "Log-loss",
    ]
    print_table(columns, [*rows, flower_row], left=(0, 1))
    click.echo(f"{worst_cases}\n")
