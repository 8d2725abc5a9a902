"""Finding the subjects that no flag names: patients, plots or trees with several samples each.

The values of a column, or the prefixes of an ID, name subjects if they repeat, if samples of one
value nearly always share a label, and if those samples are much more alike than a class's. What is
clearly an ID is grouped by. Any other column stops the job, since only the user knows what it is.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from crdask.arrays import Array, Ints, Texts
from crdask.errors import InputError
from crdask.files.shell import quoted
from crdask.phrases import listing
from crdask.readers.labels import determines, extract, folders_and_names
from crdask.readers.samples import Annotation, FileSamples
from crdask.readers.subjects.likeness import (
    ALIKE,
    FeatureReader,
    KeyedSamples,
    trials_across_classes,
    trials_within_classes,
)

# An ID's start up to its last separator, its first, or the end of its first number.
_PREFIXES = ("^(.+)_", "^(.+)-", "^([^_]+)_", "^([^-]+)-", r"^(.+)\.\d+$", r"^(\D*\d+)[^\d.]")
# The same where an original, leaf3.png, lies beside its variants, such as leaf3_flipped.png.
_STEMS = ("^([^_.]+)", "^([^-.]+)", r"^(\D*\d+)")
IN_CLASS = " in class "  # joins an ID that starts again in each class to its label
NEARLY_ALWAYS = 0.6  # the `label_agreement` of two classes if a tenth of the labels are changed
ENOUGH_SAMPLES = 10_000
MAX_STRAY_SHARE = 0.1  # of the samples, whose names may follow no pattern
FEWEST_UNNAMED = 8  # a column with fewer values is a category, unless it is called an ID


@dataclass(frozen=True, eq=False)
class SubjectKey:
    """Values that may name subjects.

    Attributes
    ----------
    flag
        The flag that would take the subjects from these values. It identifies the key in any part.
    column
        Each sample's value.
    """

    flag: str
    column: Annotation

    @cached_property
    def codes(self) -> Ints:
        """Each sample's value as a number from 0, as `subject_codes` gives it."""
        return subject_codes(self.column.values)

    @property
    def n_values(self) -> int:
        """The number of subjects that the key would give."""
        return int(self.codes.max()) + 1

    @cached_property
    def is_id(self) -> bool:
        """Whether it is clearly an ID, by its name or by values such as P07."""
        if self.column.is_id:
            return True
        values = self.column.values
        if values.dtype.kind != "U":
            return False
        filled = values[values != ""][:100]
        return len(filled) > 0 and all(
            re.search(r"\d", value) and re.search(r"[^\d.,+-]", value) for value in filled
        )


@dataclass(frozen=True)
class SubjectRule:
    """The key that names the subjects, and whether its values start again in each class."""

    key: SubjectKey
    restarts: bool = False

    def codes(self, classes: Ints) -> Ints:
        """Return each training sample's subject as a number from 0, given their `classes`."""
        codes = self.key.codes
        return subject_codes(codes * (classes.max() + 1) + classes) if self.restarts else codes

    def apply(self, samples: FileSamples) -> Texts | None:
        """Return the subjects of any part's `samples`, or None if that part does not show them.

        A sample that has no subject gets "".
        """
        key = next(possible_keys(samples, self.key.flag), None)
        if key is None or (key.column.values == "").all():
            return None
        values = key.column.values
        return qualified_by_class(values, samples.labels) if self.restarts else values


def qualified_by_class(values: Texts, labels: Texts | None) -> Texts:
    """Join `values` to `labels`, to tell the subject 7 of one class from that of another."""
    assert labels is not None
    return np.where(values == "", "", np.char.add(np.char.add(values, IN_CLASS), labels))


def _are_empty(values: Array) -> Array:
    return np.asarray(values == "" if values.dtype.kind == "U" else np.isnan(values))


def subject_codes(values: Array) -> Ints:
    """Return codes from 0 for `values`, in their order. Each empty one gets a code of its own."""
    is_empty = _are_empty(values)
    distinct, filled_codes = np.unique(values[~is_empty], return_inverse=True)
    codes = np.empty(len(values), int)
    codes[~is_empty] = filled_codes
    codes[is_empty] = len(distinct) + np.arange(is_empty.sum())
    return codes


