"""`neighbours=k` against the plain methods, and against the formulas on each query's own atoms."""

import pickle

import formulas as plain
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from synthetic import subspace_data, unit

import crdask
from crdask.errors import InputError
from crdask.methods.dictionary import Dictionary
from crdask.methods.families.search import NeighbourSearch
from crdask.methods.pool import CandidateStatus, Pool
from crdask.methods.registry import METHODS, parse_candidates

SIZES = (17, 1, 14, 19)
SPELLINGS = [
    "ridge:eps=0.01",
    "ridge:kernel=rbf,gamma=2,rule=sum",
    "ridge:kernel=poly,omega=within,rule=regularised",
    "ridge:eps=0.1,adaptive=3,kernel=laplacian",
    "ridge:tikhonov=weights",
    "nsc:eps=0.1,omega=covariance",
    "nsc:eps=0.03,kernel=rbf",
    "nsc:eps=0.03,kernel=manhattan,omega=forest",
    "nsc:rank=2",
    "nsc:rank=3,kernel=rbf",
    "lasso:eps=0.001",
    "lasso:eps=0.05,kernel=rbf,rule=magnitude",
    "lasso:l1_weights=weights",
    *(f"{name}:omega=variance" for name in ("ls", "nrs", "enet", "group-lasso", "robust-src")),
    *(f"{name}:omega=variance" for name in ("fgls", "nrc", "procrc", "rrc")),
    "omp:atoms=3",
]


@pytest.fixture(params=[12, 60], ids=["tree", "products"])
def problem(request):
    samples, labels = subspace_data(SIZES, request.param)
    queries, _ = subspace_data((1, 1, 1, 1), request.param, seed=1)
    return unit(samples), labels, unit(queries)


def scores(problem, *spellings):
    weights = {"weights": np.linspace(0.5, 2, len(problem[0]))}
    return crdask.residuals(*problem, list(spellings), weights).swapaxes(0, 1)


