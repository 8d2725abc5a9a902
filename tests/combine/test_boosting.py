import formulas as plain
import numpy as np
import pytest
from synthetic import noisy_scores

from crdask.combine.base import Member
from crdask.combine.blend import ValidationScores
from crdask.combine.boosting import AdaBoost, CRBoost, CRBoostT
from crdask.combine.registry import COMBINERS


def members(count):
    return [Member(str(i), "m", "collaborative" if i else "subspace") for i in range(count)]


def evidence_of(scores, labels):
    return ValidationScores(
        np.asarray(scores, float), np.asarray(labels), np.arange(len(labels)) % 5
    )


@pytest.mark.parametrize("combiner", [CRBoost(rounds=25), CRBoostT(rounds=6)])
@pytest.mark.parametrize("seed", range(5))
def test_weights_and_bound_are_those_of_algorithm_1(combiner, seed):
    scores, labels = noisy_scores(120, 4, 5, seed)
    weights, bound = plain.boosting(scores, labels, combiner.rounds, combiner.taylor)
    rounds = combiner.run(evidence_of(scores, labels))
    np.testing.assert_allclose(rounds.weights(4), weights, atol=1e-9)
    assert rounds.bounds[-1] == pytest.approx(bound)


@pytest.mark.parametrize("combiner", [CRBoost(), CRBoostT(), CRBoost(domain="shares")])
@pytest.mark.parametrize("seed", range(10))
def test_the_validation_error_stays_under_the_bound_of_theorem_4_1(combiner, seed):
    count = 1 + seed % 4
    progress = combiner.progress(
        evidence_of(*noisy_scores(100, count, 2 + seed % 5, seed)), members(count)
    )
    assert progress
    assert all(error <= bound for _, error, bound in progress)


@pytest.mark.parametrize("combiner", [CRBoost(), CRBoostT()])
def test_a_confidently_wrong_candidate_does_not_end_the_loop(combiner):
    scores, labels = noisy_scores(100, 3, 3, 0)
    scores[:, 0] = np.eye(3)[labels]
    weights = combiner.learn(evidence_of(scores, labels), members(3)).weights
    assert weights[0] == 0
    assert weights[1:].all()


RIGHT, WRONG, FLAT = [0, 1], [1, 0], [1, 1]


@pytest.mark.parametrize("name", COMBINERS)
@pytest.mark.parametrize(
    ("rows", "best"),
    [
        ([[WRONG, RIGHT]] * 4, 1),  # |ε| = b
        ([[WRONG, FLAT]] * 4, None),  # b = 0, and no candidate with ε < 0
        ([[WRONG, [0, 1e-30]], [WRONG, [0, 1e30]]] * 2, 1),  # the sample weights overflow
    ],
)
def test_degenerate_scores_give_finite_weights(name, rows, best):
    scores = np.array(rows, dtype=float)
    scores, labels = np.concatenate([scores, scores[..., ::-1]]), np.repeat([0, 1], 4)
    blend = COMBINERS[name]().learn(evidence_of(scores, labels), members(2))
    assert blend.weights.sum() == pytest.approx(1)
    assert (blend.weights >= 0).all()
    assert best is None or blend.weights.argmax() == best


@pytest.mark.parametrize("seed", range(5))
def test_adaboost_is_samme_on_the_decisions(seed):
    scores, labels = noisy_scores(200, 4, 3, seed)
    wrong, distribution, votes = (
        labels != scores.argmin(axis=2).T,
        np.full(200, 1 / 200),
        np.zeros(4),
    )
    for _ in range(8):
        pick = (wrong @ distribution).round(12).argmin()
        error = wrong[pick] @ distribution
        step = np.log((1 - error) / error) + np.log(3 - 1)
        votes[pick] += step
        distribution = distribution * np.exp(step * wrong[pick])
        distribution /= distribution.sum()
    blend = AdaBoost(rounds=8).learn(evidence_of(scores, labels), members(4))
    np.testing.assert_allclose(blend.weights, votes / votes.sum())
    elected = np.einsum("nck,c->nk", np.eye(3)[scores.argmin(axis=2)], votes).argmax(axis=1)
    np.testing.assert_array_equal(blend.predict(scores), elected)
