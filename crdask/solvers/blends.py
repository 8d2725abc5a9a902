"""The combiners' inner loops: exact CROC paths, boosting rounds and the softmax.

scores : (n_samples, n_candidates, n_classes); the least wins, and a tie goes to the first class.
labels : (n_samples,); a label past the last class is never right.
pairs : (n_pairs, 2), candidates mixed as (1 − λ)·first + λ·second.
"""

import math

import numpy as np

from crdask.arrays import Bools, Floats, Ints
from crdask.solvers.compiled import REORDER, inner, kernel

TIE = 1e-12
TILE = 512
LOG_2 = math.log(2)
TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
# Odds below exp(−30) change no sum, and their products would be subnormal, which is slow.
LEAST_LOG_ODDS = -30.0


@kernel(fastmath={"contract"}, forceinline=True)
def _exp(x: float) -> float:
    """exp(x) for −700 ≤ x ≤ 0, to 13 digits. Unlike the C library's, it lets a loop vectorise."""
    twos = np.floor(x * (1 / LOG_2) + 0.5)
    rest, series = x - twos * LOG_2, 0.0
    for coefficient in TAYLOR:
        series = series * rest + coefficient
    return series * np.int64((np.int32(twos) + 1023) << 52).view(np.float64)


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
def argmin_by_candidate(scores: Floats) -> Ints:
    """(n_candidates, n_samples): the argmin over classes."""
    winners = np.empty((scores.shape[1], len(scores)), np.int64)
    for sample in range(len(scores)):
        for candidate in range(scores.shape[1]):
            winner, least = 0, scores[sample, candidate, 0]
            for label in range(1, scores.shape[2]):
                score = scores[sample, candidate, label]
                winner, least = label if score < least else winner, min(least, score)
            winners[candidate, sample] = winner
    return winners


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
def correct_intervals(
    scores: Floats, labels: Ints, sample_margins: Floats, first: int, second: int
) -> tuple[Ints, Floats, Floats]:
    """The samples that may be wrong at some λ, and the lowest and highest λ at which each is right.

    sample_margins : the `margins`.
    """
    rows, count = np.empty(len(labels), np.int64), 0
    low, high = np.empty(len(labels)), np.empty(len(labels))
    for sample in range(len(labels)):
        if max(sample_margins[first, sample], sample_margins[second, sample]) >= 0:
            ends = _interval(scores[sample, first], scores[sample, second], labels[sample])
            rows[count], (low[count], high[count]), count = sample, ends, count + 1
    return rows[:count], low[:count], high[:count]


@kernel
def margins(scores: Floats, labels: Ints) -> Floats:
    """(n_candidates, n_samples): the true class's score less the best rival's."""
    result = np.full((scores.shape[1], len(labels)), np.inf)
    for sample, label in enumerate(labels):
        for candidate in range(scores.shape[1] if label < scores.shape[2] else 0):
            rival = np.inf
            for other in range(scores.shape[2]):
                rival = min(rival, np.inf if other == label else scores[sample, candidate, other])
            result[candidate, sample] = scores[sample, candidate, label] - rival
    return result


@kernel(fastmath=REORDER)
def _moments(values: Floats, weights: Floats) -> tuple[float, float]:
    first = second = 0.0
    for sample in range(len(values)):
        first += weights[sample] * values[sample]
        second += weights[sample] * values[sample] ** 2
    return first, second


@kernel(fastmath=REORDER)
def _reweight(logs: Floats, weights: Floats, values: Floats, step: float) -> float:
    """Multiply the distribution by exp(step·value) and normalise it. Returns log Z.

    The logarithms are kept, so that no weight overflows or is lost for good to underflow.
    """
    top, total = -np.inf, 0.0
    for sample in range(len(logs)):
        logs[sample] += step * values[sample]
        top = max(top, logs[sample])
    for sample in range(len(logs)):
        weights[sample] = _exp(max(logs[sample] - top, -600.0))
        total += weights[sample]
    log_z, share = top + np.log(total), 1 / total
    for sample in range(len(logs)):
        logs[sample] -= log_z
        weights[sample] *= share
    return float(log_z)


@kernel
def boost(
    sample_margins: Floats, start: Floats, rounds: int, taylor: bool
) -> tuple[Ints, Floats, Floats]:
    """Chi and Porikli's Algorithm 1, or its Taylor form (35), on `margins`.

    Returns each round's candidate, step and log Z. Only a candidate with ε < 0 is picked, as any
    other's step would clip to zero.
    """
    picks, steps, log_z = np.empty(rounds, np.int64), np.empty(rounds), np.empty(rounds)
    weights, logs, bounds = start.copy(), np.log(start), np.zeros(len(sample_margins))
    for candidate in range(len(sample_margins)):
        for gap in sample_margins[candidate]:
            bounds[candidate] = max(bounds[candidate], abs(gap))
    n_rounds = 0
    while n_rounds < rounds:
        best = 0.0
        for candidate in range(len(sample_margins)):
            edge, square = _moments(sample_margins[candidate], weights)
            if edge >= -TIE * bounds[candidate] or square == 0:
                continue
            merit = edge * edge / square if taylor else -edge / bounds[candidate]
            if merit > best:
                best, picks[n_rounds] = merit, candidate
                capped = min(merit, 1 - TIE)  # |ε| = b would take an infinite step
                steps[n_rounds] = (
                    -edge / square if taylor else np.arctanh(capped) / bounds[candidate]
                )
        if best == 0:
            break
        log_z[n_rounds] = _reweight(logs, weights, sample_margins[picks[n_rounds]], steps[n_rounds])
        n_rounds += 1
    return picks[:n_rounds], steps[:n_rounds], log_z[:n_rounds]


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


