"""Checks that refuse a job whose groups leave no honest test, and notes on what was grouped."""

import re
import shlex
from collections.abc import Iterator

import numpy as np

from crdask.arrays import Ints, distinct
from crdask.data.codes import firsts
from crdask.data.kinds import kind_of
from crdask.errors import InputError
from crdask.phrases import counted
from crdask.pipeline.sweep.ingest import IngestedData
from crdask.splitting.recipe import SplitRecipe
from crdask.splitting.sample_index import ROLES, Role
from crdask.splitting.splits import Split

MAX_LINKS_SHOWN = 3


def check_test_is_new(ingested: IngestedData, split: Split) -> None:
    """Refuse the `ingested` test file if most of it is in groups that the `split` learns from."""
    if "test" not in ingested.parts:
        return
    groups = ingested.sample_index.groups
    test = split.rows("test")
    learned = np.r_[split.rows("train"), split.rows("validation")]
    seen = test[np.isin(groups[test], groups[learned])]
    if 2 * len(seen) <= len(test):
        return
    row = int(seen[0])
    others = learned[groups[learned] == groups[row]]
    copies = others[ingested.groups.copies[others] == ingested.groups.copies[row]]
    other = int(copies[0] if len(copies) else others[0])
    other_role, _ = _file_and_row(ingested, other)
    raise InputError(
        f"{ingested.parts['test'].source}: {len(seen):,} of the {len(test):,} test samples are not "
        f"new to the model. For example, {_name(ingested, row)} {_relation(ingested, row, other)} "
        f"{_name(ingested, other)} of {ingested.parts[other_role].source}. Test on other samples, "
        "or put all the samples in the training data, so that they are split by group. To test on "
        "these all the same, use --group none"
    )


def check_chains(ingested: IngestedData) -> None:
    """Refuse `ingested` data in which copies join all the subjects of a class into one group.

    Such a class cannot be on both sides of a split, and so cannot be tested.
    """
    sample_index = ingested.sample_index
    subjects = ingested.parts["train"].subjects
    if subjects is None:
        return
    labels = sample_index.labels[: len(subjects)]
    groups = sample_index.groups[: len(subjects)]
    test_groups = sample_index.groups[sample_index.rows_of("test")]
    first_of_class = firsts(labels)
    with_several_subjects = labels[subjects != subjects[first_of_class]]
    with_several_groups = labels[groups != groups[first_of_class]]
    for label in np.setdiff1d(with_several_subjects, with_several_groups):
        in_class = labels == label
        group = groups[in_class][0]
        if "test" in ingested.parts and group not in test_groups:
            continue
        links = _links(ingested, np.flatnonzero(groups == group))
        if not links:  # the chain runs through another file, and so does not stop a split
            continue
        n_subjects = len(np.unique(subjects[in_class]))
        raise InputError(
            f"{ingested.parts['train'].source}: class {sample_index.names[label]!r} cannot be "
            f"tested, because copies join all its {n_subjects:,} subjects into one group:\n"
            f"{_chain(ingested, links)}\n{_leaving_out(ingested, np.concatenate(links))} "
            "Or use --group none, which lets a subject's samples fall on both sides of a split"
        )


def group_notes(ingested: IngestedData, recipe: SplitRecipe, split: Split) -> Iterator[str]:
    """Yield the sentences that tell the user about the groups, and about their part in a split.

    Parameters
    ----------
    ingested
        The data set.
    recipe
        The rule by which the splits are drawn.
    split
        One of those splits.
    """
    sample_index = ingested.sample_index
    groups = ingested.groups
    train = split.rows("train")
    if groups.n_near_sets:
        yield (
            f"Near copies: {groups.n_near_samples:,} samples form "
            f"{counted(groups.n_near_sets, 'group')}. A group is never split between training and "
            "testing, unless you give --group none."
        )
    if isinstance(recipe.train, int) and sample_index.has_copies("train"):
        yield "Some samples are repeated. --train-per-class counts and takes one row of each."
    for role in ROLES[1:]:
        if role not in ingested.parts:
            continue
        rows = split.rows(role)
        if shared := int(np.isin(sample_index.groups[rows], sample_index.groups[train]).sum()):
            verb = "is" if shared == 1 else "are"
            yield (
                f"{counted(shared, f'{role} sample')} {verb} not new to the model, since the "
                "training data has the same subject or a copy."
            )
        elif repeats := ingested.repeats(rows, train):
            verb = "occurs" if repeats == 1 else "occur"
            yield f"{counted(repeats, f'{role} sample')} also {verb} in the training set."


