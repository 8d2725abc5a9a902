"""The combiners' inner loops: exact CROC paths, boosting rounds and the softmax.

The lowest score wins, and a tie goes to the first class. A label past the last class is never
right. Each public function allocates the arrays that the kernel of its name then fills.
"""

import math

import numpy as np

from crdask.arrays import Bools, Floats, Ints
from crdask.solvers.compiled import inner, kernel

# Errors and edges that differ by less than this are equal.
TIE = 1e-12
# The samples that `covariances` takes at a time, so that they stay in the processor's cache.
TILE = 512
LOG_2 = math.log(2)
TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
# Odds below exp(−30) change no sum, and their products would be subnormal, which is slow.
LEAST_LOG_ODDS = -30.0


@kernel(allocates=False, fastmath={"contract"}, forceinline=True)
def _exp(x: float) -> float:
    """Return exp(x) for −700 ≤ x ≤ 0, to 13 digits. Unlike libm's, it lets a loop vectorise."""
    twos = np.floor(x * (1 / LOG_2) + 0.5)
    rest = x - twos * LOG_2
    series = 0.0
    for coefficient in TAYLOR:
        series = series * rest + coefficient
    return series * np.int64((np.int32(twos) + 1023) << 52).view(np.float64)


def weighted_sum(scores: Floats, weights: Floats) -> Floats:
    """Return the sum of the candidates' `scores` under their `weights`, (n_samples, n_classes).

    `scores` is (n_samples, n_candidates, n_classes). A candidate of no weight is not read, so it
    may hold NaN.
    """
    blended = np.zeros((len(scores), scores.shape[2]))
    _weighted_sum(scores, weights, blended)
    return blended


@kernel(allocates=False)
def _weighted_sum(scores: Floats, weights: Floats, blended: Floats) -> None:
    for sample in range(len(scores)):
        for candidate in range(len(weights)):
            weight = weights[candidate]
            if weight != 0:
                for label in range(scores.shape[2]):
                    blended[sample, label] += weight * scores[sample, candidate, label]


def argmin_by_candidate(scores: Floats) -> Ints:
    """Return the class of each lowest score, as (n_candidates, n_samples).

    `scores` is (n_samples, n_candidates, n_classes).
    """
    winners = np.empty((scores.shape[1], len(scores)), np.int64)
    _argmin_by_candidate(scores, winners)
    return winners


@kernel(allocates=False)
def _argmin_by_candidate(scores: Floats, winners: Ints) -> None:
    for sample in range(len(scores)):
        for candidate in range(scores.shape[1]):
            winner = 0
            least = scores[sample, candidate, 0]
            for label in range(1, scores.shape[2]):
                score = scores[sample, candidate, label]
                winner = label if score < least else winner
                least = min(least, score)
            winners[candidate, sample] = winner


@kernel(allocates=False)
def _interval(first: Floats, second: Floats, label: int) -> tuple[float, float]:
    """Return the closed interval of λ on which one sample is right; it is empty if low > high.

    The blended scores are (1 − λ)·first + λ·second.
    """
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


def correct_intervals(
    scores: Floats, labels: Ints, margin: Floats, first: int, second: int
) -> tuple[Ints, Floats, Floats]:
    """Find the λ at which the blend (1 − λ)·first + λ·second gets each sample right.

    Parameters
    ----------
    scores : (n_samples, n_candidates, n_classes)
    labels : (n_samples,)
    margin : (n_candidates, n_samples)
        The result of `margins`.
    first, second
        The indices of the two candidates.

    Returns
    -------
    rows : (n_rows,)
        The samples that may be wrong at some λ. The others are right at every λ.
    low, high : (n_rows,)
        The lowest and highest λ at which each is right. If it never is, low > high.
    """
    rows = np.empty(len(labels), np.int64)
    low, high = np.empty(len(labels)), np.empty(len(labels))
    count = _correct_intervals(scores, labels, margin, first, second, rows, low, high)
    return rows[:count], low[:count], high[:count]


