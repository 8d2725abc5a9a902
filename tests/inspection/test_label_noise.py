import numpy as np
import pytest
import scipy

from crdask.inspection.audit.label_noise import LabelNoise, _loss


def simulated(n_samples, n_classes, sharpness, rate, seed=0):
    """Scores whose softmax is the truth, labels with errors, and Bayes' verdict on each label."""
    random = np.random.RandomState(seed)
    logits = sharpness * random.standard_normal((n_samples, n_classes))
    truth = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    is_wrong = random.rand(n_samples) < rate
    labels = (truth + is_wrong * random.randint(1, n_classes, n_samples)) % n_classes
    own = scipy.special.softmax(logits, axis=1)[np.arange(n_samples), labels]
    if_wrong = rate * (1 - own) / (n_classes - 1)
    useless = random.standard_normal(logits.shape)
    scores = np.stack([5 - 0.01 * logits, useless, np.ones(logits.shape)], axis=1)
    return scores, labels, is_wrong, if_wrong / (if_wrong + (1 - rate) * own)


def fitted(scores, labels):
    return LabelNoise.fitted(scores, labels, np.arange(len(labels)))


@pytest.mark.parametrize(("n_classes", "rate"), [(2, 0.1), (6, 0.03), (6, 0.25)])
def test_the_rate_and_the_probabilities_are_those_of_bayes_rule(n_classes, rate):
    scores, labels, is_wrong, exact = simulated(5000, n_classes, 5, rate)
    noise = fitted(scores, labels)
    probabilities, _ = noise.judge(scores, labels)
    assert noise.rate == pytest.approx(is_wrong.mean(), abs=0.015)
    assert np.abs(probabilities - exact).mean() < 0.015
    assert probabilities.mean() == pytest.approx(noise.rate, abs=0.01)


@pytest.mark.parametrize("sharpness", [0, 0.5, 1.5])
def test_classes_that_merely_overlap_raise_few_alarms(sharpness):
    scores, labels, _, _ = simulated(600, 3, sharpness, rate=0)
    probabilities, favoured = fitted(scores, labels).judge(scores, labels)
    assert (favoured != labels).mean() > 0.25
    assert (probabilities > 0.5).mean() < 0.015


def test_one_blatant_error_among_many_clear_labels_is_found():
    labels = np.arange(400) % 4
    scores = np.random.RandomState(0).normal(1, 0.1, (400, 1, 4)) - np.eye(4)[labels][:, None]
    labels[7] = 0
    probabilities, favoured = fitted(scores, labels).judge(scores, labels)
    assert probabilities[7] > 0.9 and favoured[7] == 3
    assert np.delete(probabilities, 7).max() < 0.01


def test_copies_of_a_sample_add_no_evidence():
    scores, labels, _, _ = simulated(60, 3, 4, 0.1)
    groups = np.arange(300) % 60
    repeated = LabelNoise.fitted(scores[groups], labels[groups], groups)
    once = fitted(scores, labels).judge(scores, labels)[0]
    np.testing.assert_allclose(repeated.judge(scores, labels)[0], once, atol=1e-4)


def test_scores_that_say_nothing_leave_the_prior_and_the_labels():
    labels = np.arange(30) % 3
    for scores, given in ((np.ones((30, 2, 3)), labels), (np.ones((0, 2, 3)), labels[:0])):
        noise = fitted(scores, given)
        assert 0.08 < noise.rate < 0.16
        probabilities, _ = noise.judge(np.ones((30, 2, 3)), labels)
        np.testing.assert_allclose(probabilities, noise.rate, atol=1e-3)


def test_the_gradient_is_that_of_the_loss():
    random = np.random.RandomState(0)
    data = random.standard_normal((3, 20 * 4)), random.randint(4, size=20), 0.7
    point = random.standard_normal(3 + 4 + 1)
    numerical = scipy.optimize.approx_fprime(point, lambda at: _loss(at, *data)[0])
    np.testing.assert_allclose(_loss(point, *data)[1], numerical, atol=1e-4)
