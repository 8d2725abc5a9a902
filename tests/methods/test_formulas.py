"""Every candidate against a plain statement of its formula."""

import formulas as plain
import numpy as np
import pytest
from scipy.sparse import issparse
from synthetic import subspace_data, unit

import crdask

SIZES = (7, 1, 4, 9)
N = sum(SIZES)
NAMES = np.array(["pear", "apple", "10", "9"])


@pytest.fixture(params=[12, 40], ids=["d<n", "d>n"])
def problem(request):
    """Uneven classes, one of a single sample, under unsorted text labels."""
    samples, labels = subspace_data(SIZES, request.param)
    queries, _ = subspace_data((1, 1, 1, 1), request.param, seed=1)
    return unit(samples), NAMES[labels], unit(queries)


def agrees(problem, spelling, formula, **matrices):
    samples, labels, queries = problem
    found = crdask.residuals(samples, labels, queries, [spelling], matrices)[:, 0]
    expected = np.array([formula(samples.T, labels, z) for z in queries])
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-8)


def by_residual(code):
    return lambda psi, labels, z: plain.class_residuals(psi, labels, z, code(psi, labels, z))


def by_class(labels, values):
    return np.array([values[labels == c].sum() for c in np.unique(labels)])


def elastic(psi, z, eps, l2):
    return plain.l1_quadratic(psi.T @ psi + l2 * np.eye(N), psi.T @ z, np.full(N, eps))


def adaptive_penalty(psi, z, eps, kappa):
    return eps * np.diag(1 + kappa * ((psi.T - z) ** 2).sum(axis=1))


CODES = {
    "ls": lambda psi, y, z: np.linalg.pinv(psi) @ z,
    "ridge": lambda psi, y, z: plain.ridge(psi, z, 0.001),
    "ridge:eps=0.5": lambda psi, y, z: plain.ridge(psi, z, 0.5),
    "ridge:eps=0.1,adaptive=3": lambda psi, y, z: plain.weighted_ridge(
        psi, z, adaptive_penalty(psi, z, 0.1, 3)
    ),
    "ridge:eps=0.1,tikhonov=confidence": lambda psi, y, z: plain.weighted_ridge(
        psi, z, np.diag(0.1 / plain.confidence(psi.T @ psi, y, 0.1))
    ),
    "lasso": lambda psi, y, z: plain.lasso(psi, z, 0.02),
    "lasso:eps=0.3": lambda psi, y, z: plain.lasso(psi, z, 0.3),
    "enet:eps=0.05,l2=0.2": lambda psi, y, z: elastic(psi, z, 0.05, 0.2),
    "enet:eps=0.05,l2=0.2,compensated=true": lambda psi, y, z: 1.2 * elastic(psi, z, 0.05, 0.2),
    "group-lasso:eps=0.4": lambda psi, y, z: plain.group_lasso(psi, y, z, 0.4),
    "omp:atoms=4": lambda psi, y, z: plain.omp(psi, z, 4),
    "nrc": lambda psi, y, z: plain.nrc(psi, z, 0.1, 5),
}


@pytest.mark.parametrize("spelling", CODES)
def test_residuals_are_those_of_the_plain_code(problem, spelling):
    agrees(problem, spelling, by_residual(CODES[spelling]))


@pytest.mark.parametrize("spelling", CODES)
def test_encode_gives_the_plain_code_in_the_order_of_the_training_rows(problem, spelling):
    samples, labels, queries = problem
    codes = crdask.encode(samples, queries, spelling, labels)
    assert issparse(codes) == spelling.startswith(("lasso", "enet", "omp"))
    expected = [CODES[spelling](samples.T, labels, z) for z in queries]
    np.testing.assert_allclose(codes.toarray() if issparse(codes) else codes, expected, atol=1e-6)


@pytest.mark.parametrize("rank", [None, 1, 3, 8])
def test_nsc_is_the_distance_to_the_leading_singular_vectors(problem, rank):
    spelling = "nsc" if rank is None else f"nsc:rank={rank}"
    agrees(problem, spelling, lambda psi, y, z: plain.nsc(psi, y, z, rank))


def test_nsc_with_eps_is_each_class_own_ridge_objective(problem):
    def formula(psi, labels, z):
        owns = [psi[:, labels == c] for c in np.unique(labels)]
        codes = [plain.ridge(own, z, 0.3) for own in owns]
        return [
            np.sum((z - own @ s) ** 2) + 0.3 * s @ s for own, s in zip(owns, codes, strict=True)
        ]

    agrees(problem, "nsc:eps=0.3", formula)


def test_nrs_solves_a_distance_weighted_ridge_in_each_class(problem):
    def formula(psi, labels, z):
        for own in (psi[:, labels == c] for c in np.unique(labels)):
            s = plain.weighted_ridge(own, z, 0.7 * np.diag(((own.T - z) ** 2).sum(axis=1)))
            yield np.sum((z - own @ s) ** 2)

    agrees(problem, "nrs:eps=0.7", lambda *arguments: list(formula(*arguments)))


