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
from crdask.readers.labels import determines, extract, folders_and_names
from crdask.readers.names import listing
from crdask.readers.samples import Annotation, FileSamples
from crdask.readers.subjects.likeness import (
    FeatureReader,
    Keyed,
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
FEWEST_UNNAMED = 8  # a column with fewer values is a category, unless it is called an ID


@dataclass(frozen=True, eq=False)
class Offer:
    """Values that may name subjects, and the flag that would group by them."""

    flag: str
    column: Annotation

    @cached_property
    def codes(self) -> Ints:
        return codes_of(self.column.values)

    @property
    def n_values(self) -> int:
        return int(self.codes.max()) + 1

    @cached_property
    def is_id(self) -> bool:
        """Whether it is clearly an ID, by its name or by values such as P07."""
        if self.column.is_id:
            return True
        values = self.column.values
        if values.dtype.kind != "U" or not len(filled := values[values != ""][:100]):
            return False
        return all(re.search(r"\d", each) and re.search(r"[^\d.,+-]", each) for each in filled)


@dataclass(frozen=True)
class Subjects:
    """The offer that names the subjects, and whether its values start again in each class."""

    offer: Offer
    restarts: bool = False

    def codes(self, classes: Ints) -> Ints:
        """Number the training samples' subjects from 0."""
        codes = self.offer.codes
        return codes_of(codes * (classes.max() + 1) + classes) if self.restarts else codes

    def of(self, samples: FileSamples) -> Texts | None:
        """Return the subjects of any part, with "" for a sample that has none, if it shows them."""
        offer = next(offers(samples, self.offer.flag), None)
        if offer is None or (offer.column.values == "").all():
            return None
        values = offer.column.values
        return in_classes(values, samples.labels) if self.restarts else values


def in_classes(values: Texts, labels: Texts | None) -> Texts:
    """Return names that tell the subject 7 of one class from the subject 7 of another."""
    assert labels is not None
    return np.where(values == "", "", np.char.add(np.char.add(values, IN_CLASS), labels))


def _are_empty(values: Array) -> Array:
    return np.asarray(values == "" if values.dtype.kind == "U" else np.isnan(values))


def codes_of(values: Array) -> Ints:
    """Number the values in their order. Each empty one gets a number of its own."""
    is_empty = _are_empty(values)
    distinct, known = np.unique(values[~is_empty], return_inverse=True)
    codes = np.empty(len(values), int)
    codes[~is_empty] = known
    codes[is_empty] = len(distinct) + np.arange(is_empty.sum())
    return codes


def offers(samples: FileSamples, wanted: str | None = None) -> Iterator[Offer]:
    """Yield the columns, variables and parts of IDs that may name subjects.

    wanted : the flag of the only one to yield, even if few of these samples have a value in it.
    """
    annotations = [each for each in samples.annotations if not each.is_settled]
    columns = [(f"--group {quoted(each.name)}", each) for each in annotations]
    if samples.subjects is not None:
        columns.append(("--group VARIABLE", Annotation("", samples.subjects, is_id=True)))
    ids = None if samples.schema.scene else samples.ids
    if ids is not None:
        by_folder = f"--group-pattern {quoted('^(.+)/')}"
        by_folder = by_folder if samples.schema.columns else "--group folder"
        columns.append((f"--group-pattern {quoted('.+')}", Annotation("", ids, is_id=True)))
        columns.append((by_folder, Annotation("", folders_and_names(ids)[0], is_id=True)))
    for flag, column in columns:
        if flag == wanted or (not wanted and _are_empty(column.values).mean() < 0.5):
            yield Offer(flag, column)
    if ids is not None:
        yield from _prefixes(ids, "", wanted)
    for column in annotations:
        is_other_id = column.is_id and (ids is None or not np.array_equal(column.values, ids))
        if is_other_id and not column.features:
            yield from _prefixes(column.values, f"--group {quoted(column.name)} ", wanted)


def _prefixes(ids: Texts, group_flag: str, wanted: str | None) -> Iterator[Offer]:
    names = folders_and_names(ids)[1]
    some = np.random.default_rng(0).permutation(names)[:1000]
    stems = None if wanted else set(np.char.partition(names, ".")[:, 0].tolist())
    for pattern in (*_PREFIXES, *_STEMS):
        flag = f"{group_flag}--group-pattern {quoted(pattern)}"
        if flag == wanted or (stems and _suits(pattern, some, stems)):
            yield Offer(flag, Annotation("", extract(names, pattern), is_id=True))


def _suits(pattern: str, names: Texts, stems: set[str]) -> bool:
    """Return whether nearly all names have the prefix and, if it is a stem, an original too."""
    found = extract(names, pattern)
    if (found == "").mean() > 0.1:
        return False
    variants = found[found != np.char.partition(names, ".")[:, 0]].tolist()
    return pattern not in _STEMS or 2 * sum(each in stems for each in variants) > len(variants)


def label_agreement(values: Ints, classes: Ints) -> float:
    """Return how often samples of one value share a label: 1 always, 0 within reach of chance."""
    sizes = np.bincount(values)
    if not (n_pairs := len(values) - np.count_nonzero(sizes)):
        return 0
    cells, counts = np.unique(
        values * (n_classes := classes.max() + 1) + classes, return_counts=True
    )
    others = np.maximum(sizes[cells // n_classes] - 1, 1)
    agreement = (counts * (counts - 1) / others).sum() / sizes[sizes > 1].sum()
    chance = np.sum((np.bincount(classes[sizes[values] > 1]) / sizes[sizes > 1].sum()) ** 2)
    if agreement - chance <= 2.5 * np.sqrt(chance * (1 - chance) / n_pairs) + 1e-9:
        return 0
    return float((agreement - chance) / (1 - chance))


def find_subjects(samples: FileSamples) -> tuple[Subjects | None, list[str]]:
    """Return the training part's subjects, if an ID shows them, and a note for the user.

    Raises
    ------
    InputError
        If a column that is not clearly an ID names subjects, or a class has only one subject.
    """
    assert samples.labels is not None
    ids: list[Offer] = []
    others: list[Offer] = []
    for offer in offers(samples):
        (ids if offer.is_id else others).append(offer)
    ids = [offer for offer in ids if 1 < offer.n_values < len(samples.labels)]
    if not (ids or others):
        return None, []
    names, classes = np.unique(samples.labels, return_inverse=True)
    everyone = Keyed(FeatureReader(samples.values), np.arange(len(classes)), classes, classes)
    judged = {offer: _judged(offer, replace(everyone, values=offer.codes)) for offer in ids}
    found = {each: each.codes(classes) for each in judged.values() if each}

    def coarseness(subjects: Subjects) -> float:
        """The fewest subjects are safest, but not at the price of merging a few unlike ones."""
        is_exact = determines(subjects.offer.codes, classes)
        return float(found[subjects].max() + 1) * (1 if is_exact else 1.25)

    for subjects in sorted(found, key=coarseness):
        groups = found[subjects]
        described = _described(samples, subjects.offer, count := groups.max() + 1)
        per_class = np.bincount(_commonest(groups, classes), minlength=len(names))
        # A label that only a few stray samples have is no subject's own.
        per_class = np.where(per_class > 0, per_class, len(groups))
        if per_class.min() > 1:
            # What is constant within a subject, such as its age, names no further subjects.
            _check_others(samples, others, everyone.where(np.unique(groups, return_index=True)[1]))
            note = f"{described}; the samples of each form a group, unless you give --group none."
            return subjects, [note]
        if count >= 2 * len(names) and not subjects.restarts:
            raise InputError(
                f"{described}, but {str(names[per_class.argmin()])!r} has only one; "
                f"use {subjects.offer.flag} or --group none"
            )

    _check_others(samples, others, everyone)
    crossed = [offer for offer in ids if offer.column.is_id and not judged[offer]]
    for offer in sorted(crossed, key=lambda each: each.n_values):
        if offer.n_values <= len(classes) / 2:
            described = _described(samples, offer, offer.n_values)
            return None, [f"{described}; to keep each on one side of the split, use {offer.flag}."]
    return None, []


def _described(samples: FileSamples, offer: Offer, count: int) -> str:
    values = offer.column.values
    what = f"{offer.column.name!r} suggests" if offer.column.name else "its IDs suggest"
    return (
        f"{samples.source}: {what} {count:,} subjects, such as {min(values[values != ''].tolist())}"
    )


def _commonest(groups: Ints, classes: Ints) -> Ints:
    """Return each group's commonest class."""
    n_classes = classes.max() + 1
    cells, counts = np.unique(groups * n_classes + classes, return_counts=True)
    cells = cells[np.argsort(-counts, kind="stable")]
    first = np.unique(cells // n_classes, return_index=True)[1]
    return np.asarray(cells[first] % n_classes)


def _judged(offer: Offer, keyed: Keyed) -> Subjects | None:
    """Apply the rule. An ID that goes with the label needs no likeness to be believed."""
    column = offer.column
    if offer.is_id and not column.features and determines(keyed.values, keyed.classes):
        return Subjects(offer)
    if not (column.is_id or _has_many_small_groups(keyed)):
        return None
    agreement = label_agreement(keyed.values, keyed.classes)
    if agreement >= NEARLY_ALWAYS:
        is_believed = column.is_id and not column.features
        if is_believed or trials_within_classes(keyed, column.features).show_likeness():
            return Subjects(offer)
        return None
    if not (column.is_id or _counts_from_the_start_in_each_class(keyed)):
        return None
    own = trials_within_classes(keyed, column.features)
    if not (own.show_likeness() if column.is_id else own.show_likeness(least=0.8)):
        return None
    if not trials_across_classes(keyed, column.features).show_same_subjects(own):
        return Subjects(offer, restarts=True)
    # Subjects whose labels often change still give them away, if less surely.
    return Subjects(offer) if column.is_id and agreement > 0.2 else None


def _has_many_small_groups(keyed: Keyed) -> bool:
    """Return whether the values divide the samples as subjects do, and not as a category does."""
    cells = np.unique(keyed.values * (keyed.classes.max() + 1) + keyed.classes, return_counts=True)[
        1
    ]
    is_even = np.bincount(keyed.values).max() <= len(keyed.values) / 3
    return bool(
        len(cells) >= FEWEST_UNNAMED and is_even and cells[cells > 1].sum() >= cells.sum() / 3
    )


def _counts_from_the_start_in_each_class(keyed: Keyed) -> bool:
    """Return whether the class with the most values has nearly all of the other classes' too."""
    n_classes = keyed.classes.max() + 1
    values, classes = np.divmod(np.unique(keyed.values * n_classes + keyed.classes), n_classes)
    is_fullest = classes == np.bincount(classes).argmax()
    is_shared = np.isin(values[~is_fullest], values[is_fullest])
    return bool(is_fullest.sum() >= 4 and is_shared.sum() >= 0.9 * len(is_shared) > 0)


def _check_others(samples: FileSamples, others: list[Offer], everyone: Keyed) -> None:
    """Stop at a column that is not clearly an ID, and yet names subjects among `everyone`."""
    doubted = [offer for offer in others if _judged(offer, _some_subjects(offer, everyone))]
    # Where most of the features repeat together, the rows are near copies, and none is an ID.
    n_features = sum(bool(offer.column.features) for offer in doubted)
    if n_features > max(len(samples.schema.inputs) / 2, 5) or n_features > 15:
        doubted = [offer for offer in doubted if not offer.column.features]
    if not doubted:
        return
    offer = max(doubted, key=lambda each: each.n_values)
    name = quoted(offer.column.name)
    rivals = listing(repr(each.column.name) for each in doubted if each is not offer)
    raise InputError(
        f"{offer.column.source or samples.source}: {offer.column.name!r} seems to name subjects, "
        "since samples with one value of it share a label and are much more alike than the rest "
        f"of their class{f' (as with {rivals})' if rivals else ''}. If so, give {offer.flag}. "
        f"If not, give --keep {name} to {_keeping(offer)}, or --ignore {name} to leave it out"
    )


def _some_subjects(offer: Offer, everyone: Keyed) -> Keyed:
    """Return enough samples to judge a column by, without parting those of a rare value."""
    values = offer.column.values[everyone.rows]
    if len(values) > ENOUGH_SAMPLES:
        chosen = np.random.default_rng(0).integers(len(values), size=ENOUGH_SAMPLES)
        ordered = np.sort(values[chosen])
        if len(np.unique(ordered)) > ENOUGH_SAMPLES / 10:
            chosen = np.flatnonzero(values <= ordered[ENOUGH_SAMPLES**2 // len(values)])
        chosen = np.unique(chosen)
        everyone, values = everyone.where(chosen), values[chosen]
    return replace(everyone, values=codes_of(values))


def _keeping(offer: Offer) -> str:
    return "accept it as it is" if offer.column.source else "make it a feature"
