from dataclasses import replace

import numpy as np
from synthetic import noisy_scores

from crdask.combine import pruning
from crdask.combine.base import Member
from crdask.combine.blend import Blend, ValidationScores
from crdask.combine.pruning import pruned
from crdask.combine.stack import Stack

VIEWS = ["raw", "raw", "hog", "patches", "patches"]
MEMBERS = [Member(str(i), "m", "other", view=view, is_default=True) for i, view in enumerate(VIEWS)]


def validation_of(scores, labels):
    return ValidationScores(scores, labels, np.arange(len(labels)) % 5)


def separated(n_samples, n_members):
    """Scores by which every sample is right by a wide margin."""
    scores, labels = noisy_scores(n_samples, n_members, 4, 0)
    return scores - 20 * np.eye(4)[labels][:, None], labels


def with_copies(n_samples, seed):
    """Three independent members, and two that differ from the first two only in their units."""
    scores, labels = noisy_scores(n_samples, 3, 4, seed)
    copies = 3 * scores[:, :2] + np.array([5.0, 0, -1, 2])
    return np.concatenate([scores, copies], axis=1), labels


def test_members_that_others_repeat_are_dropped_and_new_samples_keep_their_probabilities():
    whole = Blend(np.array([0.2, 0.3, 0.3, 0.1, 0.1]), np.arange(4) / -9, inverse_temperature=2.0)
    smaller = pruned(whole, validation_of(*with_copies(4000, 0)), MEMBERS)
    kept = [member.view for member, used in zip(MEMBERS, smaller.is_used, strict=True) if used]
    assert kept == ["raw", "hog", "patches"]
    assert np.isclose(smaller.weights.sum(), 1)
    new, _ = with_copies(100, 1)
    np.testing.assert_allclose(smaller.probabilities(new), whole.probabilities(new), atol=0.005)


def test_a_view_keeps_a_member_even_if_another_view_repeats_it():
    whole = Blend(np.full(5, 0.2), inverse_temperature=2.0)
    members = [replace(member, view=member.spelling) for member in MEMBERS]
    assert pruned(whole, validation_of(*with_copies(4000, 0)), members) is whole


def test_members_that_each_add_something_are_all_kept():
    whole = Blend(np.full(5, 0.2), inverse_temperature=2.0)
    assert pruned(whole, validation_of(*noisy_scores(300, 5, 4, 0)), MEMBERS) is whole


def test_a_member_of_little_weight_stays_if_a_validation_sample_needs_it():
    scores, labels = separated(300, 2)
    whole = Blend(np.array([0.999, 0.001]), inverse_temperature=2.0)
    assert pruned(whole, validation_of(scores, labels), MEMBERS[:2]).is_used.tolist() == [1, 0]
    labels[0], scores[0] = 1, [[0, 0.01, 20, 20], [20, 0, 20, 20]]
    assert pruned(whole, validation_of(scores, labels), MEMBERS[:2]) is whole


def test_the_log_odds_move_by_no_more_than_the_stated_share():
    scores, labels = separated(500, 1)
    scores = scores + np.random.RandomState(0).normal(0, 0.05 * scores.std(), (500, 5, 4))
    whole = Blend(np.full(5, 0.2), inverse_temperature=1.0)
    members = [replace(member, view="raw") for member in MEMBERS]
    smaller = pruned(whole, validation_of(scores, labels), members)
    assert 1 < smaller.is_used.sum() < 5
    before, after = (blend.logits(scores) for blend in (whole, smaller))
    spread = np.sqrt(before.var(axis=1).mean())
    assert np.sqrt((after - before).var(axis=1).mean()) < pruning.MAX_ERROR * spread


def test_the_stack_prunes_only_the_default_pool():
    validation = validation_of(*with_copies(2000, 0))
    named = [replace(member, is_default=False) for member in MEMBERS]
    assert Stack().learn(validation, named).is_used.all()
    assert Stack().learn(validation, MEMBERS).is_used.sum() == 3
