"""The estimators on signals."""

import numpy as np
import pytest
from synthetic import waves

from crdask import CollaborativeClassifier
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
