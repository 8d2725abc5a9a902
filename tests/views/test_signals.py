"""The views of signals, against plain statements of their formulas."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import savgol_filter

from crdask.data.kinds.signal import Signals
from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.data.signals import SignalLayout, as_rows
from crdask.errors import InputError
from crdask.views.registry import parse_views
from crdask.views.signals.frame import SignalFrame

FILTER_VIEWS = [f"{name}:filters=512" for name in ("convolutions", "hydra", "shapelets")]
EVERY_VIEW = ["values", "values:snv=true", "derivative", "quantiles", *FILTER_VIEWS]


def walks(lengths, n_channels=1):
    """Return random walks of these lengths, whose channels have unlike scales and offsets."""
    random = np.random.RandomState(0)
    scales = 10.0 ** np.arange(n_channels)[:, None] % 999
    return [scales * (5 + random.randn(n_channels, length).cumsum(axis=1)) for length in lengths]


def rows_and_schema(signals):
    rows = as_rows(signals, max(signal.shape[1] for signal in signals))
    return rows, Schema(rows.shape[1], signal=SignalLayout(len(signals[0]), lengths_vary=True))


def fitted(spelling, rows, schema, seed=1):
    return parse_views(spelling)[0].view.fit(rows, schema, np.random.RandomState(seed))


def features(spelling, signals):
    rows, schema = rows_and_schema(signals)
    return fitted(spelling, rows, schema)(SampleSet.bare(rows))


def standardised(signals):
    joined = np.hstack(signals)
    return [(signal - joined.mean(1)[:, None]) / joined.std(1)[:, None] for signal in signals]


def windows_of(signal, banks, bank):
    """Return one bank's windows of a signal, as (n_windows, 27)."""
    traces = banks.mixtures[bank] @ signal
    length, dilation = signal.shape[1], banks.dilations[bank]
    if banks.is_smoothed[bank]:
        starts = np.arange(length) - dilation // 2
        traces = np.column_stack([traces[:, max(at, 0) : at + dilation].mean(1) for at in starts])
    if banks.is_differenced[bank]:
        traces = np.diff(traces, append=traces[:, -1:])
    if banks.is_padded[bank] or length <= 8 * dilation:
        traces = np.pad(traces, ((0, 0), (4 * dilation, 4 * dilation)))
    starts = range(traces.shape[1] - 8 * dilation)
    windows = np.array([traces[:, start::dilation][:, :9] for start in starts])
    if banks.is_normalised[bank]:
        windows -= windows.mean(axis=2, keepdims=True)
        windows /= np.sqrt((windows**2).sum(axis=(1, 2), keepdims=True) + 1e-6)
    return windows.reshape(len(windows), -1)


def shares_above(windows, filters, thresholds):
    return ((windows @ filters.T)[:, :, None] > thresholds + 1e-5).mean(axis=0)


def wins(windows, filters, thresholds):
    teams = (windows @ filters.T).reshape(len(windows), -1, 8)
    is_greatest = (teams == teams.max(axis=2, keepdims=True)) & (teams > 1e-5)
    is_least = (teams == teams.min(axis=2, keepdims=True)) & (teams < -1e-5)
    return np.stack([(teams * is_greatest).mean(axis=0), is_least.mean(axis=0)], axis=2)


def matches(windows, filters, thresholds):
    distances = ((windows[:, None] - filters) ** 2).sum(axis=2)
    return np.stack([distances.min(axis=0), (distances < thresholds[:, 0] + 1e-5).mean(axis=0)], 1)


@pytest.mark.parametrize("n_channels", [1, 7])
@pytest.mark.parametrize(
    ("spelling", "pool"), list(zip(FILTER_VIEWS, [shares_above, wins, matches], strict=True))
)
def test_filters_are_pooled_over_their_windows(spelling, pool, n_channels):
    signals = walks([70, 64, 49, 17, 1], n_channels)
    rows, schema = rows_and_schema(signals)
    transform = fitted(spelling, rows, schema)
    drawn = transform.function.describe
    for signal, found in zip(standardised(signals), transform(SampleSet.bare(rows)), strict=True):
        expected = [
            pool(windows_of(signal, drawn.banks, bank), filters, drawn.thresholds[bank])
            for bank, filters in enumerate(drawn.filters)
        ]
        # Single precision may tip a near tie.
        assert np.isclose(found**2, np.ravel(expected), atol=1e-4).mean() > 0.995


def test_shapelets_are_windows_of_training_signals():
    least_distances = features("shapelets", walks([90, 60, 75], 2))[:, ::2]
    assert least_distances.min(axis=0).max() < 0.01 < np.median(least_distances)


def test_banks_span_every_scale_and_mix_every_channel():
    banks = fitted("hydra", *rows_and_schema(walks([161], 12))).function.describe.banks
    assert (banks.dilations.min(), banks.dilations.max()) == (1, 20)
    assert banks.mixtures.any(axis=(0, 1)).all() and set(banks.n_traces) == {1, 2, 3}


def test_values_are_standardised_by_channel_and_stretched():
    signals = walks([30, 12, 1], 2)
    expected = [
        np.interp(np.linspace(0, len(channel) - 1, 30), np.arange(len(channel)), channel)
        for signal in standardised(signals)
        for channel in signal
    ]
    assert_allclose(features("values", signals).reshape(-1, 30), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("spelling", "length", "window", "order"),
    [
        ("derivative", 4, 3, 1),
        ("derivative", 60, 5, 1),
        ("derivative:order=2", 400, 13, 2),
        ("derivative", 3000, 25, 1),
        ("derivative:window=9", 9, 9, 1),
    ],
)
def test_derivatives_are_those_of_savitzky_and_golay(spelling, length, window, order):
    signals = walks([length] * 3, 2)
    expected = savgol_filter(standardised(signals), window, 2, deriv=order)
    assert_allclose(features(spelling, signals), expected.reshape(3, -1), atol=1e-5)


