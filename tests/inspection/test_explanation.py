from dataclasses import replace
from typing import ClassVar

import numpy as np
import pytest
import scipy

from crdask import CollaborativeClassifier, CRBoostClassifier
from crdask.combine.blend import Blend
from crdask.data.sample_set import SampleSet
from crdask.errors import InputError
from crdask.inspection.explanation import N_NAMED, NO_SAMPLE, Explainer
from crdask.methods.coding import Coding, LinearCoder
from crdask.methods.dictionary import Dictionary, Queries
from crdask.methods.registry import parse_candidates
from crdask.model.mappers import in_turn
from crdask.predictor import Predictor
from crdask.preprocessing.projection_draw import ProjectionDraw
from tests import formulas
from tests.synthetic import subspace_data, unit

X, Y = subspace_data([9, 7, 8], n_features=12)
SHUFFLED = np.random.RandomState(0).permutation(len(Y))
X, Y = unit(X)[SHUFFLED], Y[SHUFFLED]
QUERIES = unit(X[:4] + 0.2 * np.random.RandomState(1).randn(4, 12))
SOME_CLASSES = np.array([[1, 1, 0], [0, 1, 1], [1, 1, 0], [0, 1, 0]], dtype=bool)


def by_class(labels, code):
    """One vector of the codes that each class finds alone."""
    found = np.zeros(len(labels))
    for c in np.unique(labels):
        found[labels == c] = code(labels == c)
    return found


def subspace_code(gram, products, labels, rank=None, eps=0.0):
    def code(own):
        values, vectors = np.linalg.eigh(gram[np.ix_(own, own)])
        values, vectors = values[::-1][:rank], vectors[:, ::-1][:, :rank]
        return vectors @ (vectors.T @ products[own] / (values + eps))

    return by_class(labels, code)


def ridge_code(gram, products, eps):
    return np.linalg.solve(gram + eps * np.eye(len(gram)), products)


def nrs_code(gram, products, labels):
    penalties = np.diag(0.5 * (2 - 2 * products))
    return by_class(
        labels, lambda o: np.linalg.solve((gram + penalties)[np.ix_(o, o)], products[o])
    )


# Each takes the Gram matrix G, the products k, the labels y, the atoms P and the query z.
TERMS = {
    "nsc": lambda G, k, y, P, z: k * subspace_code(G, k, y),
    "nsc:rank=2": lambda G, k, y, P, z: k * subspace_code(G, k, y, 2),
    "nsc:rank=3,eps=0.1": lambda G, k, y, P, z: k * subspace_code(G, k, y, 3, 0.1),
    "nsc:eps=0.1": lambda G, k, y, P, z: k * subspace_code(G, k, y, None, 0.1),
    "nrs": lambda G, k, y, P, z: k * nrs_code(G, k, y),
    "ridge:eps=0.1": lambda G, k, y, P, z: k * ridge_code(G, k, 0.1),
    "ridge:eps=0.1,rule=sum": lambda G, k, y, P, z: ridge_code(G, k, 0.1),
    "ridge:eps=0.1,rule=magnitude": lambda G, k, y, P, z: abs(ridge_code(G, k, 0.1)),
    "lasso:eps=0.1": lambda G, k, y, P, z: k * formulas.l1_quadratic(G, k, np.full(len(k), 0.1)),
}
LINEAR_TERMS = {
    "ls": lambda G, k, y, P, z: k * (np.linalg.pinv(P) @ z),
    "omp:atoms=3": lambda G, k, y, P, z: k * formulas.omp(P, z, 3),
    "nrc": lambda G, k, y, P, z: k * formulas.nrc(P, z, 0.1, 5),
    "procrc": lambda G, k, y, P, z: k * formulas.procrc(P, y, z, 0.01, 0.001),
    "fgls": lambda G, k, y, P, z: k * formulas.fgls(P, z, 0.1, 3, 0.5)[0],
    "robust-src:eps=0.1": lambda G, k, y, P, z: (
        k * formulas.lasso(np.hstack([P, np.eye(len(z))]), z, 0.1)[: len(k)]
    ),
    "knn:k=3": lambda G, k, y, P, z: 1.0 * (k >= np.sort(k)[-3]),
}


