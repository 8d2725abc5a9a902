"""The sparse solvers beside their peers, on one core: python -m benchmarks.solvers [GROUP]...

Both sides start from the atoms, so set-up counts. A peer runs in the fastest of its modes that
reaches crdask's objective. A slow one is timed on fewer queries, and its set-up is counted once.
"""

import argparse
import statistics
import tracemalloc
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.sparse import issparse
from threadpoolctl import threadpool_limits

from benchmarks import datasets, peers
from benchmarks.measure import Row, alternate, hardware, table, timed
from benchmarks.peers import Coder, Modes
from crdask.arrays import Floats
from crdask.solvers.lasso import Lasso
from crdask.solvers.sparse_codes.group_lasso import GroupLasso
from crdask.solvers.sparse_codes.omp import OMP

# A peer's objective may be this share above crdask's and still count as the same accuracy.
SAME_OBJECTIVE = 1e-5
# How long a slow peer runs in each repeat.
PEER_SECONDS = 1.5


@dataclass(frozen=True)
class Work:
    """A coding problem, crdask's way of solving it, and the penalty in its objective."""

    name: str
    atoms: Floats
    queries: Floats
    coder: Coder
    penalty: Callable[[Floats], float]
    certificate: Callable[[], str] = str

    def code(self, coder: Coder, n_queries: int | None = None) -> Any:
        return coder(self.atoms, self.queries[:n_queries])

    def objective(self, codes: Any) -> float:
        dense = codes.toarray() if issparse(codes) else codes
        misfit = np.sum((self.queries[: len(dense)] - dense @ self.atoms) ** 2)
        return float(misfit + self.penalty(dense))


def compare(work: Work, peer: str, modes: Modes, target: float | None, trial: int) -> Row:
    """Time crdask and the peer's best mode, which is chosen on the first `trial` queries."""
    mode, per_query, gap = _best_mode(work, modes, trial)
    total = len(work.queries)
    share = int(np.clip(PEER_SECONDS / per_query, min(2 * trial, 8), total))
    ours, theirs, first = alternate(
        lambda: work.code(work.coder),
        lambda: work.code(modes[mode], share),
        lambda: work.code(modes[mode], 1),
    )
    theirs = first + (theirs - first) * (total - 1) / (share - 1)
    note = f"peer: {mode}, objective {gap:+.0e}"
    if share < total:
        note += f", timed on {share:,} queries"
    note += work.certificate()
    return Row(f"{work.name}, {total:,} queries", peer, target, ours, theirs, note)


def _best_mode(work: Work, modes: Modes, trial: int) -> tuple[str, float, float]:
    """The mode's name, its seconds per query, and its objective relative to crdask's."""
    ours, results = work.objective(work.code(work.coder, trial)), []
    for name, coder in modes.items():
        work.code(coder, 1)
        codes: list[Any] = []
        seconds = timed(lambda: codes.append(work.code(coder, trial)))  # noqa: B023
        results.append((name, seconds / trial, work.objective(codes[0]) / ours - 1))
    # If no mode is as accurate, the closest stands in.
    return min(results, key=lambda result: (max(result[2], SAME_OBJECTIVE), result[1]))


