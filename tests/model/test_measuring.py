import numpy as np
import pytest

from crdask.methods.pool import CandidateStatus
from crdask.methods.registry import parse_candidates
from crdask.model.fitting import SampleFitter
from crdask.model.training_set import TrainingSet
from crdask.preprocessing.projection_draw import ProjectionDraw
from crdask.preprocessing.setting import Setting


@pytest.mark.parametrize("scale", ["unit", "zero-mean", "none", "centre"])
@pytest.mark.parametrize("n_samples", [999, 1000, 4001])
def test_a_single_fit_gives_the_digits_of_one_that_keeps_its_measurements(scale, n_samples):
    random = np.random.RandomState(0)
    samples, labels = random.randint(4, size=(n_samples, 50)), random.randint(3, size=n_samples)
    training = TrainingSet.of(samples, labels, np.arange(n_samples), 3)
    draw = ProjectionDraw(Setting(scale, "gaussian", 33), phi=random.standard_normal((33, 50)))
    queries, scores = random.standard_normal((20, 50)), []
    for has_folds in (True, False):
        fitter = SampleFitter.of(draw, training, has_folds)
        fitted = fitter.fit(parse_candidates(["ridge"]), CandidateStatus())
        scores.append(fitted.score(fitted.sensor(queries), queries, CandidateStatus()))
    assert np.isfinite(scores).all()
    np.testing.assert_array_equal(*scores)