def test_quantiles_are_those_of_half_overlapping_intervals():
    signals = walks([150] * 3)
    for (values,), found in zip(
        standardised(signals), features("quantiles:depth=3", signals), strict=True
    ):
        slopes = np.convolve(np.pad(np.diff(values), 2, "edge"), np.ones(5) / 5, "valid")
        expected = []
        for series in values, slopes, np.diff(values, 2), np.abs(np.fft.rfft(values)):
            for parts in 1, 2, 4:
                width = len(series) // parts
                shares = np.linspace(0, 1, min(int(np.ceil(width / 4)), 16))
                for start in np.linspace(0, len(series) - width, 2 * parts - 1):
                    interval = series[round(start) :][:width]
                    quantiles = np.quantile(interval, shares, method="nearest")
                    quantiles[1::2] -= interval.mean()
                    expected.extend(quantiles)
        assert_allclose(found * np.abs(found), expected, rtol=1e-5, atol=1e-5)


def test_many_channels_get_fewer_levels_of_quantiles():
    (named,) = parse_views("quantiles")
    one, many = (named.view.n_features(Schema(500 * n, signal=SignalLayout(n))) for n in (1, 30))
    assert many <= 8192 < 30 * one


def test_scatter_correction_removes_a_gain_and_a_parabola():
    spectra, axis = walks([80] * 4), np.arange(80)
    residuals = [one - np.polyval(np.polyfit(axis, one, 2), axis) for (one,) in spectra]
    drifted = [gain * one + gain * (axis - 30) ** 2 for gain, one in enumerate(spectra, 1)]
    expected = [residual / residual.std() for residual in residuals]
    assert_allclose(features("values:snv=true", drifted), expected, atol=1e-5)
    assert not features("values:snv=true", [np.full((1, 80), 3.3), *spectra])[0].round(6).any()


def test_gaps_are_interpolated_and_an_empty_channel_takes_its_mean():
    rows = np.array([[np.nan, 1, np.nan, 3, np.nan, *[np.nan] * 5]])
    frame = SignalFrame(Signals(Schema(10, signal=SignalLayout(2))), False, 0.0, 1.0)
    assert_array_equal(frame(rows).values, [[[1, 1, 2, 3, 3], [0] * 5]])


@pytest.mark.parametrize("spelling", [*EVERY_VIEW, "hydra:filters=32,components=4"])
@pytest.mark.parametrize("lengths", [[33] * 9, [3] * 9, [50, 8, 21, 50, 1, 2, 37, 49, 16]])
def test_a_signal_has_the_same_features_in_any_batch_thread_or_fit(spelling, lengths):
    rows, schema = rows_and_schema(walks(lengths, 3))
    kept = rows.copy()
    whole = fitted(spelling, rows, schema)(SampleSet.bare(rows))
    width = parse_views(spelling)[0].view.n_features(schema)
    assert (whole.shape, whole.dtype) == ((9, width), np.float32) and np.isfinite(whole).all()

    again = pickle.loads(pickle.dumps(fitted(spelling, np.asfortranarray(rows), schema)))
    parts = [[7], [8, 0, 3], [], list(range(8, -1, -1))]
    with ThreadPoolExecutor(4) as threads:
        found = threads.map(lambda part: again(SampleSet.bare(rows[part])), parts)
    for part, part_features in zip(parts, found, strict=True):
        assert_array_equal(part_features, whole[part])
    assert_array_equal(rows, kept)


@pytest.mark.parametrize("spelling", EVERY_VIEW)
def test_features_do_not_depend_on_the_channels_units(spelling):
    signals = walks([40, 31, 40, 25], 2)
    converted = [signal * [[1e-12], [1e9]] + [[0], [1e14]] for signal in signals]
    is_same = np.isclose(features(spelling, converted), features(spelling, signals), atol=0.01)
    assert is_same.mean() > 0.99


@pytest.mark.parametrize("spelling", EVERY_VIEW)
def test_flat_empty_and_huge_signals_give_finite_features(spelling):
    rows, schema = rows_and_schema(walks([40] * 6))
    odd = rows.copy()
    odd[0], odd[1], odd[2, ::3], odd[3, 7] = 7, np.nan, np.nan, 1e38
    for training in rows, odd, odd[:1], odd[1:2]:
        assert np.isfinite(fitted(spelling, training, schema)(SampleSet.bare(odd))).all()


@pytest.mark.parametrize("spelling", ["values", "quantiles", *FILTER_VIEWS])
def test_signals_of_one_value_have_features(spelling):
    assert np.isfinite(features(spelling, walks([1] * 4, 2))).all()


def test_refusals_name_a_fix():
    def reason(spelling, schema):
        return parse_views(spelling)[0].view.unsupported_reason(schema)

    assert "--kind signal" in reason("hydra", Schema(9))
    assert "--view values" in reason("derivative", Schema(2, signal=SignalLayout()))
    assert "smaller window" in reason("derivative:window=11", Schema(9, signal=SignalLayout()))
    with pytest.raises(InputError, match="use 3 or 5"):
        parse_views("derivative:window=4")
    with pytest.raises(InputError, match="multiple of 32"):
        parse_views("hydra:filters=100")
