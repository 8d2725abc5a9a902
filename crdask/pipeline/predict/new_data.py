"""Data to label: read as the training data was, and checked against it."""

from dataclasses import dataclass, replace

import numpy as np

from crdask.arrays import Floats, Ints
from crdask.config.options import PredictJob
from crdask.data.scenes import Cube
from crdask.data.schema import Layout
from crdask.data.sparse import as_sparse, is_sparse, stacked
from crdask.errors import InputError
from crdask.inspection.range_check import compared_count, far_from_model
from crdask.methods.kernels import evenly
from crdask.model.model import Model
from crdask.readers.options import ReadOptions
from crdask.readers.rows import SparseRows
from crdask.readers.samples import Rows, Samples
from crdask.readers.true_labels import read_with_truth
from crdask.store.model.metadata import Card
from crdask.views.base import Batch
from crdask.views.registry import RAW

COMPARED_RUNS = 8


def read_new(data: object, job: PredictJob, card: Card, model: Model) -> Samples:
    """Read as the training file was read, unless told otherwise, with any true labels."""
    given = job.model_dump(include=job.model_fields_set & set(ReadOptions.model_fields))
    classes, reading = tuple(card.classes), dict(card.reading)
    pattern = reading.pop("label_pattern", None)
    if job.measured:
        layout = Layout(_n_measurements(card), measured=True)
        return read_with_truth(data, ReadOptions(**given), layout, classes, pattern)
    samples = read_with_truth(data, ReadOptions(**reading | given), card.layout, classes, pattern)
    if model.reach and samples.cube is None:
        raise InputError(
            f"{samples.source} is not a scene, and this model looks at each pixel's neighbours; "
            "for single spectra, take the run's --method stack@raw"
        )
    if card.layout.sparse and isinstance(samples.rows, SparseRows):
        return replace(samples, rows=as_sparse(samples.rows.matrix))
    return samples


def _n_measurements(card: Card) -> int:
    if card.setting.dim is None:
        raise InputError("--measured needs a model with a Φ, and this one uses all features")
    view, *others = card.views
    if others or view.spelling != RAW.spelling:
        raise InputError("this model has views, which need whole samples")
    if any(each["options"].get("residual") == "full" for each in view.candidates.values()):
        raise InputError("this model has residual=full, which needs whole samples")
    return card.setting.dim * len(card.realizations)


def check_ranges(samples: Samples, model: Model, job: PredictJob) -> None:
    """Refuse data that is far outside the training data, judging by rows from all over each."""
    view, training = model.views[0], model.known.training.samples
    if view.recipes[0].setting.noise:  # a noisy sensor gives what training never saw
        return
    count = compared_count(training.shape[1])
    known, layout = training[evenly(len(training), count)], model.known.layout
    if job.measured:
        known = np.hstack([sensor(known) for sensor in view.sensors()])
        layout = Layout(known.shape[1], measured=True)
    scales = [(each.view, each.recipes[0].setting.scale) for each in model.views]
    if seen := far_from_model(_some_rows(samples.rows, count), known, layout, scales):
        raise InputError(
            f"{samples.source} lies far outside the training data: {seen}. Check its units "
            "and its columns or, to label it as it is, use --extrapolate"
        )


def _some_rows(rows: Rows, count: int) -> Floats:
    """A few runs of rows, since a streamed file is read by slices."""
    size = max(count // COMPARED_RUNS, 1)
    starts = np.arange(0, rows.shape[0], size)
    runs = [
        rows[start : start + size] for start in starts[evenly(len(starts), COMPARED_RUNS)].tolist()
    ]
    found: Floats = stacked(runs).astype(float)
    return found


@dataclass(frozen=True, eq=False)
class Unread:
    """Some rows of the data. `reach` is how many lines around a scene's pixels are read too."""

    rows: Rows
    part: slice
    cube: Cube | None
    places: Ints | None
    reach: int

    @classmethod
    def of(cls, samples: Samples, part: slice, reach: int) -> "Unread":
        places = None if samples.places is None else samples.places[part]
        return cls(samples.rows, part, samples.cube if reach else None, places, reach)

    def read(self) -> Batch:
        values = self.rows[self.part]
        values = values if is_sparse(values) else np.ascontiguousarray(values)
        if self.cube is None:
            return Batch(values)
        places = self.places
        if places is None:
            numbers = np.arange(self.part.start, self.part.stop)
            places = np.column_stack(np.divmod(numbers, self.cube.shape[1]))
        top = max(int(places[:, 0].min()) - self.reach, 0)
        bottom = min(int(places[:, 0].max()) + self.reach + 1, self.cube.shape[0])
        return Batch(values, places - (top, 0), np.ascontiguousarray(self.cube[top:bottom]))