def possible_keys(samples: FileSamples, wanted: str | None = None) -> Iterator[SubjectKey]:
    """Yield the columns, variables and parts of IDs that may name the subjects of `samples`.

    If `wanted` is a key's flag, only that key is yielded, even if few samples have a value in it.
    """
    annotations = [column for column in samples.annotations if not column.is_settled]
    columns = [(f"--group {quoted(column.name)}", column) for column in annotations]
    if samples.subjects is not None:
        columns.append(("--group VARIABLE", Annotation("", samples.subjects, is_id=True)))
    ids = None if samples.schema.scene else samples.ids
    if ids is not None:
        by_folder = "--group folder"
        if samples.schema.columns:
            by_folder = f"--group-pattern {quoted('^(.+)/')}"
        columns.append((f"--group-pattern {quoted('.+')}", Annotation("", ids, is_id=True)))
        columns.append((by_folder, Annotation("", folders_and_names(ids)[0], is_id=True)))
    for flag, column in columns:
        if flag == wanted or (not wanted and _are_empty(column.values).mean() < 0.5):
            yield SubjectKey(flag, column)
    if ids is not None:
        yield from _prefixes(ids, "", wanted)
    for column in annotations:
        is_other_id = column.is_id and (ids is None or not np.array_equal(column.values, ids))
        if is_other_id and not column.features:
            yield from _prefixes(column.values, f"--group {quoted(column.name)} ", wanted)


def _prefixes(ids: Texts, group_flag: str, wanted: str | None) -> Iterator[SubjectKey]:
    """Yield a key for each usual pattern that picks a prefix out of nearly all the IDs."""
    names = folders_and_names(ids)[1]
    sampled = np.random.default_rng(0).permutation(names)[:1000]
    stems = None if wanted else set(np.char.partition(names, ".")[:, 0].tolist())
    for pattern in (*_PREFIXES, *_STEMS):
        flag = f"{group_flag}--group-pattern {quoted(pattern)}"
        if flag == wanted or (stems and _suits(pattern, sampled, stems)):
            yield SubjectKey(flag, Annotation("", extract(names, pattern), is_id=True))


def _suits(pattern: str, names: Texts, stems: set[str]) -> bool:
    """Return whether nearly all names have the prefix and, if it is a stem, an original too."""
    prefixes = extract(names, pattern)
    if (prefixes == "").mean() > 0.1:
        return False
    if pattern not in _STEMS:
        return True
    variants = prefixes[prefixes != np.char.partition(names, ".")[:, 0]].tolist()
    return 2 * sum(prefix in stems for prefix in variants) > len(variants)


