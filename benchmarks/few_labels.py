"""Accuracy and confidence of the default model when it has little evidence."""

from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss

import crdask
from benchmarks.accuracy import calibration_error
from benchmarks.datasets import Labelled, data_folder
from benchmarks.tables import read_table
from crdask.arrays import Floats, Ints

DRAWS = 10
PHOTOGRAPH_DRAWS = 5
MAX_TEST = 500
TABLES = ("satimage", "segment", "vowel")

# Each design gives the number of training samples of each class, from the number of classes.
Design = Callable[[int, np.random.RandomState], Ints]
DESIGNS: dict[str, Design] = {
    "1 of each class": lambda n, random: np.full(n, 1),
    "1, but 3 of two classes": lambda n, random: np.where(random.permutation(n) < 2, 3, 1),
    "1 to 8": lambda n, random: random.randint(1, 9, n),
    "10": lambda n, random: np.full(n, 10),
}


def drawn(labels: Ints, design: Design, seed: int) -> tuple[Ints, Ints]:
    """Return training and test rows. For one seed, a larger design holds a smaller one's rows."""
    random, n_classes = np.random.RandomState(seed), int(labels.max()) + 1
    order = random.permutation(len(labels))
    test, rest = np.split(order, [min(MAX_TEST, len(labels) // 2)])
    sizes = design(n_classes, random)
    train = [rest[labels[rest] == label][:size] for label, size in enumerate(sizes)]
    return np.concatenate(train), test


def figures(chances: Floats, labels: Ints) -> list[float]:
    """Return the accuracy, the mean confidence and the calibration error, then the log-loss."""
    shares = [
        np.mean(chances.argmax(axis=1) == labels),
        chances.max(axis=1).mean(),
        calibration_error(chances, labels),
    ]
    return [*(100 * float(share) for share in shares), log_loss(labels, chances)]


def line(data: str, training: str, draws: list[list[float]]) -> str:
    *percentages, loss = np.mean(draws, axis=0)
    cells = [data, training, *(f"{each:.1f}" for each in percentages), f"{loss:.2f}"]
    return f"| {' | '.join(cells)} |"


def table_lines(name: str, table: Labelled) -> Iterator[str]:
    for training, design in DESIGNS.items():
        draws = []
        for seed in range(DRAWS):
            train, test = drawn(table.labels, design, seed)
            model = crdask.CRBoostClassifier().fit(table.samples[train], table.labels[train])
            draws.append(figures(model.predict_proba(table.samples[test]), table.labels[test]))
        yield line(name, training, draws)


def subjects_line() -> str:
    """Rows of one subject are alike, the labels are noise, and the test subjects are new."""
    subject, draws = np.repeat(np.arange(12), 25), []
    for random in map(np.random.RandomState, range(DRAWS)):
        rows = random.normal(size=(12, 20))[subject] + 0.5 * random.normal(size=(len(subject), 20))
        model = crdask.CRBoostClassifier().fit(rows, subject % 2, groups=subject)
        new = random.normal(size=(MAX_TEST, 20)) + 0.5 * random.normal(size=(MAX_TEST, 20))
        draws.append(figures(model.predict_proba(new), np.arange(MAX_TEST) % 2))
    return line("made, with no signal", "12 subjects of 25 rows", draws)


def photograph_lines() -> Iterator[str]:
    """Yield the table's row for the flowers, and then a sentence on their worst cases."""
    paths = sorted((data_folder() / "flowers").glob("*/*/*"))
    images = np.array([Image.open(path).convert("RGB").resize((64, 64)) for path in paths])
    labels = np.unique([path.parent.name for path in paths], return_inverse=True)[1]
    blanks = np.array([np.full_like(images[0], shade) for shade in (0, 255)])
    draws, surest_mistake, surest_blank = [], 0.0, 0.0
    for seed in range(PHOTOGRAPH_DRAWS):
        train, test = drawn(labels, DESIGNS["10"], seed)
        model = crdask.CRBoostClassifier().fit(images[train], labels[train])
        chances = model.predict_proba(images[test])
        draws.append(figures(chances, labels[test]))
        surest_mistake = max(surest_mistake, chances[chances.argmax(axis=1) != labels[test]].max())
        surest_blank = max(surest_blank, model.predict_proba(blanks).max())
    yield line("flowers", "10", draws)
    yield (
        f"\nOn the flowers, the highest confidence in any draw is {surest_mistake:.1%} for a "
        f"mistake, and {surest_blank:.1%} for a black or a white frame."
    )


def report() -> str:
    lines = [
        "| Data | Training samples | Accuracy | Confidence | Calibration error | Log-loss |",
        "|---|---|--:|--:|--:|--:|",
        *table_lines("digits", Labelled(*load_digits(return_X_y=True))),
    ]
    for name in TABLES:
        lines += table_lines(name, read_table(data_folder() / f"uci/{name}.csv.gz"))
    return "\n".join([*lines, subjects_line(), *photograph_lines()])
