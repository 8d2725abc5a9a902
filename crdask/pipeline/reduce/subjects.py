"""The chosen model's answer for each tested subject, and the figures that count subjects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from crdask.arrays import Floats, Ints, Texts
from crdask.combine.design import Design, Outcomes, WeightedSamples
from crdask.combine.group_rule import GroupEvidence
from crdask.combine.uncertainty import Accuracy
from crdask.data.codes import codes_of, firsts
from crdask.outputs.csv_files import as_text
from crdask.outputs.summary import GroupFigures, json_number, rounded
from crdask.pipeline.reduce.results import Pick, SettingResult
from crdask.pipeline.reduce.writers.diagnosis import Diagnosis
from crdask.pipeline.reduce.writers.prediction_counts import PredictionCounts
from crdask.pipeline.reduce.writers.predictions import PredictedRows, PredictionBlock, SplitModel
from crdask.store.run.store import RunStore


@dataclass(frozen=True, eq=False)
class _TestedSubjects:
    """The subjects that one split tests, each known by its first sample in the run.

    Attributes
    ----------
    subjects, labels, sizes : (n_subjects,)
        The subjects, ascending, with the label and the number of test samples of each.
    """

    subjects: Ints
    labels: Ints
    sizes: Ints

    @classmethod
    def of(cls, subjects: Ints, labels: Ints) -> Self | None:
        """Return the distinct subjects of some samples, or None if one has several labels."""
        distinct, first, numbers, sizes = np.unique(
            subjects, return_index=True, return_inverse=True, return_counts=True
        )
        has_one_label_each = np.array_equal(labels[first][numbers], labels)
        return cls(distinct, labels[first], sizes) if has_one_label_each else None


@dataclass(eq=False)
class SubjectAnswers:
    """The evidence about each tested subject, which is gathered as `predictions.csv` is written.

    Attributes
    ----------
    names, subject_of : (n_samples,)
        For each of the run's samples, its subject's name, and that subject's first sample.
    tested, evidence, models
        By the number of a split: its subjects, their evidence, and the model that gave it.
    """

    store: RunStore
    names: Texts
    subject_of: Ints
    tested: dict[int, _TestedSubjects]
    evidence: dict[int, GroupEvidence] = field(default_factory=dict)
    models: dict[int, SplitModel] = field(default_factory=dict)

    @classmethod
    def for_picks(cls, store: RunStore, picks: Sequence[Pick]) -> Self | None:
        """Return empty answers for the subjects that `picks` test, in the run in `store`.

        The result is None unless each of those subjects has one label, and some have several
        samples. A sample with no subject is a subject of its own.
        """
        names = store.subjects()
        if names is None:
            return None
        subject_of = np.where(names == "", np.arange(len(names)), firsts(codes_of(names)[1]))
        labels = store.labels()
        tested = {}
        for pick in picks:
            rows = pick.split.stored.counted_rows
            subjects = _TestedSubjects.of(subject_of[rows], labels[rows])
            if subjects is None:
                return None
            tested[pick.split.resample] = subjects
        if all(subjects.sizes.max() == 1 for subjects in tested.values()):
            return None
        return cls(store, names, subject_of, tested)

    def add(self, block: PredictionBlock, predicted: PredictedRows) -> None:
        """Take in what was `predicted` for a `block` of samples that are new to the model."""
        resample = block.model.resample
        subjects = self.tested[resample].subjects
        if resample not in self.models:
            self.models[resample] = block.model
            self.evidence[resample] = GroupEvidence.empty(
                len(subjects), self.store.identity.n_classes
            )
        numbers = np.searchsorted(subjects, self.subject_of[block.samples])
        self.evidence[resample].add(numbers, predicted.probabilities)

    def by_split(self) -> Iterator[tuple[SplitModel, _TestedSubjects, Floats]]:
        """Yield each split's model and subjects, with each subject's probabilities."""
        for resample, model in self.models.items():
            probabilities = model.group_rule.probabilities(self.evidence[resample])
            yield model, self.tested[resample], probabilities.astype(np.float32)


@dataclass(frozen=True, eq=False)
class SubjectResults:
    """The accuracy and the diagnostics in which a subject counts once in each split.

    Attributes
    ----------
    answers
        With the evidence of every block.
    setting, positive
        As for `Diagnosis`.
    """

    answers: SubjectAnswers
    setting: SettingResult
    positive: int | None

    def summary(self) -> GroupFigures:
        """Return the figures that the summary's chosen headline holds as `by_group`."""
        tested = [each.subjects for each in self.answers.tested.values()]
        counts = self._diagnosis.counts
        recalls = counts.hits[counts.sizes > 0] / counts.sizes[counts.sizes > 0]
        figures = self._diagnosis.summary()
        return {
            "n": len(np.unique(np.concatenate(tested))),
            "n_predictions": int(counts.sizes.sum()),
            "correct": int(counts.hits.sum()),
            "accuracy": rounded(self._accuracy.mean),
            "interval": [json_number(end) for end in self._accuracy.interval()],
            "balanced_accuracy": rounded(recalls.mean()),
            "auc": figures["auc"],
            "diagnostics": figures["diagnostics"],
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the tables of subjects, by name."""
        tables = self._diagnosis.tables()
        counts = self._diagnosis.counts
        low, high = map(json_number, self._accuracy.interval())
        accuracy = {
            "class": "",
            "figure": "accuracy",
            "value": rounded(self._accuracy.mean),
            "low": low,
            "high": high,
            "count": counts.hits.sum(),
            "of": counts.sizes.sum(),
        }
        diagnostics = tables["diagnostics"]
        first_row = pd.DataFrame([accuracy]).astype(diagnostics.dtypes)
        return {
            "group_predictions": pd.concat(self._prediction_tables(), ignore_index=True),
            "group_diagnostics": pd.concat([first_row, diagnostics], ignore_index=True),
            "group_classes": tables["classes"],
        }

    @cached_property
    def _diagnosis(self) -> Diagnosis:
        """The diagnosis of the subjects, for each of which its first sample stands."""
        store = self.answers.store
        labels = np.concatenate([each.labels for each in self.answers.tested.values()])
        counts = PredictionCounts(store, np.bincount(labels, minlength=len(store.identity.names)))
        for model, tested, probabilities in self.answers.by_split():
            block = PredictionBlock(model, 0, tested.subjects, tested.labels, None)
            counts.add(block, PredictedRows(probabilities.argmax(axis=1), probabilities, b""))
        return Diagnosis(counts, self.setting, self.positive)

    @cached_property
    def _accuracy(self) -> Accuracy:
        """The share of all answers that are right. Subjects that copies join are one unit."""
        independence = self.setting.independence
        counts = self._diagnosis.counts
        mean = counts.hits.sum() / counts.sizes.sum()
        weight = len(self.answers.tested) / counts.sizes.sum()
        samples = []
        outcomes = []
        by_split = []
        for _, tested, probabilities in self.answers.by_split():
            is_right = probabilities.argmax(axis=1) == tested.labels
            weights = np.full(len(is_right), weight)
            samples.append(WeightedSamples(independence.units[tested.subjects], weights))
            outcomes.append(Outcomes.of(is_right[None].astype(float), samples[-1]))
            by_split.append([mean + weights @ (is_right - mean)])
        design = Design.of(lambda: samples, independence.trained(list(self.answers.models)))
        return design.accuracy(np.array(by_split), outcomes)

    def _prediction_tables(self) -> Iterator[pd.DataFrame]:
        identity = self.answers.store.identity
        classes = self._diagnosis.names
        columns = [f"p_{name}" for name in identity.names[: identity.n_classes]]
        for model, tested, probabilities in self.answers.by_split():
            answers = {
                "resample": model.resample,
                "group": list(map(as_text, self.answers.names[tested.subjects].tolist())),
                "n_samples": tested.sizes,
                "true": classes[tested.labels],
                "label": classes[probabilities.argmax(axis=1)],
                "confidence": probabilities.max(axis=1),
            }
            yield pd.DataFrame(answers).join(pd.DataFrame(probabilities, columns=columns))
