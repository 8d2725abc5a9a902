import numpy as np
import pytest
from scipy.linalg import eigh, subspace_angles
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from synthetic import subspace_data, unit

from crdask.preprocessing.distortion import Distortion, noise_level
from crdask.preprocessing.projection_draw import ProjectionDraw
from crdask.preprocessing.projections import RANDOM, random_phi
from crdask.preprocessing.scaling import Scaling, choose_scaling
from crdask.preprocessing.sensor import Sensor
from crdask.preprocessing.setting import Setting


@pytest.mark.parametrize("projection", RANDOM)
def test_random_rows_have_unit_expected_length(projection):
    phi = random_phi(0, projection, 200, 0, 300)
    assert (phi**2).sum(axis=1).mean() == pytest.approx(1, abs=0.02)
    assert projection in ("binary", "pixels") or abs(phi.mean()) < 1e-3


def test_masks_hold_only_their_two_values():
    assert np.unique(random_phi(0, "sign", 5, 0, 16)).tolist() == [-0.25, 0.25]
    assert np.unique(random_phi(0, "binary", 5, 0, 8)).tolist() == [0, 0.5]
    assert random_phi(0, "pixels", 9, 0, 9).sum(axis=0).tolist() == [1] * 9


def test_phi_is_decided_by_seed_projection_dimension_and_realization():
    names = [
        (0, "gaussian", 4, 0),
        (1, "gaussian", 4, 0),
        (0, "gaussian", 5, 0),
        (0, "gaussian", 4, 1),
    ]
    assert len({random_phi(*name, 6)[0, 0] for name in names * 2}) == 4


@pytest.mark.parametrize("n_features", [10, 90])
@pytest.mark.parametrize("scale", ["unit", "centre"])
def test_pca_takes_the_singular_vectors_and_centres_only_if_the_scaling_does(n_features, scale):
    samples, labels = subspace_data((20, 20), n_features)
    samples += 2
    phi = Sensor.fitted(ProjectionDraw(Setting(scale, "pca", 4)), samples, labels).phi
    expected = np.linalg.svd(samples - samples.mean(axis=0) * (scale == "centre"))[2][:4]
    np.testing.assert_allclose(np.abs(phi @ expected.T), np.eye(4), atol=1e-8)


def test_lda_spans_fishers_directions():
    samples, labels = load_iris(return_X_y=True)
    means = np.array([samples[labels == c].mean(axis=0) for c in range(3)])[labels]
    within, between = (rows.T @ rows for rows in (samples - means, means - samples.mean(axis=0)))
    expected = eigh(between, within + 0.1 * np.trace(within) / 4 * np.eye(4))[1][:, -2:]
    phi = Sensor.fitted(ProjectionDraw(Setting("unit", "lda", 2)), samples, labels).phi
    assert subspace_angles(phi.T, expected).max() < 1e-8


def test_empty_cells_take_the_training_mean():
    training = np.array([[1, np.nan], [3, 10], [np.nan, 20]])
    sensor = Sensor.fitted(ProjectionDraw(Setting(impute=True)), training, np.arange(3))
    assert sensor(np.array([[np.nan, 7], [100, np.nan]])).tolist() == [[2, 7], [100, 15]]


def test_each_scaling_is_what_the_manual_says():
    rows = np.random.RandomState(0).uniform(size=(30, 4)) * [1, 10, 100, 1000]
    centred = rows - rows.mean(axis=0)

    def with_constant(values):
        return unit(
            np.column_stack([values / np.sqrt((values**2).sum(axis=1).mean()), np.ones(30)])
        )

    expected = {
        "none": rows,
        "unit": unit(rows),
        "zero-mean": unit(rows - rows.mean(axis=1, keepdims=True)),
        "centre": with_constant(centred),
        "standard": with_constant(centred / rows.std(axis=0)),
    }
    for name, features in expected.items():
        np.testing.assert_allclose(
            Scaling.fitted(name, rows, name == "standard")(rows)[0], features
        )


@pytest.mark.parametrize(
    ("samples", "dim", "expected"),
    [
        (load_digits().data, 64, "unit"),
        (load_digits().data, 3, "centre"),
        (load_digits().data + 1000, 64, "centre"),
        (unit(load_wine().data), 13, "unit"),
        (load_wine().data, 13, "standard"),
        (load_breast_cancer().data, 30, "standard"),
        (subspace_data((50, 50))[0], 24, "centre"),
    ],
)
def test_auto_picks_a_scaling_that_suits_the_data(samples, dim, expected):
    assert choose_scaling(samples, dim, False, "gaussian")[0] == expected


def distortion(measurements, **setting):
    return Distortion.fitted(ProjectionDraw(Setting(**setting)), measurements)


@pytest.mark.parametrize(("level", "deviation"), [("0.5", 0.5), ("20dB", 0.3), ("-6.0206dB", 6)])
def test_noise_has_the_stated_level(level, deviation):
    clean = np.full((2000, 10), 3.0)
    noisy = distortion(clean, noise=level)(clean, "test", np.arange(2000))
    assert (noisy - clean).std() == pytest.approx(deviation, rel=0.02)


def test_a_samples_noise_does_not_depend_on_its_batch():
    clean, places = np.zeros((700, 3)), np.arange(700)
    add = distortion(clean, noise="1")
    whole = add(clean, "test", places)
    np.testing.assert_array_equal(add(clean[5::7], "test", places[5::7]), whole[5::7])
    assert not np.isin(add(clean, "validation", places), whole).any()


def test_quantisation_divides_the_training_range_evenly():
    quantise = distortion(np.array([[0.0, 5], [8, 5]]), bits=2)
    found = quantise(
        np.array([[-3, 9], [1.9, 5], [2.1, 5], [8, 5], [50, 5.0]]), "test", np.arange(5)
    )
    assert found.T.tolist() == [[1, 1, 3, 7, 7], [5] * 5]


def test_a_noise_level_has_one_spelling():
    assert [noise_level(text) for text in ("0", "1e-1", "20.0 DB", "0dB")] == [
        None,
        "0.1",
        "20dB",
        "0dB",
    ]
