"""Leaving out the samples whose label, by --unlabelled, says that their class is not known."""

import numpy as np

from crdask.arrays import Bools, Texts
from crdask.errors import InputError
from crdask.readers.labels import bare, is_missing, picked
from crdask.readers.names import counted, listing
from crdask.readers.options import ReadOptions
from crdask.readers.rows import subset
from crdask.readers.samples import FileSamples


def are_unlabelled(labels: Texts, options: ReadOptions) -> Bools:
    """Return which labels --unlabelled names, however they are typed. `NA` also names a blank."""
    marks = {bare(mark) for mark in options.unlabelled}
    if any(map(is_missing, options.unlabelled)):
        marks |= {"", "na"}
    distinct, codes = np.unique(labels, return_inverse=True)
    is_mark = np.array([bare(label) in marks for label in distinct.tolist()])
    if options.label_pattern and not is_mark.all():
        names = picked(distinct[~is_mark], options.label_pattern, "--label-pattern", "the labels")
        is_mark[~is_mark] = [bare(name) in marks for name in names.tolist()]
    return np.asarray(is_mark[codes])


def skipping_note(source: str, is_unlabelled: Bools, options: ReadOptions) -> str:
    """Return the note that says how many samples are left out, unless none would be left."""
    marks = listing(map(repr, options.unlabelled))
    if is_unlabelled.all():
        raise InputError(
            f"{source}: every sample is labelled {marks}, which --unlabelled leaves out; "
            "give labelled samples here, and label these with `predict`"
        )
    return f"{source}: left out {counted(int(is_unlabelled.sum()), 'sample')} labelled {marks}."


def without_unlabelled(samples: FileSamples, options: ReadOptions) -> FileSamples:
    """Return the samples that have a class. A scene's map has been read by its own rules."""
    labels = samples.ids if samples.labels is None else samples.labels
    if not options.unlabelled or labels is None or samples.cube is not None:
        return samples
    if not (is_unlabelled := are_unlabelled(labels, options)).any():
        return samples
    note = skipping_note(samples.source, is_unlabelled, options)
    return subset(samples, np.flatnonzero(~is_unlabelled), options.size_limit).noting(note)
