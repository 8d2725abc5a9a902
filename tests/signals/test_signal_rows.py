"""How rows hold signals of unequal lengths."""

import numpy as np
import pytest

from crdask.data.signals import as_rows, lengths_of

ENDINGS = {
    "varied": [[1, 2, 3], [4, 5, 6]],
    "level": [[1, 7, 7, 7], [4, 5, 5, 5]],
    "all zero": [[0, 0, 0], [0, 0, 0]],
    "one point": [[-2.5], [1e-30]],
    "a gap in one channel": [[1, 2], [3, np.nan]],
    "full and level": [[1, 2, 3, 3, 3, 3], [0, 0, 0, 0, 0, 0]],
    "full and constant": [[3] * 6, [3] * 6],
}


@pytest.mark.parametrize("signal", ENDINGS.values(), ids=ENDINGS)
def test_a_row_gives_back_its_signal_exactly_however_that_ends(signal):
    signal = np.array(signal, dtype=float)
    held = as_rows([signal], 6).reshape(1, 2, 6)
    (length,) = lengths_of(held)
    np.testing.assert_array_equal(held[0, :, :length], signal)
    padded = np.pad(signal, ((0, 0), (0, 6 - signal.shape[1])), mode="edge")
    np.testing.assert_allclose(held[0], padded, rtol=1e-15, atol=1e-20)


def test_every_value_of_a_longer_signal_counts():
    signal = np.random.default_rng(0).normal(size=(1, 12))
    np.testing.assert_allclose(as_rows([signal], 4)[0], signal.reshape(4, 3).mean(axis=1))
    assert as_rows([signal], 7).mean() == pytest.approx(signal.mean())
