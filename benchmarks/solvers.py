"""The sparse solvers beside their peers, on one core.

Both sides start from the atoms, so set-up counts. A peer runs in the fastest of its modes that
reaches crdask's objective. A slow one is timed on fewer queries, and its set-up is counted once.
"""

import statistics
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from typing import Any

import click
import numpy as np
from scipy.sparse import issparse
from threadpoolctl import threadpool_limits

from benchmarks import datasets, peers
from benchmarks.harness import Comparison, print_comparisons, time_in_turns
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
class CodingProblem:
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


def compare(problem: CodingProblem, peer: str, modes: Modes, n_trial: int) -> Comparison:
    """Time crdask and the peer's best mode, which is chosen on the first `n_trial` queries."""
    mode, per_query, gap = _best_mode(problem, modes, n_trial)
    total = len(problem.queries)
    n_timed = int(np.clip(PEER_SECONDS / per_query, min(2 * n_trial, 8), total))
    ours, theirs, first = time_in_turns(
        lambda: problem.code(problem.coder),
        lambda: problem.code(modes[mode], n_timed),
        lambda: problem.code(modes[mode], 1),
    )
    theirs = first + (theirs - first) * (total - 1) / (n_timed - 1)
    note = f"peer: {mode}, objective {gap:+.0e}"
    if n_timed < total:
        note += f", timed on {n_timed:,} queries"
    note += problem.certificate()
    return Comparison(f"{problem.name}, {total:,} queries", peer, ours, theirs, note)


def _best_mode(problem: CodingProblem, modes: Modes, n_trial: int) -> tuple[str, float, float]:
    """Return the best mode's name, its seconds per query, and its objective relative to ours."""
    ours = problem.objective(problem.code(problem.coder, n_trial))
    results = []
    for name, coder in modes.items():
        problem.code(coder, 1)
        start = time.perf_counter()
        codes = problem.code(coder, n_trial)
        seconds = time.perf_counter() - start
        results.append((name, seconds / n_trial, problem.objective(codes) / ours - 1))
    # If no mode is as accurate, the closest stands in.
    return min(results, key=lambda result: (max(result[2], SAME_OBJECTIVE), result[1]))


