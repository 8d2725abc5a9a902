"""Applying a fitted model to new samples: the one way for jobs, estimators and loaded models."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, TypeVar

from crdask.arrays import Array, Bools, Floats, Ints
from crdask.combine.adaptive import AdaptiveBlend
from crdask.data.missing_values import with_gaps_filled
from crdask.data.sample_set import SampleSet
from crdask.inspection.explanation import Explainer, Explanation, sample_names
from crdask.inspection.open_set import Rejection, Rejector
from crdask.inspection.reconstruction import Reconstruction, Reconstructor
from crdask.methods.coding import sparsity_concentration
from crdask.model.mappers import Mapper, in_turn
from crdask.model.model import Classifier

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Predictor:
    """A classifier, with whatever else is needed to fill, reject and explain new samples.

    Methods such as `probabilities` take one batch. `apply` calls one of them on any number of
    samples, a batch at a time.

    Attributes
    ----------
    classifier
    measured
        Whether new samples are the measurements of each Φ, side by side.
    fill : (n_features,)
        The values for empty cells, if they are to be filled and the model does not do that itself.
    concentration_classifier, rejector, explainer, reconstructor
        Each is None until `with_concentration`, `with_rejector` or `with_explainer` has fitted it.
    """

    classifier: Classifier
    measured: bool = False
    fill: Floats | None = None
    concentration_classifier: Classifier | None = None
    rejector: Rejector | None = None
    explainer: Explainer | None = None
    reconstructor: Reconstructor | None = None

    def with_concentration(self, mapper: Mapper) -> Self:
        """Fit the lasso from which sparsity concentration is read, with `mapper` running it."""
        classifier = self.classifier.model.concentration_only().fit(mapper)
        return replace(self, concentration_classifier=classifier)

    def with_rejector(self, rejection: Rejection, mapper: Mapper) -> Self:
        """Fit the statistics that a learned `rejection` weighs, with `mapper` running the views."""
        return replace(self, rejector=rejection.fit(self.classifier, mapper))

    def with_explainer(self, mapper: Mapper) -> Self:
        """Prepare to explain labels, with `mapper` running the views."""
        return replace(self, explainer=Explainer.of(self.classifier, mapper))

    def with_reconstructor(self, shape: tuple[int, ...]) -> Self:
        """Prepare to reconstruct samples, which are images of this `shape`."""
        return replace(self, reconstructor=Reconstructor.of(self.classifier.model.training, shape))

    def filled(self, samples: SampleSet) -> SampleSet:
        """Return the `samples` with their empty cells filled, if this predictor fills them."""
        if self.fill is None:
            return samples
        return samples.with_values(with_gaps_filled(samples.values, self.fill))

    def apply(
        self,
        answer: Callable[["Predictor", SampleSet], T],
        samples: SampleSet,
        mapper: Mapper = in_turn,
    ) -> list[T]:
        """Answer for any number of samples, a batch at a time.

        Parameters
        ----------
        answer
            One of the methods that take a batch, such as `Predictor.probabilities`.
        samples
            In memory, and `filled` already.
        mapper
            Runs the batches.

        Returns
        -------
        The answer for each batch, in order.
        """
        self.classifier.model.expect(samples.values)
        slices = self.classifier.batch_slices(len(samples))
        return mapper(lambda rows: answer(self, samples.take(rows)), slices)

    def residuals(self, batch: SampleSet) -> Floats:
        """Return every candidate's scores for a `batch`: (n_samples, n_candidates, n_classes)."""
        return self.classifier.scores(batch, self.measured, every=True)

    def class_indices(self, batch: SampleSet) -> Ints:
        """Return the index of the class to which each sample of a `batch` goes."""
        return self.classifier.blend.predict(self._scores(batch))

    def probabilities(self, batch: SampleSet) -> Floats:
        """Return each class's probability for a `batch`: (n_samples, n_classes)."""
        return self.classifier.blend.probabilities(self._scores(batch))

    def log_odds(self, batch: SampleSet) -> Floats:
        """Return the logits for a `batch` or, with two classes, the log-odds of the second."""
        logits = self.classifier.blend.logits(self._scores(batch))
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def concentration(self, batch: SampleSet) -> Floats:
        """Return, from 0 to 1, how far the code of each sample of a `batch` keeps to one class."""
        assert self.concentration_classifier is not None
        scores = self.concentration_classifier.scores(batch, self.measured)
        return sparsity_concentration(scores[:, 0])

    def strangers(self, batch: SampleSet) -> Bools:
        """Return which samples of a `batch` seem to belong to no known class."""
        assert self.rejector is not None
        return self.rejector.rejected(batch, self._scores(batch), self.measured)

    def explanation(self, batch: SampleSet) -> Explanation:
        """Return the training samples behind the label of each sample of a `batch`."""
        assert self.explainer is not None
        return self.explainer(batch, self._scores(batch), self.measured)

    def reconstruction(self, batch: SampleSet) -> Reconstruction:
        """Return each image of a `batch` as the class that it is given reconstructs it."""
        assert self.reconstructor is not None
        return self.reconstructor(batch.values, self.class_indices(batch))

    def columns(
        self,
        batch: SampleSet,
        least_confidence: float | None = None,
        least_concentration: float | None = None,
    ) -> dict[str, Array]:
        """Return all that this predictor can say of a batch, from one scoring of it.

        Parameters
        ----------
        batch
        least_confidence, least_concentration
            A sample that falls below either is rejected, as is a stranger.

        Returns
        -------
        The arrays of `predict`'s output by name, each with one entry for each sample.
        """
        scores = self._scores(batch)
        probabilities = self.classifier.blend.probabilities(scores)
        confidence = probabilities.max(axis=1)
        columns: dict[str, Array] = {
            "class_index": self.classifier.blend.predict(scores),
            "probabilities": probabilities,
            "confidence": confidence,
            "rejected": confidence < (least_confidence or 0),
            "damaged": self.classifier.blend.seems_damaged(scores),
        }
        if self.concentration_classifier:
            columns["concentration"] = self.concentration(batch)
            columns["rejected"] |= columns["concentration"] < (least_concentration or 0)
        if self.rejector:
            columns["rejected"] |= self.rejector.rejected(batch, scores, self.measured)
        if self.explainer:
            columns |= vars(self.explainer(batch, scores, self.measured))
        return columns

    def explanation_table(self, samples: SampleSet, classes: Array) -> "pd.DataFrame":
        """Return the columns of `predict --explain` for any `samples`, naming the `classes`."""
        import pandas as pd

        names = sample_names(self.classifier.model.training)
        dtype = "Int64" if names.dtype.kind in "iu" else "string"
        training_names = pd.array([*names.tolist(), None], dtype)

        def table(_: Predictor, batch: SampleSet) -> pd.DataFrame:
            assert self.explainer is not None
            scores, blend = self._scores(batch), self.classifier.blend
            columns: dict[str, Any] = {} if batch.ids is None else {"id": batch.ids}
            columns["label"] = classes[blend.predict(scores)]
            columns["confidence"] = blend.probabilities(scores).max(axis=1)
            if isinstance(blend, AdaptiveBlend):
                columns["damaged"] = blend.seems_damaged(scores)
            explanation = self.explainer(batch, scores, self.measured)
            return pd.DataFrame(columns | explanation.columns(classes, training_names))

        return pd.concat(self.apply(table, samples), ignore_index=True)

    def _scores(self, batch: SampleSet) -> Floats:
        return self.classifier.scores(batch, self.measured)
