"""The estimators on signals."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.ndimage
from synthetic import waves

from crdask import CollaborativeClassifier, CRBoostClassifier
from crdask.data.kinds import kind_of
from crdask.errors import InputError


def test_a_three_dimensional_array_is_sample_channel_time():
    signals, labels = waves([40] * 20)
    model = CollaborativeClassifier(kind="signal").fit(np.array(signals), labels)
    assert kind_of(model._metadata.sample_schema).geometry == (2, 40)
    assert model.score(*waves([40] * 10, seed=1)) == 1
    with pytest.raises(InputError, match="has 41 points, but every training signal has 40"):
        model.predict(np.zeros((3, 2, 41)))
    with pytest.raises(InputError, match="has 40 channels of 2 points"):
        model.predict(np.zeros((3, 40, 2)))


def test_signals_may_differ_in_length_and_a_longer_one_is_announced():
    model = CollaborativeClassifier(kind="signal").fit(*waves(range(30, 50)))
    assert model.score(*waves(range(28, 48), seed=1)) == 1
    with pytest.warns(UserWarning, match="averaged 2 signals of up to 51 points down to 49"):
        assert model.score(*waves([50, 51], seed=2)) == 1


def test_a_matrix_is_recognised_unless_the_kind_says_otherwise():
    walks = np.random.default_rng(0).normal(size=(20, 40)).cumsum(axis=1)
    for kind, expected in ((None, "signal"), ("table", "table")):
        for X in (walks, da.from_array(walks, (5, 40)), pd.DataFrame(walks)):
            model = CollaborativeClassifier(kind=kind).fit(X, np.arange(20) % 2)
            assert kind_of(model._metadata.sample_schema).name == expected
    with pytest.raises(InputError, match="kind"):
        CollaborativeClassifier(kind="sound").fit(walks, np.arange(20) % 2)


@pytest.mark.parametrize("lengths", [[40] * 20, range(21, 41)], ids=["equal", "ending in NaN"])
def test_a_dask_array_gives_what_the_signals_in_memory_give(lengths):
    signals, labels = waves(lengths)
    stack = np.full((20, 2, 40), np.nan)
    for row, signal in zip(stack, signals, strict=True):
        row[:, : signal.shape[1]] = signal
    lazy = da.from_array(stack, (6, 1, 20))
    expected = CollaborativeClassifier(kind="signal").fit(signals, labels).predict_proba(signals)
    found = CollaborativeClassifier(kind="signal").fit(lazy, labels).predict_proba(lazy)
    np.testing.assert_allclose(found.compute(), expected, atol=1e-6)


def test_a_gap_inside_a_signal_needs_impute():
    signals, labels = waves(range(30, 50))
    signals[3][0, 5] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        CollaborativeClassifier(kind="signal").fit(signals, labels)
    model = CollaborativeClassifier(kind="signal", impute=True).fit(signals, labels)
    assert model.score(signals, labels) == 1


def test_signals_whose_label_lies_in_two_points_lose_nothing_by_being_signals():
    noise = np.random.RandomState(0).standard_normal((450, 120))
    signals = scipy.ndimage.gaussian_filter1d(noise, 4, axis=1)
    labels = signals[:, 30] * signals[:, 90] > 0
    model = CRBoostClassifier().fit(signals[:150], labels[:150])
    assert "convolutions" in model.views_
    assert model.score(signals[150:], labels[150:]) > 0.85