@kernel(fastmath=REORDER)
def advantages(scores: Floats) -> tuple[Floats, Floats, Floats]:
    """How far each score is below its sample's mean: (n_candidates, n_classes, n_samples).

    Also returns, by (sample, candidate), the scores' variance and their greatest size.
    """
    n_samples, n_candidates, n_classes = scores.shape
    result = np.empty((n_candidates, n_classes, n_samples), np.float32)
    means, variances = np.empty(n_samples), np.empty((n_samples, n_candidates))
    magnitudes = np.empty_like(variances)
    for first in range(0, n_samples, 64):  # what is transposed then stays in the cache
        samples = range(first, min(first + 64, n_samples))
        for candidate in range(n_candidates):
            for sample in samples:
                means[sample], variances[sample, candidate], magnitudes[sample, candidate] = (
                    _mean_variance_magnitude(scores[sample, candidate])
                )
            for label in range(n_classes):
                for sample in samples:
                    result[candidate, label, sample] = (
                        means[sample] - scores[sample, candidate, label]
                    )
    return result, variances, magnitudes


@inner
def _mean_variance_magnitude(row: Floats) -> tuple[float, float, float]:
    total = squares = size = 0.0
    for label in range(len(row)):
        total, size = total + row[label], max(size, abs(row[label]))
    mean = total / len(row)
    for label in range(len(row)):
        squares += (row[label] - mean) ** 2
    return mean, squares / len(row), size


@inner
def _dot(a: Floats, b: Floats, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


@kernel(fastmath=REORDER)
def softmax(
    class_advantages: Floats, mix: Floats, intercepts: Floats, probabilities: Floats
) -> Floats:
    """Put softmax(mix·evidence + intercepts) in `probabilities`; return the log of each normaliser."""
    n_classes, n_samples = probabilities.shape
    tops, totals = np.full(n_samples, -np.inf), np.zeros(n_samples)
    for label in range(n_classes):
        logits, intercept = probabilities[label], intercepts[label]
        for i in range(n_samples):
            logits[i] = intercept
        for candidate in range(len(mix)):
            row, weight = class_advantages[candidate, label], mix[candidate]
            for i in range(n_samples if weight else 0):
                logits[i] += weight * row[i]
        for i in range(n_samples):
            tops[i] = max(tops[i], logits[i])
    for label in range(n_classes):
        odds = probabilities[label]
        for i in range(n_samples):
            odds[i] = _exp(max(odds[i] - tops[i], LEAST_LOG_ODDS))
            totals[i] += odds[i]
    for i in range(n_samples):
        tops[i], totals[i] = tops[i] + math.log(totals[i]), 1 / totals[i]
    for label in range(n_classes):
        for i in range(n_samples):
            probabilities[label, i] *= totals[i]
    return tops


@kernel(fastmath=REORDER)
def expectations(class_advantages: Floats, probabilities: Floats) -> Floats:
    """(n_candidates, n_samples): the evidence's mean over the classes."""
    means = np.zeros((len(class_advantages), probabilities.shape[1]))
    for label in range(len(probabilities)):
        for candidate in range(len(class_advantages)):
            for i in range(probabilities.shape[1]):
                means[candidate, i] += (
                    probabilities[label, i] * class_advantages[candidate, label, i]
                )
    return means


@kernel(fastmath=REORDER)
def covariances(
    class_advantages: Floats, probabilities: Floats, weights: Floats, means: Floats, free: Ints
) -> tuple[Floats, Floats]:
    """Under chances·weights: the `free` candidates' with each other, and with each class."""
    among, cross = np.zeros((len(free), len(free))), np.zeros((len(probabilities), len(free)))
    deviations, weighted = np.zeros((len(free), TILE)), np.zeros(TILE)
    for first in range(0, len(weights), TILE):
        size, tile_weights = min(TILE, len(weights) - first), weights[first:]
        for label in range(len(probabilities)):
            class_probabilities = probabilities[label, first:]
            for winner in range(len(free)):
                row, mean = (
                    class_advantages[free[winner], label, first:],
                    means[free[winner], first:],
                )
                deviation, total = deviations[winner], 0.0
                for i in range(size):
                    deviation[i] = row[i] - mean[i]
                    weighted[i] = deviation[i] * class_probabilities[i] * tile_weights[i]
                    total += weighted[i]
                cross[label, winner] += total
                for other in range(winner + 1):
                    among[winner, other] += _dot(weighted, deviations[other], size)
                    among[other, winner] = among[winner, other]
    return among, cross
