"""Explanations outside the blocks of a job: as a data frame, or of single samples."""

from dataclasses import replace

import pandas as pd

from crdask.arrays import Array, Floats
from crdask.data.missing_values import with_gaps_filled
from crdask.data.sample_set import SampleSet
from crdask.inspection.explanation import Explainer, Explanation, sample_names
from crdask.pipeline.predict.new_data import Unread
from crdask.readers.samples import FileSamples


def explanation_table(
    explainer: Explainer, batch: SampleSet, classes: Array, ids: Array | None = None
) -> pd.DataFrame:
    """The columns of `predict --explain`. `classes` names the classes."""
    classifier, tables = explainer.classifier, []
    classifier.model.expect(batch.values)
    names = sample_names(classifier.model.known)
    names = pd.array([*names.tolist(), None], "Int64" if names.dtype.kind in "iu" else "string")
    for part in classifier.parts(len(batch.values)):
        places = None if batch.positions is None else batch.positions[part]
        own = SampleSet.bare(batch.values[part], places, batch.cube)
        scores = classifier.scores(own)
        columns = {} if ids is None else {"id": ids[part]}
        columns["label"] = classes[classifier.blend.predict(scores)]
        columns["confidence"] = classifier.blend.probabilities(scores).max(axis=1)
        tables.append(pd.DataFrame(columns | explainer(own, scores).columns(classes, names)))
    return pd.concat(tables, ignore_index=True)


def explain_row(
    explainer: Explainer, samples: FileSamples, fill: Floats | None, measured: bool, row: int
) -> Explanation:
    batch = Unread.of(samples, slice(row, row + 1), explainer.classifier.model.radius).read()
    if fill is not None:
        batch = replace(batch, values=with_gaps_filled(batch.values, fill))
    return explainer(batch, explainer.classifier.scores(batch, measured), measured)