@cache
def _digits(n_atoms: int) -> tuple[Floats, Floats]:
    """MNIST atoms, sorted by class unless all are wanted, and queries."""
    train, test = datasets.mnist()
    samples = train.samples
    if n_atoms < len(samples):
        samples = samples[datasets.first_per_class(train.labels, n_atoms // 10)]
    return datasets.gaussian_features(samples, 80), datasets.gaussian_features(test.samples, 80)


def _lasso(name: str, atoms: Floats, queries: Floats, eps: float, l2: float = 0.0) -> Work:
    def certificate() -> str:
        codes = Lasso(atoms, l2).solve(queries, [eps])[0].toarray()
        slopes = 2 * ((queries - codes @ atoms) @ atoms.T - l2 * codes) / eps
        errors = np.where(codes == 0, np.abs(slopes) - 1, np.abs(slopes - np.sign(codes)))
        return f"; crdask is optimal to {errors.max():.0e} eps"

    return Work(
        f"{name}, {len(atoms):,} atoms, eps {eps:g}",
        atoms,
        queries,
        lambda atoms, queries: Lasso(atoms, l2).solve(queries, [eps])[0],
        lambda codes: eps * np.abs(codes).sum() + l2 * np.sum(codes**2),
        certificate,
    )


def _small_lassos() -> Iterator[tuple[Work, float]]:
    for n_atoms in (500, 1000):
        atoms, queries = _digits(n_atoms)
        for eps, n_queries in ((0.002, 1000), (0.02, 2000), (0.2, 10_000)):
            yield _lasso("Lasso", atoms, queries[:n_queries], eps), eps


def lasso() -> Iterator[Row]:
    rows = [
        compare(work, "`spams.lasso`", peers.spams_lasso(eps), 3, len(work.queries) // 20)
        for work, eps in _small_lassos()
    ]
    yield from rows
    ours = statistics.geometric_mean(row.seconds for row in rows)
    theirs = statistics.geometric_mean(row.peer_seconds for row in rows)
    yield Row("Lasso, geometric mean of those six", "`spams.lasso`", 7, ours, theirs)


def sklearn() -> Iterator[Row]:
    for work, eps in _small_lassos():
        trial = len(work.queries) // 250
        yield compare(work, "`sparse_encode`", peers.sklearn_lasso(eps), 40, trial)


def large() -> Iterator[Row]:
    atoms, queries = _digits(60_000)
    for eps, target, trial in ((0.02, 60, 3), (0.2, 25, 6)):
        work = _lasso("Lasso", atoms, queries[:500], eps)
        row = compare(work, "`spams.lasso`", peers.spams_lasso(eps, gram=False), target, trial)
        yield replace(row, note=f"{row.note}; crdask allocates {_peak_megabytes(work):.0f} MB")


def _peak_megabytes(work: Work) -> float:
    tracemalloc.start()
    work.code(work.coder)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def yale() -> Iterator[Row]:
    faces = datasets.yale_b()
    order = np.random.RandomState(0).permutation(len(faces.labels))
    features = datasets.gaussian_features(faces.samples, 300)[order]
    chosen = datasets.first_per_class(faces.labels[order], 30)
    for eps in (0.002, 0.02, 0.2):
        work = _lasso(
            "Lasso, Yale B, d = 300", features[chosen], np.delete(features, chosen, 0), eps
        )
        yield compare(work, "`spams.lasso`", peers.spams_lasso(eps), 3, int(min(2e4 * eps, 400)))


def elastic_net() -> Iterator[Row]:
    atoms, queries = _digits(1000)
    for eps, l2 in ((0.02, 0.01), (0.2, 0.1)):
        work = _lasso(f"Elastic net, l2 {l2:g}", atoms, queries[:2000], eps, l2)
        yield compare(work, "`spams.lasso`", peers.spams_lasso(eps, l2), 3, 150)


def omp() -> Iterator[Row]:
    """SPAMS leaves a shorter residual with as many atoms, so crdask also takes enough to match."""
    atoms, queries = _digits(1000)

    def pursuit(count: int) -> Work:
        def coder(atoms: Floats, queries: Floats) -> Any:
            return OMP(atoms).solve(queries, [count])[0]

        return Work(f"OMP, {count} of 1,000 atoms", atoms, queries, coder, lambda _: 0.0)

    for count in (10, 30):
        modes, work = peers.spams_omp(count), pursuit(count)
        yield compare(work, f"`spams.omp`, {count} atoms", modes, 1.5, 500)
        goal = min(work.objective(work.code(mode, 500)) for mode in modes.values())
        longer = map(pursuit, range(count + 1, 80))
        work = next(w for w in longer if w.objective(w.code(w.coder, 500)) <= goal)
        yield compare(work, f"`spams.omp`, {count} atoms", modes, 1.5, 500)


def group_lasso() -> Iterator[Row]:
    atoms, queries = _digits(1000)

    def coder(atoms: Floats, queries: Floats, eps: float) -> Floats:
        return GroupLasso(atoms, np.arange(0, 1001, 100)).solve(queries, [eps])[0]

    def penalty(codes: Floats, eps: float) -> float:
        return float(eps * np.linalg.norm(codes.reshape(-1, 100), axis=1).sum())

    for eps in (0.02, 0.2):
        name = f"Group lasso, 1,000 atoms, eps {eps:g}"
        work = Work(name, atoms, queries[:500], partial(coder, eps=eps), partial(penalty, eps=eps))
        yield compare(work, "skglm or celer", peers.group_lassos(eps, [100] * 10), 10, 2)


GROUPS = {
    group.__name__: group for group in (lasso, sklearn, large, yale, elastic_net, omp, group_lasso)
}


def run(groups: Sequence[str] = tuple(GROUPS)) -> list[Row]:
    peers.load_spams()  # A library loaded later would escape the limit on threads.
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn|skglm|celer")
        return [row for name in groups for row in GROUPS[name]()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.solvers", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)}")
    groups = parser.parse_args().groups or list(GROUPS)
    if unknown := set(groups) - set(GROUPS):
        parser.error(f"unknown group {min(unknown)!r}; choose from {', '.join(GROUPS)}")
    print(table(run(groups)), hardware(), sep="\n\n")


if __name__ == "__main__":
    main()