@kernel(allocates=False)
def _correct_intervals(
    scores: Floats,
    labels: Ints,
    margin: Floats,
    first: int,
    second: int,
    rows: Ints,
    low: Floats,
    high: Floats,
) -> int:
    count = 0
    for sample in range(len(labels)):
        if max(margin[first, sample], margin[second, sample]) >= 0:
            rows[count] = sample
            low[count], high[count] = _interval(
                scores[sample, first], scores[sample, second], labels[sample]
            )
            count += 1
    return count


def margins(scores: Floats, labels: Ints) -> Floats:
    """Return the true class's score less the best rival's, as (n_candidates, n_samples).

    `scores` is (n_samples, n_candidates, n_classes) and `labels` is (n_samples,). A margin is
    negative where the candidate is right, and infinite for a label past the last class.
    """
    result = np.full((scores.shape[1], len(labels)), np.inf)
    _margins(scores, labels, result)
    return result


@kernel(allocates=False)
def _margins(scores: Floats, labels: Ints, result: Floats) -> None:
    for sample in range(len(labels)):
        label = labels[sample]
        if label >= scores.shape[2]:
            continue
        for candidate in range(scores.shape[1]):
            rival = np.inf
            for other in range(scores.shape[2]):
                rival = min(rival, np.inf if other == label else scores[sample, candidate, other])
            result[candidate, sample] = scores[sample, candidate, label] - rival


@inner
def _moments(values: Floats, weights: Floats) -> tuple[float, float]:
    """Return the weighted sums of the values and of their squares."""
    first = second = 0.0
    for sample in range(len(values)):
        first += weights[sample] * values[sample]
        second += weights[sample] * (values[sample] * values[sample])
    return first, second


@inner
def _reweight(logs: Floats, weights: Floats, values: Floats, step: float) -> float:
    """Multiply the samples' weights by exp(step·value), normalise them, and return log Z.

    Their logarithms are kept in `logs`, so that no weight overflows or is lost for good to
    underflow.
    """
    top = -np.inf
    total = 0.0
    for sample in range(len(logs)):
        logs[sample] += step * values[sample]
        top = max(top, logs[sample])
    for sample in range(len(logs)):
        weights[sample] = _exp(max(logs[sample] - top, -600.0))
        total += weights[sample]
    log_z = top + np.log(total)
    share = 1 / total
    for sample in range(len(logs)):
        logs[sample] -= log_z
        weights[sample] *= share
    return float(log_z)


@kernel(allocates=False)
def _take_logs(weights: Floats, logs: Floats) -> None:
    """Fill `logs` by the logarithm that `_reweight` takes; NumPy's may differ in the last bit."""
    for sample in range(len(weights)):
        logs[sample] = np.log(weights[sample])


def boost(margin: Floats, start: Floats, rounds: int, taylor: bool) -> tuple[Ints, Floats, Floats]:
    """Run Chi and Porikli's Algorithm 1, or its Taylor form (35).

    Only a candidate whose weighted mean margin ε is negative is picked, as any other's step would
    clip to zero.

    Parameters
    ----------
    margin : (n_candidates, n_samples)
        The result of `margins`.
    start : (n_samples,)
        The samples' first weights, which sum to 1.
    rounds
        The most rounds to run. Boosting ends sooner if no candidate can be picked.
    taylor
        Whether to use the Taylor form.

    Returns
    -------
    picks, steps, log_z : (n_rounds,)
        Each round's candidate, its step, and the log of the weights' normaliser Z.
    """
    picks = np.empty(rounds, np.int64)
    steps = np.empty(rounds)
    log_z = np.empty(rounds)
    logs = np.empty_like(start)
    bounds = np.zeros(len(margin))
    n_rounds = _boost(margin, taylor, start.copy(), logs, bounds, picks, steps, log_z)
    return picks[:n_rounds], steps[:n_rounds], log_z[:n_rounds]


