"""Data to label: read as the training data was, and checked against it."""

from dataclasses import dataclass, replace

import numpy as np

from crdask.arrays import Floats, Ints, evenly_spaced
from crdask.config.options import PredictJob
from crdask.data.sample_set import SampleSet
from crdask.data.scenes import Cube
from crdask.data.schema import Schema
from crdask.data.sparse import as_sparse, is_sparse, stacked
from crdask.errors import InputError
from crdask.inspection.range_check import compared_count, far_from_model
from crdask.model.model import Model
from crdask.readers.options import ReadOptions
from crdask.readers.rows import SparseRows
from crdask.readers.samples import FileSamples, Rows
from crdask.readers.true_labels import read_with_truth
from crdask.store.model.metadata import ModelMetadata
from crdask.views.registry import RAW

COMPARED_RUNS = 8


def read_new(data: object, job: PredictJob, metadata: ModelMetadata, model: Model) -> FileSamples:
    """Read as the training file was read, unless told otherwise, with any true labels."""
    given = job.model_dump(include=job.model_fields_set & set(ReadOptions.model_fields))
    classes, reading = tuple(metadata.classes), dict(metadata.reading)
    pattern = reading.pop("label_pattern", None)
    if job.measured:
        schema = Schema(_n_measurements(metadata), measured=True)
        return read_with_truth(data, ReadOptions(**given), schema, classes, pattern)
    samples = read_with_truth(
        data, ReadOptions(**reading | given), metadata.sample_schema, classes, pattern
    )
    if model.radius and samples.cube is None:
        raise InputError(
            f"{samples.source} is not a scene, and this model looks at each pixel's neighbours; "
            "for single spectra, take the run's --method stack@raw"
        )
    if metadata.sample_schema.sparse and isinstance(samples.values, SparseRows):
        return replace(samples, values=as_sparse(samples.values.matrix))
    return samples


def _n_measurements(metadata: ModelMetadata) -> int:
    if metadata.setting.dim is None:
        raise InputError("--measured needs a model with a Φ, and this one uses all features")
    view, *others = metadata.views
    if others or view.spelling != RAW.spelling:
        raise InputError("this model has views, which need whole samples")
    if any(each["options"].get("residual") == "full" for each in view.candidates.values()):
        raise InputError("this model has residual=full, which needs whole samples")
    return metadata.setting.dim * len(metadata.realizations)


def check_ranges(samples: FileSamples, model: Model, job: PredictJob) -> None:
    """Refuse data that is far outside the training data, judging by rows from all over each."""
    view, training = model.views[0], model.known.training.samples
    if view.recipes[0].setting.noise:  # a noisy sensor gives what training never saw
        return
    count = compared_count(training.shape[1])
    known, schema = training[evenly_spaced(len(training), count)], model.known.schema
    if job.measured:
        known = np.hstack([sensor(known) for sensor in view.sensors()])
        schema = Schema(known.shape[1], measured=True)
    scales = [(each.view, each.recipes[0].setting.scale) for each in model.views]
    if seen := far_from_model(_some_rows(samples.values, count), known, schema, scales):
        raise InputError(
            f"{samples.source} lies far outside the training data: {seen}. Check its units "
            "and its columns or, to label it as it is, use --extrapolate"
        )


def _some_rows(rows: Rows, count: int) -> Floats:
    """A few runs of rows, since a streamed file is read by slices."""
    size = max(count // COMPARED_RUNS, 1)
    starts = np.arange(0, rows.shape[0], size)
    runs = [
        rows[start : start + size]
        for start in starts[evenly_spaced(len(starts), COMPARED_RUNS)].tolist()
    ]
    found: Floats = stacked(runs).astype(float)
    return found


@dataclass(frozen=True, eq=False)
class Unread:
    """Some rows of the data. `radius` is how many lines around a scene's pixels are read too."""

    rows: Rows
    part: slice
    cube: Cube | None
    positions: Ints | None
    radius: int

    @classmethod
    def of(cls, samples: FileSamples, part: slice, radius: int) -> "Unread":
        places = None if samples.positions is None else samples.positions[part]
        return cls(samples.values, part, samples.cube if radius else None, places, radius)

    def read(self) -> SampleSet:
        values = self.rows[self.part]
        values = values if is_sparse(values) else np.ascontiguousarray(values)
        if self.cube is None:
            return SampleSet.bare(values)
        places = self.positions
        if places is None:
            numbers = np.arange(self.part.start, self.part.stop)
            places = np.column_stack(np.divmod(numbers, self.cube.shape[1]))
        top = max(int(places[:, 0].min()) - self.radius, 0)
        bottom = min(int(places[:, 0].max()) + self.radius + 1, self.cube.shape[0])
        return SampleSet.bare(
            values, places - (top, 0), np.ascontiguousarray(self.cube[top:bottom])
        )
