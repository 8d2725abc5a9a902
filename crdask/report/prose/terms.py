"""The terms that a page explains, each below the part in which it first appears.

Which part that is depends on the run, so the sections use the terms freely and `Glossary` adds the
meanings afterwards. A meaning is in everyday words, and needs no other to be understood.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from crdask.config.aliases import COMBINER_NAMES
from crdask.methods.registry import METHODS
from crdask.report.document import (
    Block,
    Chart,
    Definitions,
    FoldedSection,
    Opening,
    ReportTable,
    Section,
)
from crdask.report.prose.literature import COMBINER_DESCRIPTIONS, METHOD_DESCRIPTIONS


@dataclass(frozen=True)
class Term:
    """A `word` with its `meaning`, and the regular expression `pattern` that finds it in a text."""

    word: str
    pattern: str
    meaning: str


def _plain(word: str, meaning: str, pattern: str = "") -> Term:
    """Return a term that is found in any case, and by default as `word` or its plural."""
    return Term(word, rf"(?i)(?<![\w-])(?:{pattern or word + 's?'})(?!\w)", meaning)


# These are looked for in sentences and headings alone. In a table's cell or in a figure, a word
# such as "condition" may be the name of a user's class or column.
PROSE_TERMS = (
    _plain(
        "Accuracy",
        "The share of test samples that get the right class. The model never learns from the "
        "samples that test it.",
        "(?<!balanced )accuracy",
    ),
    _plain(
        "Balanced accuracy",
        "The share of each class's test samples that get the right class, averaged over the "
        "classes. A small class counts as much as a large one.",
    ),
    _plain(
        "95% interval",
        "The range in which the true value very probably lies. Fewer test samples make it wider.",
    ),
    _plain(
        "Cross-validation",
        "The samples are divided into parts, called folds. Each fold in turn tests a model that "
        "learned from the other folds.",
    ),
    _plain("Split", "One division of the samples into those for training and those for testing."),
    _plain(
        "Validation",
        "A trial on labelled samples that are set aside for choosing among methods. It never "
        "uses the test samples.",
        "validat(?:ion|es?|ed)",
    ),
    _plain("Sweep", "One run of crdask sweep, which tries every combination of its options."),
    _plain("Setting", "One combination of the options that the run varied."),
    _plain(
        "Condition",
        "An option that makes the task easier or harder, such as the number of training samples "
        "or the amount of noise.",
    ),
    _plain("Feature", "One of the numbers that describe a sample, such as a column or a pixel."),
    _plain("View", "A way of describing each sample by numbers, such as by an image's edges."),
    _plain("Candidate", "A single classifier, which gives each sample a score for every class."),
    _plain(
        "Blend",
        "A weighted sum of several classifiers' scores. The rule that learns the weights is called "
        "a combiner.",
        "blends?|combiners?",
    ),
    _plain(
        "Baseline", "A classifier that is run only for comparison, and is no part of the model."
    ),
    _plain(
        "Points",
        "Percentage points. From 80% to 83% is a gain of three points.",
        r"(?:(?<=\d )|(?<=\()|(?<=in )|percentage )points?",
    ),
    _plain(
        "p",
        "How often luck alone would give so large a difference between two equally good methods "
        "on the same data. Below 0.05, the difference counts as clear, or significant.",
        r"p(?= [=<])|^p$|p-values?|paired tests?",
    ),
    _plain(
        "Holm's correction",
        "It makes each of several tests stricter, so that none is likely to pass by luck.",
        "Holm's",
    ),
    _plain(
        "Friedman's test",
        "It asks whether the methods' ranks differ by more than luck would explain. The larger χ² "
        "is, the more they differ.",
    ),
    _plain(
        "Wilcoxon's test",
        "It asks whether one of two methods leads by more than luck would explain.",
        "Wilcoxon's",
    ),
    _plain(
        "Standard deviation",
        "How far values typically lie from their mean. It is abbreviated to s.d.",
        r"standard deviations?|s\.d\.",
    ),
    _plain(
        "Kappa", "Agreement with the true classes beyond luck: 0 for guessing, 1 for no mistake."
    ),
    _plain(
        "Precision", "Of the samples that the model puts in a class, the share that belong there."
    ),
    _plain(
        "Recall",
        "Of the samples that belong to a class, the share that the model puts there. It is also "
        "called sensitivity.",
        "recall|sensitivity",
    ),
    _plain(
        "Specificity",
        "Of the samples that do not belong to a class, the share that the model keeps out of it.",
    ),
    _plain(
        "F1", "One score for a class, which is high only if few are missed and few wrongly added."
    ),
    _plain(
        "AUC",
        "The area under the ROC curve. It is how often a sample of a class gets a higher "
        "probability of that class than another sample does: 0.5 for guessing, and 1 at best.",
    ),
    _plain("Confidence", "The probability that the model gives to its own answer."),
    _plain(
        "Log loss",
        "A penalty that grows as the model gives the true class less probability. It notices "
        "changes that are too small to alter an answer.",
    ),
    _plain(
        "Residual",
        "What is left over when a sample is rebuilt from a class's training samples. The class "
        "with the least wins.",
    ),
    _plain(
        "Draw",
        "One trial: one division of the samples, with one random projection if the run has any.",
        r"(?:each|one|first|single|between|of|\d+) draws?",
    ),
)


def _method_terms() -> Iterator[Term]:
    """Yield a term for the name of each built-in method and combiner."""
    patterns = {"ls": "K?[OWG]LS", "lasso": "(?<!Robust )K?SRC", "tuned": "Best single|tuned"}
    names = {name: method.acronym for name, method in METHODS.items()} | COMBINER_NAMES
    for name, each in (METHOD_DESCRIPTIONS | COMBINER_DESCRIPTIONS).items():
        pattern = patterns.get(name, f"K?(?:A?W)?{names[name]}")
        word = "Best single, or tuned" if name == "tuned" else names[name]
        meaning = f"{each.phrase[0].upper()}{each.phrase[1:]}. {each.meaning}"
        yield Term(word, rf"\b(?:{pattern})\b", meaning)


_ACRONYMS = "(?:CRC|NSC|SRC|NRS|NRC|EN|OMP|ProCRC|[OWG]LS)"
# These are looked for everywhere, since they are parts of the names of settings and methods.
NAME_TERMS = (
    Term(
        "Measurements",
        r"\b(?:[Mm]easurements?|projections?|(?:PCA|LDA) components?)\b",
        "The few numbers to which a projection reduces each sample before it is classified. A "
        "random projection, such as a Gaussian one, mixes the sample's values at random.",
    ),
    Term("PCA", r"\bPCA\b", "A projection that keeps the directions in which samples vary most."),
    Term("LDA", r"\bLDA\b", "A projection that keeps the directions that separate the classes."),
    Term("dB", r"\ddB\b", "The ratio of signal to noise in decibels. Fewer means more noise."),
    Term(
        "Bits",
        r"\d bits\b|bits per",
        "Each value is rounded to the stated number of binary digits.",
    ),
    Term("Occluded", r"\boccluded\b", "One square hides the stated share of each test image."),
    Term(
        "Corrupted", r"(?:%|values) corrupted\b", "Noise replaces the stated share of the values."
    ),
    *_method_terms(),
    Term(
        "K before a name",
        rf"\bK(?:A?W)?{_ACRONYMS}\b",
        "The method uses a kernel, such as rbf, which lets it follow curved boundaries.",
    ),
    Term(
        "W or AW before a name",
        rf"\bK?A?W{_ACRONYMS}\b",
        "The method weights a sample's values, or the training samples. AW adapts those weights to "
        "each new sample.",
    ),
    Term(
        "Brackets after a name",
        rf"{_ACRONYMS} \((?!tuned\))",
        "The brackets give the options and the features of this variant of the method. For "
        "example, a larger eps gives a smoother fit.",
    ),
    Term(
        "Pooled",
        r"[( ]pooled[,)]",
        "One set of weights was learned from all the random projections together.",
    ),
)


class Glossary:
    """Adds the meanings of terms to a page's parts, which it must be given in the page's order."""

    def __init__(self, explained: Iterable[Term] = ()) -> None:
        self._explained = set(explained)

    def explain_opening(self, opening: Opening) -> Opening:
        """Return the top of a page, `opening`, with the meanings of its terms at its end."""
        paragraphs = [*opening.warnings, *(each.text for each in opening.answer), *opening.remarks]
        definitions = self._definitions([*paragraphs, *opening.advice])
        return replace(opening, remarks=[*opening.remarks, *definitions])

    def explain_section(self, section: Section) -> Section:
        """Return `section` with the meanings of its new terms, after each figure or table.

        A reader may never open a folded section, so what it explains is explained again later.
        """
        glossary = Glossary(self._explained) if isinstance(section, FoldedSection) else self
        blocks: list[Block] = []
        unexplained: list[Block] = [section.title]
        for block in section.blocks:
            blocks.append(block)
            unexplained.append(block)
            if isinstance(block, Chart | ReportTable):
                blocks += glossary._definitions(unexplained)
                unexplained = []
        return replace(section, blocks=[*blocks, *glossary._definitions(unexplained)])

    def _definitions(self, blocks: Sequence[Block]) -> list[Definitions]:
        """Return the meanings of the terms that are new in `blocks`, as one block or none."""
        prose = [text for block in blocks for text in _prose_of(block)]
        names = "\n".join([*prose, *(text for block in blocks for text in _names_of(block))])
        terms = [*self._new_in(PROSE_TERMS, prose), *self._new_in(NAME_TERMS, [names])]
        self._explained.update(terms)
        return [Definitions({term.word: term.meaning for term in terms})] if terms else []

    def _new_in(self, terms: Sequence[Term], texts: Sequence[str]) -> Iterator[Term]:
        for term in terms:
            if term not in self._explained and any(re.search(term.pattern, t) for t in texts):
                yield term


def _prose_of(block: Block) -> list[str]:
    """Return a block's sentences and headings."""
    if isinstance(block, ReportTable):
        return [block.caption, *block.columns]
    if isinstance(block, Chart):
        return [block.caption]
    return [block] if isinstance(block, str) else []


def _names_of(block: Block) -> Sequence[str]:
    """Return the texts of a block that may name a method or a setting."""
    if isinstance(block, ReportTable):
        return [cell for row in block.rows for cell in row[: block.n_text_columns]]
    return block.texts if isinstance(block, Chart) else ()