def test_every_representation_is_tried_here():
    takers = {name for name, method in METHODS.items() if "neighbours" in method.model_fields}
    assert takers == {spelling.partition(":")[0] for spelling in SPELLINGS}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_with_every_atom_a_neighbour_it_is_the_plain_method(problem, spelling):
    local, whole = scores(problem, f"{spelling},neighbours=100", spelling)
    np.testing.assert_allclose(local, whole, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_each_query_is_coded_over_its_own_nearest_atoms_in_the_weighted_space(problem, kernel):
    samples, labels, queries = problem
    gains = np.diag(plain.channel_weights(samples.T, labels, "within")) ** -0.5
    psi, members = (samples * gains).T, labels[:, None] == np.unique(labels)
    function = plain.kernel(kernel, psi)

    def formulas(z):
        near = np.argsort(((psi.T - z) ** 2).sum(axis=1))[:6]
        gram, products, own = plain.kernel_parts(function, psi[:, near], z)
        ridge = np.linalg.solve(gram + 0.1 * np.eye(6), products)
        lasso = plain.l1_quadratic(gram, products, np.full(6, 0.1))
        apart = gram * (labels[near, None] == labels[near]) + 0.1 * np.eye(6)

        def residuals(s):
            return [own - 2 * part @ products + part @ gram @ part for part in s * members[near].T]

        subspace = own - (np.linalg.solve(apart, products) * products) @ members[near]
        present, radius = members[near].any(axis=0), own + gram[-1, -1] - 2 * products[-1]
        subspace[~present] = min(subspace[present].max() + max(radius, own / 100), own)
        return residuals(ridge), 1 - ridge @ members[near], residuals(lasso), subspace

    options = f"eps=0.1,omega=within,kernel={kernel},neighbours=6"
    spellings = [name + options for name in ("ridge:", "ridge:rule=sum,", "lasso:", "nsc:")]
    expected = np.array([formulas(z) for z in queries * gains]).swapaxes(0, 1)
    np.testing.assert_allclose(scores(problem, *spellings), expected, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_classes_with_no_atom_among_the_neighbours_share_one_finite_score(problem, spelling):
    samples, labels, _ = problem
    (found,) = scores((samples, labels, samples[:1]), f"{spelling},neighbours=1")[0]
    others = np.delete(found, labels[0])
    assert found[labels[0]] < others[0] == pytest.approx(others.max()) == others.min()


def test_a_class_with_no_atom_loses_even_to_codes_that_cancel_each_other():
    problem = np.array([[-9, -9], [1, 0.01], [1, -0.01]]), np.arange(3), np.array([[1, 0.2]])
    (found,) = scores(problem, "ridge:eps=1e-8,neighbours=2")[0]
    assert found[0] > found[1:].min() > 1.04


def test_log_gives_the_logarithm_of_the_distance_over_a_millionth_of_the_energy(problem):
    distances, logs = scores(problem, "nsc:eps=0.1,neighbours=9,log=false,true")
    np.testing.assert_allclose(logs, np.log(1 + 1e6 * distances))


def test_a_query_whose_neighbours_all_equal_it_gets_their_class():
    samples, labels = np.repeat(np.eye(3) * 1e9, 20, axis=0), np.repeat(np.arange(3), 20)
    spellings = [f"{name}neighbours=9" for name in ("nsc:rank=1,", "ridge:", "lasso:")]
    assert (scores((samples, labels, samples[::20]), *spellings).argmin(axis=2) == [0, 1, 2]).all()


def test_the_lasso_shares_a_coefficient_among_equal_atoms_and_steps_through_dependent_ones():
    samples = np.random.RandomState(0).standard_normal((40, 3))
    problem = np.vstack([samples, samples[:20]]), np.arange(60) % 3, samples[:30] + 0.1
    np.testing.assert_allclose(*scores(problem, "lasso:neighbours=60", "lasso"), atol=1e-6)


@pytest.mark.parametrize("n_features", [1, 10, 40])
@pytest.mark.parametrize(("offset", "size"), [(0, 1), (1e6, 1), (0, 1e-40), (0, 1e40)])
def test_the_search_finds_the_nearest_atoms_at_any_scale(n_features, offset, size):
    points = np.random.RandomState(0).standard_normal((2530, n_features)) * size + offset
    atoms, queries = points[30:], points[:30]
    distances = np.linalg.norm(queries[:, None] - atoms, axis=2) / size
    found = np.take_along_axis(distances, NeighbourSearch.of(atoms).nearest(queries, 150), axis=1)
    np.testing.assert_allclose(found, np.sort(distances)[:, :150], atol=1e-5)


def test_the_search_stays_exact_where_it_rules_atoms_out_on_a_few_axes():
    random = np.random.RandomState(0)
    points = random.standard_normal((17_020, 40)) * np.geomspace(1, 0.01, 40)
    atoms, queries = points[20:], points[:20] + 0.1 * random.standard_normal((20, 40))
    search = NeighbourSearch.of(atoms)
    assert search.index.reduced.shape[1] <= 20
    expected = np.argsort(cdist(queries, atoms))[:, :50]
    np.testing.assert_array_equal(np.sort(search.nearest(queries, 50)), np.sort(expected))


@pytest.mark.parametrize("n_features", [4, 30])
def test_ties_favour_no_class_and_owe_nothing_to_the_batch_or_the_pool(n_features):
    samples = (np.random.RandomState(0).random_sample((3000, n_features)) < 0.03).astype(float)
    problem, spelling = (samples, np.arange(3000) % 2, samples[:20]), "ridge:rule=sum,neighbours=40"
    together, _ = scores(problem, spelling, "nsc:eps=1,neighbours=90")
    alone = [scores((*problem[:2], row[None]), spelling)[0, 0] for row in problem[2]]
    np.testing.assert_allclose(together, alone, atol=1e-9)
    chosen = NeighbourSearch.of(samples).nearest(np.zeros((1, n_features)), 200)
    assert 0.35 < np.mean(chosen < 1500) < 0.65


def test_candidates_in_one_space_share_a_search_that_survives_pickling(problem):
    samples, labels, queries = problem
    spellings = ["ridge:neighbours=5", "nsc:kernel=rbf,eps=1,neighbours=9"]
    fitted = Pool.fitted(
        parse_candidates(spellings), Dictionary.of(samples, labels, 4), CandidateStatus()
    )
    pool = pickle.loads(pickle.dumps(fitted))
    assert pool.scorers[0].finder is pool.scorers[1].finder
    np.testing.assert_allclose(
        pool.score(queries, CandidateStatus()).swapaxes(0, 1), scores(problem, *spellings)
    )


@pytest.mark.parametrize(
    "options", ["0", "5000", "5,kernel=rbf,landmarks=9", "5,residual=full", "5,log=true"]
)
def test_what_cannot_be_done_with_neighbours_is_refused(options):
    with pytest.raises(InputError, match="neighbours"):
        parse_candidates(f"ridge:neighbours={options}")
