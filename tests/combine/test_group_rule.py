import numpy as np
import pytest
import scipy

from crdask.combine.blend import Blend, ValidationScores
from crdask.combine.group_rule import GroupEvidence, GroupRule, learn_group_rule

# Its probabilities are the softmax of the negated scores.
BLEND = Blend(np.ones(1), inverse_temperature=1.0)
SIZE = 8


def gaussian_groups(n_groups, correlation, share=0.5, seed=0):
    """Return exactly calibrated scores of one Gaussian feature, and each group's posterior."""
    random = np.random.RandomState(seed)
    labels = (random.rand(n_groups) < share).astype(int)
    covariance = correlation + (1 - correlation) * np.eye(SIZE)
    values = random.multivariate_normal(np.zeros(SIZE), covariance, n_groups) + labels[:, None]
    densities = [
        weight * scipy.stats.multivariate_normal(np.full(SIZE, mean), covariance).pdf(values)
        for mean, weight in enumerate([1 - share, share])
    ]
    log_odds = values.ravel() - 0.5 + scipy.special.logit(share)
    scores = np.column_stack([log_odds, np.zeros_like(log_odds)])[:, None]
    groups = np.repeat(np.arange(n_groups), SIZE)
    validation = ValidationScores(scores, labels[groups], groups % 5, groups=groups)
    return validation, densities[1] / sum(densities)


def answers(rule, groups, probabilities):
    return rule.probabilities(GroupEvidence.of(np.array(groups), np.array(probabilities)))


@pytest.mark.parametrize("share", [0.5, 0.15])
@pytest.mark.parametrize("correlation", [0, 0.3, 0.9])
def test_the_rule_is_bayes_rule_for_correlated_gaussians(correlation, share):
    validation, posterior = gaussian_groups(200, correlation, share)
    probabilities = BLEND.probabilities(validation.scores)
    found = answers(GroupRule(correlation, 0, (1 - share, share)), validation.groups, probabilities)
    speaks = np.abs(probabilities[:, 1] - 0.5).reshape(-1, SIZE).min(axis=1) > 0.02
    assert speaks.sum() > 50
    np.testing.assert_allclose(found[speaks, 1], posterior[speaks], atol=1e-9)


@pytest.mark.parametrize("correlation", [0, 0.3, 0.9])
def test_the_correlation_and_the_prior_are_learned(correlation):
    validation, posterior = gaussian_groups(2000, correlation, share=0.3)
    rule = learn_group_rule(BLEND, validation)
    assert rule.correlation == pytest.approx(correlation, abs=0.02 + 0.25 * correlation)
    assert (rule.prior[1], rule.n_groups) == (pytest.approx(0.3, abs=0.02), 2000)
    found = answers(rule, validation.groups, BLEND.probabilities(validation.scores))
    assert np.abs(found[:, 1] - posterior).mean() < 0.03


def test_one_sample_keeps_its_probabilities_and_many_never_give_certainty():
    rule = GroupRule(0.0, 0.02, (0.7, 0.2, 0.1))
    found = answers(rule, [0] + [1] * 500, [[0.2, 0.5, 0.3]] * 501)
    np.testing.assert_allclose(found[0], [0.2, 0.5, 0.3])
    assert found[1].max() == pytest.approx(1 - 0.02 * 2 / 3, abs=1e-3)


def test_blank_samples_neither_dilute_a_group_nor_speak_for_the_rare_class():
    rule = GroupRule(0.1, 0.0, (0.9, 0.1))
    blank = [[0.505, 0.495]] * 50
    found = answers(rule, [0] * 50 + [1] * 51, [*blank, *blank, [0.97, 0.03]])
    np.testing.assert_allclose(found, [blank[0], [0.97, 0.03]], atol=1e-6)


def test_exact_repeats_teach_nothing_and_a_few_groups_teach_little():
    validation, _ = gaussian_groups(300, 0)
    repeats = validation.where(np.repeat(np.arange(300) * SIZE, 2))
    rule = learn_group_rule(BLEND, repeats)
    assert (rule.correlation, rule.n_groups) == (0.5, 0)
    assert (
        0.25 < learn_group_rule(BLEND, validation.where(validation.groups < 2)).correlation < 0.75
    )


def test_evidence_adds_up_in_any_order():
    random = np.random.RandomState(0)
    groups, probabilities = random.randint(7, size=90), random.dirichlet(np.ones(4), 90)
    evidence = GroupEvidence.empty(7, 4)
    for rows in np.split(random.permutation(90), 3):
        evidence.add(groups[rows], probabilities[rows])
    expected = answers(GroupRule(), groups, probabilities)
    np.testing.assert_allclose(GroupRule().probabilities(evidence), expected)
