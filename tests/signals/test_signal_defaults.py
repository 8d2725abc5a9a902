"""The default views and pool of signals, and what each is for."""

from dataclasses import replace

import numpy as np
import pytest

import crdask
from crdask import thresholds
from crdask.data.kinds.base import Structure
from crdask.data.schema import Schema
from crdask.data.signals import SignalLayout
from crdask.methods.base import Shape
from crdask.model.defaults.pool import default_pool
from crdask.views.registry import auto_views


def bursts(count, seed):
    """Return noise with a slow or a fast burst, of either sign and at any place; and the labels."""
    random, labels = np.random.RandomState(seed), np.arange(count) % 2
    signals = random.normal(0, 0.3, (count, 80))
    for signal, label in zip(signals, labels, strict=True):
        burst = random.choice([-1, 1]) * np.sin(np.arange(16) * (0.6 + 0.6 * label))
        signal[random.randint(64) :][:16] += burst
    return signals, labels


def default(**options):
    return crdask.CRBoostClassifier(kind="signal", **options)


def test_the_default_finds_a_pattern_wherever_it_lies():
    train, test = bursts(30, seed=0), bursts(100, seed=1)
    accuracy = default().fit(*train).score(*test)
    assert accuracy > 0.93 and accuracy > default(views="raw").fit(*train).score(*test) + 0.05


@pytest.mark.parametrize("view", ["convolutions", "hydra", "shapelets"])
def test_filters_see_how_channels_move_together(view):
    random, labels = np.random.RandomState(0), np.arange(100) % 2
    first = random.randn(100, 60)
    # Each channel alone is the same noise in both classes.
    second = (2 * labels[:, None] - 1) * first + 0.5 * random.randn(100, 60)
    signals = np.stack([first, second], axis=1)
    model = default(views=view).fit(signals[:40], labels[:40])
    assert model.score(signals[40:], labels[40:]) > 0.9


def test_with_shuffled_labels_every_view_stays_at_chance():
    signals, labels = bursts(400, seed=0)
    labels = np.random.RandomState(1).permutation(labels)
    model = default(views=["auto", "values:snv=true"]).fit(signals[:200], labels[:200])
    assert len(model.views_) == 8
    assert np.abs(model.validation_accuracy_ - 0.5).max() < 0.13
    assert abs(model.score(signals[200:], labels[200:]) - 0.5) < 0.13


@pytest.mark.slow
def test_many_signals_are_reduced_and_still_told_apart(monkeypatch):
    monkeypatch.setattr(thresholds, "MAX_EXACT_ATOMS", 100)
    model = default().fit(*bursts(200, seed=0))
    assert all("components" in view for view in model.views_ if view != "ranks")
    assert any("neighbours" in candidate for candidate in model.candidates_)
    assert model.score(*bursts(100, seed=1)) > 0.93


def test_spectra_are_seen_as_they_are_and_corrected_for_scatter():
    plain, ranks, *corrected = auto_views(Schema(100, signal=SignalLayout(is_spectrum=True)))
    assert (plain.spelling, ranks.spelling) == ("raw", "ranks")
    assert all(named.view.snv for named in corrected)
    assert {named.view.order for named in corrected if named.view.name == "derivative"} == {1, 2}


def test_signals_of_unequal_lengths_are_stretched_in_place_of_raw():
    views = auto_views(Schema(100, signal=SignalLayout(lengths_vary=True)))
    assert views[0].spelling == "values" and "raw" not in [named.spelling for named in views]


def test_projected_signals_and_other_views_get_the_general_pool():
    def spellings(*arguments):
        return [candidate.spelling for candidate in default_pool(*arguments)]

    whole = Shape.of(200, np.array([20, 20]))
    projected = replace(whole, n_features=30)
    assert len(spellings(whole, "raw", Structure.SEQUENCE)) == 2
    assert spellings(whole, "my:View", Structure.SEQUENCE) == spellings(whole, "my:View")
    assert spellings(projected, "raw", Structure.SEQUENCE) == spellings(projected, "raw")
