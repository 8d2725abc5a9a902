"""From a fitted model and a pool to the samples to label: the one way for jobs and estimators."""

import threading
from dataclasses import dataclass
from typing import Self

import numpy as np

from crdask.arrays import Bools, Floats, Ints, evenly_spaced
from crdask.data.kinds import kind_of
from crdask.data.missing_values import with_gaps_filled
from crdask.data.sample_set import SampleSet
from crdask.data.sparse import empty_rows, is_sparse
from crdask.inspection.open_set import thin_classes
from crdask.inspection.suggestion.coverage import Layout, covering_picks
from crdask.inspection.suggestion.embedding import Embedding
from crdask.inspection.suggestion.shortlist import PoolSamples, Shortlist, keys_of
from crdask.methods.dictionary import squared_distances
from crdask.model.mappers import Mapper
from crdask.model.model import Classifier

# Picking holds the distances among so many samples of the pool, and so many labelled ones.
MAX_COMPARED = 2000
MAX_LABELLED = 1000
MAX_COVERING = 1000  # any further picks follow in the shortlist's order


def shortlist_size(count: int) -> int:
    """Return how many samples a shortlist keeps, for `count` of them to be picked."""
    return max(MAX_COMPARED, count)


@dataclass(frozen=True, eq=False)
class Suggestions:
    """The samples to label, the most useful first.

    Attributes
    ----------
    samples
    is_unfamiliar : (n_samples,)
        Whether each is further from the labelled samples than they are from each other.
    labelled_rows : (n_labelled,)
        The indices of the training samples that they were compared with.
    to_labelled : (n_samples, n_labelled)
        Their squared distances from those.
    """

    samples: PoolSamples
    is_unfamiliar: Bools
    labelled_rows: Ints
    to_labelled: Floats


@dataclass(frozen=True, eq=False)
class Suggester:
    """A fitted model that screens the parts of a pool, and then picks from their shortlist.

    Attributes
    ----------
    classifier, embedding
    labelled_rows : (n_labelled,)
        The training samples that stand for all of them.
    known_hashes : (n_training,)
        The sorted hashes of all the training samples.
    fill : (n_features,)
        The values for empty cells, if they are to be filled and the model does not do that itself.
    """

    classifier: Classifier
    embedding: Embedding
    labelled_rows: Ints
    known_hashes: Ints
    fill: Floats | None

    @classmethod
    def of(cls, classifier: Classifier, fill: Floats | None = None) -> Self:
        """Prepare a `classifier` to suggest samples, whose empty cells it may `fill`."""
        training = classifier.model.training
        rows = thin_classes(training.labels, max(MAX_LABELLED, training.n_classes))
        rows = np.sort(rows[evenly_spaced(len(rows), MAX_LABELLED)])
        embedding = Embedding.of(classifier, rows)
        return cls(classifier, embedding, rows, np.sort(training.hashes()), fill)

    def screen(self, samples: SampleSet, count: int, bound: float = np.inf) -> Shortlist:
        """Return the shortlist of one part of the pool, without its empty and its known samples.

        Parameters
        ----------
        samples
            That part, in memory. The shortlist's rows count from its first sample.
        count
            How many samples are to be picked in the end.
        bound
            That of the whole pool's shortlist so far. It saves work, and changes no outcome.
        """
        model, known = self.classifier.model, self.known_hashes
        model.expect(samples.values)
        hashes = SampleSet(samples.values, model.training.schema).hashes()
        is_empty = empty_rows(samples.values)
        if kind_of(model.training.schema).is_intensities and not is_sparse(samples.values):
            is_empty |= samples.values.min(axis=1) == samples.values.max(axis=1)  # a blank frame
        is_known = (known.take(known.searchsorted(hashes), mode="clip") == hashes) & ~is_empty
        shortlist = Shortlist(
            shortlist_size(count), bound, int(is_known.sum()), int(is_empty.sum())
        )

        new = np.flatnonzero(~is_empty & ~is_known)
        for part in self.classifier.batch_slices(len(new)):
            rows = new[part]
            batch = samples.take(rows)
            if self.fill is not None:
                batch = batch.with_values(with_gaps_filled(batch.values, self.fill))
            self._screen_batch(batch, rows, hashes[rows], shortlist)
        shortlist.samples()  # drops the surplus, before a worker sends the shortlist
        return shortlist

    def screen_all(self, pool: SampleSet, count: int, shortlist: Shortlist, mapper: Mapper) -> None:
        """Screen a whole pool that is in memory, a part at a time.

        Parameters
        ----------
        pool
        count
            How many samples are to be picked in the end.
        shortlist
            It takes in each part's own.
        mapper
            Runs the parts, on threads of this process.
        """
        lock = threading.Lock()

        def screen_part(rows: slice) -> None:
            part = self.screen(pool.take(rows), count, shortlist.bound)
            with lock:
                shortlist.merge(part, rows.start)

        self.classifier.model.expect(pool.values)
        mapper(screen_part, self.classifier.batch_slices(len(pool)))

    def pick(self, listed: PoolSamples, count: int) -> Suggestions:
        """Pick `count` of the samples that are `listed` by ascending key, or all if fewer."""
        count = min(count, len(listed))
        labelled = self.embedding.of_training(self.labelled_rows)
        groups = self.classifier.model.training.groups[self.labelled_rows]
        compared = listed.take(slice(MAX_COMPARED))
        layout = Layout.of(labelled, groups, compared.points)
        picks = covering_picks(layout, compared.uncertainty, min(count, MAX_COVERING))
        others = np.setdiff1d(np.arange(len(listed)), picks)
        picked = listed.take(np.append(picks, others[: count - len(picks)]))
        to_labelled = squared_distances(picked.points, labelled)
        is_unfamiliar = to_labelled.min(axis=1) > layout.reach
        return Suggestions(picked, is_unfamiliar, self.labelled_rows, to_labelled)

    def _screen_batch(
        self, batch: SampleSet, rows: Ints, hashes: Ints, shortlist: Shortlist
    ) -> None:
        """Score a batch, and embed those of its samples that may stay on the shortlist."""
        scores, blend = self.classifier.scores(batch), self.classifier.blend
        guesses, probabilities = blend.predict(scores), blend.probabilities(scores)
        guessed = np.arange(len(batch)), guesses
        confidence = probabilities[guessed]
        probabilities[guessed] = -1
        uncertainty = np.minimum(1 - confidence + probabilities.max(axis=1), 1)
        keys = keys_of(hashes, uncertainty)
        kept = np.flatnonzero(keys <= shortlist.bound)
        if len(kept):
            entrants = PoolSamples(
                rows=rows[kept],
                hashes=hashes[kept],
                keys=keys[kept],
                guesses=guesses[kept],
                runners_up=probabilities[kept].argmax(axis=1),
                confidence=confidence[kept],
                uncertainty=uncertainty[kept],
                points=self.embedding(batch, kept),
            )
            shortlist.offer(entrants)
