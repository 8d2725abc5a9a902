import numpy as np
import pytest
from synthetic import noisy_scores, subspace_data

import crdask
from crdask.combine.base import Member
from crdask.combine.blend import ValidationScores
from crdask.combine.croc import CROC, GRID, grid_counts, pairs_of

MEMBERS = [
    Member("nsc", "nsc", "subspace"),
    Member("ridge", "ridge", "collaborative"),
    Member("lasso", "lasso", "collaborative"),
]


def right_at(scores, labels, second, mix):
    return ((1 - mix) * scores[:, 0] + mix * scores[:, second]).argmin(axis=1) == labels


@pytest.mark.parametrize("seed", range(10))
def test_identity_22_holds_for_the_full_span(seed):
    random = np.random.RandomState(seed)
    samples, labels = subspace_data(random.randint(1, 8, 4), 15, seed=seed)
    z, mix = random.standard_normal(15), random.uniform()
    spelling = ("ridge:eps=0.1", "lasso:eps=0.5")[seed % 2]
    nsc, crc = crdask.residuals(samples, labels, [z], ["nsc", spelling])[0]
    code = np.ravel(crdask.encode(samples, [z], spelling) @ np.eye(len(labels)))
    for c in range(4):
        own = samples[labels == c].T
        difference = np.sum((own @ (np.linalg.pinv(own) @ z - code[labels == c])) ** 2)
        assert (1 - mix) * nsc[c] + mix * crc[c] == pytest.approx(nsc[c] + mix * difference)


@pytest.mark.parametrize("seed", range(10))
def test_the_exact_path_agrees_with_brute_force(seed):
    scores, labels = noisy_scores(150, 3, 2 + seed, seed)
    expected = [[right_at(scores, labels, second, mix).sum() for mix in GRID] for second in (1, 2)]
    np.testing.assert_array_equal(grid_counts(scores, labels, pairs_of(MEMBERS)), expected)


@pytest.mark.parametrize("seed", range(5))
def test_tied_scores_go_to_the_first_class_along_the_whole_path(seed):
    random = np.random.RandomState(seed)
    scores, labels = random.randint(3, size=(300, 3, 4)).astype(float), random.randint(5, size=300)
    exact = [0, 25, 50, 75, 100]  # where brute force itself has no rounding
    expected = [right_at(scores, labels, 1, GRID[step]).sum() for step in exact]
    np.testing.assert_array_equal(
        grid_counts(scores, labels, pairs_of(MEMBERS))[0, exact], expected
    )


@pytest.mark.parametrize("metric", ["accuracy", "balanced"])
@pytest.mark.parametrize("seed", range(5))
def test_no_pair_or_lambda_beats_the_one_picked(seed, metric):
    scores, labels = noisy_scores(80, 3, 4, seed)
    validation_scores = ValidationScores(scores, labels, labels * 0, metric)
    picked = validation_scores.weights @ (
        CROC().learn(validation_scores, MEMBERS).predict(scores) == labels
    )
    fine = np.linspace(0, 1, 2001)
    best = max(
        validation_scores.weights @ right_at(scores, labels, s, mix) for s in (1, 2) for mix in fine
    )
    assert picked >= best - 1e-12


def test_a_single_candidate_wins_a_tie():
    labels = np.arange(6) % 3
    scores = np.repeat(1 - np.eye(3)[labels][:, None], 3, axis=1)
    assert CROC().learn(ValidationScores(scores, labels, labels), MEMBERS).weights.tolist() == [
        1,
        0,
        0,
    ]


def test_lambda_and_the_collaborative_method_can_be_fixed():
    scores, labels = noisy_scores(50, 3, 3, 0)
    fixed = CROC.model_validate({"lambda": 0.1, "collaborative": "lasso"})
    assert fixed.learn(ValidationScores(scores, labels, labels), MEMBERS).weights.tolist() == [
        0.9,
        0,
        0.1,
    ]
