"""Several candidates fitted on one dictionary, and scored together."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from time import thread_time

import numpy as np

from crdask import thresholds
from crdask.arrays import Floats, Ints, batches
from crdask.methods.base import Scorer, Shape
from crdask.methods.dictionary import Dictionary, Queries
from crdask.methods.registry import Candidate

BATCH_CELLS = 2**21  # 16 MB for each array that a batch of queries needs
BATCH_ROWS = (32, 1024)


def footprint(candidates: Iterable[Candidate], shape: Shape) -> int:
    """Roughly how many numbers they hold. Those that differ only in rank or eps share theirs.

    Ridge has a factor for each eps. Folds share a Gram matrix, and copy the atoms that they keep.
    """
    n_atoms = shape.n_atoms
    held = {
        "folds": n_atoms
        * (2 * n_atoms + shape.n_features)
        * (n_atoms <= thresholds.MAX_EXACT_ATOMS)
    }
    for candidate in candidates:
        identity = candidate.method.identity()
        shared = () if identity["name"] == "ridge" else ("rank", "eps")
        options = {k: v for k, v in identity["options"].items() if k not in shared}
        kind = repr((identity["name"], options))
        if "neighbours" in options:  # all in one space share its search
            kind = repr(options.get("omega"))
        held[kind] = max(held.get(kind, 0), candidate.method.footprint(shape))
    return sum(held.values())


@dataclass
class CandidateStatus:
    """Each candidate's processor seconds and, if it failed, its error; by place in the pool.

    Candidates that are `skipped`, or have failed, are passed over.
    """

    seconds: dict[int, float] = field(default_factory=dict)
    errors: dict[int, Exception] = field(default_factory=dict)
    skipped: frozenset[int] = frozenset()

    def wants(self, index: int) -> bool:
        return index not in self.skipped and index not in self.errors

    @contextmanager
    def watching(self, index: int) -> Iterator[None]:
        start = thread_time()
        try:
            yield
        except Exception as error:  # one candidate's failure must spoil no other's scores
            self.errors.setdefault(index, error)
        self.seconds[index] = self.seconds.get(index, 0.0) + thread_time() - start

    def raise_first(self) -> None:
        for error in self.errors.values():
            raise error


@dataclass(frozen=True, eq=False)
class Pool:
    """Fitted candidates. One that failed to fit has no scorer."""

    scorers: tuple[Scorer | None, ...]
    n_classes: int
    batch_rows: int

    @classmethod
    def fitted(
        cls,
        candidates: Sequence[Candidate],
        dictionary: Dictionary,
        log: CandidateStatus,
        keep: bool = False,
    ) -> "Pool":
        """The work that the candidates shared is dropped, unless folds are to `keep` using it."""
        scorers: list[Scorer | None] = [None] * len(candidates)
        for index, candidate in enumerate(candidates):
            if log.wants(index):
                with log.watching(index):
                    scorers[index] = candidate.method.fit(dictionary)
        if not keep:
            dictionary.memo.clear()
        shape = Shape.of(dictionary.atoms.shape[1], np.diff(dictionary.bounds))
        width = max([1, *(candidate.method.width(shape) for candidate in candidates)])
        return cls(
            tuple(scorers), len(shape.class_sizes), int(np.clip(BATCH_CELLS // width, *BATCH_ROWS))
        )

    def score(
        self,
        features: Floats,
        log: CandidateStatus,
        full: Floats | None = None,
        among: tuple[Dictionary, Ints] | None = None,
    ) -> Floats:
        """(n_queries, n_candidates, n_classes) scores, NaN for a candidate that failed."""
        scores = np.full((len(features), len(self.scorers), self.n_classes), np.nan)
        for part in batches(len(features), self.batch_rows):
            queries = Queries.of(features[part], None if full is None else full[part])
            queries = replace(queries, among=among and (among[0], among[1][part]))
            for index, scorer in enumerate(self.scorers):
                if scorer is not None and log.wants(index):
                    with log.watching(index):
                        scores[part, index] = self._checked(scorer(queries), len(queries.energy))
        return scores

    def _checked(self, scores: Floats, n_queries: int) -> Floats:
        if scores.shape != (n_queries, self.n_classes):
            raise ValueError(f"scores have shape {scores.shape}, not {n_queries, self.n_classes}")
        if not np.abs(scores).max() <= np.finfo(np.float32).max:
            raise FloatingPointError("scores hold NaN, or numbers too large to store")
        return scores
