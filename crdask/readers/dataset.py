"""A data set from its sources: each part read, matched to the training part and grouped."""

import os
import re
from dataclasses import replace
from fnmatch import fnmatch
from math import prod
from pathlib import Path
from typing import Any

from crdask.errors import InputError
from crdask.layout import Layout
from crdask.readers.groups import picked, with_groups
from crdask.readers.labels import as_classes
from crdask.readers.matching import as_images, matched
from crdask.readers.options import ReadOptions
from crdask.readers.request import Part, Parts, Request
from crdask.readers.samples import Dataset, Samples
from crdask.readers.sources import read_source

Source = str | os.PathLike[str] | tuple[Any, Any]


def read_dataset(
    train: Source | None,
    validation: Source | None,
    test: Source | None,
    options: ReadOptions,
    *,
    test_width: int | None = None,
) -> Dataset:
    """The labelled parts, each from a path, an s3:// URL or a pair (X, y).

    A training file's own validation and test parts stand in for those not given.
    `test_width` says that the test samples are measurements of that width, not features.
    """
    if train is None:
        raise InputError("there is no training data; give it with --train")
    if ungrouped := options.group == "none":
        options = options.model_copy(update={"group": None, "group_pattern": None})
    sources: dict[Part, Source | None] = {"validation": validation, "test": test}
    given = {part: source for part, source in sources.items() if source is not None}
    parts = read_source(train, Request(options, elsewhere=frozenset(given)))
    parts["train"] = _pick(parts, "train")
    _check_flags_apply(parts, set(given), options)
    measured = {"test": Layout(test_width, measured=True)} if test_width else {}
    for part, source in given.items():
        layout = measured.get(part, parts["train"].layout)
        parts[part] = _pick(read_source(source, Request(options, part, layout)), part)
    parts = _with_classes(parts, options)

    shape = tuple(map(int, options.image_shape.split("x"))) if options.image_shape else ()
    layouts = [samples.layout for part, samples in parts.items() if part not in measured]
    training = parts.pop("train")
    if training.layout.first_index is not None:
        first = min(each.first_index for each in layouts if each.first_index is not None)
        width = max(each.n_features + (each.first_index or first) - first for each in layouts)
        training = matched(training, Layout(max(width, prod(shape)), first_index=first))
    training = as_images(training, shape) if shape else training
    training = replace(training, groups=None) if ungrouped else with_groups(training, options)
    for part, samples in parts.items():
        samples = matched(samples, measured.get(part, training.layout))
        is_grouped = training.groups is not None
        samples = (
            with_groups(samples, options, training) if is_grouped else replace(samples, groups=None)
        )
        notes = tuple(note for note in samples.notes if note not in training.notes)
        parts[part] = replace(samples, notes=notes)
    return Dataset(_name(train), training, parts.get("validation"), parts.get("test"))


def read_unlabelled(source: Any, options: ReadOptions, layout: Layout) -> Samples:
    """Samples to label, from a path, a URL or an array, with the features that `layout` names."""
    parts = read_source(source, Request(options, "test", layout, labelled=False))
    return replace(matched(_pick(parts, "test"), layout), labels=None, groups=None)


def _pick(parts: Parts, part: Part) -> Samples:
    """The part wanted, from a source that may carry several."""
    if part not in parts:
        source = next(iter(parts.values())).source
        raise InputError(f"{source} has no {part} part, only {' and '.join(parts)}; give another")
    samples = parts[part]
    if part == "train" or len(parts) == 1:
        return samples
    return replace(samples, notes=(*samples.notes, f"{samples.source}: took its {part} part."))


def _with_classes(parts: Parts, options: ReadOptions) -> Parts:
    """Every part's labels in one spelling. A pattern picks them from the IDs if there are none."""
    labels, layout = [], parts["train"].layout
    for samples in parts.values():
        found = samples.ids if samples.labels is None else samples.labels
        labels.append(picked(found, options.label_pattern, "--label-pattern", samples.source))
    column = layout.label_column or options.label or "label"
    spellings = ("label", column, column.removeprefix("column "), options.label or column)
    kept = any(fnmatch(name.lower(), glob.lower()) for name in spellings for glob in options.keep)
    classes = as_classes(labels, as_typed=kept, mend=f"--keep {column!r}")
    return {part: replace(parts[part], labels=classes[at]) for at, part in enumerate(parts)}


def _check_flags_apply(parts: Parts, given: set[Part], options: ReadOptions) -> None:
    """A flag that changes nothing is a mistake that would otherwise pass for a result."""
    train = parts["train"]
    if options.resize and not train.layout.image_shape:
        raise InputError(f"{train.source} holds vectors, not images; leave out --resize")
    if options.ignore and not train.layout.feature_names:
        raise InputError(f"{train.source} is not a table with columns; leave out --ignore")
    for part in {"validation", "test"} - given - set(parts):
        for option in ("features", "label", "label_file"):
            if value := getattr(options, f"{part}_{option}"):
                raise InputError(
                    f"{train.source} has no {part} part for --{part}-{option.replace('_', '-')} "
                    f"{value}; check the name, or give the samples with --{part}"
                )


def _name(source: Source) -> str:
    """A short name for the run's folder."""
    if not isinstance(source, str | os.PathLike):
        return "arrays"
    base = Path(source).resolve().name
    return re.sub(r"[^\w-]+", "-", base.lstrip(".").partition(".")[0]).strip("-") or "data"