def test_procrc_scores_each_class_against_the_whole_reconstruction(problem):
    def formula(psi, labels, z):
        s = plain.procrc(psi, labels, z, 0.05, 0.3)
        return plain.class_residuals(psi, labels, psi @ s, s)

    agrees(problem, "procrc:eps=0.05,g=0.3", formula)


def test_fgls_measures_with_the_weights_of_its_last_step(problem):
    def formula(psi, labels, z):
        return plain.class_residuals(psi, labels, z, *plain.fgls(psi, z, 0.2, 2, 0.3))

    agrees(problem, "fgls:eps=0.2,steps=2,floor=0.3", formula)


def test_robust_src_takes_the_error_out_of_the_query(problem):
    def formula(psi, labels, z):
        both = plain.lasso(np.hstack([psi, np.eye(len(z))]), z, 0.1)
        return plain.class_residuals(psi, labels, z - both[N:], both[:N])

    agrees(problem, "robust-src:eps=0.1", formula)


@pytest.mark.parametrize("spelling", ["ridge:eps=0.5", "lasso:eps=0.3"])
@pytest.mark.parametrize("rule", ["regularised", "magnitude", "sum"])
def test_the_other_decision_rules(problem, spelling, rule):
    def formula(psi, labels, z):
        s = CODES[spelling](psi, labels, z)
        r = plain.class_residuals(psi, labels, z, s)
        return {
            "regularised": r / (r + by_class(labels, s**2)),
            "magnitude": 1 - by_class(labels, np.abs(s)) / np.abs(s).sum(),
            "sum": 1 - by_class(labels, s),
        }[rule]

    agrees(problem, f"{spelling},rule={rule}", formula)


@pytest.mark.parametrize("kind", ["variance", "within", "covariance"])
def test_wcrc_with_channel_variances_and_confidences(problem, kind):
    def formula(psi, labels, z):
        metric = np.linalg.inv(plain.channel_weights(psi, labels, kind))
        penalty = np.diag(0.1 / plain.confidence(psi.T @ metric @ psi, labels, 0.1))
        return plain.class_residuals(
            psi, labels, z, plain.weighted_ridge(psi, z, penalty, metric), metric
        )

    agrees(problem, f"ridge:eps=0.1,omega={kind},tikhonov=confidence", formula)


def test_confidences_of_a_dictionary_with_many_more_atoms_than_features():
    samples, labels = subspace_data((25, 30), 5)

    def code(psi, y, z):
        return plain.weighted_ridge(psi, z, np.diag(0.1 / plain.confidence(psi.T @ psi, y, 0.1)))

    agrees(
        (samples, labels, samples[:2] + 1), "ridge:eps=0.1,tikhonov=confidence", by_residual(code)
    )


@pytest.fixture(params=["diagonal", "full"])
def own_weights(request, problem):
    """Ω, Γ and Λ as matrices, and as the user gives them."""
    random, d = np.random.RandomState(3), problem[0].shape[1]
    if request.param == "diagonal":
        given = [random.uniform(0.5, 2, size) for size in (d, N, N)]
        return [np.diag(vector) for vector in given], dict(zip("OGL", given, strict=True))
    mixing = random.standard_normal((d, d))
    full = [
        mixing @ mixing.T / d + np.eye(d),
        random.standard_normal((N, N)),
        random.uniform(0, 0.1, (N, N)),
    ]
    return full, dict(zip("OGL", full, strict=True))


def test_gls_with_the_users_covariance(problem, own_weights):
    (omega, _, _), given = own_weights
    root = np.linalg.inv(np.linalg.cholesky(omega))

    def formula(psi, labels, z):
        s = np.linalg.pinv(root @ psi) @ root @ z
        return plain.class_residuals(psi, labels, z, s, np.linalg.inv(omega))

    agrees(problem, "ls:omega=O", formula, **given)


def test_wcr_with_the_users_own_weights(problem, own_weights):
    (omega, gamma, _), given = own_weights
    metric = np.linalg.inv(omega)

    def formula(psi, labels, z):
        s = plain.weighted_ridge(psi, z, gamma.T @ gamma, metric)
        return plain.class_residuals(psi, labels, z, s, metric)

    agrees(problem, "ridge:eps=1,omega=O,tikhonov=G", formula, **given)


def test_the_weighted_elastic_net(problem, own_weights):
    (omega, gamma, lam), given = own_weights
    metric = np.linalg.inv(omega)

    def formula(psi, labels, z):
        gram = psi.T @ metric @ psi + 0.05 * gamma.T @ gamma
        s = plain.l1_quadratic(gram, psi.T @ metric @ z, 0.1 * lam.sum(axis=0))
        return plain.class_residuals(psi, labels, z, s, metric)

    agrees(problem, "enet:eps=0.1,l2=0.05,omega=O,tikhonov=G,l1_weights=L", formula, **given)


KERNELS = {
    "kernel=rbf,gamma=0.7": ("rbf", 0.7),
    "kernel=laplacian": ("laplacian",),
    "kernel=manhattan,gamma=2": ("manhattan", 2),
    "kernel=poly,degree=3,gamma=2": ("poly", 2, 3),
}