def stated_terms(spelling, z, option="", atoms=X):
    psi, kept, terms = atoms.T, np.arange(len(Y)), np.zeros(len(Y))
    if "omega" in option:
        factors = np.diag(formulas.channel_weights(psi, Y, "within")) ** -0.5
        psi, z = psi * factors[:, None], z * factors
    k = formulas.kernel("rbf" if "rbf" in option else "linear", psi)
    if "neighbours" in option:
        kept = np.argsort(np.linalg.norm(psi.T - z, axis=1))[:10]
    gram, products, _ = formulas.kernel_parts(k, psi[:, kept], z)
    terms[kept] = (TERMS | LINEAR_TERMS)[spelling](gram, products, Y[kept], psi[:, kept], z)
    return terms


CASES = [(spelling, "") for spelling in TERMS | LINEAR_TERMS] + [
    (spelling, option)
    for spelling in TERMS
    for option in ("kernel=rbf", "omega=within", "neighbours=10", "kernel=rbf,neighbours=10")
    if (spelling, option) != ("nrs", "omega=within")  # whose statement needs unit lengths
]


@pytest.mark.parametrize(("spelling", "option"), CASES)
def test_terms_are_those_of_the_candidates_own_code(spelling, option):
    (candidate,) = parse_candidates(spelling + (option and ":,"[":" in spelling] + option))
    dictionary = Dictionary.of(X, Y, 3)
    terms = candidate.method.fit_attributor(dictionary)
    expected = np.array([stated_terms(spelling, z, option) for z in QUERIES])[:, dictionary.rows]
    for wanted in (SOME_CLASSES, ~SOME_CLASSES):
        found, asked = terms(Queries.of(QUERIES), wanted), wanted[:, dictionary.labels]
        np.testing.assert_allclose(found[asked], expected[asked], atol=1e-6)


@pytest.mark.parametrize(
    "spelling", ["nsc:kernel=rbf,landmarks=9,eps=0.1", "nsc:omega=forest,kernel=manhattan,rank=2"]
)
def test_a_subspaces_terms_sum_to_the_energy_that_its_score_leaves_out(spelling):
    (candidate,) = parse_candidates(spelling)
    dictionary, queries = Dictionary.of(X, Y, 3), Queries.of(QUERIES)
    terms = candidate.method.fit_attributor(dictionary)(queries, np.ones_like(SOME_CLASSES))
    sums = np.add.reduceat(terms, dictionary.bounds[:-1], axis=1)
    np.testing.assert_allclose(1 - sums, candidate.method.fit(dictionary)(queries), atol=1e-8)


def test_a_new_method_that_has_only_a_coder_has_attributions_and_a_name():
    class Correlation(Coding):
        name: ClassVar[str] = "correlation"

        def coder(self, space):
            return LinearCoder(space.lens, space.atoms.T)

    method, dictionary = Correlation(), Dictionary.of(X, Y, 3)
    attribute = method.fit_attributor(dictionary)
    attributions = attribute(Queries.of(QUERIES), np.ones_like(SOME_CLASSES))
    np.testing.assert_allclose(attributions, (QUERIES @ dictionary.atoms.T) ** 2, atol=1e-12)
    assert method.has_attributions
    assert method.display_name({}) == "correlation"


def model_of(candidates, weights, **options):
    estimator = CRBoostClassifier(candidates, views="raw", scale="unit", **options).fit(X, Y)
    return replace(
        estimator._classifier.model, blend=Blend(np.array(weights), inverse_temperature=1.0)
    )


def explained(model, queries=QUERIES, measured=False):
    classifier, batch = model.fit(in_turn), SampleSet.bare(queries)
    scores = classifier.scores(batch, measured)
    return scores, Explainer.of(classifier, in_turn)(batch, scores, measured)


def stated_shares(terms, label):
    positive = np.maximum(terms, 0) * (label == Y)
    return positive / (positive.sum() or 1)


