"""Leaving out the samples whose label, by --unlabelled, says that their class is not known."""

from collections.abc import Sequence

import numpy as np

from crdask.arrays import Bools, Texts
from crdask.data.class_index import ClassIndex
from crdask.errors import InputError
from crdask.phrases import counted, listing
from crdask.readers.labels import is_missing, picked
from crdask.readers.options import ReadOptions
from crdask.readers.rows import subset
from crdask.readers.samples import FileSamples


def are_unlabelled(labels: Texts, options: ReadOptions) -> Bools:
    """Return which of `labels` the --unlabelled of `options` names, however they are typed.

    `NA` also names a blank. With --label-pattern, the part that the pattern picks counts too.
    """
    marks = list(options.unlabelled)
    if any(map(is_missing, marks)):
        marks += ["", "na"]
    distinct, codes = np.unique(labels, return_inverse=True)
    is_mark = _resemble(distinct, marks)
    if options.label_pattern and not is_mark.all():
        names = picked(distinct[~is_mark], options.label_pattern, "--label-pattern", "the labels")
        is_mark[~is_mark] = _resemble(names, marks)
    return np.asarray(is_mark[codes])


def are_unlabelled_beside(classes: ClassIndex, labels: Texts, marks: Sequence[str]) -> Bools:
    """Return which true labels of new samples --unlabelled names.

    Parameters
    ----------
    classes
        The model's classes. A mark names at most one of them, so `Oak` leaves `oak` alone if
        the model has both.
    labels
        The labels, as `ClassIndex.respell` gives them.
    marks
        The values of --unlabelled.
    """
    named_classes = classes.respell(np.array(marks, np.str_))
    is_class = np.isin(labels, classes.names)
    return np.where(is_class, np.isin(labels, named_classes), _resemble(labels, marks))


def _resemble(labels: Texts, marks: Sequence[str]) -> Bools:
    """Return which labels differ from some mark at most in how they are typed."""
    index = ClassIndex(marks)
    return np.array([bool(index.similar(label)) for label in labels.tolist()], dtype=bool)


def skipping_note(source: str, is_unlabelled: Bools, options: ReadOptions) -> str:
    """Return the note that says how many samples are left out, or stop if none would be left.

    Parameters
    ----------
    source
        The file, as messages name it.
    is_unlabelled
        Which of its samples are left out.
    options
        The flags, for the values of --unlabelled.
    """
    marks = listing(map(repr, options.unlabelled))
    if is_unlabelled.all():
        raise InputError(
            f"{source}: every sample is labelled {marks}, which --unlabelled leaves out. Give "
            "labelled samples, or label these with `crdask predict`"
        )
    return f"{source}: left out {counted(int(is_unlabelled.sum()), 'sample')} labelled {marks}."


def without_unlabelled(samples: FileSamples, options: ReadOptions) -> FileSamples:
    """Return the `samples` whose label the --unlabelled of `options` does not name.

    A scene is returned as it is, since its map has been read by rules of its own.
    """
    labels = samples.ids if samples.labels is None else samples.labels
    if not options.unlabelled or labels is None or samples.cube is not None:
        return samples
    is_unlabelled = are_unlabelled(labels, options)
    if not is_unlabelled.any():
        return samples
    note = skipping_note(samples.source, is_unlabelled, options)
    return subset(samples, np.flatnonzero(~is_unlabelled), options.size_limit).noting(note)