def kernel_code(form, gram, products, own, labels):
    if form == "lasso:eps=0.1":
        return plain.l1_quadratic(gram, products, np.full(N, 0.1))
    penalty = np.full(N, 0.1)
    if "confidence" in form:
        penalty /= plain.confidence(gram, labels, 0.1)
    if "adaptive" in form:
        penalty *= 1 + 2 * (own - 2 * products + np.diag(gram))
    return np.linalg.solve(gram + np.diag(penalty), products)


@pytest.mark.parametrize("options", KERNELS)
@pytest.mark.parametrize(
    "form",
    [
        "ridge:eps=0.1",
        "ridge:eps=0.1,rule=sum",
        "ridge:eps=0.1,tikhonov=confidence",
        "ridge:eps=0.1,tikhonov=confidence,adaptive=2",
        "lasso:eps=0.1",
    ],
)
def test_kernel_forms(problem, form, options):
    def formula(psi, labels, z):
        name, *parameters = KERNELS[options]
        parts = plain.kernel_parts(plain.kernel(name, psi, *parameters), psi, z)
        s = kernel_code(form, *parts, labels)
        return (
            1 - by_class(labels, s) if "sum" in form else plain.kernel_residuals(*parts, labels, s)
        )

    agrees(problem, f"{form},{options}", formula)


@pytest.mark.parametrize(
    ("options", "rank", "eps"), [("", None, 0), (",rank=2", 2, 0), (",eps=0.2", None, 0.2)]
)
def test_kernel_nsc(problem, options, rank, eps):
    def formula(psi, labels, z):
        gram, products, own = plain.kernel_parts(plain.kernel("rbf", psi), psi, z)
        for mine in (labels == c for c in np.unique(labels)):
            values, vectors = np.linalg.eigh(gram[np.ix_(mine, mine)])
            yield own - ((products[mine] @ vectors) ** 2 / (values + eps))[::-1][:rank].sum()

    agrees(problem, f"nsc:kernel=rbf{options}", lambda *arguments: list(formula(*arguments)))


@pytest.mark.parametrize("rule", ["residual", "sum"])
def test_landmarks_give_nystroms_approximation(rule, monkeypatch):
    monkeypatch.setattr("crdask.methods.families.ridge.MAX_BLOCK_CELLS", 40)
    samples, labels = subspace_data((10, 10), 6)
    samples, labels = samples[np.argsort(labels, kind="stable")], np.sort(labels)

    def formula(psi, labels, z):
        gram, products, own = plain.kernel_parts(plain.kernel("rbf", psi), psi, z)
        through = gram[:, ::2] @ np.linalg.inv(gram[::2, ::2])
        gram, products = through @ gram[::2], through @ products[::2]
        s = np.linalg.solve(gram + 0.1 * np.eye(20), products)
        if rule == "sum":
            return 1 - np.bincount(labels, s)
        return plain.kernel_residuals(gram, products, own, labels, s)

    spelling = f"ridge:eps=0.1,kernel=rbf,landmarks=10,rule={rule}"
    agrees((samples, labels, samples[:3] + 0.5), spelling, formula)


@pytest.mark.parametrize(
    ("general", "special"),
    [
        ("ridge:omega=ones_d,tikhonov=ones_n", "ridge"),
        ("ridge:kernel=linear", "ridge"),
        ("ridge:kernel=linear,tikhonov=confidence", "ridge:tikhonov=confidence"),
        ("ridge:adaptive=1e-9", "ridge"),
        ("ridge:eps=1e-11", "ls"),
        ("ls:omega=ones_d", "ls"),
        ("nsc:kernel=linear,rank=3", "nsc:rank=3"),
        ("nsc:rank=9", "nsc"),
        ("nrs:eps=1e-10", "nsc"),
        ("enet:l2=1e-10", "lasso"),
        ("enet:eps=1e-9,l2=0.3", "ridge:eps=0.3"),
        ("lasso:l1_weights=ones_n,kernel=linear", "lasso"),
        ("fgls:eps=1e-9,floor=1e8,rule=sum", "ridge:eps=0.1,rule=sum"),
        ("ridge:residual=full", "ridge"),
    ],
)
def test_a_general_method_reduces_to_its_special_case(problem, general, special):
    samples, labels, queries = problem
    ones = {"ones_d": np.ones(samples.shape[1]), "ones_n": np.eye(N)}
    found = crdask.residuals(samples, labels, queries, [general, special], ones)
    np.testing.assert_allclose(found[:, 0], found[:, 1], atol=1e-6)


def test_groups_of_one_atom_give_the_lasso(problem):
    samples, _, queries = problem
    found = crdask.residuals(
        samples, np.arange(N), queries, ["group-lasso:eps=0.2", "lasso:eps=0.2"]
    )
    np.testing.assert_allclose(found[:, 0], found[:, 1], atol=1e-6)


def test_procrc_without_its_extra_penalty_codes_as_ridge_does(problem):
    samples, labels, queries = problem
    found = crdask.encode(samples, queries, "procrc:eps=0.1,g=0", labels)
    np.testing.assert_allclose(found, crdask.encode(samples, queries, "ridge:eps=0.1"), atol=1e-9)