@cache
def _digits(n_atoms: int) -> tuple[Floats, Floats]:
    """Return MNIST atoms, sorted by class unless all are wanted, and queries."""
    train, test = datasets.mnist()
    samples = train.samples
    if n_atoms < len(samples):
        samples = samples[datasets.first_per_class(train.labels, n_atoms // 10)]
    return datasets.gaussian_features(samples, 80), datasets.gaussian_features(test.samples, 80)


def _lasso(name: str, atoms: Floats, queries: Floats, eps: float, l2: float = 0.0) -> CodingProblem:
    def certificate() -> str:
        codes = Lasso(atoms, l2).solve(queries, [eps])[0].toarray()
        slopes = 2 * ((queries - codes @ atoms) @ atoms.T - l2 * codes) / eps
        errors = np.where(codes == 0, np.abs(slopes) - 1, np.abs(slopes - np.sign(codes)))
        return f"; crdask is optimal to {errors.max():.0e} eps"

    return CodingProblem(
        f"{name}, {len(atoms):,} atoms, eps {eps:g}",
        atoms,
        queries,
        lambda atoms, queries: Lasso(atoms, l2).solve(queries, [eps])[0],
        lambda codes: eps * np.abs(codes).sum() + l2 * np.sum(codes**2),
        certificate,
    )


def _small_lassos() -> Iterator[tuple[CodingProblem, float]]:
    for n_atoms in (500, 1000):
        atoms, queries = _digits(n_atoms)
        for eps, n_queries in ((0.002, 1000), (0.02, 2000), (0.2, 10_000)):
            yield _lasso("Lasso", atoms, queries[:n_queries], eps), eps


def lasso() -> Iterator[Comparison]:
    """Compare the lasso with SPAMS's on small dictionaries."""
    rows = [
        compare(problem, "`spams.lasso`", peers.spams_lasso(eps), len(problem.queries) // 20)
        for problem, eps in _small_lassos()
    ]
    yield from rows
    ours = statistics.geometric_mean(row.seconds for row in rows)
    theirs = statistics.geometric_mean(row.peer_seconds for row in rows)
    yield Comparison("Lasso, geometric mean of those six", "`spams.lasso`", ours, theirs)


def sklearn() -> Iterator[Comparison]:
    """Compare the lasso with scikit-learn's on small dictionaries."""
    for problem, eps in _small_lassos():
        n_trial = len(problem.queries) // 250
        yield compare(problem, "`sparse_encode`", peers.sklearn_lasso(eps), n_trial)


def large() -> Iterator[Comparison]:
    """Compare the lasso with SPAMS's on all 60,000 digits."""
    atoms, queries = _digits(60_000)
    for eps, n_trial in ((0.02, 3), (0.2, 6)):
        problem = _lasso("Lasso", atoms, queries[:500], eps)
        row = compare(problem, "`spams.lasso`", peers.spams_lasso(eps, gram=False), n_trial)
        yield replace(row, note=f"{row.note}; crdask allocates {_peak_megabytes(problem):.0f} MB")


def _peak_megabytes(problem: CodingProblem) -> float:
    tracemalloc.start()
    problem.code(problem.coder)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def yale() -> Iterator[Comparison]:
    """Compare the lasso with SPAMS's on faces, whose atoms are much alike."""
    faces = datasets.yale_b()
    order = np.random.RandomState(0).permutation(len(faces.labels))
    features = datasets.gaussian_features(faces.samples, 300)[order]
    chosen = datasets.first_per_class(faces.labels[order], 30)
    for eps in (0.002, 0.02, 0.2):
        problem = _lasso(
            "Lasso, Yale B, d = 300", features[chosen], np.delete(features, chosen, 0), eps
        )
        yield compare(problem, "`spams.lasso`", peers.spams_lasso(eps), int(min(2e4 * eps, 400)))


def elastic_net() -> Iterator[Comparison]:
    """Compare the elastic net with SPAMS's."""
    atoms, queries = _digits(1000)
    for eps, l2 in ((0.02, 0.01), (0.2, 0.1)):
        problem = _lasso(f"Elastic net, l2 {l2:g}", atoms, queries[:2000], eps, l2)
        yield compare(problem, "`spams.lasso`", peers.spams_lasso(eps, l2), 150)


def omp() -> Iterator[Comparison]:
    """Compare OMP with SPAMS's.

    SPAMS leaves a shorter residual with as many atoms, so crdask also takes enough to match it.
    """
    atoms, queries = _digits(1000)

    def pursuit(count: int) -> CodingProblem:
        def coder(atoms: Floats, queries: Floats) -> Any:
            return OMP(atoms).solve(queries, [count])[0]

        return CodingProblem(f"OMP, {count} of 1,000 atoms", atoms, queries, coder, lambda _: 0.0)

    for count in (10, 30):
        modes = peers.spams_omp(count)
        problem = pursuit(count)
        yield compare(problem, f"`spams.omp`, {count} atoms", modes, 500)
        goal = min(problem.objective(problem.code(mode, 500)) for mode in modes.values())
        longer = map(pursuit, range(count + 1, 80))
        problem = next(w for w in longer if w.objective(w.code(w.coder, 500)) <= goal)
        yield compare(problem, f"`spams.omp`, {count} atoms", modes, 500)


def group_lasso() -> Iterator[Comparison]:
    """Compare the group lasso with those of skglm and celer."""
    atoms, queries = _digits(1000)

    def coder(atoms: Floats, queries: Floats, eps: float) -> Floats:
        return GroupLasso(atoms, np.arange(0, 1001, 100)).solve(queries, [eps])[0]

    def penalty(codes: Floats, eps: float) -> float:
        return float(eps * np.linalg.norm(codes.reshape(-1, 100), axis=1).sum())

    for eps in (0.02, 0.2):
        name = f"Group lasso, 1,000 atoms, eps {eps:g}"
        problem = CodingProblem(
            name, atoms, queries[:500], partial(coder, eps=eps), partial(penalty, eps=eps)
        )
        yield compare(problem, "skglm or celer", peers.group_lassos(eps, [100] * 10), 2)


GROUPS = {
    group.__name__: group for group in (lasso, sklearn, large, yale, elastic_net, omp, group_lasso)
}


@click.command(help=__doc__)
@click.argument("groups", nargs=-1, type=click.Choice(list(GROUPS)))
def main(groups: tuple[str, ...]) -> None:
    peers.load_spams()  # A library loaded later would escape the limit on threads.
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn|skglm|celer")
        print_comparisons(chain.from_iterable(GROUPS[name]() for name in groups or GROUPS))
