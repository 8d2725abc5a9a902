"""Names as figures show them: short, distinct, and in letters that the font has."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from os.path import commonprefix

from crdask.outputs.fonts import WORD_GAP, drawable, shortened
from crdask.report.canvas import is_narrow

MAX_METHOD_LETTERS = 100  # figures wrap these labels, so only a freak of a name is cut
MAX_CLASS_LETTERS = 30
MAX_NARROW_CLASS_LETTERS = 12


def method_labels(names: Mapping[str, str]) -> dict[str, str]:
    """Return a label for each method, from its name in `names`. Both are keyed by spelling.

    The spelling stands in for a name that the font cannot draw. Labels that come out alike are
    numbered.
    """
    labels = {
        spelling: shortened(name if drawable(name) else spelling, MAX_METHOD_LETTERS)
        for spelling, name in names.items()
    }
    n_uses = Counter(labels.values())
    n_seen = Counter[str]()
    for spelling, label in labels.items():
        n_seen[label] += 1
        if n_uses[label] > 1:
            labels[spelling] = f"{label} #{n_seen[label]}"
    return labels


def class_labels(names: Sequence[str]) -> list[str]:
    """Return the `short_labels` of the classes' `names`, of a length that suits the figures."""
    return short_labels(names, MAX_NARROW_CLASS_LETTERS if is_narrow() else MAX_CLASS_LETTERS)


def short_labels(names: Sequence[str], max_letters: int) -> list[str]:
    """Return a label of at most `max_letters` for each of the `names` of classes or columns.

    A long name loses its end or, if others begin as it does, the words that they share. A name that
    the font cannot draw, or whose label would still be blank or ambiguous, is replaced by its
    number from 1, as in "#3".
    """
    labels = [shortened(name, max_letters) for name in names]
    namesakes = defaultdict(list)
    for index, label in enumerate(labels):
        namesakes[label].append(index)
    for indices in namesakes.values():
        if len(indices) > 1:
            endings = _endings([names[index] for index in indices], max_letters)
            for index, ending in zip(indices, endings, strict=True):
                labels[index] = ending
    n_uses = Counter(labels)
    return [
        label if drawable(name) and label.strip() and n_uses[label] == 1 else f"#{number}"
        for number, (name, label) in enumerate(zip(names, labels, strict=True), 1)
    ]


def _endings(names: Sequence[str], max_letters: int) -> list[str]:
    """Return `names` without as many of the first words that they share as make room."""
    shared = commonprefix(names)  # noqa: RUF071  (these are not paths)
    excess = max(map(len, names)) - (max_letters - 1)
    starts = [gap.end() for gap in WORD_GAP.finditer(shared)]
    start = next((start for start in starts if start >= excess), len(shared))
    return [shortened(f"…{name[start:]}", max_letters) for name in names]
