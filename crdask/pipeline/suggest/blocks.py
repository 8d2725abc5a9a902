"""What a worker does with one block of the pool."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from crdask.arrays import Floats
from crdask.data.sparse import empty_rows
from crdask.data.value_checks import check_values
from crdask.inspection.suggestion.shortlist import Shortlist
from crdask.inspection.suggestion.suggester import Suggester
from crdask.model.mappers import in_turn
from crdask.parallel.cache import WorkerCache
from crdask.parallel.workers import Handle
from crdask.pipeline.predict.run_model import RunModel
from crdask.pipeline.predict.streaming import NewBlock
from crdask.store.model.exported import ExportedModel

# A process fits the model once, for all its blocks.
_suggesters: WorkerCache[Suggester] = WorkerCache(1)


@dataclass(frozen=True, eq=False)
class Screening:
    """What every block's task is told.

    Attributes
    ----------
    key
        A hash of the model and of whether it fills empty cells.
    model
        Where the model is loaded from.
    source
        The pool, as messages name it.
    count
        How many samples are to be suggested.
    fill : (n_features,)
        The values for empty cells, if they are to be filled and the model does not do that itself.
    """

    key: str
    model: Handle[RunModel | ExportedModel]
    source: str
    count: int
    fill: Floats | None

    @contextmanager
    def lending(self, suggester: Suggester) -> Iterator[None]:
        """Let this process's own tasks use the `suggester` that it has fitted already."""
        with _suggesters.lending(self.key, suggester):
            yield

    def suggester(self) -> Suggester:
        """Return this process's suggester."""
        return _suggesters.get(
            self.key, lambda: Suggester.of(self.model.open().load(in_turn).fit(in_turn), self.fill)
        )


def screen_block(screening: Screening, block: NewBlock, bound: float) -> tuple[Shortlist, int]:
    """Return the shortlist of one block, and the block's first row.

    Parameters
    ----------
    screening, block
    bound
        As in `Suggester.screen`.
    """
    samples = block.read()
    imputes = screening.model.shared.metadata.setting.impute or screening.fill is not None
    may_be_missing = imputes or empty_rows(samples.values)[:, None]
    check_values(screening.source, block.rows.start, samples.values, may_be_missing)
    return screening.suggester().screen(samples, screening.count, bound), block.rows.start
