"""What the candidates cost in processor time, as a run's history keeps it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from crdask.store.records import digest
from crdask.timing import Seconds


@dataclass(frozen=True)
class Timing:
    """The total time of one candidate's fits, or of its queries.

    Attributes
    ----------
    count
        The number of fits, or of queries.
    seconds
        The time by piece of work. A piece that several candidates need has one name in all their
        timings.
    """

    count: int = 0
    seconds: dict[str, float] = field(default_factory=dict)

    def __add__(self, other: "Timing") -> "Timing":
        names = self.seconds | other.seconds
        seconds = {name: self.seconds.get(name, 0) + other.seconds.get(name, 0) for name in names}
        return Timing(self.count + other.count, seconds)

    @classmethod
    def of_candidate(
        cls, index: int, seconds: Seconds, count: int, paths: Sequence[str], view: str
    ) -> "Timing":
        """Return one candidate's part of a ledger.

        Parameters
        ----------
        index
            The candidate's index among those of its view.
        seconds, count
            The ledger's times, and the number of fits or queries that they are for.
        paths
            The path of the array of each candidate in the view. A piece of work is named by a hash
            of the paths of the candidates that need it.
        view
            The spelling of the view.
        """
        timing = cls(count)
        for users, spent in seconds.items():
            if steps := [user for user in users if isinstance(user, str)]:
                timing += cls(0, {step_name(min(steps), view): spent})
            elif index in users:
                timing += cls(0, {digest(sorted(paths[int(user)] for user in users)): spent})
        return timing


def step_name(step: str, view: str) -> str:
    """Return the name of a `step` that all the candidates of a `view` need."""
    return f"{step}@{view}"


def joint_seconds(timings: Iterable[Timing]) -> float:
    """Return the time of one fit or query of all the candidates that have these `timings`.

    What they share counts once.
    """
    pieces: dict[str, float] = {}
    for timing in timings:
        for name, seconds in timing.seconds.items():
            pieces[name] = max(pieces.get(name, 0), seconds / timing.count)
    return sum(pieces.values())


@dataclass(frozen=True)
class Cost:
    """The timings of one candidate in one setting: of its `fit`, and of a `query`."""

    fit: Timing = Timing()
    query: Timing = Timing()

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.fit + other.fit, self.query + other.query)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Cost":
        """Return the cost in a `record` that `asdict` made."""
        return cls(Timing(**record["fit"]), Timing(**record["query"]))
