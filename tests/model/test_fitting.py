"""Folds that share the whole's fit score as refits do, whatever the sensor and the refit."""

from dataclasses import replace

import numpy as np
import pytest
from synthetic import subspace_data

from crdask.methods.pool import CandidateStatus
from crdask.methods.registry import parse_candidates
from crdask.model.fitting import SampleFitter
from crdask.model.folds import Fold
from crdask.model.training_set import TrainingSet
from crdask.preprocessing.projection_draw import ProjectionDraw
from crdask.preprocessing.setting import Setting

POOL = parse_candidates(
    ["nsc:rank=2", "ridge:kernel=linear,eps=0.1", "lasso", "ridge:omega=within"]
)


@pytest.mark.parametrize("sensing", [{}, {"noise": "0.1"}, {"bits": 3}])
def test_a_shared_refit_may_leave_out_more_than_it_scores(sensing):
    samples, labels = subspace_data((20, 15, 12), seed=0)
    order = np.random.RandomState(0).permutation(47)
    training = TrainingSet.of(
        samples[order], np.unique(labels, return_inverse=True)[1][order], order, 3
    )
    apart, log = SampleFitter.of(ProjectionDraw(Setting(**sensing)), training), CandidateStatus()
    held, noise = np.arange(8), ("validation/0", np.arange(8))
    without = Fold(0, 47, held, np.arange(14), held)
    with apart.sharing() as shared:
        whole = shared.fit(POOL, log)
        found = shared.score(shared.fit(POOL, log, without), held, log, noise)
    refit = replace(apart.fit(POOL, log, without), distortion=whole.distortion)
    log.raise_first()
    np.testing.assert_allclose(found, apart.score(refit, held, log, noise), atol=1e-7)
    assert np.allclose(found, apart.score(refit, held, log)) == (not sensing)
