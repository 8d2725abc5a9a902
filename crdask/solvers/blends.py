"""The combiners' inner loops: weighted sums, exact CROC paths and boosting rounds.

scores : (n_samples, n_candidates, n_classes); the least wins, and a tie goes to the first class.
labels : (n_samples,); a label past the last class is never right.
pairs : (n_pairs, 2), candidates mixed as (1 − λ)·first + λ·second.
"""

import numpy as np

from crdask.arrays import Bools, Floats, Ints
from crdask.solvers.compiled import REORDER, kernel

TIE = 1e-12


@kernel
def weighted_sum(scores: Floats, weights: Floats) -> Floats:
    """(n_samples, n_classes). A candidate of no weight is not read, so it may hold NaN."""
    blended = np.zeros((len(scores), scores.shape[2]))
    for sample in range(len(scores)):
        for candidate, weight in enumerate(weights):
            if weight != 0:
                for label in range(scores.shape[2]):
                    blended[sample, label] += weight * scores[sample, candidate, label]
    return blended


@kernel
def _interval(first: Floats, second: Floats, label: int) -> tuple[float, float]:
    """The closed interval of λ on which one sample is right; empty if low > high."""
    if label >= len(first):
        return 1.0, 0.0
    low, high = 0.0, 1.0
    for rival in range(len(first)):
        start = np.float64(first[label]) - np.float64(first[rival])
        end = np.float64(second[label]) - np.float64(second[rival])
        if rival == label or (start < 0 and end < 0):
            continue
        wins_ties = label < rival
        if start == end:
            if start > 0 or not wins_ties:
                return 1.0, 0.0
            continue
        crossing = start / (start - end)
        if start > end:
            low = max(low, crossing if wins_ties else np.nextafter(crossing, np.inf))
        else:
            high = min(high, crossing if wins_ties else np.nextafter(crossing, -np.inf))
    return low, high


@kernel
def right_intervals(scores: Floats, labels: Ints, first: int, second: int) -> Floats:
    """(2, n_samples): the lowest and highest λ at which each sample is right."""
    ends = np.empty((2, len(labels)))
    for sample in range(len(labels)):
        ends[0, sample], ends[1, sample] = _interval(
            scores[sample, first], scores[sample, second], labels[sample]
        )
    return ends


@kernel
def path_counts(scores: Floats, labels: Ints, pairs: Ints, grid: Floats) -> Ints:
    """(n_pairs, len(grid)): how many samples are right at each λ of an ascending grid."""
    changes = np.zeros((len(pairs), len(grid) + 1), dtype=np.int64)
    for sample in range(len(labels)):
        for pair in range(len(pairs)):
            low, high = _interval(
                scores[sample, pairs[pair, 0]], scores[sample, pairs[pair, 1]], labels[sample]
            )
            if low <= high:
                changes[pair, 0 if low <= grid[0] else np.searchsorted(grid, low)] += 1
                changes[pair, -1 if high >= grid[-1] else np.searchsorted(grid, high, "right")] -= 1
    for step in range(1, len(grid)):
        changes[:, step] += changes[:, step - 1]
    return changes[:, :-1]


@kernel
def margins(scores: Floats, labels: Ints) -> Floats:
    """(n_candidates, n_samples): the true class's score less the best rival's."""
    found = np.empty((scores.shape[1], len(labels)))
    for sample in range(len(labels)):
        for candidate in range(scores.shape[1]):
            row, rival = scores[sample, candidate], np.inf
            for other in range(len(row)):
                if other != labels[sample]:
                    rival = min(rival, row[other])
            found[candidate, sample] = row[labels[sample]] - rival
    return found


@kernel(fastmath=REORDER)
def _moments(values: Floats, weights: Floats) -> tuple[float, float]:
    first = second = 0.0
    for sample in range(len(values)):
        first += weights[sample] * values[sample]
        second += weights[sample] * values[sample] ** 2
    return first, second


@kernel
def _reweight(logs: Floats, weights: Floats, values: Floats, step: float) -> float:
    """Multiply the distribution by exp(step·value) and normalise it. Returns log Z.

    The logarithms are kept, so that no weight overflows or is lost for good to underflow.
    """
    top, total = -np.inf, 0.0
    for sample in range(len(logs)):
        logs[sample] += step * values[sample]
        top = max(top, logs[sample])
    for sample in range(len(logs)):
        weights[sample] = np.exp(logs[sample] - top)
        total += weights[sample]
    log_z = top + np.log(total)
    for sample in range(len(logs)):
        logs[sample] -= log_z
        weights[sample] /= total
    return float(log_z)


@kernel
def boost(gaps: Floats, start: Floats, rounds: int, taylor: bool) -> tuple[Ints, Floats, Floats]:
    """Chi and Porikli's Algorithm 1, or its Taylor form (35), on `margins`.

    Returns each round's candidate, step and log Z. Only a candidate with ε < 0 is picked, as any
    other's step would clip to zero.
    """
    picks, steps, log_z = np.empty(rounds, np.int64), np.empty(rounds), np.empty(rounds)
    weights, logs, bounds = start.copy(), np.log(start), np.zeros(len(gaps))
    for candidate in range(len(gaps)):
        for gap in gaps[candidate]:
            bounds[candidate] = max(bounds[candidate], abs(gap))
    done = 0
    while done < rounds:
        best = 0.0
        for candidate in range(len(gaps)):
            edge, square = _moments(gaps[candidate], weights)
            if edge >= -TIE * bounds[candidate] or square == 0:
                continue
            merit = edge * edge / square if taylor else -edge / bounds[candidate]
            if merit > best:
                best, picks[done] = merit, candidate
                capped = min(merit, 1 - TIE)  # |ε| = b would take an infinite step
                steps[done] = -edge / square if taylor else np.arctanh(capped) / bounds[candidate]
        if best == 0:
            break
        log_z[done] = _reweight(logs, weights, gaps[picks[done]], steps[done])
        done += 1
    return picks[:done], steps[:done], log_z[:done]


@kernel
def samme(wrong: Bools, start: Floats, rounds: int, n_classes: int) -> Floats:
    """Each candidate's summed SAMME steps, from its (n_candidates, n_samples) mistakes."""
    mistakes = wrong.astype(np.float64)
    weights, logs, votes = start.copy(), np.log(start), np.zeros(len(wrong))
    for _ in range(rounds):
        pick, least = 0, np.inf
        for candidate in range(len(wrong)):
            error = _moments(mistakes[candidate], weights)[0]
            if error < least - TIE:
                pick, least = candidate, error
        if least >= 1 - 1 / n_classes - 1e-9:
            break
        step = np.log((1 - least) / max(least, TIE)) + np.log(n_classes - 1)
        votes[pick] += step
        if least <= TIE:
            break
        _reweight(logs, weights, mistakes[pick], step)
    return votes