@kernel(allocates=False)
def _boost(
    margin: Floats,
    taylor: bool,
    weights: Floats,
    logs: Floats,
    bounds: Floats,
    picks: Ints,
    steps: Floats,
    log_z: Floats,
) -> int:
    _take_logs(weights, logs)
    for candidate in range(len(margin)):
        for sample in range(margin.shape[1]):
            bounds[candidate] = max(bounds[candidate], abs(margin[candidate, sample]))
    n_rounds = 0
    while n_rounds < len(picks):
        best = 0.0
        for candidate in range(len(margin)):
            edge, square = _moments(margin[candidate], weights)
            if edge >= -TIE * bounds[candidate] or square == 0:
                continue
            merit = edge * edge / square if taylor else -edge / bounds[candidate]
            if merit > best:
                best = merit
                picks[n_rounds] = candidate
                capped = min(merit, 1 - TIE)  # |ε| = b would take an infinite step
                steps[n_rounds] = (
                    -edge / square if taylor else np.arctanh(capped) / bounds[candidate]
                )
        if best == 0:
            break
        log_z[n_rounds] = _reweight(logs, weights, margin[picks[n_rounds]], steps[n_rounds])
        n_rounds += 1
    return n_rounds


def samme(wrong: Bools, start: Floats, rounds: int, n_classes: int) -> Floats:
    """Run SAMME, the multi-class AdaBoost, and return each candidate's summed steps.

    Parameters
    ----------
    wrong : (n_candidates, n_samples)
        Where each candidate is wrong.
    start : (n_samples,)
        The samples' first weights, which sum to 1.
    rounds
        The most rounds to run. It ends sooner if a candidate is faultless, or none beats guessing.
    n_classes
        The number of classes, which sets the error of guessing.

    Returns
    -------
    (n_candidates,)
    """
    votes = np.zeros(len(wrong))
    mistakes = wrong.astype(np.float64, order="C")
    _samme(mistakes, rounds, n_classes, start.copy(), np.empty_like(start), votes)
    return votes


@kernel(allocates=False)
def _samme(
    mistakes: Floats, rounds: int, n_classes: int, weights: Floats, logs: Floats, votes: Floats
) -> None:
    _take_logs(weights, logs)
    for _ in range(rounds):
        pick = 0
        least = np.inf
        for candidate in range(len(mistakes)):
            error = _moments(mistakes[candidate], weights)[0]
            if error < least - TIE:
                pick = candidate
                least = error
        if least >= 1 - 1 / n_classes - 1e-9:
            break
        step = np.log((1 - least) / max(least, TIE)) + np.log(n_classes - 1)
        votes[pick] += step
        if least <= TIE:
            break
        _reweight(logs, weights, mistakes[pick], step)


def advantages(scores: Floats) -> tuple[Floats, Floats, Floats]:
    """Return how far each score lies below its mean over the classes, with two statistics.

    `scores` is (n_samples, n_candidates, n_classes).

    Returns
    -------
    advantages : (n_candidates, n_classes, n_samples)
        The mean less the score, in float32.
    variances, magnitudes : (n_samples, n_candidates)
        The scores' variance over the classes, and their largest absolute value.
    """
    n_samples, n_candidates, n_classes = scores.shape
    result = np.empty((n_candidates, n_classes, n_samples), np.float32)
    variances = np.empty((n_samples, n_candidates))
    magnitudes = np.empty_like(variances)
    _advantages(scores, np.empty(n_samples), result, variances, magnitudes)
    return result, variances, magnitudes


@inner
def _advantages(
    scores: Floats, means: Floats, result: Floats, variances: Floats, magnitudes: Floats
) -> None:
    n_samples, n_candidates, n_classes = scores.shape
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


@inner
def _mean_variance_magnitude(row: Floats) -> tuple[float, float, float]:
    total = squares = size = 0.0
    for label in range(len(row)):
        total += row[label]
        size = max(size, abs(row[label]))
    mean = total / len(row)
    for label in range(len(row)):
        deviation = row[label] - mean
        squares += deviation * deviation
    return mean, squares / len(row), size


@inner
def _dot(a: Floats, b: Floats, n: int) -> float:
    total = 0.0
    for i in range(n):
        total += a[i] * b[i]
    return total


