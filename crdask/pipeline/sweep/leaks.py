"""Refusing a job whose groups leave no honest test, and saying what was grouped."""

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
    """Refuse a test file of which less than half is in groups that the model does not see."""
    if "test" not in ingested.parts:
        return
    units, test = ingested.sample_index.groups, split.rows("test")
    learned = np.r_[split.rows("train"), split.rows("validation")]
    seen = test[np.isin(units[test], units[learned])]
    if 2 * len(seen) <= len(test):
        return
    row = int(seen[0])
    others = learned[units[learned] == units[row]]
    copies = others[ingested.groups.copies[others] == ingested.groups.copies[row]]
    other = int(copies[0] if len(copies) else others[0])
    raise InputError(
        f"{ingested.parts['test'].source}: {len(seen):,} of the {len(test):,} test samples are not "
        f"new to the model. For example, {_name(ingested, row)} {_relation(ingested, row, other)} "
        f"{_name(ingested, other)} of {ingested.parts[_place(ingested, other)[0]].source}. Test "
        "on other "
        "samples, or put all the samples in the training data, so that they are split by group. "
        "To test on these all the same, use --group none"
    )


def check_chains(ingested: IngestedData) -> None:
    """Refuse a class that cannot be tested because copies join all its subjects into one group."""
    sample_index, subjects = ingested.sample_index, ingested.parts["train"].subjects
    if subjects is None:
        return
    labels, units = (each[: len(subjects)] for each in (sample_index.labels, sample_index.groups))
    leaders = firsts(labels)
    several_subjects = labels[subjects != subjects[leaders]]
    for label in np.setdiff1d(several_subjects, labels[units != units[leaders]]):
        own = labels == label
        unit = units[own][0]
        if (
            "test" in ingested.parts
            and unit not in sample_index.groups[sample_index.rows_of("test")]
        ):
            continue
        links = _links(ingested, np.flatnonzero(units == unit))
        if not links:  # the chain runs through another file, and so does not stop a split
            continue
        raise InputError(
            f"{ingested.parts['train'].source}: class {sample_index.names[label]!r} cannot be "
            "tested, "
            f"because copies join all its {len(np.unique(subjects[own])):,} subjects into one "
            f"group:\n{_chain(ingested, links)}\n{_leaving_out(ingested, np.concatenate(links))} "
            "Or "
            "use --group none, which lets a subject's samples fall on both sides of a split"
        )


def group_notes(ingested: IngestedData, recipe: SplitRecipe, split: Split) -> Iterator[str]:
    """Yield what the user should know of the groups, and of their part in this split."""
    sample_index, groups, train = ingested.sample_index, ingested.groups, split.rows("train")
    if groups.n_near_sets:
        yield (
            f"Near copies: {groups.n_near_samples:,} samples form "
            f"{counted(groups.n_near_sets, 'group')}, unless you give --group none."
        )
    if isinstance(recipe.train, int) and sample_index.has_copies("train"):
        yield "--train-per-class counts distinct samples, and takes one row of each."
    for role in ROLES[1:]:
        if role not in ingested.parts:
            continue
        rows = split.rows(role)
        if shared := int(np.isin(sample_index.groups[rows], sample_index.groups[train]).sum()):
            verb = "is" if shared == 1 else "are"
            yield f"{counted(shared, f'{role} sample')} {verb} in a group that is also trained on."
        elif repeats := ingested.repeats(rows, train):
            verb = "occurs" if repeats == 1 else "occur"
            yield f"{counted(repeats, f'{role} sample')} also {verb} in the training set."


def _links(ingested: IngestedData, rows: Ints) -> list[Ints]:
    """The sets of copies among these training rows that span subjects, the largest first."""
    subjects, copies = ingested.parts["train"].subjects, ingested.groups.copies[rows]
    assert subjects is not None
    spanning = distinct(copies[subjects[rows] != subjects[rows[firsts(copies)]]])
    order = np.argsort(copies, kind="stable")
    edges = (np.searchsorted(copies[order], spanning, side) for side in ("left", "right"))
    found = [rows[order[start:stop]] for start, stop in zip(*edges, strict=True)]
    return sorted(found, key=len, reverse=True)


def _chain(ingested: IngestedData, links: list[Ints]) -> str:
    subjects, lines = ingested.parts["train"].subjects, []
    assert subjects is not None
    for rows in links[:MAX_LINKS_SHOWN]:
        first, second = int(rows[0]), int(rows[subjects[rows] != subjects[rows[0]]][0])
        more = f", as {'is' if len(rows) == 3 else 'are'} {len(rows) - 2:,} more"
        lines.append(
            f"  {_name(ingested, second)} (subject {str(subjects[second])!r}) "
            f"{_relation(ingested, second, first)} {_name(ingested, first)} "
            f"(subject {str(subjects[first])!r}){more if len(rows) > 2 else ''}"
        )
    if len(links) > MAX_LINKS_SHOWN:
        lines.append(f"  and {counted(len(links) - MAX_LINKS_SHOWN, 'more link')}")
    return "\n".join(lines)


def _leaving_out(ingested: IngestedData, rows: Ints) -> str:
    """Say how to leave out these training rows: by a pattern, if their files' names end alike."""
    train = ingested.parts["train"]
    # The last word of an image's file name, with its extension, as in "case (7)_mask.png".
    if train.ids is not None and (found := re.search(r"[^\W\d_]+\.[A-Za-z]+$", train.ids[rows[0]])):
        matched = np.char.endswith(train.ids, found[0])
        spares_classes = ingested.sample_index.class_sizes(np.flatnonzero(~matched)).all()
        if kind_of(train.schema).is_one_file_each and matched[rows].all() and spares_classes:
            return f"Leave such files out with --exclude {shlex.quote('*' + found[0])}."
    return "Remove those samples from the data."


def _place(ingested: IngestedData, row: int) -> tuple[Role, int]:
    """A sample's file, and its number in that file."""
    for role in ROLES:
        if row < ingested.sample_index.counts[role]:
            break
        row -= ingested.sample_index.counts[role]
    return role, row


def _name(ingested: IngestedData, row: int) -> str:
    role, number = _place(ingested, row)
    ids = ingested.parts[role].ids
    return f"sample {number + 1:,}" if ids is None else repr(str(ids[number]))


def _relation(ingested: IngestedData, row: int, other: int) -> str:
    if ingested.hashes[row] == ingested.hashes[other]:
        return "is identical to"
    if ingested.groups.copies[row] == ingested.groups.copies[other]:
        return "is a near copy of"
    return "is of the same subject or group as"
