"""One view's part of a model: its transform, its Φ and its candidates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from crdask.arrays import Floats
from crdask.combine.base import Member
from crdask.data.sample_set import SampleSet, Transform
from crdask.methods.pool import CandidateStatus
from crdask.methods.registry import Candidate
from crdask.model.fitting import FittedPool, SampleFitter
from crdask.model.moment_fitter import MomentFit
from crdask.model.training_set import TrainingSet
from crdask.model.view_fitting import fit_view, in_view
from crdask.preprocessing.projection_draw import ProjectionDraw
from crdask.preprocessing.sensor import Sensor
from crdask.views.registry import NamedView


@dataclass(frozen=True, eq=False)
class ViewedSamples:
    """A view, its fitted transform, and the training samples with its features as their values."""

    view: NamedView
    transform: Transform
    training: TrainingSet

    @classmethod
    def of(
        cls, view: NamedView, training: TrainingSet, seed: int, transform: Transform | None = None
    ) -> "ViewedSamples":
        """Fit a view and apply it, unless the samples carry their features in it already.

        Parameters
        ----------
        view
        training
            The samples as they were read. If they are not in memory, the view must be `raw`.
        seed
            The job's seed.
        transform
            The view as it was fitted earlier, if it was.
        """
        if not training.is_in_memory:
            return cls(view, fit_view(view.view, np.empty(0), training.schema, seed), training)
        transform = transform or fit_view(view.view, training.values, training.schema, seed)
        features = training.stored_features.get(view.spelling)
        if features is None:
            features = transform(SampleSet.bare(training.values))
        return cls(view, transform, training.with_values(features))

    @property
    def n_features(self) -> int:
        """The number of features in the view."""
        return int(self.training.values.shape[1])

    def model(
        self,
        projections: Iterable[ProjectionDraw],
        candidates: Iterable[Candidate],
        saved_sensors: Sequence[Sensor] = (),
        moments: Sequence[MomentFit] = (),
    ) -> "ViewModel":
        """Return the view's model. Every `ViewModel` is built here.

        Parameters
        ----------
        projections, candidates, saved_sensors, moments
            As in `ViewModel`.
        """
        return ViewModel(
            self.view,
            self.transform,
            self.training,
            tuple(projections),
            tuple(candidates),
            tuple(saved_sensors),
            tuple(moments),
        )


@dataclass(frozen=True, eq=False)
class ViewModel:
    """One view's part of a model, which is fitted when it is first needed.

    Attributes
    ----------
    view, transform, training
        As in `ViewedSamples`.
    projections
        One for each Φ. If there are several, their scores are averaged.
    candidates
    saved_sensors
        For each Φ, the sensor that an exported model saved, if it did.
    moments
        For each Φ, the class moments and the preprocessing, if `training` holds only examples.
    fits
        The fit under each Φ, once it is made, so that calibrating and predicting share it.
    """

    view: NamedView
    transform: Transform
    training: TrainingSet
    projections: tuple[ProjectionDraw, ...]
    candidates: tuple[Candidate, ...]
    saved_sensors: tuple[Sensor, ...]
    moments: tuple[MomentFit, ...]
    fits: list[FittedPool] = field(default_factory=list, init=False)

    def sensors(self) -> tuple[Sensor, ...]:
        """Return the sensor of each Φ, which is learned only if it is not known yet."""
        if self.saved_sensors:
            return self.saved_sensors
        if fits := self.fits or [each.steps for each in self.moments]:
            return tuple(fit.sensor for fit in fits)
        values, labels = self.training.values, self.training.labels
        return tuple(Sensor.fitted(each, values, labels) for each in self.projections)

    def fit(self) -> tuple[FittedPool, ...]:
        """Return the fit under each Φ, on all the training samples."""
        if not self.fits:
            self.fits[:] = self.fit_candidates(self.candidates)
        return tuple(self.fits)

    def fit_candidates(self, candidates: Sequence[Candidate]) -> list[FittedPool]:
        """Fit these `candidates` under each Φ. With none, only the earlier steps are fitted."""
        starts = self.moments or [
            SampleFitter(projection, self.training, sensor)
            for projection, sensor in zip(self.projections, self.sensors(), strict=True)
        ]
        status = CandidateStatus()
        fits = [start.fit(candidates, status) for start in starts]
        status.raise_first()
        return fits


def mean_scores(
    fits: Sequence[FittedPool], features: Floats, status: CandidateStatus, measured: bool = False
) -> Floats:
    """Score samples under each Φ, and average the scores.

    Parameters
    ----------
    fits
        One view's fit under each Φ.
    features : (n_samples, n_features)
        The samples in that view.
    status
        Says which candidates to skip. If any other candidate fails, the first error is raised.
    measured
        Whether `features` holds the measurements of each Φ, side by side.

    Returns
    -------
    (n_samples, n_candidates, n_classes)
    """
    if measured:
        parts = np.split(np.asarray(features, dtype=float), len(fits), axis=1)
        scores = (fit.score(part, None, status) for fit, part in zip(fits, parts, strict=True))
    else:
        scores = (fit.score(fit.sensor(features), features, status) for fit in fits)
    total = sum(scores)
    status.raise_first()
    return np.asarray(total / len(fits))


def members_of(views: Iterable[ViewModel]) -> list[Member]:
    """Return the candidates of all the `views` in turn, as a combiner knows them."""
    members = []
    for view_model in views:
        view = view_model.view.spelling
        for candidate in view_model.candidates:
            spelling, method = in_view(candidate.spelling, view), candidate.method
            members.append(Member(spelling, method.identity()["name"], method.approach, view=view))
    return members