def softmax(advantage: Floats, mix: Floats, intercepts: Floats, probabilities: Floats) -> Floats:
    """Compute softmax(Σₜ mixₜ·advantageₜ + intercepts) over the classes, for each sample.

    Parameters
    ----------
    advantage : (n_candidates, n_classes, n_samples)
    mix : (n_candidates,)
    intercepts : (n_classes,)
    probabilities : (n_classes, n_samples)
        The array that receives the softmax.

    Returns
    -------
    (n_samples,)
        The log of each sample's normaliser.
    """
    tops = np.full(probabilities.shape[1], -np.inf)
    _softmax(advantage, mix, intercepts, probabilities, tops, np.zeros(len(tops)))
    return tops


@inner
def _softmax(
    advantage: Floats,
    mix: Floats,
    intercepts: Floats,
    probabilities: Floats,
    tops: Floats,
    totals: Floats,
) -> None:
    n_classes, n_samples = probabilities.shape
    for label in range(n_classes):
        logits = probabilities[label]
        intercept = intercepts[label]
        for i in range(n_samples):
            logits[i] = intercept
        for candidate in range(len(mix)):
            row = advantage[candidate, label]
            weight = mix[candidate]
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
        tops[i] += math.log(totals[i])
        totals[i] = 1 / totals[i]
    for label in range(n_classes):
        for i in range(n_samples):
            probabilities[label, i] *= totals[i]


def expectations(advantage: Floats, probabilities: Floats) -> Floats:
    """Return the mean `advantage` under the `probabilities`, as (n_candidates, n_samples).

    The arguments' shapes are as for `softmax`.
    """
    means = np.zeros((len(advantage), probabilities.shape[1]))
    _expectations(advantage, probabilities, means)
    return means


@inner
def _expectations(advantage: Floats, probabilities: Floats, means: Floats) -> None:
    for label in range(len(probabilities)):
        for candidate in range(len(advantage)):
            for i in range(probabilities.shape[1]):
                means[candidate, i] += probabilities[label, i] * advantage[candidate, label, i]


def covariances(
    advantage: Floats, probabilities: Floats, weights: Floats, means: Floats, free: Ints
) -> tuple[Floats, Floats]:
    """Return the blocks of the log-loss's Hessian that involve some candidates.

    Each is a covariance over the classes under the probabilities, summed over the weighted samples.

    Parameters
    ----------
    advantage : (n_candidates, n_classes, n_samples)
    probabilities : (n_classes, n_samples)
    weights : (n_samples,)
    means : (n_candidates, n_samples)
        The result of `expectations`.
    free : (n_free,)
        The indices of the candidates.

    Returns
    -------
    among : (n_free, n_free)
        The covariances of their advantages with each other.
    cross : (n_classes, n_free)
        The covariances of their advantages with each class's indicator.
    """
    among = np.zeros((len(free), len(free)))
    cross = np.zeros((len(probabilities), len(free)))
    deviations = np.empty((len(free), TILE))
    weighted = np.empty(TILE)
    _covariances(advantage, probabilities, weights, means, free, deviations, weighted, among, cross)
    return among, cross


@inner
def _covariances(
    advantage: Floats,
    probabilities: Floats,
    weights: Floats,
    means: Floats,
    free: Ints,
    deviations: Floats,
    weighted: Floats,
    among: Floats,
    cross: Floats,
) -> None:
    for first in range(0, len(weights), TILE):
        size = min(TILE, len(weights) - first)
        tile_weights = weights[first:]
        for label in range(len(probabilities)):
            class_probabilities = probabilities[label, first:]
            for index in range(len(free)):
                row = advantage[free[index], label, first:]
                mean = means[free[index], first:]
                deviation = deviations[index]
                total = 0.0
                for i in range(size):
                    deviation[i] = row[i] - mean[i]
                    weighted[i] = deviation[i] * class_probabilities[i] * tile_weights[i]
                    total += weighted[i]
                cross[label, index] += total
                for other in range(index + 1):
                    among[index, other] += _dot(weighted, deviations[other], size)
                    among[other, index] = among[index, other]
