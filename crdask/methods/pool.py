"""Several candidates fitted on one dictionary, and scored together."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from crdask import thresholds
from crdask.arrays import Floats, Ints, batches
from crdask.methods.base import Method, Scorer, Shape
from crdask.methods.dictionary import Dictionary, Queries
from crdask.methods.registry import Candidate
from crdask.timing import booked_to

BATCH_CELLS = 2**21  # 16 MB for each array that a batch of queries needs
MIN_BATCH_ROWS = 32
MAX_BATCH_ROWS = 1024
MAX_SCORE = float(np.finfo(np.float32).max)  # scores are stored in float32


def footprint(candidates: Iterable[Candidate], shape: Shape) -> int:
    """Return roughly how many numbers the `candidates` hold, fitted on a dictionary of `shape`."""
    largest: dict[str, int] = {}
    for candidate in candidates:
        key = _sharing_key(candidate.method)
        largest[key] = max(largest.get(key, 0), candidate.method.footprint(shape))
    total = sum(largest.values())
    if shape.n_atoms <= thresholds.MAX_EXACT_ATOMS:
        # Folds share a Gram matrix, and copy the atoms that they keep.
        total += shape.n_atoms * (2 * shape.n_atoms + shape.n_features)
    return total


def _sharing_key(method: Method) -> str:
    """Return a key that is equal for methods that share most of their memory.

    Methods that differ only in rank or eps do so, except that ridge has a factor for each eps.
    Methods with `neighbours` share one search if they have the same channel weights.
    """
    identity = method.identity()
    options = identity["options"]
    if "neighbours" in options:
        return repr(options.get("omega"))
    if identity["name"] != "ridge":
        options = {key: value for key, value in options.items() if key not in ("rank", "eps")}
    return repr((identity["name"], options))


@dataclass
class CandidateStatus:
    """The failures of a pool's candidates, each known by its index in the pool.

    Attributes
    ----------
    errors
        The first error of each candidate that has failed. Such a candidate is not run again.
    skipped
        The candidates that are not to be run at all.
    """

    errors: dict[int, Exception] = field(default_factory=dict)
    skipped: frozenset[int] = frozenset()

    def wants(self, index: int) -> bool:
        """Return whether the candidate at `index` is neither skipped nor failed."""
        return index not in self.skipped and index not in self.errors

    @contextmanager
    def watching(self, index: int) -> Iterator[None]:
        """Book a block of work to the candidate at `index`, and record any error that ends it."""
        try:
            with booked_to(index):
                yield
        except Exception as error:  # one candidate's failure must spoil no other's scores
            self.errors.setdefault(index, error)

    def raise_first(self) -> None:
        """Raise the first error that was recorded, if there is one."""
        for error in self.errors.values():
            raise error


@dataclass(frozen=True, eq=False)
class Pool:
    """Candidates that were fitted on the same dictionary.

    Attributes
    ----------
    scorers
        Each candidate's scorer, or None if it was skipped or failed to fit.
    n_classes
        The number of classes in the dictionary.
    batch_rows
        How many queries are scored at a time.
    """

    scorers: tuple[Scorer | None, ...]
    n_classes: int
    batch_rows: int

    @classmethod
    def fitted(
        cls,
        candidates: Sequence[Candidate],
        dictionary: Dictionary,
        status: CandidateStatus,
        keep: bool = False,
    ) -> "Pool":
        """Fit the candidates, and return their pool.

        Parameters
        ----------
        candidates
            The candidates, in the order of their scores.
        dictionary
            The atoms to fit them on.
        status
            Says which candidates to pass over, and receives their errors.
        keep
            Whether to keep the work that they shared in the dictionary's memo, for folds to reuse.
        """
        scorers: list[Scorer | None] = [None] * len(candidates)
        for index, candidate in enumerate(candidates):
            if status.wants(index):
                with status.watching(index):
                    scorers[index] = candidate.method.fit(dictionary)
        if not keep:
            dictionary.memo.clear()
        shape = Shape.of(dictionary.atoms.shape[1], np.diff(dictionary.bounds))
        width = max([1, *(candidate.method.width(shape) for candidate in candidates)])
        batch_rows = int(np.clip(BATCH_CELLS // width, MIN_BATCH_ROWS, MAX_BATCH_ROWS))
        return cls(tuple(scorers), len(shape.class_sizes), batch_rows)

    def score(
        self,
        features: Floats,
        status: CandidateStatus,
        full: Floats | None = None,
        among: tuple[Dictionary, Ints] | None = None,
    ) -> Floats:
        """Return (n_queries, n_candidates, n_classes) scores, with NaN where a candidate failed.

        Parameters
        ----------
        features : (n_queries, n_features)
            The queries, projected and scaled as the dictionary's atoms were.
        status
            Says which candidates to pass over, and receives their errors.
        full : (n_queries, n_raw_features)
            The queries before projection, if a candidate needs them.
        among
            If the queries are atoms themselves, their dictionary and their indices in it. Their
            products with the other atoms are then looked up.
        """
        scores = np.full((len(features), len(self.scorers), self.n_classes), np.nan)
        for batch in batches(len(features), self.batch_rows):
            queries = Queries.of(features[batch], None if full is None else full[batch])
            if among:
                dictionary, indices = among
                queries = replace(queries, among=(dictionary, indices[batch]))
            for index, scorer in enumerate(self.scorers):
                if scorer is not None and status.wants(index):
                    with status.watching(index):
                        scores[batch, index] = self._checked(scorer(queries), len(queries.energy))
        return scores

    def _checked(self, scores: Floats, n_queries: int) -> Floats:
        """Return one candidate's scores, if they have the right shape and fit in float32."""
        if scores.shape != (n_queries, self.n_classes):
            raise ValueError(f"scores have shape {scores.shape}, not {n_queries, self.n_classes}")
        if not np.abs(scores).max() <= MAX_SCORE:
            raise FloatingPointError("scores hold NaN, or numbers too large to store")
        return scores
