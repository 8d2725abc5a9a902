import numpy as np
import pytest
from sklearn import metrics

from crdask.combine import diagnostics
from crdask.combine.design import Design, WeightedSamples
from crdask.combine.diagnostics import Curve, MeanAuc


@pytest.mark.parametrize("seed", range(5))
def test_areas_with_ties_and_weights_are_scikit_learns(seed):
    random = np.random.RandomState(seed)
    positive, weights = random.random(200) < 0.3, random.uniform(1, 9, 200)
    probabilities = (random.random(200) * (1 + positive) / 2).round(1)
    curve, given = Curve.of(probabilities, positive, weights), (positive, probabilities)
    assert curve.auc == pytest.approx(metrics.roc_auc_score(*given, sample_weight=weights))
    expected = metrics.average_precision_score(*given, sample_weight=weights)
    assert curve.average_precision == pytest.approx(expected)


def test_an_outline_keeps_the_ends_and_the_area():
    random = np.random.RandomState(0)
    positive = random.random(20_000) < 0.05
    curve = Curve.of(random.standard_normal(20_000) + 2 * positive, positive, np.ones(20_000))
    shown = curve.outline(300)
    assert len(shown) <= 300
    assert (shown[0], shown[-1]) == (0, 19_999)
    area = metrics.auc(1 - curve.specificity[shown], curve.sensitivity[shown])
    assert area == pytest.approx(curve.auc, abs=1e-3)


def test_the_interval_of_a_mean_area_covers_the_truth_though_subjects_repeat():
    """Unit normals one apart have the area Φ(1/√2)."""
    random, covered = np.random.RandomState(0), []
    units = np.repeat(np.arange(60), 4)
    design = Design.of(lambda: [WeightedSamples(units, np.full(240, 1 / 240))], None)
    tested = diagnostics.PredictionUnits(
        np.ones(240), np.arange(240), units, np.zeros(240, int), design
    )
    for _ in range(300):
        noise = 0.9**0.5 * random.standard_normal((60, 3))[units]
        noise += 0.1**0.5 * random.standard_normal((240, 3))
        mean = MeanAuc(tested)
        for label in range(3):
            positive = units % 3 == label
            mean.add(Curve.of(noise[:, label] + positive, positive, tested.weights), positive)
        low, high = mean.estimate().interval()
        covered.append(low < 0.76025 < high)
    assert 0.92 < np.mean(covered) < 0.985
