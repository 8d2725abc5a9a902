"""Each closed form for a fold gives the scores of a plain refit."""

import numpy as np
import pytest

from crdask.methods.dictionary import Dictionary
from crdask.methods.kernels import median_manhattan, median_squared_distance
from crdask.methods.pool import CandidateStatus, Pool
from crdask.methods.registry import parse_candidates

POOL = parse_candidates(
    [
        "nsc:rank=1,4",
        "nsc:eps=0.01,1e-9",
        "nsc:rank=3,eps=0.1",
        "nsc:kernel=rbf,laplacian,poly,eps=0.03",
        "nsc:kernel=rbf,rank=4",
        "ridge:kernel=manhattan,rule=sum",
        "nsc:kernel=rbf,eps=0.03,landmarks=12",
        "ridge:eps=0.03,rule=residual,sum,regularised,magnitude",
        "ridge:kernel=rbf,eps=0.001,rule=residual,sum,regularised,magnitude",
        "ridge:kernel=poly,rule=sum,eps=0.01,1e-6",
        "ridge:kernel=rbf,landmarks=20",
        "ridge:tikhonov=confidence,eps=0.1",
        "ridge:omega=within,covariance,kernel=rbf,rule=sum",
        "lasso:eps=0.02,0.2,rule=residual,magnitude",
        "lasso:kernel=rbf",
        "lasso:omega=within",
        "enet",
        "procrc",
        "knn",
    ]
)


def scores(dictionary, queries, among=None):
    log = CandidateStatus()
    found = Pool.fitted(POOL, dictionary, log).score(queries, log, among=among)
    log.raise_first()
    return found


def made(n_features):
    """Three classes. Row 0 repeats in its class; row 5 is left out, and has a twin that is not."""
    random = np.random.RandomState(n_features)
    labels = np.repeat([0, 1, 2], [24, 18, 12])
    atoms = random.standard_normal((54, n_features)) + random.rand(3, n_features)[labels]
    atoms[1], atoms[6] = atoms[0], atoms[5]
    return atoms / np.linalg.norm(atoms, axis=1, keepdims=True), labels, np.arange(54) % 4 == 1


def plain(atoms, labels, left):
    """A dictionary that knows of no whole, but for the kernels' width."""
    refit = Dictionary.of(atoms[~left], labels[~left], 3)
    whole = Dictionary.of(atoms, labels, 3)
    refit.shared("median", lambda: median_squared_distance(whole))
    refit.shared("manhattan", lambda: median_manhattan(whole))
    return refit


@pytest.mark.parametrize("n_features", [6, 30, 150])
def test_a_fold_scores_its_own_atoms_and_other_queries_as_a_refit_does(n_features):
    atoms, labels, left = made(n_features)
    whole, held = Dictionary.of(atoms, labels, 3), np.flatnonzero(left)[::2]
    others = np.random.RandomState(0).standard_normal((5, n_features)) / n_features**0.5
    expected = scores(plain(atoms, labels, left), np.vstack([atoms[held], others]))
    found = [scores(whole.without(left), atoms[held], (whole, held))]
    found.append(scores(whole.without(left), others))
    for place, candidate in enumerate(POOL):
        np.testing.assert_allclose(
            np.vstack(found)[:, place], expected[:, place], atol=1e-6, err_msg=candidate.spelling
        )


def test_the_labels_of_the_atoms_left_out_change_no_score():
    atoms, labels, left = made(30)
    wrong = np.where(left, (labels + 1) % 3, labels)
    found = []
    for given in (labels, wrong):
        whole = Dictionary.of(atoms, given, 3)
        found.append(scores(whole.without(left[whole.rows]), atoms[left]))
    np.testing.assert_allclose(*found, atol=1e-6)


def test_a_huge_atom_that_is_left_out_costs_the_moments_no_digits():
    atoms, labels, left = made(6)
    atoms[9] *= 1e7
    fold = Dictionary.of(atoms, labels, 3).without(left)
    np.testing.assert_allclose(fold.moment(), atoms[~left].T @ atoms[~left], atol=1e-12)