def test_weights_are_mean_shares_over_fused_phi_and_candidates_by_their_influence():
    spellings, blend = ["nsc:rank=2", "ridge:eps=0.1,rule=sum", "lasso:eps=0.1"], [0.5, 0.3, 0.2]
    model = model_of(spellings, blend, projection="gaussian", dim=10)
    (view,) = model.views
    projections = tuple(
        ProjectionDraw.drawn(view.projections[0].setting, 0, n, 12) for n in range(2)
    )
    model = replace(model, views=(replace(view, projections=projections),))
    sensors = model.views[0].sensors()
    scores, found = explained(model)
    for at, z in enumerate(QUERIES):
        winner, second = np.argsort(blend @ scores[at])[:2]
        influence = blend * scores[at].std(axis=1) / (blend @ scores[at].std(axis=1))
        weights, rivals = (
            sum(
                share / 2 * stated_shares(terms, label)
                for spelling, share in zip(spellings, influence, strict=True)
                for phi in sensors
                for terms in [stated_terms(spelling, unit(phi(z[None]))[0], atoms=unit(phi(X)))]
            )
            for label in (winner, second)
        )
        assert found.training_index[at].tolist() == np.argsort(-weights)[:N_NAMED].tolist()
        np.testing.assert_allclose(
            found.training_weight[at], np.sort(weights)[::-1][:N_NAMED], atol=1e-6
        )
        assert (found.runner_up_index[at], found.runner_up_training_index[at]) == (
            second,
            rivals.argmax(),
        )
    measurements = np.hstack([phi(QUERIES) for phi in sensors])
    np.testing.assert_allclose(
        explained(model, measurements, True)[1].training_weight, found.training_weight
    )


def test_a_candidate_with_no_code_leaves_its_influence_to_no_sample():
    scores, found = explained(model_of(["knn", "svm"], [0.5, 0.5]), X[:4])
    spreads = scores.std(axis=2)
    assert found.training_index.tolist() == [[n] + [NO_SAMPLE] * (N_NAMED - 1) for n in range(4)]
    np.testing.assert_allclose(found.training_weight[:, 0], spreads[:, 0] / spreads.sum(axis=1))
    assert np.isnan(found.training_weight[:, 1:]).all()
    assert (found.runner_up_training_index == NO_SAMPLE).all()


def test_a_model_that_weighs_no_code_is_refused():
    with pytest.raises(InputError, match="this model cannot explain its labels"):
        explained(model_of(["ridge", "svm"], [0.0, 1.0]))


def table_of(estimator, samples):
    predictor = Predictor(estimator._classifier).with_explainer(in_turn)
    return predictor.explanation_table(SampleSet.bare(samples), estimator.classes_)


def test_a_near_copy_of_a_training_image_is_explained_by_it_over_every_view():
    from sklearn.datasets import load_digits

    images, digits = (values[:120] for values in load_digits(return_X_y=True))
    estimator = CRBoostClassifier(views=["raw", "ranks"]).fit(images, digits.astype(str))
    table = table_of(
        estimator, images + 0.1 * np.random.RandomState(0).rand(120, 64) * (images > 0)
    )
    assert table["sample_1"].tolist() == list(range(120))
    assert table["label"].tolist() == digits.astype(str).tolist()
    assert (table["runner_up"] != table["label"]).all()
    assert (digits[table["runner_up_sample"]].astype(str) == table["runner_up"]).all()


def test_sparse_samples_are_explained_as_dense_ones_are():
    wide = scipy.sparse.hstack([X, scipy.sparse.csr_array((len(X), 5000))]).tocsr()
    dense, sparse = (CollaborativeClassifier(scale="unit").fit(rows, Y) for rows in (X, wide))
    found, expected = (
        table_of(sparse, sparse._classifier.model.training.values),
        table_of(dense, X),
    )
    assert found["sample_2"].equals(expected["sample_2"])
    np.testing.assert_allclose(found["weight_2"], expected["weight_2"], atol=1e-8)