def label_agreement(values: Ints, classes: Ints) -> float:
    """Return how often samples with the same one of `values` have the same one of `classes`.

    Both are codes from 0. The result is 1 if they always do, and 0 if chance could do as well.
    """
    sizes = np.bincount(values)
    n_pairs = len(values) - np.count_nonzero(sizes)
    if not n_pairs:
        return 0
    n_classes = classes.max() + 1
    cells, counts = np.unique(values * n_classes + classes, return_counts=True)
    others = np.maximum(sizes[cells // n_classes] - 1, 1)
    agreement = (counts * (counts - 1) / others).sum() / sizes[sizes > 1].sum()
    chance = np.sum((np.bincount(classes[sizes[values] > 1]) / sizes[sizes > 1].sum()) ** 2)
    if agreement - chance <= 2.5 * np.sqrt(chance * (1 - chance) / n_pairs) + 1e-9:
        return 0
    return float((agreement - chance) / (1 - chance))


def find_subjects(samples: FileSamples) -> tuple[SubjectRule | None, list[str]]:
    """Look for subjects among the training `samples`.

    Returns
    -------
    rule
        How to find the subjects of any part, or None if no ID shows any.
    notes
        What to tell the user.

    Raises
    ------
    InputError
        If a column that is not clearly an ID names subjects, or a class has only one subject.
    """
    assert samples.labels is not None
    keys = list(possible_keys(samples))
    ids = [key for key in keys if key.is_id and 1 < key.n_values < len(samples.labels)]
    others = [key for key in keys if not key.is_id]
    if not (ids or others):
        return None, []
    class_names, classes = np.unique(samples.labels, return_inverse=True)
    rows = np.arange(len(classes))
    all_samples = KeyedSamples(FeatureReader(samples.values), rows, classes, classes)
    rules = {key: _judge(key, replace(all_samples, values=key.codes)) for key in ids}
    subjects_by_rule = {rule: rule.codes(classes) for rule in rules.values() if rule}

    def coarseness(rule: SubjectRule) -> float:
        """Rank the fewest subjects first, but not at the price of merging a few unlike ones."""
        is_exact = determines(rule.key.codes, classes)
        return float(subjects_by_rule[rule].max() + 1) * (1 if is_exact else 1.25)

    for rule in sorted(subjects_by_rule, key=coarseness):
        subjects = subjects_by_rule[rule]
        if "--group-pattern" in rule.key.flag and _are_classes_with_strays(subjects, classes):
            continue
        n_subjects = subjects.max() + 1
        finding = _describe(samples, rule.key, n_subjects)
        per_class = np.bincount(_commonest_classes(subjects, classes), minlength=len(class_names))
        # A label that only a few stray samples have is no subject's own.
        per_class = np.where(per_class > 0, per_class, len(subjects))
        if per_class.min() > 1:
            # What is constant within a subject, such as its age, names no further subjects.
            one_per_subject = all_samples.where(np.unique(subjects, return_index=True)[1])
            _refuse_doubtful_keys(samples, others, one_per_subject)
            note = (
                f"{finding}. A subject is never split between training and testing, unless you "
                "give --group none."
            )
            return rule, [note]
        if n_subjects >= 2 * len(class_names) and not rule.restarts:
            raise InputError(
                f"{finding}, but the class {str(class_names[per_class.argmin()])!r} has only one, "
                "so it cannot be tested on a new subject. To test the other classes on new "
                f"subjects, use {rule.key.flag}. To let a subject be in both training and "
                "testing, use --group none"
            )

    _refuse_doubtful_keys(samples, others, all_samples)
    # An ID that crosses the classes does not give the label away, so it only earns a note.
    crossed = [key for key in ids if key.column.is_id and not rules[key]]
    for key in sorted(crossed, key=lambda key: key.n_values):
        if key.n_values <= len(classes) / 2:
            finding = _describe(samples, key, key.n_values)
            return None, [f"{finding}. To test only on new subjects, give {key.flag}."]
    return None, []


def _describe(samples: FileSamples, key: SubjectKey, n_subjects: int) -> str:
    """Return the start of a message about the subjects that a key suggests."""
    values = key.column.values
    what = f"{key.column.name!r} suggests" if key.column.name else "its IDs suggest"
    example = min(values[values != ""].tolist())
    return f"{samples.source}: {what} {n_subjects:,} subjects, such as {example}"


def _are_classes_with_strays(subjects: Ints, classes: Ints) -> bool:
    """Return whether the subjects are just the classes, apart from a few oddly named samples."""
    sizes = np.bincount(subjects)
    n_strays = np.count_nonzero(sizes == 1)
    is_one_each = len(sizes) - n_strays == classes.max() + 1
    return bool(is_one_each and 0 < n_strays <= MAX_STRAY_SHARE * len(subjects))


def _commonest_classes(subjects: Ints, classes: Ints) -> Ints:
    """Return each subject's commonest class."""
    n_classes = classes.max() + 1
    cells, counts = np.unique(subjects * n_classes + classes, return_counts=True)
    cells = cells[np.argsort(-counts, kind="stable")]
    first = np.unique(cells // n_classes, return_index=True)[1]
    return np.asarray(cells[first] % n_classes)


def _judge(key: SubjectKey, keyed: KeyedSamples) -> SubjectRule | None:
    """Return the rule by which a key names subjects, or None if it names none.

    An ID that goes with the label is believed without any test of likeness.
    """
    column = key.column
    if key.is_id and not column.features and determines(keyed.values, keyed.classes):
        return SubjectRule(key)
    if not (column.is_id or _has_many_small_groups(keyed)):
        return None
    agreement = label_agreement(keyed.values, keyed.classes)
    if agreement >= NEARLY_ALWAYS:
        is_believed = column.is_id and not column.features
        if is_believed or trials_within_classes(keyed, column.features).show_likeness():
            return SubjectRule(key)
        return None
    if not (column.is_id or _counts_from_the_start_in_each_class(keyed)):
        return None
    within = trials_within_classes(keyed, column.features)
    if not within.show_likeness(ALIKE if column.is_id else 0.8):
        return None
    if not trials_across_classes(keyed, column.features).show_same_subjects(within):
        return SubjectRule(key, restarts=True)
    # Subjects whose labels often change still give them away, if less surely.
    return SubjectRule(key) if column.is_id and agreement > 0.2 else None


def _has_many_small_groups(keyed: KeyedSamples) -> bool:
    """Return whether the values divide the samples as subjects do, and not as a category does."""
    cells = keyed.values * (keyed.classes.max() + 1) + keyed.classes
    sizes = np.unique(cells, return_counts=True)[1]
    is_even = np.bincount(keyed.values).max() <= len(keyed.values) / 3
    often_recurs = sizes[sizes > 1].sum() >= sizes.sum() / 3
    return bool(len(sizes) >= FEWEST_UNNAMED and is_even and often_recurs)


def _counts_from_the_start_in_each_class(keyed: KeyedSamples) -> bool:
    """Return whether the class with the most values has nearly all of the other classes' too."""
    n_classes = keyed.classes.max() + 1
    values, classes = np.divmod(np.unique(keyed.values * n_classes + keyed.classes), n_classes)
    is_fullest = classes == np.bincount(classes).argmax()
    is_shared = np.isin(values[~is_fullest], values[is_fullest])
    return bool(is_fullest.sum() >= 4 and is_shared.sum() >= 0.9 * len(is_shared) > 0)


def _refuse_doubtful_keys(
    samples: FileSamples, others: list[SubjectKey], all_samples: KeyedSamples
) -> None:
    """Stop at a column that is not clearly an ID, and yet names subjects among the samples."""
    doubted = [key for key in others if _judge(key, _subsample(key, all_samples))]
    # Where most of the features repeat together, the rows are near copies, and none is an ID.
    n_features = sum(bool(key.column.features) for key in doubted)
    if n_features > max(len(samples.schema.inputs) / 2, 5) or n_features > 15:
        doubted = [key for key in doubted if not key.column.features]
    if not doubted:
        return
    key = max(doubted, key=lambda other: other.n_values)
    name = quoted(key.column.name)
    rivals = listing(repr(other.column.name) for other in doubted if other is not key)
    as_with = f" (as with {rivals})" if rivals else ""
    keeping = "accept it as it is" if key.column.source else "make it a feature"
    raise InputError(
        f"{key.column.source or samples.source}: {key.column.name!r} seems to name subjects, "
        "since samples with one value of it share a label and are much more alike than the rest "
        f"of their class{as_with}. If so, give {key.flag}. "
        f"If not, give --keep {name} to {keeping}, or --ignore {name} to leave it out"
    )


def _subsample(key: SubjectKey, all_samples: KeyedSamples) -> KeyedSamples:
    """Return enough samples to judge a column by, without parting those of a rare value."""
    values = key.column.values[all_samples.rows]
    if len(values) > ENOUGH_SAMPLES:
        chosen = np.random.default_rng(0).integers(len(values), size=ENOUGH_SAMPLES)
        ordered = np.sort(values[chosen])
        if len(np.unique(ordered)) > ENOUGH_SAMPLES / 10:
            chosen = np.flatnonzero(values <= ordered[ENOUGH_SAMPLES**2 // len(values)])
        chosen = np.unique(chosen)
        all_samples = all_samples.where(chosen)
        values = values[chosen]
    return replace(all_samples, values=subject_codes(values))