def _links(ingested: IngestedData, rows: Ints) -> list[Ints]:
    """Return the sets of copies among the training `rows` that span subjects, the largest first."""
    subjects = ingested.parts["train"].subjects
    copies = ingested.groups.copies[rows]
    assert subjects is not None
    spanning = distinct(copies[subjects[rows] != subjects[rows[firsts(copies)]]])
    order = np.argsort(copies, kind="stable")
    starts = np.searchsorted(copies[order], spanning, "left")
    stops = np.searchsorted(copies[order], spanning, "right")
    links = [rows[order[start:stop]] for start, stop in zip(starts, stops, strict=True)]
    return sorted(links, key=len, reverse=True)


def _chain(ingested: IngestedData, links: list[Ints]) -> str:
    """Return a line for each of the first few `links`, which names two copies that make it."""
    subjects = ingested.parts["train"].subjects
    assert subjects is not None
    lines = []
    for rows in links[:MAX_LINKS_SHOWN]:
        first = int(rows[0])
        second = int(rows[subjects[rows] != subjects[first]][0])
        more = ""
        if len(rows) > 2:
            more = f", as {'is' if len(rows) == 3 else 'are'} {len(rows) - 2:,} more"
        lines.append(
            f"  {_name(ingested, second)} (subject {str(subjects[second])!r}) "
            f"{_relation(ingested, second, first)} {_name(ingested, first)} "
            f"(subject {str(subjects[first])!r}){more}"
        )
    if len(links) > MAX_LINKS_SHOWN:
        lines.append(f"  and {counted(len(links) - MAX_LINKS_SHOWN, 'more link')}")
    return "\n".join(lines)


def _leaving_out(ingested: IngestedData, rows: Ints) -> str:
    """Say how to leave out the training `rows`: by a pattern, if their files' names end alike."""
    train = ingested.parts["train"]
    # The last word of an image's file name, with its extension, as in "case (7)_mask.png".
    if train.ids is not None and (match := re.search(r"[^\W\d_]+\.[A-Za-z]+$", train.ids[rows[0]])):
        matched = np.char.endswith(train.ids, match[0])
        spares_classes = ingested.sample_index.class_sizes(np.flatnonzero(~matched)).all()
        if kind_of(train.schema).is_one_file_each and matched[rows].all() and spares_classes:
            return f"Leave such files out with --exclude {shlex.quote('*' + match[0])}."
    return "Remove those samples from the data."


def _file_and_row(ingested: IngestedData, row: int) -> tuple[Role, int]:
    """Return the role of the file that holds the run's sample `row`, and its row in that file."""
    for role in ROLES:
        if row < ingested.sample_index.counts[role]:
            break
        row -= ingested.sample_index.counts[role]
    return role, row


def _name(ingested: IngestedData, row: int) -> str:
    """Return what a message calls the sample `row`: its ID, or else its number in its file."""
    role, number = _file_and_row(ingested, row)
    ids = ingested.parts[role].ids
    return f"sample {number + 1:,}" if ids is None else repr(str(ids[number]))


def _relation(ingested: IngestedData, row: int, other: int) -> str:
    """Return the words that say why the samples `row` and `other` are in one group."""
    if ingested.hashes[row] == ingested.hashes[other]:
        return "is identical to"
    if ingested.groups.copies[row] == ingested.groups.copies[other]:
        return "is a near copy of"
    return "is of the same subject or group as"
