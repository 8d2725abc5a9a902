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


@pytest.mark.parametrize(("peak", "reach"), [(0.4, 1), (1, 0.5)])
def test_bayes_rule_holds_for_a_model_that_fails_to_recognise_some_samples(peak, reach):
    n_samples, n_classes, rate = 4000, 6, 0.1
    random = np.random.RandomState(0)
    scores = 8 * random.standard_normal((n_samples, n_classes))
    poorer = scipy.stats.rankdata(-scores.min(axis=1))[:, None] / n_samples
    unrecognised = np.interp(poorer, [0, reach], [peak, 0])
    chances = (1 - unrecognised) * scipy.special.softmax(-scores, axis=1) + unrecognised / n_classes
    truth = (np.log(chances) + random.gumbel(size=scores.shape)).argmax(axis=1)
    is_wrong = random.rand(n_samples) < rate
    labels = (truth + is_wrong * random.randint(1, n_classes, n_samples)) % n_classes
    own = chances[np.arange(n_samples), labels]
    if_wrong = rate * (1 - own) / (n_classes - 1)

    noise = fitted(scores[:, None], labels)
    probabilities, _ = noise.judge(scores[:, None], labels)
    assert noise.rate == pytest.approx(is_wrong.mean(), abs=0.015)
    assert np.abs(probabilities - if_wrong / (if_wrong + (1 - rate) * own)).mean() < 0.015


def with_dark_samples(rate, n_samples=1000, n_classes=10):
    """Scores whose poorest fifth favour a random class as sharply as the rest favour their own."""
    random = np.random.RandomState(0)
    truth = np.arange(n_samples) % n_classes
    is_dark = random.rand(n_samples) < 0.2
    seen = np.where(is_dark, random.randint(n_classes, size=n_samples), truth)
    scores = random.normal(2, 0.1, (n_samples, n_classes)) - np.eye(n_classes)[seen]
    is_wrong = random.rand(n_samples) < rate
    labels = (truth + is_wrong * random.randint(1, n_classes, n_samples)) % n_classes
    return (scores + is_dark[:, None])[:, None], labels, is_wrong, is_dark


def test_mistakes_on_samples_that_no_class_explains_are_not_blamed_on_the_labels():
    scores, labels, _, _ = with_dark_samples(rate=0)
    noise = fitted(scores, labels)
    probabilities, favoured = noise.judge(scores, labels)
    assert (favoured != labels).mean() > 0.15
    assert noise.rate < 0.005 and probabilities.max() < 0.05


def test_wrong_labels_are_still_found_among_the_samples_that_are_recognised():
    scores, labels, is_wrong, is_dark = with_dark_samples(rate=0.1)
    noise = fitted(scores, labels)
    is_flagged = noise.judge(scores, labels)[0] > 0.5
    assert noise.rate == pytest.approx(is_wrong.mean(), abs=0.03)
    assert is_wrong[is_flagged].mean() > 0.95
    assert is_flagged[is_wrong & ~is_dark].mean() > 0.9


def test_the_same_mistakes_on_samples_that_look_like_any_other_are_blamed_on_the_labels():
    scores, labels, _, is_dark = with_dark_samples(rate=0)
    scores[is_dark] -= 1
    probabilities, favoured = fitted(scores, labels).judge(scores, labels)
    np.testing.assert_array_equal(probabilities > 0.5, favoured != labels)


def test_a_verdict_does_not_depend_on_the_samples_that_are_judged_with_it():
    scores, labels, _, is_dark = with_dark_samples(rate=0.1)
    noise = fitted(scores, labels)
    apart, _ = noise.judge(scores[is_dark], labels[is_dark])
    np.testing.assert_allclose(apart, noise.judge(scores, labels)[0][is_dark])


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
